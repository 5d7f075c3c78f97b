"""Oracle selection and tuning of parameter values."""

import math

import pytest

from harness.analysis.tables.metric_table import table
from harness.common.errors import HarnessError
from harness.store.schema import DONE, FAILED
from tests.harness.analysis.synthetic import make_config_grid, make_results

FULL = [math.inf]
CONFIGS = ["aspg", *make_config_grid(k=[1, 2, 3])]


def make_corpus(name, get_best_k, configs=CONFIGS, durations=FULL, **options):
    """Build results whose error increases with the distance of k from `get_best_k(segment)`."""

    def compute_error(segment, config):
        return 0.1 + abs(config.get("k", 5) - get_best_k(segment)) / 10

    return make_results(configs, dataset=name, error=compute_error, durations=durations, **options)


def summarize_table(runs, **options):
    records = table(runs, **options).records()
    return [(record["k"], round(record["der"], 6), record["oracle"]) for record in records]


def test_best_of_a_grid_is_marked_as_oracle_in_every_format():
    results = make_corpus("dev", lambda _: 2)
    assert summarize_table(results, best="all") == [(None, 0.4, False), (2, 0.1, True)]
    assert summarize_table(results, best="k", metric="purity")[1] == (2, 0.1, True)
    for format in ("text", "markdown", "latex", "csv", "json"):
        assert "k=best (oracle)" in table(results, best="k").render(format)


def test_best_value_per_recording():
    results = make_corpus("dev", lambda segment: int(segment["recording"][-1]) + 1, recordings=3)
    expected_der = pytest.approx(0.1 + 50 / 750, abs=1e-6)
    assert summarize_table(results, best="k")[1] == (2, expected_der, True)
    options = {"best": "k", "best_per": "recording", "where": "method=gmm-bic"}
    assert summarize_table(results, **options) == [("best", 0.1, True)]
    expected = [(k, 0.1, True) for k in (1, 2, 3)]
    assert summarize_table(results, rows="recording", **options) == expected


def test_failing_on_difficult_recordings_gives_no_advantage():
    def compute_error(segment, config):
        return 0.9 if segment["recording"] == "dev5" else 0.3 - config["k"] / 10

    def get_status(segment, config):
        has_failed = config["k"] == 3 or (config["k"], segment["recording"]) == (1, "dev5")
        return FAILED if has_failed else DONE

    results = make_results(
        make_config_grid(k=[1, 2, 3]), durations=FULL, error=compute_error, status=get_status
    )
    assert summarize_table(results, best="k") == [(2, 0.1, True)]
    assert "Excluded 1 segment" in table(results, best="k").render()


def test_tuning_uses_only_the_tuning_corpus_for_each_duration():
    durations = [100, math.inf]
    dev = make_corpus(
        "dev", lambda segment: 1 if segment["duration"] == 100 else 2, CONFIGS[1:], durations
    )
    held_out = make_corpus("eval", lambda _: 3, durations=durations)
    expected = [(1, 0.3, False), (None, 0.3, False), (2, 0.2, False), (None, 0.3, False)]
    assert summarize_table([dev, held_out], tune_on="dev") == expected
    assert "oracle" not in table([dev, held_out], tune_on="dev").render()


def test_held_out_corpus_needs_only_the_tuned_configuration():
    dev = make_corpus("dev", lambda _: 2)
    with_tuned_k = make_corpus("eval", lambda _: 3, make_config_grid(k=[2]))
    assert summarize_table([dev, with_tuned_k], tune_on="dev") == [(2, 0.2, False)]

    without_tuned_k = make_corpus("eval", lambda _: 3, make_config_grid(k=[1, 3]))
    with pytest.raises(HarnessError, match="k=2 is best on the tuning corpus"):
        table([dev, without_tuned_k], tune_on="dev")

    other_duration = make_corpus("eval", lambda _: 3, durations=[100])
    with pytest.raises(HarnessError, match="no results on the tuning corpus for the duration 100"):
        table([dev, other_duration], tune_on="dev")


def test_winner_that_has_not_run_on_a_reported_corpus_is_named():
    dev = make_corpus("dev", lambda _: 2)
    without_grid = make_corpus("eval", lambda _: 3, ["aspg"])
    with_grid = make_corpus("other", lambda _: 3)
    footnote = "gmm-bic k=2 is best on the tuning corpus for the duration full, but has not run on"
    assert f"{footnote} eval:" in table([dev, without_grid], tune_on="dev").render()
    assert f"{footnote} eval:" in table([dev, without_grid, with_grid], tune_on="dev").render()
    assert footnote not in table([dev, with_grid], tune_on="dev").render()


def test_tuning_on_reported_recordings_is_marked_as_oracle():
    dev = make_corpus("dev", lambda _: 2)
    overlapping = make_corpus("eval", lambda _: 2, recordings=["dev0", "other"])
    assert summarize_table([dev, overlapping], tune_on="dev")[1] == (2, 0.1, True)
    assert summarize_table(dev, tune_on="dev", where="dataset=dev")[1] == (2, 0.1, True)


def test_tuning_on_one_subset_reports_the_others():
    dev = make_corpus("calls", lambda _: 2, CONFIGS[1:], condition="dev", recordings=["a", "b"])
    test = make_corpus("calls", lambda _: 3, CONFIGS[1:], condition="test", recordings=["c", "d"])
    assert summarize_table([dev, test], tune_on="calls:dev") == [(2, 0.2, False)]

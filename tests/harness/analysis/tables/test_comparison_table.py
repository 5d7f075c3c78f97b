"""`harness.compare` on synthetic results."""

import math

import numpy as np
import pytest
from scipy import stats

from harness.analysis.tables.comparison_table import compare
from harness.common.errors import HarnessError
from harness.common.table_formats import FORMATS
from harness.store.schema import DONE, FAILED
from tests.harness.analysis.synthetic import make_config_grid, make_results

FULL = [math.inf]


def make_shifted_results(shifts, recordings=12, **options):
    """Build results whose error varies widely by recording, plus a constant for each method."""

    def compute_error(segment, config):
        return 0.1 + segment["seconds"] % 7 / 20 + shifts[config["method"]]

    return make_results(
        list(shifts), recordings=recordings, durations=FULL, error=compute_error, **options
    )


@pytest.mark.parametrize("metric", ["der", "purity"])
def test_small_consistent_difference_is_significant(metric):
    results = make_shifted_results({"up": 0.01, "baseline": 0, "same": 0, "down": -0.01})
    comparison = compare(results, metric=metric)
    verdicts = [(row[0], row[-2]) for row in comparison.build_text_tables()[0].rows]
    assert verdicts == [
        ("down", "better"),
        ("baseline", "baseline"),
        ("same", "not clear"),
        ("up", "worse"),
    ]
    best, baseline, *_ = comparison.records()
    assert best[f"{metric}_low"] < baseline[metric] < best[f"{metric}_high"]
    assert best["difference_low"] == pytest.approx(-0.01 if metric == "der" else 0.005)
    assert best["p_holm"] == 3 * best["p"] == 3 / 2**11
    assert baseline["difference"] is None


def test_too_few_recordings_are_not_significant_and_get_a_footnote():
    comparison = compare(make_shifted_results({"a": 0, "b": 0.3}, recordings=4))
    assert not any(record["significant"] for record in comparison.records())
    assert "that requires 6" in comparison.render()


def test_family_wise_error_rate_is_controlled():
    rng = np.random.default_rng(0)
    trial_count, false_positive_count = 40, 0
    configs = make_config_grid(k=range(8))
    results = make_results(configs, recordings=12, durations=[100], protocols=["full"])
    recording_codes = np.unique(results["recording"], return_inverse=True)[1]
    for _ in range(trial_count):
        results["confusion"] = results["scored"] * rng.uniform(0, 0.4, (12, 8))[recording_codes]
        false_positive_count += bool(compare(results).figures["significant"].any())
    assert false_positive_count <= stats.binom.ppf(0.99, trial_count, 0.05)


def test_ranks_across_corpora():
    runs = [
        make_shifted_results({"a": 0, "b": 0.1, "c": 0.2, "partial": -0.1}, dataset="one"),
        make_shifted_results({"a": 0.1, "b": 0.1, "c": 0}, dataset="two"),
    ]
    assert compare(runs).build_text_tables()[1].rows == [
        ("a", "2", "2.5", "1.75"),
        ("c", "4", "1", "2.00"),
        ("b", "3", "2.5", "2.25"),
        ("partial", "1", "–", "–"),
    ]


def test_worst_recordings_are_sorted_by_difference():
    def compute_error(segment, config):
        if config["method"] != "aspg":
            return 0.0
        return {"dev2": 0.5, "dev4": 0.3}.get(segment["recording"], 0.1)

    records = compare(make_results(durations=FULL, error=compute_error), worst=2).records()
    (worst,) = [record["worst"] for record in records if record["method"] == "aspg"]
    assert [(row["recording"], row["difference"]) for row in worst] == [
        ("dev2", 0.5),
        ("dev4", 0.3),
    ]


def test_baseline_selection():
    configs = ["single-speaker", *make_config_grid(k=[4, 8], g=[4, 5])]
    results = make_results(configs, durations=FULL)
    assert compare(results).baseline == 1
    assert compare(results, baseline="gmm-bic g=4 k=8").baseline == 3
    for baseline, message in (
        ("gmm-bic", "ambiguous"),
        ("gmm-bic k=8", "use one of 'gmm-bic k=8 g=4'.* 'gmm-bic k=8 g=5'"),
        ("gmm-bic k=5", "choose from 4, 8"),
        ("gmm-bic k", "METHOD AXIS=VALUE"),
        ("gmm-bik", "did you mean 'gmm-bic'"),
    ):
        with pytest.raises(HarnessError, match=message):
            compare(results, baseline=baseline)
    with pytest.raises(HarnessError, match="only single-speaker"):
        compare(results, where="method=single-speaker")


@pytest.mark.parametrize("format", FORMATS)
def test_baseline_that_failed_at_one_duration(format):
    def get_status(segment, config):
        return FAILED if (config["method"], segment["duration"]) == ("baseline", 100) else DONE

    comparison = compare([make_results(status=get_status), make_results(dataset="eval")], worst=1)
    is_untested = [row["p"] is None for row in comparison.records() if row["method"] == "aspg"]
    assert is_untested == [True, False, False, False]
    assert "failed" in comparison.render(format)


def test_groups_are_resampled_as_units_unless_ignored():
    results = make_results(
        recordings=8,
        durations=[100],
        error=lambda _, config: 0.1 if config["method"] == "aspg" else 0.2,
        group=lambda recording: recording < "dev4",
    )
    grouped, ungrouped = compare(results), compare(results, ignore_groups=True)
    assert "form 2 resampling groups" in grouped.render()
    assert "resampling groups" not in ungrouped.render()
    assert float(grouped.figures["p"].min()) == 2 / 2**2
    assert float(ungrouped.figures["p"].min()) == 2 / 2**8


@pytest.mark.parametrize(("noisy_reference", "group_count"), [("one", 3), ("other", 6)])
def test_recording_in_two_pooled_corpora_counts_once(noisy_reference, group_count):
    runs = [
        make_results(dataset=name, recordings=list("abc"), durations=[100], reference=reference)
        for name, reference in (("clean", "one"), ("noisy", noisy_reference))
    ]
    assert compare(runs, pool="all").figures["groups"].item() == group_count

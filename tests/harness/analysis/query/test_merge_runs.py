"""Merging of several runs into one results dataset."""

import math

import pytest

from harness import sweep
from harness.analysis.query.coordinates import format_config_labels
from harness.analysis.query.loading import load_results
from harness.analysis.tables.metric_table import table
from harness.common.errors import HarnessError
from harness.store.schema import DONE, FAILED
from tests.harness.analysis.synthetic import make_config_grid, make_results


def test_merged_runs_equal_a_single_sweep():
    def compute_error(segment, config):
        return (segment["end"] % 7 + len(str(config.get("k")))) / 50

    configs = ["aspg", *make_config_grid(k=[4, 16]), {"method": "ilp", "k": "auto"}]
    overlapping_run = make_results(configs[:3], error=compute_error, durations=[math.inf, 100])
    runs = [
        make_results(configs[:2], error=compute_error, durations=[100]),
        overlapping_run.isel(segment=slice(None, None, -1)),
        make_results(configs[3:], error=compute_error),
    ]
    actual, expected = table(runs), table(make_results(configs, error=compute_error))
    for actual_record, expected_record in zip(actual.records(), expected.records(), strict=True):
        assert actual_record == pytest.approx(expected_record)
    assert actual.notes == expected.notes


def test_finished_result_replaces_a_failure_in_either_order():
    runs = [make_results(status=lambda *_: FAILED), make_results()]
    for ordered_runs in (runs, runs[::-1]):
        merged = load_results(ordered_runs)
        assert (merged["status"] == DONE).all()
        assert merged["scored"].notnull().all()


def test_conflicting_configurations_are_labelled_by_run():
    original = make_results(error=lambda *_: 0.1)
    changed = make_results(error=lambda _, config: 0.2 if config["method"] == "aspg" else 0.1)
    merged = load_results([original, changed])
    assert format_config_labels(merged) == ["baseline", "aspg run=#1", "aspg run=#2"]


@pytest.mark.parametrize("durations", [[100], [math.inf]])
def test_different_references_are_rejected_at_any_duration(durations):
    runs = [
        make_results(durations=[100]),
        make_results(["ccr"], durations=durations, reference="other"),
    ]
    with pytest.raises(HarnessError, match="#1 and #2 have different references for dev0"):
        load_results(runs)


def test_different_uems_are_rejected():
    runs = [make_results(recordings=["a"]), make_results(["ccr"], recordings=["b", "a"])]
    with pytest.raises(HarnessError, match="different UEMs for a "):
        load_results(runs)


def test_runs_cut_with_different_seeds_are_rejected(clips, tmp_path):
    def run_sweep(seed, duration):
        directory = tmp_path / f"{seed}-{duration}"
        return sweep(clips, durations=duration, method="single-speaker", seed=seed, out=directory)

    unseeded = run_sweep(None, 11)
    with pytest.raises(HarnessError, match=r"different cuts .* the same seed \(--seed\)"):
        load_results([unseeded, run_sweep(1, 11)])
    assert set(load_results([unseeded, run_sweep(1, 13)])["duration"].values) == {11, 13}


def test_different_protocols_are_rejected_unless_one_is_requested():
    runs = [make_results(), make_results(["ccr"], protocols=["full", "fair"])]
    with pytest.raises(HarnessError, match="#1 uses forgiving, #2 uses full"):
        load_results(runs)
    with pytest.raises(HarnessError, match="not scored under forgiving"):
        load_results(runs, protocol="forgiving")
    assert load_results(runs, protocol="fair").sizes["config"] == 3

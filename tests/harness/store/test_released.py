"""Tests that a run stored in each released format version is still read completely.

The runs in `released/` were made from clips of the synthetic demo. Never regenerate one whose
format version is released; `make_released_run.py` creates that of a new version.
"""

import copy
import shutil

import msgspec
import numpy as np
import pytest
import xarray as xr

import harness
from harness.scoring.diagnostic_metrics import ATTRIBUTION_METRICS
from harness.store.journal import encode_record
from harness.store.method_history import compute_config_key
from harness.store.records import Outcome, Plan, Record
from harness.store.schema import DONE, FAILED, FORMAT_VERSION
from tests.harness.store.make_released_run import BUILTIN_GRID, RELEASED_DIRECTORY, write_clips

EXPECTED_ASPG_DERS = {1: [13.13, 0.69], 2: [10.43, 0.14]}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def released_run(request, tmp_path):
    return shutil.copytree(RELEASED_DIRECTORY / str(request.param), tmp_path / str(request.param))


def test_records_encode_to_the_stored_bytes(released_run):
    journal_path = released_run / "journal"
    lines = journal_path.read_bytes().splitlines(keepends=True)
    records = [msgspec.json.decode(line.partition(b" ")[2], type=Record) for line in lines]
    assert any(getattr(record, "oracle_key", "") for record in records)
    assert [encode_record(record) for record in records] == lines


def test_journal_reproduces_stored_results(released_run):
    expected = xr.load_dataset(released_run / "results.nc")
    assert {DONE, FAILED} < set(np.unique(expected["status"]))
    (released_run / "results.nc").unlink()
    actual = harness.open_results(released_run)
    for name, variable in expected.variables.items():
        xr.testing.assert_equal(actual[name].variable, variable)


def test_stored_hypotheses_reproduce_stored_scores(released_run):
    expected = xr.load_dataset(released_run / "results.nc").sel(protocol="full")
    run = harness.Run(released_run)
    for segment, config in np.argwhere(expected["status"].to_numpy() == DONE).tolist():
        scores = harness.score(
            {"a": run.reference(segment)},
            {"a": run.hypothesis(segment, config)},
            uem={"a": run.get_regions(segment)},
        )
        for part in ("scored", "miss", "false_alarm", "confusion"):
            assert scores.pooled[part] == pytest.approx(expected[part][segment, config].item())


def test_failures_and_tables_are_readable(released_run):
    messages = {failure.message for failure in harness.Run(released_run).failures()}
    assert [message.endswith("with status 1") for message in messages] == [True]
    rows = harness.table(released_run, where={"method": "aspg", "sad": "reference"}).records()
    assert [round(100 * row["der"], 2) for row in rows] == EXPECTED_ASPG_DERS[
        int(released_run.name)
    ]


def test_tables_equal_those_of_the_stored_results_file(released_run):
    expected = harness.table(released_run / "results.nc")
    (released_run / "results.nc").unlink()
    assert str(harness.table(released_run)) == str(expected)


def test_builtin_results_are_not_recomputed(released_run, tmp_path):
    grid = harness.make_grid(write_clips(tmp_path / "clips"), **BUILTIN_GRID)
    summary = harness.Sweep(grid, released_run).dry_run()
    # The run in format version 1 has the same recording `a`, but another clip as `b`.
    result_count = summary.segments * summary.configurations
    assert summary.done == (result_count // 2 if released_run.name == "1" else result_count)


def test_writing_in_the_present_format_keeps_the_stored_results(released_run, tmp_path):
    original_bytes = (released_run / "journal").read_bytes()
    expected = harness.open_results(released_run)
    harness.import_system(released_run, write_clips(tmp_path / "clips"), name="new")
    harness.rename_method(released_run, "aspg", "renamed")
    actual = harness.open_results(released_run / "results.nc")
    assert actual.attrs["format_version"] == FORMAT_VERSION
    for name in ("status", "confusion"):
        np.testing.assert_array_equal(
            actual[name].isel(config=actual["method"] != "new"), expected[name]
        )
    (provenance,) = harness.status(released_run, method="renamed").provenance
    assert "numba" in provenance.libraries
    assert (released_run / "journal").read_bytes().startswith(original_bytes)


def test_stored_hypotheses_can_be_fused_and_attributed(released_run):
    config = next(item for item in harness.Run(released_run).index.configs if item.method == "aspg")
    members = [f"aspg sad={config.sad}", "theirs"]
    fused = harness.fuse_results(released_run, members).isel(config=-1)
    assert (fused["status"] == DONE).any()
    for record in harness.table(released_run, metric="attribution", where="method=fused").records():
        assert sum(record[cause] for cause in ATTRIBUTION_METRICS) == pytest.approx(record["der"])


def rename_stored_parameter(run, old_name, new_name):
    """Rewrite a journal as if its methods had always called the parameter `new_name`."""
    old_lines = (run / "journal").read_bytes().splitlines()
    new_lines, new_keys = [], {}
    for line in old_lines:
        text = line.partition(b" ")[2]
        old_record = msgspec.json.decode(text, type=Record)
        text = text.replace(f'"{old_name}"'.encode(), f'"{new_name}"'.encode())
        record = msgspec.json.decode(text, type=Record)
        if isinstance(record, Plan):
            for old, new in zip(old_record.configs, record.configs, strict=True):
                metadata = record.methods[new.method]
                new_keys[compute_config_key(old, metadata)] = compute_config_key(new, metadata)
        elif isinstance(record, Outcome):
            record = copy.replace(record, configs=[new_keys[key] for key in record.configs])
        new_lines.append(encode_record(record))
    (run / "journal").write_bytes(b"".join(new_lines))
    (run / "results.nc").unlink()


@pytest.mark.parametrize("name", ["wall", "superseded", "audio_hash"])
def test_format_1_parameter_may_have_a_name_that_is_now_reserved(tmp_path, name):
    run = shutil.copytree(RELEASED_DIRECTORY / "1", tmp_path / "run")
    rename_stored_parameter(run, "min_duration", name)
    where = {"method": "aspg", "sad": "reference", f"parameter_{name}": 2.5}
    rows = harness.table(run, where=where).records()
    assert [round(100 * row["der"], 2) for row in rows] == EXPECTED_ASPG_DERS[1]


def test_format_1_results_have_a_speed_only_among_themselves(tmp_path):
    results = harness.open_results(shutil.copytree(RELEASED_DIRECTORY / "1", tmp_path / "run"))
    results["wall"] = results["cpu"].where(results["sad"] != "reference")
    options = {"method": "aspg", "metric": "speed", "where": {"duration": "full"}}
    table = harness.table(results, **options)
    has_speed = {row["sad"] == "reference": row["speed"] is not None for row in table.records()}
    assert has_speed == {True: False, False: True}
    assert "No speed where release 0.1.0 stored no wall time" in table.render()
    options["where"]["sad"] = "reference"
    assert harness.table(results, **options).records()[0]["speed"] > 0

"""Tests that a checkpoint saves decoding, and gives the same results as the journal alone."""

import contextlib
import random
import shutil

import numpy as np
import pytest
import xarray as xr

import harness
from harness.common.errors import HarnessWarning
from harness.store.journal import Journal
from tests.harness.store.imported_runs import get_ders, import_with_der


@pytest.fixture
def run(tmp_path):
    path = tmp_path / "run"
    import_with_der(path, "a", 10)
    import_with_der(path, "b", 20)
    return path


@pytest.fixture
def decoded_offsets(monkeypatch):
    """Collect the offset of each result that is decoded."""
    offsets = []
    iter_results = Journal.iter_results

    def record_offsets(journal, start_offset, stop_offset):
        for offset, record in iter_results(journal, start_offset, stop_offset):
            offsets.append(offset)
            yield offset, record

    monkeypatch.setattr(Journal, "iter_results", record_offsets)
    return offsets


def assert_matches_journal(run):
    """Compare `run` with a copy of its journal, which has neither a checkpoint nor results.nc."""
    copy = run.with_name("copy")
    copy.mkdir(exist_ok=True)
    shutil.copy(Journal(run).path, copy)
    xr.testing.assert_identical(harness.open_results(run), harness.open_results(copy))
    actual, expected = harness.Run(run).matrix, harness.Run(copy).matrix
    np.testing.assert_array_equal(actual.status, expected.status)
    np.testing.assert_array_equal(actual.offsets, expected.offsets)


@pytest.mark.parametrize("seed", range(2))
def test_random_commands_match_the_journal(run, seed):
    generator = random.Random(seed)
    names = ["a", "b", "c", "d"]
    for _ in range(12):
        name, other_name = generator.sample(names, 2)
        version = generator.choice([name, name, f"{name}@1"])
        with contextlib.suppress(harness.HarnessError):  # such as a name that the run lacks
            match generator.choice(["import", "import", "corpus", "rename", "remove", "fuse"]):
                case "import":
                    import_with_der(run, name, generator.choice([10, 20, 30]))
                case "corpus":
                    import_with_der(run, name, 5, corpus="shows", recordings=("s",))
                case "rename":
                    harness.rename_method(run, version, other_name)
                case "remove":
                    harness.remove_method(run, version)
                case "fuse":
                    harness.fuse_results(run, [name, other_name])
        assert_matches_journal(run)


def test_sweeps_keep_iterations_and_settings(clips, tmp_path, decoded_offsets):
    run = tmp_path / "run"
    options = {"durations": "full", "out": run, "workers": 1, "progress": False}
    first = harness.sweep(clips, method="ccr,binary-key,single-speaker", **options)
    assert {"trace", "used_k"} <= set(first)
    decoded_offsets.clear()
    again = harness.sweep(clips, method="ccr,binary-key,single-speaker", **options)
    xr.testing.assert_identical(again, first)
    assert not decoded_offsets
    for method in "single-speaker", "ccr":
        harness.remove_method(run, method)
        assert_matches_journal(run)


def test_commands_decode_only_new_results(run, decoded_offsets):
    size = Journal(run).get_size()
    harness.status(run, method="a")
    harness.rename_method(run, "a", "first")
    import_with_der(run, "c", 30)
    harness.remove_method(run, "b")
    assert min(decoded_offsets) > size
    assert get_ders(run) == {"first": 10, "c": 30}


def test_reused_names_decode_only_new_results(run, decoded_offsets):
    size = Journal(run).get_size()
    harness.rename_method(run, "a", "first")
    harness.rename_method(run, "first", "a")
    harness.remove_method(run, "b")
    import_with_der(run, "b", 20)
    assert min(decoded_offsets) > size
    assert get_ders(run) == {"a": 10, "b": 20}
    assert_matches_journal(run)


def test_outdated_checkpoint_is_completed_from_the_journal(run):
    path = Journal(run).checkpoint_path
    outdated_content = path.read_bytes()
    import_with_der(run, "a", 30)
    path.write_bytes(outdated_content)
    assert_matches_journal(run)
    import_with_der(run, "c", 5)
    assert get_ders(run) == {"a": 30, "b": 20, "c": 5}


def test_damaged_checkpoint_is_ignored(run):
    journal = Journal(run)
    original = journal.checkpoint_path.read_bytes()
    assert journal.read_index().checkpoint
    for offset in range(0, len(original), 7):
        flipped = original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :]
        for content in flipped, original[:offset]:
            journal.checkpoint_path.write_bytes(content)
            assert journal.read_index().checkpoint is None
    assert_matches_journal(run)


def test_edited_results_file_does_not_reach_later_results(run):
    path = Journal(run).results_path
    results = xr.load_dataset(path)
    results.assign(confusion=results["confusion"] / 2).to_netcdf(path)
    import_with_der(run, "c", 30)
    assert get_ders(run) == {"a": 10, "b": 20, "c": 30}


def test_damage_during_a_write_is_reported_later(run, monkeypatch):
    verify_prefix = Journal.verify_prefix

    def damage_last_result(journal, index):
        journal.path.write_bytes(journal.path.read_bytes()[:-10] + b"!" * 9 + b"\n")
        return verify_prefix(journal, index)

    monkeypatch.setattr(Journal, "verify_prefix", damage_last_result)
    import_with_der(run, "c", 30)
    with pytest.warns(HarnessWarning, match="1 damaged line"):
        progress = harness.status(run).progress[-1]
    assert (progress.done, progress.pending) == (1, 1)

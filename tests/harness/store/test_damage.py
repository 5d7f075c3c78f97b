"""Tests that damage to a journal is reported, and never changes a value silently."""

import shutil
import struct
import warnings

import pytest

import harness
from harness.common.errors import HarnessWarning
from harness.store.journal import Journal
from tests.harness.store.imported_runs import get_ders, import_with_der

SECTOR_BYTES = 512


def overwrite_bytes(run, offset, data):
    with Journal(run).path.open("r+b") as file:
        file.seek(offset)
        file.write(data)


def find_last_record(run, tag):
    return Journal(run).path.read_bytes().rindex(b'{"type":"%b"' % tag.encode())


@pytest.fixture
def run(tmp_path):
    """Create a run without a results file, in which a second import changed a DER from 10 to 20."""
    path = tmp_path / "run"
    import_with_der(path, "mine", 10)
    import_with_der(path, "mine", 20)
    Journal(path).results_path.unlink()
    return path


def test_every_damaged_byte_is_detected(run):
    journal = Journal(run)
    original = journal.path.read_bytes()
    line_ends = [offset for offset, byte in enumerate(original) if byte == ord("\n")]
    offsets = {*range(0, len(original), 23), *line_ends, *(end - 1 for end in line_ends)}
    for offset in offsets:
        for replacement in {b"\0", b"\n", b" ", b"X"} - {original[offset : offset + 1]}:
            overwrite_bytes(run, offset, replacement)
            assert journal.read_index().damage, (offset, replacement)
        overwrite_bytes(run, offset, original[offset : offset + 1])
    assert not journal.read_index().damage


def test_zeroed_sector_is_reported_and_repaired_by_a_new_import(run, tmp_path):
    for offset in range(0, Journal(run).get_size() - SECTOR_BYTES, SECTOR_BYTES):
        damaged_run = shutil.copytree(run, tmp_path / str(offset))
        overwrite_bytes(damaged_run, offset, bytes(SECTOR_BYTES))
        with (
            warnings.catch_warnings(action="error"),
            pytest.raises((harness.HarnessError, HarnessWarning), match="damaged line"),
        ):
            get_ders(damaged_run)
        with pytest.warns(HarnessWarning, match="damaged line"):
            import_with_der(damaged_run, "mine", 20)
        assert get_ders(damaged_run) == {"mine": 20}
        assert harness.status(damaged_run).damaged_offsets


def test_damaged_result_becomes_pending(run):
    overwrite_bytes(run, find_last_record(run, "outcome") + 100, b"!")
    with pytest.warns(HarnessWarning, match="1 damaged line"):
        status = harness.status(run)
    assert [(row.method, row.done, row.pending) for row in status.progress] == [
        ("mine", 1, 1),
        ("mine@1", 2, 0),
    ]
    assert "Damaged journal lines" in str(status)


def test_lost_plan_is_reported_until_its_method_is_planned_again(run):
    overwrite_bytes(run, find_last_record(run, "plan") + 100, b"!")
    with pytest.warns(HarnessWarning, match="damaged line"):
        import_with_der(run, "other", 5)
    with pytest.warns(HarnessWarning, match="a change to mine may be lost"):
        get_ders(run)


def test_damaged_plan_does_not_restore_an_earlier_reference(clips_copy, tmp_path):
    run = tmp_path / "run"
    options = {"durations": "full", "method": "single-speaker", "out": run, "workers": 1}
    original_ders = get_ders(harness.sweep(clips_copy, **options))
    reference_path = clips_copy / "a.rttm"
    rows = [line.split() for line in reference_path.read_text().splitlines()]
    reference_path.write_text("".join(" ".join([*row[:7], "x", *row[8:]]) + "\n" for row in rows))
    expected = get_ders(harness.sweep(clips_copy, **options))
    assert expected != original_ders

    overwrite_bytes(run, find_last_record(run, "plan") + 100, b"!")
    assert get_ders(run) == expected  # from results.nc
    with pytest.raises(harness.HarnessError, match=r"1 damaged line .* repeat the last sweep"):
        harness.Run(run)
    with pytest.warns(HarnessWarning, match="damaged line"):
        sweep = harness.Sweep(
            harness.make_grid(clips_copy, durations="full", method="single-speaker"), run
        )
    assert sweep.dry_run().tasks == 0
    sweep.run()
    Journal(run).results_path.unlink()
    assert get_ders(run) == expected


def test_truncated_journal_is_reported(tmp_path):
    run = tmp_path / "run"
    import_with_der(run, "mine", 10)
    first_size = Journal(run).get_size()
    import_with_der(run, "mine", 20)
    with Journal(run).path.open("r+b") as file:
        file.truncate(first_size)
    with pytest.warns(HarnessWarning, match="truncated by"):
        get_ders(run)


def test_interrupted_write_is_not_damage(run):
    journal = Journal(run)
    journal.path.write_bytes(journal.path.read_bytes()[:-50])
    assert not harness.status(run).damaged_offsets
    import_with_der(run, "mine", 20)
    assert not harness.status(run).damaged_offsets
    assert get_ders(run) == {"mine": 20}


def test_damaged_scores_in_the_results_file_are_derived_again(tmp_path):
    run = tmp_path / "run"
    import_with_der(run, "mine", 12.5)
    results_path = Journal(run).results_path
    confusion_bytes, wrong_bytes = struct.pack("<d", 1.25), struct.pack("<d", 2.5)
    assert confusion_bytes in results_path.read_bytes()
    results_path.write_bytes(results_path.read_bytes().replace(confusion_bytes, wrong_bytes))
    assert get_ders(run) == {"mine": 12.5}
    with pytest.raises(harness.HarnessError, match="is damaged"):
        get_ders(results_path)

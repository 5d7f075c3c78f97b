"""Tests of the journal's recovery from corruption, its lock and its format checks."""

import pytest

import harness
from harness.store.journal import Journal, encode_record
from harness.store.records import Failed
from tests.harness.store.imported_runs import import_with_der

RECORDS = [Failed("inputs", ["config"], f"message\n{index}") for index in range(3)]


def read_records(journal):
    return [record for _, record in journal.iter_results(0, journal.get_size())]


def test_line_truncated_at_any_byte_loses_only_its_record(tmp_path):
    journal, lines = Journal(tmp_path), [encode_record(record) for record in RECORDS]
    for intact_count in (0, 1):
        intact_lines, next_line = b"".join(lines[:intact_count]), lines[intact_count]
        for length in range(len(next_line) - 1):
            journal.path.write_bytes(intact_lines + next_line[:length])
            assert read_records(journal) == RECORDS[:intact_count]
            with journal.open_writer() as writer:
                writer.append(lines[2])
            assert read_records(journal) == [*RECORDS[:intact_count], RECORDS[2]]


def test_corrupt_line_is_skipped(tmp_path):
    journal = Journal(tmp_path)
    journal.path.write_bytes(b"".join(map(encode_record, RECORDS)).replace(rb"\n1", rb"\n7"))
    assert read_records(journal) == [RECORDS[0], RECORDS[2]]


def test_second_writer_is_rejected(tmp_path):
    journal = Journal(tmp_path)
    with journal.open_writer():
        assert journal.is_being_written()
        with pytest.raises(harness.HarnessError, match="another sweep"), journal.open_writer():
            pass
    assert not journal.is_being_written()


@pytest.mark.parametrize("file_name", ["journal", "results.nc"])
def test_unrelated_file_is_not_overwritten(clips, tmp_path, file_name):
    (tmp_path / file_name).write_text("User content")
    with pytest.raises(harness.HarnessError, match="is not a run"):
        harness.sweep(clips, durations="full", method="single-speaker", out=tmp_path)
    assert (tmp_path / file_name).read_text() == "User content"


def test_newer_format_version_is_rejected(tmp_path):
    (tmp_path / "journal").write_bytes(encode_record({"type": "plan", "format_version": 99}))
    with pytest.raises(harness.HarnessError, match=r"format_version=99.*upgrade harness"):
        harness.open_results(tmp_path)


def test_plan_does_not_repeat_a_stored_corpus(tmp_path):
    run = tmp_path / "run"
    for name in ("first", "second"):
        import_with_der(run, name, 10)
    assert Journal(run).path.read_bytes().count(b'"recordings":') == 1
    first, second = harness.Run(run).index.plans
    assert first.corpora == second.corpora
    assert len(second.corpora[0].recordings) == 2

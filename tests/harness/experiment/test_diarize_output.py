"""How `diarize` finds its input and writes its output files."""

import os

import numpy as np
import pytest
import soundfile

import harness
from harness.experiment.diarize_output import OutputWriter
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.support import limit_file_size

RECORDINGS = {"meeting": Turns.of([(0, 1.5, "speaker1")])}
OTHER_RECORDINGS = {"meeting": Turns.of([(0, 2.5, "speaker1"), (3, 4, "speaker2")])}


def write_output(path, recordings=RECORDINGS):
    OutputWriter(path, None, overwrite=False).write_combined_file(recordings)


def write_audio(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.zeros(32_000), 16_000)


@pytest.fixture
def diarize_directory(tmp_path):
    """Return a function that diarizes the directory `corpus`, which contains meeting.wav."""
    write_audio(tmp_path / "corpus/meeting.wav")
    speech_path = tmp_path / "speech.rttm"
    speech_path.write_text(format_rttm(dict.fromkeys(["meeting", "b", "c"], RECORDINGS["meeting"])))
    options = {"method": "single-speaker", "speech": speech_path}
    return lambda **more_options: harness.diarize(tmp_path / "corpus", **options, **more_options)


def test_directory_search_follows_subdirectories_and_links(tmp_path, diarize_directory):
    write_audio(tmp_path / "corpus/day1/b.wav")
    write_audio(tmp_path / "elsewhere/c.wav")
    (tmp_path / "corpus/day2").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "corpus/loop").symlink_to(tmp_path / "corpus")
    assert list(diarize_directory()) == ["meeting", "b", "c"]


def test_reference_with_generic_labels_needs_overwrite(tmp_path, diarize_directory):
    reference_path = tmp_path / "corpus/meeting.rttm"
    reference_path.write_text(format_rttm(OTHER_RECORDINGS))
    with pytest.raises(harness.HarnessError, match=r"meeting\.rttm.*--overwrite"):
        diarize_directory(out=tmp_path / "corpus", on_result=pytest.fail)
    assert reference_path.read_text() == format_rttm(OTHER_RECORDINGS)
    diarize_directory(out=tmp_path / "corpus", overwrite=True)
    assert reference_path.read_text() == format_rttm(RECORDINGS)


def test_unrelated_file_in_output_directory_is_no_obstacle(tmp_path, diarize_directory):
    (tmp_path / "corpus/other.rttm").write_text("notes")
    diarize_directory(out=tmp_path / "corpus")
    assert (tmp_path / "corpus/meeting.rttm").read_text() == format_rttm(RECORDINGS)


def test_audio_is_never_overwritten(tmp_path, diarize_directory):
    with pytest.raises(harness.HarnessError, match=r"would replace .*meeting\.wav"):
        diarize_directory(out=tmp_path / "corpus/meeting.wav", overwrite=True)


def test_output_is_replaced_until_it_is_edited_or_copied(tmp_path):
    path = tmp_path / "hypothesis.rttm"
    write_output(path)
    write_output(path, OTHER_RECORDINGS)
    copy_path = path.copy(tmp_path / "reference.rttm")
    path.write_text(path.read_text().replace("speaker2", "speaker7"))
    for protected_path in (path, copy_path):
        content = protected_path.read_text()
        with pytest.raises(harness.HarnessError, match="--overwrite"):
            write_output(protected_path)
        assert protected_path.read_text() == content


def test_full_disk_keeps_previous_output(tmp_path):
    path = tmp_path / "hypothesis.rttm"
    write_output(path)
    with limit_file_size(20), pytest.raises(harness.HarnessError, match=f"cannot write {path}"):
        write_output(path, OTHER_RECORDINGS)
    assert path.read_text() == format_rttm(RECORDINGS)
    assert list(tmp_path.iterdir()) == [path]


def test_output_is_written_through_symbolic_link(tmp_path):
    link, target = tmp_path / "link.rttm", tmp_path / "target.rttm"
    link.symlink_to(target)
    write_output(link)
    assert link.is_symlink()
    assert target.read_text() == format_rttm(RECORDINGS)


def test_output_is_written_into_named_pipe(tmp_path):
    pipe_path = tmp_path / "pipe"
    os.mkfifo(pipe_path)
    with os.fdopen(os.open(pipe_path, os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        write_output(pipe_path)
        assert pipe.read() == format_rttm(RECORDINGS)
    assert pipe_path.is_fifo()

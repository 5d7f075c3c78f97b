"""Tests of loading and validating a plain directory of audio and annotations."""

import struct
import unicodedata

import numpy as np
import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.datasets.corpus import (
    make_turns,
    read_samples,
    write_audio,
    write_meetings,
    write_recording,
    write_text,
)


@pytest.fixture
def directory(tmp_path):
    return write_meetings(tmp_path / "meetings")


def get_uems(dataset):
    return {recording.id: recording.uem.tolist() for recording in dataset.recordings}


def test_entire_audio_is_evaluated_without_uem(directory, monkeypatch):
    monkeypatch.chdir(directory)
    dataset = load_dataset(".")
    assert dataset.name == "meetings"
    assert get_uems(dataset) == {"first": [[0, 30]], "second": [[0, 31]], "third": [[0, 32]]}
    assert dataset.recordings[0].audio.paths == (directory / "first.wav",)


def test_uem_is_used_and_clipped_to_audio(directory):
    write_text(directory / "all.UEM", "first 1 9 20\nfirst 1 1 5\nsecond 1 2 99999\n")
    with pytest.warns(DatasetWarning) as caught_warnings:
        uems = get_uems(load_dataset(directory))
    assert uems == {"first": [[1, 5], [9, 20]], "second": [[2, 31]], "third": [[0, 32]]}
    assert [str(warning.message) for warning in caught_warnings] == [
        "other recordings have a UEM, but these have none: third; "
        "subset='uem' (--subset uem) excludes them",
        "the UEM of second ends at 99999 s, its audio at 31 s",
    ]


def test_long_gap_without_uem_requires_reference_extent(tmp_path):
    write_audio(tmp_path / "a.wav", np.zeros(8000 * 400, np.int16), 8000)
    write_text(tmp_path / "a.rttm", format_rttm({"a": Turns.of([(200, 230, "A")])}))
    with pytest.raises(DatasetError, match=r"only from 200 to 230 s of 400 s.*reference_extent"):
        load_dataset(tmp_path)
    for extent, expected_uem in ("excerpt", [[200, 230]]), ("full", [[0, 400]]):
        write_text(tmp_path / "dataset.toml", f'reference_extent = "{extent}"')
        assert get_uems(load_dataset(tmp_path)) == {"a": expected_uem}


def test_file_name_variants_match_their_references(tmp_path):
    write_recording(tmp_path / "nested" / "my talk v1.2.WAV", 5)
    accented_path = write_recording(tmp_path / "réunion.flac", 5)
    accented_path.rename(tmp_path / unicodedata.normalize("NFD", accented_path.name))
    write_recording(tmp_path / "ES2004a.wav", 5).rename(tmp_path / "ES2004a.Mix-Headset.wav")
    for name in "renamed", "renamed too":
        write_recording(tmp_path / f"{name}.wav", 5)
        write_text(tmp_path / f"{name}.rttm", format_rttm({"audio": make_turns(end=5)}))
    write_audio(tmp_path / "silence.wav", np.zeros(16_000))
    write_text(tmp_path / "silence.rttm", "")
    write_text(tmp_path / "._renamed.wav", "macOS metadata")
    (tmp_path / "nested" / "cycle").symlink_to(tmp_path)
    with pytest.warns(DatasetWarning, match="has id audio"):
        recordings = load_dataset(tmp_path).recordings
    turn_counts = {recording.id: len(recording.reference) for recording in recordings}
    ids_with_speech = "ES2004a", "my_talk_v1.2", "renamed", "renamed_too", "réunion"
    assert turn_counts == dict.fromkeys(ids_with_speech, 2) | {"silence": 0}


def test_id_matches_case_insensitively_unless_both_spellings_have_turns(directory):
    (directory / "first.wav").rename(directory / "FIRST.WAV")
    assert load_dataset(directory).recordings[0].audio.paths == (directory / "FIRST.WAV",)
    rttm = format_rttm({"second": make_turns(), "Second": make_turns()})
    write_text(directory / "second.rttm", rttm)
    with pytest.raises(DatasetError, match="as second and as Second"):
        load_dataset(directory)


def test_all_errors_are_reported_together(directory):
    write_audio(directory / "first.flac", np.zeros(100))
    write_text(directory / "old" / "second.rttm", format_rttm({"second": make_turns(end=9)}))
    write_text(directory / "third.rttm", "SPEAKER third 1 oops 1 <NA> <NA> A <NA> <NA>\n")
    with pytest.raises(DatasetError) as error_info:
        load_dataset(directory)
    audio_error, syntax_error, reference_error = str(error_info.value).splitlines()
    assert "duplicate id first" in audio_error
    assert "third.rttm, line 1" in syntax_error
    assert "duplicate id second" in reference_error


def test_audio_shorter_than_reference_fails_when_read(directory):
    write_audio(directory / "first.wav", np.zeros(16_000 * 10))
    with pytest.warns(DatasetWarning, match=r"first\.wav ends at 10 s"):
        truncated_recording, valid_recording, _ = load_dataset(directory).recordings
    assert read_samples(valid_recording.audio).any()
    with pytest.raises(DatasetError, match="past the end"):
        read_samples(truncated_recording.audio)


def test_references_without_audio_load_only_if_need_audio_is_false(tmp_path):
    write_text(tmp_path / "a.rttm", format_rttm({"a": Turns.of([(1, 4, "A")])}))
    with pytest.raises(DatasetError, match="no audio"):
        load_dataset(tmp_path)
    [recording] = load_dataset(tmp_path, need_audio=False).recordings
    assert (recording.audio, recording.uem.tolist()) == (None, [[0, 4]])


def test_corpus_with_recording_over_24_hours_is_rejected(directory):
    data_size = 8000 * 25 * 3600
    with (directory / "first.wav").open("wb") as file:
        file.write(b"RIFF" + struct.pack("<I", data_size + 36) + b"WAVEfmt ")
        file.write(struct.pack("<IHHIIHH4sI", 16, 1, 1, 8000, 8000, 1, 8, b"data", data_size))
        file.truncate(data_size + 44)
    with pytest.raises(DatasetError, match=r"first\.wav lasts 25\.0 hours"):
        load_dataset(directory)


def test_dataset_toml_sets_note_groups_and_channel(directory):
    text = 'note = "composed"\nchannel = 1\n[groups]\nteam = ["*ir*"]'
    write_text(directory / "dataset.toml", text)
    dataset = load_dataset(directory)
    assert dataset.note == "composed"
    assert [recording.group for recording in dataset.recordings] == ["team", "second", "team"]
    assert {recording.audio.channel for recording in dataset.recordings} == {1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [("notes = 'a'", "unknown field"), ("[groups]\na = '*'\nb = 'first'", "groups a and b")],
)
def test_invalid_dataset_toml_is_rejected(directory, text, cause):
    write_text(directory / "dataset.toml", text)
    with pytest.raises(DatasetError, match=cause):
        load_dataset(directory)


def test_channel_option_follows_path_with_colon(tmp_path):
    directory = tmp_path / "12:30"
    write_recording(directory / "a.wav", 5)
    write_audio(directory / "a.wav", np.tile([0.25, 0.5], (80_000, 1)))
    dataset = load_dataset(f"{directory}:ch2")
    assert (dataset.name, dataset.condition) == ("12:30", "ch2")
    assert set(read_samples(dataset.recordings[0].audio)) == {0.5}


def test_reference_with_unknown_id_is_matched_by_stem_with_warning(directory):
    write_text(directory / "first.rttm", format_rttm({"unrelated": make_turns(0, 30)}))
    with pytest.warns(DatasetWarning, match=r"first\.rttm has id unrelated"):
        assert load_dataset(directory).recordings[0].id == "first"

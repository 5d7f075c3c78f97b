"""Tests of corpus validation."""

import warnings

import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from tests.datasets.corpus import write_text


def test_audio_problems_are_reported_only_if_audio_is_needed(corpus_directory):
    write_text(corpus_directory / "a.wav", "not audio")
    (corpus_directory / "b.rttm").unlink()
    with pytest.warns(DatasetWarning) as caught_warnings:
        load_dataset(corpus_directory)
    assert len(caught_warnings) == 2
    with warnings.catch_warnings(action="error"):
        assert len(load_dataset(corpus_directory, need_audio=False).recordings) == 2


@pytest.mark.parametrize(("overrun_seconds", "is_truncated"), [(0.4, False), (3, True)])
def test_only_a_long_overrun_fails_the_recording(corpus_directory, overrun_seconds, is_truncated):
    rttm = f"SPEAKER a 1 4 {1 + overrun_seconds} <NA> <NA> A <NA> <NA>"
    write_text(corpus_directory / "a.rttm", rttm)
    with pytest.warns(DatasetWarning, match="past the end"):
        recording = load_dataset(corpus_directory).recordings[0]
    assert bool(recording.audio.error_message) == is_truncated


@pytest.mark.parametrize("relative_path", ["hyp.rttm", "hyp/a.rttm"])
def test_system_output_is_not_a_reference(corpus_directory, relative_path):
    (corpus_directory / "hyp").mkdir()
    (corpus_directory / "a.rttm").rename(corpus_directory / relative_path)
    with pytest.raises(DatasetError, match="named like a system's output"):
        load_dataset(corpus_directory)


def test_empty_uem_is_rejected(corpus_directory):
    write_text(corpus_directory / "all.uem", "\n")
    with pytest.raises(DatasetError, match=r"all\.uem has no regions"):
        load_dataset(corpus_directory)

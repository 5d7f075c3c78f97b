"""Tests of the selection of microphones and annotations in NIST RT corpora."""

import shutil

import numpy as np
import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from tests.datasets.corpora.rt_corpus import MEETING_IDS
from tests.datasets.corpus import read_samples, write_audio, write_text


def load_audio_file_names(spec):
    recordings = load_dataset(spec).recordings
    return [[path.name for path in recording.audio.paths] for recording in recordings]


def test_sdm_uses_microphone_named_in_uem(rt_directory):
    dataset = load_dataset("RT06dev")
    assert (dataset.name, dataset.condition) == ("rt06dev", "sdm")
    assert [recording.uem.tolist() for recording in dataset.recordings] == [[[5, 20]]] * 2
    expected = [[f"{meeting_id}_d02_NONE.sph"] for meeting_id in MEETING_IDS]
    assert load_audio_file_names("rt06dev") == expected
    assert load_audio_file_names(rt_directory) == expected


def test_missing_sdm_microphone_is_not_replaced(rt_directory):
    next(rt_directory.rglob(f"{MEETING_IDS[0]}_d02*")).unlink()
    with pytest.warns(DatasetWarning, match=f"{MEETING_IDS[0]}_d02"):
        assert load_audio_file_names("rt06dev")[0] == []


def test_missing_uem_falls_back_to_reference_extent_and_first_microphone(rt_directory):
    shutil.rmtree(rt_directory / "data/indicies")
    with pytest.warns(DatasetWarning, match=f"first distant one is used: {MEETING_IDS[0]}_d01"):
        assert load_dataset("rt06dev").recordings[0].uem.tolist() == [[5.5, 19.5]]


def test_mdm_prefers_beamformed_file_to_distant_microphones(rt_directory):
    write_audio(rt_directory / f"enhanced/{MEETING_IDS[1]}_beamformed.wav", np.zeros(16_000 * 23))
    assert load_audio_file_names("rt06dev:mdm") == [
        [f"{MEETING_IDS[0]}_d0{number}_NONE.sph" for number in (1, 2, 3)],
        [f"{MEETING_IDS[1]}_beamformed.wav"],
    ]


def test_meeting_without_audio_is_included_and_fails_when_read(rt_directory):
    shutil.rmtree(next(rt_directory.rglob(MEETING_IDS[0])))
    with pytest.warns(DatasetWarning, match=f"no audio for {MEETING_IDS[0]}"):
        recording, _ = load_dataset("rt06dev:mdm").recordings
    with pytest.raises(DatasetError, match="no audio"):
        read_samples(recording.audio)


def test_uem_regions_of_microphones_are_merged(rt_directory):
    uem = f"{MEETING_IDS[0]}_d01_NONE.sph 1 5 10\n{MEETING_IDS[0]}_d02_NONE.sph 1 10 15\n"
    write_text(next(rt_directory.rglob("*spkr*mdm*.uem")), uem)
    assert load_dataset("rt06dev:mdm").recordings[0].uem.tolist() == [[5, 15]]

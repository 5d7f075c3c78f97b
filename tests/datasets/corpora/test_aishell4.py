"""Tests of the AISHELL-4 download, with synthetic files in the published layout."""

import tarfile

import pytest

from harness_datasets import load_dataset
from harness_datasets.corpora import aishell4
from harness_datasets.errors import DatasetError
from tests.datasets.corpora.mirror import fetch_from_mirror, get_served_path
from tests.datasets.corpus import write_recording


@pytest.fixture
def archive_path(empty_mirror, tmp_path):
    audio_path = write_recording(tmp_path / "L_R003S01C02.flac", 5)
    path = get_served_path(empty_mirror, aishell4.ARCHIVE_URL)
    with tarfile.open(path, "w:gz") as archive:
        archive.add(audio_path, f"test/wav/{audio_path.name}")
        archive.add(audio_path.with_suffix(".rttm"), f"test/TextGrid/{audio_path.stem}.rttm")
    return path


def test_conditions_select_a_microphone_or_the_mix(archive_path, empty_mirror):
    [recording] = fetch_from_mirror("aishell4-test", empty_mirror).recordings
    assert (recording.id, recording.audio.channel) == ("L_R003S01C02", 1)
    assert load_dataset("aishell4-test:mix").recordings[0].audio.channel is None


def test_corrupt_archive_is_rejected(archive_path, empty_mirror):
    content = archive_path.read_bytes()
    archive_path.write_bytes(content[:5000] + bytes(100) + content[5100:])
    with pytest.raises(DatasetError, match=r"test\.tar\.gz is corrupt"):
        fetch_from_mirror("aishell4-test", empty_mirror)

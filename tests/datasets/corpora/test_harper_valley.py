"""Tests of the HarperValleyBank download, with a synthetic call in the repository's layout."""

import hashlib
import json

import numpy as np
import pytest
import soundfile

from harness_datasets import load_dataset
from harness_datasets.corpora import harper_valley
from harness_datasets.errors import DatasetError
from tests.datasets.corpora.mirror import fetch_from_mirror, get_served_path
from tests.datasets.corpus import write_audio, write_text

SEGMENTS = [
    ("agent", 100, 400, "hello"),
    ("caller", 300, 100, "[noise] [laughter]"),
    ("caller", 500, 100, ""),
    ("caller", 600, 900, "[noise] hi"),
]
SEGMENT_FIELDS = "speaker_role", "start_ms", "duration_ms", "human_transcript"


@pytest.fixture
def repository(empty_mirror, tmp_path, monkeypatch):
    root = get_served_path(empty_mirror, harper_valley.REPOSITORY_URL)
    transcript = [dict(zip(SEGMENT_FIELDS, segment, strict=True)) for segment in SEGMENTS]
    metadata = {"agent": {"speaker_id": 7}, "caller": {"speaker_id": 48}}
    paths = [
        write_audio(root / "data/audio/agent/c1.wav", np.full(8000, 0.75), 8000),
        write_audio(root / "data/audio/caller/c1.wav", np.full(16_000, 0.5), 8000),
        write_text(root / "data/transcript/c1.json", json.dumps(transcript)),
        write_text(root / "data/metadata/c1.json", json.dumps(metadata)),
    ]
    lines = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(root)}"
        for path in paths
    ]
    write_text(tmp_path / "harper-valley-dev.sha256", "\n".join(lines))
    monkeypatch.setattr(harper_valley, "DATA_DIRECTORY", tmp_path)
    return root


def test_call_is_converted_once(repository, empty_mirror):
    [recording] = fetch_from_mirror("harper-valley-dev", empty_mirror).recordings
    assert recording.id == "hv_c1"
    assert list(recording.reference) == [(0.1, 0.5, "hv07"), (0.6, 1.5, "hv48")]
    samples, sample_rate = soundfile.read(recording.audio.paths[0])
    assert sample_rate == 8000
    np.testing.assert_allclose(samples, np.repeat([0.99, 0.99 * 0.5 / 1.25], 8000), atol=1e-4)
    fetch_from_mirror("harper-valley-dev", empty_mirror)
    assert len(empty_mirror.served_files) == 4


def test_wrong_checksum_is_rejected(repository, empty_mirror):
    write_text(repository / "data/transcript/c1.json", "[]")
    with pytest.raises(DatasetError, match=r"c1\.json does not have the expected checksum"):
        fetch_from_mirror("harper-valley-dev", empty_mirror)
    with pytest.raises(DatasetError, match="datasets fetch harper-valley-dev"):
        load_dataset("harper-valley-dev")


@pytest.mark.parametrize(("split", "call_count"), [("dev", 94), ("eval", 85)])
def test_packaged_lists_have_four_files_per_call(split, call_count):
    checksums_by_call = harper_valley._read_checksums(split)
    assert [len(checksums) for checksums in checksums_by_call.values()] == [4] * call_count

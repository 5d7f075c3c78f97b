"""Tests of the lhotse manifest reader."""

import gzip
import json

import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError
from tests.datasets.corpus import write_text
from tests.datasets.layouts.manifests import load_contents, write_multichannel_audio

SOURCE = {"type": "file", "channels": [0, 1, 2], "source": "a.wav"}
RECORDING = {"id": "talk", "sources": [SOURCE]}
SUPERVISION = {"recording_id": "talk", "start": 1, "duration": 2, "speaker": "ann"}


@pytest.fixture(autouse=True)
def audio_files(tmp_path):
    for name in "a.wav", "b.wav":
        write_multichannel_audio(tmp_path / name, 3)


def write_manifest(path, *entries):
    return write_text(path, "\n".join(map(json.dumps, entries)))


def write_pair(directory, recording_fields, supervision_fields):
    write_manifest(directory / "recordings_dev.jsonl", RECORDING | recording_fields)
    write_manifest(directory / "supervisions_dev.jsonl", SUPERVISION | supervision_fields)
    return directory


TWO_SOURCES = {"sources": [SOURCE, SOURCE | {"channels": [3, 4, 5], "source": "b.wav"}]}
COMMAND_SOURCE = {"type": "command", "channels": [0], "source": "sox a.wav -t wav - remix 3"}


@pytest.mark.parametrize(
    ("recording_fields", "channel", "expected_names", "expected_channel"),
    [
        ({}, 1, ["a.wav"], 2),
        ({}, [0, 1, 2], ["a.wav"], None),
        ({"channel_ids": [2]}, None, ["a.wav"], 3),
        (TWO_SOURCES, 4, ["b.wav"], 2),
        ({}, [0, 1], ["a.wav"], (1, 2)),
        (TWO_SOURCES, [0, 3], ["a.wav", "b.wav"], 1),
        ({"sources": [COMMAND_SOURCE]}, 1, ["a.wav"], 3),
    ],
)
def test_channel_is_selected(tmp_path, recording_fields, channel, expected_names, expected_channel):
    write_pair(tmp_path, recording_fields, {"channel": channel})
    audio = load_dataset(tmp_path).recordings[0].audio
    assert [path.name for path in audio.paths] == expected_names
    assert audio.channel == expected_channel


@pytest.mark.parametrize(
    ("recording_fields", "supervision_fields", "message"),
    [
        ({"sources": [COMMAND_SOURCE | {"source": "curl a.wav"}]}, {}, "never run"),
        ({"sources": [SOURCE | {"type": "url"}]}, {}, "source type 'url'"),
        ({"transforms": [{"name": "Speed"}]}, {}, "transform Speed"),
        (
            {"transforms": [{"name": "Resample", "kwargs": {"target_sampling_rate": 8000}}]},
            {},
            "to 8000 Hz",
        ),
        (TWO_SOURCES, {"channel": [0, 4]}, r"selects channels \[0, 4\]"),
        ({}, {"channel": 3}, "numbers channels from 0"),
        ({}, {"speaker": "talk"}, "one placeholder speaker"),
        ({}, {"speaker": "speech"}, "one placeholder speaker"),
        ({}, {"id": "u1", "speaker": "u1"}, "speakers are unknown"),
    ],
)
def test_unsupported_field_is_rejected(tmp_path, recording_fields, supervision_fields, message):
    with pytest.raises(DatasetError, match=message):
        load_dataset(write_pair(tmp_path, recording_fields, supervision_fields))


def test_uem_manifest_is_used(tmp_path):
    regions = json.dumps([{"recording_id": "talk", "start": 0.5, "duration": 4}], indent=2)
    (tmp_path / "uem_dev.jsonl.gz").write_bytes(gzip.compress(regions.encode()))
    assert load_contents(write_pair(tmp_path, {}, {}))[0].uem == [[0.5, 4.5]]


def test_json_arrays_are_read(tmp_path):
    write_text(tmp_path / "recordings.json", json.dumps([RECORDING], indent=2))
    write_text(tmp_path / "supervisions.json", json.dumps([SUPERVISION], indent=2))
    assert load_contents(tmp_path)[0].turns == [(1, 3, "ann")]


@pytest.mark.parametrize("file_name", ["cuts_dev.jsonl", "dev.jsonl"])
def test_cuts_are_merged_on_the_recording_clock(tmp_path, file_name):
    cut = {"type": "MonoCut", "channel": 1, "duration": 2, "recording": RECORDING}
    path = write_manifest(
        tmp_path / file_name,
        cut | {"start": 2, "supervisions": [SUPERVISION]},
        cut | {"start": 4, "supervisions": [SUPERVISION | {"start": -1}]},
        cut | {"start": 7, "supervisions": []},
    )
    [recording] = load_dataset(path).recordings
    assert list(recording.reference) == [(3, 5, "ann")]
    assert recording.uem.tolist() == [[2, 6], [7, 9]]
    assert recording.audio.channel == 2


def test_mixed_cut_is_rejected(tmp_path):
    write_manifest(tmp_path / "cuts.jsonl", {"type": "MixedCut", "tracks": []})
    with pytest.raises(DatasetError, match="MixedCut has no `recording`"):
        load_dataset(tmp_path)

"""Tests of the NeMo manifest reader."""

import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError
from tests.datasets.layouts.manifests import (
    load_contents,
    write_multichannel_audio,
    write_nemo_manifest,
)

ENTRY = {"audio_filepath": "audio/first.wav", "rttm_filepath": "audio/first.rttm"}


def test_offset_and_duration_limit_evaluated_regions(corpus_root):
    early_entry = ENTRY | {"offset": 2, "duration": 8}
    late_entry = ENTRY | {"offset": 20}
    recordings = load_contents(write_nemo_manifest(corpus_root, early_entry, late_entry))
    assert [recording.uem for recording in recordings] == [[[2, 10], [20, 30]]]

    entries = early_entry | {"uniq_id": "a"}, late_entry | {"uniq_id": "b"}
    recordings = load_contents(write_nemo_manifest(corpus_root, *entries))
    uems = [(recording.id, recording.uem) for recording in recordings]
    assert uems == [("a", [[2, 10]]), ("b", [[20, 30]])]


def test_duplicate_entry_is_rejected(corpus_root):
    with pytest.raises(DatasetError, match="duplicate id first"):
        load_dataset(write_nemo_manifest(corpus_root, ENTRY, ENTRY))


def test_excerpts_of_one_file_share_a_group(corpus_root):
    manifest_path = write_nemo_manifest(
        corpus_root,
        ENTRY | {"uniq_id": "a", "offset": 0, "duration": 10},
        ENTRY | {"uniq_id": "b", "offset": 10, "duration": 10},
    )
    assert [recording.group for recording in load_dataset(manifest_path).recordings] == ["a", "a"]


def test_every_invalid_line_is_reported(corpus_root):
    manifest_path = write_nemo_manifest(corpus_root, {}, {"audio_filepath": "a.wav", "offset": -1})
    with pytest.raises(DatasetError, match=r"(?s)line 1: .*audio_filepath.*line 2: .*offset"):
        load_dataset(manifest_path)


def test_overlapping_entries_are_evaluated_once(corpus_root):
    entries = ENTRY | {"offset": 1, "duration": 14}, ENTRY | {"offset": 13, "duration": 10}
    [recording] = load_contents(write_nemo_manifest(corpus_root, *entries))
    assert recording.uem == [[1, 23]]


@pytest.mark.parametrize("audio_name", ["first.Mix-Headset.wav", "unrelated.wav"])
def test_chunks_share_the_rttm_of_their_audio(corpus_root, audio_name):
    expected = load_contents(corpus_root / "audio")[0].turns
    (corpus_root / "audio/first.wav").rename(corpus_root / audio_name)
    entry = ENTRY | {"audio_filepath": audio_name, "duration": 10}
    entries = [entry | {"uniq_id": f"chunk#{offset}", "offset": offset} for offset in (0, 5)]
    recordings = load_contents(write_nemo_manifest(corpus_root, *entries))
    assert [recording.turns for recording in recordings] == [expected] * 2


@pytest.mark.parametrize(("selector", "expected"), [(1, 2), ([0], 1), ("average", None)])
def test_channel_selector_is_honored(corpus_root, selector, expected):
    write_multichannel_audio(corpus_root / "audio/first.wav", 2, seconds=30)
    manifest_path = write_nemo_manifest(corpus_root, ENTRY | {"channel_selector": selector})
    assert load_dataset(manifest_path).recordings[0].audio.channel == expected

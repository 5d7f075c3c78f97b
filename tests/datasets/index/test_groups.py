"""Tests of resampling groups."""

import pytest

from harness_datasets import load_dataset
from harness_datasets.formats import format_rttm
from harness_datasets.management.load import load_references
from harness_datasets.turns import Turns
from tests.datasets.corpus import write_text

CHAINED_SPEAKERS = {"a": "ann bob", "b": "cy dee", "c": "bob cy", "d": "eve"}
AMI_SPEAKERS = {"a": "FIE038 MIO036", "b": "MTD009PM", "c": "FIE038", "d": "MTD009PM"}


@pytest.mark.parametrize("load", [load_references, load_dataset])
@pytest.mark.parametrize(
    ("speakers_by_id", "toml", "expected"),
    [
        (CHAINED_SPEAKERS, "", "a b c d"),
        (CHAINED_SPEAKERS, 'speaker_ids = "global"', "a a a d"),
        (CHAINED_SPEAKERS, '[groups]\nz = ["b", "d"]', "a z c z"),
        (CHAINED_SPEAKERS, 'speaker_ids = "global"\n[groups]\nz = ["b", "d"]', "z z z z"),
        (AMI_SPEAKERS, "", "a b a b"),
        (AMI_SPEAKERS, 'speaker_ids = "local"', "a b c d"),
    ],
)
def test_groups_are_connected_components(tmp_path, load, speakers_by_id, toml, expected):
    references = {
        recording_id: Turns.of((0, 1, speaker) for speaker in speakers.split())
        for recording_id, speakers in speakers_by_id.items()
    }
    write_text(tmp_path / "all.rttm", format_rttm(references))
    write_text(tmp_path / "dataset.toml", toml)
    dataset = load(tmp_path, need_audio=False) if load is load_dataset else load(tmp_path)
    assert [recording.group for recording in dataset.recordings] == expected.split()

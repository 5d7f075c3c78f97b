"""Tests of the DIHARD reader, on synthetic files in the LDC's layout."""

import pytest

from harness_datasets import add_dataset, load_dataset
from harness_datasets.errors import DatasetError
from tests.datasets.corpus import write_recording, write_text


def write_release(data_directory, *recording_ids):
    for recording_id in recording_ids:
        audio_path = write_recording(data_directory / f"flac/{recording_id}.flac", 5)
        (data_directory / "rttm").mkdir(exist_ok=True)
        audio_path.with_suffix(".rttm").move_into(data_directory / "rttm")
        write_text(data_directory / f"sad/{recording_id}.lab", "0.5 3.7 speech")


def load_summary(spec):
    return [
        (recording.id, recording.uem.tolist(), recording.attributes.get("domain"))
        for recording in load_dataset(spec).recordings
    ]


def test_dihard3_has_domains_and_a_core_set(tmp_path):
    release = tmp_path / "LDC/release"
    write_release(release / "data", "DH_DEV_0001", "DH_DEV_0002")
    write_text(release / "data/uem_scoring/core/all.uem", "DH_DEV_0002 1 1 4")
    write_text(release / "data/uem_scoring/full/all.uem", "DH_DEV_0001 1 0 5\nDH_DEV_0002 1 1 4")
    write_text(
        release / "docs/recordings.tbl",
        "uri\tin_core\tlang\tdomain\tsource\tduration\n"
        "DH_DEV_0001\tFalse\teng\tcts\tfisher\t5\nDH_DEV_0002\tTrue\teng\tcourt\tscotus\t5\n",
    )
    dataset = add_dataset("dihard3-dev", release.parent)
    expected_attributes = {"domain": "cts", "source": "fisher", "language": "eng"}
    assert dataset.recordings[0].attributes == expected_attributes
    expected = [("DH_DEV_0001", [[0, 5]], "cts"), ("DH_DEV_0002", [[1, 4]], "court")]
    assert load_summary("dihard3-dev") == expected
    assert load_summary("dihard3-dev:core") == expected[1:]
    with pytest.raises(DatasetError, match="0 eval releases"):
        add_dataset("dihard3-eval", release)


def test_dihard2_releases_share_a_directory(tmp_path, monkeypatch):
    for release_name, domain in ("LDC2019E31", "child"), ("Evaluation_Data", "maptask"):
        data_directory = tmp_path / "root/dihard2" / release_name / "data/single_channel"
        write_release(data_directory, "DH_0001")
        for stem in "all", domain:
            write_text(data_directory / f"uem/{stem}.uem", "DH_0001 1 0 4")
    monkeypatch.setenv("HARNESS_DATA", str(tmp_path / "root"))
    assert load_summary("dihard2-dev") == [("DH_0001", [[0, 4]], "child")]
    assert load_summary("dihard2-eval") == [("DH_0001", [[0, 4]], "maptask")]

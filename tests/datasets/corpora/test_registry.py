"""Tests of the registration and resolution of dataset names."""

import shutil

import pytest

from harness_datasets import add_dataset, list_datasets, load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from tests.datasets.corpora.rt_corpus import write_rt_corpus
from tests.datasets.corpus import write_meetings


def test_data_root_provides_corpora_without_registration(tmp_path, monkeypatch):
    write_rt_corpus(tmp_path / "data" / "RT09eval")
    monkeypatch.setenv("HARNESS_DATA", str(tmp_path / "data"))
    assert len(load_dataset("rt09eval:mdm").recordings) == 2
    with pytest.raises(DatasetError, match="rt06dev is licensed"):
        load_dataset("rt06dev")
    with pytest.raises(DatasetError, match="HARNESS_DATA resolves rt09eval to"):
        add_dataset("rt09eval", write_rt_corpus(tmp_path / "other"))


def test_custom_name_is_registered_and_survives_failed_update(tmp_path):
    add_dataset("custom", f"{write_meetings(tmp_path / 'meetings')}:ch1")
    (tmp_path / "empty").mkdir()
    with pytest.raises(DatasetError, match="no references"):
        add_dataset("custom", tmp_path / "empty")
    dataset = load_dataset("custom")
    assert (dataset.name, dataset.condition) == ("custom", "ch1")
    assert list_datasets()[-1].location == f"{tmp_path}/meetings:ch1"
    shutil.rmtree(tmp_path / "meetings")
    with pytest.raises(DatasetError, match="no longer exists"):
        load_dataset("custom")


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        ("rt06dev:ihm", "choose sdm or mdm"),
        ("rt06dv", "did you mean rt06dev"),
        ("ami", "ami-dev or ami-test"),
        ("ami-dev:sdm", "harness datasets fetch ami-dev:sdm"),
        ("demo:sdm", "omit it"),
        ("", "harness datasets list"),
    ],
)
def test_invalid_spec_error_includes_hint(rt_directory, spec, hint):
    with pytest.raises(DatasetError, match=hint):
        load_dataset(spec)


@pytest.mark.parametrize("name", ["demo", "../up", ""])
def test_reserved_or_invalid_name_is_rejected(tmp_path, name):
    with pytest.raises(DatasetError, match="cannot be registered"):
        add_dataset(name, tmp_path)


def test_repere_references_load_as_28_recordings(test_data):
    with pytest.warns(DatasetWarning, match="28 of 28 recordings have no audio"):
        add_dataset("repere", test_data / "formats")
    recordings = load_dataset("repere", need_audio=False).recordings
    assert len(recordings) == 28
    assert recordings[0].uem.tolist() == [[2406.17, 3310.49]]

"""Tests of subset selection."""

import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.management.load import load_references, select_subset
from tests.datasets.corpus import write_text


def get_uems(dataset):
    return {recording.id: recording.uem.tolist() for recording in dataset.recordings}


@pytest.mark.parametrize(
    "text",
    [
        "a\ncafé",
        "\ufeff# core set\r\nA \r\n\r\ncafe\u0301\r\n",
        'recording\n"a",\naudio/café.Mix-Headset.wav,\n',
    ],
)
def test_id_list_selects_recordings(corpus_directory, tmp_path, text):
    dataset = load_dataset(corpus_directory, subset=write_text(tmp_path / "core.txt", text))
    assert get_uems(dataset) == {"a": [[0, 5]], "café": [[0, 5]]}
    assert dataset.condition == "core"


@pytest.mark.parametrize("subset", ["b,a", ["b", "a"]])
def test_ids_select_recordings(corpus_directory, subset):
    assert list(get_uems(load_dataset(corpus_directory, subset=subset))) == ["a", "b"]


@pytest.mark.parametrize("file_name", ["core.uem", "core.txt"])
def test_uem_selects_recordings_and_regions(corpus_directory, tmp_path, file_name):
    path = write_text(tmp_path / file_name, "b 1 1 4")
    for dataset in (
        load_dataset(corpus_directory, subset=path),
        select_subset(load_dataset(corpus_directory), path),
        load_references(corpus_directory, subset=path),
    ):
        assert get_uems(dataset) == {"b": [[1, 4]]}


def test_partial_uem_names_the_subset_option(corpus_directory):
    uem_path = write_text(corpus_directory / "core.uem", "a 1 1 4")
    with pytest.warns(DatasetWarning, match="--subset uem"):
        load_dataset(corpus_directory)
    with pytest.raises(DatasetError, match="--subset uem"):
        load_references(corpus_directory, uem=uem_path)
    assert get_uems(load_dataset(corpus_directory, subset="uem")) == {"a": [[1, 4]]}
    dataset = load_references(corpus_directory, uem=uem_path, subset="uem")
    assert get_uems(dataset) == {"a": [[1, 4]]}


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        ("a,z", "lists 'z', which the corpus does not have"),
        ("a.2", "neither a file nor a recording id"),
        ([], "lists no recording"),
        ("uem", "requires a UEM"),
    ],
)
def test_invalid_subset_is_rejected(corpus_directory, subset, message):
    with pytest.raises(DatasetError, match=message):
        load_dataset(corpus_directory, subset=subset)

"""Tests of `metadata.csv`."""

import pytest

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.management.load import load_references
from tests.datasets.corpus import write_text

EXPECTED = [{"domain": "court", "room_size": "1,5"}, {"domain": "réunion"}, {"domain": "court"}]


@pytest.mark.parametrize(
    "text",
    [
        'recording,domain,room_size\na,court,"1,5"\nb,réunion,\ncafé,court',
        "\ufeffsep=;\r\nRecording;Domain;Room size;\r\nA;court ;1,5;\r\n;;;\r\n"
        "b.wav;re\u0301union;;\r\ncafé;court;;\r\nother;court;;\r\n",
        "Recording\t\t\n\ndomain\trecording\troom size\ncourt\ta\t1,5\nréunion\tb\ncourt\tcafé\n",
        ',recording,domain,room_size\n0, a, court, "1,5"\n1,b,réunion,\n2,café,court,\n',
    ],
)
def test_spreadsheet_dialects_give_equal_attributes(corpus_directory, text):
    write_text(corpus_directory / "metadata.csv", text)
    for dataset in load_dataset(corpus_directory), load_references(corpus_directory):
        assert [recording.attributes for recording in dataset.recordings] == EXPECTED
        assert [recording.group for recording in dataset.recordings] == ["a", "b", "café"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("recording,domain,Domain\n", "2 columns named 'domain'"),
        ("recording,domain\na,court,room", "line 2: 'room' is in a column without a name"),
        ("recording,domain\n,court", "line 2: `recording` is blank"),
        ("recording,domain\na,court\na,web", "two different rows for a"),
        ("recording,domain\na,court\nb,Court", "as 'court' and as 'Court'"),
    ],
)
def test_ambiguous_table_is_rejected(corpus_directory, text, message):
    write_text(corpus_directory / "metadata.csv", text)
    with pytest.raises(DatasetError, match=message):
        load_dataset(corpus_directory)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file_name,text\na.wav,hi", "no `recording` column"),
        ("recording,x\na,1", "no row for b"),
    ],
)
def test_incomplete_table_warns(corpus_directory, text, message):
    write_text(corpus_directory / "metadata.csv", text)
    with pytest.warns(DatasetWarning, match=message):
        load_dataset(corpus_directory)

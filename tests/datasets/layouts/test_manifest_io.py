"""Tests of the behavior that all manifest layouts share."""

import warnings

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from harness_datasets import load_dataset
from harness_datasets.errors import DatasetError
from tests.datasets.corpus import write_text
from tests.datasets.layouts.manifests import MANIFEST_SPECS, load_contents

SPECS_BY_FILE = {
    "nemo.json": "nemo.json",
    "database.yml": "database.yml",
    "all.lst": "database.yml",
    "kaldi/wav.scp": "kaldi",
    "kaldi/segments": "kaldi",
    "kaldi/utt2spk": "kaldi",
    "lhotse/supervisions.jsonl": "lhotse",
    "lhotse/recordings.jsonl.gz": "lhotse",
    "audio/dataset.toml": "audio",
}
REPLACEMENTS = [
    *(b"", b"\0", b"\xff", b"\n", b" ", b"-", b"{", b'"'),
    *(b"[]", b"null", b"1e999", b"x" * 300, b"~", b"*"),
]


@pytest.mark.parametrize(
    "spec", [*MANIFEST_SPECS, "database.yml", "kaldi/wav.scp", "lhotse/recordings.jsonl.gz"]
)
def test_manifest_matches_directory_layout(corpus_root, spec):
    assert load_contents(f"{corpus_root}/{spec}") == load_contents(corpus_root / "audio")


@pytest.mark.parametrize(
    "file_name",
    [
        "all.lst",
        "database.yml",
        "nemo.json",
        "kaldi/wav.scp",
        "kaldi/segments",
        "lhotse/supervisions.jsonl",
    ],
)
def test_windows_line_endings_and_byte_order_mark_are_accepted(corpus_root, file_name):
    path = corpus_root / file_name
    path.write_bytes(path.read_text().replace("\n", " \r\n\r\n").encode("utf-8-sig"))
    expected = load_contents(corpus_root / "audio")
    assert load_contents(corpus_root / SPECS_BY_FILE[file_name]) == expected


def assert_valid_dataset(dataset):
    recording_ids = [recording.id for recording in dataset.recordings]
    assert recording_ids
    assert recording_ids == sorted(set(recording_ids))
    for recording in dataset.recordings:
        assert recording.audio is not None
        assert all(0 <= start < end < np.inf for start, end, _ in recording.reference)
        assert (np.diff(recording.uem.ravel()) > 0).all()


@pytest.mark.parametrize("file_name", SPECS_BY_FILE)
def test_edited_manifest_loads_valid_dataset_or_is_rejected(corpus_root, file_name):
    toml = 'note = "a"\nchannel = 1\n[groups]\ng = ["first"]\n'
    write_text(corpus_root / "audio/dataset.toml", toml)
    path = corpus_root / file_name
    spec = corpus_root / SPECS_BY_FILE[file_name]
    valid_content = path.read_bytes()
    padding = b"\0" if path.suffix == ".gz" else b"\n"
    expected = load_contents(corpus_root / "audio")
    rejected_contents = set()
    edit_strategy = st.tuples(
        st.integers(0, len(valid_content)), st.integers(0, 12), st.sampled_from(REPLACEMENTS)
    )

    @settings(max_examples=40)
    @example([(len(valid_content), 0, padding)])
    @given(st.lists(edit_strategy, min_size=1, max_size=3))
    def check_edits(edits):
        content = valid_content
        for offset, length, replacement in edits:
            content = content[:offset] + replacement + content[offset + length :]
        path.write_bytes(content)
        # Trailing padding is harmless, so a reader that rejects every file fails here.
        if content in (valid_content, valid_content + padding):
            assert load_contents(spec) == expected
            return
        try:
            with warnings.catch_warnings(action="ignore"):
                dataset = load_dataset(spec)
        except DatasetError:
            rejected_contents.add(content)
        else:
            assert_valid_dataset(dataset)

    check_edits()
    assert rejected_contents

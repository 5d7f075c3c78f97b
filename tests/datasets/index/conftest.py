"""Fixtures for the tests of corpus indexing."""

import pytest

from tests.datasets.corpus import write_recording


@pytest.fixture
def corpus_directory(tmp_path):
    """A corpus with the 5 s recordings a, b and café."""
    for recording_id in "a", "b", "café":
        write_recording(tmp_path / f"corpus/{recording_id}.wav", 5)
    return tmp_path / "corpus"

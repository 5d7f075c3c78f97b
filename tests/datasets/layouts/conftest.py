"""Fixtures for the tests of manifest layouts."""

import pytest

from tests.datasets.layouts.manifests import write_all_layouts


@pytest.fixture
def corpus_root(tmp_path):
    """A directory with one corpus in `audio/`, and a manifest of it for each toolkit."""
    write_all_layouts(tmp_path)
    return tmp_path

"""Fixtures for tests that register corpora."""

import pytest

from harness_datasets import add_dataset
from harness_datasets.corpora import transfer
from tests.datasets.corpora.mirror import serve_mirror
from tests.datasets.corpora.rt_corpus import write_rt_corpus


@pytest.fixture(autouse=True)
def empty_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path / "home"))


@pytest.fixture
def empty_mirror(tmp_path, monkeypatch):
    """A local server for the files that a test writes under its `root`."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(transfer, "MAX_RETRIES", 0)
    with serve_mirror(tmp_path / "mirror") as server:
        yield server


@pytest.fixture
def rt_directory(tmp_path):
    """A synthetic RT corpus, registered as rt06dev."""
    directory = write_rt_corpus(tmp_path / "LDC")
    add_dataset("rt06dev", directory)
    return directory

"""Fixtures and Hypothesis settings for every test."""

import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def isolated_directories(tmp_path_factory):
    """Keep the tests out of the user's cache, registered corpora and downloads."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("HARNESS_CACHE", "HARNESS_HOME"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name.lower())))
        patch.delenv("HARNESS_DATA", raising=False)
        yield


@pytest.fixture(scope="session")
def test_data():
    """The directory of corpora and scoring cases that are not shipped with the project."""
    if "HARNESS_TEST_DATA" not in os.environ:
        pytest.skip("set HARNESS_TEST_DATA to run the tests on external data")
    return Path(os.environ["HARNESS_TEST_DATA"])

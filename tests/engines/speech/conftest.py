"""Fixtures that provide the speech detectors."""

import os

import pytest

from harness_engines.errors import EngineError
from harness_engines.speech.builtin import BUILTIN
from harness_engines.speech.neural import NEURAL


@pytest.fixture(scope="session")
def neural_detector():
    """The neural detector. If it is unavailable, the test is skipped, or fails in CI."""
    try:
        NEURAL.version()
    except EngineError as error:
        if os.environ.get("CI"):
            pytest.fail(str(error))
        pytest.skip(str(error))
    return NEURAL


@pytest.fixture(params=["builtin", "neural"])
def detector(request):
    """Each detector in turn."""
    return BUILTIN if request.param == "builtin" else request.getfixturevalue("neural_detector")

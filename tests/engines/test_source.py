"""Tests of the in-memory source."""

import numpy as np
import pytest

from harness_engines.source import Waveform


@pytest.mark.parametrize(
    ("start", "stop", "expected"),
    [(1, 3, [2, 3]), (-2, 5, [0, 0, 1, 2, 3, 0, 0]), (-4, -2, [0, 0]), (7, 8, [0]), (2, 2, [])],
)
def test_samples_outside_recording_are_zero(start, stop, expected):
    assert Waveform(np.float32([1, 2, 3])).read_samples(start, stop).tolist() == expected

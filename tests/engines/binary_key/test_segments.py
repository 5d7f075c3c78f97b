"""Tests of the splitting of speech into segments."""

import numpy as np

from harness_engines.binary_key.segments import split_speech


def test_segments_and_context_do_not_cross_pauses():
    bounds = split_speech(np.r_[0:400, 500:520, 600:760], segment_frames=100, context_frames=100)
    assert bounds.edges.tolist() == [0, 100, 200, 300, 400, 420, 500, 580]
    assert bounds.context_starts.tolist() == [0, 0, 100, 200, 400, 420, 420]
    assert bounds.context_stops.tolist() == [200, 300, 400, 400, 420, 580, 580]

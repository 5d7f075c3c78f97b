"""Conversion of frame-level speech decisions to time spans."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness_datasets.spans import as_spans
from harness_engines.speech.postprocessing import find_true_runs, smooth_speech_segments
from tests.engines.speech.support import is_in_spans


@given(st.lists(st.booleans(), max_size=40))
def test_true_runs_reconstruct_the_mask(mask):
    runs = find_true_runs(np.array(mask, bool))
    assert is_in_spans(runs, np.arange(len(mask)) + 0.5).tolist() == mask
    assert (np.diff(runs.ravel()) > 0).all()


def test_short_pauses_are_filled_before_short_spans_are_removed():
    spans = as_spans([[0, 0.05], [0.5, 0.55], [2, 2.05], [3, 4]])
    assert smooth_speech_segments(spans).tolist() == [[0, 0.55], [3, 4]]

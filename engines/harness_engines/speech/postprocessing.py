"""Conversion of frame-level speech decisions to time spans."""

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Indices, Spans

MIN_PAUSE_SECONDS = 0.7  # reference annotations rarely end a turn at a shorter pause
MIN_SPEECH_SECONDS = 0.1


def find_true_runs(mask: NDArray[np.bool_]) -> Indices:
    """Find the start and stop index of each run of true values, as shape (n_runs, 2)."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def smooth_speech_segments(spans: Spans, *, min_pause_seconds: float = MIN_PAUSE_SECONDS) -> Spans:
    """Fill short pauses, then remove spans shorter than `MIN_SPEECH_SECONDS`.

    Parameters
    ----------
    spans : ndarray of shape (n_spans, 2)
        Sorted, disjoint start and end times in seconds.
    min_pause_seconds : float
        Spans separated by a shorter pause are merged.

    Returns
    -------
    ndarray of shape (n_smoothed_spans, 2)
    """
    if not len(spans):
        return spans
    is_long_pause = spans[1:, 0] - spans[:-1, 1] >= min_pause_seconds
    starts = spans[np.append(True, is_long_pause), 0]
    ends = spans[np.append(is_long_pause, True), 1]
    return np.column_stack([starts, ends]).compress(ends - starts >= MIN_SPEECH_SECONDS, axis=0)


def concatenate_spans(spans_by_region: list[Spans]) -> Spans:
    """Concatenate the spans of consecutive regions. An empty list gives shape (0, 2)."""
    return np.concatenate([np.empty((0, 2)), *spans_by_region])

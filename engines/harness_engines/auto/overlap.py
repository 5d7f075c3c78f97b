"""Assignment of a second speaker to the regions in which a speech detector reported overlap."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Indices, Labels, Spans
from harness_engines.hypothesis import Hypothesis

MIN_SCORED_OVERLAP_SECONDS = 0.4
NEAREST_SPEAKER_BONUS = 0.1  # added to the score of the nearest other speaker in time


def assign_overlap_speakers(
    hypothesis: Hypothesis, overlap: Spans, score_spans: Callable[[Spans], Floats] | None = None
) -> Hypothesis:
    """Add a second speaker to each overlapped part of a turn.

    Overlap usually occurs at a speaker change or as a backchannel, so the nearest other speaker in
    time is the most likely one.

    Parameters
    ----------
    hypothesis : Hypothesis
        Sorted, disjoint turns.
    overlap : ndarray of shape (n_regions, 2)
        Sorted, disjoint start and end times in seconds.
    score_spans : callable, optional
        Maps (n, 2) start and end times to each speaker's similarity, of shape (n, n_speakers).
        With it, the second speaker of a long enough overlap is chosen by voice.

    Returns
    -------
    Hypothesis
        The original and the added turns, sorted by start time. With fewer than two speakers,
        nothing is added.
    """
    if not len(overlap) or not np.diff(hypothesis.speakers).any():
        return hypothesis

    # Split the time axis at every boundary, and select the intervals in both a turn and overlap.
    starts, ends = hypothesis.spans.T
    boundaries = np.union1d(hypothesis.spans, overlap)
    intervals = np.column_stack([boundaries[:-1], boundaries[1:]])
    midpoints = (boundaries[:-1] + boundaries[1:]) / 2
    turn_indices = np.searchsorted(starts, midpoints) - 1
    in_turn = (turn_indices >= 0) & (midpoints < ends[turn_indices])
    selected = in_turn & mark_overlapped_times(midpoints, overlap)

    second_speakers = _find_nearest_other_speakers(
        hypothesis, midpoints[selected], turn_indices[selected]
    )
    if score_spans is not None and hypothesis.speakers.max() > 1:
        first_speakers = hypothesis.speakers[turn_indices[selected]]
        second_speakers = _select_speakers_by_voice(
            intervals[selected], first_speakers, second_speakers, score_spans
        )
    spans = np.concatenate([hypothesis.spans, intervals[selected]])
    speakers = np.append(hypothesis.speakers, second_speakers)
    order = np.argsort(spans[:, 0], kind="stable")
    return Hypothesis(spans[order], speakers[order], hypothesis.used)


def mark_overlapped_times(times: NDArray[np.float64], overlap: Spans) -> NDArray[np.bool_]:
    """Return whether each time is inside one of the sorted, disjoint `overlap` regions."""
    return np.asarray(np.searchsorted(overlap.ravel(), times) % 2 == 1)


def _select_speakers_by_voice(
    intervals: Spans,
    first_speakers: Labels,
    nearest_speakers: Labels,
    score_spans: Callable[[Spans], Floats],
) -> Labels:
    """Select each interval's best-scoring speaker other than its first, favoring the nearest."""
    scored = np.flatnonzero(intervals[:, 1] - intervals[:, 0] >= MIN_SCORED_OVERLAP_SECONDS)
    second_speakers = nearest_speakers.copy()
    if len(scored):
        scores = score_spans(intervals[scored])
        rows = np.arange(len(scored))
        scores[rows, nearest_speakers[scored]] += NEAREST_SPEAKER_BONUS
        scores[rows, first_speakers[scored]] = -np.inf
        second_speakers[scored] = scores.argmax(axis=1)
    return second_speakers


def _find_nearest_other_speakers(
    hypothesis: Hypothesis, times: NDArray[np.float64], turn_indices: Indices
) -> Labels:
    """For each time and the turn that contains it, find the nearest different speaker."""
    starts, ends = hypothesis.spans.T
    # A run is a sequence of consecutive turns of one speaker.
    change_indices = np.flatnonzero(np.diff(hypothesis.speakers)) + 1
    run_indices = np.searchsorted(change_indices, turn_indices, "right")
    previous_turns = np.append(0, change_indices)[run_indices] - 1
    next_turns = np.append(change_indices, len(starts))[run_indices]
    # Before the first run and after the last one, the index selects the appended infinity.
    seconds_since_previous = times - np.append(ends, -np.inf)[previous_turns]
    seconds_until_next = np.append(starts, np.inf)[next_turns] - times
    is_previous_nearer = seconds_since_previous <= seconds_until_next
    return hypothesis.speakers[np.where(is_previous_nearer, previous_turns, next_turns)]

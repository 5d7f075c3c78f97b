"""Set operations on time spans, stored as (n_spans, 2) arrays of start and end seconds."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

type Seconds = float
type Spans = NDArray[np.float64]

TIME_DECIMALS = 6  # Annotations are read, written and scored to the microsecond.
MAX_SECONDS: Seconds = 1e8  # Well within the range in which float64 counts microseconds exactly.


def as_spans(pairs: ArrayLike = ()) -> Spans:
    """Convert (start, end) pairs to an array of spans.

    Parameters
    ----------
    pairs : array_like
        Start and end times in seconds, as pairs, as a flat sequence or as a
        `pyannote.core.Timeline`. Empty by default.

    Returns
    -------
    ndarray of shape (n_spans, 2)

    Examples
    --------
    >>> as_spans([(0, 1.5), (2, 3)]).tolist()
    [[0.0, 1.5], [2.0, 3.0]]
    """
    if hasattr(pairs, "segments_list_"):  # a Timeline; importing its class would load pandas
        pairs = [(segment.start, segment.end) for segment in pairs.segments_list_]
    return np.asarray(pairs, dtype=np.float64).reshape(-1, 2)


def sum_durations(spans: Spans) -> Seconds:
    """Sum the durations of `spans`, in seconds. Overlapping time is counted for each span."""
    return float((spans[:, 1] - spans[:, 0]).sum())


def compute_extent(spans: Spans) -> Spans:
    """Compute the one span from the first start to the last end, or no span if there is none."""
    return as_spans([spans.min(), spans.max()] if len(spans) else ())


def merge_spans(spans: Spans) -> Spans:
    """Compute the union of spans.

    Parameters
    ----------
    spans : ndarray of shape (n_spans, 2)
        Spans in any order. Those without a positive duration are dropped.

    Returns
    -------
    ndarray of shape (n_merged, 2)
        Sorted spans that cover the same time and neither overlap nor touch.
    """
    spans = spans[spans[:, 1] > spans[:, 0]]
    if not len(spans):
        return spans
    starts, ends = np.sort(spans[:, 0]), np.sort(spans[:, 1])
    has_gap = starts[1:] > ends[:-1]
    return np.column_stack([starts[np.append(True, has_gap)], ends[np.append(has_gap, True)]])


def intersect_spans(left: Spans, right: Spans) -> Spans:
    """Compute the time covered by both `left` and `right`.

    Parameters
    ----------
    left, right : ndarray of shape (n_spans, 2)
        Each must be sorted and disjoint, as returned by `merge_spans`.

    Returns
    -------
    ndarray of shape (n_intersections, 2)
        Sorted, disjoint spans.
    """
    if len(left) == 1:  # as for nearly every segment; a slice is about eight times as fast
        start, end = left[0]
        first_index = right[:, 1].searchsorted(start, side="right")
        stop_index = right[:, 0].searchsorted(end, side="left")
        spans: Spans = np.minimum(np.maximum(right[first_index:stop_index], start), end)
        return spans
    # Each span in `left` overlaps a contiguous range of spans in `right`.
    range_starts = np.searchsorted(right[:, 1], left[:, 0], side="right")
    range_stops = np.searchsorted(right[:, 0], left[:, 1], side="left")
    overlap_counts = range_stops - range_starts
    left_indices = np.repeat(np.arange(len(left)), overlap_counts)
    index_offsets = np.repeat(range_stops - overlap_counts.cumsum(), overlap_counts)
    right_indices = np.arange(len(left_indices)) + index_offsets
    starts = np.maximum(left[left_indices, 0], right[right_indices, 0])
    ends = np.minimum(left[left_indices, 1], right[right_indices, 1])
    return np.column_stack([starts, ends])


def subtract_spans(spans: Spans, removed_spans: Spans) -> Spans:
    """Compute the time covered by `spans` and not by `removed_spans`.

    Parameters
    ----------
    spans, removed_spans : ndarray of shape (n_spans, 2)
        Each must be sorted and disjoint, as returned by `merge_spans`.

    Returns
    -------
    ndarray of shape (n_remaining, 2)
        Sorted, disjoint spans.
    """
    complement = np.concatenate([[-np.inf], removed_spans.ravel(), [np.inf]]).reshape(-1, 2)
    return intersect_spans(spans, complement)

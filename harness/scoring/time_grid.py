"""Operations on spans over a discrete time grid, in the subset of NumPy that numba compiles.

tick
    One microsecond. Times are integer tick counts stored as floats, so sums are exact and equal
    times compare equal.
bounds
    Spans flattened to one dimension: start, end, next start, next end, and so on.
grid
    Sorted, distinct times. Interval `i` lies between grid points `i` and `i + 1`.
"""

import numpy as np
from numpy.typing import NDArray

from harness.common.errors import HarnessError
from harness.scoring.assignment import Floats, Integers
from harness.scoring.compilation import jit_helper
from harness_datasets.spans import MAX_SECONDS, TIME_DECIMALS, Spans

TICKS_PER_SECOND = 10.0**TIME_DECIMALS
MAX_OVERLAPPING_PAIRS = 5_000_000
TOO_MANY_OVERLAPS_MESSAGE = (
    f"over {MAX_OVERLAPPING_PAIRS:,} pairs of turns overlap in one recording, which is the limit: "
    "check that different recordings do not share one id"
)


@jit_helper
def convert_to_ticks(spans: Spans) -> Floats:
    """Convert spans in seconds to bounds in ticks, clipped to `MAX_SECONDS` in magnitude."""
    clipped = np.minimum(np.maximum(spans.ravel(), -MAX_SECONDS), MAX_SECONDS)
    return np.rint(clipped * TICKS_PER_SECOND)


@jit_helper
def find_unique[T: np.number](values: NDArray[T]) -> tuple[NDArray[T], Integers]:
    """Return the sorted distinct values, and the index of each input value among them."""
    order = np.argsort(values, kind="mergesort")
    sorted_values = values[order]
    is_first = np.empty(len(values), np.bool_)
    is_first[:1] = True
    np.not_equal(sorted_values[1:], sorted_values[:-1], is_first[1:])
    inverse = np.empty(len(values), np.int64)
    inverse[order] = np.cumsum(is_first) - 1
    return sorted_values[is_first], inverse


@jit_helper
def count_active_spans(bounds: Integers, point_count: int) -> Integers:
    """Count the spans that cover the interval after each grid point. `bounds` are grid indices."""
    starts, ends = bounds[::2].copy(), bounds[1::2].copy()
    return np.cumsum(
        np.bincount(starts, minlength=point_count) - np.bincount(ends, minlength=point_count)
    )


@jit_helper
def compute_prefix_sums(durations: Floats) -> Floats:
    """Return the total duration before each grid point, shape (len(durations) + 1,)."""
    return np.cumsum(np.concatenate((np.zeros(1), durations)))


@jit_helper
def sum_by_group(groups: Integers, values: Floats, group_count: int) -> Floats:
    """Sum the `values` that have the same index in `groups`, shape (group_count,)."""
    return np.bincount(groups, values, group_count)


@jit_helper
def sum_seconds(weights: NDArray[np.number | np.bool_], ticks: Floats) -> float:
    """Return the weighted sum of `ticks`, in seconds."""
    return float(np.sum(weights * ticks)) / TICKS_PER_SECOND


@jit_helper
def find_overlapping_pairs(
    a_bounds: Integers, b_bounds: Integers, point_count: int
) -> tuple[Integers, Integers, Integers, Integers]:
    """Find every pair of overlapping spans from two sets.

    Parameters
    ----------
    a_bounds, b_bounds
        Bounds as grid indices, sorted by start.
    point_count
        Number of grid points.

    Returns
    -------
    a_indices, b_indices : ndarray of shape (n_pairs,)
        Index of each pair's span in either set.
    starts, ends : ndarray of shape (n_pairs,)
        Grid indices of each pair's intersection.
    """
    a_starts, a_ends = a_bounds[::2].copy(), a_bounds[1::2].copy()
    b_starts, b_ends = b_bounds[::2].copy(), b_bounds[1::2].copy()
    outer_a, inner_b = _find_starts_in_ranges(b_starts, a_starts, a_ends, point_count)
    # The first search already includes the pairs with equal starts.
    outer_b, inner_a = _find_starts_in_ranges(a_starts, b_starts + 1, b_ends, point_count)
    a_indices = np.concatenate((outer_a, inner_a))
    b_indices = np.concatenate((inner_b, outer_b))
    starts = np.maximum(a_starts[a_indices], b_starts[b_indices])
    ends = np.minimum(a_ends[a_indices], b_ends[b_indices])
    return a_indices, b_indices, starts, ends


@jit_helper
def _find_starts_in_ranges(
    starts: Integers, lows: Integers, highs: Integers, point_count: int
) -> tuple[Integers, Integers]:
    """Return every `i` and `j` with `lows[i] <= starts[j] < highs[i]`."""
    starts_before = np.cumsum(np.bincount(starts + 1, minlength=point_count))
    match_counts = starts_before[highs] - starts_before[lows]
    if np.sum(match_counts) > MAX_OVERLAPPING_PAIRS:
        raise HarnessError(TOO_MANY_OVERLAPS_MESSAGE)
    range_indices = np.repeat(np.arange(len(lows)), match_counts)
    offsets = starts_before[highs] - np.cumsum(match_counts)
    return range_indices, np.arange(len(range_indices)) + offsets[range_indices]

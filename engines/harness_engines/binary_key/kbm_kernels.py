"""Compiled inner loops of the KBM. `tiles` have the layout of `TiledFrames.tiles`."""

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Indices
from harness_engines.jit import simd
from harness_engines.jit.kernel_cache import jit_kernel
from harness_engines.jit.simd import LANE_COUNT, allocate_aligned

_COST, _INDEX = 0, 1  # the columns of a ranking


@jit_kernel
def sum_windows(features: Floats, starts: Indices, length: int) -> NDArray[np.float64]:
    """Return the sums of [x, x²] over `length` frames from each of the ascending `starts`.

    If more than half of a window overlaps the previous one, its sums are updated incrementally.
    """
    dimension_count = features.shape[1]
    moments = np.empty((len(starts), 2 * dimension_count))
    previous_start = previous_stop = 0
    for window in range(len(starts)):
        start, stop = starts[window], min(starts[window] + length, len(features))
        is_incremental = 2 * (previous_stop - start) > length
        for d in range(2 * dimension_count):
            moments[window, d] = moments[window - 1, d] if is_incremental else 0.0
        if not is_incremental:
            previous_start = previous_stop = start
        sums, square_sums = moments[window, :dimension_count], moments[window, dimension_count:]
        # Add the frames that enter the window, then subtract those that leave it.
        for low, high, sign in ((previous_stop, stop, 1.0), (previous_start, start, -1.0)):
            for frame in range(low, high):
                for d in range(dimension_count):
                    value = np.float64(features[np.uint64(frame), d])
                    sums[d] += sign * value
                    square_sums[d] += sign * value * value
        previous_start, previous_stop = start, stop
    return moments


@jit_kernel
def select_farthest_points(
    terms: Floats, tiles: Floats, min_distances: Floats, indices: Indices, distances: Floats
) -> None:
    """Fill `indices[1:]` and `distances[1:]` by farthest-point selection from `indices[0]`.

    `terms` and `tiles` contain the pool's [means, variances, precisions]. `min_distances` is each
    Gaussian's KL2 divergence from the nearest selected one. It never increases, so a tile is
    updated lazily: only when it may contain the maximum, and then for all Gaussians selected since
    its last update, while it is in the CPU cache.
    """
    dimension_count = terms.shape[1] // 3
    # Per tile: the lane with the largest distance, that distance (an upper bound until the tile is
    # updated), and the number of selected Gaussians that it accounts for.
    farthest_lanes = np.empty(len(tiles), np.int64)
    upper_bounds = np.empty(len(tiles), np.float32)
    applied_counts = np.zeros(len(tiles), np.int64)
    for t in range(len(tiles)):
        upper_bounds[t] = np.inf
    selected_count = 1
    while selected_count < len(indices):
        t = _find_argmax(upper_bounds)
        if applied_counts[t] == selected_count:
            indices[selected_count] = t * LANE_COUNT + farthest_lanes[t]
            distances[selected_count] = upper_bounds[t]
            selected_count += 1
        for gaussian in indices[applied_counts[t] : selected_count]:
            selected_terms = terms[gaussian]
            total = simd.broadcast(-2 * dimension_count)
            for d in range(dimension_count):
                variance, precision = dimension_count + d, 2 * dimension_count + d  # columns
                delta = simd.subtract(simd.load((tiles, t, d)), selected_terms[d])
                moment = simd.multiply_add(delta, delta, selected_terms[variance])
                total = simd.multiply_add(moment, simd.load((tiles, t, precision)), total)
                moment = simd.multiply_add(delta, delta, simd.load((tiles, t, variance)))
                total = simd.multiply_add(moment, selected_terms[precision], total)
            kl2 = simd.multiply(total, 0.5)
            simd.store((min_distances, t, 0), simd.minimum(simd.load((min_distances, t, 0)), kl2))
            if gaussian // LANE_COUNT == t:  # never select a Gaussian twice
                min_distances[t, 0, gaussian % LANE_COUNT] = -np.inf
        applied_counts[t] = selected_count
        farthest_lanes[t] = _find_argmax(min_distances[t, 0])
        upper_bounds[t] = min_distances[t, 0, farthest_lanes[t]]


@jit_kernel
def _find_argmax(values: Floats) -> int:
    max_index, max_value = 0, values[0]
    for index in range(len(values)):
        if values[index] > max_value:
            max_index, max_value = index, values[index]
    return max_index


@jit_kernel
def rank_gaussians(tiles: Floats, terms: Floats, top_gaussians: NDArray[np.int16]) -> None:
    """Fill `top_gaussians`, of shape (n_ranks, n_frames), with the Gaussians of lowest cost.

    A row of `terms` is [scales, shifts, offset], and the cost is offset + Σ (scale × x + shift)².
    Each cost is inserted directly into its frame's sorted ranking, so the (n_frames, n_gaussians)
    matrix is never stored.
    """
    dimension_count, rank_count = tiles.shape[1], len(top_gaussians)
    ranking = allocate_aligned(rank_count, 2, LANE_COUNT)
    for t in range(len(tiles)):
        for rank in range(rank_count):
            simd.store((ranking, rank, _COST), simd.broadcast(np.inf))
        for gaussian in range(len(terms)):
            scales, shifts = terms[gaussian], terms[gaussian, dimension_count:]
            cost = simd.broadcast(terms[gaussian, 2 * dimension_count])
            for d in range(dimension_count):
                z = simd.multiply_add(simd.load((tiles, t, d)), scales[d], shifts[d])
                cost = simd.multiply_add(z, z, cost)
            if simd.is_any_less(cost, simd.load((ranking, rank_count - 1, _COST))):
                for rank in range(rank_count - 1, 0, -1):
                    # Where the new Gaussian also beats the previous rank, that entry shifts down.
                    previous_cost = simd.load((ranking, rank - 1, _COST))
                    previous_index = simd.load((ranking, rank - 1, _INDEX))
                    new_cost = simd.select_if_less(cost, previous_cost, previous_cost, cost)
                    new_index = simd.select_if_less(cost, previous_cost, previous_index, gaussian)
                    _update_rank(ranking, rank, cost, new_cost, new_index)
                _update_rank(ranking, 0, cost, cost, simd.broadcast(gaussian))
        for rank in range(rank_count):
            row = top_gaussians[rank, t * LANE_COUNT : (t + 1) * LANE_COUNT]
            for lane in range(len(row)):
                row[lane] = ranking[rank, _INDEX, lane]


@jit_kernel(inline=True)
def _update_rank(
    ranking: Floats, rank: int, cost: Floats, new_cost: Floats, new_index: Floats
) -> None:
    """Store `new_cost` and `new_index` at `rank`, in the lanes where `cost` beats its entry."""
    old_cost, old_index = simd.load((ranking, rank, _COST)), simd.load((ranking, rank, _INDEX))
    simd.store((ranking, rank, _COST), simd.minimum(new_cost, old_cost))
    simd.store((ranking, rank, _INDEX), simd.select_if_less(cost, old_cost, new_index, old_index))

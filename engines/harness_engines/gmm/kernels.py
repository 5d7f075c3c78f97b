"""Compiled inner loops of GMM scoring and training.

`tiles` and `tile_sizes` are the arrays of `TiledFrames`; `weights`, `means` and `variances` are
those of `Gmm`. Likelihoods are represented as costs in bits:

    −log₂(weight × density) = offset + Σ (scale × x + shift)²

This takes two multiply-adds per dimension, like a matrix product with [x, x²], but avoids that
product's catastrophic cancellation.
"""

import math

import numpy as np

from harness_engines.arrays import Floats, Indices
from harness_engines.jit import simd
from harness_engines.jit.kernel_cache import jit_kernel
from harness_engines.jit.simd import CACHE_LINE_FLOATS, LANE_COUNT, allocate_aligned

LN2 = math.log(2)
PSEUDO_COUNT = 1e-6  # frames added to every Gaussian, so that an unused one stays finite


@jit_kernel
def gather_tiles(features: Floats, row_indices: Indices, tiles: Floats) -> None:
    """Copy the rows of `features` at `row_indices` into consecutive lanes of `tiles`."""
    for start in range(0, len(row_indices), LANE_COUNT):
        tile = tiles[start // LANE_COUNT]
        for lane in range(min(LANE_COUNT, len(row_indices) - start)):
            frame = features[row_indices[start + lane]]
            for d in range(len(frame)):
                tile[d, lane] = frame[d]


@jit_kernel
def _compute_cost_terms(weights: Floats, means: Floats, variances: Floats) -> Floats:
    """Return one row per Gaussian: the scale and shift of each dimension, then the offset."""
    gaussian_count, dimension_count = means.shape
    terms = np.empty((gaussian_count, 2 * dimension_count + 1), np.float32)
    for g in range(gaussian_count):
        normalizer = 1.0
        for d in range(dimension_count):
            deviation = math.sqrt(variances[g, d])
            terms[g, 2 * d] = math.sqrt(0.5 / LN2) / deviation
            terms[g, 2 * d + 1] = -terms[g, 2 * d] * means[g, d]
            normalizer *= math.sqrt(2 * math.pi) * deviation
        terms[g, 2 * dimension_count] = math.log(normalizer / weights[g]) / LN2
    return terms


@jit_kernel(inline=True)
def _compute_responsibilities(
    tiles: Floats, tile: int, terms: Floats, responsibilities: Floats
) -> tuple[Floats, Floats]:
    """Fill `responsibilities` for one tile, unnormalized: the most likely Gaussian gets 1.

    Return their sum and the cost of the most likely Gaussian, each as a vector over the frames.
    """
    dimension_count = tiles.shape[1]
    min_cost = simd.broadcast(np.inf)
    for g in range(len(terms)):
        cost = simd.broadcast(terms[g, 2 * dimension_count])
        for d in range(dimension_count):
            z = simd.multiply_add(simd.load((tiles, tile, d)), terms[g, 2 * d], terms[g, 2 * d + 1])
            cost = simd.multiply_add(z, z, cost)
        simd.store((responsibilities, g, 0), cost)
        min_cost = simd.minimum(min_cost, cost)
    total = simd.broadcast(0)
    for g in range(len(terms)):
        likelihood_ratio = simd.exp2(simd.subtract(min_cost, simd.load((responsibilities, g, 0))))
        simd.store((responsibilities, g, 0), likelihood_ratio)
        total = simd.add(total, likelihood_ratio)
    return total, min_cost


@jit_kernel
def score_frames(
    tiles: Floats,
    tile_sizes: Indices,
    weights: Floats,
    means: Floats,
    variances: Floats,
    out: Floats,
) -> None:
    """Write each frame's log-likelihood in nats to `out`, of shape (n_frames,)."""
    terms = _compute_cost_terms(weights, means, variances)
    buffer = allocate_aligned(len(weights), 1, LANE_COUNT)
    frame_offset = 0
    for tile in range(len(tiles)):
        total, min_cost = _compute_responsibilities(tiles, tile, terms, buffer)
        simd.store((buffer, 0, 0), simd.multiply(simd.subtract(simd.log2(total), min_cost), LN2))
        for lane in range(tile_sizes[tile]):
            out[np.uint64(frame_offset + lane)] = buffer[0, 0, lane]
        frame_offset += tile_sizes[tile]


@jit_kernel
def run_e_step(
    tiles: Floats, tile_sizes: Indices, weights: Floats, means: Floats, variances: Floats
) -> Floats:
    """Return the sums of [x, x², 1] weighted by responsibility, with one row per Gaussian."""
    gaussian_count, dimension_count = means.shape
    terms = _compute_cost_terms(weights, means, variances)
    responsibilities = allocate_aligned(gaussian_count, 1, LANE_COUNT)
    partial_sums = allocate_aligned(gaussian_count, 2 * dimension_count + 1, CACHE_LINE_FLOATS)
    for tile in range(len(tiles)):
        total, _ = _compute_responsibilities(tiles, tile, terms, responsibilities)
        normalizer = simd.divide(simd.make_lane_mask(tile_sizes[tile]), total)
        for g in range(gaussian_count):
            responsibility = simd.multiply(simd.load((responsibilities, g, 0)), normalizer)
            simd.accumulate_sum((partial_sums, g, 2 * dimension_count), responsibility)
            for d in range(dimension_count):
                x = simd.load((tiles, tile, d))
                weighted_x = simd.multiply(responsibility, x)
                simd.accumulate_sum((partial_sums, g, d), weighted_x)
                simd.accumulate_product((partial_sums, g, dimension_count + d), weighted_x, x)
    statistics = np.zeros((gaussian_count, 2 * dimension_count + 1), np.float32)
    for g in range(gaussian_count):
        for column in range(2 * dimension_count + 1):
            statistic = np.float32(0)
            for lane in range(CACHE_LINE_FLOATS):
                statistic += partial_sums[g, column, lane]
            statistics[g, column] = statistic
    return statistics


@jit_kernel
def run_m_step(
    statistics: Floats, variance_floor: float, weights: Floats, means: Floats, variances: Floats
) -> None:
    """Overwrite the GMM with the maximum-likelihood estimate from the E step's `statistics`."""
    gaussian_count, dimension_count = means.shape
    total_count = 0.0
    for g in range(gaussian_count):
        total_count += statistics[g, 2 * dimension_count] + PSEUDO_COUNT
    for g in range(gaussian_count):
        count = statistics[g, 2 * dimension_count] + PSEUDO_COUNT
        weights[g] = count / total_count
        for d in range(dimension_count):
            mean = statistics[g, d] / count
            mean_square = statistics[g, dimension_count + d] / count
            means[g, d] = mean
            variances[g, d] = max(mean_square - mean * mean, 0.0) + variance_floor

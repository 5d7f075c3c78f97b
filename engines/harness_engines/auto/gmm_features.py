"""Merge features from GMMs fitted to one pair of clusters.

They are too expensive to compute for every pair, so only the stopping model uses them.
"""

import numpy as np

from harness_engines.arrays import Floats
from harness_engines.gmm.frames import TiledFrames
from harness_engines.gmm.mixture import (
    Gmm,
    compute_log_likelihoods,
    compute_sufficient_statistics,
    fit_gmm_by_splitting,
    fit_merged_gmm,
)

COEFFICIENT_COUNT = 19
MAX_FRAMES_PER_CLUSTER = 6000

BIC_FRAMES_PER_GAUSSIAN = 300
BIC_MAX_GAUSSIANS = 12
BIC_EM_ITERATIONS = 5
MAX_BIC_GAIN = 2  # nats per frame, in either direction

BACKGROUND_GAUSSIANS = 8
RELEVANCE_FACTOR = 3  # of the MAP adaptation, in frames
FOLD_RUN_FRAMES = 50  # a cluster's frames alternate between two folds in runs of this length
DISTANCE_OFFSET = 0.3  # bounds the logarithm


def compute_gmm_merge_features(first_blocks: Floats, second_blocks: Floats) -> dict[str, float]:
    """Compute the GMM-based features of one pair of clusters.

    Parameters
    ----------
    first_blocks, second_blocks : ndarray of shape (n_blocks, FRAMES_PER_BLOCK, n_coefficients)
        Standardized MFCCs of each cluster.

    Returns
    -------
    dict of str to float
        The features, by their names in `weights.json`.
    """
    clusters = [_subsample_frames(first_blocks), _subsample_frames(second_blocks)]
    centered_clusters = [frames - frames.mean(axis=0) for frames in clusters]
    return {
        "bic_gain": float(np.clip(_compute_bic_gain(clusters), -MAX_BIC_GAIN, MAX_BIC_GAIN)),
        "log_supervector_distance": _compute_log_supervector_distance(clusters),
        "log_centered_supervector_distance": _compute_log_supervector_distance(centered_clusters),
    }


def _subsample_frames(block_frames: Floats) -> Floats:
    """Return at most `MAX_FRAMES_PER_CLUSTER` frames, of shape (n_frames, COEFFICIENT_COUNT)."""
    frames = block_frames[..., :COEFFICIENT_COUNT].reshape(-1, COEFFICIENT_COUNT)
    return frames[:: 1 + len(frames) // MAX_FRAMES_PER_CLUSTER]


def _compute_bic_gain(clusters: list[Floats]) -> float:
    """Compute the merge criterion of the GMM/BIC engine for two clusters, in nats per frame."""
    gmms, tiled_clusters, separate_log_likelihoods = [], [], []
    for frames in clusters:
        gaussian_count = max(round(len(frames) / BIC_FRAMES_PER_GAUSSIAN), 1)
        gmm = fit_gmm_by_splitting(frames, min(gaussian_count, BIC_MAX_GAUSSIANS))
        tiled_frames = TiledFrames.from_features(frames)
        gmms.append(gmm)
        tiled_clusters.append(tiled_frames)
        separate_log_likelihoods.append(compute_log_likelihoods([gmm], tiled_frames).sum())
    _, merged_log_likelihood = fit_merged_gmm(gmms, tiled_clusters, BIC_EM_ITERATIONS)
    gain = merged_log_likelihood - sum(separate_log_likelihoods)
    return float(gain * sum(1 / len(frames) for frames in clusters))


def _compute_log_supervector_distance(clusters: list[Floats]) -> float:
    """Compute the log squared distance between the MAP-adapted GMM means of two clusters.

    The distance is a product of differences from disjoint folds, so sampling noise averages out
    instead of inflating it.
    """
    background = fit_gmm_by_splitting(np.concatenate(clusters), BACKGROUND_GAUSSIANS)
    first_even, first_odd = _compute_fold_supervectors(background, clusters[0])
    second_even, second_odd = _compute_fold_supervectors(background, clusters[1])
    parallel_product = (first_even - second_even) @ (first_odd - second_odd)
    crossed_product = (first_even - second_odd) @ (first_odd - second_even)
    squared_distance = max(float(parallel_product + crossed_product), 0) / 2
    return float(np.log(squared_distance + DISTANCE_OFFSET))


def _compute_fold_supervectors(background: Gmm, frames: Floats) -> list[Floats]:
    """Compute the normalized MAP offsets of the means of `background`, for each of two folds."""
    scales = np.sqrt(background.weights[:, None] / background.variances)
    folds = np.arange(len(frames)) // min(FOLD_RUN_FRAMES, len(frames) // 2) % 2
    supervectors: list[Floats] = []
    for fold in range(2):
        fold_frames = TiledFrames.from_features(frames, np.flatnonzero(folds == fold))
        statistics = compute_sufficient_statistics(background, fold_frames)
        sums, occupancies = statistics[:, :COEFFICIENT_COUNT], statistics[:, -1:]
        offsets = (sums - occupancies * background.means) / (occupancies + RELEVANCE_FACTOR)
        supervectors.append(np.ravel(offsets * scales))
    return supervectors

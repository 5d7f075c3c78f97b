"""Resegmentation: refinement of frame labels with one GMM per cluster."""

import numpy as np

from harness_engines.arrays import Floats, Indices, Labels
from harness_engines.gmm.frames import TiledFrames
from harness_engines.gmm.mixture import Gmm, LazyLogLikelihoods, fit_gmm, initialize_gmm
from harness_engines.gmm.viterbi import decode_viterbi

FRAMES_PER_GAUSSIAN = 50  # limits the number of Gaussians of a small cluster


def resegment_frames(
    features: Floats,
    labels: Labels,
    *,
    max_gaussians: int = 8,
    em_iterations: int = 5,
    min_frames: int = 100,
    switch_cost: float | Floats = 0.0,
    pass_count: int = 1,
) -> Labels:
    """Train a GMM on each cluster, then relabel the frames by Viterbi decoding.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
        Standardized features.
    labels : ndarray of shape (n_frames,)
        Initial cluster labels.
    max_gaussians : int
        Number of Gaussians per cluster. A small cluster gets fewer.
    em_iterations : int
        Number of EM iterations per GMM.
    min_frames : int
        Minimum turn duration in frames.
    switch_cost : float or ndarray of shape (n_frames,)
        Penalty in nats for starting a turn.
    pass_count : int
        Number of times to train and decode.

    Returns
    -------
    ndarray of shape (n_frames,)
        New labels. Clusters are not renumbered, and one that receives no frame disappears.
    """
    for _ in range(pass_count):
        cluster_labels = np.flatnonzero(np.bincount(labels))
        if len(cluster_labels) < 2:
            break
        gmms = [
            _fit_cluster_gmm(
                features, np.flatnonzero(labels == label), max_gaussians, em_iterations
            )
            for label in cluster_labels
        ]
        scores = LazyLogLikelihoods(gmms, features)
        labels = cluster_labels[decode_viterbi(scores, min_frames, switch_cost)]
    return labels


def _fit_cluster_gmm(
    features: Floats, frame_indices: Indices, max_gaussians: int, em_iterations: int
) -> Gmm:
    gaussian_count = min(max_gaussians, 1 + len(frame_indices) // FRAMES_PER_GAUSSIAN)
    initial_gmm = initialize_gmm(features[frame_indices], gaussian_count)
    return fit_gmm(initial_gmm, TiledFrames.from_features(features, frame_indices), em_iterations)

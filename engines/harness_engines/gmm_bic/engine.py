"""The ICSI clustering algorithm, as in Section III of Imseng and Friedland (2009)."""

import math

import numpy as np

from harness_engines.arrays import FRAME_RATE, Floats, Labels
from harness_engines.gmm.frames import standardize_features
from harness_engines.gmm.mixture import LazyLogLikelihoods
from harness_engines.gmm_bic.clusters import ClusterModels, segment_frames
from harness_engines.gmm_bic.parameters import GmmBic

INITIAL_PASS_COUNT = 3


def cluster_frames(features: Floats, parameters: GmmBic) -> tuple[Labels, int]:
    """Assign a speaker to each frame by agglomerative clustering of GMMs.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
        The speech frames, concatenated.
    parameters : GmmBic

    Returns
    -------
    labels : ndarray of shape (n_frames,)
        Speaker label of each frame.
    k : int
        The initial number of clusters, after limiting it to what the speech duration allows.
    """
    features = standardize_features(features)
    min_frames = round(parameters.min_duration * FRAME_RATE)
    short_frames = min(min_frames, round(parameters.short_duration * FRAME_RATE))

    # Each cluster needs at least one turn of the minimum duration.
    min_clusters = max(1, min(parameters.speakers or 1, len(features) // short_frames))
    k = max(min_clusters, min(parameters.k, len(features) // min_frames))
    if k == 1 or parameters.speakers == 1:
        return np.zeros(len(features), np.int64), k

    # 1. Initialize k clusters from a uniform segmentation. Subsampling keeps the time linear.
    stride = max(1, math.ceil(len(features) / FRAME_RATE / parameters.search_seconds))
    clusters = ClusterModels(np.ascontiguousarray(features[::stride]), k, parameters.em_iterations)

    def resegment_and_retrain(min_turn_frames: int) -> None:
        labels = segment_frames(clusters.scores, min_turn_frames // stride, min_clusters)
        clusters.retrain_gmms(labels)

    # 2. Grow each GMM to g Gaussians, then refine the segmentation and the models.
    for _ in range(parameters.g - 1):
        clusters.split_gaussians()
        resegment_and_retrain(short_frames)
    for _ in range(INITIAL_PASS_COUNT):
        resegment_and_retrain(min_frames)

    # 3. Merge the pair with the highest ΔBIC and refine again, until no merge improves the BIC.
    while len(clusters) > min_clusters:
        pairs = clusters.find_closest_pairs(parameters.shortlist)
        best_merge = max(clusters.evaluate_merge(pair) for pair in pairs)
        if best_merge.delta_bic < 0 and parameters.speakers is None:
            break
        clusters.apply_merge(best_merge)
        resegment_and_retrain(min_frames)

    # 4. Segment all frames with the final models and the shorter minimum duration.
    scores = LazyLogLikelihoods(clusters.gmms, features)
    return segment_frames(scores, short_frames, min_clusters), k

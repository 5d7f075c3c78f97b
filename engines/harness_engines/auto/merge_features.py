"""Inexpensive features that indicate whether two clusters have the same speaker.

They are computed for every pair of clusters before each merge. None is reliable alone. The
constants here, including the offsets that bound the logarithms, are part of the features'
definitions: refit `weights.json` after changing one.
"""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from harness_engines.arrays import Indices, Labels
from harness_engines.auto.blocks import Blocks
from harness_engines.auto.embedding import (
    COVARIANCE_COEFFICIENTS,
    EPSILON,
    FRAMES_PER_BLOCK,
    normalize_rows,
)
from harness_engines.auto.partition import Partition
from harness_engines.clustering.spectral import build_neighbor_graph
from harness_engines.gmm.mixture import VARIANCE_FLOOR

type PairMatrix = NDArray[np.floating]  # (n_clusters, n_clusters)
type PairFeatures = dict[str, PairMatrix]

ENVELOPE_COEFFICIENTS = 14  # the leading coefficients, which are too coarse to resolve pitch
MIN_LIKELIHOOD_LOSS = 1e-3

# The nodes of the nearest-neighbor graph are windows of consecutive blocks.
BLOCKS_PER_WINDOW = 6
MIN_WINDOW_STRIDE = 2  # blocks
TARGET_WINDOW_COUNT = 1000  # the stride grows in long recordings to stay near this
MIN_NEIGHBOR_DISTANCE = 8  # blocks; closer windows have correlated phonetic content
NEIGHBOR_COUNT = 6


class MergeFeatureExtractor:
    """Computes merge features for any partition of `blocks`, from statistics computed once."""

    def __init__(self, blocks: Blocks) -> None:
        # With a constant 1 appended to each frame, the second moments include the first moments.
        frames = blocks.frames[..., :COVARIANCE_COEFFICIENTS]
        frames = np.pad(frames, ((0, 0), (0, 0), (0, 1)), constant_values=1)
        self._block_moments = (frames.mT @ frames).reshape(len(blocks), -1)

        stride = max(MIN_WINDOW_STRIDE, len(blocks) // TARGET_WINDOW_COUNT)
        centers = np.arange(0, len(blocks), stride)
        windows = uniform_filter1d(blocks.embeddings, BLOCKS_PER_WINDOW, axis=0)[centers]
        windows = normalize_rows(windows)
        is_distant = abs(centers[:, None] - centers) >= MIN_NEIGHBOR_DISTANCE
        similarity = np.where(is_distant, windows @ windows.T, -1)
        self._follows_pause = blocks.follows_pause
        self._window_centers = centers
        self._neighbor_graph = build_neighbor_graph(similarity, NEIGHBOR_COUNT) * is_distant

    def compute_pair_features(self, partition: Partition) -> PairFeatures:
        """Compute the features of all pairs of clusters.

        Parameters
        ----------
        partition : Partition
            A partition of the blocks that were passed to the constructor.

        Returns
        -------
        dict of str to ndarray of shape (n_clusters, n_clusters)
            The features, by their names in `weights.json`.
        """
        sizes = partition.sizes
        shape = (partition.cluster_count, partition.cluster_count)
        return {
            "log_block_count": np.full(shape, np.log(len(partition.labels))),
            "log_margin": _compute_log_margins(partition),
            "log_min_size": np.log(np.minimum.outer(sizes, sizes)),
            "log_effective_size": np.log(_compute_effective_sizes(sizes)),
            **_compute_centroid_features(partition),
            "log_connectivity": self._compute_log_connectivity(partition),
            **self._compute_covariance_features(partition),
            **_compute_timing_features(partition.labels, sizes),
            **self._compute_pause_features(partition),
        }

    def _compute_pause_features(self, partition: Partition) -> PairFeatures:
        """Compare the changes between two clusters at pauses with those inside continuous speech.

        Two speakers tend to alternate at pauses, and two clusters of one speaker anywhere.
        """
        before, after = partition.membership[:-1], partition.membership[1:]
        is_pause = self._follows_pause[1:]
        at_pauses = before[is_pause].T @ after[is_pause]
        inside_speech = before[~is_pause].T @ after[~is_pause]
        ratios = (at_pauses + at_pauses.T + 1) / (inside_speech + inside_speech.T + 1)
        pause_rate = (is_pause.sum() + 0.5) / (len(is_pause) + 1)
        return {
            "log_pause_change_ratio": np.log(ratios),
            "log_pause_rate": np.full(ratios.shape, np.log(pause_rate)),
        }

    def _compute_log_connectivity(self, partition: Partition) -> PairMatrix:
        """Compute the graph's edge weight between two clusters, relative to the smaller volume."""
        membership = partition.membership[self._window_centers]
        edge_weights = membership.T @ self._neighbor_graph @ membership
        volumes = edge_weights.sum(axis=1) + 1
        return np.asarray(np.log((edge_weights + 0.3) / np.minimum.outer(volumes, volumes) + 0.01))

    def _compute_covariance_features(self, partition: Partition) -> PairFeatures:
        """Compute the log-likelihood lost when two clusters share one covariance matrix.

        Each cluster keeps its mean, so a difference in channel does not affect the loss.
        """
        sizes = partition.sizes
        dimension_count = COVARIANCE_COEFFICIENTS
        moments = partition.membership.T @ self._block_moments
        moments = moments.reshape(-1, dimension_count + 1, dimension_count + 1)
        moments = moments / (FRAMES_PER_BLOCK * sizes[:, None, None])
        means = moments[:, -1:, :-1]
        covariances = moments[:, :-1, :-1] - means.mT * means
        covariances = covariances + VARIANCE_FLOOR * np.eye(dimension_count)

        scatters = covariances * sizes[:, None, None]
        pair_sizes = (sizes[:, None] + sizes)[..., None]
        pooled_covariances = (scatters[:, None] + scatters) / pair_sizes[..., None]
        separate_costs = _compute_log_conditional_variances(covariances) * sizes[:, None]
        pooled_costs = _compute_log_conditional_variances(pooled_covariances) * pair_sizes
        losses = pooled_costs - separate_costs[:, None] - separate_costs  # per coefficient
        losses /= _compute_effective_sizes(sizes)[..., None]
        envelope_losses = losses[..., :ENVELOPE_COEFFICIENTS]
        return {
            "log_covariance_loss": np.log(losses.sum(axis=2).clip(MIN_LIKELIHOOD_LOSS)),
            "log_envelope_loss": np.log(envelope_losses.sum(axis=2).clip(MIN_LIKELIHOOD_LOSS)),
        }


def _compute_centroid_features(partition: Partition) -> PairFeatures:
    """Compute the unbiased squared distance and the cosine similarity of the centroids."""
    products, squared_norms = partition.compute_centroid_products()
    squared_distances = (squared_norms[:, None] + squared_norms - 2 * products).clip(0)
    norms = np.sqrt(products.diagonal() + EPSILON)
    return {
        "log_centroid_distance": np.log(squared_distances + 0.01),
        "centroid_cosine": products / np.outer(norms, norms),
    }


def _compute_log_margins(partition: Partition) -> PairMatrix:
    """Compute the held-out score margin of the assigned cluster, in standard deviations."""
    scores, membership, sizes = partition.scores, partition.membership, partition.sizes
    margins = np.vecdot(scores, membership)[:, None] - scores
    means = membership.T @ margins / sizes[:, None]
    squared_deviations = membership.T @ margins**2 - means**2 * sizes[:, None]
    variances = (squared_deviations + squared_deviations.T).clip(0) / (sizes[:, None] + sizes)
    standardized_margins = (means + means.T) / np.sqrt(variances + 1e-5)
    return np.asarray(np.log(standardized_margins.clip(0) + 0.5))


def _compute_timing_features(labels: Labels, sizes: Indices) -> PairFeatures:
    """Compute the smaller cluster's mean turn length, and the separation of the two in time.

    The separation is the fraction of the variance of block times that is between the clusters.
    """
    is_turn_start = np.diff(labels, prepend=-1) != 0
    log_turn_lengths = np.log(sizes / np.bincount(labels[is_turn_start]))
    is_row_smaller = sizes[:, None] < sizes

    times = np.arange(len(labels))
    mean_times = np.bincount(labels, times) / sizes
    effective_sizes = _compute_effective_sizes(sizes)
    within_scatter = np.bincount(labels, (times - mean_times[labels]) ** 2)
    between_scatter = (mean_times[:, None] - mean_times) ** 2 * effective_sizes
    total_scatter = between_scatter + within_scatter[:, None] + within_scatter
    separation = between_scatter / (total_scatter + EPSILON)
    return {
        "log_turn_length": np.where(is_row_smaller, log_turn_lengths[:, None], log_turn_lengths),
        "time_separation": separation,
        "weighted_time_separation": separation * np.log(effective_sizes),
    }


def _compute_effective_sizes(sizes: Indices) -> PairMatrix:
    """Compute ab / (a + b) for sizes a and b: a log-likelihood ratio grows in proportion to it."""
    return np.asarray(np.outer(sizes, sizes) / (sizes[:, None] + sizes))


def _compute_log_conditional_variances(covariances: NDArray[np.floating]) -> NDArray[np.floating]:
    """Compute the log variance of each coefficient, conditioned on the preceding coefficients.

    Their sum is the log-determinant of the covariance matrix.
    """
    return np.asarray(2 * np.log(np.linalg.cholesky(covariances).diagonal(axis1=-2, axis2=-1)))

"""Assignment of blocks to clusters, with leave-one-chunk-out scoring and Viterbi realignment.

A block is scored against centroids that exclude its chunk. Otherwise a small cluster would fit
its blocks well only because it consists of them, and realignment would never remove it.
"""

from functools import cached_property

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import squareform

from harness_engines.arrays import Floats, Indices, Labels
from harness_engines.auto.blocks import BLOCKS_PER_CHUNK, Blocks, FrameGrid, split_into_chunks
from harness_engines.auto.embedding import FRAMES_PER_BLOCK, normalize_rows
from harness_engines.gmm.viterbi import decode_viterbi

MIN_TURN_BLOCKS = 2
SWITCH_COST = 0.05  # of a speaker change, in squared distance between embeddings
SWITCH_COST_DECAY_SECONDS = 0.15  # the cost decays exponentially with the duration of a pause
INITIAL_CLUSTER_FACTOR = 1.2  # times the square root of the seconds of speech
MIN_INITIAL_CLUSTERS = 3
INITIAL_REALIGNMENT_PASSES = 3
CENTROID_NOISE_WEIGHT = 0.2  # fraction of a centroid's sampling noise kept as a penalty
EMPTY_CENTROID_SQUARED_NORM = 0.4  # assumed for a cluster with no block outside the held-out chunk


class Partition:
    """A cluster label for each block, with the statistics needed for held-out scoring.

    Parameters
    ----------
    blocks : Blocks
        The clustered blocks.
    labels : ndarray of shape (n_blocks,)
        Cluster of each block. Every label from 0 to the maximum must occur.

    Attributes
    ----------
    cluster_count : int
        Number of clusters.
    sizes : ndarray of shape (n_clusters,)
        Number of blocks in each cluster.
    membership : ndarray of shape (n_blocks, n_clusters)
        One-hot encoding of `labels`.
    """

    def __init__(self, blocks: Blocks, labels: Labels) -> None:
        self.labels = labels
        self.sizes = np.bincount(labels)
        self.cluster_count = len(self.sizes)
        self.membership = encode_one_hot(labels)
        self._embeddings = blocks.embeddings
        self._cluster_sums = self.membership.T @ blocks.embeddings

        # Shape (n_chunks, BLOCKS_PER_CHUNK, n_clusters). A chunk sum is the sum of the
        # embeddings that one cluster has in one chunk; the dots are of blocks with these sums.
        self._chunk_membership = split_into_chunks(self.membership)
        self._chunk_dots = blocks.chunk_gram_matrices @ self._chunk_membership
        # Shape (n_chunks, n_clusters): block counts and squared norms of the chunk sums.
        self._chunk_sizes = self._chunk_membership.sum(axis=1)
        self._chunk_squared_norms = (self._chunk_dots * self._chunk_membership).sum(axis=1)

    @cached_property
    def scores(self) -> Floats:
        """Held-out score of each block for each cluster, of shape (n_blocks, n_clusters).

        The score of embedding x is x · m − m · m / 2, where the centroid m excludes x's chunk.
        """
        dots = split_into_chunks(self._embeddings @ self._cluster_sums.T)
        sizes = _sum_other_rows(self._chunk_sizes)
        # Squared norm of (cluster sum − chunk sum), by the binomial expansion.
        cross_terms = (dots * self._chunk_membership).sum(axis=1)
        sum_squared_norms = np.vecdot(self._cluster_sums, self._cluster_sums) - 2 * cross_terms
        sum_squared_norms += self._chunk_squared_norms

        # Sampling noise inflates a centroid's norm. Products across chunks are free of that bias.
        biased = sum_squared_norms / np.maximum(sizes, 1) ** 2
        pair_counts = sizes**2 - _sum_other_rows(self._chunk_sizes**2)
        cross_chunk_sums = sum_squared_norms - _sum_other_rows(self._chunk_squared_norms)
        unbiased = cross_chunk_sums / np.maximum(pair_counts, 1)
        penalized = unbiased + CENTROID_NOISE_WEIGHT * (biased - unbiased)
        squared_norms = np.where(pair_counts > 0, penalized, biased)
        squared_norms += np.where(sizes < 1, EMPTY_CENTROID_SQUARED_NORM, 0)

        centroid_dots = (dots - self._chunk_dots) / np.maximum(sizes, 1)[:, None]
        scores = centroid_dots - squared_norms[:, None] / 2
        return np.asarray(scores.reshape(-1, self.cluster_count)[: len(self.labels)], np.float32)

    def compute_centroid_products(self) -> tuple[Floats, Floats]:
        """Compute the dot products of the centroids, and their unbiased squared norms.

        Returns
        -------
        products : ndarray of shape (n_clusters, n_clusters)
            Dot product of each pair of centroids.
        squared_norms : ndarray of shape (n_clusters,)
            Mean dot product of a cluster's blocks in different chunks; 0 if it has one chunk.
        """
        sum_products = self._cluster_sums @ self._cluster_sums.T
        sizes = self._chunk_sizes.sum(axis=0)
        cross_chunk_sums = sum_products.diagonal() - self._chunk_squared_norms.sum(axis=0)
        pair_counts = sizes**2 - (self._chunk_sizes**2).sum(axis=0)
        squared_norms = np.where(pair_counts > 0, cross_chunk_sums / np.maximum(pair_counts, 1), 0)
        return np.asarray(sum_products / np.outer(sizes, sizes)), squared_norms


def build_initial_partition(blocks: Blocks, min_clusters: int = 1) -> Partition:
    """Over-cluster the blocks into clusters that mostly have one speaker each."""
    cluster_count = compute_initial_cluster_count(blocks.seconds, min_clusters)
    labels = _initialize_labels(blocks, cluster_count)
    return refine_partition(blocks, labels, INITIAL_REALIGNMENT_PASSES, min_clusters)


def compute_initial_cluster_count(speech_seconds: float, min_clusters: int) -> int:
    """Compute a cluster count that exceeds the number of speakers in `speech_seconds` of speech."""
    count_for_duration = int(INITIAL_CLUSTER_FACTOR * speech_seconds**0.5)
    return max(count_for_duration, MIN_INITIAL_CLUSTERS, min_clusters + min_clusters // 2)


def _initialize_labels(blocks: Blocks, cluster_count: int) -> Labels:
    """Cluster the chunks by Ward's method, and return a label for each block.

    With at most `cluster_count` chunks, the blocks are divided into equal consecutive parts.
    """
    block_count = len(blocks)
    chunk_embeddings = normalize_rows(split_into_chunks(blocks.embeddings).sum(axis=1))
    if len(chunk_embeddings) <= cluster_count:
        return np.arange(block_count) * min(cluster_count, block_count) // block_count
    chunk_labels = cluster_unit_vectors(chunk_embeddings, cluster_count)
    return chunk_labels.repeat(BLOCKS_PER_CHUNK)[:block_count]


def cluster_unit_vectors(vectors: Floats, cluster_count: int) -> Labels:
    """Cluster two or more unit rows by Ward's method, into at most `cluster_count` clusters."""
    squared_distances = squareform(2 - 2 * vectors @ vectors.T, checks=False)
    tree = linkage(np.sqrt(squared_distances.clip(0)), "ward")
    return np.asarray(fcluster(tree, cluster_count, "maxclust") - 1, np.int64)


def refine_partition(
    blocks: Blocks, labels: Labels, max_passes: int, min_clusters: int
) -> Partition:
    """Alternate between held-out scoring and Viterbi decoding until the labels converge.

    Parameters
    ----------
    blocks : Blocks
        The clustered blocks.
    labels : ndarray of shape (n_blocks,)
        Initial labels, which need not be consecutive.
    max_passes : int
        Maximum number of decoding passes.
    min_clusters : int
        A pass that leaves fewer clusters is discarded, and ends the refinement.

    Returns
    -------
    Partition
        The refined partition, with labels numbered from 0.
    """
    partition = Partition(blocks, np.unique(labels, return_inverse=True)[1])
    for _ in range(max_passes):
        remaining_clusters, labels = np.unique(
            decode_blocks(blocks, partition.scores), return_inverse=True
        )
        if len(remaining_clusters) < min_clusters or np.array_equal(labels, partition.labels):
            break
        partition = Partition(blocks, labels)
    return partition


def decode_blocks(blocks: Blocks, scores: Floats) -> Labels:
    """Find the best label sequence for `scores` of shape (n_blocks, n_clusters)."""
    return decode_viterbi(scores.T, MIN_TURN_BLOCKS, compute_switch_costs(blocks.pause_seconds))


def decode_frames(grid: FrameGrid, scores: Floats, block_labels: Labels) -> Labels:
    """Decode at frame resolution, which moves speaker changes to nearby pauses.

    Parameters
    ----------
    grid : FrameGrid
        The division of the frames into blocks.
    scores : ndarray of shape (n_blocks, n_clusters)
        Score of each block for each cluster.
    block_labels : ndarray of shape (n_blocks,)
        The labels to use instead if a cluster would lose all its frames.

    Returns
    -------
    ndarray of shape (n_frames,)
    """
    frame_scores = (scores.T / np.float32(FRAMES_PER_BLOCK))[:, grid.frame_blocks]
    min_turn_frames = MIN_TURN_BLOCKS * FRAMES_PER_BLOCK
    labels = decode_viterbi(frame_scores, min_turn_frames, compute_switch_costs(grid.pause_seconds))
    if np.bincount(labels, minlength=scores.shape[1])[block_labels].all():
        return labels
    return block_labels[grid.frame_blocks]


def compute_centroid_scores(blocks: Blocks, block_indices: Indices, membership: Floats) -> Floats:
    """Score all blocks against the centroids of some labeled blocks, as (n_blocks, n_clusters).

    `membership`, of shape (len(block_indices), n_clusters), is the one-hot encoding of the labels.
    """
    centroids = (membership / membership.sum(axis=0)).T @ blocks.embeddings[block_indices]
    return np.asarray(blocks.embeddings @ centroids.T - np.vecdot(centroids, centroids) / 2)


def compute_switch_costs(pause_seconds: Floats) -> Floats:
    """Compute the cost of a speaker change after each pause, which may have zero duration."""
    return np.asarray(SWITCH_COST * np.exp(-pause_seconds / SWITCH_COST_DECAY_SECONDS), np.float32)


def encode_one_hot(labels: Labels) -> Floats:
    """Encode `labels` as an indicator matrix of shape (len(labels), labels.max() + 1)."""
    return np.eye(labels.max() + 1, dtype=np.float32)[labels]


def _sum_other_rows(rows: Floats) -> Floats:
    """For each row, compute the sum of all other rows."""
    return np.asarray(rows.sum(axis=0) - rows)

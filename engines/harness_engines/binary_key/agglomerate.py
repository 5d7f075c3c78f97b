"""Agglomerative clustering of segments, with reassignment before every merge."""

import numpy as np

from harness_engines.arrays import Floats, Labels
from harness_engines.binary_key.keys import Counts
from harness_engines.binary_key.segments import Segments, compact_labels, count_clusters


def agglomerate_segments(segments: Segments, cluster_counts: Counts) -> list[Labels]:
    """Reassign all segments and merge the two most similar clusters, until one cluster remains.

    Parameters
    ----------
    segments : Segments
    cluster_counts : ndarray of shape (n_clusters, kbm_size)
        Hit counts of the initial clusters.

    Returns
    -------
    list of ndarray of shape (n_segments,)
        The partition of each iteration.
    """
    representation = segments.representation
    partitions = []
    while True:
        labels = compact_labels(segments.compute_affinity(cluster_counts).argmax(axis=0))
        partitions.append(labels)
        cluster_counts = segments.sum_cluster_counts(labels)
        if len(cluster_counts) == 1:
            return partitions
        vectors = representation.encode_counts(cluster_counts)
        target, source = _find_closest_pair(representation.compute_similarity(vectors, vectors))
        cluster_counts[target] += cluster_counts[source]
        cluster_counts = np.delete(cluster_counts, source, axis=0)


def find_partition_of_size(
    segments: Segments, partitions: list[Labels], cluster_count: int
) -> Labels:
    """Return a partition with an exact number of clusters.

    Reassignment can empty clusters, so `partitions` may skip `cluster_count` or start below it.
    Clusters of the nearest partition are then merged or split.

    Parameters
    ----------
    segments : Segments
    partitions : list of ndarray of shape (n_segments,)
        The result of `agglomerate_segments`.
    cluster_count : int
        Number of clusters. It is reduced to `n_segments` if it is larger.

    Returns
    -------
    ndarray of shape (n_segments,)
    """
    cluster_count = min(cluster_count, len(segments))
    large_enough = [labels for labels in partitions if count_clusters(labels) >= cluster_count]
    labels = large_enough[-1] if large_enough else partitions[0]
    while count_clusters(labels) > cluster_count:
        target, source = _find_closest_pair(segments.compute_cluster_similarity(labels))
        labels = compact_labels(np.where(labels == source, target, labels))
    while count_clusters(labels) < cluster_count:
        labels = _split_largest_cluster(segments, labels)
    return labels


def _find_closest_pair(similarity: Floats) -> tuple[int, int]:
    """Return the indices of the largest off-diagonal element. The diagonal is overwritten."""
    np.fill_diagonal(similarity, -1)
    return divmod(int(similarity.argmax()), len(similarity))


def _split_largest_cluster(segments: Segments, labels: Labels) -> Labels:
    """Move to a new cluster the half of the largest one that is closest to its worst outlier."""
    largest_cluster = np.bincount(labels).argmax()
    members = np.flatnonzero(labels == largest_cluster)
    vectors = segments.vectors[members]
    compute_similarity = segments.representation.compute_similarity
    cluster_vector = segments.encode_clusters(labels)[[largest_cluster]]
    cluster_similarity = compute_similarity(cluster_vector, vectors)[0]
    outlier_similarity = compute_similarity(vectors[[cluster_similarity.argmin()]], vectors)[0]
    order = (outlier_similarity - cluster_similarity).argsort(kind="stable")
    split_labels = labels.copy()
    split_labels[members[order[len(members) // 2 :]]] = count_clusters(labels)
    return split_labels

"""Direct NumPy implementations of the paper's binary-key steps, for comparison in tests."""

import numpy as np


def compute_keys(counts, bit_fraction=0.2):
    bit_count = max(1, round(bit_fraction * counts.shape[1]))
    ranks = np.argsort(np.argsort(-counts, axis=1, kind="stable"), axis=1)
    return (ranks < bit_count) & (counts > 0)


def compute_similarity(a, b):
    """Evaluate Equation 1."""
    return (a[:, None] & b).sum(axis=2) / (a[:, None] | b).sum(axis=2)


def compute_t_statistic(similarity, labels):
    """Evaluate Equation 2."""
    i, j = np.triu_indices(len(labels), 1)
    pair_similarities, is_same_cluster = similarity[i, j], labels[i] == labels[j]
    within, between = pair_similarities[is_same_cluster], pair_similarities[~is_same_cluster]
    standard_error = np.sqrt(within.var() / within.size + between.var() / between.size)
    return (within.mean() - between.mean()) / standard_error


def agglomerate_segments(segment_keys, segment_counts, cluster_counts):
    partitions = []
    while not partitions or partitions[-1].any():
        nearest = compute_similarity(segment_keys, compute_keys(cluster_counts)).argmax(axis=1)
        labels = np.unique(nearest, return_inverse=True)[1]
        partitions.append(labels)
        cluster_counts = np.array(
            [segment_counts[labels == label].sum(axis=0) for label in np.unique(labels)]
        )
        cluster_keys = compute_keys(cluster_counts)
        similarity = compute_similarity(cluster_keys, cluster_keys) - 2 * np.eye(len(cluster_keys))
        target, source = np.unravel_index(similarity.argmax(), similarity.shape)
        cluster_counts[target] += cluster_counts[source]
        cluster_counts = np.delete(cluster_counts, source, axis=0)
    return partitions

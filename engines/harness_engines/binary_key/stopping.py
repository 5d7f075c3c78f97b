"""Stopping criteria, which select one partition from the merge history.

Each takes the segments and the partition of every iteration, and returns the segments' labels.
"""

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Labels
from harness_engines.binary_key.agglomerate import find_partition_of_size
from harness_engines.binary_key.segments import Segments, count_clusters
from harness_engines.clustering.sampling import sample_indices_evenly
from harness_engines.clustering.spectral import build_neighbor_graph, estimate_cluster_count
from harness_engines.jit.kernel_cache import jit_kernel

# The number of segment pairs is quadratic in the duration, so long recordings are subsampled.
MAX_T_TEST_SEGMENTS = 2000
MAX_SPECTRAL_SEGMENTS = 600
SIMILARITY_BLOCK_ROWS = 64
NEIGHBOR_FRACTION = 0.03
MIN_NEIGHBORS = 10


def select_by_t_test(segments: Segments, partitions: list[Labels]) -> Labels:
    """Select the partition with the highest T statistic, or one cluster if none is defined."""
    statistics = compute_t_statistics(segments, partitions)
    if np.isnan(statistics).all():
        return partitions[-1]
    return partitions[int(np.nanargmax(statistics))]


def select_by_elbow(segments: Segments, partitions: list[Labels]) -> Labels:
    """Select the partition whose within-cluster sum of squares is farthest below the chord.

    The chord joins the first and last points of the curve. Ties go to fewer clusters.
    """
    cluster_counts = np.array([count_clusters(labels) for labels in partitions])
    square_sums = np.array([_sum_squared_distances(segments, labels) for labels in partitions])
    chord = np.interp(cluster_counts, cluster_counts[[-1, 0]], square_sums[[-1, 0]])
    index_from_end = int((chord - square_sums)[::-1].argmax())
    return partitions[-1 - index_from_end]


def select_by_eigengap(segments: Segments, partitions: list[Labels]) -> Labels:
    """Select the number of clusters by the largest eigengap of the segments' neighbor graph."""
    vectors = segments.vectors[sample_indices_evenly(len(segments), MAX_SPECTRAL_SEGMENTS)]
    similarity = segments.representation.compute_similarity(vectors, vectors)
    neighbor_count = max(MIN_NEIGHBORS, round(NEIGHBOR_FRACTION * len(vectors)))
    graph = build_neighbor_graph(similarity, neighbor_count)
    cluster_count = estimate_cluster_count(graph, max_count=count_clusters(partitions[0]))
    return find_partition_of_size(segments, partitions, cluster_count)


STOPPING_CRITERIA = {
    "t-test": select_by_t_test,
    "elbow": select_by_elbow,
    "spectral": select_by_eigengap,
}


def compute_t_statistics(segments: Segments, partitions: list[Labels]) -> NDArray[np.float64]:
    """Compare within-cluster and between-cluster segment similarities (the paper's Equation 2).

    Parameters
    ----------
    segments : Segments
    partitions : list of ndarray of shape (n_segments,)

    Returns
    -------
    ndarray of shape (n_partitions,)
        The T statistic of each partition, or NaN if it lacks either type of segment pair.
    """
    sample = sample_indices_evenly(len(segments), MAX_T_TEST_SEGMENTS)
    vectors = segments.vectors[sample]
    # Append a partition with a single cluster, whose sums are those of all pairs.
    label_rows = [partition[sample] for partition in partitions]
    labels = np.array([*label_rows, np.zeros(len(sample))], np.int32)
    sums = np.zeros((len(labels), 3))
    for start in range(0, len(sample), SIMILARITY_BLOCK_ROWS):
        block_vectors = vectors[start : start + SIMILARITY_BLOCK_ROWS]
        similarity = segments.representation.compute_similarity(block_vectors, vectors[start:])
        _accumulate_within_cluster_sums(similarity, labels, start, sums)
    within_sums, between_sums = sums[:-1], sums[-1] - sums[:-1]
    # Each of these has one row for the within-cluster pairs and one for the other pairs.
    pair_counts, totals, square_totals = np.stack([within_sums.T, between_sums.T], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = totals / pair_counts
        variances = np.maximum(square_totals / pair_counts - means**2, 0)
        statistics = (means[0] - means[1]) / np.sqrt((variances / pair_counts).sum(axis=0))
    return np.where(pair_counts.all(axis=0), statistics, np.nan)


def _sum_squared_distances(segments: Segments, labels: Labels) -> float:
    """Sum the squared distances (1 − similarity) from the segments to their clusters."""
    affinity = segments.compute_affinity(segments.sum_cluster_counts(labels))
    distances = 1 - affinity[labels, np.arange(len(labels))]
    return float((distances**2).sum())


@jit_kernel(fastmath=True)
def _accumulate_within_cluster_sums(
    similarity: Floats, labels: NDArray[np.int32], start: int, sums: NDArray[np.float64]
) -> None:
    """Add the count, sum and sum of squares of within-cluster similarities to `sums`.

    `labels` and `sums` have one row per partition. `similarity[i, j]` compares the segments
    `start + i` and `start + j`; only its upper triangle is used.
    """
    for row in range(len(similarity)):
        row_similarities = similarity[row, row + 1 :]
        for partition in range(len(labels)):
            row_label = labels[partition, start + row]
            column_labels = labels[partition, start + row + 1 :]
            pair_count = total = square_total = 0.0
            for column in range(len(row_similarities)):
                is_same_cluster = np.float64(column_labels[column] == row_label)
                value = is_same_cluster * row_similarities[column]
                pair_count += is_same_cluster
                total += value
                square_total += value * value
            sums[partition, 0] += pair_count
            sums[partition, 1] += total
            sums[partition, 2] += square_total

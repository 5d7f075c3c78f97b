"""Nearest-neighbor graphs, and the eigengap estimate of the number of clusters."""

import numpy as np

from harness_engines.arrays import Floats


def build_neighbor_graph(similarity: Floats, neighbor_count: int) -> Floats:
    """Build a symmetric nearest-neighbor graph.

    Parameters
    ----------
    similarity : ndarray of shape (n_points, n_points)
        Pairwise similarities.
    neighbor_count : int
        Number of most similar points to connect each point to. The diagonal is not excluded,
        so a point is normally one of its own neighbors. Ties are all connected.

    Returns
    -------
    ndarray of shape (n_points, n_points)
        Edge weights: 1 for mutual neighbors, 0.5 for one-sided neighbors, otherwise 0.
    """
    rank = len(similarity) - min(neighbor_count, len(similarity))
    is_neighbor = similarity >= np.partition(similarity, rank, axis=1)[:, rank, None]
    return (is_neighbor.astype(np.float32) + is_neighbor.T) / np.float32(2)


def estimate_cluster_count(graph: Floats, max_count: int) -> int:
    """Estimate the number of clusters from the largest eigengap of the normalized graph.

    Parameters
    ----------
    graph : ndarray of shape (n_points, n_points)
        Symmetric edge weights.
    max_count : int
        Upper bound of the estimate.

    Returns
    -------
    int
        The number of eigenvalues above the largest gap, from 1 to `max_count`.
    """
    scale = 1 / np.sqrt(graph.sum(axis=1))
    eigenvalues = np.linalg.eigh(graph * scale * scale[:, None]).eigenvalues[::-1]
    gaps = -np.diff(eigenvalues[: max_count + 1])
    return int(gaps.argmax()) + 1 if len(gaps) else 1

"""Agglomerative clustering with two linear models: which pair to merge, and when to stop.

`engines/recipes/clustering/train.py` fits the weights of both.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness_engines.arrays import Labels
from harness_engines.auto.blocks import Blocks
from harness_engines.auto.gmm_features import compute_gmm_merge_features
from harness_engines.auto.merge_features import MergeFeatureExtractor, PairFeatures
from harness_engines.auto.partition import build_initial_partition, refine_partition

WEIGHTS_PATH = Path(__file__).with_name("weights.json")

REALIGNMENT_PASSES_PER_MERGE = 1


class MergeWeights(NamedTuple):
    """Weights of the two linear models, by feature name."""

    pair_ranking: Mapping[str, float]  # scores the candidates for the next merge
    stopping: Mapping[str, float]  # gives the log-odds that a merge was correct


class Level(NamedTuple):
    """One partition in the hierarchy."""

    labels: Labels  # of each clustered item, numbered from 0
    merge_features: Mapping[str, float]  # of the merge that produced it; empty for the first level


@cache
def load_weights() -> MergeWeights:
    """Load the fitted weights that are distributed with the package."""
    return MergeWeights(**json.loads(WEIGHTS_PATH.read_bytes()))


def build_hierarchy(
    blocks: Blocks,
    weights: MergeWeights,
    min_clusters: int = 1,
    initial_labels: Labels | None = None,
) -> list[Level]:
    """Over-cluster the blocks, then repeatedly merge the best pair of clusters and realign.

    Parameters
    ----------
    blocks : Blocks
        The blocks to cluster.
    weights : MergeWeights
        Only `pair_ranking` is used.
    min_clusters : int
        Number of clusters at which merging ends.
    initial_labels : ndarray of shape (n_blocks,), optional
        The clusters to start from, unless they are fewer than `min_clusters`.

    Returns
    -------
    list of Level
        The partitions, from finest to coarsest.
    """
    if initial_labels is None or len(np.unique(initial_labels)) < min_clusters:
        partition = build_initial_partition(blocks, min_clusters)
    else:
        partition = refine_partition(blocks, initial_labels, 0, min_clusters)
    extractor = MergeFeatureExtractor(blocks)
    hierarchy = [Level(partition.labels, {})]

    while partition.cluster_count > min_clusters:
        pair_features = extractor.compute_pair_features(partition)
        first, second = _select_pair(pair_features, partition.cluster_count, weights)
        in_first, in_second = partition.labels == first, partition.labels == second

        features = {name: float(matrix[first, second]) for name, matrix in pair_features.items()}
        features |= compute_gmm_merge_features(blocks.frames[in_first], blocks.frames[in_second])

        labels = np.where(in_second, first, partition.labels)
        partition = refine_partition(blocks, labels, REALIGNMENT_PASSES_PER_MERGE, min_clusters)
        features |= {"bias": 1.0, "is_final_merge": float(partition.cluster_count == 1)}
        hierarchy.append(Level(partition.labels, features))
    return hierarchy


def select_level(
    hierarchy: Sequence[Level], stopping_weights: Mapping[str, float], allowed_counts: range
) -> Level:
    """Select the level that maximizes the cumulative log-odds of the merges leading to it.

    Unlike a threshold on each merge, this continues past one unlikely merge if likely ones follow.

    Parameters
    ----------
    hierarchy : sequence of Level
        The partitions from finest to coarsest, ending at `allowed_counts.start` clusters or fewer.
    stopping_weights : mapping of str to float
        Weight of each merge feature.
    allowed_counts : range
        The permitted numbers of clusters.
    """
    log_odds = [
        sum(stopping_weights[name] * value for name, value in level.merge_features.items())
        for level in hierarchy
    ]
    is_allowed = [level.labels.max() < allowed_counts[-1] for level in hierarchy]
    return hierarchy[int(np.where(is_allowed, np.cumsum(log_odds), -np.inf).argmax())]


def _select_pair(
    pair_features: PairFeatures, cluster_count: int, weights: MergeWeights
) -> tuple[int, int]:
    """Return the two clusters with the highest merge score, lower label first."""
    rows, columns = np.triu_indices(cluster_count, 1)
    merge_scores = sum(
        weight * pair_features[name][rows, columns] for name, weight in weights.pair_ranking.items()
    )
    best_index = np.argmax(merge_scores)
    return int(rows[best_index]), int(columns[best_index])

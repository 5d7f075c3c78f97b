"""Agglomerative clustering of embedded windows, with a learned stopping criterion.

An embedding of little speech is noisy, which lowers its cosine with the same speaker. Cosines are
therefore divided by the reliability of both sides, so that one speaker gives about 1 regardless
of duration. `engines/recipes/clustering/train.py` fits the stopping weights.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from harness_engines.arrays import Floats, Indices, Labels
from harness_engines.auto.embedding import EPSILON, normalize_rows
from harness_engines.auto.merging import Level
from harness_engines.auto.partition import cluster_unit_vectors, encode_one_hot

WEIGHTS_PATH = Path(__file__).with_name("weights.json")

NOISE_SECONDS = 1.5  # an embedding of this much speech has as much noise as signal
ACOUSTIC_WEIGHT = 0.2  # of the cosine of `auto`'s embeddings, relative to the network's
HIGH_SIMILARITY = 0.7  # above it, the stopping criterion has a second slope
MAX_FEATURE_SECONDS = 120.0  # cluster sizes are capped to the range of the training data
REPETITION_COSINE = 0.95  # two windows are this similar only if they contain the same audio
PRIOR_CONSISTENCY = 0.9
PRIOR_CONSISTENCY_WEIGHT = 3.0
SINGLETON_SIMILARITY = 0.7  # assumed between a window and a cluster that has no other window


@dataclass(frozen=True, eq=False)
class EmbeddedWindows:
    """Some of the windows, with their embeddings.

    Attributes
    ----------
    indices : ndarray of shape (n,)
        Index of each window.
    seconds : ndarray of shape (n,)
        Duration of each window.
    embeddings : ndarray of shape (n, n_dimensions)
        The network's embeddings, of unit norm.
    acoustic_embeddings : ndarray of shape (n, n_acoustic_dimensions)
        The sum of `auto`'s embeddings over each window, of unit norm.
    """

    indices: Indices
    seconds: Floats
    embeddings: Floats
    acoustic_embeddings: Floats

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: Indices) -> EmbeddedWindows:
        return EmbeddedWindows(*(array[rows] for array in vars(self).values()))

    def __add__(self, other: EmbeddedWindows) -> EmbeddedWindows:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return EmbeddedWindows(*map(np.concatenate, pairs))


@dataclass(frozen=True, eq=False)
class SpeakerModels:
    """The duration-weighted centroid of each cluster of embedded windows."""

    windows: EmbeddedWindows
    labels: Labels

    def score_embeddings(self, embeddings: Floats) -> Floats:
        """Compute the corrected cosine of other unit embeddings, as (n, n_clusters)."""
        weights = _weigh_membership(self.labels, self.windows.seconds)
        centroids = normalize_rows(weights.T @ self.windows.embeddings)
        return np.asarray(embeddings @ centroids.T / compute_reliability(weights.sum(axis=0)))

    def score_members(self) -> Floats:
        """Score the clustered windows, each against centroids computed without it."""
        seconds = self.windows.seconds
        weights = _weigh_membership(self.labels, seconds)
        other_seconds = weights.sum(axis=0) - weights
        cosines = _compute_held_out_cosines(self.windows.embeddings, weights)
        scores = cosines / compute_reliability(other_seconds + EPSILON)
        singleton_scores = SINGLETON_SIMILARITY * compute_reliability(seconds)[:, None]
        return np.where(other_seconds > 0, scores, singleton_scores)


@cache
def load_stopping_weights() -> Mapping[str, float]:
    """Load the fitted weights that are distributed with the package."""
    weights: dict[str, float] = json.loads(WEIGHTS_PATH.read_bytes())["stopping"]
    return weights


def compute_reliability(seconds: Floats) -> Floats:
    """Compute the expected cosine between an embedding of `seconds` and its speaker's true one."""
    return np.asarray(np.sqrt(seconds / (seconds + NOISE_SECONDS)))


def build_hierarchy(
    windows: EmbeddedWindows, max_clusters: int, min_clusters: int, *, is_narrowband: bool = False
) -> list[Level]:
    """Over-cluster the windows, then repeatedly merge the closest pair and reassign the windows.

    Parameters
    ----------
    windows : EmbeddedWindows
        The windows to cluster.
    max_clusters, min_clusters : int
        Number of clusters at which merging starts and ends.
    is_narrowband : bool
        Whether the audio has telephone bandwidth, in which all voices embed closer together.

    Returns
    -------
    list of Level
        The partitions, from finest to coarsest.
    """
    # Repeated audio, such as a jingle, is clustered once: its copies are not independent evidence.
    originals, original_of_window = _find_repetitions(windows.embeddings)
    if len(originals) < min_clusters:
        originals = original_of_window = np.arange(len(windows))
    hierarchy = _merge_clusters(windows[originals], max_clusters, min_clusters, is_narrowband)
    return [level._replace(labels=level.labels[original_of_window]) for level in hierarchy]


def _find_repetitions(embeddings: Floats) -> tuple[Indices, Indices]:
    """Return the rows that repeat no earlier row, and each row's index among them."""
    earliest = (embeddings @ embeddings.T > REPETITION_COSINE).argmax(axis=1)
    earliest = np.minimum(earliest, np.arange(len(embeddings)))
    while (earliest[earliest] != earliest).any():
        earliest = earliest[earliest]
    return np.unique(earliest, return_inverse=True)


def _merge_clusters(
    windows: EmbeddedWindows, max_clusters: int, min_clusters: int, is_narrowband: bool
) -> list[Level]:
    if len(windows) == 1:
        return [Level(np.zeros(1, np.int64), {})]
    acoustic_part = np.float32(ACOUSTIC_WEIGHT**0.5) * windows.acoustic_embeddings
    joint_embeddings = normalize_rows(np.hstack([windows.embeddings, acoustic_part]))
    recording_features = _compute_recording_features(windows)
    recording_features["is_narrowband"] = float(is_narrowband)

    labels = cluster_unit_vectors(joint_embeddings, max_clusters)
    hierarchy = [Level(labels, {})]
    while labels.max() >= min_clusters:
        first, second, features = _find_closest_pair(windows, labels)
        labels = _renumber_labels(np.where(labels == second, first, labels))
        reassigned = _reassign_windows(joint_embeddings, windows.seconds, labels)
        if reassigned.max() + 1 >= min_clusters:
            labels = reassigned
        hierarchy.append(Level(labels, features | recording_features))
    return hierarchy


def _compute_recording_features(windows: EmbeddedWindows) -> dict[str, float]:
    """Measure how similar the windows are overall, which a shared channel raises."""
    seconds = windows.seconds
    scaled = windows.embeddings / compute_reliability(seconds)[:, None]
    similarities = scaled @ scaled.T
    np.fill_diagonal(similarities, 0)
    pair_weight = seconds.sum() ** 2 - seconds @ seconds
    return {
        "neighbor_similarity": float(np.average(similarities.max(axis=1), weights=seconds)),
        "mean_similarity": float(seconds @ similarities @ seconds / pair_weight),
    }


def _find_closest_pair(
    windows: EmbeddedWindows, labels: Labels
) -> tuple[int, int, dict[str, float]]:
    """Return the two clusters to merge next, and the features of that merge."""
    weights = _weigh_membership(labels, windows.seconds)
    sizes = weights.sum(axis=0)
    sums = weights.T @ windows.embeddings
    centroids = normalize_rows(sums) / compute_reliability(sizes)[:, None]
    acoustic_centroids = normalize_rows(weights.T @ windows.acoustic_embeddings)
    similarities = centroids @ centroids.T
    acoustic_cosines = acoustic_centroids @ acoustic_centroids.T

    merge_scores = similarities + ACOUSTIC_WEIGHT * acoustic_cosines
    np.fill_diagonal(merge_scores, -np.inf)
    first, second = divmod(int(merge_scores.argmax()), len(sizes))
    pair = [first, second]

    # The mean corrected cosine of two windows in one of these clusters, shrunk to a prior.
    scaled_weights = weights[:, pair] * compute_reliability(windows.seconds)[:, None]
    observed = (sums[pair] ** 2).sum() - (weights[:, pair] ** 2).sum()
    expected = (scaled_weights.sum(axis=0) ** 2).sum() - (scaled_weights**2).sum()
    observed += PRIOR_CONSISTENCY_WEIGHT * PRIOR_CONSISTENCY
    expected += PRIOR_CONSISTENCY_WEIGHT

    similarity = float(similarities[first, second])
    features = {
        "similarity": similarity,
        "high_similarity": max(similarity - HIGH_SIMILARITY, 0.0),
        "acoustic_cosine": float(acoustic_cosines[first, second]),
        "consistency": float(observed / expected),
        "log_min_seconds": float(np.log(sizes[pair].min().clip(max=MAX_FEATURE_SECONDS / 2))),
        "log_total_seconds": float(np.log(sizes[pair].sum().clip(max=MAX_FEATURE_SECONDS))),
        "bias": 1.0,
    }
    return first, second, features


def _reassign_windows(embeddings: Floats, seconds: Floats, labels: Labels) -> Labels:
    """Move each window to the closest centroid computed without it. A singleton stays."""
    cosines = _compute_held_out_cosines(embeddings, _weigh_membership(labels, seconds))
    is_singleton = np.bincount(labels)[labels] == 1
    return _renumber_labels(np.where(is_singleton, labels, cosines.argmax(axis=1)))


def _compute_held_out_cosines(embeddings: Floats, weights: Floats) -> Floats:
    """Compute each unit row's cosine with each cluster's weighted sum, less the row itself."""
    sums = weights.T @ embeddings
    dots = embeddings @ sums.T
    squared_norms = np.vecdot(sums, sums) - 2 * weights * dots + weights**2
    return np.asarray((dots - weights) / np.sqrt(squared_norms.clip(min=1e-6)))


def _weigh_membership(labels: Labels, seconds: Floats) -> Floats:
    return encode_one_hot(labels) * seconds[:, None]


def _renumber_labels(labels: Labels) -> Labels:
    return np.unique(labels, return_inverse=True)[1]

"""The steps of GMM/BIC clustering: segmentation, training and merging."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from harness_engines.arrays import Floats, Labels
from harness_engines.gmm.frames import TiledFrames
from harness_engines.gmm.mixture import (
    Gmm,
    compute_log_likelihoods,
    fit_gmm,
    fit_merged_gmm,
    initialize_gmm,
    split_heaviest_gaussian,
)
from harness_engines.gmm.viterbi import ScoreMatrix, decode_viterbi

type ClusterPair = tuple[int, int]


@dataclass(frozen=True, order=True)
class MergeCandidate:
    """A possible merge of two clusters. Candidates are ordered by `delta_bic`.

    Attributes
    ----------
    delta_bic : float
        Increase in the log-likelihood of the two clusters' frames, in nats.
    pair : tuple of int
        Indices of the two clusters.
    gmm : Gmm
        The model of the merged cluster.
    """

    delta_bic: float
    pair: ClusterPair
    gmm: Gmm = field(compare=False)


class ClusterModels:
    """One GMM per cluster, initialized with one Gaussian on each of `k` equal chunks of frames.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
        Standardized features.
    k : int
        Initial number of clusters.
    em_iterations : int
        Number of EM iterations each time a GMM is trained.

    Attributes
    ----------
    gmms : list of Gmm
    scores : ndarray of shape (n_clusters, n_frames)
        Log-likelihood of every frame under each GMM. It is computed once after each training,
        and reused by the shortlist, the BIC test and the next segmentation.
    """

    def __init__(self, features: Floats, k: int, em_iterations: int) -> None:
        self._features = features
        self._em_iterations = em_iterations
        self._all_frames = TiledFrames.from_features(features)
        self.gmms = [initialize_gmm(chunk, 1) for chunk in np.array_split(features, k)]
        self.scores = compute_log_likelihoods(self.gmms, self._all_frames)

    def __len__(self) -> int:
        return len(self.gmms)

    def split_gaussians(self) -> None:
        """Add one Gaussian to each GMM. Call `retrain_gmms` next."""
        self.gmms = [split_heaviest_gaussian(gmm) for gmm in self.gmms]

    def retrain_gmms(self, labels: Labels) -> None:
        """Continue training each GMM on the frames with its label; drop clusters with none."""
        turn_starts = np.flatnonzero(np.diff(labels, prepend=-1))
        used_labels, turn_clusters = np.unique(labels[turn_starts], return_inverse=True)
        self._cluster_frames = [
            TiledFrames.from_features(self._features, np.flatnonzero(labels == label))
            for label in used_labels
        ]
        self.gmms = [
            fit_gmm(self.gmms[label], frames, self._em_iterations)
            for label, frames in zip(used_labels, self._cluster_frames, strict=True)
        ]
        self.scores = compute_log_likelihoods(self.gmms, self._all_frames)
        # Element [i, j] is the log-likelihood of cluster i's frames under cluster j's GMM.
        self._cross_scores = np.zeros((len(used_labels), len(used_labels)))
        turn_scores = np.add.reduceat(self.scores, turn_starts, axis=1).T
        np.add.at(self._cross_scores, turn_clusters, turn_scores)

    def find_closest_pairs(self, count: int | Literal["all"]) -> list[ClusterPair]:
        """Return the `count` pairs that lose the least likelihood per frame by swapping GMMs."""
        frame_counts = np.array([[frames.frame_count] for frames in self._cluster_frames])
        losses = (self._cross_scores.diagonal()[:, None] - self._cross_scores) / frame_counts
        pairs = np.column_stack(np.triu_indices(len(self), 1))
        order = np.argsort((losses + losses.T)[*pairs.T], kind="stable")
        if count != "all":
            order = order[:count]
        return [(i, j) for i, j in pairs[order].tolist()]

    def evaluate_merge(self, pair: ClusterPair) -> MergeCandidate:
        """Run the BIC test. The merged GMM keeps every Gaussian, so the penalty terms cancel."""
        i, j = pair
        merged_gmm, merged_score = fit_merged_gmm(
            [self.gmms[i], self.gmms[j]],
            [self._cluster_frames[i], self._cluster_frames[j]],
            self._em_iterations,
        )
        delta_bic = merged_score - self._cross_scores[i, i] - self._cross_scores[j, j]
        return MergeCandidate(delta_bic, pair, merged_gmm)

    def apply_merge(self, merge: MergeCandidate) -> None:
        """Replace two GMMs with the merged one. Call `retrain_gmms` next."""
        i, j = merge.pair
        self.gmms[i] = merge.gmm
        self.scores[i] = compute_log_likelihoods([merge.gmm], self._all_frames)
        # Remove cluster j by overwriting it with the last one, which copies only one row.
        self.gmms[j], self.scores[j] = self.gmms[-1], self.scores[-1]
        self.gmms, self.scores = self.gmms[:-1], self.scores[:-1]


def segment_frames(scores: ScoreMatrix, min_frames: int, min_clusters: int) -> Labels:
    """Label the frames by Viterbi decoding, using at least `min_clusters` clusters.

    Parameters
    ----------
    scores : ScoreMatrix of shape (n_clusters, n_frames)
        Log-likelihoods.
    min_frames : int
        Minimum turn duration in frames.
    min_clusters : int
        While fewer clusters are used, an unused one receives the window of the largest cluster's
        frames on which it scores best relative to that cluster.

    Returns
    -------
    ndarray of shape (n_frames,)
        Cluster index of each frame.
    """
    labels = decode_viterbi(scores, min_frames)
    while True:
        cluster_sizes = np.bincount(labels, minlength=scores.shape[0])
        if np.count_nonzero(cluster_sizes) >= min_clusters:
            return labels
        largest_cluster = int(cluster_sizes.argmax())
        frames = np.flatnonzero(labels == largest_cluster)
        width = max(1, min(min_frames, len(frames) // 2))
        largest_scores = _read_cluster_scores(scores, largest_cluster)[frames]
        windows = []
        for cluster in np.flatnonzero(cluster_sizes == 0).tolist():
            frame_gains = _read_cluster_scores(scores, cluster)[frames] - largest_scores
            cumulative_gains = np.cumsum(frame_gains, dtype=float)
            window_gains = cumulative_gains[width:] - cumulative_gains[:-width]
            windows.append((window_gains.max(), window_gains.argmax() + 1, cluster))
        _, start, cluster = max(windows, key=lambda window: window[0])
        labels[frames[start : start + width]] = cluster


def _read_cluster_scores(scores: ScoreMatrix, cluster: int) -> Floats:
    return scores[cluster : cluster + 1, :].ravel()

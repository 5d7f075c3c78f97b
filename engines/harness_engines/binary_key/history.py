"""The merge history, and its conversion to hypotheses by a stopping criterion or the ILP."""

import copy
import math
from dataclasses import dataclass, field

import numpy as np

from harness_engines.arrays import FRAME_RATE, Floats, Indices, Labels
from harness_engines.binary_key.agglomerate import find_partition_of_size
from harness_engines.binary_key.ilp import GlobalClustering
from harness_engines.binary_key.parameters import BinaryKey, Ilp, IlpWithRule, Postprocessing
from harness_engines.binary_key.segments import Segments, compact_labels, count_clusters
from harness_engines.binary_key.stopping import STOPPING_CRITERIA
from harness_engines.excerpt import Excerpt
from harness_engines.gmm.resegment import resegment_frames
from harness_engines.hypothesis import Hypothesis

RESEGMENTATION_MIN_FRAMES = 30  # minimum turn duration
RESEGMENTATION_SWITCH_COST = 150  # penalty in nats for a speaker change that is not at a pause


@dataclass(frozen=True, eq=False)
class MergeHistory:
    """The partitions of one agglomeration, shared by every stopping criterion, oracle and θ.

    It implements `harness_engines.method.History`.

    Attributes
    ----------
    excerpt : Excerpt
    features : ndarray of shape (n_speech_frames, n_features)
        Standardized features.
    segment_lengths : ndarray of shape (n_segments,)
        Number of frames in each segment.
    segments : Segments
    partitions : list of ndarray of shape (n_segments,)
        Segment labels of each iteration.
    k : int
        Number of initial clusters.
    oracle_iteration : int
        The iteration that an oracle selected with `choosing`.
    """

    excerpt: Excerpt
    features: Floats
    segment_lengths: Indices
    segments: Segments
    partitions: list[Labels]
    k: int
    oracle_iteration: int = 0
    _ilp_cache: dict[int, GlobalClustering] = field(default_factory=dict)
    _hypothesis_cache: dict[tuple[bytes, int, bool], Hypothesis] = field(default_factory=dict)

    def candidates(self) -> list[Hypothesis]:
        """Return the hypothesis of each iteration, without resegmentation."""
        return [self._build_hypothesis(labels) for labels in self.partitions]

    def choosing(self, index: int) -> MergeHistory:
        """Return a copy with `oracle_iteration` set to `index`. The caches are shared."""
        return copy.replace(self, oracle_iteration=index)

    def get_oracle_hypothesis(self) -> Hypothesis:
        """Return the hypothesis of `oracle_iteration`."""
        return self._build_hypothesis(self.partitions[self.oracle_iteration])

    def apply_stopping_criterion(self, parameters: BinaryKey) -> Hypothesis:
        """Return the hypothesis that `parameters.speakers` or else `parameters.stop` selects."""
        if parameters.speakers:
            labels = find_partition_of_size(self.segments, self.partitions, parameters.speakers)
        else:
            labels = STOPPING_CRITERIA[parameters.stop](self.segments, self.partitions)
        return self._postprocess_partition(labels, parameters)

    def select_ilp_iteration(self, parameters: IlpWithRule) -> int:
        """Return the first iteration with at most `input_factor` × √(speech seconds) clusters.

        If it has fewer clusters than `parameters.speakers`, return the last one that has enough.
        """
        speech_seconds = len(self.features) / FRAME_RATE
        max_clusters = max(1, round(parameters.input_factor * math.sqrt(speech_seconds)))
        min_clusters = parameters.speakers or 1
        cluster_counts = [count_clusters(labels) for labels in self.partitions]  # decreasing
        first_small_enough = sum(count > max_clusters for count in cluster_counts)
        last_large_enough = sum(count >= min_clusters for count in cluster_counts) - 1
        return max(0, min(first_small_enough, last_large_enough))

    def cluster_globally(self, iteration: int, parameters: Ilp) -> Hypothesis:
        """Merge the clusters of `iteration` by the ILP of the paper's Section 3."""
        labels, speaker_count = self.partitions[iteration], parameters.speakers
        if speaker_count and speaker_count >= count_clusters(labels):  # nothing to merge
            labels = find_partition_of_size(self.segments, self.partitions, speaker_count)
            return self._postprocess_partition(labels, parameters)
        ilp = self._get_ilp(iteration)
        if speaker_count:
            centers = ilp.solve_for_count(speaker_count)
        else:
            centers = ilp.solve_for_threshold(parameters.theta)
        return self._postprocess_partition(compact_labels(centers)[labels], parameters)

    def _get_ilp(self, iteration: int) -> GlobalClustering:
        if iteration not in self._ilp_cache:
            similarity = self.segments.compute_cluster_similarity(self.partitions[iteration])
            upper_distances = np.triu(np.maximum(1 - similarity.astype(np.float64), 0), 1)
            self._ilp_cache[iteration] = GlobalClustering(upper_distances + upper_distances.T)
        return self._ilp_cache[iteration]

    def _postprocess_partition(self, labels: Labels, parameters: Postprocessing) -> Hypothesis:
        gaussian_count = parameters.resegment_gaussians if parameters.resegment else 0
        keep_all_clusters = parameters.speakers is not None
        return self._build_hypothesis(labels, gaussian_count, keep_all_clusters)

    def _build_hypothesis(
        self, labels: Labels, gaussian_count: int = 0, keep_all_clusters: bool = False
    ) -> Hypothesis:
        """Convert a partition to turns, with resegmentation unless `gaussian_count` is 0.

        With `keep_all_clusters`, a resegmentation that loses a cluster is discarded. The result
        is cached, because many values of θ give the same partition.
        """
        key = labels.tobytes(), gaussian_count, keep_all_clusters
        if key not in self._hypothesis_cache:
            frame_labels = labels.repeat(self.segment_lengths)[: len(self.excerpt.frames)]
            if gaussian_count and count_clusters(labels) > 1:
                refined_labels = self._resegment_frames(frame_labels, gaussian_count)
                remaining_count = np.count_nonzero(np.bincount(refined_labels))
                if not keep_all_clusters or remaining_count == count_clusters(labels):
                    frame_labels = refined_labels
            self._hypothesis_cache[key] = self.excerpt.hypothesis(frame_labels, k=self.k)
        return self._hypothesis_cache[key]

    def _resegment_frames(self, frame_labels: Labels, gaussian_count: int) -> Labels:
        is_contiguous = np.diff(self.excerpt.frames, prepend=0) == 1
        return resegment_frames(
            self.features,
            frame_labels,
            max_gaussians=gaussian_count,
            min_frames=RESEGMENTATION_MIN_FRAMES,
            switch_cost=np.float32(RESEGMENTATION_SWITCH_COST) * is_contiguous,
        )

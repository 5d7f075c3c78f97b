"""Speech segments, the units that binary-key clustering assigns to speakers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Indices, Labels
from harness_engines.binary_key.keys import (
    Counts,
    Representation,
    count_hits_by_window,
    sum_counts_by_label,
)


@dataclass(frozen=True, eq=False)
class Segments:
    """Consecutive speech segments. A partition is an array with a label from 0 for each segment.

    Attributes
    ----------
    representation : Representation
        Converts counts to vectors and compares them.
    vectors : ndarray of shape (n_segments, vector_size)
        Vector of each segment, including its context.
    counts : ndarray of shape (n_segments, kbm_size)
        Hit counts of each segment, excluding its context, so that a cluster's counts are the sum
        of its segments' counts.
    """

    representation: Representation
    vectors: NDArray[Any]
    counts: Counts

    @classmethod
    def from_top_gaussians(
        cls,
        top_gaussians: NDArray[np.int16],
        bounds: SegmentBounds,
        kbm_size: int,
        representation: Representation,
    ) -> Self:
        """Count and encode the `top_gaussians`, of shape (n_ranks, n_frames), of each segment."""
        vectors = representation.encode_counts(
            count_hits_by_window(
                top_gaussians, bounds.context_starts, bounds.context_stops, kbm_size
            )
        )
        counts = count_hits_by_window(top_gaussians, bounds.edges[:-1], bounds.edges[1:], kbm_size)
        return cls(representation, vectors, counts)

    def __len__(self) -> int:
        return len(self.counts)

    def sum_cluster_counts(self, labels: Labels) -> Counts:
        """Return the hit counts of each cluster, of shape (n_clusters, kbm_size)."""
        return sum_counts_by_label(self.counts, labels, count_clusters(labels))

    def encode_clusters(self, labels: Labels) -> NDArray[Any]:
        """Return the vector of each cluster, of shape (n_clusters, vector_size)."""
        return self.representation.encode_counts(self.sum_cluster_counts(labels))

    def compute_cluster_similarity(self, labels: Labels) -> Floats:
        """Return the similarities between clusters, of shape (n_clusters, n_clusters)."""
        vectors = self.encode_clusters(labels)
        return self.representation.compute_similarity(vectors, vectors)

    def compute_affinity(self, cluster_counts: Counts) -> Floats:
        """Return each cluster's similarity to each segment, of shape (n_clusters, n_segments)."""
        cluster_vectors = self.representation.encode_counts(cluster_counts)
        return self.representation.compute_similarity(cluster_vectors, self.vectors)


@dataclass(frozen=True, eq=False)
class SegmentBounds:
    """Segment boundaries, as indices into the concatenated speech frames.

    Attributes
    ----------
    edges : ndarray of shape (n_segments + 1,)
        Segment i covers `edges[i]` to `edges[i + 1]`.
    context_starts, context_stops : ndarray of shape (n_segments,)
        Bounds of each segment including its context.
    """

    edges: Indices
    context_starts: Indices
    context_stops: Indices


def split_speech(frames: Indices, segment_frames: int, context_frames: int) -> SegmentBounds:
    """Split each speech region into equal segments.

    Neither a segment nor its context crosses a pause, because speakers often change there.

    Parameters
    ----------
    frames : ndarray of shape (n_speech_frames,)
        Index in the recording of each speech frame.
    segment_frames : int
        Target number of frames per segment.
    context_frames : int
        Maximum number of context frames on each side of a segment.

    Returns
    -------
    SegmentBounds
    """
    region_edges = np.concatenate([[0], np.flatnonzero(np.diff(frames) > 1) + 1, [len(frames)]])
    segment_counts = np.maximum(1, (np.diff(region_edges) + segment_frames // 2) // segment_frames)
    segment_offsets = np.append(0, segment_counts.cumsum())
    exact_edges = np.interp(np.arange(segment_offsets[-1] + 1), segment_offsets, region_edges)
    edges = exact_edges.round().astype(np.int64)
    return SegmentBounds(
        edges,
        np.maximum(edges[:-1] - context_frames, region_edges[:-1].repeat(segment_counts)),
        np.minimum(edges[1:] + context_frames, region_edges[1:].repeat(segment_counts)),
    )


def count_clusters(labels: Labels) -> int:
    """Return the number of clusters of a partition that has no unused label."""
    return int(labels.max()) + 1


def compact_labels(labels: Labels) -> Labels:
    """Renumber a partition in order, so that it has no unused label."""
    return (np.cumsum(np.bincount(labels) > 0) - 1)[labels]

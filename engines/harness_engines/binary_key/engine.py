"""Binary-key agglomerative clustering, as in Section 2 of Delgado et al. (2014)."""

import numpy as np

from harness_engines.arrays import FRAME_RATE, Floats, Indices
from harness_engines.binary_key.agglomerate import agglomerate_segments
from harness_engines.binary_key.history import MergeHistory
from harness_engines.binary_key.kbm import assign_blocks, find_top_gaussians, train_kbm
from harness_engines.binary_key.keys import (
    BinaryKeys,
    CumulativeVectors,
    Representation,
    count_hits_by_label,
)
from harness_engines.binary_key.parameters import Agglomeration
from harness_engines.binary_key.segments import Segments, compact_labels, split_speech
from harness_engines.excerpt import Excerpt
from harness_engines.gmm.frames import standardize_features
from harness_engines.mfcc import Mfcc


def compute_merge_history(excerpt: Excerpt, parameters: Agglomeration) -> MergeHistory:
    """Cluster the speech of an excerpt from k clusters down to one.

    Parameters
    ----------
    excerpt : Excerpt
    parameters : Agglomeration

    Returns
    -------
    MergeHistory
        The partition of every iteration, for a stopping criterion or the ILP to select from.
    """
    frames, features = _read_speech_features(excerpt, parameters.mfccs)

    # 1. Train the binary key background model (KBM) on the excerpt itself.
    kbm = train_kbm(
        features,
        size=parameters.kbm_size,
        pool_size=parameters.pool_size,
        window_frames=_convert_to_frames(parameters.pool_window),
    )

    # 2. Represent each segment by the Gaussians that are most often the best for its frames.
    top_gaussians = find_top_gaussians(features, kbm, parameters.top_gaussians)
    bounds = split_speech(
        frames,
        _convert_to_frames(parameters.segment_length),
        _convert_to_frames(parameters.segment_context),
    )
    representation = _create_representation(parameters)
    segments = Segments.from_top_gaussians(top_gaussians, bounds, len(kbm), representation)

    # 3. Initialize k clusters from the first k Gaussians of the KBM.
    seeds = kbm[: parameters.k]
    initial_labels = assign_blocks(features, seeds, _convert_to_frames(parameters.start_block))
    initial_counts = count_hits_by_label(top_gaussians, compact_labels(initial_labels), len(kbm))

    # 4. Reassign the segments and merge the closest two clusters, until one remains.
    partitions = agglomerate_segments(segments, initial_counts)
    return MergeHistory(excerpt, features, np.diff(bounds.edges), segments, partitions, len(seeds))


def _read_speech_features(excerpt: Excerpt, coefficient_count: int) -> tuple[Indices, Floats]:
    """Return the indices and standardized MFCCs of the speech frames."""
    if not len(excerpt.frames):  # a single zero frame yields one cluster
        return np.zeros(1, np.int64), np.zeros((1, coefficient_count), np.float32)
    spec = Mfcc(coefficient_count, bands=max(Mfcc.bands, coefficient_count + 1))
    return excerpt.frames, standardize_features(excerpt.features(spec))


def _create_representation(parameters: Agglomeration) -> Representation:
    if parameters.similarity == "cosine":
        return CumulativeVectors()
    return BinaryKeys(parameters.key_share)


def _convert_to_frames(seconds: float) -> int:
    return round(seconds * FRAME_RATE)

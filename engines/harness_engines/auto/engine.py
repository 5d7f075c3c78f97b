"""The top level of `auto`: from the features of speech frames to a speaker label per frame."""

from collections.abc import Callable

import numpy as np

from harness_engines.arrays import FRAME_RATE, Floats, Indices, Labels
from harness_engines.auto.blocks import Blocks, FrameGrid
from harness_engines.auto.embedding import FRAMES_PER_BLOCK
from harness_engines.auto.merging import build_hierarchy, load_weights, select_level
from harness_engines.auto.parameters import SpeakerCount
from harness_engines.auto.partition import (
    Partition,
    compute_centroid_scores,
    decode_blocks,
    decode_frames,
    encode_one_hot,
    refine_partition,
)
from harness_engines.auto.sections import split_into_sections
from harness_engines.clustering.sampling import sample_indices_evenly

# With fewer frames, a second speaker cannot be distinguished from a change of phonetic content.
MIN_FRAMES_TO_COUNT_SPEAKERS = 300
MIN_FEATURE_RANGE = 1e-3  # below it the signal is constant, and only rounding errors vary
FINAL_REALIGNMENT_PASSES = 2
SAMPLE_RUN_FRAMES = 5 * FRAME_RATE  # long enough to keep the timing of turns
MAX_SAMPLE_RUNS = 12  # per speaker and section


def cluster_speech(
    read_features: Callable[[slice], Floats],
    frame_indices: Indices,
    allowed_counts: range,
    initial_labels: Labels | None = None,
) -> Labels:
    """Assign a speaker to each speech frame of a recording of any length.

    Parameters
    ----------
    read_features : callable
        Returns the `MfccWithLevel` features of a slice of the speech frames, as (n, 36).
    frame_indices : ndarray of shape (n_frames,)
        Position of each speech frame in the recording, which reveals the pauses.
    allowed_counts : range
        The permitted numbers of speakers.
    initial_labels : ndarray of shape (n_frames,), optional
        Clusters to merge, instead of an over-clustering of the speech.

    Returns
    -------
    ndarray of shape (n_frames,)
        Speaker label of each frame.
    """
    sections = split_into_sections(len(frame_indices))
    if len(sections) == 1:
        features = read_features(sections[0])
        return _cluster_section(features, frame_indices, allowed_counts, initial_labels)

    # 1. Diarize each section, and sample each of its speakers. A brief one is kept in full.
    any_count = SpeakerCount().allowed_counts
    sample_rows, sample_features, local_speakers = [], [], []
    for section in sections:
        features = read_features(section)
        labels = None if initial_labels is None else initial_labels[section]
        labels = _cluster_section(features, frame_indices[section], any_count, labels)
        rows = _sample_speakers(labels)
        sample_rows.append(section.start + rows)
        sample_features.append(features[rows])
        local_speakers.append(section.start + labels[rows])  # distinct between sections

    # 2. Merge these speakers. The samples keep their pauses, and gain none at the joins.
    rows = np.concatenate(sample_rows)
    sample_frame_indices = np.diff(frame_indices, prepend=frame_indices[0] - 1)[rows].cumsum()
    features = np.concatenate(sample_features)
    sample_labels = np.full(len(frame_indices), -1)
    sample_labels[rows] = cluster_speech(
        features.__getitem__, sample_frame_indices, allowed_counts, np.concatenate(local_speakers)
    )

    # 3. Extend these labels to the rest of each section.
    keep_speakers = allowed_counts.start > 1
    section_labels = [
        _extend_labels(read_features(part), frame_indices[part], sample_labels[part], keep_speakers)
        for part in sections
    ]
    return np.concatenate(section_labels)


def _cluster_section(
    features: Floats, frame_indices: Indices, allowed_counts: range, initial_labels: Labels | None
) -> Labels:
    if not can_separate_speakers(features, allowed_counts, MIN_FRAMES_TO_COUNT_SPEAKERS):
        return np.zeros(len(features), np.int64)

    # 1. Embed each block of 0.25 s.
    grid = FrameGrid.from_frame_indices(frame_indices)
    blocks = Blocks.from_features(features, grid)

    # 2. Over-cluster, then merge one pair of clusters at a time.
    weights = load_weights()
    if initial_labels is not None:
        initial_labels = initial_labels[grid.center_frames]
    hierarchy = build_hierarchy(blocks, weights, allowed_counts.start, initial_labels)

    # 3. Select the level of the hierarchy, which determines the number of speakers.
    labels = select_level(hierarchy, weights.stopping, allowed_counts).labels

    # 4. Realign: first by block, then by frame.
    return realign_frames(blocks, grid, labels, min(allowed_counts.start, int(labels.max()) + 1))


def realign_frames(blocks: Blocks, grid: FrameGrid, labels: Labels, min_clusters: int) -> Labels:
    """Refine one label per block to one per frame, keeping at least `min_clusters` clusters."""
    partition = refine_partition(blocks, labels, FINAL_REALIGNMENT_PASSES, min_clusters)
    return decode_frames(grid, partition.scores, partition.labels)


def can_separate_speakers(features: Floats, allowed_counts: range, min_frames: int) -> bool:
    """Return whether more than one speaker is allowed, and the speech can show it.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
        Features of the speech frames.
    allowed_counts : range
        The permitted numbers of speakers.
    min_frames : int
        The number of frames needed to decide between one speaker and several.
    """
    if allowed_counts[-1] == 1:
        return False
    if allowed_counts.start > 1:
        return len(features) >= 2 * FRAMES_PER_BLOCK
    if len(features) < min_frames:
        return False
    low, high = np.percentile(features[:, 0], [5, 95])
    return bool(high - low > MIN_FEATURE_RANGE)


def _sample_speakers(labels: Labels) -> Indices:
    """Select evenly spaced runs of each speaker's frames, in all at most half of a section."""
    speakers = np.unique(labels)
    max_frames = min(len(labels) // (2 * len(speakers)), MAX_SAMPLE_RUNS * SAMPLE_RUN_FRAMES)
    run_frames = min(max_frames, SAMPLE_RUN_FRAMES)
    samples = []
    for speaker in speakers:
        rows = np.flatnonzero(labels == speaker)
        run_indices = np.arange(len(rows)) // run_frames
        sampled_runs = sample_indices_evenly(int(run_indices[-1]) + 1, max_frames // run_frames)
        samples.append(rows[np.isin(run_indices, sampled_runs)])
    return np.sort(np.concatenate(samples))


def _extend_labels(
    features: Floats, frame_indices: Indices, sample_labels: Labels, keep_speakers: bool
) -> Labels:
    """Label all frames of a section from `sample_labels`, which is -1 outside the samples.

    Unless `keep_speakers` is set, realignment may remove a speaker from the section.
    """
    grid = FrameGrid.from_frame_indices(frame_indices)
    blocks = Blocks.from_features(features, grid)
    block_labels = sample_labels[grid.center_frames]
    sample_blocks = np.flatnonzero(block_labels >= 0)
    speakers, local_labels = np.unique(block_labels[sample_blocks], return_inverse=True)

    scores = compute_centroid_scores(blocks, sample_blocks, encode_one_hot(local_labels))
    labels = decode_blocks(blocks, scores)
    labels[sample_blocks] = local_labels
    partition = Partition(blocks, labels)
    if not keep_speakers:
        present, labels = np.unique(decode_blocks(blocks, partition.scores), return_inverse=True)
        speakers, partition = speakers[present], Partition(blocks, labels)
    return speakers[decode_frames(grid, partition.scores, partition.labels)]

"""The top level of `neural`: embed a few windows, cluster them, and label the rest from them."""

import hashlib
import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from harness_engines.arrays import FRAME_RATE, Floats, Indices, Labels, Spans
from harness_engines.auto.blocks import Blocks, FrameGrid
from harness_engines.auto.embedding import normalize_rows
from harness_engines.auto.features import LEVEL_COLUMN
from harness_engines.auto.merging import Level, select_level
from harness_engines.auto.overlap import mark_overlapped_times
from harness_engines.auto.parameters import MAX_SPEAKERS, SpeakerCount
from harness_engines.auto.partition import (
    Partition,
    compute_centroid_scores,
    compute_initial_cluster_count,
    decode_blocks,
    decode_frames,
    encode_one_hot,
)
from harness_engines.clustering.sampling import sample_indices_evenly
from harness_engines.excerpt import Excerpt
from harness_engines.neural.clustering import (
    EmbeddedWindows,
    SpeakerModels,
    build_hierarchy,
    compute_reliability,
    load_stopping_weights,
)
from harness_engines.neural.embedder import Embedder
from harness_engines.neural.filter_bank import detect_narrowband
from harness_engines.neural.selection import (
    compute_budget_seconds,
    select_seed_windows,
    select_uncertain_windows,
)
from harness_engines.neural.windows import Windows, center_windows

STAGE_VERSION = 1  # of the filter bank and its normalization
MIN_INITIAL_CLUSTERS = 8
BANDWIDTH_WINDOW_COUNT = 12
NEW_SPEAKER_SIMILARITY = 0.5  # a window further from every speaker may be a new one
MIN_NEW_SPEAKER_SECONDS = 1.0
EMBEDDING_SCORE_WEIGHT = 0.3  # of the network's cosine, added to a block's acoustic score
REALIGNMENT_PASSES = 2
QUIET_LEVEL = -9.0  # log energy of the loudest frames, in speech that peaks at about -43 dBFS
TYPICAL_LEVEL = -1.0
MAX_GAIN_EXPONENT = 16


@dataclass(frozen=True, eq=False)
class EmbeddedSection:
    """Up to 20 minutes of speech, of which some windows are embedded.

    Attributes
    ----------
    grid, blocks, windows
        The speech, divided into blocks of 0.25 s and windows of up to 2 s.
    seeds : EmbeddedWindows
        The windows that are clustered to find the speakers.
    probes : EmbeddedWindows
        Further windows, which are only assigned to those speakers.
    is_narrowband : bool
        Whether the audio has telephone bandwidth.
    gain : float
        The factor applied to the samples before they are embedded.
    """

    grid: FrameGrid
    blocks: Blocks
    windows: Windows
    seeds: EmbeddedWindows
    probes: EmbeddedWindows
    is_narrowband: bool
    gain: float

    @classmethod
    def from_excerpt(
        cls, excerpt: Excerpt, section: slice, features: Floats, embedder: Embedder, budget: float
    ) -> Self:
        """Spend the embedding budget on one section of an excerpt.

        Parameters
        ----------
        excerpt : Excerpt
            The audio and its speech, of at least one frame.
        section : slice
            The section's speech frames.
        features : ndarray of shape (n_frames, 36)
            Their `MfccWithLevel` features.
        embedder : Embedder
            The network.
        budget : float
            Seconds to embed, relative to the default.
        """
        # 1. Cut the speech into windows by its acoustic features.
        frames = excerpt.frames[section]
        grid = FrameGrid.from_frame_indices(frames)
        blocks = Blocks.from_features(features, grid)
        windows = Windows.from_blocks(blocks)
        acoustic_embeddings = normalize_rows(windows.sum_blocks(blocks.embeddings))
        first_frames = grid.block_starts[windows.block_bounds[:-1]]
        last_frames = np.append(first_frames[1:], len(features)) - 1
        frame_bounds = frames[np.column_stack([first_frames, last_frames])] + [0, 1]
        gain = _compute_gain(features)
        embedder = embedder.apply_gain(gain)

        def embed_windows(indices: Indices) -> EmbeddedWindows:
            embeddings = embed_frames(excerpt, embedder, frame_bounds[indices])
            seconds = windows.seconds[indices]
            return EmbeddedWindows(indices, seconds, embeddings, acoustic_embeddings[indices])

        # 2. Embed typical windows of every acoustic cluster.
        center_frames = frames[np.median(grid.block_frames, axis=1).astype(np.int64)]
        block_times = (center_frames + 0.5) / FRAME_RATE
        is_overlapped = mark_overlapped_times(block_times, excerpt.overlap)
        seeds = embed_windows(select_seed_windows(blocks, windows, is_overlapped, budget))
        sampled_windows = sample_indices_evenly(len(windows), BANDWIDTH_WINDOW_COUNT)
        is_narrowband = detect_narrowband(excerpt.source, frame_bounds[sampled_windows])
        no_probes = seeds[np.arange(0)]
        blocks = replace(blocks, frames=blocks.frames[:, :0].copy())  # halves the memory kept
        speech = cls(grid, blocks, windows, seeds, no_probes, is_narrowband, gain)
        if len(seeds) == len(windows):
            return speech

        # 3. Diarize with these, and embed the windows whose speaker remains uncertain.
        speakers = find_speakers([speech], SpeakerCount().allowed_counts)
        _, scores = speech.label_blocks(speakers)
        remaining_seconds = compute_budget_seconds(blocks, budget) - float(seeds.seconds.sum())
        indices = select_uncertain_windows(windows, scores, seeds.indices, remaining_seconds)
        if not len(indices):
            return speech
        probes = embed_windows(indices)

        # 4. A window that resembles no speaker becomes a seed.
        similarities = speakers.score_embeddings(probes.embeddings).max(axis=1)
        is_new = similarities < NEW_SPEAKER_SIMILARITY * compute_reliability(probes.seconds)
        is_new &= probes.seconds >= MIN_NEW_SPEAKER_SECONDS
        seeds += probes[np.flatnonzero(is_new)]
        return replace(speech, seeds=seeds, probes=probes[np.flatnonzero(~is_new)])

    def label_blocks(self, speakers: SpeakerModels) -> tuple[Labels, Floats]:
        """Extend the seeds' speakers to all blocks, by Viterbi decoding of both kinds of score.

        Returns
        -------
        labels : ndarray of shape (n_blocks,)
            Speaker of each block. Every speaker occurs.
        scores : ndarray of shape (n_blocks, n_speakers)
            The scores from which the labels were decoded.
        """
        embedded_indices = np.concatenate([self.seeds.indices, self.probes.indices])
        window_scores = [
            speakers.score_members(),
            speakers.score_embeddings(self.probes.embeddings),
        ]
        embedding_scores = EMBEDDING_SCORE_WEIGHT * self.windows.repeat_for_blocks(
            embedded_indices, np.concatenate(window_scores)
        )
        membership = self.windows.repeat_for_blocks(
            self.seeds.indices, encode_one_hot(speakers.labels)
        )
        seed_blocks = np.flatnonzero(membership.any(axis=1))
        seed_labels = membership[seed_blocks].argmax(axis=1)

        def decode_keeping_speakers(scores: Floats) -> Labels:
            labels = decode_blocks(self.blocks, scores)
            if len(np.unique(labels)) < membership.shape[1]:
                labels[seed_blocks] = seed_labels
            return labels

        scores = compute_centroid_scores(self.blocks, seed_blocks, membership[seed_blocks])
        scores += embedding_scores
        for _ in range(REALIGNMENT_PASSES):
            partition = Partition(self.blocks, decode_keeping_speakers(scores))
            scores = partition.scores + embedding_scores
        return decode_keeping_speakers(scores), scores


def cluster_seeds(sections: Sequence[EmbeddedSection], min_clusters: int = 1) -> list[Level]:
    """Cluster the seeds of all sections, from too many clusters down to `min_clusters`."""
    speech_seconds = sum(section.blocks.seconds for section in sections)
    max_clusters = compute_initial_cluster_count(speech_seconds, min_clusters)
    max_clusters = min(max(max_clusters, MIN_INITIAL_CLUSTERS), MAX_SPEAKERS)
    is_narrowband = all(section.is_narrowband for section in sections)
    seeds = _join_seeds(sections)
    return build_hierarchy(seeds, max_clusters, min_clusters, is_narrowband=is_narrowband)


def find_speakers(sections: Sequence[EmbeddedSection], allowed_counts: range) -> SpeakerModels:
    """Cluster the seeds of all sections into the most likely of the `allowed_counts`."""
    hierarchy = cluster_seeds(sections, allowed_counts.start)
    level = select_level(hierarchy, load_stopping_weights(), allowed_counts)
    return SpeakerModels(_join_seeds(sections), level.labels)


def label_frames(sections: Sequence[EmbeddedSection], seed_labels: Labels) -> Labels:
    """Extend the speakers of the seeds of all sections to all speech frames."""
    seed_bounds = np.cumsum([len(section.seeds) for section in sections])
    frame_labels = []
    for section, labels in zip(sections, np.split(seed_labels, seed_bounds[:-1]), strict=True):
        speakers, local_labels = np.unique(labels, return_inverse=True)
        block_labels, scores = section.label_blocks(SpeakerModels(section.seeds, local_labels))
        frame_labels.append(speakers[decode_frames(section.grid, scores, block_labels)])
    return np.concatenate(frame_labels)


def _join_seeds(sections: Sequence[EmbeddedSection]) -> EmbeddedWindows:
    if len(sections) == 1:
        return sections[0].seeds
    # Each section learns its own acoustic embeddings, so they cannot be compared.
    seeds = reduce(operator.add, (section.seeds for section in sections))
    return replace(seeds, acoustic_embeddings=np.zeros((len(seeds), 0), np.float32))


def _compute_gain(features: Floats) -> float:
    """Compute the power of two that raises very quiet speech to a typical level, or else 1.

    The filter bank has an absolute energy floor, near which all voices embed alike.
    """
    level = float(np.percentile(features[:, LEVEL_COLUMN], 95))
    if level >= QUIET_LEVEL:
        return 1.0
    return 2.0 ** min(round((TYPICAL_LEVEL - level) / math.log(4)), MAX_GAIN_EXPONENT)


def embed_frames(excerpt: Excerpt, embedder: Embedder, frame_bounds: Indices) -> Floats:
    """Embed (n, 2) start and stop frames as unit rows, through the source's stage cache."""
    frame_bounds = center_windows(frame_bounds)
    model_key = f"{embedder.model.sha256} {embedder.front_end}"
    bounds_digest = hashlib.sha256(frame_bounds.tobytes()).hexdigest()
    arrays = excerpt.source.read_stage(
        f"speaker embeddings {STAGE_VERSION} {model_key} {bounds_digest}",
        lambda: {"embeddings": embedder.embed_windows(excerpt.source, frame_bounds)},
    )
    return normalize_rows(arrays["embeddings"])


def score_spans(
    excerpt: Excerpt, embedder: Embedder, speakers: SpeakerModels, spans: Spans
) -> Floats:
    """Score (n, 2) start and end times against each speaker, as (n, n_speakers)."""
    frame_bounds = np.rint(spans * FRAME_RATE).astype(np.int64)
    return speakers.score_embeddings(embed_frames(excerpt, embedder, frame_bounds))

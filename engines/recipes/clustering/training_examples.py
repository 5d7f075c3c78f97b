"""Training examples: the decisions that an engine makes on an excerpt, and the error of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from excerpts import TrainingExcerpt
from numpy.typing import NDArray

from harness_engines.arrays import FRAME_RATE, Floats, Labels
from harness_engines.auto.blocks import Blocks, FrameGrid
from harness_engines.auto.embedding import FRAMES_PER_BLOCK
from harness_engines.auto.engine import realign_frames
from harness_engines.auto.features import FEATURES
from harness_engines.auto.merge_features import MergeFeatureExtractor, PairFeatures
from harness_engines.auto.merging import Level, build_hierarchy, load_weights
from harness_engines.auto.partition import Partition, encode_one_hot
from harness_engines.neural.clustering import load_stopping_weights
from harness_engines.neural.embedder import load_embedder
from harness_engines.neural.engine import EmbeddedSection, cluster_seeds, label_frames

type FloatArray = NDArray[np.float64]


@dataclass(frozen=True)
class Decision:
    """A set of options, of which a linear model selects one."""

    features: FloatArray  # (n_options, n_features), in the order of the weights file
    errors: FloatArray  # (n_options,): seconds of error, or 0 or 1 for a monologue


@dataclass(frozen=True)
class Example:
    """The decisions for one excerpt, by the key of their weights in the weights file."""

    category: str
    fold: str
    decisions: dict[str, list[Decision]]
    scored_seconds: float  # the denominator of the error rate; 1 for a monologue


def build_auto_example(training: TrainingExcerpt) -> Example:
    """Cluster with `auto`'s current weights, and score every level and candidate pair."""
    grid = FrameGrid.from_frame_indices(training.excerpt.frames)
    blocks = Blocks.from_features(training.excerpt.features(FEATURES), grid)
    weights = load_weights()
    hierarchy = build_hierarchy(blocks, weights)
    labelings = [realign_frames(blocks, grid, level.labels, 1) for level in hierarchy]
    stopping, scored_seconds = _build_level_decision(
        training, hierarchy, labelings, weights.stopping
    )

    # Beyond the best level every merge is wrong, so the choice of a pair is irrelevant.
    useful_levels = [] if training.is_monologue else hierarchy[: stopping.errors.argmin()]
    extractor = MergeFeatureExtractor(blocks)
    block_speakers = _encode_block_speakers(training, grid)
    pair_decisions = []
    for level in useful_levels:
        partition = Partition(blocks, level.labels)
        speaker_seconds = partition.membership.T @ block_speakers * FRAMES_PER_BLOCK / FRAME_RATE
        pair_features = extractor.compute_pair_features(partition)
        pair_decisions.append(_build_pair_decision(pair_features, speaker_seconds))
    decisions = {"pair_ranking": pair_decisions, "stopping": [stopping]}
    return Example(training.category, training.fold, decisions, scored_seconds)


def build_neural_example(training: TrainingExcerpt) -> Example:
    """Embed at the default budget with `neural`'s current weights, and score every level."""
    excerpt, features = training.excerpt, training.excerpt.features(FEATURES)
    sections = [EmbeddedSection.from_excerpt(excerpt, slice(None), features, load_embedder(), 1.0)]
    hierarchy = cluster_seeds(sections)
    labelings = [label_frames(sections, level.labels) for level in hierarchy]
    stopping, scored_seconds = _build_level_decision(
        training, hierarchy, labelings, load_stopping_weights()
    )
    return Example(training.category, training.fold, {"stopping": [stopping]}, scored_seconds)


def _build_level_decision(
    training: TrainingExcerpt,
    hierarchy: Sequence[Level],
    labelings: Sequence[Labels],
    weights: Mapping[str, float],
) -> tuple[Decision, float]:
    """Build the decision among the levels, and return it with the scored seconds."""
    features = [[level.merge_features.get(name, 0.0) for name in weights] for level in hierarchy]
    errors, scored_seconds = np.transpose([training.measure_error(item) for item in labelings])
    return Decision(np.cumsum(features, axis=0), errors), scored_seconds[0]


def _encode_block_speakers(training: TrainingExcerpt, grid: FrameGrid) -> Floats:
    """One-hot encode the reference speaker at each block's center, or zeros in overlap."""
    reference = training.reference
    centers = training.excerpt.times[grid.center_frames, None]
    in_turn = (reference.spans[:, 0] < centers) & (centers < reference.spans[:, 1])
    has_one_speaker = in_turn.sum(axis=1, keepdims=True) == 1
    return np.asarray((in_turn & has_one_speaker) @ encode_one_hot(reference.speakers))


def _build_pair_decision(pair_features: PairFeatures, speaker_seconds: FloatArray) -> Decision:
    """Build a decision among all pairs, whose error is the loss of cluster purity in seconds.

    `speaker_seconds` has shape (n_clusters, n_speakers).
    """
    rows, columns = np.triu_indices(len(speaker_seconds), 1)
    first, second = speaker_seconds[rows], speaker_seconds[columns]
    purity_losses = first.max(axis=1) + second.max(axis=1) - (first + second).max(axis=1)
    features = [pair_features[name][rows, columns] for name in load_weights().pair_ranking]
    return Decision(np.column_stack(features), purity_losses)

"""A reference and a hypothesis on one time grid, from which errors are located and classified."""

from typing import NamedTuple

import numpy as np

from harness.scoring.activity import (
    Activity,
    Booleans,
    TickTurns,
    convert_nearby_turns,
    expand_turns,
    match_entries,
)
from harness.scoring.assignment import Floats, Integers
from harness.scoring.compilation import jit_helper
from harness.scoring.kernels import derive_errors, select_turns
from harness.scoring.scorer import Scorer, copy_turn_arrays
from harness.scoring.time_grid import TICKS_PER_SECOND, convert_to_ticks, find_unique
from harness_datasets.spans import Spans, merge_spans, subtract_spans
from harness_datasets.turns import Turns


class ReferenceGrid(NamedTuple):
    """The part of an alignment that all hypotheses share.

    Attributes
    ----------
    turns
        The reference turns near the UEM, not clipped to it.
    uem_bounds, scored_bounds
        The bounds of the UEM, and of the regions that the protocol scores.
    points
        The grid of all these bounds, and of any split points.
    """

    turns: TickTurns
    uem_bounds: Floats
    scored_bounds: Floats
    points: Floats


class MappedHypothesis(NamedTuple):
    """The spans in seconds and the cluster of each turn, and each cluster's speaker, or -1."""

    spans: Spans
    clusters: Integers
    mapping: Integers


class Alignment(NamedTuple):
    """The active speakers of both annotations in each interval, under DER's speaker mapping.

    Attributes
    ----------
    points
        The grid in ticks, shape (n_intervals + 1,).
    reference, hypothesis
        The activity of each annotation.
    uem_ticks, scored_ticks
        The duration of each interval if it is in the UEM, or is scored, else 0.
    is_correct_speaker
        Whether the mapped cluster of each reference entry is active.
    is_correct_cluster
        Whether the mapped speaker of each hypothesis entry is active.
    error_counts
        The number of missed, false and confused speakers in each interval.
    """

    points: Floats
    reference: Activity
    hypothesis: Activity
    uem_ticks: Floats
    scored_ticks: Floats
    is_correct_speaker: Booleans
    is_correct_cluster: Booleans
    error_counts: tuple[Integers, Integers, Integers]


def build_reference_grid(
    reference: Turns, uem: Spans, scored_regions: Spans, margin: float = 0.0
) -> ReferenceGrid:
    """Build the grid of the turns within `margin` of `uem`. All arguments are in seconds."""
    turns = convert_nearby_turns(reference, uem, margin)
    uem_bounds = convert_to_ticks(subtract_spans(merge_spans(uem), merge_spans(reference.excluded)))
    scored_bounds = convert_to_ticks(scored_regions)
    points = np.unique(np.concatenate([turns.bounds, uem_bounds, scored_bounds]))
    return ReferenceGrid(turns, uem_bounds, scored_bounds, points)


def split_grid(grid: ReferenceGrid, split_points: Floats) -> ReferenceGrid:
    """Return `grid` with the additional `split_points`, which are in ticks."""
    return grid._replace(points=np.union1d(grid.points, split_points))


def map_hypothesis(scorer: Scorer, hypothesis: Turns) -> MappedHypothesis:
    """Map the clusters of `hypothesis` under the first protocol of `scorer`."""
    spans, clusters, _ = copy_turn_arrays(hypothesis)
    return MappedHypothesis(spans, clusters, scorer.find_speaker_indices(hypothesis))


@jit_helper
def align_hypothesis(grid: ReferenceGrid, mapped: MappedHypothesis) -> Alignment:
    """Refine the reference's `grid` with the hypothesis `mapped`, and count the errors."""
    start, end = np.inf, -np.inf
    if len(grid.uem_bounds):
        start, end = grid.uem_bounds[0] / TICKS_PER_SECOND, grid.uem_bounds[-1] / TICKS_PER_SECOND
    cluster_count = len(mapped.mapping)
    bounds, clusters = select_turns(mapped.spans, mapped.clusters, cluster_count, start, end)
    points, _ = find_unique(np.concatenate((grid.points, bounds)))
    reference = expand_turns(grid.turns, points)
    hypothesis = expand_turns(TickTurns(bounds, clusters, cluster_count), points)
    is_correct_speaker, is_correct_cluster = match_entries(
        reference, hypothesis.intervals, mapped.mapping[hypothesis.speakers]
    )
    correct_intervals = reference.intervals[is_correct_speaker]
    correct_counts = np.bincount(correct_intervals, minlength=len(reference.counts))
    detected_counts = np.minimum(reference.counts, hypothesis.counts)
    return Alignment(
        points,
        reference,
        hypothesis,
        measure_intervals(points, grid.uem_bounds),
        measure_intervals(points, grid.scored_bounds),
        is_correct_speaker,
        is_correct_cluster,
        derive_errors(reference.counts, hypothesis.counts, detected_counts, correct_counts),
    )


@jit_helper
def find_speaker_changes(
    counts: Integers, set_codes: Integers, points: Floats, uem_ticks: Floats
) -> Floats:
    """Find the ticks at which speech starts whose speakers differ from those of the last speech.

    `counts` are those of an `Activity`, and `set_codes` its result of `encode_speaker_sets`.
    """
    intervals = np.nonzero((counts > 0) & (uem_ticks > 0))[0]
    codes = set_codes[intervals]
    changes: Floats = points[intervals[1:][codes[1:] != codes[:-1]]]
    return changes


@jit_helper
def measure_intervals(points: Floats, bounds: Floats) -> Floats:
    """Return the ticks of each interval inside the sorted, disjoint `bounds`, else 0."""
    is_inside = np.searchsorted(bounds, points[:-1], side="right") % 2
    return (points[1:] - points[:-1]) * is_inside

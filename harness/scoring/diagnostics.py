"""The parts of the diagnostic metrics, which are computed on request and never stored."""

import numpy as np

from harness.scoring.activity import TickTurns, encode_speaker_sets, expand_ranges
from harness.scoring.alignment import (
    Alignment,
    MappedHypothesis,
    ReferenceGrid,
    align_hypothesis,
    build_reference_grid,
    find_speaker_changes,
    map_hypothesis,
    split_grid,
)
from harness.scoring.assignment import Floats, Integers
from harness.scoring.attribution import (
    ATTRIBUTION_PARTS,
    BOUNDARY_SECONDS,
    attribute_errors,
    widen_turns,
)
from harness.scoring.compilation import jit_helper, load_kernel
from harness.scoring.protocol import Protocol
from harness.scoring.scorer import Scorer
from harness.scoring.time_grid import TICKS_PER_SECOND, find_unique, sum_by_group, sum_seconds
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns

CHANGE_TOLERANCE_SECONDS = 0.25

_DETECTION_PARTS = tuple(
    f"{source}_{event}_total"
    for event in ("speech", "overlap", "change")
    for source in ("reference", "hypothesis", "mean", "matched")
)
_CONTINGENCY_PARTS = (
    "uem_time",
    "bcubed_precise_time",
    "bcubed_recalled_time",
    "reference_log_time",
    "hypothesis_log_time",
    "joint_log_time",
)
_KERNEL_PARTS = ATTRIBUTION_PARTS + _DETECTION_PARTS + _CONTINGENCY_PARTS


class DiagnosticScorer:
    """Compute the detection, clustering and attribution parts of any number of hypotheses.

    Parameters
    ----------
    reference, uem, compiled
        As for `Scorer`.
    protocol
        The scoring rules, which affect only the attribution.
    """

    def __init__(
        self, reference: Turns, uem: Spans, protocol: Protocol, *, compiled: bool = False
    ) -> None:
        self._scorer = Scorer(reference, uem, [protocol], compiled=compiled)
        scored_regions = self._scorer.get_scored_regions()
        grid = build_reference_grid(reference, uem, scored_regions, margin=BOUNDARY_SECONDS)
        self._widened_turns = widen_turns(grid.turns)
        self._grid = split_grid(grid, self._widened_turns.bounds)
        self._kernel = load_kernel(_compute_diagnostic_parts, compiled)

    def score(self, hypothesis: Turns) -> dict[str, float]:
        """Compute the value of each key of `DIAGNOSTIC_PARTS`."""
        mapped = map_hypothesis(self._scorer, hypothesis)
        values = self._kernel(self._grid, mapped, self._widened_turns)
        return dict(zip(_KERNEL_PARTS, map(float, values), strict=True))


def _compute_diagnostic_parts(
    grid: ReferenceGrid, mapped: MappedHypothesis, widened_turns: TickTurns
) -> tuple[float, ...]:
    """Compute the value of each item of `_KERNEL_PARTS`."""
    alignment = align_hypothesis(grid, mapped)
    reference_sets = encode_speaker_sets(alignment.reference)
    hypothesis_sets = encode_speaker_sets(alignment.hypothesis)
    return (
        attribute_errors(alignment, mapped.mapping, widened_turns)
        + _measure_detections(alignment, 1)
        + _measure_detections(alignment, 2)
        + _count_changes(alignment, reference_sets, hypothesis_sets)
        + _sum_contingency_terms(reference_sets, hypothesis_sets, alignment.uem_ticks)
    )


@jit_helper
def _measure_detections(alignment: Alignment, min_speakers: int) -> tuple[float, ...]:
    """Compute the detection parts of the time with at least `min_speakers` speakers."""
    in_reference = alignment.reference.counts >= min_speakers
    in_hypothesis = alignment.hypothesis.counts >= min_speakers
    return _build_detection_parts(
        sum_seconds(in_reference, alignment.uem_ticks),
        sum_seconds(in_hypothesis, alignment.uem_ticks),
        sum_seconds(in_reference & in_hypothesis, alignment.uem_ticks),
    )


@jit_helper
def _count_changes(
    alignment: Alignment, reference_sets: Integers, hypothesis_sets: Integers
) -> tuple[float, ...]:
    """Compute the detection parts of the speaker changes."""
    points, ticks = alignment.points, alignment.uem_ticks
    reference = find_speaker_changes(alignment.reference.counts, reference_sets, points, ticks)
    hypothesis = find_speaker_changes(alignment.hypothesis.counts, hypothesis_sets, points, ticks)
    matched_count = _count_matched_changes(reference, hypothesis)
    return _build_detection_parts(len(reference), len(hypothesis), matched_count)


@jit_helper
def _build_detection_parts(
    reference_total: float, hypothesis_total: float, matched_total: float
) -> tuple[float, ...]:
    mean_total = (reference_total + hypothesis_total) / 2
    return reference_total, hypothesis_total, mean_total, matched_total


@jit_helper
def _count_matched_changes(reference_ticks: Floats, hypothesis_ticks: Floats) -> int:
    """Match changes one to one within the tolerance, closest first, as pyannote.metrics does."""
    tolerance = CHANGE_TOLERANCE_SECONDS * TICKS_PER_SECOND
    rows, columns = expand_ranges(
        np.searchsorted(hypothesis_ticks, reference_ticks - tolerance),
        np.searchsorted(hypothesis_ticks, reference_ticks + tolerance, side="right"),
    )
    distances = np.abs(reference_ticks[rows] - hypothesis_ticks[columns])
    is_matched_row = np.zeros(len(reference_ticks), np.bool_)
    is_matched_column = np.zeros(len(hypothesis_ticks), np.bool_)
    matched_count = 0
    for pair in np.argsort(distances, kind="mergesort"):
        row, column = rows[pair], columns[pair]
        if not is_matched_row[row] and not is_matched_column[column]:
            is_matched_row[row] = is_matched_column[column] = True
            matched_count += 1
    return matched_count


@jit_helper
def _sum_contingency_terms(
    reference_sets: Integers, hypothesis_sets: Integers, uem_ticks: Floats
) -> tuple[float, ...]:
    """Sum the terms of B-cubed and NMI. As in dscore, each set of speakers is one class."""
    class_count = len(uem_ticks)  # an upper bound
    in_uem = uem_ticks > 0
    keys, cells = find_unique((reference_sets * class_count + hypothesis_sets)[in_uem])
    rows, columns = np.divmod(keys, class_count)
    # For each nonempty cell, its own seconds, and the total of its row and of its column.
    ticks = sum_by_group(cells, uem_ticks[in_uem], len(keys))
    seconds = ticks / TICKS_PER_SECOND
    row_seconds = sum_by_group(rows, ticks, class_count)[rows] / TICKS_PER_SECOND
    column_seconds = sum_by_group(columns, ticks, class_count)[columns] / TICKS_PER_SECOND
    return (
        np.sum(ticks) / TICKS_PER_SECOND,
        sum_seconds(seconds / column_seconds, ticks),
        sum_seconds(seconds / row_seconds, ticks),
        sum_seconds(np.log(row_seconds), ticks),
        sum_seconds(np.log(column_seconds), ticks),
        sum_seconds(np.log(seconds), ticks),
    )

"""Location of a hypothesis's errors in time, using the scorer's mapping and scored regions."""

from dataclasses import dataclass

import numpy as np

from harness.scoring.alignment import align_hypothesis, build_reference_grid, map_hypothesis
from harness.scoring.assignment import Floats
from harness.scoring.protocol import Protocol
from harness.scoring.scorer import Scorer
from harness.scoring.time_grid import TICKS_PER_SECOND, sum_seconds
from harness_datasets.spans import Spans, merge_spans
from harness_datasets.turns import Turns


@dataclass(frozen=True)
class ErrorRegions:
    """The errors of one hypothesis, by type: "confusion", "miss" and "false alarm".

    Attributes
    ----------
    spans
        Regions with each type of error, in seconds, shape (n_regions, 2).
    span_seconds
        Speaker time of the error in each of those regions, shape (n_regions,).
    seconds
        Speaker time of each type of error.
    scored_regions
        The regions that the protocol scores, in seconds, shape (n_scored, 2).
    scored_seconds
        Reference speaker time that is scored.
    mapping
        Reference label of each mapped hypothesis label.
    """

    spans: dict[str, Spans]
    span_seconds: dict[str, Floats]
    seconds: dict[str, float]
    scored_regions: Spans
    scored_seconds: float
    mapping: dict[str, str]


def locate_errors(
    reference: Turns, hypothesis: Turns, uem: Spans, protocol: Protocol
) -> ErrorRegions:
    """Find the regions that contribute to DER.

    Parameters
    ----------
    reference, hypothesis
        Speaker turns of one recording.
    uem
        Regions to score, in seconds, shape (n_regions, 2).
    protocol
        The scoring rules.

    Returns
    -------
    ErrorRegions
        The regions and total speaker time of each type of error.
    """
    scorer = Scorer(reference, uem, [protocol], compiled=False)
    scored_regions = scorer.get_scored_regions()
    mapped = map_hypothesis(scorer, hypothesis)
    alignment = align_hypothesis(build_reference_grid(reference, uem, scored_regions), mapped)
    miss, false_alarm, confusion = alignment.error_counts
    error_counts = {"confusion": confusion, "miss": miss, "false alarm": false_alarm}
    points = alignment.points / TICKS_PER_SECOND
    intervals = np.column_stack([points[:-1], points[1:]])
    spans, span_seconds = {}, {}
    for name, counts in error_counts.items():
        seconds = counts * alignment.scored_ticks / TICKS_PER_SECOND
        mask = seconds > 0
        spans[name] = merge_spans(intervals[mask])
        span_indices = np.searchsorted(spans[name][:, 1], intervals[mask, 0], side="right")
        span_seconds[name] = np.bincount(span_indices, seconds[mask]).astype(float)
    return ErrorRegions(
        spans=spans,
        span_seconds=span_seconds,
        seconds={name: float(values.sum()) for name, values in span_seconds.items()},
        scored_regions=scored_regions,
        scored_seconds=sum_seconds(alignment.reference.counts, alignment.scored_ticks),
        mapping={
            label: reference.labels[speaker]
            for label, speaker in zip(hypothesis.labels, mapped.mapping.tolist(), strict=True)
            if speaker >= 0
        },
    )

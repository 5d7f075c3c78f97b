"""Attribution of DER to seven causes. docs/breakdowns.md defines them."""

import numpy as np

from harness.scoring.activity import (
    Booleans,
    TickTurns,
    expand_turns,
    match_entries,
    pair_entries,
)
from harness.scoring.alignment import Alignment
from harness.scoring.assignment import Floats, Integers
from harness.scoring.compilation import jit_helper
from harness.scoring.time_grid import TICKS_PER_SECOND, find_unique, sum_by_group, sum_seconds

BOUNDARY_SECONDS = 0.5
_BOUNDARY_TICKS = BOUNDARY_SECONDS * TICKS_PER_SECOND

ATTRIBUTION_PARTS = (
    "missed_speech",
    "missed_overlap",
    "merged_speakers",
    "split_speakers",
    "boundary_confusion",
    "other_confusion",
)


def widen_turns(turns: TickTurns) -> TickTurns:
    """Extend each turn by `BOUNDARY_SECONDS` on both sides."""
    spans = turns.bounds.reshape(-1, 2) + np.array([-_BOUNDARY_TICKS, _BOUNDARY_TICKS])
    return turns._replace(bounds=spans.ravel())


@jit_helper
def attribute_errors(
    alignment: Alignment, mapping: Integers, widened_turns: TickTurns
) -> tuple[float, ...]:
    """Split the missed and the confused speaker time by cause.

    Parameters
    ----------
    alignment
        The annotations, on a grid that contains the bounds of `widened_turns`.
    mapping
        The speaker index of each cluster, or -1.
    widened_turns
        The result of `widen_turns` for the reference.

    Returns
    -------
    tuple of float
        The scored seconds of each of `ATTRIBUTION_PARTS`. Confusion among several speakers is
        divided equally among the pairs of a wrong speaker and a wrong cluster.
    """
    reference, hypothesis = alignment.reference, alignment.hypothesis
    miss, _, confusion = alignment.error_counts
    missed_speech = np.minimum(miss, 1) * (hypothesis.counts == 0)

    reference_entries, hypothesis_entries = pair_entries(reference, hypothesis)
    intervals = reference.intervals[reference_entries]
    speakers = reference.speakers[reference_entries]
    clusters = hypothesis.speakers[hypothesis_entries]
    pair_keys, pair_indices = find_unique(speakers * hypothesis.speaker_count + clusters)
    pair_speakers, pair_clusters = np.divmod(pair_keys, hypothesis.speaker_count)
    shared_ticks = sum_by_group(pair_indices, alignment.uem_ticks[intervals], len(pair_keys))

    is_confused = ~(
        alignment.is_correct_speaker[reference_entries]
        | alignment.is_correct_cluster[hypothesis_entries]
    )
    intervals, pair_indices = intervals[is_confused], pair_indices[is_confused]
    is_merged = _is_group_maximum(shared_ticks, pair_speakers, reference.speaker_count)
    is_split = _is_group_maximum(shared_ticks, pair_clusters, hypothesis.speaker_count)
    nearby_speakers = expand_turns(widened_turns, alignment.points)
    _, is_boundary = match_entries(nearby_speakers, intervals, mapping[clusters[is_confused]])
    # Each pair gets the index of the first cause that applies, so later causes are assigned first.
    causes = np.full(len(intervals), 3)
    causes[is_boundary] = 2
    causes[is_split[pair_indices]] = 1
    causes[is_merged[pair_indices]] = 0
    pair_counts = np.bincount(intervals, minlength=len(miss))[intervals]
    ticks = (confusion * alignment.scored_ticks)[intervals] / pair_counts
    merged, split, boundary, other = sum_by_group(causes, ticks, 4) / TICKS_PER_SECOND
    return (
        sum_seconds(missed_speech, alignment.scored_ticks),
        sum_seconds(miss - missed_speech, alignment.scored_ticks),
        merged,
        split,
        boundary,
        other,
    )


@jit_helper
def _is_group_maximum(values: Floats, groups: Integers, group_count: int) -> Booleans:
    maxima = np.zeros(group_count)
    for index in range(len(values)):
        maxima[groups[index]] = max(maxima[groups[index]], values[index])
    is_maximum: Booleans = values == maxima[groups]
    return is_maximum

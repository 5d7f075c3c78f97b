"""md-eval's arithmetic, in the subset of NumPy that numba compiles.

The same functions run interpreted for one corpus, which avoids importing numba, and compiled for
a sweep, where NumPy's per-call overhead would dominate.

A *speaker* is a label of the reference, and a *cluster* is a label of the hypothesis. `time_grid`
defines *tick*, *bounds* and *grid*.
"""

import numpy as np

from harness.common.errors import HarnessError
from harness.scoring.assignment import Floats, Integers, solve_assignment
from harness.scoring.compilation import jit_helper
from harness.scoring.metrics import PARTS
from harness.scoring.time_grid import (
    TICKS_PER_SECOND,
    compute_prefix_sums,
    convert_to_ticks,
    count_active_spans,
    find_overlapping_pairs,
    find_unique,
    sum_by_group,
)
from harness_datasets.spans import MAX_SECONDS, Spans
from harness_datasets.turns import merge_speaker_overlaps

PART_COUNT = len(PARTS)
DER_PART_COUNT = 4  # `PARTS` starts with scored, miss, false_alarm and confusion.
MALFORMED_TURNS_MESSAGE = (
    "Turns.spans must be finite and Turns.speakers must hold one index into Turns.labels per "
    "turn: build the turns with Turns.of"
)

jit_helper(merge_speaker_overlaps)


def index_reference(
    spans: Spans,
    speakers: Integers,
    speaker_count: int,
    uem: Spans,
    excluded: Spans,
    unscored: Spans,
    protocols: Floats,
) -> tuple[Floats, Integers, Floats, Integers, Integers, int]:
    """Split a reference into intervals with constant speakers and constant scoring masks.

    Parameters
    ----------
    spans
        Start and end of each reference turn in seconds, shape (n_turns, 2).
    speakers
        Speaker index of each turn, shape (n_turns,).
    speaker_count
        Number of speakers.
    uem, excluded, unscored
        Regions in seconds, shape (n_regions, 2). `excluded` is removed from the UEM. `unscored`
        is removed only from DER, like a collar.
    protocols
        Shape (n_protocols, 3): the collar in seconds on each side of a boundary, then the minimum
        and the maximum number of active speakers in the time that is scored.

    Returns
    -------
    edges : ndarray of shape (n_edges,)
        The grid, in ticks.
    active_speaker_counts : ndarray of shape (n_edges,)
        Number of active speakers in the interval after each edge.
    masks : ndarray of shape (1 + n_protocols, n_edges)
        1 where the interval after an edge is included. Row 0 is the UEM, and row `1 + p` is the
        subset of it that protocol `p` scores.
    turn_edges : ndarray of shape (2 * n_merged_turns,)
        Bounds of the merged turns, as indices into `edges`.
    turn_speakers : ndarray of shape (n_merged_turns,)
        Speaker index of each merged turn.
    speaker_count : int
        Unchanged, so that the result is the leading arguments of `compute_parts`.
    """
    protocol_count = len(protocols)
    collars, min_speakers, max_speakers = protocols[:, 0], protocols[:, 1], protocols[:, 2]
    window_start, window_end = np.inf, -np.inf
    for region in range(len(uem)):
        for protocol in range(protocol_count):
            window_start = min(window_start, uem[region, 0] - collars[protocol])
            window_end = max(window_end, uem[region, 1] + collars[protocol])
    bounds, turn_speakers = select_turns(spans, speakers, speaker_count, window_start, window_end)

    collar_spans = np.empty((protocol_count, len(bounds), 2))
    for protocol in range(protocol_count):
        collar_ticks = np.rint(min(collars[protocol], MAX_SECONDS) * TICKS_PER_SECOND)
        np.subtract(bounds, collar_ticks, collar_spans[protocol, :, 0])
        np.add(bounds, collar_ticks, collar_spans[protocol, :, 1])
    all_bounds = (
        bounds,
        convert_to_ticks(uem),
        convert_to_ticks(excluded),
        convert_to_ticks(unscored),
        collar_spans.ravel(),
    )
    edges, edge_indices = find_unique(np.concatenate(all_bounds))
    edge_count = len(edges)

    # `edge_indices` follows the order of `all_bounds`.
    uem_offset = len(bounds)
    excluded_offset = uem_offset + uem.size
    unscored_offset = excluded_offset + excluded.size
    collar_offset = unscored_offset + unscored.size
    turn_edges = edge_indices[:uem_offset]
    active_speaker_counts = count_active_spans(turn_edges, edge_count)
    uem_depth = count_active_spans(edge_indices[uem_offset:excluded_offset], edge_count)
    excluded_depth = count_active_spans(edge_indices[excluded_offset:unscored_offset], edge_count)
    unscored_depth = count_active_spans(edge_indices[unscored_offset:collar_offset], edge_count)

    masks = np.empty((1 + protocol_count, edge_count))
    np.multiply(uem_depth > 0, excluded_depth == 0, masks[0])
    for protocol in range(protocol_count):
        collar_edges = edge_indices[collar_offset : collar_offset + 2 * len(bounds)]
        collar_offset += len(collar_edges)
        collar_depth = count_active_spans(collar_edges, edge_count)
        is_scored = (
            (unscored_depth + collar_depth == 0)
            & (active_speaker_counts >= min_speakers[protocol])
            & (active_speaker_counts <= max_speakers[protocol])
        )
        np.multiply(masks[0], is_scored, masks[1 + protocol])
    return edges, active_speaker_counts, masks, turn_edges.copy(), turn_speakers, speaker_count


def compute_parts(
    edges: Floats,
    active_speaker_counts: Integers,
    masks: Floats,
    turn_edges: Integers,
    turn_speakers: Integers,
    speaker_count: int,
    spans: Spans,
    clusters: Integers,
    cluster_count: int,
) -> tuple[Floats, Integers]:
    """Score a hypothesis against an indexed reference.

    Parameters
    ----------
    edges, active_speaker_counts, masks, turn_edges, turn_speakers, speaker_count
        The result of `index_reference`.
    spans
        Start and end of each hypothesis turn in seconds, shape (n_turns, 2).
    clusters
        Cluster index of each turn, shape (n_turns,).
    cluster_count
        Number of clusters.

    Returns
    -------
    parts : ndarray of shape (n_protocols, len(PARTS))
        The additive parts of every metric.
    mapping : ndarray of shape (cluster_count,)
        Speaker index of each cluster under the first protocol, or -1 if it is unmapped.
    """
    parts = np.empty((len(masks) - 1, PART_COUNT))
    mapping = np.full(cluster_count, -1)
    window_start, window_end = np.inf, -np.inf
    if len(edges):
        window_start, window_end = edges[0] / TICKS_PER_SECOND, edges[-1] / TICKS_PER_SECOND
    bounds, turn_clusters = select_turns(spans, clusters, cluster_count, window_start, window_end)

    # Refine the reference's grid with the bounds of the hypothesis.
    points, point_indices = find_unique(np.concatenate((edges, bounds)))
    reference_edges, hypothesis_edges = point_indices[turn_edges], point_indices[len(edges) :]
    is_edge = np.bincount(point_indices[: len(edges)], minlength=len(points))
    # Before the first edge this is -1: the interval after the last edge, which no mask includes.
    reference_intervals = np.cumsum(is_edge)[:-1] - 1
    durations = points[1:] - points[:-1]
    reference_counts = active_speaker_counts[reference_intervals]
    hypothesis_counts = count_active_spans(hypothesis_edges, len(points))[:-1]

    # Group the intersections of turns by their (speaker, cluster) pair.
    reference_turns, hypothesis_turns, starts, ends = find_overlapping_pairs(
        reference_edges, hypothesis_edges, len(points)
    )
    pair_keys, pair_indices = find_unique(
        1.0 * turn_speakers[reference_turns] * cluster_count + turn_clusters[hypothesis_turns]
    )
    pair_speakers, pair_clusters = np.divmod(pair_keys.astype(np.int64), cluster_count)

    elapsed = compute_prefix_sums(durations * masks[0][reference_intervals])
    pair_ticks = sum_by_group(pair_indices, elapsed[ends] - elapsed[starts], len(pair_keys))
    reference_turn_ticks = elapsed[reference_edges[1::2]] - elapsed[reference_edges[::2]]
    hypothesis_turn_ticks = elapsed[hypothesis_edges[1::2]] - elapsed[hypothesis_edges[::2]]
    speaker_ticks = sum_by_group(turn_speakers, reference_turn_ticks, speaker_count)
    cluster_ticks = sum_by_group(turn_clusters, hypothesis_turn_ticks, cluster_count)
    uem_parts = _compute_uem_parts(
        pair_speakers, pair_clusters, pair_ticks, speaker_ticks, cluster_ticks
    )

    for protocol in range(len(parts)):
        scored_durations = durations * masks[1 + protocol][reference_intervals]
        elapsed = compute_prefix_sums(scored_durations)
        scored_pair_ticks = sum_by_group(
            pair_indices, elapsed[ends] - elapsed[starts], len(pair_keys)
        )
        # The second term sums to less than one tick, so it only breaks ties.
        weights = pair_ticks + scored_pair_ticks / (np.sum(scored_pair_ticks) + 1)
        correct_ticks = 0.0
        for pair in solve_assignment(pair_speakers, pair_clusters, weights, cluster_count):
            correct_ticks += scored_pair_ticks[pair]
            if protocol == 0:
                mapping[pair_clusters[pair]] = pair_speakers[pair]
        reference_ticks = np.sum(scored_durations * reference_counts)
        hypothesis_ticks = np.sum(scored_durations * hypothesis_counts)
        detected_ticks = np.sum(scored_durations * np.minimum(reference_counts, hypothesis_counts))
        miss, false_alarm, confusion = derive_errors(
            reference_ticks, hypothesis_ticks, detected_ticks, correct_ticks
        )
        for part, ticks in enumerate((reference_ticks, miss, false_alarm, confusion)):
            parts[protocol, part] = ticks / TICKS_PER_SECOND
        for part, value in enumerate(uem_parts):
            parts[protocol, DER_PART_COUNT + part] = value
    return parts, mapping


@jit_helper
def derive_errors[T: (float, Integers)](
    reference: T, hypothesis: T, detected: T, correct: T
) -> tuple[T, T, T]:
    """Derive the three terms of DER.

    The arguments are either speaker counts per interval, or those counts integrated over time.

    Parameters
    ----------
    reference, hypothesis
        Number of active speakers in each annotation.
    detected
        The minimum of those two numbers in each interval.
    correct
        Number of active speakers whose mapped cluster is also active.

    Returns
    -------
    miss, false_alarm, confusion
        In the unit and shape of the arguments.
    """
    return reference - detected, hypothesis - detected, detected - correct


@jit_helper
def _compute_uem_parts(
    pair_speakers: Integers,
    pair_clusters: Integers,
    pair_ticks: Floats,
    speaker_ticks: Floats,
    cluster_ticks: Floats,
) -> tuple[float, ...]:
    """Compute the parts that depend on the UEM but not on the protocol, in the order of `PARTS`."""
    jaccard = np.zeros(len(pair_ticks))
    covered_ticks, pure_ticks = np.zeros(len(speaker_ticks)), np.zeros(len(cluster_ticks))
    for pair in range(len(pair_ticks)):
        speaker, cluster, intersection = pair_speakers[pair], pair_clusters[pair], pair_ticks[pair]
        union = speaker_ticks[speaker] + cluster_ticks[cluster] - intersection
        jaccard[pair] = intersection / max(union, 1.0)
        covered_ticks[speaker] = max(covered_ticks[speaker], intersection)
        pure_ticks[cluster] = max(pure_ticks[cluster], intersection)
    speaker_count, cluster_count = np.sum(np.sign(speaker_ticks)), np.sum(np.sign(cluster_ticks))
    mapped_pairs = solve_assignment(pair_speakers, pair_clusters, jaccard, len(cluster_ticks))
    return (
        speaker_count - np.sum(jaccard[mapped_pairs]),
        speaker_count,
        cluster_count,
        abs(speaker_count - cluster_count),
        np.sum(pure_ticks) / TICKS_PER_SECOND,
        np.sum(cluster_ticks) / TICKS_PER_SECOND,
        np.sum(covered_ticks) / TICKS_PER_SECOND,
        np.sum(speaker_ticks) / TICKS_PER_SECOND,
        1.0,
    )


@jit_helper
def select_turns(
    spans: Spans, speakers: Integers, speaker_count: int, window_start: float, window_end: float
) -> tuple[Floats, Integers]:
    """Select the turns that intersect a window in seconds, and merge each speaker's overlaps.

    Returns the bounds in ticks and the speaker index of each merged turn.
    """
    # Compiled code has no bounds checks, so an invalid speaker index would corrupt memory.
    if len(speakers) != len(spans) or not np.isfinite(np.sum(spans.ravel())):
        raise HarnessError(MALFORMED_TURNS_MESSAGE)
    selected = np.nonzero((spans[:, 1] >= window_start) & (spans[:, 0] <= window_end))[0]
    for turn in selected:
        if not 0 <= speakers[turn] < speaker_count:
            raise HarnessError(MALFORMED_TURNS_MESSAGE)
    ticks = convert_to_ticks(spans[selected]).reshape(-1, 2)
    merged_ticks, merged_speakers = merge_speaker_overlaps(ticks, speakers[selected], speaker_count)
    return merged_ticks.ravel(), merged_speakers

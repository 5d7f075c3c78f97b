"""DOVER-Lap (Raj et al., SLT 2021): overlap-aware weighted voting among hypotheses."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from harness.scoring.activity import Activity, convert_turns, expand_turns, pair_entries
from harness.scoring.assignment import Floats, Integers, solve_assignment
from harness.scoring.time_grid import TICKS_PER_SECOND
from harness_datasets.turns import Turns

VERSION = 1  # Increment when the output changes, so that stored fusions are recomputed.
RANK_EXPONENT = 0.1  # DOVER's weight for rank r is r ** -0.1.


def fuse_turns(hypotheses: Sequence[Turns]) -> Turns:
    """Combine hypotheses for one recording. No reference is used.

    Parameters
    ----------
    hypotheses
        The turns of each system. Their speaker labels are unrelated. The order only breaks ties.

    Returns
    -------
    Turns
        The fused turns, with the speakers `speaker1`, `speaker2` and so on.

    Examples
    --------
    >>> systems = [[(0, 4, "a")], [(0, 5, "b")], [(1, 9, "c")]]
    >>> list(fuse_turns([Turns.of(turns) for turns in systems]))
    [(0.0, 5.0, 'speaker1')]
    """
    members = [convert_turns(turns) for turns in hypotheses]
    points = np.unique(np.concatenate([member.bounds for member in members]))
    if not len(points):
        return Turns.of()
    durations = np.diff(points)
    activities = [expand_turns(member, points) for member in members]
    activities = _rank_members(activities, durations)
    weights = np.asarray(np.arange(1, len(activities) + 1) ** -RANK_EXPONENT, np.float64)
    weights /= weights.sum()
    labels = _map_labels(activities, weights, durations)
    intervals, speakers = _vote_on_speakers(activities, labels, weights)
    return _join_intervals(intervals, speakers, points)


def _rank_members(activities: list[Activity], durations: Floats) -> list[Activity]:
    """Sort the members by their mean DER with each other member as the reference."""
    speaker_ticks = [max(float(activity.counts @ durations), 1.0) for activity in activities]
    error_rates = np.zeros(len(activities))
    for first, second in combinations(range(len(activities)), 2):
        left, right = activities[first], activities[second]
        pairs = _list_shared_ticks(left, right, durations)
        _, _, correct_ticks = _match_speakers(*pairs, right.speaker_count)
        error_ticks = np.maximum(left.counts, right.counts) @ durations - correct_ticks
        error_rates[first] += error_ticks / speaker_ticks[second]
        error_rates[second] += error_ticks / speaker_ticks[first]
    return [activities[index] for index in np.argsort(error_rates, kind="stable")]


def _map_labels(activities: list[Activity], weights: Floats, durations: Floats) -> list[Integers]:
    """Give each member's speakers common labels, by matching it to all higher-ranked members."""
    label_count = activities[0].speaker_count
    labels = [np.arange(label_count)]
    for activity in activities[1:]:
        pairs = []
        for earlier, earlier_labels, weight in zip(activities, labels, weights, strict=False):
            speakers, earlier_speakers, ticks = _list_shared_ticks(activity, earlier, durations)
            pairs.append((speakers, earlier_labels[earlier_speakers], weight * ticks))
        rows, columns, values = map(np.concatenate, zip(*pairs, strict=True))
        speakers, matched_labels, _ = _match_speakers(rows, columns, values, label_count)
        new_labels = label_count + np.arange(activity.speaker_count)
        new_labels[speakers] = matched_labels
        labels.append(new_labels)
        label_count += activity.speaker_count
    return labels


def _vote_on_speakers(
    activities: list[Activity], labels: list[Integers], weights: Floats
) -> tuple[Integers, Integers]:
    """Select, in each interval, the speakers that minimize the weighted error against the members.

    The n-th speaker by votes removes an error against each member that has it, and adds a false
    alarm against each member with fewer than n speakers. The paper rounds the mean count instead.

    Returns the interval and the label of each selected entry.
    """
    label_count = sum(activity.speaker_count for activity in activities)
    keys = [
        activity.intervals * label_count + member_labels[activity.speakers]
        for activity, member_labels in zip(activities, labels, strict=True)
    ]
    candidates, candidate_indices = np.unique(np.concatenate(keys), return_inverse=True)
    votes = np.bincount(candidate_indices, np.repeat(weights, list(map(len, keys))))
    intervals, speakers = np.divmod(candidates, label_count)
    order = np.lexsort([-votes, intervals])
    ranks = np.arange(len(order)) - np.searchsorted(intervals, intervals)
    member_counts = np.array([activity.counts[intervals] for activity in activities])
    selected = order[votes[order] > weights @ (member_counts <= ranks)]
    return intervals[selected], speakers[selected]


def _join_intervals(intervals: Integers, speakers: Integers, points: Floats) -> Turns:
    """Join each speaker's consecutive intervals into turns, sorted by start."""
    order = np.lexsort([intervals, speakers])
    intervals, speakers = intervals[order], speakers[order]
    is_first = (np.diff(intervals, prepend=-2) != 1) | (np.diff(speakers, prepend=-1) != 0)
    starts, ends = points[intervals[is_first]], points[intervals[np.roll(is_first, -1)] + 1]
    used_labels, turn_speakers = np.unique(speakers[is_first], return_inverse=True)
    order = np.argsort(starts, kind="stable")
    spans = np.column_stack([starts, ends])[order] / TICKS_PER_SECOND
    labels = tuple(f"speaker{index + 1}" for index in range(len(used_labels)))
    return Turns(spans, turn_speakers[order], labels)


def _list_shared_ticks(
    left: Activity, right: Activity, durations: Floats
) -> tuple[Integers, Integers, Floats]:
    """List the two speakers and the duration of each pair of simultaneous entries."""
    left_entries, right_entries = pair_entries(left, right)
    ticks = durations[left.intervals[left_entries]]
    return left.speakers[left_entries], right.speakers[right_entries], ticks


def _match_speakers(
    rows: Integers, columns: Integers, values: Floats, column_count: int
) -> tuple[Integers, Integers, float]:
    """Sum `values` by pair, and return the rows, columns and total of the best matching."""
    keys, pair_indices = np.unique(rows * column_count + columns, return_inverse=True)
    totals = np.bincount(pair_indices, values).astype(float)
    pair_rows, pair_columns = np.divmod(keys, column_count)
    selected = solve_assignment(pair_rows, pair_columns, totals, column_count)
    return pair_rows[selected], pair_columns[selected], float(totals[selected].sum())

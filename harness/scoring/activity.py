"""A sparse form of speaker turns: one entry for each speaker in each interval of a time grid.

`time_grid` defines *tick* and *grid*. Each `jit_helper` is in the subset of NumPy that numba
compiles, which has named tuples but not their methods.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from harness.common.errors import HarnessError
from harness.scoring.assignment import Floats, Integers
from harness.scoring.compilation import jit_helper
from harness.scoring.kernels import select_turns
from harness.scoring.time_grid import MAX_OVERLAPPING_PAIRS, find_unique
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns

type Booleans = NDArray[np.bool_]

MAX_ENTRIES = 10 * MAX_OVERLAPPING_PAIRS
TOO_MANY_ENTRIES_MESSAGE = (
    f"the turns of one recording overlap over {MAX_ENTRIES:,} times, which is the limit: "
    "check that different recordings do not share one id"
)


class TickTurns(NamedTuple):
    """Speaker turns with times in ticks.

    Attributes
    ----------
    bounds
        The bounds of the turns, shape (2 * n_turns,).
    speakers
        Speaker index of each turn, shape (n_turns,).
    speaker_count
        Number of speaker labels.
    """

    bounds: Floats
    speakers: Integers
    speaker_count: int


class Activity(NamedTuple):
    """The active speakers of each interval. Entries are sorted by interval.

    Attributes
    ----------
    intervals, speakers, turns
        The interval, speaker and turn index of each entry, shape (n_entries,).
    counts
        Number of active speakers in each interval, shape (n_intervals,).
    speaker_count
        Number of speaker labels.
    """

    intervals: Integers
    speakers: Integers
    turns: Integers
    counts: Integers
    speaker_count: int


def convert_turns(turns: Turns, start: float = -np.inf, end: float = np.inf) -> TickTurns:
    """Convert the turns between `start` and `end` seconds, merging each speaker's overlaps."""
    speaker_count = len(turns.labels)
    bounds, speakers = select_turns(turns.spans, turns.speakers, speaker_count, start, end)
    return TickTurns(bounds, speakers, speaker_count)


def convert_nearby_turns(turns: Turns, regions: Spans, margin: float) -> TickTurns:
    """Convert at least the merged turns within `margin` seconds of `regions`, without clipping."""
    start, end = regions.min(initial=np.inf) - margin, regions.max(initial=-np.inf) + margin
    # A merged turn lies within one span of speech.
    speech = turns.get_speech_spans()
    speech = speech[(speech[:, 1] >= start) & (speech[:, 0] <= end)]
    return convert_turns(turns, speech.min(initial=np.inf), speech.max(initial=-np.inf))


@jit_helper
def expand_turns(turns: TickTurns, points: Floats) -> Activity:
    """Expand `turns` over the grid `points`, which must contain all of their bounds."""
    edges = np.searchsorted(points, turns.bounds)
    turn_indices, intervals = expand_ranges(edges[::2].copy(), edges[1::2].copy())
    order = np.argsort(intervals, kind="mergesort")
    turn_indices = turn_indices[order]
    counts = np.bincount(intervals, minlength=max(len(points) - 1, 0))
    speakers = turns.speakers[turn_indices]
    return Activity(intervals[order], speakers, turn_indices, counts, turns.speaker_count)


@jit_helper
def pair_entries(left: Activity, right: Activity) -> tuple[Integers, Integers]:
    """Return the entry indices, in `left` and in `right`, of all pairs in one interval."""
    stops = np.cumsum(right.counts)[left.intervals]
    return expand_ranges(stops - right.counts[left.intervals], stops)


@jit_helper
def match_entries(
    activity: Activity, intervals: Integers, speakers: Integers
) -> tuple[Booleans, Booleans]:
    """Look up each of `speakers` in its item of `intervals`. The speaker -1 is never active.

    Returns whether each entry of `activity` was found, and whether each speaker is active.
    """
    stride = activity.speaker_count + 1
    entry_keys = activity.intervals * stride + activity.speakers
    keys, codes = find_unique(np.concatenate((entry_keys, intervals * stride + speakers)))
    entry_codes, query_codes = codes[: len(entry_keys)], codes[len(entry_keys) :]
    return (
        np.bincount(query_codes, minlength=len(keys))[entry_codes] > 0,
        np.bincount(entry_codes, minlength=len(keys))[query_codes] > 0,
    )


@jit_helper
def encode_speaker_sets(activity: Activity) -> Integers:
    """Return one code for each interval, equal where the same speakers are active."""
    # SplitMix64 gives each speaker a pseudorandom key. Two sums collide with probability 2 ** -64.
    keys = (activity.speakers + 1).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    keys = keys ^ (keys >> np.uint64(31))
    prefix_sums = np.cumsum(np.concatenate((np.zeros(1, np.uint64), keys)))
    stops = np.cumsum(activity.counts)
    sums = prefix_sums[stops] - prefix_sums[stops - activity.counts]
    return find_unique(sums.view(np.int64))[1]


@jit_helper
def expand_ranges(starts: Integers, stops: Integers) -> tuple[Integers, Integers]:
    """Return every `i` and `j` with `starts[i] <= j < stops[i]`."""
    lengths = stops - starts
    if np.sum(lengths) > MAX_ENTRIES:
        raise HarnessError(TOO_MANY_ENTRIES_MESSAGE)
    range_indices = np.repeat(np.arange(len(starts)), lengths)
    offsets = stops - np.cumsum(lengths)
    return range_indices, np.arange(len(range_indices)) + offsets[range_indices]

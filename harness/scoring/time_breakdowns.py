"""The terms of DER by reference turn length and by distance from a speaker change."""

import numpy as np

from harness.common.errors import HarnessError
from harness.scoring.activity import encode_speaker_sets, expand_turns
from harness.scoring.alignment import (
    MappedHypothesis,
    ReferenceGrid,
    align_hypothesis,
    build_reference_grid,
    find_speaker_changes,
    map_hypothesis,
    measure_intervals,
    split_grid,
)
from harness.scoring.assignment import Floats, Integers
from harness.scoring.bins import Bins
from harness.scoring.compilation import jit_helper, load_kernel
from harness.scoring.kernels import DER_PART_COUNT
from harness.scoring.metrics import DER_METRICS
from harness.scoring.protocol import Protocol
from harness.scoring.scorer import Scorer
from harness.scoring.time_grid import TICKS_PER_SECOND, sum_by_group
from harness_datasets.spans import Spans, as_spans
from harness_datasets.turns import Turns

TIME_AXES = ("turn_length", "change_distance")
"""The axes that divide the time within a recording."""

DERIVED_AXES = ("speakers_present", "overlap_ratio", "protocol", *TIME_AXES)
"""The axes that are computed on request, and not stored."""

AXIS_NOTES = {
    "turn_length": "turn_length: seconds of the reference turn. False alarms outside all "
    "reference turns are in no bin.",
    "change_distance": "change_distance: seconds to the nearest speaker change in the reference.",
    "overlap_ratio": "overlap_ratio: the fraction of the reference's speech with several speakers.",
}


def find_time_axis(axes: list[str], metrics: list[str]) -> str | None:
    """Return the item of `axes` that is in `TIME_AXES`, after validating it against `metrics`."""
    time_axes = [axis for axis in axes if axis in TIME_AXES]
    if len(time_axes) > 1:
        raise HarnessError(f"{' and '.join(time_axes)} cannot be combined: use one at a time")
    for metric in metrics:
        if time_axes and metric not in DER_METRICS:
            raise HarnessError(
                f"metric={metric!r} cannot be divided by {time_axes[0]}: "
                f"choose from {', '.join(DER_METRICS)}"
            )
    return time_axes[0] if time_axes else None


class BinnedScorer:
    """Divide the terms of DER of any number of hypotheses among the bins of a time axis.

    Parameters
    ----------
    reference, uem, compiled
        As for `Scorer`.
    protocol
        The scoring rules.
    axis
        An item of `TIME_AXES`.
    bins
        The ranges, in seconds.
    """

    def __init__(
        self,
        reference: Turns,
        uem: Spans,
        protocol: Protocol,
        axis: str,
        bins: Bins,
        *,
        compiled: bool = False,
    ) -> None:
        self._scorer = Scorer(reference, uem, [protocol], compiled=compiled)
        self._grid = build_reference_grid(reference, uem, self._scorer.get_scored_regions())
        if axis == "turn_length":
            bounds = self._grid.turns.bounds
            ticks, kernel = bounds[1::2] - bounds[::2], _sum_by_turn_bin
        else:
            self._grid, ticks = _measure_change_distances(self._grid, bins)
            kernel = _sum_by_interval_bin
        self._bin_indices = bins.find_indices(ticks / TICKS_PER_SECOND)
        self._bin_count = len(bins.edges) + 1
        self._kernel = load_kernel(kernel, compiled)

    def score(self, hypothesis: Turns) -> Floats:
        """Compute the seconds of each of `DER_PARTS` in each bin, shape (n_parts, n_bins)."""
        mapped = map_hypothesis(self._scorer, hypothesis)
        return self._kernel(self._grid, mapped, self._bin_indices, self._bin_count)


def compute_overlap_ratio(reference: Turns, uem: Spans) -> float:
    """Return the fraction of the speech in `uem` that has several speakers; 0 without speech."""
    grid = build_reference_grid(reference, uem, scored_regions=as_spans())
    counts = expand_turns(grid.turns, grid.points).counts
    ticks = measure_intervals(grid.points, grid.uem_bounds)
    return float((counts > 1) @ ticks) / max(float((counts > 0) @ ticks), 1.0)


def _measure_change_distances(grid: ReferenceGrid, bins: Bins) -> tuple[ReferenceGrid, Floats]:
    """Split `grid` at the edges of `bins`, and measure each interval's ticks from a change."""
    activity = expand_turns(grid.turns, grid.points)
    uem_ticks = measure_intervals(grid.points, grid.uem_bounds)
    set_codes = encode_speaker_sets(activity)
    changes = find_speaker_changes(activity.counts, set_codes, grid.points, uem_ticks)
    offsets = np.rint(np.array(bins.edges) * TICKS_PER_SECOND)
    grid = split_grid(grid, np.add.outer(changes, [*offsets, *-offsets]).ravel())
    centers = (grid.points[:-1] + grid.points[1:]) / 2
    padded = np.concatenate([[-np.inf], changes, [np.inf]])
    next_indices = np.searchsorted(padded, centers)
    return grid, np.minimum(centers - padded[next_indices - 1], padded[next_indices] - centers)


def _sum_by_turn_bin(
    grid: ReferenceGrid, mapped: MappedHypothesis, bin_indices: Integers, bin_count: int
) -> Floats:
    """Sum the parts by bin, given the bin of each turn of `grid`.

    An interval's miss and confusion are divided equally among its wrong speakers, and its false
    alarm among all of its speakers.
    """
    alignment = align_hypothesis(grid, mapped)
    reference = alignment.reference
    intervals = reference.intervals
    miss, false_alarm, confusion = alignment.error_counts
    ticks = alignment.scored_ticks[intervals]
    error_ticks = ticks * ~alignment.is_correct_speaker / np.maximum(miss + confusion, 1)[intervals]
    part_ticks = (
        ticks,
        error_ticks * miss[intervals],
        ticks * false_alarm[intervals] / reference.counts[intervals],
        error_ticks * confusion[intervals],
    )
    return _sum_seconds_by_bin(part_ticks, bin_indices[reference.turns], bin_count)


def _sum_by_interval_bin(
    grid: ReferenceGrid, mapped: MappedHypothesis, bin_indices: Integers, bin_count: int
) -> Floats:
    """Sum the parts by bin, given the bin of each interval of `grid`."""
    alignment = align_hypothesis(grid, mapped)
    miss, false_alarm, confusion = alignment.error_counts
    # The hypothesis may extend beyond `grid`, but only scored intervals have a bin.
    scored = np.nonzero(alignment.scored_ticks > 0)[0]
    grid_intervals = np.searchsorted(grid.points, alignment.points[scored], side="right") - 1
    ticks = alignment.scored_ticks[scored]
    part_ticks = (
        ticks * alignment.reference.counts[scored],
        ticks * miss[scored],
        ticks * false_alarm[scored],
        ticks * confusion[scored],
    )
    return _sum_seconds_by_bin(part_ticks, bin_indices[grid_intervals], bin_count)


@jit_helper
def _sum_seconds_by_bin(
    part_ticks: tuple[Floats, ...], bin_indices: Integers, bin_count: int
) -> Floats:
    seconds = np.empty((DER_PART_COUNT, bin_count))
    for part, ticks in enumerate(part_ticks):
        np.divide(sum_by_group(bin_indices, ticks, bin_count), TICKS_PER_SECOND, seconds[part])
    return seconds

"""Limits on the size of a run, checked by counting before any segment is created."""

import warnings
from collections.abc import Sequence

from harness.common.errors import HarnessError, HarnessWarning
from harness.store.run_index import RunIndex
from harness.store.segments import iter_segment_counts
from harness.store.stored_turns import unpack_spans
from harness_datasets.spans import Spans

MAX_RESULTS = 10_000_000
MAX_SEGMENTS = 1_000_000


def validate_grid_size(
    uems: Sequence[Spans], durations: Sequence[float | None], config_count: int
) -> None:
    """Reject an empty or oversized grid, and warn if a duration yields no segment.

    Parameters
    ----------
    uems
        The UEM of each recording in seconds, of shape (n_regions, 2).
    durations
        Segment lengths in seconds; None is the full recording.
    config_count
        The number of configurations.
    """
    max_count = min(MAX_SEGMENTS, MAX_RESULTS // max(config_count, 1))
    counts = {}
    segment_count = 0
    for duration, count in iter_segment_counts(uems, durations):
        counts[duration] = count
        segment_count += count
        if segment_count > max_count:
            qualifier = "at least " if len(counts) < len(durations) else ""
            raise HarnessError(
                f"{qualifier}{segment_count:,} segments × {config_count:,} configurations is past "
                f"the limit of a run ({MAX_SEGMENTS:,} segments, {MAX_RESULTS:,} results): split "
                "it into several"
            )
    empty_durations = [duration or 0 for duration, count in counts.items() if not count]
    if empty_durations:
        message = f"no recording has {min(empty_durations):g} s to cut a segment from"
        if not segment_count:
            raise HarnessError(f"{message}: try durations='full' (--durations full)")
        warnings.warn(message, HarnessWarning, stacklevel=2)


def validate_run_size(index: RunIndex) -> None:
    """Reject a run whose plans together have more than `MAX_RESULTS` results."""
    segment_count = 0
    for label, durations in index.durations.items():
        uems = [unpack_spans(recording.uem) for recording in index.corpora[label].recordings]
        segment_count += sum(count for _, count in iter_segment_counts(uems, durations))
    result_count = segment_count * len(index.configs)
    if result_count > MAX_RESULTS:
        raise HarnessError(
            f"this run would have {result_count:,} results, and the limit is {MAX_RESULTS:,}: "
            "choose another run directory (--out)"
        )

"""The recordings of a run, the segments that are cut from them, and their content keys."""

import copy
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from harness.common.hashing import compute_digest
from harness.scoring import scorer
from harness.store.records import Corpus, StoredRecording
from harness.store.stored_turns import unpack_spans
from harness_datasets.spans import Seconds, Spans, intersect_spans, merge_spans, sum_durations
from harness_datasets.turns import Turns

ORACLE_COLLAR_SECONDS = 0.25  # the collar of the protocol under which oracles select

# Times are rounded before hashing, so that start + duration equals the same end read from a file.
# Changing the precision changes the keys of stored results.
KEY_TIME_DECIMALS = 6
_TOLERANCE_SECONDS = 1e-6
_OFFSET_STEPS_PER_SECOND = 100
_MIN_SIGNATURE_TURN_COUNT = 10


@dataclass(frozen=True, eq=False)
class RunRecording:
    """A stored recording with its corpus, and its decoded annotations."""

    corpus: Corpus
    stored: StoredRecording

    @property
    def id(self) -> str:
        """The recording id, which is unique within the corpus."""
        return self.stored.id

    @cached_property
    def uem(self) -> Spans:
        """The regions to evaluate in seconds, of shape (n_regions, 2)."""
        return unpack_spans(self.stored.uem)

    @cached_property
    def reference(self) -> Turns:
        """The reference turns."""
        return self.stored.reference.to_turns()

    @cached_property
    def reference_key(self) -> str:
        """A hash of the reference."""
        return _compute_turns_key(self.reference)

    @property
    def reference_signature(self) -> str:
        """`reference_key` if no other conversation can have it by chance, or else ""."""
        return self.reference_key if len(self.reference) >= _MIN_SIGNATURE_TURN_COUNT else ""

    @cached_property
    def uem_key(self) -> str:
        """A hash of the UEM."""
        return compute_digest(self.uem.round(KEY_TIME_DECIMALS))

    @cached_property
    def score_key(self) -> str:
        """A hash of a score's inputs other than the hypothesis, the segment and the protocol."""
        return compute_digest(self.reference_key, self.stored.uem, scorer.VERSION)

    def compute_detection_key(self, detector_version: str) -> str:
        """Return the key of this recording's `Detection` record for one speech source."""
        return compute_digest(self.id, self.stored.audio, self.stored.uem, detector_version)


@dataclass(frozen=True, eq=False)
class Segment:
    """The part of a recording that is diarized as a unit: one row of the results.

    Attributes
    ----------
    recording
        The recording that the segment is cut from.
    duration
        Length in seconds, or None for the recording's entire UEM.
    regions
        Start and end times in seconds, of shape (n_regions, 2).
    """

    recording: RunRecording
    duration: Seconds | None
    regions: Spans

    @property
    def start(self) -> Seconds:
        """The start of the first region."""
        return float(self.regions[0, 0])

    @property
    def end(self) -> Seconds:
        """The end of the last region."""
        return float(self.regions[-1, 1])

    @cached_property
    def seconds(self) -> Seconds:
        """The total length of the regions."""
        return sum_durations(self.regions)

    @property
    def name(self) -> str:
        """The segment's id in an RTTM, where it must be unique to get its own speaker mapping."""
        if self.duration is None:
            return self.recording.id
        start_ms, end_ms = round(self.start * 1000), round(self.end * 1000)
        return f"{self.recording.id}_{start_ms:08d}_{end_ms:08d}"

    @cached_property
    def oracle_key(self) -> str:
        """A hash of the part of the reference that can affect an oracle's result."""
        turns = self.select_turns(self.recording.reference, margin=ORACLE_COLLAR_SECONDS)
        return _compute_turns_key(turns)

    def select_turns(self, turns: Turns, *, margin: Seconds = 0.0) -> Turns:
        """Return the turns within `margin` seconds of the segment, without clipping them."""
        start, end = self.start - margin, self.end + margin
        extent = np.array([[start, end]])
        mask = (turns.spans[:, 1] >= start) & (turns.spans[:, 0] <= end)
        return copy.replace(
            turns,
            spans=turns.spans[mask],
            speakers=turns.speakers[mask],
            excluded=intersect_spans(merge_spans(turns.excluded), extent),
            unscored=intersect_spans(merge_spans(turns.unscored), extent),
        )

    def count_speakers(self) -> int:
        """Count the reference speakers who have a turn inside the regions."""
        turns = self.select_turns(self.recording.reference)
        turn_starts = turns.spans[:, 0] + _TOLERANCE_SECONDS
        turn_ends = turns.spans[:, 1] - _TOLERANCE_SECONDS
        first_regions = np.searchsorted(self.regions[:, 1], turn_starts, side="right")
        stop_regions = np.searchsorted(self.regions[:, 0], turn_ends, side="left")
        return len(np.unique(turns.speakers[stop_regions > first_regions]))


def iter_segment_counts(
    uems: Sequence[Spans], durations: Iterable[Seconds | None]
) -> Iterator[tuple[Seconds | None, int]]:
    """Yield each duration with the number of segments that `cut_recording` cuts from `uems`.

    The time is proportional to the counts, because regions that are too short are skipped.
    """
    regions = np.concatenate([np.empty((0, 2)), *uems])
    lengths = np.sort(regions[:, 1] - regions[:, 0]) + _TOLERANCE_SECONDS
    for duration in durations:
        if duration is None:
            yield duration, sum(len(uem) > 0 for uem in uems)
        else:
            long_lengths = lengths[lengths.searchsorted(duration) :]
            yield duration, int(np.floor(long_lengths / duration).sum())


def cut_recording(
    recording: RunRecording, duration: Seconds | None, seed: int | None
) -> list[Segment]:
    """Cut each UEM region into consecutive segments, and drop the remainder.

    Parameters
    ----------
    recording
        The recording to cut.
    duration
        Segment length in seconds, or None for one segment that covers the entire UEM.
    seed
        Seed for a random offset of each region's first segment, no larger than the remainder.
        With None, the first segment starts where the region does.

    Returns
    -------
    list of Segment
        The segments in time order.
    """
    if duration is None:
        return [Segment(recording, None, recording.uem)] if len(recording.uem) else []
    segments = []
    for start, end in recording.uem.tolist():
        count = math.floor((end - start + _TOLERANCE_SECONDS) / duration)
        if seed is not None:
            fraction = random.Random(compute_digest(seed, recording.id, duration, start)).random()
            remainder = max(end - start - count * duration, 0)
            step_count = math.floor(fraction * remainder * _OFFSET_STEPS_PER_SECOND)
            start += step_count / _OFFSET_STEPS_PER_SECOND
        edges = (start + duration * np.arange(count + 1)).round(KEY_TIME_DECIMALS)
        segments += [Segment(recording, duration, edges[None, i : i + 2]) for i in range(count)]
    return segments


def _compute_turns_key(turns: Turns) -> str:
    """Hash `turns` independently of their order, their labels and their file format."""
    spans = turns.spans.round(KEY_TIME_DECIMALS)
    order = np.lexsort((turns.speakers, spans[:, 1], spans[:, 0]))
    _, first_turn_indices, speakers = np.unique(
        turns.speakers[order], return_index=True, return_inverse=True
    )
    return compute_digest(
        spans[order],
        first_turn_indices[speakers],
        turns.excluded.round(KEY_TIME_DECIMALS),
        turns.unscored.round(KEY_TIME_DECIMALS),
    )

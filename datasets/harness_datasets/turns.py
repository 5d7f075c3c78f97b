"""The `Turns` type: the speaker turns of one recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from harness_datasets.spans import Seconds, Spans, as_spans, intersect_spans, merge_spans

if TYPE_CHECKING:
    from pyannote.core import Annotation
else:
    Annotation = Any  # `inspect.signature` evaluates annotations, and the import would load pandas


@dataclass(frozen=True, eq=False)
class Turns:
    """Speaker turns, in any order and possibly overlapping.

    Iterating yields a (start, end, label) tuple for each turn.

    Attributes
    ----------
    spans : ndarray of shape (n_turns, 2)
        Start and end of each turn, in seconds.
    speakers : ndarray of shape (n_turns,)
        Index into `labels` of each turn's speaker.
    labels : tuple of str
        Speaker labels.
    excluded : ndarray of shape (n_excluded, 2)
        NOSCORE regions of a NIST reference. They are treated as outside the UEM.
    unscored : ndarray of shape (n_unscored, 2)
        NON-LEX regions of a NIST reference. Like a collar, they count only for the speaker
        mapping.
    """

    spans: Spans
    speakers: NDArray[np.int64]
    labels: tuple[str, ...]
    excluded: Spans = field(default_factory=as_spans)
    unscored: Spans = field(default_factory=as_spans)

    @classmethod
    def of(cls, turns: Iterable[tuple[Seconds, Seconds, str]] | Annotation = ()) -> Self:
        """Build turns from tuples or from a `pyannote.core.Annotation`.

        Parameters
        ----------
        turns : iterable of (float, float, str), or Annotation
            Start and end in seconds, and the speaker label, of each turn. Empty by default.

        Returns
        -------
        Turns

        Examples
        --------
        >>> Turns.of([(0, 6, "ann"), (4, 12, "bob")]).labels
        ('ann', 'bob')
        """
        if hasattr(turns, "itertracks"):  # an Annotation; importing its class would load pandas
            tracks = turns.itertracks(yield_label=True)
            turns = [(segment.start, segment.end, str(label)) for segment, _, label in tracks]
        rows = list(turns)
        spans = as_spans([row[:2] for row in rows])
        return cls.from_labels(spans, [row[2] for row in rows])

    @classmethod
    def from_labels(cls, spans: Spans, turn_labels: Sequence[str]) -> Self:
        """Build turns from an array of spans and a speaker label for each span.

        Parameters
        ----------
        spans : ndarray of shape (n_turns, 2)
            Start and end of each turn, in seconds.
        turn_labels : sequence of str, of length n_turns
            Speaker label of each turn.

        Returns
        -------
        Turns
            The turns in the same order, with `labels` sorted.
        """
        labels = tuple(sorted(set(turn_labels)))
        index_by_label = {label: index for index, label in enumerate(labels)}
        speakers = np.array([index_by_label[label] for label in turn_labels], dtype=np.int64)
        return cls(spans, speakers, labels)

    def __len__(self) -> int:
        return len(self.spans)

    def __iter__(self) -> Iterator[tuple[Seconds, Seconds, str]]:
        # A list for each turn would trigger garbage collections, whose time is superlinear.
        starts, ends = self.spans.T.tolist()
        labels = [self.labels[speaker] for speaker in self.speakers.tolist()]
        return zip(starts, ends, labels, strict=True)

    def to_annotation(self, uri: str | None = None) -> Annotation:
        """Convert to a `pyannote.core.Annotation` of the recording `uri`, one track per turn."""
        from pyannote.core import Annotation, Segment

        annotation = Annotation(uri)
        for track, (start, end, label) in enumerate(self):
            annotation[Segment(start, end), track] = label
        return annotation

    def get_speech_spans(self) -> Spans:
        """Return the sorted, disjoint spans in which at least one speaker is active."""
        return merge_spans(self.spans)

    def group_by_speaker(self, regions: Spans | None = None) -> dict[str, Spans]:
        """Return the sorted, disjoint spans of each speaker who is active in `regions`, by label.

        `regions` must be sorted and disjoint. By default, all time is included.
        """
        spans_by_label = {}
        for speaker, label in enumerate(self.labels):
            spans = merge_spans(self.spans[self.speakers == speaker])
            if regions is not None:
                spans = intersect_spans(spans, regions)
            if len(spans):
                spans_by_label[label] = spans
        return spans_by_label

    def merge_self_overlaps(self) -> Self:
        """Return the turns sorted by start, with each speaker's overlapping turns merged."""
        spans, speakers = merge_speaker_overlaps(self.spans, self.speakers, len(self.labels))
        return replace(self, spans=spans, speakers=speakers)


def as_turns(turns: Turns | Annotation) -> Turns:
    """Return `Turns` unchanged, and convert whatever else `Turns.of` accepts."""
    return turns if isinstance(turns, Turns) else Turns.of(turns)


def merge_speaker_overlaps(
    spans: Spans, speakers: NDArray[np.int64], speaker_count: int
) -> tuple[Spans, NDArray[np.int64]]:
    """Merge each speaker's overlapping turns, and drop zero-length turns.

    Turns that only touch are not merged, because NIST scoring puts a collar between them.
    The scorer compiles this function, so it must stay within numba's subset of Python.

    Parameters
    ----------
    spans : ndarray of shape (n_turns, 2)
        Start and end of each turn, in any unit.
    speakers : ndarray of shape (n_turns,)
        Speaker index of each turn, in `range(speaker_count)`.
    speaker_count : int
        Number of speakers.

    Returns
    -------
    merged_spans : ndarray of shape (n_merged, 2)
        The merged turns, sorted by start.
    merged_speakers : ndarray of shape (n_merged,)
        Speaker index of each merged turn.
    """
    merged_spans = np.empty((len(spans), 2))
    merged_speakers = np.empty(len(spans), np.int64)
    last_index_by_speaker = np.full(speaker_count, -1)
    merged_count = 0
    for turn_index in np.argsort(spans[:, 0].copy(), kind="mergesort"):
        start, end = spans[turn_index, 0], spans[turn_index, 1]
        speaker = speakers[turn_index]
        last_index = last_index_by_speaker[speaker]
        if last_index >= 0 and start < merged_spans[last_index, 1]:
            merged_spans[last_index, 1] = max(merged_spans[last_index, 1], end)
        elif end > start:
            merged_spans[merged_count, 0] = start
            merged_spans[merged_count, 1] = end
            merged_speakers[merged_count] = speaker
            last_index_by_speaker[speaker] = merged_count
            merged_count += 1
    return merged_spans[:merged_count], merged_speakers[:merged_count]

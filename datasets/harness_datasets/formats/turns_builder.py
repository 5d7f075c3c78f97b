"""Accumulation of one recording's parsed records into `Turns`."""

import unicodedata
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from harness_datasets.formats.fields import LineError, parse_seconds, quote_field
from harness_datasets.spans import TIME_DECIMALS, Seconds, Spans, as_spans, merge_spans
from harness_datasets.turns import Turns

type TimePair = tuple[Seconds, Seconds]

MAX_WIDENING_SECONDS = 0.5  # md-eval widens a NON-LEX event by up to this on each side.


def parse_span(onset: str, duration: str) -> TimePair:
    """Parse an onset field and a duration field into start and end seconds."""
    start = parse_seconds(onset, "onset")
    return start, start + parse_seconds(duration, "duration")


def parse_interval(start_field: str, end_field: str) -> TimePair:
    """Parse a start field and an end field into seconds."""
    start, end = parse_seconds(start_field, "start"), parse_seconds(end_field, "end")
    if end < start:
        raise LineError(f"end {end:g} is before start {start:g}: correct the times")
    return start, end


@dataclass
class TurnsBuilder:
    """The turns of one recording parsed so far, and the events that exclude time from scoring."""

    channel: str | None = None
    spans: list[TimePair] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    excluded_spans: list[TimePair] = field(default_factory=list)
    non_lexical_spans: list[TimePair] = field(default_factory=list)
    word_spans: list[TimePair] = field(default_factory=list)
    # The first confidence of each label that could instead be the rest of a name with a space.
    integer_confidences: dict[str, str] = field(default_factory=dict)

    def add_interval(self, start: str, end: str, label: str) -> None:
        """Parse and append a turn that has an end time instead of a duration."""
        self.spans.append(parse_interval(start, end))
        self.labels.append(unicodedata.normalize("NFC", label.strip()))
        if not self.labels[-1]:
            raise LineError(f"no speaker for the turn at {start} s: name its speaker")

    def add_turn(self, channel: str, onset: str, duration: str, label: str) -> None:
        """Parse and append a turn. Raise `LineError` if its channel differs from earlier turns'."""
        self.spans.append(parse_span(onset, duration))
        self.labels.append(label)
        if self.channel is None:
            self.channel = channel
        elif channel != self.channel and channel.lower() != self.channel.lower():
            raise LineError(
                f"channel {quote_field(channel)} in a recording whose earlier turns are on channel "
                f"{quote_field(self.channel)}: use one channel to score them together, "
                "or one id per channel to score them separately"
            )

    def build_turns(self) -> Turns:
        """Build the turns in file order, without those of zero length."""
        spans = _round_spans(self.spans)
        has_duration = spans[:, 1] > spans[:, 0]
        labels = list(compress(self.labels, has_duration.tolist()))
        turns = Turns.from_labels(spans[has_duration], labels)
        if not self.excluded_spans and not self.non_lexical_spans:
            return turns
        unscored_spans = _widen_non_lexical_spans(
            as_spans(self.non_lexical_spans),
            as_spans(self.word_spans),
            as_spans(self.spans)[has_duration],
        )
        return replace(
            turns,
            excluded=merge_spans(_round_spans(self.excluded_spans)),
            unscored=merge_spans(_round_spans(unscored_spans)),
        )


def _round_spans(pairs: list[TimePair] | Spans) -> Spans:
    """Remove the rounding error of onset + duration, which makes adjacent turns overlap."""
    return as_spans(pairs).round(TIME_DECIMALS)


def _widen_non_lexical_spans(event_spans: Spans, word_spans: Spans, turn_spans: Spans) -> Spans:
    """Extend each event to the nearest word or turn boundary, by `MAX_WIDENING_SECONDS` at most.

    Whether an event that ends with its turn extends past it depends on the last bit of
    onset + duration. That case is common in NIST's references, so the inputs must be unrounded,
    as they are in md-eval.
    """
    starts, ends = merge_spans(event_spans).T
    word_spans = merge_spans(word_spans)
    onsets = np.sort([0, *word_spans[:, 0], *turn_spans[:, 0], np.inf])
    offsets = np.sort([0, *word_spans[:, 1], *turn_spans[:, 1], np.inf])

    previous_onsets = onsets[onsets.searchsorted(starts, "right") - 1]
    previous_offsets = offsets[offsets.searchsorted(starts, "right") - 1]
    widened_starts = np.maximum(previous_onsets, previous_offsets)
    widened_starts = widened_starts.clip(min=starts - MAX_WIDENING_SECONDS)

    next_onsets = onsets[onsets.searchsorted(ends)]
    next_offsets = offsets[offsets.searchsorted(ends, "right")]
    widened_ends = np.minimum(next_onsets, next_offsets)
    widened_ends = widened_ends.clip(max=ends + MAX_WIDENING_SECONDS)

    # A time is inside a word if an odd number of word boundaries precede it.
    word_boundaries = word_spans.ravel()
    starts_in_word = word_boundaries.searchsorted(starts) % 2 == 1
    ends_in_word = word_boundaries.searchsorted(ends, "right") % 2 == 1
    widened_starts = np.where(starts_in_word, starts, widened_starts)
    widened_ends = np.where(ends_in_word, ends, widened_ends)
    return np.column_stack([widened_starts, widened_ends])

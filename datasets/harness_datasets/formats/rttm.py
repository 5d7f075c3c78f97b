"""Parser and writer for RTTM, NIST's Rich Transcription Time Marked format."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import chain

from harness_datasets.formats.fields import (
    LineError,
    format_seconds,
    make_field_count_error,
    normalize_id,
    quote_field,
)
from harness_datasets.formats.turns_builder import TurnsBuilder, parse_span
from harness_datasets.spans import TIME_DECIMALS, Seconds
from harness_datasets.turns import Turns, as_turns

# Record type, start, end, and the orthography, subtype and speaker fields.
type _Record = tuple[str, Seconds, Seconds, str]

LINE_SYNTAX = "SPEAKER id channel onset duration <NA> <NA> speaker <NA> <NA>"
MIN_FIELD_COUNT = 8
MAX_FIELD_COUNT = 10
LEADING_FIELD_COUNT = 5  # Up to and including the duration.
LEXEME_PADDING_SECONDS = 0.001
IGNORED_TYPES = frozenset(
    {
        "A/P",
        "CB",
        "EDIT",
        "FILLER",
        "IP",
        "NO_RT_METADATA",
        "NON-SPEECH",
        "SEGMENT",
        "SPKR-INFO",
        "SU",
    }
)
_NUMBER_PATTERN = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_NULL_VALUES = frozenset({"<na>", "na", "n/a", "-", "nan", "none"})


def parse_line(builders: defaultdict[str, TurnsBuilder], line: str) -> None:
    """Add the record on `line` to the builder of its recording."""
    fields = line.split(None, LEADING_FIELD_COUNT)
    record_type = fields[0].upper()
    if record_type in IGNORED_TYPES:
        return
    if len(fields) <= LEADING_FIELD_COUNT:
        raise make_field_count_error(len(fields), MIN_FIELD_COUNT, LINE_SYNTAX)
    _, recording_id, channel, onset, duration, trailing_text = fields
    builder = builders[recording_id]
    if record_type == "SPEAKER":
        label, confidence = _parse_speaker_fields(trailing_text)
        if confidence in ("0", "1"):
            first_confidence = builder.integer_confidences.setdefault(label, confidence)
            if confidence != first_confidence:
                raise LineError(
                    f"speakers {quote_field(f'{label} 0')} and {quote_field(f'{label} 1')} "
                    "(space in a speaker name?): remove the space, or write confidences as 1.0"
                )
        builder.add_turn(channel, onset, duration, label)
        return
    spans_by_type = {
        "NOSCORE": builder.excluded_spans,
        "NON-LEX": builder.non_lexical_spans,
        "LEXEME": builder.word_spans,
    }
    if record_type not in spans_by_type:
        raise LineError(f"unknown type {quote_field(fields[0])}: write `{LINE_SYNTAX}`")
    if duration.upper() != "<NA>":
        # An asterisk marks an estimated time.
        spans_by_type[record_type].append(parse_span(onset.rstrip("*"), duration.rstrip("*")))


@lru_cache(maxsize=1024)
def _parse_speaker_fields(trailing_text: str) -> tuple[str, str]:
    """Extract the speaker and confidence from the fields after the duration, which often repeat."""
    fields = trailing_text.split()
    field_count = LEADING_FIELD_COUNT + len(fields)
    if not MIN_FIELD_COUNT <= field_count <= MAX_FIELD_COUNT:
        raise make_field_count_error(field_count, MIN_FIELD_COUNT, LINE_SYNTAX)
    orthography, _, label, *optional_fields = fields
    confidence = optional_fields[0] if optional_fields else "<NA>"
    # If optional fields are omitted, a space in a name shifts fields without exceeding the count.
    if confidence.isdigit():
        is_shifted = confidence not in ("0", "1") or label.lower() in ("speaker", "spk")
    else:
        is_null = confidence.lower() in _NULL_VALUES
        is_shifted = not is_null and not _NUMBER_PATTERN.fullmatch(confidence)
    if is_shifted or _NUMBER_PATTERN.fullmatch(orthography):
        raise LineError(
            f"unexpected fields {quote_field(' '.join(fields))} after the duration "
            f"(space in a speaker name or recording id?): write `{LINE_SYNTAX}`"
        )
    return label, confidence


def format_rttm(recordings: Mapping[str, Turns]) -> str:
    """Format speaker turns as RTTM.

    Parameters
    ----------
    recordings : mapping of str to Turns
        Turns by recording id. White space in ids and labels becomes `_`, and each speaker's
        overlapping turns are merged.

    Returns
    -------
    str
        Text that md-eval accepts, and scores as the built-in scorer scores `recordings`.

    Examples
    --------
    >>> format_rttm({"talk": Turns.of([(0.5, 2, "ann")])}).strip()
    'SPEAKER talk 1 0.500 1.500 <NA> <NA> ann <NA> <NA>'
    """
    lines = []
    for name, annotation in recordings.items():
        recording_id, turns = normalize_id(name), as_turns(annotation)
        records = chain(_iter_speaker_records(turns), _iter_unscored_records(turns))
        for record_type, start, end, detail_fields in records:
            onset, duration = format_seconds(start), format_seconds(end - start)
            lines.append(
                f"{record_type} {recording_id} 1 {onset} {duration} {detail_fields} <NA> <NA>\n"
            )
    return "".join(lines)


def _iter_speaker_records(turns: Turns) -> Iterator[_Record]:
    # Normalization can map two labels to the same text. The dict is an ordered set.
    unique_labels: dict[str, None] = {}
    for label in map(normalize_id, turns.labels):
        while label in unique_labels:
            label += "_"
        unique_labels[label] = None
    spans = turns.spans.round(TIME_DECIMALS).clip(min=0)
    normalized_turns = Turns(spans, turns.speakers, tuple(unique_labels))
    for start, end, label in normalized_turns.merge_self_overlaps():
        yield "SPEAKER", start, end, f"<NA> <NA> {label}"


def _iter_unscored_records(turns: Turns) -> Iterator[_Record]:
    for record_type, subtype, spans in (
        ("NOSCORE", "<NA>", turns.excluded),
        ("NON-LEX", "other", turns.unscored),
    ):
        for start, end in spans.round(TIME_DECIMALS).tolist():
            yield record_type, start, end, f"<NA> {subtype} <NA>"
            # The span is already widened. An enclosing word stops readers from widening it again.
            word_start = max(start - LEXEME_PADDING_SECONDS, 0)
            yield "LEXEME", word_start, end + LEXEME_PADDING_SECONDS, "<NA> other <NA>"

"""Parser for STM, NIST's Segment Time Marked format for transcripts."""

import re
from collections import defaultdict
from functools import partial
from pathlib import Path

from harness_datasets.formats.fields import (
    LineError,
    make_field_count_error,
    parse_lines,
    read_annotation_lines,
)
from harness_datasets.formats.turns_builder import TurnsBuilder, parse_interval

LINE_SYNTAX = "id channel speaker start end transcript"
MIN_FIELD_COUNT = 5
# What remains of `Guest 1 2.5 4.0` after the speaker `Guest`.
_SHIFTED_TIMES_PATTERN = re.compile(r"\d+ \d+\.\d+ \d+\.\d+")


def read_stm(path: Path) -> dict[str, TurnsBuilder]:
    """Read the segments of an STM file by recording id. All channels of a recording are merged."""
    builders: defaultdict[str, TurnsBuilder] = defaultdict(TurnsBuilder)
    parse_lines(path, read_annotation_lines(path), partial(_parse_line, builders))
    return builders


def _parse_line(builders: defaultdict[str, TurnsBuilder], line: str) -> None:
    fields = line.split()
    if len(fields) < MIN_FIELD_COUNT:
        raise make_field_count_error(len(fields), MIN_FIELD_COUNT, LINE_SYNTAX)
    recording_id, _, speaker, start, end, *words = fields
    if _SHIFTED_TIMES_PATTERN.fullmatch(" ".join(fields[3:6])):
        raise LineError(f"three times (space in a speaker name?): write `{LINE_SYNTAX}`")
    builder = builders[recording_id]
    is_ignored = "ignore_time_segment_in_scoring" in map(str.lower, words)
    if is_ignored or speaker.lower() == "excluded_region":
        builder.excluded_spans.append(parse_interval(start, end))
    elif not speaker.lower().endswith("inter_segment_gap"):
        builder.add_interval(start, end, speaker)

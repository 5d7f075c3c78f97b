"""Parser and writer for `start end label` lines: Audacity's label tracks and `.lab` files."""

import re
from collections.abc import Mapping
from pathlib import Path

from harness_datasets.errors import DatasetError
from harness_datasets.formats.fields import (
    LineError,
    make_field_count_error,
    normalize_id,
    parse_lines,
    read_annotation_lines,
)
from harness_datasets.formats.turns_builder import TurnsBuilder
from harness_datasets.turns import Turns

LINE_SYNTAX = "start end label"
SPEECH_LABEL = "speech"
"""The label of a region whose speaker the file does not give."""
NON_SPEECH_LABELS = frozenset(
    {"sil", "<sil>", "silence", "silent", "pause", "nonspeech", "non-speech", "non_speech"}
    | {"nospeech", "no_speech", "noise", "music"}
)
MIN_HTK_END_TIME = 100_000  # One frame of 10 ms. In seconds, this exceeds the longest recording.
FIRST_LINE_PATTERN = re.compile(r"\s*\d[\d.,]*[ \t]+\d[\d.,]*(?:\s|$)")
# Audacity writes the locale's separator. A comma before three digits could group thousands.
_DECIMAL_COMMA_PATTERN = re.compile(r"(?<=\d),(?!\d{3}$)")


def read_labels(path: Path) -> dict[str, TurnsBuilder]:
    """Read a label file, whose stem is the recording id and whose labels are the speakers."""
    builder = TurnsBuilder()

    def parse_line(line: str) -> None:
        fields = line.strip().split(None, 2)
        if fields[0] == "\\":  # Audacity's frequency range of the preceding label.
            return
        if len(fields) < 2:
            raise make_field_count_error(len(fields), 2, LINE_SYNTAX)
        label = fields[2] if len(fields) > 2 else SPEECH_LABEL
        if "\t" in label:
            raise LineError(f"more than 3 tab-separated fields: write `{LINE_SYNTAX}`")
        start, end = _replace_decimal_comma(fields[0]), _replace_decimal_comma(fields[1])
        is_speech = label.lower() == SPEECH_LABEL or label == "sp"  # VBx writes `sp`.
        if label.lower() not in NON_SPEECH_LABELS:
            builder.add_interval(start, end, SPEECH_LABEL if is_speech else label)
            if end.isdecimal() and int(end) >= MIN_HTK_END_TIME:
                raise LineError(
                    f"end {end} is in HTK's units of 100 ns, or in samples: write seconds"
                )

    parse_lines(path, read_annotation_lines(path, has_comments=False), parse_line)
    if SPEECH_LABEL in builder.labels and len(set(builder.labels)) > 1:
        raise DatasetError(
            f"{path} has regions with a speaker and regions with no label or `{SPEECH_LABEL}`: "
            "name the speaker of every region"
        )
    return {normalize_id(path.stem): builder}


def _replace_decimal_comma(field: str) -> str:
    return _DECIMAL_COMMA_PATTERN.sub(".", field) if "," in field else field


def format_labels(recordings: Mapping[str, Turns]) -> str:
    """Format the turns of one recording as an Audacity label track."""
    [turns] = recordings.values()
    return "".join(
        f"{start:.6f}\t{end:.6f}\t{' '.join(label.split())}\n"
        for start, end, label in turns.merge_self_overlaps()
    )

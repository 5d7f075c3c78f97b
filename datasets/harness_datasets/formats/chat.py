"""Parser for CHAT, the transcript format of TalkBank and CHILDES."""

import re
import warnings
from collections.abc import Iterator
from pathlib import Path

from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.files import read_lines
from harness_datasets.formats.fields import LineError, normalize_id
from harness_datasets.formats.turns_builder import TurnsBuilder
from harness_datasets.messages import format_count
from harness_datasets.spans import MAX_SECONDS

_UTTERANCE_PATTERN = re.compile(r"\*([^:]+):(.*)")
# Milliseconds between two U+0015 characters. Older files put the media's name before them.
_TIME_BULLET_PATTERN = re.compile(r'[\x15•](?:%\w+:"[^"]*"_)?(\d+)_(\d+)-?[\x15•]')
# The word `0` marks an action without speech.
_ACTION_PATTERN = re.compile(r"\s*0\s*(?:\[[^\]]*\]\s*|&=\S+\s+)*[.!?]")


def read_chat(path: Path) -> dict[str, TurnsBuilder]:
    """Read the timed utterances of a CHAT file, whose stem is the recording id.

    An utterance without a time lies between its timed neighbors, so that gap is not scored.
    """
    builder = TurnsBuilder()
    untimed_count = 0
    previous_end = 0.0
    gap_start: float | None = None
    for line_number, line in _iter_logical_lines(path):
        try:
            if line.startswith(("@", "%")):
                continue
            if not (match := _UTTERANCE_PATTERN.fullmatch(line)):
                raise LineError("not a header or a tier: write an utterance as `*ANN: text`")
            speaker, text = match.groups()
            if _ACTION_PATTERN.match(text):
                continue
            bullets = _TIME_BULLET_PATTERN.findall(text)
            if not bullets:
                untimed_count += 1
                gap_start = previous_end
            for bullet in bullets:
                start, end = (float(milliseconds) / 1000 for milliseconds in bullet)
                builder.add_interval(str(start), str(end), speaker)
                if gap_start is not None and gap_start < start:
                    builder.excluded_spans.append((gap_start, start))
                gap_start = None
                previous_end = max(previous_end, end)
        except LineError as error:
            raise DatasetError(f"{path}, line {line_number}, {error}") from None
    if not builder.spans:
        raise DatasetError(f"{path} has no time bullets: link it to its audio in CLAN")
    if gap_start is not None:
        builder.excluded_spans.append((gap_start, MAX_SECONDS))
    if untimed_count:
        message = (
            f"{path} has {format_count(untimed_count, 'utterance')} without a time bullet; "
            "the gaps that contain them are not scored"
        )
        warnings.warn(message, DatasetWarning, stacklevel=2)
    return {normalize_id(path.stem): builder}


def _iter_logical_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield each line with its number, joined with the indented lines that continue it."""
    first_line_number = 0
    parts: list[str] = []
    for line_number, line in enumerate(read_lines(path), start=1):
        if not (text := line.strip()):
            continue
        is_continuation = line[0].isspace() and not re.match(r"[*%][^\s:]+:|@[A-Z]", text)
        if parts and not is_continuation:
            yield first_line_number, " ".join(parts)
            parts = []
        if not parts:
            first_line_number = line_number
        parts.append(text)
    if parts:
        yield first_line_number, " ".join(parts)

"""Parser for segments in JSON: SegLST, CHiME's transcripts and the output of `diarize`."""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from harness_datasets.errors import DatasetError
from harness_datasets.formats.fields import LineError, normalize_id
from harness_datasets.formats.turns_builder import TurnsBuilder, parse_interval
from harness_datasets.turns import Turns

# Matches the beginning of a list of segments, or of the output of `format_json`.
FIRST_SEGMENT_PATTERN = re.compile(
    r'\s*\[\s*\{(?=.*"speaker")(?=.*"start_time")'
    r'|\s*\{(?:\s*"[^"]*": \[\],)*\s*"[^"]*": \[\s*\{\s*"start":[^,]*,\s*"end":[^,]*,\s*"speaker"',
    re.DOTALL,
)
_CLOCK_TIME_PATTERN = re.compile(r"(\d+):(\d\d?):(\d\d?(?:\.\d+)?)")
_SYNTAX_HINT = "write a list of objects with session_id, speaker, start_time and end_time"


def read_segment_json(path: Path) -> dict[str, TurnsBuilder]:
    """Read segments by recording id, which is their `session_id` or else the file's stem."""
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{path} is not valid JSON ({error}): {_SYNTAX_HINT}") from None
    builders: defaultdict[str, TurnsBuilder] = defaultdict(TurnsBuilder)
    if isinstance(document, dict) and all(map(_is_turn_list, document.values())):
        builders |= {normalize_id(name): TurnsBuilder() for name in document}
        document = [
            {"session_id": name, "start_time": turn["start"], "end_time": turn["end"], **turn}
            for name, turns in document.items()
            for turn in turns
        ]
    if not isinstance(document, list):
        raise DatasetError(f"{path} is not SegLST or CHiME JSON: {_SYNTAX_HINT}")
    default_id = path.stem.removesuffix(".seglst")
    for number, segment in enumerate(document, start=1):
        try:
            _add_segment(builders, segment, default_id)
        except LineError as error:
            raise DatasetError(f"{path}, segment {number}, {error}") from None
    if len(builders) > 1 and any(_get_session_id(segment) is None for segment in document):
        raise DatasetError(f"{path} has segments with and without session_id: {_SYNTAX_HINT}")
    _validate_distinct_ids(path, builders)
    return builders


def _validate_distinct_ids(path: Path, recording_ids: Iterable[str]) -> None:
    """Reject two spellings of one id, which would split a recording in two."""
    id_by_key: dict[str, str] = {}
    for recording_id in recording_ids:
        key = unicodedata.normalize("NFKC", recording_id).casefold().rstrip(".")
        if id_by_key.setdefault(key, recording_id) != recording_id:
            raise DatasetError(
                f"{path} has the ids {id_by_key[key]!r} and {recording_id!r}: "
                "spell them identically, or rename one if they are different recordings"
            )


def _is_turn_list(value: object) -> bool:
    return isinstance(value, list) and all(
        isinstance(turn, dict) and turn.keys() == {"start", "end", "speaker"} for turn in value
    )


def _get_session_id(segment: Mapping[str, object]) -> object:
    return segment.get("session_id", segment.get("session"))


def _add_segment(
    builders: defaultdict[str, TurnsBuilder], segment: object, default_id: str
) -> None:
    if not isinstance(segment, dict):
        raise LineError(f"not an object: {_SYNTAX_HINT}")
    session_id = _get_session_id(segment)
    builder = builders[normalize_id(default_id if session_id is None else str(session_id).strip())]
    start, end = _get_seconds(segment, "start_time"), _get_seconds(segment, "end_time")
    speaker = segment.get("speaker")
    if isinstance(speaker, str | int):
        builder.add_interval(start, end, str(speaker))
    elif segment.get("words") == "[redacted]":  # CHiME's zeroed audio.
        builder.excluded_spans.append(parse_interval(start, end))
    else:
        raise LineError(f"no speaker: {_SYNTAX_HINT}")


def _get_seconds(segment: Mapping[str, object], key: str) -> str:
    value = segment.get(key)
    if isinstance(value, dict):
        raise LineError(
            f"{key} has one time per device, as in CHiME-5: use CHiME-6's synchronized "
            "transcripts, or keep only the time of the evaluated device"
        )
    if value is None:
        raise LineError(f"no {key}: {_SYNTAX_HINT}")
    if match := _CLOCK_TIME_PATTERN.fullmatch(str(value)):
        hours, minutes, seconds = map(float, match.groups())
        return str(hours * 3600 + minutes * 60 + seconds)
    return str(value)


def format_json(recordings: Mapping[str, Turns]) -> str:
    """Format a JSON object that maps each recording id to its list of turns."""
    document = {}
    for recording_id, turns in recordings.items():
        document[recording_id] = [
            {"start": round(start, 3), "end": round(end, 3), "speaker": speaker}
            for start, end, speaker in turns
        ]
    return json.dumps(document, indent=1) + "\n"

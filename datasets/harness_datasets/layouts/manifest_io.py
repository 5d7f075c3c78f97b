"""Parsing shared by the manifest formats: lines, JSON entries, paths and times."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated

import msgspec

from harness_datasets.errors import DatasetError
from harness_datasets.files import read_lines
from harness_datasets.formats import normalize_id
from harness_datasets.formats.readers import ANY_SPEAKER_LABELS
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import make_absolute_path
from harness_datasets.spans import MAX_SECONDS, TIME_DECIMALS, Seconds, Spans, as_spans, merge_spans
from harness_datasets.turns import Turns

type ValidSeconds = Annotated[float, msgspec.Meta(ge=0, le=MAX_SECONDS)]
type NonEmptyString = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]
type TurnRow = tuple[Seconds, Seconds, str]

MAX_ERRORS_PER_FILE = 20


def read_manifest_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the location ("PATH, line N") and the stripped text of each non-blank line."""
    for line_number, line in enumerate(read_lines(path), start=1):
        location = f"{path}, line {line_number}"
        if "\0" in line:
            raise DatasetError(f"{location}, is not text; save it as UTF-8")
        if text := line.strip():
            yield location, text


def read_key_value_table(
    index: CorpusIndex, path: Path, syntax: str
) -> Iterator[tuple[str, str, str]]:
    """Yield the location, key and value of each line. `syntax` describes a line in errors."""
    seen_keys = set()
    for location, line in read_manifest_lines(path):
        if line.startswith("#"):
            continue
        fields = line.split(None, 1)
        if len(fields) < 2:
            raise DatasetError(f"{location}: too few fields; write `{syntax}`")
        key, value = fields
        if key in seen_keys:
            index.add_error(f"{location}: duplicate id {key}; rename or remove one")
        else:
            seen_keys.add(key)
            yield location, normalize_id(key), value


def read_json_entries[Entry](
    index: CorpusIndex, path: Path, entry_type: type[Entry], description: str
) -> Iterator[tuple[str, Entry]]:
    """Decode a JSON Lines file, or a file with one JSON array.

    Parameters
    ----------
    index : CorpusIndex
        Receives an error for each invalid line. Reading stops after `MAX_ERRORS_PER_FILE` errors.
    path : Path
        The file, optionally gzip-compressed.
    entry_type : type
        msgspec schema of one line.
    description : str
        Name of the entries in error messages, such as "each recording".

    Yields
    ------
    location : str
        Path, and line or entry number, for messages.
    entry : entry_type
        The decoded line.
    """
    decoder = msgspec.json.Decoder(entry_type, strict=False)
    error_count = 0
    with index.collect_errors():
        for location, text in _split_json_entries(path):
            try:
                yield location, decoder.decode(text)
            except (msgspec.DecodeError, RecursionError) as error:
                index.add_error(
                    f"{location}: {error}; write {description} as one JSON object per line"
                )
                error_count += 1
                if error_count == MAX_ERRORS_PER_FILE:
                    return


def _split_json_entries(path: Path) -> Iterator[tuple[str, str | msgspec.Raw]]:
    # lhotse's DIHARD recipe writes an array to a file named .jsonl.gz.
    _, first_line = next(read_manifest_lines(path), ("", ""))
    if not first_line.startswith("["):
        yield from read_manifest_lines(path)
        return
    try:
        entries = msgspec.json.decode("\n".join(read_lines(path)), type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise DatasetError(f"{path}: {error}; write one JSON object per line") from None
    for entry_number, entry in enumerate(entries, start=1):
        yield f"{path}, entry {entry_number}", entry


def is_placeholder_label(label: str, recording_id: str) -> bool:
    """Check whether a speaker label stands for any speaker: `speech`, `unknown` or the id."""
    if label.lower() in ANY_SPEAKER_LABELS:
        return True
    return label.strip("_-.") in (recording_id.strip("_-."), recording_id.partition(".")[0])


def resolve_manifest_path(path_text: str, manifest_path: Path) -> Path:
    """Resolve a path that is written in a manifest.

    A relative path is tried against the manifest's directory, each of its ancestors (recipes write
    paths relative to their root), and then the working directory. If none exists, the first
    candidate is returned.
    """
    if path_text.startswith(("/", "~/")):
        return make_absolute_path(path_text)
    for directory in manifest_path.parents:
        candidate = directory / path_text
        if candidate.exists():
            return candidate
    candidate = make_absolute_path(path_text)
    return candidate if candidate.exists() else manifest_path.parent / path_text


def build_rounded_turns(rows: Iterable[TurnRow]) -> Turns:
    """Round times and drop zero-length turns as the RTTM reader does, so layouts score equally."""
    rounded_rows = (
        (round(start, TIME_DECIMALS), round(end, TIME_DECIMALS), label)
        for start, end, label in rows
    )
    return Turns.of((start, end, label) for start, end, label in rounded_rows if end > start)


def merge_rounded_regions(
    regions_by_id: Mapping[str, Iterable[tuple[Seconds, Seconds]]],
) -> dict[str, Spans]:
    """Round each recording's (start, end) pairs as the UEM reader does, and compute their union."""
    return {
        recording_id: merge_spans(as_spans(list(regions)).round(TIME_DECIMALS))
        for recording_id, regions in regions_by_id.items()
    }

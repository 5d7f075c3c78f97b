"""Readers that load annotations from any combination of files and directories."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.files import (
    filter_by_suffix,
    filter_text_files,
    find_files,
    strip_gzip_suffix,
)
from harness_datasets.formats import (
    chat,
    elan,
    labels,
    mdtm,
    rttm,
    segment_json,
    stm,
    textgrid,
    uem,
)
from harness_datasets.formats.fields import (
    normalize_id,
    parse_lines,
    quote_field,
    read_annotation_lines,
)
from harness_datasets.formats.merging import merge_annotations
from harness_datasets.formats.turns_builder import TimePair, TurnsBuilder
from harness_datasets.messages import format_count, format_truncated_list
from harness_datasets.spans import Spans, as_spans, merge_spans
from harness_datasets.turns import Turns

TURNS_SUFFIXES = ".rttm", ".mdtm"
"""NIST's formats, which take precedence over the others in a directory."""
UEM_SUFFIXES = (".uem",)
SIGNATURE_BYTES = 4096
NULL_LABELS = "<na>", "n/a", "null"
"""Values that toolkits write for an unknown speaker."""
ANY_SPEAKER_LABELS = labels.SPEECH_LABEL, "unknown", "unk"
"""Labels that mark speech by any speaker if they are a recording's only label."""

_READERS: dict[str, Callable[[Path], dict[str, TurnsBuilder]]] = {
    ".cha": chat.read_chat,
    ".eaf": elan.read_elan,
    ".json": segment_json.read_segment_json,
    ".lab": labels.read_labels,
    ".seglst": segment_json.read_segment_json,
    ".stm": stm.read_stm,
    ".textgrid": textgrid.read_textgrid,
    ".txt": labels.read_labels,
}
# Unrelated files have these suffixes too, so the beginning of the content must match as well.
_SIGNATURE_PATTERNS = {
    ".json": segment_json.FIRST_SEGMENT_PATTERN,
    ".lab": labels.FIRST_LINE_PATTERN,
    ".txt": labels.FIRST_LINE_PATTERN,
}


def read_turns(*paths: str | Path) -> dict[str, Turns]:
    """Read speaker turns from annotation files.

    Parameters
    ----------
    *paths : str or Path
        Files, or directories to search recursively. The suffix gives the format: `.rttm`, `.mdtm`,
        `.stm`, `.json` (SegLST or CHiME), `.TextGrid`, `.eaf`, `.cha`, `.txt` (Audacity labels) or
        `.lab`. A file with another suffix is RTTM or MDTM. In a directory, these two formats
        take precedence.

    Returns
    -------
    dict of str to Turns
        Turns by recording id. Zero-length turns are dropped with a `DatasetWarning`.

    Raises
    ------
    DatasetError
        If a path does not exist, a line is invalid, or two files differ on one recording.
    """
    return _merge_files([item for path in paths for item in _read_turns_path(_resolve_path(path))])


def read_references(*paths: str | Path) -> dict[str, Turns]:
    """Read files like `read_turns`, and raise `DatasetError` if a turn has no known speaker."""
    references = read_turns(*paths)
    for recording_id, reference in references.items():
        validate_reference_speakers(recording_id, reference)
    if message := describe_speech_only_references(references):
        warnings.warn(message, DatasetWarning, stacklevel=2)
    return references


def describe_speech_only_references(references: Mapping[str, Turns]) -> str:
    """Return a warning about references that mark speech without speakers, or else ""."""
    recording_ids = [
        recording_id
        for recording_id, reference in references.items()
        if len(reference.labels) == 1 and reference.labels[0].lower() in ANY_SPEAKER_LABELS
    ]
    if not recording_ids:
        return ""
    return (
        f"the reference of {format_truncated_list(recording_ids)} marks speech, not speakers, so "
        "all speech counts as one speaker's; name the speakers to measure diarization"
    )


def validate_reference_speakers(recording_id: str, reference: Turns) -> None:
    """Raise `DatasetError` for a placeholder label, which would merge all unknown speakers."""
    for label in reference.labels:
        if label.lower() in NULL_LABELS:
            raise DatasetError(
                f"the reference of {recording_id} has turns whose speaker is {label!r}; "
                "name the speaker of every turn"
            )


def read_uem(*paths: str | Path) -> dict[str, Spans]:
    """Read the regions to evaluate from UEM files.

    Parameters
    ----------
    *paths : str or Path
        Files, or directories to search recursively for `.uem` files.

    Returns
    -------
    dict of str to ndarray of shape (n_regions, 2)
        Sorted, disjoint regions in seconds, by recording id.

    Raises
    ------
    DatasetError
        If a path does not exist, a line is invalid, or two files differ on one recording.
    """
    file_paths = [file_path for path in paths for file_path in _find_uem_files(_resolve_path(path))]
    return _merge_files([(path, _read_uem_file(path)) for path in file_paths])


def select_secondary_files(paths: Iterable[Path], annotated_ids: Collection[str]) -> list[Path]:
    """Select the annotation files, other than RTTM and MDTM, that a directory contributes.

    A file that is named after one of `annotated_ids` is omitted with a `DatasetWarning`. There is
    no warning for a `.lab` file, which corpora commonly ship beside RTTM.
    """
    selected_paths, ignored_names = [], []
    for path in filter(_has_signature, filter_by_suffix(paths, _READERS)):
        if normalize_id(path.stem) not in annotated_ids:
            selected_paths.append(path)
        elif path.suffix.lower() != ".lab":
            ignored_names.append(path.name)
    if ignored_names:
        message = (
            f"ignored {format_truncated_list(ignored_names)}, because RTTM or MDTM files of the "
            "same recordings take precedence"
        )
        warnings.warn(message, DatasetWarning, stacklevel=2)
    return selected_paths


def _has_signature(path: Path) -> bool:
    pattern = _SIGNATURE_PATTERNS.get(path.suffix.lower())
    if pattern is None:
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        # Without NUL bytes, UTF-16 matches too, and its reader reports the encoding.
        text = file.read(SIGNATURE_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    return bool(pattern.match(text))


def _merge_files[Annotation: (Turns, Spans)](
    file_annotations: Sequence[tuple[Path, dict[str, Annotation]]],
) -> dict[str, Annotation]:
    annotations, conflicts = merge_annotations(file_annotations)
    if conflicts:
        (first_path, second_path), recording_ids = next(iter(conflicts.items()))
        raise DatasetError(
            f"{first_path} and {second_path} differ on recording {quote_field(recording_ids[0])}: "
            "pass only one of them, or concatenate them if they are parts of one annotation"
        )
    return annotations


def _resolve_path(path: str | Path) -> Path:
    path = Path(path).expanduser()
    if not path.exists():
        raise DatasetError(f"{path} does not exist: check the path")
    return path


def _find_uem_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    file_paths = sorted(filter_text_files(find_files(path), UEM_SUFFIXES))
    if not file_paths:
        raise DatasetError(f"{path} has no .uem file: pass the file paths")
    return file_paths


def _read_turns_path(path: Path) -> list[tuple[Path, dict[str, Turns]]]:
    """Read a file, or each annotation file in a directory."""
    if not path.is_dir():
        return [(path, _read_turns_file(path))]
    file_paths = sorted(find_files(path))
    nist_paths = filter_text_files(file_paths, TURNS_SUFFIXES)
    file_turns = [(file_path, _read_turns_file(file_path)) for file_path in nist_paths]
    nist_ids = {recording_id for _, turns_by_id in file_turns for recording_id in turns_by_id}
    nist_ids |= {normalize_id(strip_gzip_suffix(file_path).stem) for file_path in nist_paths}
    for file_path in select_secondary_files(file_paths, nist_ids):
        turns_by_id = _read_turns_file(file_path)
        new_turns = {name: turns for name, turns in turns_by_id.items() if name not in nist_ids}
        file_turns.append((file_path, new_turns))
    if not file_turns:
        raise DatasetError(
            f"{path} has no .rttm or .mdtm file, nor any other annotation file: pass the file paths"
        )
    return file_turns


def _is_nist_file(path: Path) -> bool:
    """Distinguish RTTM and MDTM, or a file without records, from Audacity labels."""
    lines = read_annotation_lines(path)
    first_line = next((line for line in lines if line.strip()), "")
    is_rttm = (
        first_line.strip().upper().startswith(("SPEAKER", "NO", "LEXEME", *rttm.IGNORED_TYPES))
    )
    return not first_line or is_rttm or mdtm.is_mdtm(lines)


def _read_nist_file(path: Path) -> dict[str, TurnsBuilder]:
    lines = read_annotation_lines(path)
    is_mdtm = mdtm.is_mdtm(lines) or strip_gzip_suffix(path).suffix.lower() == ".mdtm"
    parse_line = mdtm.parse_line if is_mdtm else rttm.parse_line
    builders: defaultdict[str, TurnsBuilder] = defaultdict(TurnsBuilder)
    parse_lines(path, lines, partial(parse_line, builders))
    return builders


def _read_turns_file(path: Path) -> dict[str, Turns]:
    suffix = path.suffix.lower()
    if suffix == ".txt" and _is_nist_file(path):
        builders = _read_nist_file(path)
    else:
        builders = _READERS.get(suffix, _read_nist_file)(path)
    turns_by_id = {
        recording_id: builder.build_turns() for recording_id, builder in builders.items()
    }
    parsed_count = sum(len(builder.spans) for builder in builders.values())
    dropped_count = parsed_count - sum(map(len, turns_by_id.values()))
    if dropped_count:
        message = f"{path}: dropped {format_count(dropped_count, 'zero-length turn')}"
        warnings.warn(message, DatasetWarning, stacklevel=4)
    return turns_by_id


def _read_uem_file(path: Path) -> dict[str, Spans]:
    regions: defaultdict[str, list[TimePair]] = defaultdict(list)
    parse_lines(path, read_annotation_lines(path), partial(uem.parse_line, regions))
    return {recording_id: merge_spans(as_spans(pairs)) for recording_id, pairs in regions.items()}

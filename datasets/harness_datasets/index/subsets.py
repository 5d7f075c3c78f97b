"""Selection of a corpus's recordings by a UEM or a list of ids."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness_datasets.errors import DatasetError
from harness_datasets.files import read_lines
from harness_datasets.formats import read_uem
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import make_absolute_path
from harness_datasets.index.id_matching import IdMatcher
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import Spans

type SubsetSpec = str | Path | Sequence[str]

CORPUS_UEM_SUBSET = "uem"
DEFAULT_SUBSET_NAME = "subset"
ID_LIST_HEADERS = {"recording", "id", "uri"}

_UEM_LINE_PATTERN = re.compile(r"\S+\s+\S+\s+[\d.]+\s+[\d.]+")
_ID_SEPARATOR_PATTERN = re.compile(r"[,;\t]")


@dataclass(frozen=True)
class Subset:
    """A selection of recordings.

    Attributes
    ----------
    name : str
        Name that is appended to the corpus's condition.
    ids : tuple of str
        Sorted recording ids, spelled as in the corpus.
    uems : dict of str to ndarray of shape (n_regions, 2)
        Regions to evaluate, in seconds. Empty unless the subset was read from a UEM.
    """

    name: str
    ids: tuple[str, ...]
    uems: dict[str, Spans] = field(default_factory=dict)


def read_subset(spec: SubsetSpec, recording_ids: Collection[str]) -> Subset:
    """Resolve a subset against the recordings of a corpus.

    Parameters
    ----------
    spec : str, Path or sequence of str
        A UEM file or directory, a file with one id per line, comma-separated ids, or a sequence
        of ids.
    recording_ids : collection of str
        Ids of the corpus.

    Returns
    -------
    Subset

    Raises
    ------
    DatasetError
        If the subset is empty or lists a recording that is not in `recording_ids`.
    """
    matcher = IdMatcher(recording_ids)
    if not isinstance(spec, str | Path):
        ids_by_name = _match_names(spec, matcher, "subset")
        return Subset(DEFAULT_SUBSET_NAME, tuple(sorted(set(ids_by_name.values()))))
    path = make_absolute_path(spec)
    # Unlike Path.exists, this accepts a list of ids that is too long for a file name.
    if not spec or not os.path.exists(path):  # noqa: PTH110
        names = _split_names(str(spec))
        if not any(map(matcher.find_id, names)):
            raise DatasetError(
                f"subset={str(spec)!r} is neither a file nor a recording id; pass a UEM, a file "
                f"with one id per line, or {CORPUS_UEM_SUBSET!r}"
            )
        return read_subset(names, recording_ids)
    if path.is_dir() or _is_uem_file(path):
        uems = read_uem(path)
        ids_by_name = _match_names(list(uems), matcher, str(path))
        uems = {ids_by_name[name]: regions for name, regions in uems.items()}
        return Subset(path.stem, tuple(sorted(uems)), uems)
    names = [name for line in _read_content_lines(path) for name in _split_names(line)]
    if names and names[0].lower() in ID_LIST_HEADERS and not matcher.find_id(names[0]):
        del names[0]
    return Subset(path.stem, tuple(sorted(set(_match_names(names, matcher, str(path)).values()))))


def apply_subset(index: CorpusIndex, spec: SubsetSpec) -> None:
    """Restrict `index` to a subset. "uem" selects the recordings that have a UEM in `index`."""
    if isinstance(spec, str) and spec == CORPUS_UEM_SUBSET:
        if not index.uems:
            raise DatasetError(f"subset='uem' requires a UEM, but {index.name} has none")
        subset = Subset(CORPUS_UEM_SUBSET, tuple(index.uems))
    else:
        subset = read_subset(spec, index.references.keys() | index.audio.keys())
    index.uems |= subset.uems
    index.select_recordings(subset.ids)
    index.append_condition(subset.name)


def _read_content_lines(path: Path) -> list[str]:
    lines = map(str.strip, read_lines(path))
    return [line for line in lines if line and not line.startswith(("#", ";;"))]


def _is_uem_file(path: Path) -> bool:
    if path.suffix.lower() == ".uem":
        return True
    return any(map(_UEM_LINE_PATTERN.fullmatch, _read_content_lines(path)))


def _split_names(line: str) -> list[str]:
    names = (name.strip().strip('"') for name in _ID_SEPARATOR_PATTERN.split(line))
    return [name for name in names if name]


def _match_names(names: Sequence[str], matcher: IdMatcher, source: str) -> dict[str, str]:
    if not names:
        raise DatasetError(f"{source} lists no recording; write one id per line")
    ids_by_name = {name: recording_id for name in names if (recording_id := matcher.find_id(name))}
    if unknown_names := [repr(name) for name in names if name not in ids_by_name]:
        raise DatasetError(
            f"{source} lists {format_truncated_list(unknown_names)}, which the corpus does not "
            "have; correct or remove those ids"
        )
    return ids_by_name

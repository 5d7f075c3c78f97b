"""`load_dataset` and `load_references`, which return a validated `Dataset`."""

import warnings
from dataclasses import replace
from pathlib import Path

from harness_datasets.dataset import Dataset, Recording
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.formats import read_uem
from harness_datasets.formats.readers import read_references
from harness_datasets.index.corpus_index import CorpusIndex, Problem
from harness_datasets.index.file_search import make_absolute_path
from harness_datasets.index.groups import compute_groups
from harness_datasets.index.subsets import SubsetSpec, apply_subset, read_subset
from harness_datasets.index.validation import build_dataset, match_similar_ids
from harness_datasets.management.locations import (
    apply_corpus_metadata,
    read_corpus_index,
)
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import as_spans, compute_extent

MAX_REPORTED_ERRORS = 50
GENERIC_REFERENCE_STEMS = "all", "ref", "refs", "reference", "references", "rttm", "rttms"


def load_dataset(
    spec: str | Path, *, need_audio: bool = True, subset: SubsetSpec | None = None
) -> Dataset:
    """Load and validate a corpus. Annotations and audio headers are read, but no samples.

    Parameters
    ----------
    spec : str or Path
        `NAME[:CONDITION]` or `PATH[:OPTION]...`, such as "ami-dev:sdm" or "meetings:ch2". A known
        name takes precedence over a file of that name; `./name` or a `Path` selects the file.
    need_audio : bool, default True
        If false, references without audio are loaded too, and invalid audio is not reported.
    subset : str, Path or sequence of str, optional
        The recordings to load: a UEM, whose regions replace the corpus's; a file with one id per
        line; ids; or "uem" for those that the corpus's own UEMs cover.

    Returns
    -------
    Dataset
        The corpus. A recording with invalid audio is included, and raises when it is read.

    Raises
    ------
    DatasetError
        If problems make results ambiguous. The message has one line per problem.

    Warns
    -----
    DatasetWarning
        For every other problem.

    Examples
    --------
    >>> load_dataset("demo").recordings[0].id
    'synthetic-festival'
    """
    index = read_corpus_index(spec)
    if subset is not None:
        match_similar_ids(index)
        if any(problem.fatal for problem in index.problems):
            report_problems(index.problems)  # An unreadable file would cause unknown ids.
        apply_subset(index, subset)
    dataset = build_dataset(index, need_audio=need_audio)
    report_problems(index.problems)
    return dataset


def select_subset(dataset: Dataset, subset: SubsetSpec) -> Dataset:
    """Restrict a loaded dataset to `subset`, as described in `load_dataset`."""
    recordings = {recording.id: recording for recording in dataset.recordings}
    selection = read_subset(subset, recordings)
    selected_recordings = []
    for recording_id in selection.ids:
        recording = recordings[recording_id]
        uem = selection.uems.get(recording_id, recording.uem)
        selected_recordings.append(replace(recording, uem=uem))
    condition = ":".join(filter(None, [dataset.condition, selection.name]))
    return replace(dataset, recordings=tuple(selected_recordings), condition=condition)


def load_references(
    path: str | Path, *, uem: str | Path | None = None, subset: SubsetSpec | None = None
) -> Dataset:
    """Load annotation files as a dataset without audio.

    Parameters
    ----------
    path : str or Path
        A reference file or directory. The `dataset.toml` and `metadata.csv` in its directory apply.
    uem : str or Path, optional
        A UEM file or directory, which must cover every selected recording.
    subset : str, Path or sequence of str, optional
        As in `load_dataset`.

    Returns
    -------
    Dataset
        Named after `path`, or after its parent if that name is generic, such as `ref.rttm`. Without
        a UEM or `reference_extent = "excerpt"`, every `Recording.uem` is empty.
    """
    path = make_absolute_path(path)
    is_generic = path.stem.lower() in GENERIC_REFERENCE_STEMS
    index = CorpusIndex(path.resolve().parent.name if is_generic else path.stem)
    index.references = read_references(path)
    if uem:
        index.uems = read_uem(uem)
    if is_generic or not path.is_dir():
        apply_corpus_metadata(index, path.parent)
    if path.is_dir():
        apply_corpus_metadata(index, path)
    if subset is not None:
        apply_subset(index, subset)
    if index.has_partial_references and not index.uems:
        index.uems = {
            recording_id: compute_extent(turns.spans)
            for recording_id, turns in index.references.items()
        }
    if uem and (missing_ids := sorted(index.references.keys() - index.uems.keys())):
        index.add_error(
            f"{uem} has no region for recording {format_truncated_list(missing_ids)}; add one, or "
            "pass subset='uem' (--subset uem) to score only the recordings that it lists"
        )
    report_problems(index.problems)
    recordings = tuple(
        Recording(
            recording_id,
            audio=None,
            reference=index.references[recording_id],
            uem=index.uems.get(recording_id, as_spans()),
            group=group,
            attributes=index.attributes.get(recording_id, {}),
        )
        for recording_id, group in compute_groups(index, sorted(index.references)).items()
    )
    return Dataset(index.name, recordings, index.condition, index.note, index.speaker_ids)


def report_problems(problems: list[Problem]) -> None:
    """Raise all fatal problems as one `DatasetError`. If there is none, issue the warnings."""
    error_messages = list(dict.fromkeys(problem.message for problem in problems if problem.fatal))
    omitted_count = len(error_messages) - MAX_REPORTED_ERRORS
    if omitted_count > 0:
        del error_messages[MAX_REPORTED_ERRORS:]
        error_messages.append(f"and {omitted_count} more: see `harness datasets check`")
    if error_messages:
        raise DatasetError("\n".join(error_messages))
    for problem in problems:
        warnings.warn(problem.message, DatasetWarning, stacklevel=3)

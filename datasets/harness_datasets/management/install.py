"""Listing, registration and download of datasets."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness_datasets.corpora.download import Downloader
from harness_datasets.corpora.registry import (
    CORPORA,
    find_corpus_locations,
    find_data_root_corpora,
    get_home_directory,
    register_location,
)
from harness_datasets.dataset import Dataset
from harness_datasets.errors import DatasetError
from harness_datasets.index.file_search import make_absolute_path
from harness_datasets.index.validation import build_dataset
from harness_datasets.management.load import load_dataset, report_problems
from harness_datasets.management.locations import (
    parse_condition,
    read_location,
    split_path_and_options,
)

DATASET_NAME_PATTERN = re.compile(r"\w[\w.-]{0,99}")


@dataclass(frozen=True)
class DatasetEntry:
    """A dataset name that `load_dataset` and `--dataset` accept.

    Attributes
    ----------
    name : str
        The name, in lower case.
    title : str
        Description of a known corpus. Empty for a user's corpus.
    conditions : tuple of str
        Supported conditions. The first is the default.
    access : {"included", "free", "licensed", "own"}
        How the files are obtained. "own" marks a name that the user defined.
    location : str or None
        `PATH[:OPTION]...`, or None if the corpus is neither registered nor in HARNESS_DATA.
    """

    name: str
    title: str
    conditions: tuple[str, ...]
    access: str
    location: str | None


def list_datasets() -> list[DatasetEntry]:
    """List the dataset names and their locations.

    Returns
    -------
    list of DatasetEntry
        The known corpora, followed by the user's corpora in name order.
    """
    locations = find_corpus_locations()
    entries = []
    for name, corpus in CORPORA.items():
        if name == "demo":
            access = "included"
        elif corpus.fetch_files:
            access = "free"
        else:
            access = "licensed"
        location = locations.get(name)
        entries.append(DatasetEntry(name, corpus.title, corpus.conditions, access, location))
    for name in sorted(locations.keys() - CORPORA):
        entries.append(DatasetEntry(name, "", (), "own", locations[name]))
    return entries


def add_dataset(name: str, location: str | Path) -> Dataset:
    """Register a corpus permanently under a name. No files are copied.

    Parameters
    ----------
    name : str
        A known corpus such as "rt06dev", or a new name.
    location : str or Path
        `PATH[:OPTION]...`, as for `load_dataset`. A known corpus takes only its directory.

    Returns
    -------
    Dataset
        The corpus, including any recordings without audio.

    Raises
    ------
    DatasetError
        If `name` is invalid or the corpus does not load. Nothing is registered in that case.
    """
    name, *name_options = name.lower().split(":")
    if name == "demo" or not DATASET_NAME_PATTERN.fullmatch(name):
        raise DatasetError(
            f"name={name!r} cannot be registered; choose a new name of letters, digits and -"
        )
    path, location_options = split_path_and_options(location)
    if name in CORPORA and location_options:
        raise DatasetError(
            f"location={str(location)!r} has options, but all conditions of {name} are registered "
            "together; pass only the path"
        )
    _validate_not_shadowed(name, path)
    index = read_location(name, path, location_options + name_options)
    dataset = build_dataset(index, need_audio=False)
    missing_audio_count = sum(recording.audio is None for recording in dataset.recordings)
    if missing_audio_count:
        index.add_warning(
            f"{missing_audio_count} of {len(dataset.recordings)} recordings have no audio in "
            f"{path}; see `harness datasets check {name}`"
        )
    report_problems(index.problems + index.audio_problems)
    register_location(name, ":".join([str(path), *location_options]))
    return dataset


def fetch_dataset(
    spec: str, *, to: str | Path | None = None, mirror: str | None = None, progress: bool = True
) -> Dataset:
    """Download the missing files of a free corpus, and register it.

    Parameters
    ----------
    spec : str
        `NAME[:CONDITION]`, such as "ami-dev:sdm".
    to : str or Path, optional
        Corpus directory. By default, its current location or a directory under HARNESS_HOME.
    mirror : str, optional
        URL of a server that serves `https://HOST/PATH` as `MIRROR/HOST/PATH`.
    progress : bool, default True
        Show progress on standard error.

    Returns
    -------
    Dataset
        The downloaded corpus.

    Raises
    ------
    DatasetError
        If the corpus is not free or a download fails. The next call resumes the download.
    """
    from filelock import FileLock
    from requests import Session
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    name, *options = spec.lower().split(":")
    corpus = CORPORA.get(name)
    if corpus is None or corpus.fetch_files is None:
        raise _make_not_downloadable_error(name)
    condition = parse_condition(name, options, corpus.conditions)
    root = make_absolute_path(
        to or find_corpus_locations().get(name) or get_home_directory() / "corpora" / name
    )
    _validate_not_shadowed(name, root)
    staging_directory = root / ".incoming"
    staging_directory.mkdir(parents=True, exist_ok=True)
    progress_display = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        disable=not progress,
    )
    with FileLock(root / ".lock"), progress_display, Session() as session:
        # Register first, so that a retry without `to` resumes in the same directory.
        register_location(name, str(root))
        downloader = Downloader(root, staging_directory, mirror, progress_display, session)
        corpus.fetch_files(downloader, condition)
    return load_dataset(spec)


def _make_not_downloadable_error(name: str) -> DatasetError:
    free_names = [known_name for known_name, corpus in CORPORA.items() if corpus.fetch_files]
    hint = f"choose one of {', '.join(free_names)}"
    if name in CORPORA and name != "demo":
        hint += f", or `harness datasets add {name} PATH`"
    return DatasetError(f"dataset {name!r} cannot be downloaded; {hint}")


def _validate_not_shadowed(name: str, path: Path) -> None:
    """Reject a registration that a different directory in HARNESS_DATA would override."""
    overriding_path = find_data_root_corpora().get(name)
    if overriding_path and overriding_path.resolve() != path.resolve():
        raise DatasetError(
            f"HARNESS_DATA resolves {name} to {overriding_path}, not {path}; "
            "unset it, or use that directory"
        )

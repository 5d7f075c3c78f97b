"""Registry of the corpora that are known by name, and of their local paths."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from platformdirs import user_data_path

from harness_datasets.corpora import (
    aishell4,
    alimeeting,
    ami,
    callhome,
    dihard,
    harper_valley,
    nist_rt,
    voxconverse,
)
from harness_datasets.corpora.download import Downloader
from harness_datasets.corpora.repere import read_repere
from harness_datasets.files import write_atomically
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import make_absolute_path
from harness_datasets.layouts.directory import read_directory

DEMO_DIRECTORY = Path(__file__).parents[1] / "demo"


@dataclass(frozen=True)
class CorpusDefinition:
    """The reader and the downloader of a known corpus.

    Attributes
    ----------
    title : str
        Description shown by `harness datasets list`.
    read_index : callable
        Takes the corpus directory and a condition, and returns a `CorpusIndex`.
    conditions : tuple of str
        Supported conditions. The first is the default.
    fetch_files : callable or None
        Takes a `Downloader` and a condition, and downloads the missing files. None for a licensed
        corpus, whose files the user provides.
    """

    title: str
    read_index: Callable[[Path, str], CorpusIndex]
    conditions: tuple[str, ...] = ()
    fetch_files: Callable[[Downloader, str], None] | None = None


def _read_demo(directory: Path, condition: str) -> CorpusIndex:
    index = read_directory(directory)
    index.note = "synthetic"
    return index


def _define_ami(split: str) -> CorpusDefinition:
    return CorpusDefinition(
        f"AMI meetings, {split} set",
        partial(ami.read_ami, split),
        conditions=tuple(ami.MICROPHONES_BY_CONDITION),
        fetch_files=partial(ami.fetch_ami, split),
    )


def _define_voxconverse(split: str) -> CorpusDefinition:
    return CorpusDefinition(
        f"VoxConverse videos, {split} set",
        partial(voxconverse.read_voxconverse, split),
        fetch_files=partial(voxconverse.fetch_voxconverse, split),
    )


def _define_harper_valley(split: str) -> CorpusDefinition:
    return CorpusDefinition(
        f"HarperValleyBank calls, {split} set",
        partial(harper_valley.read_harper_valley, split),
        fetch_files=partial(harper_valley.fetch_harper_valley, split),
    )


def _define_alimeeting(split: str) -> CorpusDefinition:
    return CorpusDefinition(
        f"AliMeeting meetings, {split} set",
        partial(alimeeting.read_alimeeting, split),
        conditions=alimeeting.CONDITIONS,
        fetch_files=partial(alimeeting.fetch_alimeeting, split),
    )


def _define_dihard(edition: int, split: str) -> CorpusDefinition:
    return CorpusDefinition(
        f"DIHARD {'I' * edition}, {split} set",
        partial(dihard.read_dihard, edition, split),
        conditions=dihard.CONDITIONS_BY_EDITION[edition],
    )


def _define_rt(title: str) -> CorpusDefinition:
    return CorpusDefinition(title, nist_rt.read_rt, nist_rt.CONDITIONS)


CORPORA = {
    "demo": CorpusDefinition("Synthetic conversations", _read_demo),
    "harper-valley-dev": _define_harper_valley("dev"),
    "harper-valley-eval": _define_harper_valley("eval"),
    "ami-dev": _define_ami("dev"),
    "ami-test": _define_ami("test"),
    "voxconverse-dev": _define_voxconverse("dev"),
    "voxconverse-test": _define_voxconverse("test"),
    "alimeeting-eval": _define_alimeeting("eval"),
    "alimeeting-test": _define_alimeeting("test"),
    "aishell4-test": CorpusDefinition(
        "AISHELL-4 meetings, test set",
        aishell4.read_aishell4,
        conditions=aishell4.CONDITIONS,
        fetch_files=aishell4.fetch_aishell4,
    ),
    "dihard2-dev": _define_dihard(2, "dev"),
    "dihard2-eval": _define_dihard(2, "eval"),
    "dihard3-dev": _define_dihard(3, "dev"),
    "dihard3-eval": _define_dihard(3, "eval"),
    "callhome": CorpusDefinition(
        "CALLHOME calls (NIST SRE 2000)", callhome.read_callhome, callhome.CONDITIONS
    ),
    "rt06dev": _define_rt("NIST RT-06 development meetings"),
    "rt06eval": _define_rt("NIST RT-06 evaluation meetings"),
    "rt07eval": _define_rt("NIST RT-07 evaluation meetings"),
    "rt09eval": _define_rt("NIST RT-09 evaluation meetings"),
    "repere": CorpusDefinition("REPERE television shows", read_repere),
}


def expand_corpus_family(name: str) -> list[str]:
    """Return the splits of a family such as "ami", or `[name]` for any other name."""
    return [split_name for split_name in CORPORA if split_name.startswith(f"{name}-")] or [name]


def get_home_directory() -> Path:
    """Return the directory for registrations and downloads: HARNESS_HOME, or the default."""
    directory = os.environ.get("HARNESS_HOME") or user_data_path("diarization-harness")
    return make_absolute_path(directory)


def register_location(name: str, location: str) -> None:
    """Persist `location`, as `PATH[:OPTION]...`, for the dataset `name`."""
    directory = _get_registration_directory()
    directory.mkdir(parents=True, exist_ok=True)
    with write_atomically(directory / name) as temporary_path:
        temporary_path.write_bytes(os.fsencode(f"{location}\n"))


def find_data_root_corpora() -> dict[str, Path]:
    """Return the subdirectories of HARNESS_DATA by lower-case name.

    A directory such as `ami` also provides `ami-dev` and `ami-test`, unless those exist.
    """
    data_root = os.environ.get("HARNESS_DATA")
    if not data_root:
        return {}
    paths = sorted(make_absolute_path(data_root).glob("[!.]*"))
    directories = {path.name.lower(): path for path in paths if path.is_dir()}
    for name in CORPORA:
        family_name = name.rpartition("-")[0]
        if family_name in directories:
            directories.setdefault(name, directories[family_name])
    return directories


def find_corpus_locations() -> dict[str, str]:
    """Return the location, as `PATH[:OPTION]...`, of every available dataset name.

    HARNESS_DATA takes precedence over registrations, so a cluster can override a shared home.
    """
    locations = {}
    for path in sorted(_get_registration_directory().glob("[!.]*")):
        locations[path.name] = os.fsdecode(path.read_bytes()).removesuffix("\n")
    for name, directory in find_data_root_corpora().items():
        locations[name] = str(directory)
    locations["demo"] = str(DEMO_DIRECTORY)
    return locations


def _get_registration_directory() -> Path:
    return get_home_directory() / "registered"

"""Schemas and file names of lhotse manifests."""

import re
from collections import defaultdict
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import msgspec

from harness_datasets.files import read_lines
from harness_datasets.layouts.manifest_io import NonEmptyString, ValidSeconds
from harness_datasets.spans import MAX_SECONDS

type ChannelId = Annotated[int, msgspec.Meta(ge=0)]
type Channels = ChannelId | list[ChannelId] | None

MANIFEST_NAME_PATTERN = re.compile(
    r"(?!\.)(?P<prefix>.*)"
    r"(?P<type>recordings|supervisions|(?<![a-z])(?:cuts|cutset|uem)(?![a-z]))"
    r"(?P<suffix>.*)\.jsonl?(\.gz)?",
    re.IGNORECASE,
)
SNIFFED_LINE_COUNT = 20

_LHOTSE_FIELD_PATTERN = re.compile(r'"(sources|recording_id|supervisions|tracks)"\s*:')


class AudioSource(msgspec.Struct):
    """One audio source of a recording. `channels` has the recording's id for each file channel."""

    type: str
    source: NonEmptyString
    channels: list[ChannelId] = []


class AudioTransform(msgspec.Struct):
    """A transform that lhotse applies when it loads a recording."""

    name: str
    kwargs: dict[str, Any] = {}


class RecordingEntry(msgspec.Struct):
    """An entry of a recordings manifest."""

    id: NonEmptyString
    sources: Annotated[list[AudioSource], msgspec.Meta(min_length=1)]
    channel_ids: list[ChannelId] | None = None
    transforms: list[AudioTransform] | None = None


class RegionEntry(msgspec.Struct):
    """An entry of a UEM manifest, which is a supervision without a speaker."""

    recording_id: NonEmptyString
    start: ValidSeconds
    duration: ValidSeconds


class SupervisionEntry(RegionEntry):
    """An entry of a supervisions manifest."""

    speaker: NonEmptyString | int
    channel: Channels = None
    id: str | int | None = None


class CutSupervision(msgspec.Struct):
    """A supervision in a cut. `start` is relative to the cut's start, and may be negative."""

    start: Annotated[float, msgspec.Meta(ge=-MAX_SECONDS, le=MAX_SECONDS)]
    duration: ValidSeconds
    speaker: NonEmptyString | int
    id: str | int | None = None


class CutEntry(msgspec.Struct):
    """An entry of a cuts manifest. Mixed, padding and feature-only cuts have no `recording`."""

    type: str = "MonoCut"
    start: ValidSeconds = 0.0
    duration: ValidSeconds = 0.0
    channel: Channels = None
    recording: RecordingEntry | None = None
    supervisions: list[CutSupervision] = []


def is_lhotse_manifest(path: Path) -> bool:
    """Check by its first lines whether a JSON or JSON Lines file is lhotse's and not NeMo's."""
    text = "".join(islice(read_lines(path), SNIFFED_LINE_COUNT))
    return '"audio_filepath"' not in text and bool(_LHOTSE_FIELD_PATTERN.search(text))


def find_manifests(directory: Path) -> dict[tuple[str, str], dict[str, Path]]:
    """Find the lhotse manifests directly in `directory`.

    Returns
    -------
    dict
        For each (prefix, suffix) around the manifest type in a file name, the paths by type:
        "recordings", "supervisions", "cuts" or "uem".
    """
    manifest_sets: defaultdict[tuple[str, str], dict[str, Path]] = defaultdict(dict)
    for path in sorted(directory.iterdir()):
        match = MANIFEST_NAME_PATTERN.fullmatch(path.name)
        # Other tools also write files such as recordings.json.
        if match and (".jsonl" in path.name.lower() or is_lhotse_manifest(path)):
            manifest_sets[match["prefix"], match["suffix"]].setdefault(
                get_manifest_type(match), path
            )
    return manifest_sets


def get_manifest_type(name_match: re.Match[str]) -> str:
    """Return the manifest type in a match of `MANIFEST_NAME_PATTERN`."""
    return name_match["type"].lower().replace("cutset", "cuts")

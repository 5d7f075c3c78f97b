"""Reader for `dataset.toml`, the optional file with a corpus's note, channel and groups."""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from harness_datasets.formats import normalize_id
from harness_datasets.index.corpus_index import CorpusIndex


class DatasetSettings(msgspec.Struct, forbid_unknown_fields=True):
    """Schema of `dataset.toml`. `groups` maps a name to recording ids, with * and ? wildcards."""

    note: str = ""
    channel: Annotated[int, msgspec.Meta(ge=1)] | None = None
    speaker_ids: Literal["global", "local"] | None = None
    reference_extent: Literal["full", "excerpt"] | None = None
    groups: dict[str, list[str] | str] = {}


def apply_dataset_toml(index: CorpusIndex, directory: Path) -> None:
    """Update `index` with the `dataset.toml` in `directory`, if there is one."""
    path = directory / "dataset.toml"
    if not path.is_file():
        return
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings = msgspec.convert(tomllib.loads(text), DatasetSettings, strict=False)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        index.add_error(
            f"{path}: {error}; write UTF-8 TOML with `note`, `channel`, [groups], "
            '`speaker_ids` as "global" or "local", or `reference_extent` as "full" or "excerpt"'
        )
        return
    index.note = settings.note or index.note
    index.speaker_ids = settings.speaker_ids or index.speaker_ids
    if settings.reference_extent:
        index.has_partial_references = settings.reference_extent == "excerpt"
    if settings.channel:
        index.select_channel(settings.channel)
    for group, value in settings.groups.items():
        patterns = [value] if isinstance(value, str) else value
        for pattern in patterns:
            _assign_group(index, group, normalize_id(pattern), path)


def _assign_group(index: CorpusIndex, group: str, pattern: str, toml_path: Path) -> None:
    if pattern in index.references:
        recording_ids = [pattern]
    else:
        recording_ids = [name for name in index.references if fnmatchcase(name, pattern)]
    if not recording_ids:
        index.add_warning(f"{toml_path}: {pattern!r} in group {group} matches no recording")
    for recording_id in recording_ids:
        assigned_group = index.groups.setdefault(recording_id, group)
        if assigned_group != group:
            index.add_error(
                f"{toml_path}: {recording_id} is in groups {assigned_group} and {group}; merge them"
            )

"""Reader for a NeMo manifest, which has one JSON line per recording or per region of one."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from harness_datasets.audio.reader import Audio
from harness_datasets.formats import normalize_id
from harness_datasets.index.annotation_files import add_manifest_annotations
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.layouts.manifest_audio import select_file_channels
from harness_datasets.layouts.manifest_io import (
    NonEmptyString,
    ValidSeconds,
    merge_rounded_regions,
    read_json_entries,
    resolve_manifest_path,
)
from harness_datasets.spans import (
    MAX_SECONDS,
    Seconds,
)

type ChannelIndex = Annotated[int, msgspec.Meta(ge=0)]


class NemoEntry(msgspec.Struct):
    """One line of a manifest. `offset` is in seconds from the start of the audio file."""

    audio_filepath: NonEmptyString | list[NonEmptyString]
    offset: ValidSeconds | None = None
    duration: ValidSeconds | None = None
    rttm_filepath: str | None = None
    uem_filepath: str | None = None
    uniq_id: str | int | None = None
    channel_selector: ChannelIndex | list[ChannelIndex] | Literal["average"] | None = None


def read_nemo(manifest_path: Path) -> CorpusIndex:
    """Index a NeMo manifest. A recording is evaluated on the union of its entries' regions."""
    index = CorpusIndex(_get_corpus_name(manifest_path))
    audio_keys: dict[str, object] = {}
    rttm_paths: dict[str, Path] = {}
    uem_paths: dict[str, Path] = {}
    regions_by_id: defaultdict[str, set[tuple[Seconds, Seconds]]] = defaultdict(set)
    for location, entry in read_json_entries(index, manifest_path, NemoEntry, "each NeMo entry"):
        audio = Audio(_resolve_audio_paths(entry, manifest_path))
        if not audio.paths:
            index.add_error(f"{location}: audio_filepath is empty; specify the audio file")
            continue
        has_id = entry.uniq_id not in (None, "")
        recording_id = normalize_id(str(entry.uniq_id) if has_id else audio.paths[0].stem)
        audio_key = audio, entry.channel_selector
        if audio_keys.get(recording_id) != audio_key:
            audio_keys[recording_id] = audio_key
            index.add_audio(recording_id, audio)
            _select_channels(index, recording_id, entry, location)
        start = entry.offset or 0.0
        end = start + entry.duration if entry.duration else MAX_SECONDS
        if (start, end) in regions_by_id[recording_id]:
            index.add_error(f"{location}: duplicate id {recording_id} and region; remove the line")
        regions_by_id[recording_id].add((start, end))
        for paths_by_id, path_text in (
            (rttm_paths, entry.rttm_filepath),
            (uem_paths, entry.uem_filepath),
        ):
            if not path_text:
                continue
            path = resolve_manifest_path(path_text, manifest_path)
            first_path = paths_by_id.setdefault(recording_id, path)
            if path != first_path:
                index.add_error(
                    f"{location}: duplicate id {recording_id}; give each line a distinct uniq_id"
                )
    add_manifest_annotations(index, rttm_paths, uem_paths)
    index.region_limits = merge_rounded_regions(regions_by_id)
    return index


def _get_corpus_name(manifest_path: Path) -> str:
    stem = manifest_path.name.lower().rpartition(".json")[0]
    return manifest_path.parent.name if stem == "manifest" else manifest_path.name[: len(stem)]


def _resolve_audio_paths(entry: NemoEntry, manifest_path: Path) -> tuple[Path, ...]:
    value = entry.audio_filepath
    path_texts = [value] if isinstance(value, str) else value
    return tuple(resolve_manifest_path(path_text, manifest_path) for path_text in path_texts)


def _select_channels(
    index: CorpusIndex, recording_id: str, entry: NemoEntry, location: str
) -> None:
    selector = entry.channel_selector
    if selector is None or selector == "average":
        return
    channel_indices = {selector} if isinstance(selector, int) else set(selector)
    if len(index.audio[recording_id].paths) > 1:
        index.channel_errors.append(
            f"{location}: `channel_selector` is not supported for several files; list only one"
        )
    else:
        select_file_channels(index, recording_id, channel_indices)

"""Reader for lhotse manifests: recordings with supervisions, or cuts."""

from collections import defaultdict
from pathlib import Path

from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError
from harness_datasets.formats import normalize_id
from harness_datasets.index.annotation_files import add_uems
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.layouts.lhotse_manifests import (
    MANIFEST_NAME_PATTERN,
    AudioSource,
    Channels,
    CutEntry,
    RecordingEntry,
    RegionEntry,
    SupervisionEntry,
    find_manifests,
    get_manifest_type,
)
from harness_datasets.layouts.manifest_audio import (
    add_channel_error,
    add_rejected_audio,
    number_channels,
    resolve_command_audio,
    validate_resampling,
)
from harness_datasets.layouts.manifest_io import (
    TurnRow,
    build_rounded_turns,
    is_placeholder_label,
    merge_rounded_regions,
    read_json_entries,
    resolve_manifest_path,
)
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import TIME_DECIMALS, Seconds

type _RegionsById = defaultdict[str, list[tuple[Seconds, Seconds]]]


def read_lhotse(path: Path) -> CorpusIndex:
    """Index lhotse manifests. `path` is one of them, or a directory with exactly one set."""
    directory = path if path.is_dir() else path.parent
    name, manifest_paths = _select_manifest_set(path, directory)
    index = CorpusIndex(name)
    if "cuts" in manifest_paths:
        _add_cuts(index, manifest_paths["cuts"])
    else:
        channels_by_id = _add_supervisions(index, manifest_paths["supervisions"])
        recordings_path = manifest_paths["recordings"]
        entries = read_json_entries(index, recordings_path, RecordingEntry, "each recording")
        for location, entry in entries:
            channel_ids = channels_by_id[normalize_id(entry.id)]
            _add_recording(index, entry, channel_ids, location, recordings_path)
    _validate_speakers(index, path)
    if "uem" in manifest_paths:
        _add_uem_manifest(index, manifest_paths["uem"])
    else:
        add_uems(index, sorted(directory.glob("[!.]*.uem", case_sensitive=False)))
    # The directory may also contain the UEMs of other manifest sets.
    index.uems = {
        recording_id: uem
        for recording_id, uem in index.uems.items()
        if recording_id in index.references
    }
    return index


def _select_manifest_set(path: Path, directory: Path) -> tuple[str, dict[str, Path]]:
    """Return the corpus name, and the paths by type of either a cuts manifest or a pair."""
    manifest_sets = find_manifests(directory)
    match = MANIFEST_NAME_PATTERN.fullmatch(path.name)
    if match:
        affixes = match["prefix"], match["suffix"]
        manifest_sets = {affixes: manifest_sets[affixes] | {get_manifest_type(match): path}}
    elif not path.is_dir():
        return path.name.partition(".json")[0], {"cuts": path}
    else:
        pairs = {key: paths for key, paths in manifest_sets.items() if "supervisions" in paths}
        manifest_sets = pairs or manifest_sets
    if len(manifest_sets) > 1:
        file_names = [next(iter(paths.values())).name for paths in manifest_sets.values()]
        raise DatasetError(
            f"{directory} has several lhotse sets; "
            f"specify one file: {format_truncated_list(file_names)}"
        )
    [((prefix, suffix), manifest_paths)] = manifest_sets.items()
    if "supervisions" in manifest_paths and manifest_paths.get("cuts") != path:
        manifest_paths.pop("cuts", None)
    for manifest_type in ("recordings", "supervisions"):
        if manifest_type not in manifest_paths and "cuts" not in manifest_paths:
            raise DatasetError(
                f"{directory} lacks {prefix}{manifest_type}{suffix}.jsonl.gz; add that manifest"
            )
    name_parts = prefix.strip("_-."), suffix.strip("_-.")
    return "_".join(filter(None, name_parts)) or directory.name, manifest_paths


def _add_supervisions(index: CorpusIndex, manifest_path: Path) -> defaultdict[str, set[int]]:
    """Add the references, and return the channel ids that each recording's supervisions name."""
    rows_by_id: defaultdict[str, list[TurnRow]] = defaultdict(list)
    channels_by_id: defaultdict[str, set[int]] = defaultdict(set)
    description = "each supervision, with its speaker,"
    has_named_speaker = False
    for _, entry in read_json_entries(index, manifest_path, SupervisionEntry, description):
        has_named_speaker |= entry.speaker != entry.id
        recording_id = normalize_id(entry.recording_id)
        row = entry.start, entry.start + entry.duration, str(entry.speaker)
        rows_by_id[recording_id].append(row)
        channels_by_id[recording_id] |= _as_channel_set(entry.channel)
    if rows_by_id and not has_named_speaker:
        _add_unknown_speakers_error(index, manifest_path)
    for recording_id, rows in rows_by_id.items():
        index.references[recording_id] = build_rounded_turns(rows)
    return channels_by_id


def _add_cuts(index: CorpusIndex, manifest_path: Path) -> None:
    """Add the cuts' recordings, each limited to the union of its cuts."""
    recordings: dict[str, tuple[str, RecordingEntry]] = {}
    rows_by_id: defaultdict[str, set[TurnRow]] = defaultdict(set)
    channels_by_id: defaultdict[str, set[int]] = defaultdict(set)
    regions_by_id: _RegionsById = defaultdict(list)
    has_named_speaker = False
    description = "each cut, with the speaker of each supervision,"
    for location, cut in read_json_entries(index, manifest_path, CutEntry, description):
        if cut.recording is None:
            raise DatasetError(
                f"{location}: this {cut.type} has no `recording`; pass a MonoCut or MultiCut "
                "manifest with audio, or manifests named *recordings* and *supervisions*"
            )
        recording_id = normalize_id(cut.recording.id)
        if recordings.setdefault(recording_id, (location, cut.recording))[1] != cut.recording:
            raise DatasetError(f"{location}: duplicate id {recording_id}; rename one recording")
        regions_by_id[recording_id].append((cut.start, cut.start + cut.duration))
        channels_by_id[recording_id] |= _as_channel_set(cut.channel)
        # A supervision that crosses a boundary is repeated in both cuts.
        for supervision in cut.supervisions:
            start = round(cut.start + supervision.start, TIME_DECIMALS)
            row = max(start, 0.0), start + supervision.duration, str(supervision.speaker)
            rows_by_id[recording_id].add(row)
            has_named_speaker |= supervision.speaker != supervision.id
    if rows_by_id and not has_named_speaker:
        _add_unknown_speakers_error(index, manifest_path)
    for recording_id, (location, entry) in recordings.items():
        _add_recording(index, entry, channels_by_id[recording_id], location, manifest_path)
        index.references[recording_id] = build_rounded_turns(sorted(rows_by_id[recording_id]))
    index.region_limits = merge_rounded_regions(regions_by_id)


def _add_uem_manifest(index: CorpusIndex, manifest_path: Path) -> None:
    regions_by_id: _RegionsById = defaultdict(list)
    for _, entry in read_json_entries(index, manifest_path, RegionEntry, "each region"):
        region = entry.start, entry.start + entry.duration
        regions_by_id[normalize_id(entry.recording_id)].append(region)
    if not regions_by_id.keys() & index.references.keys():
        index.add_error(f"{manifest_path} has no region for any recording; correct or delete it")
    index.uems = merge_rounded_regions(regions_by_id)


def _validate_speakers(index: CorpusIndex, path: Path) -> None:
    """Reject the placeholder speakers that `lhotse kaldi import` copies from utt2spk."""
    if index.references and all(
        len(turns.labels) == 1 and is_placeholder_label(turns.labels[0], recording_id)
        for recording_id, turns in index.references.items()
    ):
        index.add_error(
            f"the supervisions of {path} give each recording one placeholder speaker, such as its "
            "id; correct their `speaker`"
        )


def _add_unknown_speakers_error(index: CorpusIndex, manifest_path: Path) -> None:
    index.add_error(
        f"each supervision in {manifest_path} has its own `id` as its `speaker`, which means that "
        "speakers are unknown; correct `speaker`"
    )


def _as_channel_set(channels: Channels) -> set[int]:
    return {channels} if isinstance(channels, int) else set(channels or ())


def _add_recording(
    index: CorpusIndex,
    entry: RecordingEntry,
    channel_ids: set[int],
    location: str,
    manifest_path: Path,
) -> None:
    """Add the audio of `channel_ids`, or if that is empty, of the recording's own channels."""
    recording_id = normalize_id(entry.id)
    source_ids = {channel_id for source in entry.sources for channel_id in source.channels}
    channel_ids = channel_ids or set(entry.channel_ids or source_ids)
    if len(source_ids) <= 1:
        # SupervisionSet.from_rttm copies the RTTM's channel, which is usually 1 for mono audio.
        channel_ids = source_ids
    elif not channel_ids <= source_ids:
        index.channel_errors.append(
            f"{location}: {recording_id} has channels {sorted(source_ids)}, but its supervisions "
            f"or `channel_ids` name {sorted(channel_ids)}; lhotse numbers channels from 0"
        )
        channel_ids = source_ids
    paths: list[Path] = []
    channel_numbers: set[int | tuple[int, ...] | None] = set()
    for source in entry.sources:
        selected_ids = channel_ids.intersection(source.channels)
        if source.channels and not selected_ids:
            continue
        try:
            audio = _resolve_source(source, entry, location, manifest_path)
        except DatasetError as error:
            add_rejected_audio(index, recording_id, error)
            return
        paths += audio.paths
        if selected_ids == set(source.channels):
            channel_numbers.add(audio.channel)
        else:
            channel_numbers.add(number_channels(list(map(source.channels.index, selected_ids))))
    if len(channel_numbers) > 1:
        # Commands that extract each side of one file together amount to the entire file.
        if channel_ids != source_ids or len(set(paths)) > 1:
            add_channel_error(index, recording_id, channel_ids, f"{location}: `channel`")
        channel_numbers = {None}
    index.add_audio(recording_id, Audio(tuple(dict.fromkeys(paths)), channel_numbers.pop()))


def _resolve_source(
    source: AudioSource, entry: RecordingEntry, location: str, manifest_path: Path
) -> Audio:
    if source.type == "file":
        audio = Audio((resolve_manifest_path(source.source, manifest_path),))
    elif source.type == "command":
        audio = resolve_command_audio(source.source, location, manifest_path)
    else:
        raise DatasetError(
            f"{location}: source type {source.type!r} is not supported; "
            f"give {entry.id} a source of type `file`"
        )
    for transform in entry.transforms or ():
        sample_rate = transform.kwargs.get("target_sampling_rate")
        if transform.name != "Resample":
            raise DatasetError(
                f"{location}: unsupported transform {transform.name}; "
                "save the transformed audio first"
            )
        if isinstance(sample_rate, int):
            validate_resampling(audio.paths[0], sample_rate, location)
    return audio

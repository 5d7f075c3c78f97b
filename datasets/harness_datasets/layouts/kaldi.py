"""Reader for a Kaldi data directory: `wav.scp`, with an RTTM or with `segments` and `utt2spk`."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError
from harness_datasets.formats import normalize_id
from harness_datasets.formats.fields import LineError, parse_seconds, quote_field
from harness_datasets.index.annotation_files import add_references, add_uems
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.layouts.kaldi_channel_map import ChannelMap, parse_channel_index
from harness_datasets.layouts.manifest_audio import (
    add_rejected_audio,
    resolve_command_audio,
    select_file_channels,
)
from harness_datasets.layouts.manifest_io import (
    TurnRow,
    build_rounded_turns,
    is_placeholder_label,
    read_key_value_table,
    resolve_manifest_path,
)
from harness_datasets.messages import format_truncated_list

SEGMENTS_SYNTAX = "utterance recording start end"
END_OF_RECORDING_VALUES = "-1", "-1.0"
# These take precedence over `rttm`, to which some recipes write the output of speech detection.
REFERENCE_FILE_NAMES = (
    "ref_rttm",
    "ref.rttm",
    "rttm.ref",
    "rttm.annotation",
    "fullref.rttm",
    "reference.rttm",
)
REFERENCE_HINT = "add the reference as `ref_rttm`"


@dataclass(frozen=True)
class _Segment:
    """One line of `segments`, with its speaker. `channel_index` is numbered from 0."""

    utterance_id: str
    row: TurnRow
    channel_index: int | None


def read_kaldi(directory: Path) -> CorpusIndex:
    """Index a Kaldi data directory.

    The reference is the first of: the files in `REFERENCE_FILE_NAMES`, `rttm`, and `segments` with
    `utt2spk`. An RTTM with any other name may be a system's output, so it is never used.
    """
    index = CorpusIndex(directory.name)
    paths = sorted(path for path in directory.glob("[!.]*") if path.is_file())
    rttm_paths = [path for path in paths if path.name.lower() in REFERENCE_FILE_NAMES]
    rttm_paths = rttm_paths or [path for path in paths if path.name == "rttm"]
    with index.collect_errors():
        _add_audio_entries(index, directory / "wav.scp")
        channel_map = ChannelMap.from_directory(index, directory)
        segments_by_id = _read_segments(index, directory, need_speakers=not rttm_paths)
        _select_channels(index, segments_by_id, channel_map, directory)
        if rttm_paths:
            add_references(index, rttm_paths, channel_map.read_turns)
            _validate_rttm_speakers(index, rttm_paths[0])
        else:
            _add_segment_references(index, segments_by_id, directory, paths)
        uem_paths = [path for path in paths if path.name == "uem"]
        add_uems(index, uem_paths or _filter_by_name_part(paths, "uem"), channel_map.read_uem)
    # A directory made by subset_data_dir.sh is commonly given the entire corpus's reference.
    if rttm_paths and index.audio and index.audio.keys() <= index.references.keys():
        index.select_recordings(index.audio)
    return index


def _filter_by_name_part(paths: list[Path], part: str) -> list[Path]:
    return [path for path in paths if part in path.name.lower().replace("_", ".").split(".")]


def _add_audio_entries(index: CorpusIndex, scp_path: Path) -> None:
    for location, recording_id, value in read_key_value_table(index, scp_path, "id path"):
        if not value.endswith("|"):
            path = resolve_manifest_path(value.strip('"'), scp_path)
            index.add_audio(recording_id, Audio((path,)))
            continue
        try:
            index.add_audio(recording_id, resolve_command_audio(value, location, scp_path))
        except DatasetError as error:
            add_rejected_audio(index, recording_id, error)


def _read_segments(
    index: CorpusIndex, directory: Path, *, need_speakers: bool
) -> dict[str, list[_Segment]]:
    segments_by_id: defaultdict[str, list[_Segment]] = defaultdict(list)
    segments_path = directory / "segments"
    if not segments_path.exists():
        return segments_by_id
    speakers_by_utterance = {}
    if need_speakers:
        table = read_key_value_table(index, directory / "utt2spk", "utterance speaker")
        speakers_by_utterance = {utterance_id: speaker for _, utterance_id, speaker in table}
    for location, utterance_id, value in read_key_value_table(
        index, segments_path, SEGMENTS_SYNTAX
    ):
        fields = value.split()
        if len(fields) not in (3, 4):  # The optional last field is a channel.
            raise DatasetError(f"{location}: {len(fields) + 1} fields; write `{SEGMENTS_SYNTAX}`")
        if need_speakers and utterance_id not in speakers_by_utterance:
            raise DatasetError(
                f"{location}: {quote_field(utterance_id)} has no speaker; add it to utt2spk"
            )
        recording_id = normalize_id(fields[0])
        try:
            start, end = _parse_segment_times(fields[1], fields[2], index.audio.get(recording_id))
            channel_index = parse_channel_index(fields[3], first_number=0) if fields[3:] else None
        except LineError as error:
            raise DatasetError(f"{location}, {error}") from None
        row = start, end, speakers_by_utterance.get(utterance_id, "")
        segments_by_id[recording_id].append(_Segment(utterance_id, row, channel_index))
    return segments_by_id


def _parse_segment_times(
    start_field: str, end_field: str, audio: Audio | None
) -> tuple[float, float]:
    start = parse_seconds(start_field, "start")
    if end_field in END_OF_RECORDING_VALUES and audio is not None:
        return start, audio.get_duration()
    end = parse_seconds(end_field, "end")
    if end < start:
        raise LineError(f"end {end:g} is before start {start:g}: write `{SEGMENTS_SYNTAX}`")
    return start, end


def _select_channels(
    index: CorpusIndex,
    segments_by_id: dict[str, list[_Segment]],
    channel_map: ChannelMap,
    directory: Path,
) -> None:
    for recording_id, segments in segments_by_id.items():
        channel_indices = {
            segment.channel_index for segment in segments if segment.channel_index is not None
        }
        select_file_channels(index, recording_id, channel_indices)
    # Recipes write `A` for any audio, so it selects a channel only among the sides of one file.
    recording_counts = Counter(index.audio.values())
    for (_, channel_index), recording_ids in channel_map.recording_ids.items():
        for recording_id in recording_ids:
            if recording_id in index.audio and recording_counts[index.audio[recording_id]] > 1:
                select_file_channels(index, recording_id, [channel_index])


def _validate_rttm_speakers(index: CorpusIndex, rttm_path: Path) -> None:
    labels = [
        (recording_id, label)
        for recording_id, turns in index.references.items()
        for label in turns.labels
    ]
    if labels and all(is_placeholder_label(label, recording_id) for recording_id, label in labels):
        index.add_error(
            f"{rttm_path} marks speech ({quote_field(labels[0][1])}), not speakers; "
            f"{REFERENCE_HINT}"
        )


def _add_segment_references(
    index: CorpusIndex,
    segments_by_id: dict[str, list[_Segment]],
    directory: Path,
    paths: list[Path],
) -> None:
    hint = REFERENCE_HINT
    if unused_names := [path.name for path in _filter_by_name_part(paths, "rttm")]:
        hint = f"if {format_truncated_list(unused_names)} is the reference, rename it to `ref_rttm`"
    if not segments_by_id:
        raise DatasetError(f"{directory} has no `ref_rttm`, `rttm` or `segments`; {hint}")
    for recording_id, segments in segments_by_id.items():
        turns = build_rounded_turns(segment.row for segment in segments)
        # Kaldi requires utt2spk, so recipes fill it in one of these ways if speakers are unknown.
        if len(turns.labels) == 1 and is_placeholder_label(turns.labels[0], recording_id):
            raise DatasetError(
                f"{directory / 'utt2spk'} gives all of {recording_id} the placeholder speaker "
                f"{quote_field(turns.labels[0])}; {hint}"
            )
        if all(normalize_id(segment.row[2]) == segment.utterance_id for segment in segments):
            raise DatasetError(
                f"{directory / 'utt2spk'} makes each utterance of {recording_id} its own speaker, "
                f"which means that speakers are unknown; {hint}"
            )
        index.references[recording_id] = turns
    if unused_names:
        index.add_warning(f"the reference of {directory} is `segments` with `utt2spk`; {hint}")

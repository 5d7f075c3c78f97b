"""Translation of a manifest's commands, sample rates and channels into `Audio`."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from harness_datasets.audio.header import SAMPLE_RATE, read_header
from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.layouts.conversion_commands import parse_conversion
from harness_datasets.layouts.manifest_io import resolve_manifest_path


def resolve_command_audio(command: str, location: str, manifest_path: Path) -> Audio:
    """Return the audio that `command` would output. Raise `DatasetError` if there is none."""
    conversion = parse_conversion(command, location)
    path = resolve_manifest_path(conversion.file_name, manifest_path)
    if conversion.min_sample_rate is not None:
        validate_resampling(path, conversion.min_sample_rate, location)
    return Audio((path,), conversion.channel)


def validate_resampling(path: Path, sample_rate: float, location: str) -> None:
    """Reject resampling to `sample_rate` Hz if it removes frequencies that methods would get."""
    if sample_rate >= SAMPLE_RATE:
        return
    try:
        file_sample_rate = read_header(path).sample_rate
    except DatasetError:
        return  # Validation reports the invalid file.
    if sample_rate < file_sample_rate:
        raise DatasetError(
            f"{location}: resampling {path.name} from {file_sample_rate} to {sample_rate:g} Hz "
            "is not supported; save the resampled audio and write the path of that file"
        )


def add_rejected_audio(index: CorpusIndex, recording_id: str, error: DatasetError) -> None:
    """Record an audio entry that cannot be honored. Its reference remains usable for scoring."""
    index.add_audio_problem(str(error), fatal=True)
    index.audio[recording_id] = Audio((), error_message=str(error))


def select_file_channels(
    index: CorpusIndex, recording_id: str, channel_indices: Collection[int]
) -> None:
    """Restrict a single-file recording to the channels that its manifest names.

    Parameters
    ----------
    index : CorpusIndex
        Index to update.
    recording_id : str
        The recording. Nothing changes if it has no audio, or a command has selected its channel.
    channel_indices : collection of int
        Distinct channels, numbered from 0. If empty, all channels are mixed.
    """
    audio = index.audio.get(recording_id)
    if audio is None or not audio.paths or audio.channel is not None or not channel_indices:
        return
    with suppress(DatasetError):  # Validation reports the invalid file.
        channel_count = read_header(audio.paths[0]).channel_count
        if channel_count == 1 or set(channel_indices) == set(range(channel_count)):
            return
        index.audio[recording_id] = replace(audio, channel=number_channels(channel_indices))


def number_channels(channel_indices: Collection[int]) -> int | tuple[int, ...]:
    """Convert distinct channel indices, which start at 0, to a value of `Audio.channel`."""
    numbers = tuple(channel_index + 1 for channel_index in sorted(channel_indices))
    return numbers[0] if len(numbers) == 1 else numbers


def add_channel_error(
    index: CorpusIndex, recording_id: str, channel_indices: Collection[int], source: str
) -> None:
    """Record that `source` names a combination of channels that `Audio` cannot express."""
    index.channel_errors.append(
        f"{source} selects channels {sorted(channel_indices)} of {recording_id}, but the same "
        "channels must be read from each of its files; append one to the dataset, as in `:ch1`"
    )

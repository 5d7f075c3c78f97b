"""Location of a stored recording's audio. A run stores hashes of its audio, and no paths."""

import shlex
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from harness.common.errors import HarnessError, HarnessWarning
from harness.experiment.planning.audio_identity import (
    compute_audio_digest,
    compute_audio_signature,
)
from harness.store.run_index import RunIndex
from harness.store.segments import RunRecording
from harness_datasets.audio.discovery import filter_audio_files
from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError
from harness_datasets.management.load import load_dataset

# The reference may end this many seconds after the audio that it annotates.
_MAX_OVERRUN_SECONDS = 5.0


def resolve_audio(
    index: RunIndex, recording: RunRecording, source: str | Path | bool
) -> Audio | None:
    """Open the audio in `source`. True looks for the run's own and warns if it is not found."""
    if source is False:
        return None
    audio = _find_audio(index, recording) if source is True else _open_audio(source, recording)
    if audio is None:
        message = (
            f"the audio of {recording.id} was not found, so the page has only its timelines: "
            "pass its file, directory or corpus as audio (--audio)"
        )
        warnings.warn(message, HarnessWarning, stacklevel=3)
    return audio


def _find_audio(index: RunIndex, recording: RunRecording) -> Audio | None:
    """Find the audio that the run used, in the corpora that its labels and command lines name.

    Returns None unless the content matches the stored hashes.
    """
    if not recording.stored.audio:
        return None
    for spec in dict.fromkeys(_iter_dataset_specs(index, recording)):
        with suppress(DatasetError, OSError):  # most candidates are not corpora on this machine
            audio = _load_corpus_audio(spec, recording.id)
            if audio is not None and _is_stored_audio(audio, recording):
                return audio
    return None


def _open_audio(source: str | Path, recording: RunRecording) -> Audio:
    """Open the recording's audio in `source`: a file, a directory of audio files, or a corpus."""
    path = Path(source).expanduser()
    audio: Audio | None
    if path.is_file() and filter_audio_files([path]):
        audio = Audio((path,))
    elif path.is_dir() and len(paths := _list_named_files(path, recording.id)) == 1:
        audio = Audio((paths[0],))
    else:
        try:
            audio = _load_corpus_audio(source, recording.id)
        except DatasetError as error:
            raise HarnessError(
                f"audio={str(source)!r} (--audio) is not an audio file, a directory with one file "
                f"named {recording.id}, or a corpus: {error}"
            ) from error
    if audio is None:
        raise HarnessError(f"audio={str(source)!r} (--audio) has no audio for {recording.id}")
    duration = audio.get_duration()
    reference_end = recording.reference.spans.max(initial=0)
    if reference_end > duration + _MAX_OVERRUN_SECONDS:
        message = (
            f"{audio.paths[0]} lasts {duration:.0f} s, but the reference of {recording.id} ends "
            f"at {reference_end:.0f} s: it may be another recording"
        )
        warnings.warn(message, HarnessWarning, stacklevel=2)
    return audio


def _list_named_files(directory: Path, recording_id: str) -> list[Path]:
    paths = [path for path in directory.rglob("*") if path.stem == recording_id and path.is_file()]
    return filter_audio_files(paths)


def _iter_dataset_specs(index: RunIndex, recording: RunRecording) -> Iterator[str]:
    yield recording.corpus.label
    yield recording.corpus.name
    for provenance in reversed(index.provenance):
        with suppress(ValueError):  # masking a secret may have unbalanced the quotes
            for previous, argument in pairwise(shlex.split(provenance.command)):
                if previous in ("--dataset", "--eval") or argument.startswith("--dataset="):
                    yield from argument.removeprefix("--dataset=").split(",")


def _load_corpus_audio(spec: str | Path, recording_id: str) -> Audio | None:
    # The corpus's problems were reported when it was added to the run.
    with warnings.catch_warnings(action="ignore"):
        dataset = load_dataset(spec, need_audio=False)
    return next((item.audio for item in dataset.recordings if item.id == recording_id), None)


def _is_stored_audio(audio: Audio, recording: RunRecording) -> bool:
    signature = recording.stored.signature
    if signature and signature == compute_audio_signature(audio):
        return True
    return compute_audio_digest(audio) == recording.stored.audio

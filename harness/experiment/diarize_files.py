"""Diarization of audio files, without a reference or a run."""

import signal
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from harness.cache.array_cache import validate_cache_settings
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.limits import DEFAULT_TIME_LIMIT
from harness.common.parameter_values import Value
from harness.execution.batching import TaskFailure
from harness.execution.pool import open_pool
from harness.execution.signals import handle_stop_signals
from harness.experiment.diarize_output import OutputWriter, resolve_format, validate_recording_count
from harness.experiment.planning.grid_builder import make_grid
from harness.experiment.tasks.costs import sum_seconds_by_category
from harness.experiment.tasks.detection import UserDetector
from harness.experiment.tasks.file_diarization import (
    FileTask,
    SpeechInput,
    diarize_file,
)
from harness.experiment.tasks.speech_sources import load_detector, read_speech
from harness.registry.adapters.isolated.function import IsolatedFunction
from harness.registry.detectors import SpeechSource, iter_detector_variants, resolve_detector
from harness.registry.resolver import MethodName
from harness.registry.system import System
from harness.store.schema import REFERENCE
from harness_datasets.audio.discovery import filter_audio_files
from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError
from harness_datasets.files import find_files
from harness_datasets.formats import normalize_id
from harness_datasets.spans import as_spans, merge_spans
from harness_datasets.turns import Turns
from harness_engines.registry import DETECTORS, METHODS

# For less audio, starting workers takes longer than it saves.
MIN_AUDIO_SECONDS_FOR_POOL = 1200.0


class PartialDiarizationError(HarnessError):
    """Some files were not diarized. The message has one entry for each cause.

    Attributes
    ----------
    completed
        The turns of the other files, by recording id.
    """

    def __init__(self, messages: Iterable[str], completed: dict[str, Turns]) -> None:
        super().__init__("\n".join(messages))
        self.completed = completed


def diarize(
    audio: str | Path | Iterable[str | Path],
    *,
    method: MethodName = "auto",
    speakers: int | None = None,
    parameters: Mapping[str, Value] | None = None,
    speech: str | Path | Mapping[str, ArrayLike] | None = None,
    sad: SpeechSource = "builtin",
    channel: int | None = None,
    out: str | Path | None = None,
    format: str | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    progress: bool = True,
    on_result: Callable[[str, Turns], object] = lambda recording_id, turns: None,
) -> dict[str, Turns]:
    """Determine who spoke when in audio files.

    Parameters
    ----------
    audio
        One or more audio files or directories. Subdirectories and symbolic links are followed.
    method
        The method, which must not be an oracle.
    speakers
        The number of speakers, if it is known.
    parameters
        One value for each parameter to override.
    speech
        An annotation file such as RTTM or `.lab`, or a directory of them, with the speech regions.
        Or a mapping from recording id to (start, end) pairs or to a `pyannote.core.Timeline`.
        It takes precedence over `sad`.
    sad
        The speech detector: a name, `module:function`, a definition file or a function.
    channel
        The channel to read, counted from 1. Default: all channels, mixed.
    out
        A file to write the turns to, or a directory for one file per recording.
    format
        The format of `out`: "rttm", "json", "textgrid", "elan" or "audacity". Default: the one
        that its suffix names, or RTTM.
    overwrite
        Whether to replace a file that is not the unmodified output of an earlier call.
    workers
        The number of worker processes. The default depends on the amount of audio.
    progress
        Whether to display progress on standard error.
    on_result
        Called with the recording id and the turns of each file as soon as it is diarized.

    Returns
    -------
    dict
        The turns in seconds by recording id, which is derived from the file's stem.

    Raises
    ------
    PartialDiarizationError
        If a file fails or the call is interrupted. The exception has the completed files' turns.
    """
    validate_cache_settings()
    overrides = dict(parameters or {})
    if speakers is not None:
        overrides["speakers"] = speakers
    system, parameter_values = _resolve_single_config(method, overrides)
    tracking = system.create_tracking()
    paths = _find_audio_files([audio] if isinstance(audio, str | Path) else audio)
    speech_sources = _resolve_speech_sources(paths, speech, sad)
    writer = OutputWriter(out, format, overwrite=overwrite) if out else None
    if writer:
        speech_path = speech if isinstance(speech, str | Path) else str(sad)
        writer.prepare_paths(paths, Path(speech_path).expanduser())
    else:
        validate_recording_count(resolve_format(format, out), len(paths))

    tasks, error_messages = [], []
    for recording_id, path in paths.items():
        try:
            file_audio = Audio((path.absolute(),), channel)
            duration = file_audio.get_duration()
        except DatasetError as error:
            error_messages.append(str(error))
            continue
        task = FileTask(
            recording_id=recording_id,
            audio=file_audio,
            speech=speech_sources[recording_id],
            target=system.target,
            attributes=tracking.attributes if tracking else (),
            parameters=parameter_values,
            gpu_count=system.gpu_count,
            cost_category=path.suffix,
            audio_seconds=duration,
        )
        tasks.append(task)

    results = {}
    try:
        for task, result in _run_tasks(tasks, workers, progress):
            if isinstance(result, Turns):
                results[task.recording_id] = result
                if writer:
                    writer.write_recording(task.recording_id, result)
                on_result(task.recording_id, result)
            else:
                path = paths[task.recording_id]
                error_messages.append(result if path.name in result else f"{path}: {result}")
    except KeyboardInterrupt:
        error_messages.append(f"interrupted after {len(results)} of {len(paths)} files")
    completed = {name: results[name] for name in paths if name in results}  # in input order
    if writer and (completed or not error_messages):
        writer.write_combined_file(completed)
    if error_messages:
        raise PartialDiarizationError(error_messages, completed)
    return completed


def _resolve_single_config(
    method: MethodName, overrides: Mapping[str, Value]
) -> tuple[System, dict[str, Value]]:
    """Return the method and the validated value of each of its parameters."""
    grid = make_grid(method=method, parameters=overrides)
    config_count = grid.count_configs()
    if config_count > 1:
        raise HarnessError(
            "diarize takes one method and one value for each parameter, but "
            f"method={method!r} with parameters={overrides} is {config_count:,} configurations: "
            "use sweep"
        )
    config = next(grid.iter_configs())
    if config.oracle:
        system = grid.systems[0]
        argument = f"method={system.name!r}" if system.method.oracle else f"speakers={REFERENCE!r}"
        raise HarnessError(f"{argument} is an oracle, which needs a reference: use sweep")
    return grid.systems[0], config.parameters


def _find_audio_files(inputs: Iterable[str | Path]) -> dict[str, Path]:
    """Expand directories, and return the audio files by recording id."""
    path_by_id: dict[str, Path] = {}
    for item in inputs:
        input_path = Path(item).expanduser()
        paths = [input_path]
        if input_path.is_dir():
            paths = filter_audio_files(find_files(input_path))
            if not paths:
                raise HarnessError(f"{input_path} contains no audio files")
        for path in paths:
            recording_id = normalize_id(path.stem)
            first_path = path_by_id.setdefault(recording_id, path)
            if first_path.resolve() != path.resolve():
                raise HarnessError(
                    f"{first_path} and {path} would both be named {recording_id!r}: rename one"
                )
    return path_by_id


def _resolve_speech_sources(
    recording_ids: Iterable[str],
    speech: str | Path | Mapping[str, ArrayLike] | None,
    sad: SpeechSource,
) -> Mapping[str, SpeechInput]:
    """Return each recording's speech regions, or the detector to run on it."""
    if isinstance(speech, Mapping):
        if missing_ids := [name for name in recording_ids if name not in speech]:
            raise HarnessError(f"speech has no regions for the recording {missing_ids[0]!r}")
        return {name: merge_spans(as_spans(regions)) for name, regions in speech.items()}
    if not isinstance(speech, str | Path | None):
        raise HarnessError(
            f"speech must be a path or a mapping by recording id, got {speech!r:.80}"
        )
    if speech is None:
        if sad == REFERENCE:
            raise HarnessError(
                f"sad={sad!r} needs a reference, which diarize does not have: "
                "pass its RTTM as speech (--speech)"
            )
        if isinstance(sad, str) and sad in DETECTORS:
            _check_detector_available(sad)
            return dict.fromkeys(recording_ids, sad)
        if system := resolve_detector(sad, Path(), DEFAULT_TIME_LIMIT):
            return dict.fromkeys(recording_ids, _resolve_single_detector(system))
        if not Path(str(sad)).exists():
            raise make_unknown_name_error("speech detector", str(sad), DETECTORS)
    return read_speech(speech or str(sad), recording_ids)


def _resolve_single_detector(system: System) -> UserDetector:
    (_, variant), *others = iter_detector_variants(system)
    if others:
        raise HarnessError(
            f"diarize takes one value for each parameter, but the detector {system.name} has "
            f"{len(others) + 1} configurations: use sweep"
        )
    tracking = variant.create_tracking()
    assert tracking is not None
    return UserDetector.from_system(variant, tracking)


def _check_detector_available(name: str) -> None:
    """Report a missing model or library once, not for each file: `version` requires both."""
    load_detector(name).version()


def _run_tasks(
    tasks: list[FileTask], workers: int | None, progress: bool
) -> Iterator[tuple[FileTask, Turns | str]]:
    """Yield each task with its turns or its error message, in order of completion."""
    isolated_functions = _list_isolated_functions(tasks)
    for function in isolated_functions:
        function.install_environment()
    # An isolated process ends with its worker. In this process, it would outlive the user's edits.
    if not isolated_functions and _can_run_in_process(tasks, workers):
        with handle_stop_signals(signal.default_int_handler):
            for task in tasks:
                yield task, diarize_file(task)
        return
    with open_pool(workers=workers, progress=progress, preload=[diarize_file.__module__]) as pool:
        for batch in pool.run_tasks(
            diarize_file,
            sorted(tasks, key=lambda task: -task.audio_seconds),
            title="Diarizing",
            total_audio_seconds=sum_seconds_by_category(tasks),
            time_limit=DEFAULT_TIME_LIMIT,
        ):
            for task, result in batch:
                yield task, result.reason if isinstance(result, TaskFailure) else result


def _list_isolated_functions(tasks: list[FileTask]) -> list[IsolatedFunction]:
    """Return the method and the detector, which all tasks share, if they are isolated."""
    targets = [task.target for task in tasks[:1]]
    targets += [task.speech.target for task in tasks[:1] if isinstance(task.speech, UserDetector)]
    return [target for target in targets if isinstance(target, IsolatedFunction)]


def _can_run_in_process(tasks: list[FileTask], workers: int | None) -> bool:
    if len(tasks) < 2:
        return True
    if tasks[0].target not in METHODS.values() or isinstance(tasks[0].speech, UserDetector):
        return False  # an external system may crash its process, and the other files must survive
    if workers:
        return workers == 1
    return sum(task.audio_seconds for task in tasks) <= MIN_AUDIO_SECONDS_FOR_POOL

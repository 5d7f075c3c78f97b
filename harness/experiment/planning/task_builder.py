"""Construction of the tasks that compute a sweep's missing results."""

import copy
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from harness.cache import stages
from harness.common.errors import HarnessError
from harness.experiment.planning.task_list import SegmentTasks, TaskList
from harness.experiment.planning.version_tracker import VersionTracker
from harness.experiment.tasks.detection import UserDetector
from harness.experiment.tasks.diarization import SegmentContext, TaskConfig
from harness.experiment.tasks.preparation import PreparationResult, PreparationTask, RecordingKey
from harness.registry.parameter_schema import build_parameters
from harness.registry.system import System
from harness.store.journal import encode_record
from harness.store.records import Failed, Plan
from harness.store.result_matrix import ResultMatrix
from harness.store.schema import DONE, REFERENCE, UNPLANNED, format_system_name
from harness.store.segments import RunRecording
from harness_datasets.audio.reader import Audio
from harness_datasets.dataset import Dataset
from harness_datasets.spans import sum_durations
from harness_engines.registry import DETECTORS


def locate_worker_audio(
    datasets: Mapping[str, Dataset], worker_paths: Mapping[Path, Path]
) -> dict[RecordingKey, Audio]:
    """Translate the audio paths of all recordings to those on the workers.

    Parameters
    ----------
    datasets
        The datasets by corpus label.
    worker_paths
        For a directory on the client, the path of the same directory on the workers.

    Returns
    -------
    dict
        The audio by corpus label and recording id.
    """
    audio_by_recording = {}
    for label, dataset in datasets.items():
        for recording in dataset.recordings:
            if recording.audio is None:
                raise HarnessError(f"{label}: recording {recording.id!r} has no audio")
            paths = tuple(_translate_path(path, worker_paths) for path in recording.audio.paths)
            audio_by_recording[label, recording.id] = copy.replace(recording.audio, paths=paths)
    return audio_by_recording


class TaskBuilder:
    """Builds the tasks for the cells of one plan that are not done.

    Parameters
    ----------
    matrix
        The current results of the run.
    plan
        The plan to complete.
    systems
        The plan's methods.
    audio_by_recording
        The result of `locate_worker_audio`.
    trackers
        The trackers of the user's methods, by name.

    Attributes
    ----------
    rows, columns
        The indices that `plan` requested.
    requested_count
        The number of results that `plan` requested.
    missing
        Whether each cell is still to be computed, of shape (n_segments, n_configs).
    """

    def __init__(
        self,
        matrix: ResultMatrix,
        plan: Plan,
        systems: Sequence[System],
        audio_by_recording: Mapping[RecordingKey, Audio],
        trackers: Mapping[str, VersionTracker],
    ) -> None:
        self.trackers = trackers
        self.matrix = matrix
        self._index = matrix.index
        self._audio_by_recording = audio_by_recording
        self._methods = {system.name: system.method for system in systems}
        self._gpu_counts = {system.name: system.gpu_count for system in systems}
        self.targets = {system.name: system.target for system in systems}
        self.rows, self.columns = self._index.get_plan_indices(plan)
        self.missing = np.zeros(matrix.status.shape, bool)
        self.missing[np.ix_(self.rows, self.columns)] = True
        self.missing &= matrix.status != UNPLANNED  # see `Plan.config_corpora`
        self.requested_count = int(self.missing.sum())
        self.missing &= matrix.status != DONE
        self._initial_missing_count = int(self.missing.sum())
        column_sads = np.array([config.sad for config in self._index.configs])
        self._column_masks = {sad: column_sads == sad for sad in self._index.sads}
        self._parameter_cache: dict[tuple[int, int], Any] = {}
        self._config_groups: dict[tuple[tuple[int, ...], ...], list[list[TaskConfig]]] = {}

    def build_preparation_tasks(self) -> list[PreparationTask]:
        """Return one task for each recording that has missing results, longest first."""
        tasks = [
            self._build_preparation_task(recording_key, rows)
            for recording_key, rows in self._rows_by_recording.items()
        ]
        return sorted(tasks, key=lambda task: -task.audio_seconds)

    def fail_recording(self, recording_key: RecordingKey, result: PreparationResult) -> bytes:
        """Drop the cells that depend on a failed preparation, and return their journal lines."""
        lines = []
        for row in self._rows_by_recording.get(recording_key, ()):
            for sad, columns in self._iter_missing_columns(row):
                if message := result.get_error(sad):
                    config_keys = [self._index.config_keys[column] for column in columns]
                    failure = Failed(self.matrix.input_keys[row, sad], config_keys, message)
                    lines.append(encode_record(failure))
                    self.missing[row, columns] = False
        return b"".join(lines)

    def build_diarization_tasks(self) -> TaskList:
        """Return the tasks of the missing results, longest segment first."""
        segments = self._index.segments
        segment_tasks = []
        for row in sorted(self._get_missing_rows(), key=lambda row: -round(segments[row].seconds)):
            for sad, columns in self._iter_missing_columns(row):
                context = self._build_context(row, sad)
                staged_columns = [column for column in columns if column in self._staged_columns]
                other_columns = [column for column in columns if column not in self._staged_columns]
                for subset, key in (other_columns, ""), (staged_columns, context.inputs_key):
                    if subset:
                        groups = self._group_configs(subset, context)
                        seconds = segments[row].seconds
                        segment_tasks.append(SegmentTasks(context, groups, seconds, key))
        return TaskList(segment_tasks)

    def _group_configs(self, columns: list[int], context: SegmentContext) -> list[list[TaskConfig]]:
        """Group the configurations that can share one prepared state of a segment."""
        columns_by_state = defaultdict(list)
        for column in columns:
            columns_by_state[self._compute_state_key(column, context)].append(column)
        column_groups = tuple(map(tuple, columns_by_state.values()))
        if column_groups not in self._config_groups:
            self._config_groups[column_groups] = [
                [self._task_configs[column] for column in group] for group in column_groups
            ]
        return self._config_groups[column_groups]

    @cached_property
    def _staged_columns(self) -> set[int]:
        """The columns whose methods have cached stages."""
        return {
            column
            for column, config in self._task_configs.items()
            if self._methods[config.method_name].has_stages
            or (config.tracking and stages.__name__ in config.tracking.scope.libraries)
        }

    @cached_property
    def _rows_by_recording(self) -> dict[RecordingKey, list[int]]:
        rows = defaultdict(list)
        for row in self._get_missing_rows():
            rows[_get_recording_key(self._index.segments[row].recording)].append(row)
        return rows

    @cached_property
    def _task_configs(self) -> dict[int, TaskConfig]:
        task_configs = {}
        for column in self.columns.tolist():
            config, key = self._index.configs[column], self._index.config_keys[column]
            target = self.targets[config.method]
            tracker = self.trackers.get(config.method)
            tracking = tracker.tracking if tracker else None
            task_configs[column] = TaskConfig(
                key,
                target,
                config.parameters,
                config.oracle,
                config.method,
                tracking,
                self._gpu_counts[config.method],
            )
        return task_configs

    @cached_property
    def _has_oracles(self) -> bool:
        return any(config.oracle for config in self._task_configs.values())

    def _get_missing_rows(self) -> list[int]:
        return list(np.flatnonzero(self.missing.any(axis=1)).tolist())

    def _iter_missing_columns(self, row: int) -> Iterator[tuple[str, list[int]]]:
        """Yield each speech source with its missing columns in `row`, if it has any."""
        for sad, mask in self._column_masks.items():
            columns = (self.missing[row] & mask).nonzero()[0].tolist()
            if columns:
                yield sad, columns

    def _build_preparation_task(
        self, recording_key: RecordingKey, rows: list[int]
    ) -> PreparationTask:
        segment = self._index.segments[rows[0]]
        recording = segment.recording
        audio = self._audio_by_recording[recording_key]
        columns = np.flatnonzero(self.missing[rows].any(axis=0))
        configs = [self._index.configs[column] for column in columns]
        method_names = {config.method for config in configs}
        feature_specs = {spec for name in method_names for spec in self._methods[name].features}
        user_detectors = {
            config.sad: UserDetector.from_system(tracker.system, tracker.tracking)
            for config in configs
            if (tracker := self.trackers.get(format_system_name(config.sad)))
        }
        detection_keys = {
            sad: recording.compute_detection_key(self._index.detector_versions[sad])
            for sad in (DETECTORS.keys() & {config.sad for config in configs}) | set(user_detectors)
            if self._index.get_speech(segment, sad) is None
        }
        suffixes = [path.suffix for path in audio.paths]
        return PreparationTask(
            recording_key=recording_key,
            audio=audio,
            is_readable=bool(recording.stored.stamp),
            uem=recording.uem,
            feature_specs=tuple(feature_specs),
            detection_keys=detection_keys,
            user_detectors=user_detectors,
            cost_category=" ".join([*suffixes, *detection_keys]),
            audio_seconds=sum_durations(recording.uem),
        )

    def _build_context(self, row: int, sad: str) -> SegmentContext:
        segment = self._index.segments[row]
        recording = segment.recording
        # A dry run detects no speech, so it counts tasks with the reference speech.
        speech = self._index.get_speech(segment, sad) or self._index.get_speech(segment, REFERENCE)
        assert speech is not None
        return SegmentContext(
            audio=self._audio_by_recording[_get_recording_key(recording)],
            uem=recording.uem,
            regions=segment.regions,
            speech=speech,
            speech_seconds=sum_durations(speech.spans),
            reference=recording.reference,
            speaker_count=segment.count_speakers() if self._has_oracles else 0,
            protocols=self._index.protocols,
            inputs_key=self.matrix.input_keys[row, sad],
            score_key=recording.score_key,
            oracle_key=segment.oracle_key if self._has_oracles else "",
            total_hypothesis_count=self._initial_missing_count,
        )

    def _compute_state_key(self, column: int, context: SegmentContext) -> object:
        """Return a key that is equal for configurations that can share one prepared state."""
        config = self._index.configs[column]
        method = self._methods[config.method]
        speaker_count = context.speaker_count if config.oracle else 0
        cache_key = column, speaker_count
        if cache_key not in self._parameter_cache:
            self._parameter_cache[cache_key] = build_parameters(
                method.parameters, config.parameters, speaker_count=speaker_count
            )
        shared = method.shared(self._parameter_cache[cache_key], context.speech_seconds)
        is_hashable = shared.__hash__ is not None
        return method.prepare, shared if is_hashable else column


def _get_recording_key(recording: RunRecording) -> RecordingKey:
    return recording.corpus.label, recording.id


def _translate_path(path: Path, worker_paths: Mapping[Path, Path]) -> Path:
    for client_directory, worker_directory in worker_paths.items():
        # Match the paths as written first, then with symbolic links resolved.
        for normalize in (Path.absolute, Path.resolve):
            if normalize(path).is_relative_to(normalize(client_directory)):
                return worker_directory / normalize(path).relative_to(normalize(client_directory))
    return path.absolute()

"""Execution of a sweep's tasks on a pool, storing each result as it arrives."""

import pkgutil
from collections.abc import Callable
from itertools import compress

from harness.execution.batching import TaskFailure
from harness.execution.pool import Pool
from harness.experiment.planning.task_builder import TaskBuilder
from harness.experiment.planning.version_tracker import DependencyChangedError
from harness.experiment.tasks.costs import sum_seconds_by_category
from harness.experiment.tasks.diarization import DiarizationTask
from harness.experiment.tasks.preparation import (
    PreparationResult,
    PreparationTask,
    prepare_recording,
)
from harness.experiment.tasks.tracked_diarization import (
    TrackedResult,
    list_parameter_values,
    run_tracked_task,
)
from harness.registry.adapters.isolated.function import IsolatedFunction
from harness.registry.system import Target
from harness.store.journal import JournalWriter, encode_record
from harness.store.schema import format_system_name
from harness_engines.registry import DETECTORS, METHODS


class SweepExecutor:
    """Runs the two stages of a sweep: `prepare_recordings`, then `diarize_segments`.

    Parameters
    ----------
    create_task_builder
        Returns a task builder for the current content of the journal.
    writer
        The writer of the run's journal.
    time_limit
        Timeout of one task in seconds.
    """

    def __init__(
        self,
        create_task_builder: Callable[[], TaskBuilder],
        writer: JournalWriter,
        time_limit: float,
    ) -> None:
        self._create_task_builder = create_task_builder
        self._writer = writer
        self._time_limit = time_limit
        self.task_builder = create_task_builder()

    def prepare_recordings(self, pool: Pool) -> None:
        """Decode each recording once, extract its features and detect its speech."""
        tasks = self.task_builder.build_preparation_tasks()
        readable_paths = [path for task in tasks if task.is_readable for path in task.audio.paths]
        self._install_environments(tasks)
        pool.check_workers(readable_paths, self._list_version_functions(tasks))
        failed_results = {}
        for batch in pool.run_tasks(
            prepare_recording,
            tasks,
            title="Features",
            total_audio_seconds=sum_seconds_by_category(tasks),
            time_limit=self._time_limit,
        ):
            for task, result in batch:
                if isinstance(result, TaskFailure):
                    result = PreparationResult({}, {}, {}, result.reason)
                self._store_detections(result)
                if result.recording_error or result.detector_errors:
                    failed_results[task.recording_key] = result
        if any(task.detection_keys for task in tasks):
            # The detected speech is part of each result's key.
            self.task_builder = self._create_task_builder()
        for recording_key, result in failed_results.items():
            self._writer.append(self.task_builder.fail_recording(recording_key, result))

    def diarize_segments(self, pool: Pool) -> None:
        """Compute the missing results and append them to the journal."""
        tasks = self.task_builder.build_diarization_tasks()
        for batch in pool.run_tasks(
            run_tracked_task,
            tasks,
            title="Diarizing",
            total_audio_seconds=sum_seconds_by_category(tasks),
            time_limit=self._time_limit,
        ):
            lines = []
            try:
                for task, result in batch:
                    lines.append(self._encode_result(task, result))
            finally:
                self._writer.append(b"".join(lines))

    def _get_pending_targets(self) -> dict[str, Target]:
        """Return the methods that have missing results, by name."""
        builder = self.task_builder
        configs = compress(builder.matrix.index.configs, builder.missing.any(axis=0))
        return {config.method: builder.targets[config.method] for config in configs}

    def _install_environments(self, tasks: list[PreparationTask]) -> None:
        """Install on the client, because a cluster's nodes often have no access to an index."""
        targets = list(self._get_pending_targets().values())
        detectors = {item.name: item for task in tasks for item in task.user_detectors.values()}
        targets += [detector.target for detector in detectors.values()]
        for target in targets:
            if isinstance(target, IsolatedFunction):
                target.install_environment()

    def _list_version_functions(self, tasks: list[PreparationTask]) -> dict[str, str]:
        """Find the built-in detectors and methods to run whose versions can hash a model file."""
        detector_names = {name for task in tasks for name in task.detection_keys}
        targets = {f"sad={name}": DETECTORS[name] for name in detector_names & DETECTORS.keys()}
        for name, target in self._get_pending_targets().items():
            if target in METHODS.values():
                targets[f"method={name}"] = str(target)
        return {
            description: f"{target}.version"
            for description, target in targets.items()
            if callable(pkgutil.resolve_name(target).version)
        }

    def _store_detections(self, result: PreparationResult) -> None:
        """Append a recording's detections, turning any whose files changed into an error."""
        for sad, line in result.lines.items():
            records = []
            if sad in result.entries:
                tracker = self.task_builder.trackers[format_system_name(sad)]
                try:
                    tracker.add_observed_entries(result.entries[sad], ())
                except DependencyChangedError as error:
                    result.detector_errors[sad] = str(error)
                    continue
                records = tracker.take_new_records()
            self._writer.append(b"".join([*map(encode_record, records), line]))

    def _encode_result(self, task: DiarizationTask, result: TrackedResult | TaskFailure) -> bytes:
        """Return a task's journal lines, preceded by any new dependencies that they rest on."""
        if isinstance(result, TaskFailure):
            return task.encode_failure(result.reason)
        if not result.entries:  # as for every built-in method
            return result.lines
        records = []
        for name, entries in result.entries.items():
            tracker = self.task_builder.trackers[name]
            try:
                tracker.add_observed_entries(entries, list_parameter_values(task, name))
            except DependencyChangedError as error:
                return task.encode_failure(str(error))
        for name in result.entries:
            records += self.task_builder.trackers[name].take_new_records()
        return b"".join([*map(encode_record, records), result.lines])

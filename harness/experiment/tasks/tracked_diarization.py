"""The diarization task, together with the dependencies of the users' methods that it runs."""

from contextlib import ExitStack
from typing import NamedTuple

from harness.dependencies.entries import Entries
from harness.experiment.tasks.diarization import DiarizationTask, run_task
from harness.experiment.tasks.failures import format_error
from harness.experiment.tasks.tracked_calls import track_call


class TrackedResult(NamedTuple):
    """A task's journal lines, and by method name the entries of what it used."""

    lines: bytes
    entries: dict[str, Entries]


def run_tracked_task(task: DiarizationTask) -> TrackedResult:
    """Run `task`. Errors are recorded in the journal lines, not raised."""
    trackings = {config.method_name: config.tracking for config in task.configs}
    entries = {}
    try:
        with ExitStack() as stack:
            for name, tracking in trackings.items():
                if tracking is not None:
                    values = list_parameter_values(task, name)
                    entries[name] = stack.enter_context(track_call(name, tracking, values))
            lines = run_task(task)
    except Exception as error:
        return TrackedResult(task.encode_failure(format_error(error)), {})
    return TrackedResult(lines, entries)


def list_parameter_values(task: DiarizationTask, method_name: str) -> set[object]:
    """Return the values of all parameters in the task's configurations of one method."""
    configs = [config for config in task.configs if config.method_name == method_name]
    return {value for config in configs for value in config.parameters.values()}

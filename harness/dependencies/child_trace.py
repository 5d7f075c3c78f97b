"""Tracing of an external Python program, whose accesses count for the task that runs it."""

import ast
import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from harness.dependencies.observations import Observation
from harness.dependencies.recorder import report_observations
from harness.dependencies.tracing.access import Access

_STARTUP_DIRECTORY = Path(__file__).parent / "startup"


class ChildTrace:
    """The accesses of a program and its Python subprocesses. `open_child_trace` creates one.

    Attributes
    ----------
    environment
        The environment in which to start the program.
    has_started
        Whether a Python interpreter had loaded the tracer at the last `report_accesses`.
    """

    def __init__(
        self, file: IO[bytes], variables: Mapping[str, str], ignored_kinds: Collection[str]
    ) -> None:
        self._file = file
        self._ignored_kinds = ignored_kinds
        self._observations = [Observation(Access("temporary", str(Path(file.name).parent)))]
        self._interpreter_names: set[str] = set()
        import_path = [str(_STARTUP_DIRECTORY), variables.get("PYTHONPATH")]
        self.environment = dict(variables) | {
            "HARNESS_TRACE": file.name,
            "PYTHONPATH": os.pathsep.join(filter(None, import_path)),
        }
        self.has_started = False

    def report_accesses(self) -> None:
        """Add every access since the program started to the active recordings."""
        for line in self._file:
            if not line.endswith(b"\n"):  # the program is still writing it
                self._file.seek(-len(line), os.SEEK_CUR)
                break
            access = Access(*ast.literal_eval(line.decode()))
            if access.kind == "start":
                self.has_started = True
                self._interpreter_names.add(access.name)
            elif access.kind not in self._ignored_kinds:
                self._observations.append(Observation(access))
        report_observations(filter(self._is_dependency, self._observations))

    def compact_log(self) -> None:
        """Drop repeated accesses and those of temporary files, to keep `report_accesses` fast.

        Call it after `report_accesses`, for a program that serves many tasks.
        """
        accesses = {item.access: item for item in self._observations}
        temporary_paths = {access.name for access in accesses if access.kind == "temporary"}
        # A path that still exists stays marked as temporary, since it may be used again.
        markers = {Access("temporary", name) for name in temporary_paths if Path(name).exists()}
        self._observations = [*map(Observation, markers)] + [
            observation
            for access, observation in accesses.items()
            if temporary_paths.isdisjoint([access.name, *map(str, Path(access.name).parents)])
        ]

    def _is_dependency(self, observation: Observation) -> bool:
        """Exclude the start of a Python subprocess, which is traced itself."""
        access = observation.access
        return access.kind != "process" or access.name not in self._interpreter_names


@contextmanager
def open_child_trace(
    directory: Path, variables: Mapping[str, str] = os.environ, ignored_kinds: Collection[str] = ()
) -> Iterator[ChildTrace]:
    """Create a trace in the temporary `directory`, whose files are never dependencies.

    `variables` is the program's environment, and `ignored_kinds` are values of `Access.kind`.
    """
    report_observations([Observation(Access("temporary", str(directory)))])
    with tempfile.NamedTemporaryFile("rb", dir=directory, suffix=".trace") as file:
        yield ChildTrace(file, variables, ignored_kinds)

"""The presentation of an isolated function as a `Method`."""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from harness.common.errors import HarnessError
from harness.common.hashing import compute_digest
from harness.common.parameter_values import Value
from harness.common.timing import METHOD_CLOCK, Timing
from harness.registry.adapters.base import (
    convert_turns_to_hypothesis,
    make_parameter_class,
    run_with_relative_times,
    validate_turn_times,
    write_excerpt_audio,
)
from harness.registry.adapters.isolated.environment import Environment, resolve_environment
from harness.registry.adapters.isolated.process import IsolatedProcess
from harness_datasets.turns import Turns
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method

DEFAULT_PYTHON_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"

# A worker keeps one process for each function, so that its model is loaded once.
_processes: dict[object, IsolatedProcess] = {}
_import_errors: dict[object, HarnessError] = {}


@dataclass(frozen=True)
class IsolatedFunction:
    """A function `(audio_path, speech_regions, **parameters)` with requirements of its own.

    Attributes
    ----------
    import_path
        `module:function`.
    requirements, python_version
        What the function's environment contains.
    parameters
        The name and default value of each parameter, or a parameter class.
    directory
        The working directory. It contains the module, unless that is installed.
    summary
        A one-line description.
    time_limit
        Seconds after which one call is killed.
    detects_speech
        Whether the function ignores `speech_regions`.
    """

    import_path: str
    requirements: tuple[str, ...]
    python_version: str
    parameters: tuple[tuple[str, Value], ...] | type
    directory: Path = Path()
    summary: str = ""
    time_limit: float | None = None
    detects_speech: bool = False

    @cached_property
    def environment(self) -> Environment:
        """The resolved requirements. They are pickled too, so workers use the client's versions."""
        return resolve_environment(self.requirements, self.python_version, self.directory)

    def install_environment(self) -> None:
        """Install the environment on this machine, unless it exists."""
        self.environment.install_packages(self.directory)

    def describe_missing_software(self) -> str:
        """Return what a sweep would have to install, or "" if the environment exists."""
        if self.environment.is_installed:
            return ""
        contents = ", ".join([f"Python {self.python_version}", *self.requirements])
        return f"its environment ({contents}) is not installed; the sweep installs it first"

    def compute_version(self) -> str:
        """Hash the function's name and resolved versions. A sweep records what else it uses."""
        return compute_digest(self.import_path, self.environment)

    def to_method(self) -> Method[Any, Hypothesis]:
        """Present the function as a `Method`."""
        parameters = self.parameters
        parameter_class = (
            parameters if isinstance(parameters, type) else make_parameter_class(parameters)
        )
        return Method(self.summary or self.import_path, parameter_class, self)

    def __call__(self, excerpt: Excerpt, parameters: object) -> Hypothesis:
        with METHOD_CLOCK.pause():
            process = self._acquire_process()
        return run_with_relative_times(partial(self._diarize_excerpt, process, parameters), excerpt)

    def _acquire_process(self) -> IsolatedProcess:
        """Return the running process, or start one and wait until it has imported the function."""
        environment, directory = self.environment, self.directory.absolute()
        key = os.getpid(), self.import_path, directory, environment
        if key in _import_errors:  # A repeated import could take seconds for every task.
            raise _import_errors[key].with_traceback(None)
        if key not in _processes or not _processes[key].is_alive:
            environment.install_packages(directory)
            process = _processes[key] = self._start_process(directory)
            if cause := process.receive_reply(self.time_limit).get("error"):
                _import_errors[key] = process.make_error(
                    f"cannot import {self.import_path}: {cause}"
                )
                raise _import_errors[key]
        return _processes[key]

    def _start_process(self, directory: Path) -> IsolatedProcess:
        return IsolatedProcess(
            self.environment, self.import_path, directory, directory, is_traced=True
        )

    def _diarize_excerpt(
        self, process: IsolatedProcess, parameters: object, excerpt: Excerpt
    ) -> Hypothesis:
        write_input = partial(write_excerpt_audio, excerpt)
        reply = self._call_on_file(process, ".wav", write_input, excerpt, vars(parameters))
        return convert_reply_to_hypothesis(reply, excerpt)

    def _call_on_file(
        self,
        process: IsolatedProcess,
        suffix: str,
        write_input: Callable[[Path], object],
        excerpt: Excerpt,
        parameters: Mapping[str, object],
        **request: object,
    ) -> dict[str, Any]:
        """Call a function with the path of a temporary file, the speech regions and parameters."""
        # The name is unique, because the function may cache its results by path.
        input_path = process.temporary_directory / f"{uuid4().hex}{suffix}"
        request |= {
            "input_path": str(input_path),
            "speech_regions": excerpt.speech.tolist(),
            "parameters": parameters,
        }
        try:
            write_input(input_path)
            reply = process.call_function(request, self.time_limit)
        finally:
            input_path.unlink(missing_ok=True)
        METHOD_CLOCK.advance(Timing(cpu=reply["cpu_seconds"]))
        return reply


def convert_reply_to_hypothesis(reply: Mapping[str, Any], excerpt: Excerpt) -> Hypothesis:
    """Convert the turns of a reply. Raise `HarnessError` if one does not fit `excerpt`."""
    hypothesis = convert_turns_to_hypothesis(Turns.of(map(tuple, reply["turns"])))
    validate_turn_times(hypothesis, excerpt)
    return hypothesis

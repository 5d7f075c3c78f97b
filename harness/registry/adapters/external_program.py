"""The adapter for an external program, which reads a WAV file and writes an RTTM file."""

import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.hashing import compute_digest
from harness.common.parameter_values import Value
from harness.common.processes import kill_process_tree, read_output_tail
from harness.common.temporary_directories import open_temporary_directory
from harness.dependencies.child_trace import open_child_trace
from harness.dependencies.entries import find_named_paths
from harness.dependencies.file_digests import hash_file
from harness.dependencies.recorder import report_dependencies, report_named_paths
from harness.registry.adapters.base import (
    ExternalSystemError,
    convert_turns_to_hypothesis,
    make_parameter_class,
    run_with_relative_times,
    validate_turn_times,
    write_excerpt_audio,
)
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.formats import format_rttm, read_turns
from harness_datasets.turns import Turns
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method

PLACEHOLDER_FILENAMES = {"audio": "segment.wav", "speech": "speech.rttm", "rttm": "segment.rttm"}
_PLACEHOLDER = re.compile(r"\{([\w-]+)\}")
_MAX_SHEBANG_BYTES = 256


@dataclass(frozen=True)
class ExternalProgram:
    """A command that is run once per segment and configuration, without a shell.

    Parameters
    ----------
    command
        The argument list, with placeholders such as `{audio}`.
    defaults
        The name and default value of each parameter.
    directory
        The working directory, and the base of relative paths in `command`.
    time_limit
        Seconds after which the program is killed.
    """

    command: tuple[str, ...]
    defaults: tuple[tuple[str, Value], ...]
    directory: Path
    time_limit: float | None = None

    @property
    def detects_speech(self) -> bool:
        """Whether the program must find the speech itself, because it does not receive any."""
        return not any("{speech}" in argument for argument in self.command)

    def validate_placeholders(self) -> None:
        """Raise `HarnessError` if a placeholder is unknown or a required one is missing."""
        parameter_names = list(dict(self.defaults))
        known_names = [*PLACEHOLDER_FILENAMES, "python", *parameter_names]
        used_names = {name for argument in self.command for name in _PLACEHOLDER.findall(argument)}
        unknown_names = used_names - set(known_names)
        if unknown_names:
            raise make_unknown_name_error("placeholder", min(unknown_names), known_names)
        unused_names = {"rttm", *parameter_names} - used_names
        if unused_names:
            raise HarnessError(f"the command never uses {{{min(unused_names)}}}")

    def compute_version(self) -> str:
        """Hash the command and its executable. A sweep records what else the program uses."""
        return compute_digest(self.command, hash_file(self._find_executable(self.command[0])))

    def describe_missing_software(self) -> str:
        """Return why the program cannot start on this machine, or "" if no cause is known."""
        name, *arguments = self.command
        if name == "{python}":
            script = "".join(arguments[:1])
            is_literal = script.endswith(".py") and not _PLACEHOLDER.search(script)
            if is_literal and not (self.directory / script).exists():
                return f"its script {script} is not in {self.directory}"
        elif not (_PLACEHOLDER.search(name) or shutil.which(self._find_executable(name))):
            return f"its program {name} is missing or not executable"
        return ""

    def to_method(self) -> Method[Any, Hypothesis]:
        """Present the program as a `Method`, with one parameter per entry of `defaults`."""
        parameter_class = make_parameter_class(self.defaults)
        return Method(" ".join(self.command), parameter_class, self)

    def __call__(self, excerpt: Excerpt, parameters: object) -> Hypothesis:
        with open_temporary_directory() as temporary_directory:
            diarize_excerpt = partial(self._diarize_excerpt, temporary_directory, parameters)
            return run_with_relative_times(diarize_excerpt, excerpt)

    def _substitute_placeholders(self, values: Mapping[str, object]) -> list[str]:
        return [
            _PLACEHOLDER.sub(lambda match: str(values.get(match[1], match[0])), argument)
            for argument in self.command
        ]

    def _find_executable(self, name: str) -> Path:
        return self.directory / (name if os.sep in name else shutil.which(name) or name)

    def _run_traced(self, command: list[str], output_fd: int, temporary_directory: Path) -> None:
        """Run `command`, and report what it uses to the active dependency recordings."""
        executable = self._find_executable(command[0])
        executables = [] if command[0] == sys.executable else [executable]
        report_named_paths(find_named_paths([*executables, *command[1:]], self.directory))
        with open_child_trace(temporary_directory) as trace:
            try:
                self._run_command(command, output_fd, trace.environment)
            finally:
                trace.report_accesses()
        if not (trace.has_started and _is_python_program(executable)):
            report_dependencies({f"untraceable:it runs {executable.name}": ""})

    def _diarize_excerpt(
        self, temporary_directory: Path, parameters: object, excerpt: Excerpt
    ) -> Hypothesis:
        paths = {name: temporary_directory / file for name, file in PLACEHOLDER_FILENAMES.items()}
        _write_inputs(excerpt, paths["audio"], paths["speech"])
        values = {**vars(parameters), **paths, "python": sys.executable}
        with (temporary_directory / "output").open("w+b") as output:
            try:
                command = self._substitute_placeholders(values)
                self._run_traced(command, output.fileno(), temporary_directory)
                hypothesis = _read_hypothesis(paths["rttm"])
                validate_turn_times(hypothesis, excerpt)
            except (HarnessError, DatasetError, OSError) as error:
                cause = str(error).replace(f"{temporary_directory}{os.sep}", "")
                raise ExternalSystemError(cause, read_output_tail(output.fileno())) from error
        return hypothesis

    def _run_command(self, command: list[str], output_fd: int, environment: dict[str, str]) -> None:
        with subprocess.Popen(
            command,
            cwd=self.directory,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output_fd,
            stderr=output_fd,
        ) as process:
            try:
                exit_status = process.wait(self.time_limit)
            except subprocess.TimeoutExpired:
                kill_process_tree(process.pid)
                raise HarnessError(f"stopped at the time limit of {self.time_limit:g} s") from None
        if exit_status:
            raise HarnessError(f"the program exited with status {exit_status}")


def _is_python_program(executable: Path) -> bool:
    """Return whether `executable` is a Python interpreter, or a script that one runs."""
    with executable.open("rb") as file:
        first_line = file.readline(_MAX_SHEBANG_BYTES)
    if first_line.startswith(b"#!"):
        return b"python" in first_line.rpartition(b"/")[2]
    return executable.name.startswith("python")


def _write_inputs(excerpt: Excerpt, audio_path: Path, speech_path: Path) -> None:
    write_excerpt_audio(excerpt, audio_path)
    speech = Turns(excerpt.speech, np.zeros(len(excerpt.speech), np.int64), ("speech",))
    speech_path.write_text(format_rttm({audio_path.stem: speech}))


def _read_hypothesis(path: Path) -> Hypothesis:
    if not path.exists():
        raise HarnessError("the program wrote no RTTM")
    with warnings.catch_warnings(action="ignore", category=DatasetWarning):
        recordings = read_turns(path)
    if len(recordings) > 1:
        raise HarnessError(f"the program's RTTM names {len(recordings)} recordings, not one")
    return convert_turns_to_hypothesis(next(iter(recordings.values()), Turns.of()))

"""The record of who computes a run's results: code, libraries, host, date and command line."""

import platform
import shlex
import subprocess
import sys
from collections.abc import Iterable
from datetime import datetime
from functools import cache
from importlib import metadata
from pathlib import Path

from harness.common.secret_masking import mask_arguments
from harness.registry.adapters.external_program import ExternalProgram
from harness.registry.adapters.isolated.function import IsolatedFunction
from harness.registry.system import System
from harness.store.records import CodeOrigin, Provenance

RECORDED_LIBRARIES = (
    "diarization-harness",
    "dask",
    "distributed",
    "highspy",
    "numba",
    "numpy",
    "pulp",
    "pyannote.metrics",
    "soundfile",
    "soxr",
    "xarray",
)
_GIT_TIMEOUT_SECONDS = 30


def build_provenance(systems: Iterable[System] = ()) -> Provenance:
    """Describe this process. Append the record before the results that it computes."""
    read_git_state = cache(_read_git_state)
    code = {}
    for system in systems:
        directory = system.directory
        code[system.name] = CodeOrigin(
            _describe_target(system), _escape_surrogates(str(directory)), *read_git_state(directory)
        )
    return Provenance(
        libraries=get_library_versions(),
        host=platform.node(),
        date=datetime.now().astimezone().isoformat(timespec="seconds"),
        command=_format_command(_get_command_line()),
        code=code,
    )


def get_library_versions() -> dict[str, str]:
    """Return the versions of Python and of `RECORDED_LIBRARIES`, by name."""
    versions = {name: metadata.version(name) for name in RECORDED_LIBRARIES}
    return {"python": platform.python_version()} | versions


def _describe_target(system: System) -> str:
    target = system.target
    if isinstance(target, str):
        return target
    if isinstance(target, ExternalProgram):
        return _format_command(target.command)
    if isinstance(target, IsolatedFunction):
        return target.import_path
    named = target if hasattr(target, "__qualname__") else type(target)
    return f"{named.__module__}:{getattr(named, '__qualname__', '')}"


def _get_command_line() -> list[str]:
    program = Path(sys.argv[0])
    if "harness" in (program.stem, program.parent.name) and program.stem in ("harness", "__main__"):
        return ["harness", *sys.argv[1:]]
    return sys.orig_argv


def _format_command(arguments: Iterable[str]) -> str:
    return _escape_surrogates(shlex.join(mask_arguments(arguments)))


def _escape_surrogates(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _read_git_state(directory: Path) -> tuple[str, bool]:
    """Return the commit of `directory` and whether it is modified, or ("", False) outside git."""
    commit = _run_git(directory, "rev-parse", "--verify", "HEAD")
    # An ignored directory, such as a virtual environment, is not part of the commit.
    if not commit or _run_git(directory, "check-ignore", "."):
        return "", False
    changes = _run_git(directory, "status", "--porcelain", "--untracked-files=no")
    untracked_code = _run_git(directory, "ls-files", "--others", "--exclude-standard", "*.py")
    if changes is None or untracked_code is None:
        return "", False
    return commit, bool(changes or untracked_code)


def _run_git(directory: Path, *arguments: str) -> str | None:
    """Return the output of a git command, or None if it fails or git is not installed."""
    command = ["git", "--no-optional-locks", "-C", str(directory), *arguments]
    try:
        process = subprocess.run(
            command, capture_output=True, check=True, timeout=_GIT_TIMEOUT_SECONDS
        )
    except OSError, subprocess.SubprocessError:
        return None
    return process.stdout.decode(errors="replace").strip()

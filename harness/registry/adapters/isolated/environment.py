"""Virtual environments in the cache, which uv resolves and installs once."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.common.directories import get_cache_root
from harness.common.errors import HarnessError
from harness.common.hashing import compute_digest
from harness.common.secret_masking import mask_secrets
from harness.dependencies.file_digests import hash_file

MIN_PYTHON_VERSION = (3, 8)
_PROJECT_FILENAMES = ("pyproject.toml", "setup.cfg", "setup.py")
_COMPLETION_MARKER = "installed"
_MAX_ERROR_LENGTH = 600


@dataclass(frozen=True)
class Environment:
    """A virtual environment, identified by its content.

    Attributes
    ----------
    python_version
        A version such as "3.13".
    pinned_requirements
        Every package with its exact version, in the format of requirements.txt.
    local_digest
        A hash of the local wheels and project metadata among the requirements.
    """

    python_version: str
    pinned_requirements: str
    local_digest: str

    @property
    def directory(self) -> Path:
        """The location in this machine's cache."""
        return _get_environments_directory() / compute_digest(self)

    @property
    def interpreter(self) -> Path:
        """The environment's Python executable."""
        return self.directory / "bin" / "python"

    @property
    def is_installed(self) -> bool:
        """Whether the installation has finished, and its base interpreter still exists."""
        return (self.directory / _COMPLETION_MARKER).exists() and self.interpreter.exists()

    def install_packages(self, working_directory: Path) -> None:
        """Install the environment unless it exists. uv reads its settings in the directory."""
        from filelock import FileLock

        if self.is_installed:
            return
        with FileLock(self.directory.with_suffix(".lock")):
            if self.is_installed:  # another process held the lock
                return
            print(f"Installing a Python environment in {self.directory}", file=sys.stderr)
            options = ["--clear", "--force", "--no-project", f"--python={self.python_version}"]
            _run_uv(
                f"create an environment with Python {self.python_version}",
                ["venv", *options, str(self.directory)],
                working_directory,
            )
            _run_uv(
                "install the requirements",
                ["pip", "install", "--no-deps", f"--python={self.interpreter}", "-r", "-"],
                working_directory,
                self.pinned_requirements,
            )
            (self.directory / _COMPLETION_MARKER).write_text(self.pinned_requirements)


def validate_environment_request(requirements: Sequence[str], python_version: str) -> None:
    """Reject a definition's `requirements` and `python` if they are malformed."""
    match = re.fullmatch(r"(3)\.(\d+)(?:\.\d+)?", python_version)
    if not match or tuple(map(int, match.groups())) < MIN_PYTHON_VERSION:
        raise HarnessError(
            f'python must be a version from "3.8", such as "3.13", got {python_version!r}'
        )
    for requirement in requirements:
        if requirement.strip().startswith("-") or "\n" in requirement:
            raise HarnessError(
                f"requirements has {requirement!r}: give one package or path in each entry, "
                "and options such as an index in uv.toml"
            )


def resolve_environment(
    requirements: Sequence[str], python_version: str, directory: Path
) -> Environment:
    """Pin `requirements` and their dependencies. The first resolution is stored and reused.

    Parameters
    ----------
    requirements
        Requirement specifiers, and paths of wheels or projects relative to `directory`.
    python_version
        The version to resolve for. It need not be installed.
    directory
        The directory of the definition, in which uv also looks for its settings.
    """
    from filelock import FileLock

    lines = []
    local_digests: list[str] = []
    for requirement in requirements:
        line, paths = _expand_requirement(requirement.strip(), directory)
        lines.append(line)
        local_digests += map(hash_file, paths)
    local_digest = compute_digest(local_digests)
    key = compute_digest(sorted(lines), python_version, local_digest)
    resolution_path = _get_environments_directory() / f"{key}.txt"
    if not resolution_path.exists():
        with FileLock(resolution_path.with_suffix(".lock")):
            if not resolution_path.exists():
                partial_path = resolution_path.with_suffix(".partial")
                partial_path.touch(mode=0o600)  # a requirement's URL can contain a password
                partial_path.write_text(_compile_requirements(lines, python_version, directory))
                partial_path.replace(resolution_path)
    return Environment(python_version, resolution_path.read_text(), local_digest)


def _expand_requirement(requirement: str, directory: Path) -> tuple[str, list[Path]]:
    """Return a requirement's line for uv, and the local files that determine what it installs."""
    _, is_file_url, location = requirement.rpartition("file://")
    if not (
        is_file_url
        or location.startswith((".", "/", "~"))
        or re.fullmatch(r"[^:@]+\.whl", location)
    ):
        return requirement, []
    location, bracket, extras = location.partition("[")
    path = (directory / Path(location).expanduser()).resolve()
    line = f"{path.as_uri()}{bracket}{extras}"
    if path.is_dir():  # An editable project's modules are traced like the user's others.
        return f"-e {line}", [path / name for name in _PROJECT_FILENAMES]
    if not path.exists():
        raise HarnessError(f"requirements has {requirement!r}, but {path} does not exist")
    return line, [path]


def _compile_requirements(lines: list[str], python_version: str, directory: Path) -> str:
    if not lines:
        return ""
    # A universal resolution is valid on workers that have another platform than the client.
    options = ["--universal", "--no-header", "--no-annotate", f"--python-version={python_version}"]
    arguments = ["pip", "compile", *options, "-"]
    return _run_uv("resolve the requirements", arguments, directory, "\n".join(lines))


def _run_uv(action: str, arguments: list[str], directory: Path, stdin_text: str = "") -> str:
    """Run uv and return its standard output. `action` describes the command in an error."""
    from uv import find_uv_bin

    process = subprocess.run(
        [find_uv_bin(), "--quiet", "--color=never", *arguments],
        cwd=directory,
        env={name: value for name, value in os.environ.items() if name != "UV_PYTHON"},
        input=stdin_text,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        cause = mask_secrets(" ".join(process.stderr.split()))[:_MAX_ERROR_LENGTH]
        raise HarnessError(f"uv cannot {action}: {cause}")
    return process.stdout


def _get_environments_directory() -> Path:
    return get_cache_root().absolute() / "environments"

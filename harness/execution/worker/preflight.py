"""Checks that a worker has the client's Python, code and models, and can read the input files."""

import hashlib
import os
import pkgutil
import socket
import sysconfig
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from harness.common.errors import HarnessError

PROJECT_PACKAGES = ("harness", "harness_engines", "harness_datasets")
NO_SOURCE_DIGEST = "none"
DIGEST_LENGTH = 8


class VersionCheck(NamedTuple):
    """A version that must be the same on every worker, such as one with a model file's hash.

    Attributes
    ----------
    description
        What has the version, for the error message.
    import_path
        `module:attribute` of a function that takes no arguments and returns the version.
    expected_version
        The function's result on the client.
    """

    description: str
    import_path: str
    expected_version: str


def compute_code_digests(module_names: Sequence[str]) -> dict[str, str]:
    """Hash the source of the project's packages and of `module_names`, by name.

    Unlike version numbers, the digests detect local edits.
    """
    return {name: _compute_source_digest(name) for name in (*PROJECT_PACKAGES, *module_names)}


def _compute_source_digest(module_name: str) -> str:
    try:
        spec = find_spec(module_name)
    except ImportError, ValueError:
        spec = None
    if spec is None or spec.origin is None or not Path(spec.origin).is_file():
        return NO_SOURCE_DIGEST
    origin = Path(spec.origin)
    paths = sorted(origin.parent.rglob("*.py")) if module_name in PROJECT_PACKAGES else [origin]
    digest = hashlib.sha256()
    for path in paths:
        relative_path = path.relative_to(origin.parent)
        # Skip files that cannot be imported, such as an editor's backup copies.
        if all(part.isidentifier() for part in relative_path.with_suffix("").parts):
            digest.update(relative_path.as_posix().encode() + path.read_bytes())
    return digest.hexdigest()[:DIGEST_LENGTH]


def check_worker(
    python_version: str,
    code_digests: Mapping[str, str],
    required_paths: Sequence[str],
    version_checks: Sequence[VersionCheck],
) -> None:
    """Raise HarnessError unless this process matches the client. See `RunnerConfig`."""
    worker = f"a worker on {socket.gethostname()}"
    if sysconfig.get_python_version() != python_version:
        raise HarnessError(
            f"{worker} runs Python {sysconfig.get_python_version()}, but the client runs "
            f"{python_version}: use the same minor version on both"
        )
    for module_name, expected_digest in code_digests.items():
        if expected_digest == NO_SOURCE_DIGEST:
            continue
        actual_digest = _compute_source_digest(module_name)
        if actual_digest != expected_digest:
            raise HarnessError(
                f"{worker} does not have this version of {module_name} (source digest "
                f"{actual_digest}, expected {expected_digest}): install the same version on the "
                "workers, or rebuild their image"
            )
    for path in required_paths:
        try:
            os.close(os.open(path, os.O_RDONLY))
        except OSError as error:
            raise HarnessError(
                f"{worker} cannot read {path} ({error.strerror}): mount the corpus there, "
                "or map its directory with worker_paths (--worker-path CLIENT=WORKER)"
            ) from None
    for check in version_checks:
        _check_version(worker, check)


def _check_version(worker: str, check: VersionCheck) -> None:
    try:
        version = pkgutil.resolve_name(check.import_path)()
    except Exception as error:
        raise HarnessError(f"{worker} cannot load {check.description}: {error}") from None
    if version != check.expected_version:
        raise HarnessError(
            f"{worker} has another model for {check.description} (version {version}, expected "
            f"{check.expected_version}): give the workers the client's model files"
        )

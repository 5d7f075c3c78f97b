"""Atomic writes that replace only a file that the harness wrote and that nobody has modified."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.common.directories import get_cache_root
from harness.common.errors import HarnessError
from harness.common.hashing import compute_digest, compute_file_digest
from harness_datasets.files import write_atomically


def validate_output_path(path: Path, *, overwrite: bool) -> None:
    """Raise `HarnessError` if writing to `path` would destroy content, unless `overwrite` is set.

    An empty file, such as one from `mktemp`, and unmodified earlier output may be replaced.
    """
    if path.is_dir():
        raise HarnessError(f"the output file {path} is a directory: choose another path")
    if overwrite or not path.is_file() or not path.stat().st_size:
        return
    if not _get_marker_path(path, compute_file_digest(path)).exists():
        raise HarnessError(
            f"the output would replace {path}, which is not known to be the unmodified output of "
            "an earlier call: choose another path, or pass --overwrite"
        )


@contextmanager
def write_output_file(path: Path, *, overwrite: bool) -> Iterator[Path]:
    """Yield the path to write to. If the block succeeds, its content replaces that of `path`."""
    try:
        if path.exists() and not path.is_file():
            # A rename would replace the pipe or device itself, such as /dev/stdout.
            yield path
            return
        # Resolve a symbolic link, so that its target is replaced and the link remains.
        with write_atomically(path.resolve()) as temporary_path:
            yield temporary_path
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            # The user may have edited the file since it was first validated.
            validate_output_path(path, overwrite=overwrite)
            if path.exists():
                temporary_path.chmod(path.stat().st_mode)
            _record_output(path, compute_file_digest(temporary_path))
    except OSError as error:
        raise HarnessError(f"cannot write {path}: {error.strerror or error}") from error


def _record_output(path: Path, content_digest: str) -> None:
    marker_path = _get_marker_path(path, content_digest)
    with suppress(OSError):  # without a marker, the next call only needs `overwrite`
        marker_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        marker_path.touch()


def _get_marker_path(path: Path, content_digest: str) -> Path:
    """Return the empty file whose existence shows that the harness wrote this content to `path`."""
    name = compute_digest(bytes(path.resolve()), content_digest)
    return get_cache_root() / "outputs" / name

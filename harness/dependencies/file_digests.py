"""Content hashes of files and directories, cached on disk so that a large one is read once."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from harness.common.directories import get_cache_root
from harness.common.hashing import compute_digest, compute_file_digest
from harness.dependencies.tracing.access import get_stamp

MISSING = "missing"
MIN_CACHED_BYTES = 1 << 20
# A file system's clock is coarse, so a file this new can change again and keep its stamp.
MIN_CACHED_AGE_SECONDS = 2.0
_FILE_OVERHEAD_BYTES = 1 << 14  # opening a file costs about as much as hashing this many bytes


def hash_file(path: Path) -> str:
    """Hash the content of a regular file. Returns `MISSING` if there is none to read."""
    with suppress(OSError):
        if path.is_file():
            return _get_digest([path], partial(_hash_content, path))
    return MISSING


def hash_directory(directory: Path) -> str:
    """Hash the relative paths and content of the files under `directory`.

    Hidden entries, bytecode and run directories are skipped.
    """

    def hash_files() -> str:
        return compute_digest(
            [(bytes(path.relative_to(directory)), hash_file(path)) for path in paths]
        )

    with suppress(OSError):
        if directory.is_dir():
            paths = list(_iter_files(directory))
            return _get_digest([directory, *paths], hash_files)
    return MISSING


def hash_listing(directory: Path) -> str:
    """Hash the names in `directory`."""
    try:
        names = sorted(bytes(path.relative_to(directory)) for path in directory.iterdir())
    except OSError:
        return MISSING
    return compute_digest([name for name in names if name != b"__pycache__"])


def _hash_content(path: Path) -> str:
    return compute_digest(compute_file_digest(path))


def _iter_files(directory: Path) -> Iterator[Path]:
    visited_directories = set()
    for parent, subdirectory_names, file_names in directory.walk(follow_symlinks=True):
        is_run = {"journal", "lock"} <= set(file_names)
        if is_run or parent.resolve() in visited_directories:
            subdirectory_names.clear()
            continue
        visited_directories.add(parent.resolve())
        subdirectory_names[:] = _select_names(subdirectory_names)
        paths = (parent / name for name in _select_names(file_names))
        yield from filter(Path.is_file, paths)


def _select_names(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith(".") and name != "__pycache__")


def _get_digest(paths: list[Path], compute: Callable[[], str]) -> str:
    """Return `compute()`, from the cache if `paths` are large and their stamps are unchanged."""
    stats = [path.stat() for path in paths]
    byte_count = sum(stat.st_size + _FILE_OVERHEAD_BYTES for stat in stats)
    age_seconds = time.time() - max(stat.st_ctime for stat in stats)
    if byte_count < MIN_CACHED_BYTES or abs(age_seconds) < MIN_CACHED_AGE_SECONDS:
        return compute()
    key = _compute_stamps_key(paths)
    entry_path = get_cache_root() / "digests" / key
    with suppress(OSError, ValueError):
        digest, checksum = entry_path.read_text().split()
        if checksum == compute_digest(key, digest):
            return digest
    digest = compute()
    if key == _compute_stamps_key(paths):
        with suppress(OSError):  # an unwritable cache costs only time
            entry_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            entry_path.write_text(f"{digest} {compute_digest(key, digest)}")
    return digest


def _compute_stamps_key(paths: list[Path]) -> str:
    return compute_digest([(bytes(path.absolute()), get_stamp(str(path))) for path in paths])

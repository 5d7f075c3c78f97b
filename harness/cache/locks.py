"""Locks that keep processes from computing one entry at the same time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def lock_path(path: Path, *, blocking: bool = True) -> Iterator[bool]:
    """Hold an exclusive lock on the file `path`, which exists only for the duration of the block.

    The operating system releases the lock if this process dies.

    Yields
    ------
    bool
        Whether the lock is held. It is not if the file system has no locks, or if `blocking` is
        false and another process or thread holds it.
    """
    while True:
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            except OSError:
                break
            if not _is_same_file(file.fileno(), path):
                continue  # the previous holder has deleted it
            try:
                yield True
            finally:
                path.unlink(missing_ok=True)
                fcntl.flock(file, fcntl.LOCK_UN)  # a forked child would otherwise keep the lock
            return
    yield False


def _is_same_file(fd: int, path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.fstat(fd), path.stat())
    return False

"""Temporary directories that are removed however the process ends, since they hold users' audio."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_ROOT_PREFIX = "harness-audio-"
# The subshell leaves the process tree, so it survives a kill of the tree or the process group.
_CLEANUP_SCRIPT = 'exec 3<&0; (trap "" HUP INT TERM; read line <&3; rm -rf -- "$1") &'


@contextmanager
def open_temporary_directory() -> Iterator[Path]:
    """Yield a private directory, which is removed after the block or when this process dies."""
    root = _create_process_root(os.getpid(), Path(tempfile.gettempdir()))
    root.mkdir(mode=0o700, exist_ok=True)  # the system may have removed it during a long session
    with tempfile.TemporaryDirectory(dir=root) as directory:
        yield Path(directory)


@cache
def _create_process_root(pid: int, parent: Path) -> Path:
    """Create the parent of this process's temporary directories, and arrange its removal.

    Two file descriptors stay open until the process ends: a pipe, whose closure starts the removal,
    and a lock, which shows other processes that the directory is in use.
    """
    _remove_abandoned_roots(parent)
    root = Path(tempfile.mkdtemp(prefix=f"{_ROOT_PREFIX}{os.uname().nodename}-", dir=parent))
    with suppress(OSError):  # the file system may not support locks
        fcntl.flock(os.open(root, os.O_RDONLY), fcntl.LOCK_SH)
    read_fd, _ = os.pipe()
    subprocess.run(
        ["/bin/sh", "-c", _CLEANUP_SCRIPT, "sh", root],
        stdin=read_fd,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
        check=True,
    )
    os.close(read_fd)
    return root


def _remove_abandoned_roots(parent: Path) -> None:
    """Remove what remains after a reboot, or a kill of all of a job's processes.

    Only this host's directories are considered, because a lock on a directory is local to a host.
    """
    for root in parent.glob(f"{_ROOT_PREFIX}{os.uname().nodename}-{'?' * 8}"):
        with suppress(OSError):
            fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                # An empty directory may be new and not yet locked.
                if os.fstat(fd).st_uid == os.getuid() and any(root.iterdir()):
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(root)
            finally:
                os.close(fd)

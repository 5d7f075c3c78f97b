"""Termination of child processes, and the end of their output for error messages."""

import os
from contextlib import suppress

_OUTPUT_TAIL_BYTES = 1 << 14


def kill_process_tree(pid: int) -> None:
    """Kill process `pid` and all its descendants, ignoring those that have already exited."""
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in [*root.children(recursive=True), root]:
            with suppress(psutil.Error):
                process.kill()


def read_output_tail(fd: int) -> str:
    """Read the end of the file `fd`, to which a process writes, without moving its offset."""
    offset = max(0, os.fstat(fd).st_size - _OUTPUT_TAIL_BYTES)
    return os.pread(fd, _OUTPUT_TAIL_BYTES, offset).decode(errors="replace")

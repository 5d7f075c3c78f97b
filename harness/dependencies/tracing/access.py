"""The record of one access to a file, module, environment variable, program or service."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import NamedTuple


class Access(NamedTuple):
    """One observed access.

    Attributes
    ----------
    kind
        "read", "write", "listing", "exists" or "temporary" (a temporary path was created); "named"
        (native code may read the path); "module" or "library" (a file was imported); "import" (a
        module was requested by name); "reset" (a module starts afresh); "variable"; "process"
        (a program was started); or "network" (a service was contacted).
    name
        An absolute path, or the name of the module, variable or program.
    stamp
        The path's `get_stamp` at the time of the access.
    sites
        The user's functions on the call stack, each as `module:function`.
    """

    kind: str
    name: str
    stamp: str = ""
    sites: tuple[str, ...] = ()


def get_stamp(path: str) -> str:
    """Return a string that changes whenever the file at `path` may have, or "" if it is missing."""
    with suppress(OSError, ValueError):
        stat = os.stat(path)
        return f"{stat.st_ino} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"
    return ""

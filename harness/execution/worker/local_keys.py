"""The record, in a worker's cache, of the locality keys whose tasks have run there."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from harness.common.directories import get_cache_root


def get_locality_key(task: object) -> str:
    """Return a task's optional `locality_key`: tasks with equal keys share cached arrays."""
    return getattr(task, "locality_key", "")


def record_local_keys(tasks: Iterable[object]) -> str:
    """Record that `tasks` ran here. Return the cache's id, or "" if nothing was recorded."""
    keys = set(filter(None, map(get_locality_key, tasks)))
    if keys:
        with suppress(OSError):
            directory = _get_keys_directory()
            for key in keys:
                (directory / key).touch()
            return directory.name
    return ""


def list_local_keys() -> tuple[str, list[str]]:
    """Return the id of this worker's cache, and the keys that are recorded in it."""
    directory = _get_keys_directory()
    return directory.name, [path.name for path in directory.iterdir()]


def _get_keys_directory() -> Path:
    """Return a directory with a random name, on which all workers that share the cache agree."""
    link = get_cache_root() / "locality" / "current"
    if not link.is_symlink():
        link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):  # creating a link is atomic, even on NFS
            link.symlink_to(uuid4().hex)
    directory = link.parent / link.readlink()
    directory.mkdir(exist_ok=True)
    return directory

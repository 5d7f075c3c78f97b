"""Dependency entries: the stored form of what some code used, as a digest by `kind:name`.

| Kind | Name | Value |
|---|---|---|
| `module` | A module of the user's | Hash of its file |
| `file`, `directory` | A path | Hash of its content |
| `listing`, `exists` | A path | Hash of the names in it; whether it exists, or a link's target |
| `library` | A distribution | Its version |
| `variable` | An environment variable | Hash of its value |
| `object` | A global | Hash of its code or state |
| `output` | A path that the code wrote | Empty |
| `untraceable` | Why some dependency is unknown | Empty |

A path under the base directory, in which the code runs, is relative to it.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from harness.common.hashing import compute_digest
from harness.dependencies.file_digests import MISSING, hash_directory, hash_file, hash_listing
from harness.dependencies.libraries import get_library_version
from harness.dependencies.modules import find_module_path

PATH_KINDS = ("file", "directory", "listing", "exists")
CHANGED = "changed"
"""The value of a file that was modified while it was in use, so that what was read is unknown."""
VARIABLE_CONTENT = "variable"
"""The value of a scratch file, which each task writes before it reads it."""
NETWORK_KEY = "untraceable:it uses a network service"

type Entries = dict[str, str]


def split_key(key: str) -> tuple[str, str]:
    """Return the kind and the name of an entry."""
    kind, _, name = key.partition(":")
    return kind, name


def format_path(path: str | Path, base_directory: Path) -> str:
    """Return the name that entries give to `path`."""
    absolute_path = Path(os.path.normpath(base_directory / path))
    if absolute_path.is_relative_to(base_directory):
        absolute_path = absolute_path.relative_to(base_directory)
    return os.fsencode(absolute_path).decode(errors="backslashreplace")


def is_within_paths(key: str, path_names: Collection[str]) -> bool:
    """Return whether the hash of one of `path_names` covers the path of an entry.

    A directory's hash covers all paths beneath it, except hidden ones.
    """
    kind, name = split_key(key)
    if not path_names or kind not in PATH_KINDS:
        return False
    for path in (Path(name), *Path(name).parents):
        if str(path) in path_names:
            return True
        if path.name.startswith("."):
            break
    return False


def describe_existence(path: Path) -> str:
    """Return the value of an `exists` entry, which has the target if `path` is a symbolic link."""
    if not path.exists():
        return MISSING
    if path.is_symlink():
        return compute_digest(os.fsencode(os.path.relpath(path.resolve(), path.parent.resolve())))
    return "exists"


def compute_entry_value(key: str, base_directory: Path = Path()) -> str | None:
    """Compute the current value of an entry, or None if its kind has none."""
    kind, name = split_key(key)
    match kind:
        case "module":
            return hash_file(Path(find_module_path(name)))
        case "file":
            return hash_file(base_directory / name)
        case "directory":
            return hash_directory(base_directory / name)
        case "listing":
            return hash_listing(base_directory / name)
        case "exists":
            return describe_existence(base_directory / name)
        case "library":
            return get_library_version(name)
        case "variable":
            value = os.environb.get(os.fsencode(name))
            return MISSING if value is None else compute_digest(name, value)
    return None


def find_changed_entries(entries: Mapping[str, str], base_directory: Path = Path()) -> list[str]:
    """Return the keys of the entries that are untraceable, or whose value has changed."""
    changed_keys = []
    for key, stored_value in entries.items():
        kind, name = split_key(key)
        if kind == "untraceable":
            changed_keys.append(key)
            continue
        value = compute_entry_value(key, base_directory)
        if value in (None, stored_value):
            continue
        is_output = kind in PATH_KINDS and f"output:{name}" in entries
        is_recreated = value == MISSING or stored_value in (MISSING, VARIABLE_CONTENT)
        if not (is_output and (is_recreated or kind != "file")):
            changed_keys.append(key)
    return changed_keys


def find_named_paths(values: Iterable[object], base_directory: Path) -> list[Path]:
    """Return the existing files and directories that `values` name, as absolute paths.

    A value is a path, or an option such as `--model=PATH`. The base directory and its ancestors
    are excluded: "." and "/" name a location or a separator, not an input.
    """
    paths = []
    for value in values:
        text = os.fspath(value) if isinstance(value, os.PathLike) else value
        if not isinstance(text, str):
            continue
        for name in dict.fromkeys([text, text.rpartition("=")[2]]):
            if "\0" not in name:
                path = Path(os.path.normpath(base_directory / os.path.expanduser(name)))  # noqa: PTH111
                is_input = os.path.isfile(path) or os.path.isdir(path)  # noqa: PTH112, PTH113
                if is_input and not base_directory.is_relative_to(path):
                    paths.append(path)
    return list(dict.fromkeys(paths))


def make_path_key(path: Path, base_directory: Path) -> str:
    """Return the key of the entry that covers the content of a file or directory."""
    return f"{'directory' if path.is_dir() else 'file'}:{format_path(path, base_directory)}"

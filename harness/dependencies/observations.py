"""Conversion of traced accesses to entries, separating a method's inputs from its outputs."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness.common.gpus import VISIBLE_DEVICES_VARIABLE
from harness.dependencies.entries import (
    CHANGED,
    NETWORK_KEY,
    Entries,
    compute_entry_value,
    describe_existence,
    format_path,
)
from harness.dependencies.file_digests import MISSING, hash_directory, hash_file, hash_listing
from harness.dependencies.libraries import list_library_versions
from harness.dependencies.tracing.access import Access, get_stamp

_READ_KINDS = ("read", "module")
_PATH_KINDS = (*_READ_KINDS, "named", "write", "listing", "exists")


@dataclass(frozen=True, eq=False)
class Observation:
    """An access, with the `entries` that it stands for if it is the use of a cached result."""

    access: Access
    entries: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def digest(self) -> str:
        """The hash of what was accessed. It is kept, as the code may keep what it has read."""
        kind, name, stamp, _ = self.access
        path = Path(name)
        if not stamp:
            return MISSING
        if kind == "exists":
            return describe_existence(path)
        if kind == "listing":
            return hash_listing(path)
        if path.is_dir():
            return hash_directory(path)
        digest = hash_file(path)
        return digest if get_stamp(name) == stamp else CHANGED


def convert_observations(
    observations: Sequence[Observation],
    base_directory: Path,
    written_paths: Collection[str],
    ignored_patterns: Iterable[str] = (),
) -> Entries:
    """Compute the entries of one recording.

    Parameters
    ----------
    observations
        The observations, in order of occurrence.
    base_directory
        The absolute directory to which paths are relative.
    written_paths
        The paths that this or an earlier recording opened for writing.
    ignored_patterns
        Glob patterns of paths that are not inputs.
    """
    entries: Entries = {}
    observations_by_path = defaultdict(list)
    temporary_paths = set()
    library_paths = []
    for observation in observations:
        kind, name, _, _ = observation.access
        for key, value in observation.entries.items():
            entries[key] = value if entries.get(key, value) == value else CHANGED
        if kind in _PATH_KINDS:
            observations_by_path[Path(name)].append(observation)
        elif kind == "temporary":
            temporary_paths.add(Path(name))
        elif kind == "library":
            library_paths.append(name)
        elif kind == "variable" and name != VISIBLE_DEVICES_VARIABLE:  # a scheduler assigns it
            entries[f"variable:{name}"] = str(compute_entry_value(f"variable:{name}"))
        elif kind == "process":
            entries[f"untraceable:it runs {name}"] = ""
        elif kind == "network":
            entries[NETWORK_KEY] = ""
    for library, version in list_library_versions(library_paths).items():
        entries[f"library:{library}"] = version

    output_paths = {
        path
        for path, group in observations_by_path.items()
        if str(path) in written_paths or any(item.access.kind == "write" for item in group)
    }
    output_directories = {parent for path in output_paths for parent in path.parents}
    for path, group in observations_by_path.items():
        lineage = [path, *path.parents]
        if not temporary_paths.isdisjoint(lineage):
            continue
        name = format_path(path, base_directory)
        if is_ignored(name, ignored_patterns):
            continue
        if path in output_directories:
            entries[f"output:{name}"] = ""
        elif path in output_paths:
            entries |= _convert_output(path, name, group)
        else:
            entries |= _convert_input(path, name, group)
    return entries


def is_ignored(name: str, ignored_patterns: Iterable[str]) -> bool:
    """Return whether a pattern matches the path `name` or one of its directories."""
    path = Path(name)
    return any(
        item.match(pattern) for pattern in ignored_patterns for item in [path, *path.parents]
    )


def _convert_input(path: Path, name: str, observations: list[Observation]) -> Entries:
    entries: Entries = {}
    is_directory = path.is_dir()
    was_read = any(observation.access.kind in _READ_KINDS for observation in observations)
    for observation in observations:
        kind = observation.access.kind
        if kind not in ("listing", "exists"):
            if is_directory and kind != "named":
                continue
            kind = "directory" if is_directory else "file"
        key = f"{kind}:{name}"
        digest = observation.digest
        entries[key] = digest if entries.get(key, digest) == digest else CHANGED
    for key, digest in list(entries.items()):
        # Native code may have written it, so this is not necessarily an edit.
        if digest == CHANGED and not was_read:
            del entries[key]
            entries[f"untraceable:{name} changed while it ran"] = ""
    return entries


def _convert_output(path: Path, name: str, observations: list[Observation]) -> Entries:
    """A file that the code wrote is also an input if it reads it, as with a downloaded model."""
    kinds = [observation.access.kind for observation in observations]
    first_write = kinds.index("write") if "write" in kinds else 0
    earlier_accesses = [observation.access for observation in observations[:first_write]]
    if any(access.kind in _READ_KINDS and access.stamp for access in earlier_accesses):
        return {f"untraceable:it reads and then modifies {name}": ""}
    if not path.exists():
        return {}
    entries = {f"output:{name}": ""}
    if kinds[-1] in _READ_KINDS or (kinds[-1] == "named" and "write" in kinds):
        entries[f"file:{name}"] = hash_file(path)
    return entries

"""Selection of the version under which a user's code is stored, and checks of what then runs."""

from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

from harness.common.errors import HarnessError
from harness.common.hashing import compute_digest
from harness.dependencies.entries import (
    CHANGED,
    NETWORK_KEY,
    PATH_KINDS,
    VARIABLE_CONTENT,
    Entries,
    compute_entry_value,
    find_changed_entries,
    find_named_paths,
    is_within_paths,
    make_path_key,
    split_key,
)
from harness.dependencies.file_digests import MISSING
from harness.dependencies.libraries import clear_library_cache
from harness.dependencies.modules import find_module_path
from harness.dependencies.observations import is_ignored
from harness.registry.system import System
from harness.registry.tracking import Tracking
from harness.store.records import Dependencies
from harness.store.run_index import RunIndex

# Paths in entries identify the same files only from the same directory and copy of the code.
LOCATION_KEY = "location:"
_CONTENT_KINDS = ("module", "file")
# The method's own outputs can alter these, so a difference does not prove an edit.
_AMBIGUOUS_KINDS = ("directory", "listing", "exists")
# A definition's `inputs` replaces these entries.
_DECLARABLE_PREFIXES = ("untraceable:it runs ", NETWORK_KEY)


class DependencyChangedError(Exception):
    """A task did not use the files of the version that its results would be stored under."""


class VersionTracker:
    """The version of one user-defined method or detector during one sweep.

    A stored version is reused if it has the same fingerprint and all that it used is unchanged.

    Parameters
    ----------
    system
        The method or detector.
    tracking
        The result of `system.create_tracking()`.
    stored_index
        The index of the run before the sweep.

    Attributes
    ----------
    version
        The id under which results are stored.
    entries
        All that this version is known to use.
    """

    def __init__(self, system: System, tracking: Tracking, stored_index: RunIndex) -> None:
        self.tracking = tracking
        self.system = system
        self._fingerprint = tracking.fingerprint
        self._directory = tracking.base_directory.absolute()
        self._location = compute_digest(bytes(self._directory), bytes(tracking.code_directory))
        self._stored = stored = stored_index.dependencies
        self._entries_by_value: dict[object, Entries] = {}
        # Entries that belong to one configuration. They are checked, but not stored.
        self._parameter_entries: Entries = {}
        self._worker_only_keys: set[str] = set()  # of files and modules that the client lacks
        self.version = self._select_version(stored_index)
        self.entries = dict(stored[self.version].entries if self.version in stored else {})
        self._stored_entries = dict(self.entries)
        self._is_stored = self.version in stored
        self.entries |= tracking.static_entries

    def is_current(self) -> bool:
        """Return whether the code, its state and its files are as they were at construction."""
        tracking = self.system.create_tracking()
        changed_keys = find_changed_entries(self._parameter_entries, self._directory)
        changed_keys += find_changed_entries(self.entries, self._directory)
        return (
            tracking is not None and tracking.fingerprint == self._fingerprint and not changed_keys
        )

    def list_edited_keys(self) -> list[str]:
        """Return the keys of the modules and files that this version used and that now differ.

        They include deleted ones, but not those that only the workers have had.
        """
        return [
            key
            for key in find_changed_entries(self._parameter_entries | self.entries, self._directory)
            if split_key(key)[0] in _CONTENT_KINDS and key not in self._worker_only_keys
        ]

    def compute_inputs_key(self, values: Iterable[object]) -> str:
        """Hash the files and directories that parameter values name, or return "" if none does."""
        entries = self.get_parameter_entries(values)
        return compute_digest(list(entries.values())) if entries else ""

    def get_parameter_entries(self, values: Iterable[object]) -> Entries:
        """Return the entries of the inputs that parameter values name, as first seen."""
        entries: Entries = {}
        for value in values:
            if value not in self._entries_by_value:
                self._entries_by_value[value] = self._hash_named_paths(value)
            entries |= self._entries_by_value[value]
        return entries

    def list_changes(self, earlier_version: str) -> list[str] | None:
        """Return the keys in which `earlier_version` differs, or None if it has no record."""
        earlier = self._stored.get(earlier_version)
        if earlier is None:
            return None
        if earlier.fingerprint == self._fingerprint:
            return self._find_changed_keys(earlier)
        entries = self.tracking.static_entries.items()
        keys = [key for key, value in entries if earlier.entries.get(key) != value]
        # An edit to a module also changes the objects that it defines.
        return [key for key in keys if not key.startswith("object:")] or keys

    def add_observed_entries(self, observed: Entries, values: Iterable[object]) -> None:
        """Add what one task used, given the values of its parameters.

        Raises
        ------
        DependencyChangedError
            If a file was edited during the sweep.
        HarnessError
            If the worker has another copy of a file or library.
        """
        parameter_names = {
            split_key(key)[1] for value in values for key in self._entries_by_value.get(value, ())
        }
        parameter_names -= {name for name in parameter_names if f"output:{name}" in observed}
        accepted: Entries = {}
        for key, value in observed.items():
            if self.tracking.declared.inputs is None or not key.startswith(_DECLARABLE_PREFIXES):
                accepted |= self._check_entry(key, value, observed)
        for key, value in accepted.items():
            if self._is_new_on_worker_only(key, value):
                self._worker_only_keys.add(key)
            if is_within_paths(key, parameter_names):
                self._parameter_entries[key] = value
                continue
            self.entries[key] = value
            if split_key(key)[0] in PATH_KINDS:
                self.entries[LOCATION_KEY] = self._location

    def take_new_records(self) -> list[Dependencies]:
        """Return a record of the entries that the journal lacks, and consider them stored."""
        new_entries = dict(sorted(self.entries.items() - self._stored_entries.items()))
        if self._is_stored and not new_entries:
            return []
        self._is_stored = True
        self._stored_entries |= new_entries
        return [Dependencies(self.version, self._fingerprint, new_entries)]

    def _select_version(self, stored_index: RunIndex) -> str:
        for record in reversed(list(self._stored.values())):
            if record.fingerprint == self._fingerprint and not self._find_changed_keys(record):
                return record.version
        # A planned version that has no record, after damage to the journal, cannot be verified.
        used_versions = set(self._stored)
        for plan in stored_index.plans:
            used_versions |= {metadata.version for metadata in plan.methods.values()}
            used_versions |= set(plan.detectors.values())
        alternatives = (compute_digest(self._fingerprint, number) for number in count(1))
        versions = chain([self._fingerprint], alternatives)
        return next(version for version in versions if version not in used_versions)

    def _find_changed_keys(self, record: Dependencies) -> list[str]:
        if record.entries.get(LOCATION_KEY, self._location) != self._location:
            return [LOCATION_KEY]
        return find_changed_entries(record.entries, self._directory)

    def _hash_named_paths(self, value: object) -> Entries:
        entries = {}
        for path in find_named_paths([value], self._directory):
            key = make_path_key(path, self._directory)
            name = split_key(key)[1]
            is_output = f"output:{name}" in self.entries
            if not is_output and not is_ignored(name, self.tracking.declared.ignored_patterns):
                entries[key] = str(compute_entry_value(key, self._directory))
        self._parameter_entries |= entries
        return entries

    def _is_new_on_worker_only(self, key: str, value: str) -> bool:
        """Return whether a worker has first reported a module or file that the client lacks."""
        if key in self.entries or key in self._parameter_entries or value == MISSING:
            return False
        return (
            split_key(key)[0] in _CONTENT_KINDS
            and compute_entry_value(key, self._directory) == MISSING
        )

    def _check_entry(self, key: str, value: str, observed: Entries) -> Entries:
        """Return the entry to store for an observed one."""
        kind, name = split_key(key)
        expected = self.entries.get(key, self._parameter_entries.get(key))
        if kind == "variable":  # the next sweep can check only the client's environment
            return {key: expected or str(compute_entry_value(key))}
        is_output = f"output:{name}" in self.entries or f"output:{name}" in observed
        if expected is None and kind == "file" and not is_output and value != MISSING:
            client_value = compute_entry_value(key, self._directory)
            expected = None if client_value == MISSING else client_value
        if value != CHANGED and expected in (None, value):
            return {key: value}
        if is_output:
            return {key: value if expected == MISSING else VARIABLE_CONTENT}
        if kind in _AMBIGUOUS_KINDS:
            return {f"untraceable:{name} changed while it ran": ""}
        if kind == "library":
            raise HarnessError(
                f"a worker has {name} {value}, but other results of {self.system.name} used "
                f"{expected}: install one version on the client and all workers"
            )
        if value != CHANGED and compute_entry_value(key, self._directory) == expected:
            raise HarnessError(
                f"a worker ran {self.system.name} with another copy of {describe_entry(key)}: "
                "give the workers the client's file, and sweep again"
            )
        raise DependencyChangedError(
            f"{describe_entry(key)} changed during the sweep, so the result was discarded: "
            "sweep again"
        )


def create_trackers(systems: Iterable[System], stored_index: RunIndex) -> dict[str, VersionTracker]:
    """Return a tracker for each of `systems` that is not built in, by name."""
    clear_library_cache()
    return {
        system.name: VersionTracker(system, tracking, stored_index)
        for system in systems
        if (tracking := system.create_tracking())
    }


def describe_entry(key: str) -> str:
    """Name the subject of an entry as the user knows it."""
    kind, name = split_key(key)
    match kind:
        case "module" if path := find_module_path(name):
            part_count = len(name.split(".")) + (Path(path).stem == "__init__")
            return str(Path(*Path(path).parts[-part_count:]))
        case "object":
            return name.removeprefix("__main__.") or "its code or state"
        case "library":
            return f"the version of {name}"
        case "variable":
            return f"the environment variable {name}"
        case "listing":
            return f"the list of files in {name}"
        case "location":
            return "the working directory or the location of its code"
    return name

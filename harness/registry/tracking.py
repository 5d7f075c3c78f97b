"""What is known about a user's method before it runs, from which a worker records the rest."""

import dataclasses
import glob
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.common.errors import HarnessError
from harness.common.hashing import compute_digest
from harness.dependencies.entries import Entries, compute_entry_value, make_path_key
from harness.dependencies.fingerprint import Scope, compute_fingerprint
from harness.dependencies.module_state import (
    ModuleAttribute,
    capture_attributes,
    find_outdated_modules,
    reload_modules,
)
from harness.dependencies.modules import find_module_path

DEFAULT_IGNORED_PATTERNS = ("*.log",)

_module_names_by_target: dict[str, frozenset[str]] = {}


@dataclass(frozen=True)
class DeclaredPaths:
    """A definition's `inputs`, as absolute paths (None without that key), and its `ignore`."""

    inputs: tuple[Path, ...] | None = None
    ignored_patterns: tuple[str, ...] = DEFAULT_IGNORED_PATTERNS


@dataclass(frozen=True, eq=False)
class Tracking:
    """The dependency tracking of one method or detector. It is sent with each task.

    Attributes
    ----------
    declared
        The paths that the definition lists.
    definition_key
        A hash of what else determines the output, such as a command or a `version` key.
    code_directory
        The directory of the code on the client.
    base_directory
        The directory in which the code runs: a program's, or "." for the working directory.
    code_entries
        The entries of the code and its state.
    scope
        What the code reaches.
    attributes
        The client's values of the modules' globals.
    """

    declared: DeclaredPaths
    definition_key: str
    code_directory: Path
    base_directory: Path = Path()
    code_entries: Entries = dataclasses.field(default_factory=dict)
    scope: Scope = dataclasses.field(default_factory=Scope)
    attributes: tuple[ModuleAttribute, ...] = ()

    @cached_property
    def static_entries(self) -> Entries:
        """The entries that are known without running the code."""
        directory = self.base_directory.absolute()
        keys = [make_path_key(path, directory) for path in self.declared.inputs or ()]
        return self.code_entries | {key: str(compute_entry_value(key, directory)) for key in keys}

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that is known without running the code."""
        options = self.declared.inputs is None, self.declared.ignored_patterns
        return compute_digest(self.definition_key, options, self.static_entries)


def expand_input_patterns(patterns: Iterable[str], directory: Path) -> tuple[Path, ...]:
    """Resolve a definition's `inputs`, which are paths or glob patterns relative to `directory`."""
    paths = []
    for pattern in patterns:
        path = directory.resolve() / Path(pattern).expanduser()
        full_pattern = Path(glob.escape(str(directory.resolve())), Path(pattern).expanduser())
        matches = [path] if path.exists() else glob.glob(str(full_pattern), recursive=True)  # noqa: PTH207
        if not matches:
            raise HarnessError(f"inputs has {pattern!r}, which matches nothing in {directory}")
        paths += sorted(map(Path, matches))
    return tuple(paths)


def track_import_path(target: str, code: object, untracked: Tracking) -> Tracking:
    """Add the files of `code` to `untracked`. Its state is irrelevant: workers import `target`."""
    module_name = target.partition(":")[0]
    fingerprint = compute_fingerprint(
        code, entire_modules=True, module_names=[module_name], hash_arrays=False
    )
    scope = dataclasses.replace(fingerprint.scope, untraceable_reasons=frozenset())
    find_outdated_modules(scope.modules)  # remembers their sources
    _module_names_by_target[target] = scope.modules
    key = f"module:{module_name}"  # it counts even if it is part of an installed library
    entries = fingerprint.sources | {key: str(compute_entry_value(key))}
    return dataclasses.replace(untracked, code_entries=entries, scope=scope)


def track_object(code: object, untracked: Tracking) -> Tracking:
    """Add the files of `code` to `untracked`, and its current state, which the workers receive."""
    fingerprint = compute_fingerprint(code, entire_modules=True)
    if outdated_names := find_outdated_modules(fingerprint.scope.modules):
        name = outdated_names[0]
        raise HarnessError(
            f"{find_module_path(name)} has changed since this process imported it: call "
            f'importlib.reload({name}), or name the method as "module:function"'
        )
    return dataclasses.replace(
        untracked,
        code_entries=fingerprint.sources | fingerprint.objects,
        scope=fingerprint.scope,
        attributes=capture_attributes(fingerprint.attributes),
    )


def reload_outdated_target(target: str) -> None:
    """Reload the modules of an import path if one was edited since this process last used it."""
    module_names = _module_names_by_target.get(target, frozenset()) & sys.modules.keys()
    if find_outdated_modules(module_names):
        try:
            reload_modules(name for name in module_names if Path(find_module_path(name)).is_file())
        except Exception as error:
            raise HarnessError(
                f"cannot import {target}: {type(error).__name__}: {error}"
            ) from error


def list_parameter_code(parameter_class: type) -> list[object]:
    """Return a parameter class's methods and constants. Its fields are part of the result key."""
    field_names = {field.name for field in dataclasses.fields(parameter_class)}
    return [
        (name, member)
        for cls in parameter_class.__mro__[:-1]
        for name, member in vars(cls).items()
        if name == "__post_init__" or not (name.startswith("__") or name in field_names)
    ]

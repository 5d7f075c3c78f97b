"""Fingerprints of the code and state that an object reaches, function by function."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from harness.common.hashing import compute_digest
from harness.dependencies.entries import Entries
from harness.dependencies.file_digests import hash_file
from harness.dependencies.libraries import list_library_versions
from harness.dependencies.modules import find_import_closure, find_module_path, get_module_origin
from harness.dependencies.object_graph import ObjectGraph
from harness.dependencies.tracing.origins import HARNESS, HASHED_PACKAGES, LIBRARY, USER, get_origin


@dataclass(frozen=True)
class Scope:
    """What a recorder needs to know about the code that it records.

    Attributes
    ----------
    modules
        The user's modules that the code reaches.
    source_modules
        Those of `modules` on whose entire source the code depends.
    libraries
        The installed modules that the code reaches.
    stateful_sites
        The functions, as `module:function`, that can keep what they read for a later call.
    strings
        The strings in the code and its state that may name a file.
    untraceable_reasons
        Why the fingerprint is incomplete, if it is.
    """

    modules: frozenset[str] = frozenset()
    source_modules: frozenset[str] = frozenset()
    libraries: frozenset[str] = frozenset()
    stateful_sites: frozenset[str] = frozenset()
    strings: frozenset[str] = frozenset()
    untraceable_reasons: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Fingerprint:
    """What is known about an object's dependencies before it runs.

    Attributes
    ----------
    sources
        A `module:NAME` entry for each source module. It is "missing" for a failed import.
    objects
        An `object:NAME` entry for the object itself, and for each global that it reaches.
    attributes
        By (module, dotted name), the globals and class attributes of importable modules that the
        object reaches. Pickle does not send these to a worker.
    scope
        The argument of `record_dependencies`.
    """

    sources: Entries
    objects: Entries
    attributes: dict[tuple[str, str], object]
    scope: Scope

    @cached_property
    def digest(self) -> str:
        """A hash of the code, the state and the versions of the libraries."""
        return compute_digest(
            self.sources, self.objects, list_scope_libraries(self.scope.libraries)
        )


def compute_fingerprint(
    value: object,
    *,
    entire_modules: bool = False,
    module_names: Iterable[str] = (),
    hash_arrays: bool = True,
) -> Fingerprint:
    """Fingerprint the user's code and the state that `value` reaches.

    Parameters
    ----------
    value
        A function, or any other object.
    entire_modules
        Whether to cover the entire source of each module that is reached, and its imports. By
        default only the functions that are reached count, regardless of comments and position.
    module_names
        Modules to count as reached.
    hash_arrays
        Whether `objects` covers the content of arrays.
    """
    graph = ObjectGraph(value, hash_arrays=hash_arrays)
    graph.modules.update(module_names)
    imported_names = graph.imported_modules | (graph.modules if entire_modules else set())
    imported_names = find_import_closure(imported_names)
    origins = {name: get_module_origin(name) for name in imported_names | graph.modules}
    paths = {name: find_module_path(name) for name, origin in origins.items() if origin == USER}
    modules = {name for name, path in paths.items() if Path(path).is_file()} - {"__main__"}
    scope = Scope(
        modules=frozenset(modules),
        source_modules=frozenset(modules & imported_names),
        libraries=frozenset(name for name in origins if origins[name] in (LIBRARY, HARNESS)),
        stateful_sites=frozenset(graph.stateful_sites),
        strings=frozenset(graph.strings),
        untraceable_reasons=frozenset(graph.untraceable_reasons),
    )
    sources = {
        f"module:{name}": hash_file(Path(paths[name])) for name in imported_names & paths.keys()
    }
    objects = {f"object:{name}": digest for name, digest in graph.digests.items()}
    return Fingerprint(sources, objects, graph.attributes, scope)


def list_scope_libraries(module_names: Iterable[str]) -> Entries:
    """Return the `library` entries of installed modules."""
    paths = []
    for name in module_names:
        package_name = name.partition(".")[0]
        path = find_module_path(name) or find_module_path(package_name)
        if package_name in HASHED_PACKAGES:
            paths.append(package_name)
        elif get_origin(path, name) == LIBRARY:
            paths.append(path)
    versions = list_library_versions(paths)
    return {f"library:{library}": version for library, version in versions.items()}

"""Recording of what a block of code uses, including what it read earlier and kept in memory."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, lru_cache
from itertools import count
from pathlib import Path

from harness.dependencies.entries import Entries, compute_entry_value, find_named_paths
from harness.dependencies.file_digests import MISSING
from harness.dependencies.fingerprint import Fingerprint, Scope, list_scope_libraries
from harness.dependencies.modules import find_import_closure, find_module_path
from harness.dependencies.observations import Observation, convert_observations
from harness.dependencies.tracing.access import Access, get_stamp
from harness.dependencies.tracing.origins import MODULE_CODE_NAME, USER, get_origin
from harness.dependencies.tracing.tracer import install_hooks


class Recording:
    """What one block of code used. `record_dependencies` creates one.

    Attributes
    ----------
    entries
        The dependency entries, which are available when the block has exited.
    """

    def __init__(self) -> None:
        self.observations: list[Observation] = []
        self.entries: Entries = {}


# The tracer is process-wide, and so is its state. A recording also sees the block's threads.
_active_recordings: list[Recording] = []
# By site, then by access without its stamp: the latest observation and its sequence number.
_history: dict[str, dict[Access, tuple[int, Observation]]] = defaultdict(dict)
_sequence_numbers = count()
_loaded_modules: dict[str, Observation] = {}
_written_paths: set[str] = set()
_ignored_kinds: list[str] = []


@cache
def start_tracing() -> None:
    """Start observing this process. Files that were read before the first call are unknown."""
    install_hooks(_handle_access)


@contextmanager
def record_dependencies(
    code: Fingerprint | Scope,
    named_values: Iterable[object] = (),
    *,
    base_directory: Path = Path(),
    ignored_patterns: Iterable[str] = (),
) -> Iterator[Recording]:
    """Record what the block uses. Enclosing recordings receive its accesses too.

    Parameters
    ----------
    code
        The code that the block runs. It determines which earlier accesses count: those made while
        its modules were imported, and those of its functions that can keep state.
    named_values
        Arguments of the code. The files and directories that they name are dependencies.
    base_directory
        The base of relative paths.
    ignored_patterns
        Glob patterns of paths that are not inputs.
    """
    start_tracing()
    scope = code.scope if isinstance(code, Fingerprint) else code
    base_directory = base_directory.absolute()
    recording = Recording()
    earlier_observations = _list_earlier_observations(scope)
    _active_recordings.append(recording)
    try:
        report_named_paths(find_named_paths(named_values, base_directory))
        report_named_paths(_find_literal_files(scope, base_directory))
        yield recording
    finally:
        _active_recordings.remove(recording)
        observations = [*earlier_observations, *recording.observations]
        observations += _list_requested_modules(observations)
        entries = convert_observations(
            observations, base_directory, _written_paths, tuple(ignored_patterns)
        )
        recording.entries = entries | _list_scope_entries(scope)


@contextmanager
def ignore_external_calls() -> Iterator[None]:
    """Keep the block's programs and network services out of all recordings."""
    _ignored_kinds.extend(["network", "process"])
    try:
        yield
    finally:
        del _ignored_kinds[-2:]


def report_dependencies(entries: Mapping[str, str]) -> None:
    """Count the `entries` of a reused result as dependencies of the active recordings."""
    sites = []
    frame = sys._getframe().f_back
    while frame:
        sites.append(f"{frame.f_globals.get('__name__')}:{frame.f_code.co_name}")
        frame = frame.f_back
    access = Access("cached", " ".join(entries), sites=tuple(sites))
    _add_observation(Observation(access, entries), is_retained=True)


def report_named_paths(paths: Iterable[Path]) -> None:
    """Count files and directories as dependencies of the active recordings, read or not."""
    accesses = [Access("named", str(path), get_stamp(str(path))) for path in paths]
    report_observations(map(Observation, accesses))


def report_observations(observations: Iterable[Observation]) -> None:
    """Add `observations` to the active recordings."""
    for observation in observations:
        _add_observation(observation, is_retained=False)


def _handle_access(access: Access, is_user_access: bool) -> None:
    if access.kind in _ignored_kinds:
        return
    if access.kind == "reset":
        for site in [site for site in _history if site.startswith(f"{access.name}:")]:
            del _history[site]
        return
    observation = Observation(access)
    if access.kind == "module":
        _loaded_modules[access.name] = observation
    if access.kind == "write" and _active_recordings:
        _written_paths.add(access.name)
    _add_observation(observation, is_retained=is_user_access)


def _add_observation(observation: Observation, *, is_retained: bool) -> None:
    for recording in _active_recordings:
        recording.observations.append(observation)
    if is_retained:
        numbered_observation = next(_sequence_numbers), observation
        for site in observation.access.sites:
            _history[site][observation.access._replace(stamp="")] = numbered_observation


def _list_earlier_observations(scope: Scope) -> list[Observation]:
    """Return the accesses whose results the code in `scope` may still hold in memory."""
    numbered_observations: dict[int, Observation] = {}
    for site in scope.stateful_sites:
        numbered_observations |= dict(_history.get(site, {}).values())
    for module_name in scope.modules:
        for number, observation in _history.get(f"{module_name}:{MODULE_CODE_NAME}", {}).values():
            # A module's imports are dependencies of the whole module, not of each function.
            is_import = observation.access.kind in ("module", "library", "import")
            if module_name in scope.source_modules or not is_import:
                numbered_observations[number] = observation
    return [numbered_observations[number] for number in sorted(numbered_observations)]


def _list_requested_modules(observations: list[Observation]) -> list[Observation]:
    """Follow calls of `import_module`, which load nothing if the module is already imported."""
    names = {item.access.name for item in observations if item.access.kind == "import"}
    paths = _find_closure_paths(frozenset(names))
    return [_loaded_modules[path] for path in paths if path in _loaded_modules]


@lru_cache(maxsize=64)
def _find_closure_paths(module_names: frozenset[str]) -> list[str]:
    return [find_module_path(name) for name in find_import_closure(module_names)]


def _find_literal_files(scope: Scope, base_directory: Path) -> list[Path]:
    """Return the files that the code's strings name, since native code opens files unobserved."""
    paths = find_named_paths(scope.strings, base_directory)
    # `__file__` is used to locate other files. The fingerprint covers the code in it.
    source_paths = {find_module_path(name) for name in scope.modules}
    source_paths.add(getattr(sys.modules["__main__"], "__file__", ""))
    paths = [path for path in paths if str(path) not in source_paths]
    return [path for path in paths if path.is_file() and get_origin(str(path)) == USER]


def _list_scope_entries(scope: Scope) -> Entries:
    entries = {f"untraceable:{reason}": "" for reason in scope.untraceable_reasons}
    for module_name in scope.source_modules:
        key = f"module:{module_name}"
        loaded = _loaded_modules.get(find_module_path(module_name))
        entries[key] = loaded.digest if loaded else compute_entry_value(key) or MISSING
    return entries | _get_loaded_libraries(scope.libraries)


# A process keeps running the version that it imported, even if the library is then upgraded.
_get_loaded_libraries = lru_cache(maxsize=64)(list_scope_libraries)

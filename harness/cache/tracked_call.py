"""The cache key and the dependencies of one call of the user's code."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

from harness.common.hashing import compute_digest
from harness.common.timing import METHOD_CLOCK
from harness.dependencies.entries import Entries, find_named_paths, format_path, is_within_paths
from harness.dependencies.fingerprint import Fingerprint, compute_fingerprint
from harness.dependencies.modules import get_module_origin
from harness.dependencies.object_graph import ObjectGraph
from harness.dependencies.recorder import record_dependencies
from harness.dependencies.tracing.origins import LIBRARY


class _KnownState(NamedTuple):
    digests: dict[str, str]
    fingerprint: Fingerprint


_known_states: WeakKeyDictionary[object, _KnownState] = WeakKeyDictionary()
# The state of installed code is not inspected, so it may still hold what an earlier call read.
_installed_code_entries: WeakKeyDictionary[object, Entries] = WeakKeyDictionary()


class TrackedCall:
    """One call of a function or a class's method, whose result is to be cached.

    The globals that the code reaches are checked at every call, because its caller may assign
    them. What the code assigns itself, such as a lazily loaded model, does not change the key.

    Parameters
    ----------
    code
        The function or class.
    arguments
        The values that it receives, by name.

    Attributes
    ----------
    key
        A hash of what is known before the call: the code, its state and `arguments`.
    """

    def __init__(self, code: object, arguments: Mapping[str, object]) -> None:
        self._code = code
        self._arguments = dict(sorted(arguments.items()))
        digests = ObjectGraph(code).digests
        known_state = _known_states.get(code)
        if known_state is None or known_state.digests != digests:
            known_state = _known_states[code] = _KnownState(digests, compute_fingerprint(code))
        self._fingerprint = known_state.fingerprint
        self.key = compute_digest(self._fingerprint.digest, ObjectGraph(self._arguments).digests)

    def run_with_tracing[T](self, call: Callable[[], T]) -> tuple[T, Entries]:
        """Return the result of `call()`, and the files and libraries that it used."""
        with METHOD_CLOCK.pause():
            argument_fingerprint = compute_fingerprint(self._arguments)
            with (
                record_dependencies(self._fingerprint) as code_recording,
                record_dependencies(argument_fingerprint, self._arguments.values()) as recording,
            ):
                result, timing = METHOD_CLOCK.measure_call(call)
            digests = ObjectGraph(self._code).digests
            _known_states[self._code] = _KnownState(digests, self._fingerprint)
        METHOD_CLOCK.advance(timing)  # hashing a checkpoint is not the method's work
        return result, self._add_earlier_entries(recording.entries | code_recording.entries)

    def _add_earlier_entries(self, entries: Entries) -> Entries:
        """Add what earlier calls of installed code read, except the paths in their arguments."""
        if get_module_origin(self._code.__module__) != LIBRARY:
            return entries
        directory = Path.cwd()
        paths = find_named_paths(self._arguments.values(), directory)
        names = {format_path(path, directory) for path in paths}
        entries = _installed_code_entries.get(self._code, {}) | entries
        _installed_code_entries[self._code] = {
            key: value for key, value in entries.items() if not is_within_paths(key, names)
        }
        return entries

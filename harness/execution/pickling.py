"""Pickling of tasks, including the cached functions of a script or notebook."""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import cloudpickle

_CACHED_FUNCTION_TYPE = type(cache(print))

# On a worker, by the client's object id. Reusing a function keeps its cache between batches.
_restored_functions: dict[int, Callable[..., Any]] = {}


class _TaskPickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """Send a `functools.cache` function by value if a worker cannot import it."""
        if isinstance(value, _CACHED_FUNCTION_TYPE):
            is_local = "<locals>" in getattr(value, "__qualname__", "")
            if is_local or value.__module__ == "__main__":
                return _restore_function, (id(value), value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


@dataclass(frozen=True)
class _CallOnUnpickle:
    function: Callable[..., object]
    arguments: tuple[object, ...]

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.function, self.arguments


def pickle_call(function: Callable[..., object], *arguments: object) -> bytes:
    """Return a pickle that loads as the result of `function(*arguments)`.

    A Dask worker shuts down if it cannot unpickle a task. Submitting `pickle.loads` of these bytes
    turns a missing harness installation into an ordinary task error, and the scheduler needs only
    Dask.
    """
    return pickle.dumps(_CallOnUnpickle(function, arguments))


def pickle_tasks(value: object) -> bytes:
    """Pickle `value` as cloudpickle does, for the runners of one pool."""
    if not cloudpickle.list_registry_pickle_by_value():
        with suppress(Exception):  # The standard pickler is twice as fast, but sends no code.
            data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            if b"__main__" not in data:
                return data
    buffer = io.BytesIO()
    _TaskPickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


def _restore_function(
    object_id: int, function: Callable[..., Any], options: dict[str, Any]
) -> Callable[..., Any]:
    return _restored_functions.setdefault(object_id, lru_cache(**options)(function))

"""`cache_stage`: the decorator that stores the arrays of a method's slow step."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Concatenate, overload

import msgspec
import numpy as np

from harness.cache.tracked_call import TrackedCall
from harness.common.errors import HarnessError
from harness.common.gpus import require_gpus, validate_gpu_count
from harness.common.hashing import compute_digest
from harness.common.timing import METHOD_CLOCK
from harness.dependencies.entries import Entries, find_changed_entries
from harness.dependencies.recorder import ignore_external_calls, report_dependencies, start_tracing
from harness_engines.excerpt import Excerpt
from harness_engines.source import StageArrays

# The names under which a result is stored. The prefix keeps a dict's keys apart from the others.
_SINGLE_ARRAY_NAME = "array"
_DEPENDENCIES_NAME = "dependencies"
_ITEM_PREFIX = "item:"

type Stage[**P, R] = Callable[Concatenate[Excerpt, P], R]
type Inputs = Sequence[str | Path] | None


@overload
def cache_stage[**P, R](
    function: Stage[P, R], *, gpus: int = 0, inputs: Inputs = None
) -> Stage[P, R]: ...
@overload
def cache_stage[**P, R](
    *, gpus: int = 0, inputs: Inputs = None
) -> Callable[[Stage[P, R]], Stage[P, R]]: ...
def cache_stage(
    function: Callable[..., Any] | None = None,
    *,
    gpus: int = 0,
    inputs: Sequence[str | Path] | None = None,
) -> Callable[..., Any]:
    """Store the result of a function of an excerpt on disk, across configurations and runs.

    The result is reused while the audio, the excerpt's bounds and speech, the other arguments, and
    the code, files and libraries that `function` uses are unchanged. The code that calls it is not
    part of the key. Every use counts the time of the original computation in `speed`.

    Parameters
    ----------
    function
        `function(excerpt, ...)` returns a NumPy array, or a dict of them with string keys.
    gpus
        The number of GPUs that a task reserves to compute the result, as in `@cache_stage(gpus=1)`.
        Reading a stored result reserves none.
    inputs
        The files and directories that determine the output of a program or a network service that
        `function` uses; `[]` if none does. By default, the result of such a stage is never reused.

    Returns
    -------
    callable
        A function with the same signature. The caller may modify the arrays that it returns.

    Examples
    --------
    >>> @cache_stage
    ... def measure_energy(excerpt, window: int = 160):
    ...     samples = excerpt.samples()
    ...     return np.add.reduceat(samples**2, np.arange(0, len(samples), window))
    """
    validate_gpu_count(gpus)
    if function is None:
        return functools.partial(cache_stage, gpus=gpus, inputs=inputs)
    if not inspect.isfunction(inspect.unwrap(function)):
        raise HarnessError(f"cache_stage decorates a function of an excerpt, got {function!r:.80}")
    if isinstance(inputs, str):
        raise HarnessError(f"inputs must be a list of paths, got {inputs!r}")
    start_tracing()  # a checkpoint that the module loads after this line is a dependency

    @functools.wraps(function)
    def read_cached_result(*args: Any, **kwargs: Any) -> object:
        return _read_result(function, args, kwargs, gpus, inputs)

    return read_cached_result


def _read_result(
    function: Callable[..., object],
    args: tuple[object, ...],
    kwargs: dict[str, object],
    gpu_count: int,
    inputs: Inputs,
) -> object:
    # Annotations may use names that are imported only under TYPE_CHECKING.
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    bound_arguments = signature.bind(*args, **kwargs)
    bound_arguments.apply_defaults()
    arguments = dict(bound_arguments.arguments)
    excerpt = arguments.pop(next(iter(arguments), ""), None)
    if not isinstance(excerpt, Excerpt):
        raise HarnessError(
            f"the first argument of the stage {function.__name__} must be the excerpt, "
            f"got {type(excerpt).__name__}"
        )
    if inputs is not None:  # a path in the arguments is a dependency
        paths = _resolve_inputs(function.__name__, inputs)
        arguments |= {"inputs=": len(paths)} | {f"inputs={path}": path for path in paths}
    with METHOD_CLOCK.pause():
        call = TrackedCall(function, arguments)
    bounds = float(excerpt.start), float(excerpt.end)
    key = compute_digest(call.key, bounds, excerpt.speech, excerpt.overlap)

    def compute_arrays() -> StageArrays:
        require_gpus(gpu_count, key)
        with nullcontext() if inputs is None else ignore_external_calls():
            result, dependencies = call.run_with_tracing(
                functools.partial(function, *args, **kwargs)
            )
        encoded_dependencies = np.frombuffer(msgspec.msgpack.encode(dependencies), np.uint8)
        return _pack_result(function.__name__, result) | {_DEPENDENCIES_NAME: encoded_dependencies}

    arrays = excerpt.source.read_stage(key, compute_arrays, is_current=_is_current)
    report_dependencies(_decode_dependencies(arrays))
    return _unpack_result(arrays)


def _resolve_inputs(stage_name: str, inputs: Sequence[str | Path]) -> list[Path]:
    paths = [Path(name).expanduser() for name in inputs]
    for path in paths:
        if not path.exists():
            raise HarnessError(f"the stage {stage_name} has {path} in inputs, which does not exist")
    return paths


def _is_current(arrays: StageArrays) -> bool:
    return not find_changed_entries(_decode_dependencies(arrays))


def _decode_dependencies(arrays: StageArrays) -> Entries:
    return msgspec.msgpack.decode(arrays[_DEPENDENCIES_NAME].tobytes(), type=dict[str, str])


def _pack_result(stage_name: str, result: object) -> StageArrays:
    """Validate a stage's result, and return its arrays by their stored names."""
    values = {_SINGLE_ARRAY_NAME: result}
    if isinstance(result, Mapping) and all(isinstance(name, str) for name in result):
        values = {_ITEM_PREFIX + name: value for name, value in result.items()}
    arrays = {}
    for name, value in values.items():
        is_array = isinstance(value, np.ndarray | np.generic) and not np.ma.isMaskedArray(value)
        if not is_array or np.asarray(value).dtype.hasobject:
            raise HarnessError(
                f"the stage {stage_name} must return a NumPy array or a dict of them by name, "
                f"without masks or dtype=object; got {value!r:.80}"
            )
        arrays[name] = np.asarray(value)
    return arrays


def _unpack_result(arrays: StageArrays) -> object:
    if _SINGLE_ARRAY_NAME in arrays:
        return arrays[_SINGLE_ARRAY_NAME]
    return {
        name.removeprefix(_ITEM_PREFIX): array
        for name, array in arrays.items()
        if name != _DEPENDENCIES_NAME
    }

"""The adapter for a user's Python function."""

import inspect
import io
import sys
import threading
import traceback
import typing
from annotationlib import Format
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Any

from harness.common.errors import HarnessError
from harness.registry.adapters.base import (
    ExternalSystemError,
    run_with_relative_times,
    validate_turn_times,
)
from harness.registry.adapters.results import convert_method_result
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method, NoParameters

_OUTPUT_LOCK = threading.Lock()  # Redirecting standard output affects every thread.


def wrap_function(
    function: Callable[..., Any],
    convert_result: Callable[[Any], Hypothesis] = convert_method_result,
) -> Method[Any, Hypothesis]:
    """Wrap a user's function as a `Method`.

    Parameters
    ----------
    function
        `function(excerpt)`, or `function(excerpt, parameters)` with `parameters` annotated as a
        dataclass. Its times are in seconds from the excerpt's first sample.
    convert_result
        Converts what the function returns.
    """
    # Annotations may use names that are imported only under TYPE_CHECKING.
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    arguments = list(signature.parameters.values())
    takes_parameters = len(arguments) == 2
    parameter_class = NoParameters
    if takes_parameters:
        parameter_class = _resolve_annotation(function, arguments[1])
    if len(arguments) not in (1, 2) or not isinstance(parameter_class, type):
        raise HarnessError(
            f"{function.__name__} must take (excerpt) or (excerpt, parameters: YourDataclass)"
        )
    summary = (inspect.getdoc(function) or "").partition("\n")[0]
    return Method(
        summary, parameter_class, _FunctionRunner(function, takes_parameters, convert_result)
    )


class _OutputTee(io.StringIO):
    """Records output and copies it to standard error, where it survives a crash."""

    def __init__(self) -> None:
        super().__init__()
        self._stderr = sys.stderr

    @typing.override
    def write(self, text: str) -> int:
        self._stderr.write(text)
        return super().write(text)


@dataclass(frozen=True)
class _FunctionRunner:
    """Calls a user's function, and attaches its output to any error."""

    function: Callable[..., Any]
    takes_parameters: bool
    convert_result: Callable[[Any], Hypothesis]

    def __call__(self, excerpt: Excerpt, parameters: object) -> Hypothesis:
        output = _OutputTee()
        try:
            with _OUTPUT_LOCK, redirect_stdout(output), redirect_stderr(output):
                return run_with_relative_times(partial(self._call_function, parameters), excerpt)
        except HarnessError as error:
            raise ExternalSystemError(str(error), output.getvalue()) from error
        except (Exception, SystemExit) as error:
            location = traceback.format_tb(error.__traceback__, limit=-1)[0]
            cause = f"{type(error).__name__}: {error}"
            raise ExternalSystemError(cause, f"{output.getvalue()}\n{location}") from error

    def _call_function(self, parameters: object, excerpt: Excerpt) -> Hypothesis:
        arguments = [parameters] if self.takes_parameters else []
        hypothesis = self.convert_result(self.function(excerpt, *arguments))
        validate_turn_times(hypothesis, excerpt)
        return hypothesis


def _resolve_annotation(function: Callable[..., Any], argument: inspect.Parameter) -> Any:
    """Evaluate one argument's annotation, or return None if it has none."""
    if argument.annotation is inspect.Parameter.empty:
        return None
    holder = SimpleNamespace(__annotations__={argument.name: argument.annotation})
    try:
        return typing.get_type_hints(holder, inspect.unwrap(function).__globals__)[argument.name]
    except NameError as error:
        raise HarnessError(
            f"{function.__name__}: in the annotation of {argument.name}, {error}"
        ) from None

"""Optional compilation of the scoring kernels, which also run as plain NumPy."""

from collections.abc import Callable
from functools import cache
from typing import Any

_unregistered_helpers: list[Callable[..., Any]] = []


def jit_helper[F: Callable[..., Any]](function: F) -> F:
    """Let compiled kernels call `function`, without importing numba. Return it unchanged."""
    _unregistered_helpers.append(function)
    return function


def load_kernel[F: Callable[..., Any]](function: F, compiled: bool) -> F:
    """Return `function`, or if `compiled` is true, its compiled form."""
    kernel: F = _compile_kernel(function) if compiled else function
    return kernel


@cache
def _compile_kernel(function: Callable[..., Any]) -> Any:
    from numba.extending import register_jitable

    from harness_engines.jit.kernel_cache import jit_kernel

    for helper in _unregistered_helpers:
        register_jitable(helper)
    _unregistered_helpers.clear()
    return jit_kernel(function)

"""The clock that times methods. Its readings do not depend on what is compiled or cached."""

import resource
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache


@dataclass(frozen=True)
class Timing:
    """A duration or a clock reading, as CPU time and wall time in seconds."""

    cpu: float = 0.0
    wall: float = 0.0

    def __add__(self, other: Timing) -> Timing:
        return Timing(self.cpu + other.cpu, self.wall + other.wall)

    def __sub__(self, other: Timing) -> Timing:
        return Timing(self.cpu - other.cpu, self.wall - other.wall)

    def __mul__(self, factor: float) -> Timing:
        return Timing(self.cpu * factor, self.wall * factor)


class _MethodClock:
    """A clock that stops during JIT compilation, and that the cache can pause and advance."""

    def __init__(self) -> None:
        self._offset = Timing()

    def read(self) -> Timing:
        """Return the current reading. Only the difference of two readings has a meaning."""
        get_compilation_time = _register_compilation_timer()
        return _read_system_clocks() - get_compilation_time() + self._offset

    def measure_call[T](self, call: Callable[[], T]) -> tuple[T, Timing]:
        """Return the result of `call()` and the time that it took."""
        start = self.read()
        result = call()
        return result, self.read() - start

    def advance(self, duration: Timing) -> None:
        """Count `duration` for work that was done elsewhere, such as a cached stage."""
        self._offset += duration

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Discard the time of the block when it exits. Inside it, the clock still runs."""
        start = self.read()
        try:
            yield
        finally:
            self.advance(start - self.read())


METHOD_CLOCK = _MethodClock()


def _read_system_clocks() -> Timing:
    """Read the wall clock, and the CPU time of this process and its finished children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu_seconds = time.process_time() + children.ru_utime + children.ru_stime
    return Timing(cpu_seconds, time.perf_counter())


@cache
def _register_compilation_timer() -> Callable[[], Timing]:
    """Start timing numba's compiler, which also loads cached kernels, and return a getter."""
    from numba.core.event import Listener, register

    class CompilationTimer(Listener):  # type: ignore[misc]
        total = start = Timing()
        depth = 0  # the compiler lock is reentrant

        def on_start(self, event: object) -> None:
            self.depth += 1
            if self.depth == 1:
                self.start = _read_system_clocks()

        def on_end(self, event: object) -> None:
            self.depth -= 1
            if self.depth == 0:
                self.total += _read_system_clocks() - self.start

    timer = CompilationTimer()
    register("numba:compiler_lock", timer)
    return lambda: timer.total

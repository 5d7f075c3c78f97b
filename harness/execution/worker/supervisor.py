"""Supervision of runner processes, from inside a Dask worker.

Tasks never run in the Dask worker itself. A task that hangs or crashes can therefore be stopped
and identified on any cluster, with or without nannies, and compiled code cannot block the worker's
heartbeat.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from multiprocessing.connection import Pipe

from harness.common.errors import format_failure
from harness.common.gpus import VISIBLE_DEVICES_VARIABLE
from harness.common.processes import kill_process_tree, read_output_tail
from harness.execution.worker.devices import format_visible_devices
from harness.execution.worker.runner import BatchRequest, RunnerConfig

POLL_SECONDS = 0.1
STARTUP_TIMEOUT_SECONDS = 300  # Added to the time limit until a batch's first task starts.
EXIT_TIMEOUT_SECONDS = 5
PIPE_READ_BYTES = 1 << 16
RUNNER_ENVIRONMENT = {
    "BLIS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONUNBUFFERED": "1",
    "VECLIB_MAXIMUM_THREADS": "1",
}
# Its arguments are three file descriptors, followed by the entries of `sys.path`.
RUNNER_BOOTSTRAP_CODE = (
    "import sys; fds = sys.argv[1:4]; sys.path[:] = sys.argv[4:]; del sys.argv[1:];"
    "from harness.execution.worker.runner import serve_requests; serve_requests(*map(int, fds))"
)


@dataclass(frozen=True)
class AbortedBatch:
    """The outcome of a batch that ended without results, during the task at `task_index`."""

    task_index: int
    reason: str
    timed_out: bool


class RunnerProcess:
    """Start a runner process with `config`, and control it.

    If `device_indices` is not empty, the process sees only those of the worker's GPUs.
    """

    def __init__(self, config: RunnerConfig, device_indices: tuple[int, ...] = ()) -> None:
        environment = os.environ | RUNNER_ENVIRONMENT
        # Dask's nanny sets this variable, which slows the allocation of large arrays.
        environment.pop("MALLOC_TRIM_THRESHOLD_", None)
        if device_indices:
            environment[VISIBLE_DEVICES_VARIABLE] = format_visible_devices(device_indices)
        self.device_indices = device_indices
        self.pool_id = config.pool_id
        self.is_busy = False
        self._output_file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._connection, child_connection = Pipe()
        self._task_start_fd, child_task_start_fd = os.pipe()
        child_liveness_fd, self._parent_liveness_fd = os.pipe()
        child_fds = os.dup(child_connection.fileno()), child_task_start_fd, child_liveness_fd
        child_connection.close()
        os.set_blocking(self._task_start_fd, False)
        arguments = [*map(str, child_fds), *map(str, sys.path)]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", RUNNER_BOOTSTRAP_CODE, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=self._output_file,
                stderr=self._output_file,
                env=environment,
                pass_fds=child_fds,
                start_new_session=True,
            )
        finally:
            for fd in child_fds:
                os.close(fd)
        with suppress(ConnectionError):
            self._connection.send(config)

    @property
    def is_alive(self) -> bool:
        """Whether the process is still running."""
        return self._process.poll() is None

    def run_batch(self, request: BatchRequest, time_limit: float) -> bytes | AbortedBatch:
        """Send `request` and wait for the pickled reply, for up to `time_limit` seconds a task."""
        started_count, task_seconds = 0, 0.0
        with suppress(EOFError, OSError):
            self._connection.send(request)
            while self.is_alive:
                poll_start_time = time.monotonic()
                if self._connection.poll(POLL_SECONDS):
                    reply = self._connection.recv_bytes()
                    self._read_task_starts()  # Drain the pipe for the next batch.
                    return reply
                if new_start_count := self._read_task_starts():
                    started_count += new_start_count
                    task_seconds = 0.0
                else:
                    # The cap excludes time during which the job was suspended.
                    task_seconds += min(time.monotonic() - poll_start_time, 2 * POLL_SECONDS)
                timeout = time_limit if started_count else time_limit + STARTUP_TIMEOUT_SECONDS
                if task_seconds > timeout:
                    cause = f"stopped at the time limit of {time_limit:g} s"
                    return self._make_aborted_batch(started_count, cause, timed_out=True)
        # The pipes close just before the exit status is available.
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_TIMEOUT_SECONDS)
        cause = f"its worker process died ({_format_exit_status(self._process.returncode)})"
        started_count += self._read_task_starts()
        return self._make_aborted_batch(started_count, cause, timed_out=False)

    def kill(self) -> None:
        """Kill the process and every program that it started."""
        if self.is_alive:
            kill_process_tree(self._process.pid)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        """Kill the process and release its file descriptors."""
        self.kill()
        self._process.wait()
        self._connection.close()
        self._output_file.close()
        os.close(self._task_start_fd)
        os.close(self._parent_liveness_fd)

    def _make_aborted_batch(
        self, started_count: int, cause: str, *, timed_out: bool
    ) -> AbortedBatch:
        output = read_output_tail(self._output_file.fileno())
        return AbortedBatch(max(0, started_count - 1), format_failure(cause, output), timed_out)

    def _read_task_starts(self) -> int:
        """Return the number of tasks that have started since the last call."""
        try:
            return len(os.read(self._task_start_fd, PIPE_READ_BYTES))
        except BlockingIOError:
            return 0


def _format_exit_status(return_code: int | None) -> str:
    if return_code is not None and return_code < 0:
        return f"signal {-return_code}: {signal.strsignal(-return_code)}"
    return f"exit status {return_code}"


# Module-level state, because runners outlive a batch and Dask gives a task no other storage.
_runners: list[RunnerProcess] = []
_closed_pool_ids: set[str] = set()
_lock = threading.Lock()


def start_runners(config: RunnerConfig, runner_count: int) -> None:
    """Start `runner_count` idle runners ahead of the first batch."""
    with _lock:
        _runners.extend(RunnerProcess(config) for _ in range(runner_count))


def run_batch(request: BatchRequest, time_limit: float) -> bytes | AbortedBatch:
    """Run a batch in a runner process.

    Parameters
    ----------
    request
        The batch.
    time_limit
        Maximum seconds per task.

    Returns
    -------
    bytes or AbortedBatch
        The runner's pickled reply: an exception, or the results, their elapsed seconds and the
        cache's id. An `AbortedBatch` if a task timed out or the runner died.
    """
    with _lock:
        if request.runner_config.pool_id in _closed_pool_ids:
            return AbortedBatch(0, "the sweep has ended", timed_out=False)
        runner = _acquire_runner(request.runner_config, request.gpu_count)
    outcome = runner.run_batch(request, time_limit)
    with _lock:
        runner.is_busy = False
        if isinstance(outcome, AbortedBatch) or runner.pool_id in _closed_pool_ids:
            _close_runners([runner])
    return outcome


def stop_runners(pool_id: str) -> None:
    """Kill the runners of one pool, and reject its batches that are still queued."""
    with _lock:
        _closed_pool_ids.add(pool_id)
        pool_runners = [runner for runner in _runners if runner.pool_id == pool_id]
        for runner in pool_runners:
            runner.kill()
        _close_runners([runner for runner in pool_runners if not runner.is_busy])


def _acquire_runner(config: RunnerConfig, gpu_count: int) -> RunnerProcess:
    """Reserve an idle runner of the pool, starting one if necessary. Requires `_lock`."""
    _close_runners([runner for runner in _runners if not runner.is_busy and not runner.is_alive])
    for runner in _runners:
        is_suitable = runner.pool_id == config.pool_id and len(runner.device_indices) == gpu_count
        if is_suitable and not runner.is_busy:
            break
    else:
        runner = RunnerProcess(config, _free_devices(gpu_count))
        _runners.append(runner)
    runner.is_busy = True
    return runner


def _free_devices(gpu_count: int) -> tuple[int, ...]:
    """Select devices that run no batch, and stop the idle runners that hold models on them.

    Dask's resources guarantee that the worker has this many. Requires `_lock`.
    """
    busy_indices = {i for runner in _runners if runner.is_busy for i in runner.device_indices}
    indices = tuple(islice((i for i in count() if i not in busy_indices), gpu_count))
    _close_runners([runner for runner in _runners if set(indices) & set(runner.device_indices)])
    return indices


def _close_runners(runners: list[RunnerProcess]) -> None:
    for runner in runners:
        _runners.remove(runner)
        runner.close()

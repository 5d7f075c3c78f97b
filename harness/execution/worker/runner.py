"""The process that runs tasks. Each thread of a Dask worker supervises one (see supervisor.py).

The runner serves batch requests on a socket. Before each task, it writes one byte to a pipe, so
that the supervisor can identify a task that hangs or crashes. It also truncates the file that
receives its standard output and error, so that the file contains only that task's output.
"""

import os
import pickle
import signal
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from multiprocessing.connection import Connection
from typing import Any

from harness.common.errors import HarnessError
from harness.common.gpus import GpuRequest, GpuRequired, set_assigned_gpu_count
from harness.execution.worker.local_keys import record_local_keys
from harness.execution.worker.preflight import VersionCheck, check_worker

# Without this timeout, the runners of a killed client would stay on a long-lived cluster.
IDLE_TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class RunnerConfig:
    """The configuration of one pool's runner processes.

    Attributes
    ----------
    pool_id
        Unique id of the pool. Runners are never shared between pools.
    working_directory
        The client's working directory, which the runner uses if it exists on the worker.
    import_path
        The client's `sys.path`, which is appended to the worker's.
    preload_modules
        Modules to import at startup.
    code_digests
        Expected source digest by module name. Empty for a local pool.
    required_paths
        Files that the runner must be able to read.
    version_checks
        Versions that must equal the client's.
    python_version
        The client's major and minor version. Tasks can contain bytecode, which is specific to it.
    """

    pool_id: str
    working_directory: str
    import_path: tuple[str, ...]
    preload_modules: tuple[str, ...]
    code_digests: dict[str, str]
    required_paths: tuple[str, ...] = ()
    version_checks: tuple[VersionCheck, ...] = ()
    python_version: str = field(default_factory=sysconfig.get_python_version)


@dataclass(frozen=True)
class BatchRequest:
    """A request to run one batch.

    Attributes
    ----------
    runner_config
        The configuration of the pool that sent the request.
    payload
        A pickled (function, tasks) pair. Only the runner has to be able to unpickle it.
    batch_timeout_seconds
        Time after which no further task is started. The client requeues the remaining tasks.
    gpu_count
        Number of devices that are reserved for the batch.
    """

    runner_config: RunnerConfig
    payload: bytes
    batch_timeout_seconds: float
    gpu_count: int = 0


def serve_requests(socket_fd: int, task_start_fd: int, parent_liveness_fd: int) -> None:
    """Run batches until the connection closes or idles, then kill this process group.

    Parameters
    ----------
    socket_fd
        Connection to the supervisor, which sends a `RunnerConfig` and then `BatchRequest`s.
    task_start_fd
        Write end of the pipe that receives one byte before each task.
    parent_liveness_fd
        Read end of a pipe that reaches end of file when the supervisor exits.
    """
    os.set_inheritable(socket_fd, False)
    # A separate process kills the group when the supervisor exits, even if a task holds the GIL.
    subprocess.Popen(["/bin/sh", "-c", "read line; kill -s KILL 0"], stdin=parent_liveness_fd)
    connection = Connection(socket_fd)
    output_fd = os.dup(2)

    def notify_task_start() -> None:
        os.ftruncate(output_fd, 0)
        os.lseek(output_fd, 0, os.SEEK_SET)
        os.write(task_start_fd, b".")

    with suppress(EOFError, ConnectionError):
        _apply_config(connection.recv())
        checked_config = None
        while connection.poll(IDLE_TIMEOUT_SECONDS):
            request: BatchRequest = connection.recv()
            config = request.runner_config
            set_assigned_gpu_count(request.gpu_count)
            try:
                if config != checked_config:
                    check_worker(
                        config.python_version,
                        config.code_digests,
                        config.required_paths,
                        config.version_checks,
                    )
                    checked_config = config
                function, tasks = _load_payload(request.payload)
                results, elapsed_seconds = _run_tasks(
                    function, tasks, notify_task_start, request.batch_timeout_seconds
                )
                cache_id = record_local_keys(
                    task
                    for task, result in zip(tasks, results, strict=False)
                    if not isinstance(result, GpuRequest)
                )
                reply = pickle.dumps((results, elapsed_seconds, cache_id))
            except Exception as error:
                reply = pickle.dumps(error)
            connection.send_bytes(reply)
    os.killpg(0, signal.SIGKILL)


def _apply_config(config: RunnerConfig) -> None:
    with suppress(OSError):  # The worker may not share the client's file system.
        os.chdir(config.working_directory)
    client_entries = (*config.import_path, config.working_directory)
    sys.path += [entry for entry in client_entries if entry not in sys.path]
    for module_name in config.preload_modules:
        with suppress(Exception):  # The task that needs the module reports the error.
            import_module(module_name)


def _load_payload(payload: bytes) -> Any:
    try:
        return pickle.loads(payload)
    except (ImportError, AttributeError) as error:
        raise HarnessError(
            f"a worker cannot load its task ({error}): install that code on the workers"
        ) from None


def _run_tasks(
    function: Callable[[Any], object],
    tasks: Sequence[object],
    notify_task_start: Callable[[], None],
    batch_timeout_seconds: float,
) -> tuple[list[object], list[float]]:
    """Run tasks until the batch timeout. Return the result and elapsed seconds of each that ran."""
    results, elapsed_seconds = [], []
    batch_start_time = task_start_time = time.perf_counter()
    for task in tasks:
        notify_task_start()
        try:
            results.append(function(task))
        except GpuRequired as error:
            results.append(error.request)
        now = time.perf_counter()
        elapsed_seconds.append(now - task_start_time)
        task_start_time = now
        if now - batch_start_time > batch_timeout_seconds:
            break
    return results, elapsed_seconds

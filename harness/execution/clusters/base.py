"""The interface between the pool and a cluster, and the settings common to all clusters."""

import math
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from harness.execution.clusters.dask_config import ConfigSection, parse_duration, read_section
from harness.execution.worker.devices import GPU_RESOURCE

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from distributed import Client

LOOPBACK_ADDRESS = "127.0.0.1:0"
CPU_RESOURCE = "CPU"  # declared by the jobs and pods that have no GPU

# For the schedulers and workers that the harness starts. Dask's HTTP server cannot be disabled,
# so it is bound to loopback and has no routes.
DASK_CONFIG_OVERRIDES = {
    # By default, Dask keeps the last 1,000 messages to each worker, with their tasks.
    "distributed.admin.low-level-log-length": 0,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "500ms",
    "distributed.diagnostics.nvml": False,
    "distributed.scheduler.active-memory-manager.start": False,  # no result has replicas
    "distributed.scheduler.http.routes": [],
    "distributed.scheduler.work-stealing-interval": "250ms",
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


def build_dask_environment() -> dict[str, str]:
    """Convert `DASK_CONFIG_OVERRIDES` to environment variables for a remote Dask process."""
    return {
        "DASK_" + key.upper().replace(".", "__").replace("-", "_"): str(value)
        for key, value in DASK_CONFIG_OVERRIDES.items()
    }


class _HarnessSettings(ConfigSection):
    worker_timeout: str | float | None = None
    max_gpu_workers: Annotated[int, Meta(ge=1)] = 4


def read_max_gpu_workers() -> int:
    """Read the maximum number of jobs or pods with GPUs that a pool may request."""
    return read_section("harness", _HarnessSettings).max_gpu_workers


class ClusterBackend:
    """A cluster that the harness does not resize, and the base class of those that it does.

    Parameters
    ----------
    client
        A client connected to the cluster's scheduler.
    max_busy_threads
        Maximum number of worker threads that the pool may occupy. None means no limit.

    Attributes
    ----------
    default_worker_timeout
        How long to wait without any worker, unless `harness.worker-timeout` is set.
    max_task_seconds
        Upper bound on the time limit of a task.
    has_dedicated_gpu_workers
        Whether workers with GPUs run only the tasks that need them.
    gpu_backends
        The results of `get_gpu_backend` so far, by `gpu_count`.
    """

    default_worker_timeout = "2 minutes"
    max_task_seconds = math.inf
    has_dedicated_gpu_workers = False

    def __init__(self, client: Client, max_busy_threads: int | None = None) -> None:
        self.client = client
        self.max_busy_threads = max_busy_threads or sys.maxsize
        self.gpu_backends: dict[int, ClusterBackend] = {}

    def get_gpu_backend(self, gpu_count: int) -> ClusterBackend:
        """Return the part of the cluster that runs tasks with `gpu_count` devices."""
        if gpu_count not in self.gpu_backends:
            self.gpu_backends[gpu_count] = self.create_gpu_backend(gpu_count)
        return self.gpu_backends[gpu_count]

    def create_gpu_backend(self, gpu_count: int) -> ClusterBackend:
        """Make devices available when the first task requests `gpu_count` of them."""
        return _DeclaredGpuBackend(self.client)

    def get_cpu_resources(self) -> dict[str, int]:
        """Return the Dask resources that keep a batch off the dedicated GPU workers, if any."""
        return {CPU_RESOURCE: 1} if self.has_dedicated_gpu_workers and self.gpu_backends else {}

    def scale_to_workload(
        self, thread_count: int, remaining_seconds: float, in_flight_count: int
    ) -> None:
        """Resize the cluster, if it can be resized. Called about once a second.

        Parameters
        ----------
        thread_count
            Number of connected worker threads.
        remaining_seconds
            Estimated run time of the unfinished tasks on one worker.
        in_flight_count
            Number of batches that are submitted and not finished.
        """

    def diagnose_missing_workers(self) -> str:
        """Return the likely cause and remedy, for the error raised at the worker timeout."""
        return "start workers with `dask worker`"

    @classmethod
    def read_worker_timeout(cls) -> float:
        """Read the number of seconds to wait without any worker."""
        timeout = read_section("harness", _HarnessSettings).worker_timeout
        if timeout is None:
            timeout = cls.default_worker_timeout
        return parse_duration("harness.worker-timeout", timeout)


class _DeclaredGpuBackend(ClusterBackend):
    """The workers that declare GPUs, in a cluster that the harness does not resize."""

    def diagnose_missing_workers(self) -> str:
        return f"start workers with `dask worker --resources {GPU_RESOURCE}=DEVICE_COUNT`"


def format_worker_resources(thread_count: int, gpu_count: int) -> list[str]:
    """Return the `dask worker` options for a job or pod that the harness starts."""
    resource = f"{GPU_RESOURCE}={gpu_count}" if gpu_count else f"{CPU_RESOURCE}={thread_count}"
    return ["--resources", resource]


@contextmanager
def connect_client(cluster: Any, **options: Any) -> Iterator[Client]:
    """Open a Dask client that does not become the default client of the user's Dask code."""
    from distributed import Client

    client: Any = Client(cluster, set_as_default=False, **options)
    try:
        client.loop.asyncio_loop.set_exception_handler(_handle_event_loop_error)
        yield client
    finally:
        client.close()


def set_in_process_host() -> None:
    """Name the host in `inproc://` addresses.

    It is only a label, but Dask derives it from the route to a public address, and warns when the
    machine is offline.
    """
    from distributed.comm.inproc import global_manager

    global_manager._ip = global_manager._ip or "127.0.0.1"


def connect_in_process(cluster: Any) -> AbstractContextManager[Client]:
    """Open a client of a scheduler in this process, without serializing or encrypting messages."""
    set_in_process_host()
    scheduler = cluster.scheduler
    cluster.sync(scheduler.listen, "inproc://")
    return connect_client(scheduler.listeners[-1].contact_address, loop=cluster.loop)


def _handle_event_loop_error(event_loop: AbstractEventLoop, context: dict[str, Any]) -> None:
    """Log an error, unless it is a timer that expired in the event loop's last iteration.

    Dask leaves the send timers of some closed connections running. If one expires as the loop
    stops, asyncio reports that its TimeoutError was never retrieved.
    """
    if not (event_loop.is_closed() and isinstance(context.get("exception"), TimeoutError)):
        event_loop.default_exception_handler(context)

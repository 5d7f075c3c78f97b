"""Periodic checks of a cluster's workers, and scaling to the remaining work."""

import time
from contextlib import suppress

from harness.common.errors import HarnessError
from harness.execution.batching import Backlog, Task
from harness.execution.clusters.base import ClusterBackend
from harness.execution.gpu_queue import GpuQueue
from harness.execution.progress import format_duration

CLUSTER_POLL_SECONDS = 1.0


class ClusterMonitor[T: Task]:
    """Counts the worker threads, rescales the cluster and enforces the worker timeout.

    Attributes
    ----------
    threads_by_worker
        The thread count of each connected worker, by address.
    thread_count
        The number of threads that may run batches without GPUs.
    """

    def __init__(
        self, backend: ClusterBackend, backlog: Backlog[T], gpu_queue: GpuQueue[T]
    ) -> None:
        self._backend = backend
        self._backlog = backlog
        self._gpu_queue = gpu_queue
        self._worker_timeout = backend.read_worker_timeout()
        self._next_poll_time = 0.0
        self._seconds_without_workers = 0.0
        self.threads_by_worker: dict[str, int] = {}
        self.thread_count = 0

    @property
    def is_poll_due(self) -> bool:
        """Whether it is time to call `poll_cluster`."""
        return time.monotonic() >= self._next_poll_time

    def request_poll(self) -> None:
        """Make the next poll due now."""
        self._next_poll_time = 0.0

    def poll_cluster(self, in_flight_count: int) -> None:
        """Update the attributes and rescale, given the number of submissions without GPUs.

        Raises
        ------
        HarnessError
            If the scheduler is unreachable, or no worker has connected within the timeout.
        """
        backend = self._backend
        self.threads_by_worker = self._fetch_threads_by_worker()
        gpu_workers = self._gpu_queue.poll_workers(CLUSTER_POLL_SECONDS)
        thread_count = sum(self.threads_by_worker.values())
        if backend.has_dedicated_gpu_workers:
            thread_count -= sum(self.threads_by_worker.get(worker, 0) for worker in gpu_workers)
        self.thread_count = min(thread_count, backend.max_busy_threads)
        backend.scale_to_workload(
            self.thread_count, self._backlog.estimate_remaining_seconds(), in_flight_count
        )
        self._enforce_worker_timeout()
        self._next_poll_time = time.monotonic() + CLUSTER_POLL_SECONDS

    def _fetch_threads_by_worker(self) -> dict[str, int]:
        client = self._backend.client
        with suppress(OSError):
            if client.status == "running":
                return dict(client.nthreads())
        raise HarnessError(
            "lost the connection to the Dask scheduler: check that it is still running"
        )

    def _enforce_worker_timeout(self) -> None:
        if self.thread_count:
            self._seconds_without_workers = 0.0
        elif self._seconds_without_workers >= self._worker_timeout:
            raise HarnessError(
                f"no worker connected within {format_duration(self._worker_timeout)}: "
                f"{self._backend.diagnose_missing_workers()}, "
                "or increase harness.worker-timeout in Dask's configuration"
            )
        else:
            self._seconds_without_workers += CLUSTER_POLL_SECONDS

"""The base class of clusters that the harness starts and scales to the remaining work."""

import math
import time
from abc import ABC, abstractmethod

from distributed import Client, Scheduler

from harness.execution.clusters.base import ClusterBackend, read_max_gpu_workers

DEFAULT_MAX_WORKERS = 32
MIN_SECONDS_PER_WORKER = 5  # Remaining run time that justifies one more worker.
SCALE_DOWN_DELAY_SECONDS = 10  # Longer than the idle period between two stages of a sweep.


class AutoscalingBackend(ClusterBackend, ABC):
    """A cluster that scales by replicas, which are SLURM jobs or Kubernetes pods.

    Parameters
    ----------
    client
        A client connected to the cluster's scheduler.
    max_workers
        Maximum number of worker threads, rounded up to full replicas. None selects
        `DEFAULT_MAX_WORKERS`.
    threads_per_replica
        Number of worker threads in each replica.
    gpu_count
        Number of devices in each replica. Replicas with devices scale down to zero.
    """

    has_dedicated_gpu_workers = True

    def __init__(
        self, client: Client, max_workers: int | None, threads_per_replica: int, gpu_count: int
    ) -> None:
        super().__init__(client)
        self.threads_per_replica = threads_per_replica
        self._max_workers = max_workers or DEFAULT_MAX_WORKERS
        self._gpu_count = gpu_count
        if gpu_count:
            self._max_workers = min(self._max_workers, read_max_gpu_workers())
        self._surplus_start_time = time.monotonic()

    @abstractmethod
    def count_replicas(self, thread_count: int) -> int:
        """Count the pending and running replicas, given `thread_count` connected threads."""

    @abstractmethod
    def add_replicas(self, count: int) -> None:
        """Request up to `count` additional replicas."""

    @abstractmethod
    def remove_replicas(self, count: int, busy_by_name: dict[str, bool]) -> None:
        """Stop up to `count` of the replicas that `list_removable_replicas` returns."""

    def scale_to_workload(
        self, thread_count: int, remaining_seconds: float, in_flight_count: int
    ) -> None:
        """Add missing replicas at once, and remove surplus ones after a delay."""
        if in_flight_count < thread_count:
            usable_threads: float = in_flight_count
        else:
            usable_threads = remaining_seconds / MIN_SECONDS_PER_WORKER
        target_threads = max(1, min(self._max_workers, usable_threads))
        if self._gpu_count and not in_flight_count:
            target_threads = 0
        target_replicas = math.ceil(target_threads / self.threads_per_replica)
        surplus = self.count_replicas(thread_count) - target_replicas
        if surplus < 0:
            self.add_replicas(-surplus)
        if surplus <= 0:
            self._surplus_start_time = time.monotonic()
        elif time.monotonic() - self._surplus_start_time > SCALE_DOWN_DELAY_SECONDS:
            self.remove_replicas(surplus, self.client.run_on_scheduler(_get_busy_by_name))
            self._surplus_start_time = time.monotonic()


def list_removable_replicas(replica_names: list[str], busy_by_name: dict[str, bool]) -> list[str]:
    """List the replicas that have not connected, followed by those that are idle.

    Parameters
    ----------
    replica_names
        Names of the pending and running replicas, which are also their Dask workers' names.
    busy_by_name
        Whether each connected Dask worker has a batch.
    """
    pending = [name for name in replica_names if name not in busy_by_name]
    idle = [name for name in replica_names if name in busy_by_name and not busy_by_name[name]]
    return pending + idle


def _get_busy_by_name(dask_scheduler: Scheduler) -> dict[str, bool]:
    workers = dask_scheduler.workers.values()
    return {str(worker.name): bool(worker.processing) for worker in workers}

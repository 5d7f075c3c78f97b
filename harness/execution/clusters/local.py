"""The backend for the local machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from harness.common.errors import HarnessError
from harness.common.gpus import VISIBLE_DEVICES_VARIABLE
from harness.execution.clusters.base import (
    DASK_CONFIG_OVERRIDES,
    LOOPBACK_ADDRESS,
    ClusterBackend,
    connect_client,
    set_in_process_host,
)
from harness.execution.worker.devices import GPU_RESOURCE, count_local_gpus
from harness.execution.worker.runner import RunnerConfig
from harness.execution.worker.supervisor import start_runners, stop_runners

if TYPE_CHECKING:
    from distributed import Client, Worker


class _LocalBackend(ClusterBackend):
    """One Dask worker in this process. GPUs are detected only if a task requests one."""

    def __init__(self, client: Client, worker: Worker) -> None:
        super().__init__(client)
        self._worker = worker

    def create_gpu_backend(self, gpu_count: int) -> ClusterBackend:
        device_count = count_local_gpus()
        if device_count < gpu_count:
            raise HarnessError(
                f"a method or stage declares gpus={gpu_count}, but this machine has "
                f"{device_count}: check nvidia-smi and {VISIBLE_DEVICES_VARIABLE}, "
                "or remove the declaration"
            )
        self.client.sync(self._worker.set_resources, **{GPU_RESOURCE: device_count})
        return super().create_gpu_backend(gpu_count)


@contextmanager
def open_local_backend(
    runner_config: RunnerConfig, worker_count: int | None
) -> Iterator[ClusterBackend]:
    """Start Dask inside this process, where no other user can connect to it.

    Tasks run in `worker_count` runner processes, by default one per usable core.
    """
    import dask
    from dask.system import CPU_COUNT  # Respects CPU affinity and a container's quota.

    thread_count = worker_count or CPU_COUNT
    try:
        # Start the runners first, so that their imports overlap with those of Dask.
        start_runners(runner_config, min(thread_count, os.cpu_count() or 1))
        from distributed import Scheduler, SpecCluster, Worker

        set_in_process_host()
        # Like LocalCluster(processes=False), except that the worker's HTTP port is on loopback.
        common_options = {
            "protocol": "inproc://",
            "dashboard": False,
            "dashboard_address": LOOPBACK_ADDRESS,
        }
        worker_options = common_options | {"nthreads": thread_count, "memory_limit": 0}
        with (
            dask.config.set(DASK_CONFIG_OVERRIDES),
            SpecCluster(
                scheduler={"cls": Scheduler, "options": common_options},
                workers={"local": {"cls": Worker, "options": worker_options}},
                silence_logs=logging.CRITICAL,
            ) as cluster,
            connect_client(cluster) as client,
        ):
            try:
                yield _LocalBackend(client, cluster.workers["local"])
            finally:
                stop_runners(runner_config.pool_id)  # Otherwise Dask waits for their batches.
    finally:
        stop_runners(runner_config.pool_id)

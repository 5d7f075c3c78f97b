"""The tasks that have requested GPUs, and the workers that can run them."""

from collections import Counter, defaultdict, deque

from harness.common.errors import HarnessError
from harness.common.gpus import GpuRequest
from harness.execution.batching import COST_DECAY_FACTOR, Backlog, Batch, Task
from harness.execution.clusters.base import ClusterBackend
from harness.execution.progress import format_duration
from harness.execution.worker.devices import GPU_RESOURCE
from harness.execution.worker.local_keys import get_locality_key

MAX_BATCHES_PER_SLOT = 2  # one runs, and the next is already on the worker
MAX_BUFFERED_TASKS = 20_000


class GpuQueue[T: Task]:
    """Holds tasks until devices are free, and scales the cluster's GPU workers to them.

    Parameters
    ----------
    backend
        The cluster.
    backlog
        Receives the tasks that no longer need devices.
    """

    def __init__(self, backend: ClusterBackend, backlog: Backlog[T]) -> None:
        self._backend = backend
        self._backlog = backlog
        self._worker_timeout = backend.read_worker_timeout()
        # These five are keyed by the number of devices that a task needs.
        self._queues: defaultdict[int, deque[T]] = defaultdict(deque)
        self._in_flight_counts: Counter[int] = Counter()
        self._slot_counts: Counter[int] = Counter()
        self._seconds_without_slots: defaultdict[int, float] = defaultdict(float)
        self._mean_task_seconds: dict[int, float] = {}
        # The tasks that wait for another to compute their cached result, by its key.
        self._waiting_tasks: dict[str, list[T]] = {}
        self._keys_by_task_id: dict[int, str] = {}
        self._buffered_count = 0

    @property
    def in_flight_count(self) -> int:
        """The number of submitted batches that need devices."""
        return self._in_flight_counts.total()

    @property
    def is_full(self) -> bool:
        """Whether so many tasks wait that no more should be read from the backlog."""
        return self._buffered_count >= MAX_BUFFERED_TASKS

    def add_task(self, task: T, request: GpuRequest) -> None:
        """Queue a task for devices, unless another task will compute what it needs."""
        self._buffered_count += 1
        if request.key and (locality_key := get_locality_key(task)):
            key = f"{locality_key} {request.key}"
            if key in self._waiting_tasks:
                self._waiting_tasks[key].append(task)
                return
            self._waiting_tasks[key] = []
            self._keys_by_task_id[id(task)] = key
        self._queues[request.gpu_count].append(task)

    def take_batch(self) -> Batch[T] | None:
        """Return a batch of one task for devices that are soon free, or else None."""
        for gpu_count, queue in self._queues.items():
            window_size = max(1, MAX_BATCHES_PER_SLOT * self._slot_counts[gpu_count])
            if queue and self._in_flight_counts[gpu_count] < window_size:
                self._buffered_count -= 1
                return Batch([queue.popleft()], 0.0, gpu_count=gpu_count)
        return None

    def record_start(self, batch: Batch[T]) -> None:
        """Register a batch that was submitted."""
        if batch.gpu_count:
            self._in_flight_counts[batch.gpu_count] += 1

    def record_end(self, batch: Batch[T]) -> None:
        """Register a batch that has finished or failed, and release the tasks that wait for it."""
        if batch.gpu_count:
            self._in_flight_counts[batch.gpu_count] -= 1
            if key := self._keys_by_task_id.pop(id(batch.tasks[0]), ""):
                tasks = self._waiting_tasks.pop(key)
                self._buffered_count -= len(tasks)
                self._backlog.requeue_tasks(tasks)

    def record_task_seconds(self, gpu_count: int, seconds: float) -> None:
        """Update the mean run time. The backlog's estimate includes tasks that need no device."""
        mean_seconds = self._mean_task_seconds.get(gpu_count, seconds)
        self._mean_task_seconds[gpu_count] = seconds + COST_DECAY_FACTOR * (mean_seconds - seconds)

    def poll_workers(self, elapsed_seconds: float) -> set[str]:
        """Count the devices, rescale the GPU workers and enforce the worker timeout.

        Parameters
        ----------
        elapsed_seconds
            The time since the previous call.

        Returns
        -------
        set of str
            The addresses of the workers that have devices. Empty until a task has requested any.
        """
        if not self._backend.gpu_backends:
            return set()
        workers = self._backend.client.scheduler_info(n_workers=-1)["workers"]
        device_counts = {
            address: int(info["resources"].get(GPU_RESOURCE, 0))
            for address, info in workers.items()
        }
        for gpu_count, gpu_backend in self._backend.gpu_backends.items():
            slot_count = sum(count // gpu_count for count in device_counts.values())
            self._slot_counts[gpu_count] = slot_count
            in_flight_count = self._in_flight_counts[gpu_count]
            gpu_backend.scale_to_workload(
                list(device_counts.values()).count(gpu_count),
                len(self._queues[gpu_count]) * self._mean_task_seconds.get(gpu_count, 0.0),
                in_flight_count,
            )
            if slot_count or not in_flight_count:
                self._seconds_without_slots[gpu_count] = 0.0
            elif self._seconds_without_slots[gpu_count] >= self._worker_timeout:
                raise HarnessError(
                    f"no worker with gpus={gpu_count} connected within "
                    f"{format_duration(self._worker_timeout)}: "
                    f"{gpu_backend.diagnose_missing_workers()}, "
                    "or increase harness.worker-timeout in Dask's configuration"
                )
            else:
                self._seconds_without_slots[gpu_count] += elapsed_seconds
        return {address for address, count in device_counts.items() if count}

"""Retries of the tasks whose runner process or worker died."""

from collections import deque
from dataclasses import replace

from harness.execution.batching import Batch, Task, TaskFailure
from harness.execution.worker.supervisor import AbortedBatch

# Fewer crashes may have an external cause: an operator's signal, or another job's memory use.
MAX_TASK_CRASHES = 3
MAX_WORKER_FAILURE_RETRIES = 2


class RetryQueue[T: Task]:
    """Decides whether a task is retried or has failed, and holds the batches to retry."""

    def __init__(self) -> None:
        self._batches: deque[Batch[T]] = deque()
        self._isolated_batches: deque[Batch[T]] = deque()

    def take_batch(self) -> Batch[T] | None:
        """Remove the next batch that may run beside others, or return None."""
        return self._batches.popleft() if self._batches else None

    def take_isolated_batch(self) -> Batch[T] | None:
        """Remove the next batch that must run with nothing else in flight, or return None."""
        return self._isolated_batches.popleft() if self._isolated_batches else None

    def handle_aborted_batch(self, batch: Batch[T], aborted: AbortedBatch) -> TaskFailure | None:
        """Queue the task that ended `batch` for a retry, or else return its failure."""
        crash_count = batch.crash_count + 1
        if aborted.timed_out or crash_count >= MAX_TASK_CRASHES:
            return TaskFailure(aborted.reason)
        retry_batch = _isolate_task(batch, batch.tasks[aborted.task_index])
        self._batches.append(replace(retry_batch, crash_count=crash_count))
        return None

    def handle_killed_worker(self, batch: Batch[T]) -> TaskFailure | None:
        """Queue the tasks of a batch whose worker died, or else return its only task's failure.

        Dask fails every batch that was queued on such a worker. A task is therefore retried in a
        batch of its own, and then with nothing else in flight, before it is reported as failed.
        """
        failure_count = batch.worker_failure_count
        if failure_count == MAX_WORKER_FAILURE_RETRIES:
            return TaskFailure("its worker died each time: is it short of memory?")
        queue = self._isolated_batches if failure_count else self._batches
        failed_batch = replace(batch, worker_failure_count=failure_count + 1)
        queue.extend(_isolate_task(failed_batch, task) for task in batch.tasks)
        return None


def _isolate_task[T: Task](batch: Batch[T], task: T) -> Batch[T]:
    """Return a batch of only `task`, for any worker, with the failure counts of `batch`."""
    return replace(batch, tasks=[task], estimated_seconds=0.0, workers=())

"""The loop that keeps a bounded window of batches on a cluster, and yields their results."""

import asyncio
import pickle
from collections.abc import Callable, Iterator
from typing import Any

import distributed
from distributed.client import FutureCancelledError

from harness.common.errors import HarnessError
from harness.common.gpus import GpuRequest
from harness.execution.batching import Backlog, Batch, Task, TaskFailure
from harness.execution.cluster_monitor import ClusterMonitor
from harness.execution.clusters.base import ClusterBackend
from harness.execution.gpu_queue import GpuQueue
from harness.execution.locality import LocalityRouter
from harness.execution.progress import ProgressCallback, format_status
from harness.execution.retries import RetryQueue
from harness.execution.submitter import BatchSubmitter, MissingOutcome
from harness.execution.window import compute_window
from harness.execution.worker.runner import RunnerConfig
from harness.execution.worker.supervisor import AbortedBatch

type TaskResults[T, R] = list[tuple[T, R | TaskFailure]]

RESULT_POLL_SECONDS = 0.25
# Filling the window of a large cluster takes seconds, during which results must still be saved.
MAX_SUBMISSIONS_PER_FILL = 32


class Dispatcher[T: Task, R]:
    """Run one backlog of tasks on a cluster.

    Parameters
    ----------
    backend
        The cluster.
    runner_config
        Configuration of the runner processes on the workers.
    function
        The function to call on each task.
    backlog
        The tasks to run.
    time_limit
        Maximum seconds per task. The backend may impose a lower limit.
    """

    def __init__(
        self,
        backend: ClusterBackend,
        runner_config: RunnerConfig,
        function: Callable[[T], R],
        backlog: Backlog[T],
        time_limit: float,
    ) -> None:
        self._backend = backend
        self._backlog = backlog
        self._submitter = BatchSubmitter(backend, runner_config, function, time_limit)
        self._router = LocalityRouter(backlog, self._submitter.list_caches)
        self._gpu_queue = GpuQueue(backend, backlog)
        self._retry_queue = RetryQueue[T]()
        self._monitor = ClusterMonitor(backend, backlog, self._gpu_queue)
        self._last_batch_seconds = 0.0

    def iter_results(self, report_progress: ProgressCallback) -> Iterator[TaskResults[T, R]]:
        """Submit all tasks, and yield the (task, result) pairs of batches as they finish."""
        backlog = self._backlog
        try:
            is_full = self._fill_window()
            while self._submitter.in_flight_count:
                results: TaskResults[T, R] = []
                timeout = RESULT_POLL_SECONDS if is_full else 0
                try:
                    for batch, outcome in self._submitter.receive_outcomes(timeout):
                        results += self._handle_outcome(batch, outcome)
                    is_full = self._fill_window()
                except Exception:
                    if results:  # Let the caller save them before the error propagates.
                        yield results
                    raise
                status = format_status(
                    backlog.finished_count,
                    self._monitor.thread_count,
                    backlog.estimate_remaining_seconds(),
                )
                report_progress(backlog.estimate_finished_fraction(), status)
                if results:
                    yield results
        finally:
            self._submitter.close()

    def _fill_window(self) -> bool:
        """Submit batches, and return whether no more can be submitted for now."""
        if self._monitor.is_poll_due:
            self._monitor.poll_cluster(self._count_cpu_submissions())
            self._router.update_workers(self._monitor.threads_by_worker)
            self._submitter.cancel_stranded_batches(self._monitor.threads_by_worker)
        for _ in range(MAX_SUBMISSIONS_PER_FILL):
            if self._submitter.in_flight_count >= self._backend.max_busy_threads:
                break
            if batch := self._gpu_queue.take_batch():
                self._submitter.submit_batches([self._start_batch(batch)])
            elif not self._submit_cpu_batches():
                break
        else:
            return False
        if not self._submitter.in_flight_count and (
            batch := self._retry_queue.take_isolated_batch()
        ):
            self._submitter.submit_batches([self._start_batch(batch)])
        return True

    def _submit_cpu_batches(self) -> bool:
        """Make one submission if the window has room, and return whether one was made."""
        thread_count = max(1, self._monitor.thread_count)
        window = compute_window(self._backlog, thread_count, self._last_batch_seconds)
        if self._count_cpu_submissions() >= window.submission_count:
            return False
        batch = self._retry_queue.take_batch()
        if batch is None and not self._gpu_queue.is_full:
            batch = self._router.take_batch(thread_count)
        if batch is None:
            return False
        batches = [self._start_batch(batch)]
        # A retry and a batch for certain workers are submitted alone.
        if batch.estimated_seconds and not batch.workers:
            while len(batches) < window.batches_per_submission and (
                batch := self._router.take_unassigned_batch(thread_count)
            ):
                batches.append(self._start_batch(batch))
        self._submitter.submit_batches(batches)
        return True

    def _count_cpu_submissions(self) -> int:
        return self._submitter.in_flight_count - self._gpu_queue.in_flight_count

    def _start_batch(self, batch: Batch[T]) -> Batch[T]:
        """Register `batch` as running, and return it."""
        self._last_batch_seconds = batch.estimated_seconds
        self._router.record_start(batch)
        self._gpu_queue.record_start(batch)
        return batch

    def _handle_outcome(self, batch: Batch[T], outcome: object) -> TaskResults[T, R]:
        """Return the results of the batch's finished tasks, and requeue its other tasks."""
        self._router.record_end(batch)
        self._gpu_queue.record_end(batch)
        match outcome:
            case bytes():
                return self._handle_reply(batch, pickle.loads(outcome))
            case AbortedBatch(task_index=index):
                self._backlog.requeue_tasks(batch.tasks[:index] + batch.tasks[index + 1 :])
                failure = self._retry_queue.handle_aborted_batch(batch, outcome)
                return self._record_failure(batch.tasks[index], failure) if failure else []
            case distributed.KilledWorker() | MissingOutcome.STRANDED:
                failure = self._retry_queue.handle_killed_worker(batch)
                return self._record_failure(batch.tasks[0], failure) if failure else []
            case MissingOutcome.SKIPPED:
                self._backlog.requeue_tasks(batch.tasks)
                return []
            case FutureCancelledError() | asyncio.CancelledError() | ConnectionError():
                self._monitor.request_poll()  # Check the connection before resubmitting.
                self._backlog.requeue_tasks(batch.tasks)
                return []
            case HarnessError():
                raise outcome
            case OSError():
                raise HarnessError(
                    f"a worker cannot start a process ({outcome}): use fewer workers"
                )
        raise HarnessError(
            f"a worker cannot run the harness ({type(outcome).__name__}: {outcome}): "
            "install the same version of it on every worker"
        )

    def _handle_reply(self, batch: Batch[T], reply: Any) -> TaskResults[T, R]:
        if isinstance(reply, Exception):
            raise reply
        results, elapsed_seconds, cache_id = reply
        self._backlog.requeue_tasks(batch.tasks[len(results) :])
        finished_results, finished_seconds = [], []
        for task, result, seconds in zip(batch.tasks, results, elapsed_seconds, strict=False):
            if isinstance(result, GpuRequest):
                self._gpu_queue.add_task(task, result)
            else:
                finished_results.append((task, result))
                finished_seconds.append(seconds)
        if batch.gpu_count:
            self._gpu_queue.record_task_seconds(batch.gpu_count, sum(elapsed_seconds))
        finished_tasks = [task for task, _ in finished_results]
        self._router.record_location(finished_tasks, cache_id)
        self._backlog.record_finished(finished_tasks, finished_seconds)
        return finished_results

    def _record_failure(self, task: T, failure: TaskFailure) -> TaskResults[T, R]:
        self._backlog.record_finished([task], [None])
        return [(task, failure)]

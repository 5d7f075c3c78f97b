"""The transport of batches to Dask's workers, and of their outcomes back."""

import asyncio
import pickle
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from enum import Enum, auto
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple
from uuid import uuid4
from weakref import WeakValueDictionary

import distributed

from harness.execution.batching import Batch, Task
from harness.execution.clusters.base import ClusterBackend
from harness.execution.locality import CacheListing
from harness.execution.pickling import pickle_call, pickle_tasks
from harness.execution.worker.devices import GPU_RESOURCE
from harness.execution.worker.local_keys import list_local_keys
from harness.execution.worker.runner import BatchRequest, RunnerConfig
from harness.execution.worker.submission import OUTCOME_ACTION, run_submission

GPU_PRIORITY = 10**9  # A device must not idle while its batch waits for a thread.
# A batch starts no further task once it exceeds its estimated run time by this factor and margin.
BATCH_TIMEOUT_FACTOR = 2
BATCH_TIMEOUT_MARGIN_SECONDS = 0.25


class MissingOutcome(Enum):
    """The reason why a batch has neither a reply nor an error."""

    SKIPPED = auto()  # The batches before it used up the submission's time.
    STRANDED = auto()  # All the workers that may run it are gone.


class _Message(NamedTuple):
    """The outcome of the batch at `batch_index`, or if that is None, of the whole submission."""

    key: str
    batch_index: int | None
    outcome: object


@dataclass(frozen=True)
class _Submission[T: Task]:
    future: Future[object]
    pending_batches: dict[int, Batch[T]]  # by index


# By submission key. A Dask client has one handler for a topic, which all its submitters share.
_queues_by_key: WeakValueDictionary[str, SimpleQueue[_Message]] = WeakValueDictionary()
_subscriber_counts: Counter[str] = Counter()  # by topic


class BatchSubmitter[T: Task]:
    """Submits batches and receives their outcomes. A submission is one Dask task.

    Parameters
    ----------
    backend, runner_config, function, time_limit
        See `Dispatcher`.
    """

    def __init__(
        self,
        backend: ClusterBackend,
        runner_config: RunnerConfig,
        function: Callable[[T], object],
        time_limit: float,
    ) -> None:
        self._backend = backend
        self._client: Any = backend.client
        self._runner_config = runner_config
        self._function = function
        self._time_limit = time_limit
        self._submissions: dict[str, _Submission[T]] = {}  # by key
        self._messages: SimpleQueue[_Message] = SimpleQueue()
        self._submitted_count = 0
        self._is_subscribed = False

    @property
    def in_flight_count(self) -> int:
        """The number of unfinished submissions."""
        return len(self._submissions)

    def submit_batches(self, batches: Sequence[Batch[T]]) -> None:
        """Submit batches to run consecutively on one thread, where the first of them may run."""
        first_batch, backend, priority = batches[0], self._backend, -self._submitted_count
        resources = {} if first_batch.workers else backend.get_cpu_resources()
        if first_batch.gpu_count:
            backend = backend.get_gpu_backend(first_batch.gpu_count)
            resources = {GPU_RESOURCE: first_batch.gpu_count}
            priority += GPU_PRIORITY
        key = f"harness-{uuid4().hex}"
        topic = self._client.id  # The scheduler deletes this topic after the client has left.
        if len(batches) > 1:
            _queues_by_key[key] = self._messages
            if not self._is_subscribed:
                self._client.subscribe_topic(topic, _forward_event)
                self._is_subscribed = True
                _subscriber_counts[topic] += 1
        requests = [self._build_request(batch) for batch in batches]
        time_limit = min(self._time_limit, backend.max_task_seconds)
        dask_future = self._client.submit(
            pickle.loads,
            pickle_call(run_submission, requests, time_limit, key, topic),
            key=key,
            priority=priority,
            resources=resources or None,
            workers=first_batch.workers or None,
        )
        self._submitted_count += 1
        event_loop = self._client.loop.asyncio_loop
        future = asyncio.run_coroutine_threadsafe(_fetch_outcome(dask_future), event_loop)
        self._submissions[key] = _Submission(future, dict(enumerate(batches)))
        future.add_done_callback(lambda _: self._messages.put(_Message(key, None, None)))

    def receive_outcomes(self, timeout: float) -> list[tuple[Batch[T], object]]:
        """Wait up to `timeout` seconds for batches to end, and return each with its outcome.

        An outcome is a result of `supervisor.run_batch`, an exception or a `MissingOutcome`.
        Each batch is returned once, even if Dask has rerun its submission.
        """
        try:
            messages = [self._messages.get(timeout=timeout)]
        except Empty:
            return []
        messages += [self._messages.get() for _ in range(self._messages.qsize())]
        return [pair for message in messages for pair in self._resolve_message(message)]

    def cancel_stranded_batches(self, connected_workers: Collection[str]) -> None:
        """Cancel the batches whose permitted workers are all gone, which Dask would never run."""
        for submission in self._submissions.values():
            for batch in submission.pending_batches.values():
                if batch.workers and not any(name in connected_workers for name in batch.workers):
                    submission.future.cancel()

    def close(self) -> None:
        """Cancel the unfinished submissions, and stop receiving their events."""
        for submission in self._submissions.values():
            submission.future.cancel()
        if self._is_subscribed:
            topic = self._client.id
            _subscriber_counts[topic] -= 1
            # The scheduler prints in full any event that it cannot deliver to a closed client.
            if not _subscriber_counts[topic] and self._client.status == "running":
                self._client.unsubscribe_topic(topic)

    def list_caches(self, workers: list[str]) -> dict[str, CacheListing]:
        """Return the cache's contents for each of the addresses `workers` that responds."""
        call = pickle_call(list_local_keys)
        try:
            return dict(self._client.run(pickle.loads, call, workers=workers, on_error="ignore"))
        except OSError:
            return {}

    def _build_request(self, batch: Batch[T]) -> BatchRequest:
        payload = pickle_tasks((self._function, batch.tasks))
        timeout = BATCH_TIMEOUT_FACTOR * batch.estimated_seconds + BATCH_TIMEOUT_MARGIN_SECONDS
        return BatchRequest(self._runner_config, payload, timeout, batch.gpu_count)

    def _resolve_message(self, message: _Message) -> list[tuple[Batch[T], object]]:
        key, index, outcome = message
        if key not in self._submissions:
            return []
        if index is None:
            return self._finish_submission(key)
        batch = self._submissions[key].pending_batches.pop(index, None)
        return [] if batch is None else [(batch, outcome)]

    def _finish_submission(self, key: str) -> list[tuple[Batch[T], object]]:
        _queues_by_key.pop(key, None)
        submission = self._submissions.pop(key)
        future, batches = submission.future, submission.pending_batches.items()
        result = MissingOutcome.STRANDED if future.cancelled() else future.result()
        if not isinstance(result, tuple):
            return [(batch, result) for _, batch in batches]
        last_index, last_outcome = result
        return [
            (batch, last_outcome if index == last_index else MissingOutcome.SKIPPED)
            for index, batch in batches
        ]


def _forward_event(event: tuple[float, object]) -> None:
    """Pass a batch's outcome to its submitter. The topic also has the scheduler's own events."""
    match event:
        case _, {"action": action, "key": str(key), "index": int(index), "outcome": bytes(data)}:
            messages = _queues_by_key.get(key)
            if action == OUTCOME_ACTION and messages is not None:
                messages.put(_Message(key, index, pickle.loads(data)))


async def _fetch_outcome(future: distributed.Future[object]) -> object:
    """Await `future` and return its result or exception.

    The result is fetched immediately, because it is lost when its worker exits.
    """
    try:
        return await future
    except (Exception, asyncio.CancelledError) as error:
        return error
    finally:
        future.release()

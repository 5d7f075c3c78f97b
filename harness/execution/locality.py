"""Routing of tasks to the workers that have their cached arrays, where caches are not shared."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial

from harness.execution.batching import Backlog, Batch, Task
from harness.execution.worker.local_keys import get_locality_key

# The most tasks that are read ahead of the batches, to find some for an idle worker.
MAX_BUFFERED_TASKS = 100_000
# An idle worker computes arrays again only if the cache that has them has this much work queued.
MIN_STOLEN_QUEUE_SECONDS = 30.0

type CacheListing = tuple[str, list[str]]  # a cache's id and its locality keys


class LocalityRouter[T: Task]:
    """Forms batches from a backlog, so that tasks with one locality key run on one cache.

    The first batch with a key runs anywhere. The key's other tasks wait for it, and then run on
    the workers that share its cache. If all workers share one cache, routing has no effect.

    Parameters
    ----------
    backlog
        The tasks.
    list_caches
        Returns the `CacheListing` of each of the given worker addresses that responds.
    """

    def __init__(
        self, backlog: Backlog[T], list_caches: Callable[[list[str]], Mapping[str, CacheListing]]
    ) -> None:
        self._backlog = backlog
        self._list_caches = list_caches
        self._has_keys = False  # workers are queried only once a task has a key
        self._threads_by_worker: Mapping[str, int] = {}
        self._cache_by_worker: dict[str, str] = {}
        self._workers_by_cache: dict[str, list[str]] = {}
        self._cache_by_key: dict[str, str] = {}
        self._running_keys: Counter[str] = Counter()
        self._running_batch_counts: Counter[str] = Counter()  # by cache
        self._waiting_tasks: defaultdict[str, list[T]] = defaultdict(list)  # by running key
        self._queues: defaultdict[str, deque[T]] = defaultdict(deque)  # by cache
        self._buffered_count = 0
        self._last_finished_cache = ""

    def update_workers(self, threads_by_worker: Mapping[str, int]) -> None:
        """Set the connected workers, and release the tasks that were queued for a lost cache."""
        self._threads_by_worker = threads_by_worker
        if not self._has_keys:
            return
        if new_workers := sorted(threads_by_worker.keys() - self._cache_by_worker.keys()):
            listings = self._list_caches(new_workers)
            for worker in new_workers:
                self._cache_by_worker[worker], keys = listings.get(worker, ("", []))
                for key in keys:
                    if self._cache_by_key.get(key) not in self._workers_by_cache:
                        self._cache_by_key[key] = self._cache_by_worker[worker]
        self._workers_by_cache = {}
        for worker in threads_by_worker:
            if cache := self._cache_by_worker[worker]:
                self._workers_by_cache.setdefault(cache, []).append(worker)
        for cache in self._queues.keys() - self._workers_by_cache.keys():
            self._release_tasks(list(self._queues.pop(cache)))

    def take_batch(self, thread_count: int) -> Batch[T] | None:
        """Return the next batch, or None if no task should start now."""
        # Tasks that no cache has come first, because they are the slow ones.
        if batch := self.take_unassigned_batch(thread_count):
            return batch
        idle_caches = sorted(
            (cache for cache in self._workers_by_cache if self._count_idle_threads(cache) > 0),
            # An unrestricted batch may occupy any cache but the one that has just finished.
            key=lambda cache: cache != self._last_finished_cache,
        )
        if idle_caches and not any(self._queues[cache] for cache in idle_caches):
            self._steal_key(idle_caches[0])
        for cache in idle_caches:
            if batch := self._backlog.take_batch(thread_count, partial(self._pop_queue, cache)):
                return replace(batch, workers=tuple(self._workers_by_cache[cache]))
        return None

    def take_unassigned_batch(self, thread_count: int) -> Batch[T] | None:
        """Return the next batch that may run on any worker, or None."""
        return self._backlog.take_batch(thread_count, self._take_unassigned_task)

    def record_start(self, batch: Batch[T]) -> None:
        """Register a batch that was submitted."""
        self._running_keys.update(_collect_keys(batch.tasks))
        if batch.workers:
            self._running_batch_counts[self._cache_by_worker[batch.workers[0]]] += 1

    def record_location(self, tasks: list[T], cache: str) -> None:
        """Register that `tasks` ran on a worker with `cache`."""
        self._cache_by_key |= dict.fromkeys(_collect_keys(tasks), cache)
        self._last_finished_cache = cache

    def record_end(self, batch: Batch[T]) -> None:
        """Register a batch that has finished or failed, and release the tasks that wait for it."""
        for key in _collect_keys(batch.tasks):
            self._running_keys[key] -= 1
            self._release_tasks(self._waiting_tasks.pop(key, []))
        if batch.workers:
            self._running_batch_counts[self._cache_by_worker[batch.workers[0]]] -= 1

    def _take_unassigned_task(self) -> T | None:
        """Return the next task that may run anywhere, and buffer those before it."""
        while self._buffered_count < MAX_BUFFERED_TASKS:
            task = self._backlog.take_task()
            key = get_locality_key(task)
            if key and not self._has_keys:
                self._has_keys = True
                self.update_workers(self._threads_by_worker)
            if task is None or not key or len(self._workers_by_cache) < 2:
                return task
            cache = self._cache_by_key.get(key, "")
            if cache in self._workers_by_cache:
                self._queues[cache].append(task)
            elif self._running_keys[key]:
                self._waiting_tasks[key].append(task)
            else:
                return task
            self._buffered_count += 1
        return None

    def _pop_queue(self, cache: str) -> T | None:
        if not self._queues[cache]:
            return None
        self._buffered_count -= 1
        return self._queues[cache].popleft()

    def _release_tasks(self, tasks: list[T]) -> None:
        self._buffered_count -= len(tasks)
        self._backlog.requeue_tasks(tasks)

    def _count_threads(self, cache: str) -> int:
        return sum(self._threads_by_worker[worker] for worker in self._workers_by_cache[cache])

    def _count_idle_threads(self, cache: str) -> int:
        return self._count_threads(cache) - self._running_batch_counts[cache]

    def _steal_key(self, idle_cache: str) -> None:
        """Move one key's tasks from the most loaded cache to `idle_cache`, if that saves time."""
        busy_cache = max(
            self._workers_by_cache,
            key=lambda cache: len(self._queues[cache]) / self._count_threads(cache),
        )
        queue = self._queues[busy_cache]
        if not queue:
            return
        queued_seconds = len(queue) * self._backlog.estimate_task_seconds(queue[-1])
        if queued_seconds < MIN_STOLEN_QUEUE_SECONDS * self._count_threads(busy_cache):
            return
        key = get_locality_key(queue[-1])
        self._cache_by_key[key] = idle_cache
        self._queues[idle_cache] = deque(task for task in queue if get_locality_key(task) == key)
        self._queues[busy_cache] = deque(task for task in queue if get_locality_key(task) != key)


def _collect_keys(tasks: Iterable[Task]) -> set[str]:
    return set(filter(None, map(get_locality_key, tasks)))

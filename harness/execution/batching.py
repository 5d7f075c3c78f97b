"""Grouping of tasks into batches, with costs estimated from the batches already finished."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

TARGET_BATCH_SECONDS = 2.0
MIN_BATCH_SECONDS = 0.05
# The client sustains this rate for the whole cluster. A large cluster gets longer batches.
MAX_BATCHES_PER_SECOND = 200
MAX_BATCH_TASKS = 4096
MIN_REMAINING_BATCHES_PER_THREAD = 4
DEFAULT_COST_RATE = 0.01  # Seconds of work per second of audio, until a batch has finished.
# Weight of earlier measurements at each update. The first ones include imports and compilation.
COST_DECAY_FACTOR = 0.9


class Task(Protocol):
    """The attributes that a task needs for cost estimation."""

    @property
    def cost_category(self) -> str:
        """Tasks in one category take about the same time per second of audio."""

    @property
    def audio_seconds(self) -> float:
        """Duration of the audio that the task processes."""


@dataclass(frozen=True)
class TaskFailure:
    """Replaces the result of a task that timed out or repeatedly killed its process."""

    reason: str


@dataclass(frozen=True)
class Batch[T: Task]:
    """Tasks that are submitted to a worker together.

    Attributes
    ----------
    tasks
        The tasks, in execution order.
    estimated_seconds
        Estimated run time of all the tasks.
    worker_failure_count
        Number of times that Dask abandoned these tasks because their workers died.
    workers
        The addresses of the only workers that may run the batch. Empty if any may.
    gpu_count
        Number of devices that the batch reserves.
    crash_count
        Number of times that the batch's only task has killed its runner process.
    """

    tasks: list[T]
    estimated_seconds: float
    worker_failure_count: int = 0
    workers: tuple[str, ...] = ()
    gpu_count: int = 0
    crash_count: int = 0


class Backlog[T: Task]:
    """A queue of unsubmitted tasks, with a cost model for all unfinished ones.

    Parameters
    ----------
    tasks
        The tasks, which are consumed lazily.
    total_audio_seconds
        Sum of the tasks' `audio_seconds`, by `cost_category`.
    """

    def __init__(self, tasks: Iterable[T], total_audio_seconds: Mapping[str, float]) -> None:
        self._new_tasks = iter(tasks)
        self._requeued_tasks: deque[T] = deque()
        self._total_audio_seconds = dict(total_audio_seconds)
        self._finished_audio_seconds: defaultdict[str, float] = defaultdict(float)
        # Exponentially decayed sums over the timed tasks, and their ratio, by cost category.
        self._decayed_elapsed: defaultdict[str, float] = defaultdict(float)
        self._decayed_audio: defaultdict[str, float] = defaultdict(float)
        self._cost_rates: dict[str, float] = {}
        self.finished_count = 0

    def take_task(self) -> T | None:
        """Remove the next task from the queue, or return None if the queue is empty."""
        if self._requeued_tasks:
            return self._requeued_tasks.popleft()
        return next(self._new_tasks, None)

    def take_batch(
        self, thread_count: int, take_task: Callable[[], T | None] | None = None
    ) -> Batch[T] | None:
        """Remove the next batch from the queue, or return None if the queue is empty.

        Batches shrink near the end, so that all `thread_count` workers finish together. If
        `take_task` is given, it supplies the tasks in place of the queue.
        """
        min_batch_count = MIN_REMAINING_BATCHES_PER_THREAD * thread_count
        balanced_seconds = self.estimate_remaining_seconds() / min_batch_count
        min_seconds = max(MIN_BATCH_SECONDS, thread_count / MAX_BATCHES_PER_SECOND)
        target_seconds = max(min_seconds, min(TARGET_BATCH_SECONDS, balanced_seconds))
        tasks: list[T] = []
        batch_seconds = 0.0
        while len(tasks) < MAX_BATCH_TASKS:
            task = (take_task or self.take_task)()
            if task is None:
                break
            cost_rate = self._cost_rates.get(task.cost_category)
            # A task of an unmeasured category fills a batch.
            task_seconds = target_seconds if cost_rate is None else cost_rate * task.audio_seconds
            if tasks and batch_seconds + task_seconds > target_seconds:
                self._requeued_tasks.appendleft(task)
                break
            tasks.append(task)
            batch_seconds += task_seconds
        return Batch(tasks, batch_seconds) if tasks else None

    def requeue_tasks(self, tasks: Sequence[T]) -> None:
        """Return `tasks` to the front of the queue, in their order."""
        self._requeued_tasks.extendleft(reversed(tasks))

    def record_finished(self, tasks: Sequence[T], elapsed_seconds: Sequence[float | None]) -> None:
        """Count `tasks` as finished, and update the costs from run times that are not None."""
        timed_elapsed: defaultdict[str, float] = defaultdict(float)
        timed_audio: defaultdict[str, float] = defaultdict(float)
        for task, elapsed in zip(tasks, elapsed_seconds, strict=True):
            category, audio_seconds = task.cost_category, task.audio_seconds
            self._finished_audio_seconds[category] += audio_seconds
            if elapsed is not None:
                timed_elapsed[category] += elapsed
                timed_audio[category] += audio_seconds
        for category, audio_seconds in timed_audio.items():
            self._update_cost_rate(category, timed_elapsed[category], audio_seconds)
        self.finished_count += len(tasks)

    def estimate_task_seconds(self, task: T) -> float:
        """Estimate the run time of one task."""
        return self._estimate_seconds({task.cost_category: task.audio_seconds})

    def estimate_remaining_seconds(self) -> float:
        """Estimate the run time of all unfinished tasks on one worker."""
        remaining_audio_seconds = {
            category: total - self._finished_audio_seconds[category]
            for category, total in self._total_audio_seconds.items()
        }
        return self._estimate_seconds(remaining_audio_seconds)

    def estimate_finished_fraction(self) -> float:
        """Estimate the fraction of the total run time that is finished."""
        total_seconds = self._estimate_seconds(self._total_audio_seconds)
        return 1 - self.estimate_remaining_seconds() / total_seconds if total_seconds else 0.0

    def _update_cost_rate(self, category: str, elapsed: float, audio_seconds: float) -> None:
        decayed_elapsed = COST_DECAY_FACTOR * self._decayed_elapsed[category] + elapsed
        decayed_audio = COST_DECAY_FACTOR * self._decayed_audio[category] + audio_seconds
        self._decayed_elapsed[category] = decayed_elapsed
        self._decayed_audio[category] = decayed_audio
        if decayed_audio > 0:
            self._cost_rates[category] = decayed_elapsed / decayed_audio

    def _estimate_seconds(self, audio_seconds: Mapping[str, float]) -> float:
        rates = self._cost_rates
        fallback_rate = sum(rates.values()) / len(rates) if rates else DEFAULT_COST_RATE
        return sum(
            max(0.0, seconds) * rates.get(category, fallback_rate)
            for category, seconds in audio_seconds.items()
        )

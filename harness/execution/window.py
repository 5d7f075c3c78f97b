"""The amount of work that a dispatcher keeps in flight."""

from typing import NamedTuple

from harness.execution.batching import (
    MIN_REMAINING_BATCHES_PER_THREAD,
    TARGET_BATCH_SECONDS,
    Backlog,
    Task,
)

MAX_SUBMISSIONS_PER_THREAD = 4
MAX_MULTI_BATCH_SUBMISSIONS_PER_THREAD = 1.5
# Each submission costs the client and the scheduler a few milliseconds. To stay at the target
# rate, submissions contain several batches. They shrink near the end, down to the maximum rate.
TARGET_SUBMISSIONS_PER_SECOND = 40
MAX_SUBMISSIONS_PER_SECOND = 100
MAX_SUBMISSION_SECONDS = 30.0
MIN_REMAINING_SUBMISSIONS_PER_THREAD = 2


class Window(NamedTuple):
    """The maximum number of submissions in flight, and of batches in the next one."""

    submission_count: int
    batches_per_submission: int


def compute_window[T: Task](
    backlog: Backlog[T], thread_count: int, last_batch_seconds: float
) -> Window:
    """Size the window for `thread_count` threads, given the estimated time of the last batch.

    Work queues on the workers only while much remains. Near the end, a queued batch could wait on
    one worker while another is idle.
    """
    if not backlog.finished_count:
        return Window(thread_count, 1)
    batch_seconds = max(TARGET_BATCH_SECONDS, last_batch_seconds)
    remaining_seconds = backlog.estimate_remaining_seconds()
    submission_seconds = _compute_submission_seconds(thread_count, remaining_seconds)
    batch_count = max(1, int(submission_seconds / batch_seconds))
    max_per_thread = (
        MAX_SUBMISSIONS_PER_THREAD if batch_count == 1 else MAX_MULTI_BATCH_SUBMISSIONS_PER_THREAD
    )
    queueable_seconds = remaining_seconds / MIN_REMAINING_BATCHES_PER_THREAD
    submission_count = min(
        max_per_thread * thread_count, queueable_seconds / (batch_count * batch_seconds)
    )
    return Window(max(thread_count, int(submission_count)), batch_count)


def _compute_submission_seconds(thread_count: int, remaining_seconds: float) -> float:
    balanced_seconds = remaining_seconds / (MIN_REMAINING_SUBMISSIONS_PER_THREAD * thread_count)
    seconds = max(balanced_seconds, thread_count / MAX_SUBMISSIONS_PER_SECOND)
    return min(seconds, thread_count / TARGET_SUBMISSIONS_PER_SECOND, MAX_SUBMISSION_SECONDS)

"""Batch sizes and cost estimates."""

from collections import Counter

import pytest

from harness.execution.batching import MAX_BATCH_TASKS, TARGET_BATCH_SECONDS, Backlog
from tests.harness.execution.tasks import FakeTask


def drain_backlog(tasks, get_elapsed_seconds, thread_count=2):
    """Take and finish every batch, and return the tasks of each."""
    total_audio_seconds = Counter()
    for task in tasks:
        total_audio_seconds[task.cost_category] += task.audio_seconds
    backlog = Backlog(tasks, total_audio_seconds)
    batches = []
    while batch := backlog.take_batch(thread_count):
        backlog.record_finished(batch.tasks, [get_elapsed_seconds(task) for task in batch.tasks])
        batches.append(batch.tasks)
    assert [task for batch in batches for task in batch] == tasks
    assert backlog.estimate_finished_fraction() == pytest.approx(1)
    return batches


def test_batches_start_with_one_task_reach_target_duration_and_shrink():
    batches = drain_backlog([FakeTask(n) for n in range(1000)], lambda task: 0.125)
    sizes = [len(batch) for batch in batches]
    assert sizes[:2] == [1, TARGET_BATCH_SECONDS / 0.125]
    assert sizes[1:] == sorted(sizes[1:], reverse=True)
    assert sizes[-4:] == [1] * 4


def test_cost_is_estimated_per_category():
    tasks = [FakeTask(n, cost_category="slow" if n % 100 == 0 else "fast") for n in range(3000)]
    seconds_by_category = {"slow": 5.0, "fast": 0.001}
    batches = drain_backlog(tasks, lambda task: seconds_by_category[task.cost_category])
    for batch in batches:
        if any(task.cost_category == "slow" for task in batch):
            assert len(batch) == 1
    assert max(map(len, batches)) == 99


def test_batch_size_is_bounded_for_trivial_tasks():
    batches = drain_backlog([FakeTask(n) for n in range(20_000)], lambda task: 1e-7)
    assert max(map(len, batches)) == MAX_BATCH_TASKS


def test_remaining_time_uses_mean_rate_for_unmeasured_category():
    backlog = Backlog([], {"a": 100, "b": 100, "c": 100})
    finished_tasks = [
        FakeTask(0, cost_category="a", audio_seconds=10),
        FakeTask(1, cost_category="b", audio_seconds=50),
    ]
    backlog.record_finished(finished_tasks, [1.0, 15.0])
    assert backlog.estimate_remaining_seconds() == pytest.approx(90 * 0.1 + 50 * 0.3 + 100 * 0.2)

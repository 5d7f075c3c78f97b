"""The number of submissions in flight, and of batches in each."""

import pytest

from harness.execution.batching import Backlog
from harness.execution.window import Window, compute_window
from tests.harness.execution.tasks import FakeTask


def make_backlog(remaining_seconds):
    """Return an endless backlog of tasks of 1/16 s, after the first has finished."""
    backlog = Backlog(map(FakeTask, range(10**9)), {"fake": 16 * remaining_seconds + 1})
    backlog.record_finished([FakeTask(0)], [1 / 16])
    return backlog


@pytest.mark.parametrize(
    ("thread_count", "seconds_per_thread", "batch_seconds", "expected"),
    [
        (32, 3600, 2, Window(128, 1)),
        (1000, 3600, 5, Window(1500, 5)),
        (1000, 32, 5, Window(1000, 3)),
        (1000, 4, 5, Window(1000, 2)),
        (1000, 36000, 600, Window(4000, 1)),
    ],
)
def test_only_short_batches_of_a_large_cluster_share_a_submission(
    thread_count, seconds_per_thread, batch_seconds, expected
):
    backlog = make_backlog(thread_count * seconds_per_thread)
    assert compute_window(backlog, thread_count, batch_seconds) == expected


@pytest.mark.parametrize("remaining_seconds", [100, 10**6])
def test_batches_of_a_large_cluster_are_longer_and_do_not_shrink(remaining_seconds):
    assert make_backlog(remaining_seconds).take_batch(1000).estimated_seconds == 5

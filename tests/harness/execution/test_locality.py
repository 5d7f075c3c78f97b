"""Tests of the routing of tasks to caches, on a simulated cluster."""

import heapq
from collections import defaultdict
from itertools import count
from typing import NamedTuple

from hypothesis import given
from hypothesis import strategies as st

from harness.execution.batching import Backlog
from harness.execution.locality import LocalityRouter


class KeyedTask(NamedTuple):
    number: int
    locality_key: str
    audio_seconds: float
    cost_category: str = "fake"


def make_tasks(keys, seconds=0.1):
    return [KeyedTask(number, key, seconds) for number, key in enumerate(keys)]


def simulate_cluster(tasks, cache_by_worker, stored_keys=None, lost_worker=None):
    """Run `tasks` on single-threaded workers, and return the caches that each key ran on.

    `lost_worker` disconnects after its first batch.
    """
    backlog = Backlog(tasks, {"fake": sum(task.audio_seconds for task in tasks)})
    listings = {
        worker: (cache, (stored_keys or {}).get(cache, []))
        for worker, cache in cache_by_worker.items()
    }
    router = LocalityRouter(backlog, lambda workers: listings)
    free_times = dict.fromkeys(cache_by_worker, 0.0)
    running, finished, sequence_numbers, now = [], [], count(), 0.0
    caches_by_key = defaultdict(set)
    while True:
        router.update_workers(dict.fromkeys(free_times, 1))
        while len(running) < len(free_times) and (batch := router.take_batch(len(free_times))):
            worker = min(batch.workers or free_times, key=free_times.get)
            seconds = sum(task.audio_seconds for task in batch.tasks)
            free_times[worker] = max(free_times[worker], now) + seconds
            heapq.heappush(running, (free_times[worker], next(sequence_numbers), worker, batch))
            router.record_start(batch)
        if not running:
            break
        now, _, worker, batch = heapq.heappop(running)
        router.record_end(batch)
        router.record_location(batch.tasks, cache_by_worker[worker])
        backlog.record_finished(batch.tasks, [task.audio_seconds for task in batch.tasks])
        finished += batch.tasks
        for task in batch.tasks:
            caches_by_key[task.locality_key].add(cache_by_worker[worker])
        if worker == lost_worker:
            free_times.pop(worker, None)
    assert sorted(finished) == tasks
    return caches_by_key


@given(
    keys=st.lists(st.sampled_from(["", *"abcdef"]), max_size=60),
    caches=st.lists(st.sampled_from("xyz"), min_size=1, max_size=5),
)
def test_each_task_runs_once_and_each_key_on_one_cache(keys, caches):
    cache_by_worker = {f"worker{index}": cache for index, cache in enumerate(caches)}
    caches_by_key = simulate_cluster(make_tasks(keys), cache_by_worker)
    assert all(len(caches) == 1 for key, caches in caches_by_key.items() if key)


def test_keys_of_earlier_sweep_stay_on_their_cache():
    stored_keys = {"x": ["b"], "y": ["a", "c"]}
    caches_by_key = simulate_cluster(make_tasks("abc" * 5), {"1": "x", "2": "y"}, stored_keys)
    assert caches_by_key == {"a": {"y"}, "b": {"x"}, "c": {"y"}}


def test_idle_cache_takes_keys_from_long_queue():
    tasks = make_tasks("abcd" * 50, seconds=1.0)
    caches_by_key = simulate_cluster(tasks, {"1": "x", "2": "y"}, {"x": list("abcd")})
    assert sum("y" in caches for caches in caches_by_key.values()) == 2


def test_tasks_of_lost_cache_run_elsewhere():
    stored_keys = {"x": ["a"], "y": ["b"]}
    tasks = make_tasks("ab" * 5)
    caches_by_key = simulate_cluster(tasks, {"1": "x", "2": "y"}, stored_keys, lost_worker="2")
    assert caches_by_key == {"a": {"x"}, "b": {"x", "y"}}

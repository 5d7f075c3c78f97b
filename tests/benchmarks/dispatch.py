"""Benchmark the overhead of Dask and the store: parallel speedup, and workers per client.

`local` runs real tasks. `workers-N` runs the middle of a long sweep on 100, 480 or 1,000
Dask workers, which sleep in place of diarizing. `whole-1000` includes the sweep's end, where
submissions shrink.
"""

import math
import resource
import tempfile
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import psutil

import harness
from harness.execution import batching
from harness.execution.pool import Pool
from harness.experiment.sweep_executor import SweepExecutor
from harness.store.journal import Journal
from tests.benchmarks.idle_workers import TASK_SECONDS, open_idle_cluster
from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_command,
    print_result,
    run_subcommands,
)
from tests.support import HARNESS_COMMAND

GRID = {"durations": "100", "method": "gmm-bic", "k": "8,12,16", "g": "3:6"}
GRID_TASK_COUNT = 876
WORK_SECONDS_PER_WORKER = 75  # three submissions of the full size on 1,000 workers
IDLE_SECONDS = 7  # longer than the interval between heartbeats


class MeasurementFinishedError(Exception):
    """Ends a sweep before it derives the results file."""


def measure_sweep_command(corpus_directory, worker_count, grid):
    """Return the wall seconds of `harness sweep`."""
    flags = [f"--{name}={values}" for name, values in grid.items()]
    command = [*HARNESS_COMMAND, "sweep", "--dataset", corpus_directory, *flags]
    with tempfile.TemporaryDirectory() as run_directory:
        usage = measure_command(*command, "--workers", worker_count, "--out", run_directory)
    return usage.wall_seconds


def measure_task_seconds(corpus_directory):
    """Run a sweep on one worker. Return the wall seconds of each task, and of the sweep."""
    task_seconds = []
    record_finished = batching.Backlog.record_finished

    def record_and_collect(backlog, tasks, elapsed_seconds):
        task_seconds.extend(elapsed_seconds)
        record_finished(backlog, tasks, elapsed_seconds)

    with (
        mock.patch.object(batching.Backlog, "record_finished", record_and_collect),
        tempfile.TemporaryDirectory() as run_directory,
    ):
        start_time = time.perf_counter()
        harness.sweep(corpus_directory, **GRID, out=run_directory, workers=1, progress=False)
        return task_seconds, time.perf_counter() - start_time


def benchmark_local(corpus_directory):
    # Fill the feature and kernel caches first.
    measure_sweep_command(corpus_directory, 2, GRID | {"k": "8", "g": "3"})
    serial_seconds = measure_sweep_command(corpus_directory, 1, GRID)
    parallel_seconds = measure_sweep_command(corpus_directory, 2, GRID)
    print_result("sweep on 1 worker, and on 2", f"{serial_seconds:.1f} s, {parallel_seconds:.1f} s")
    speedup = serial_seconds / parallel_seconds
    print_result("speedup on 2 workers", f"{speedup:.2f}×", "at least 1.8×")
    task_seconds, wall_seconds = measure_task_seconds(corpus_directory)
    mean_ms = 1e3 * sum(task_seconds) / len(task_seconds)
    print_result("tasks of 100 s of audio", f"{len(task_seconds)} of {mean_ms:.0f} ms")
    overhead_seconds = wall_seconds - sum(task_seconds)
    print_result(
        "time outside the tasks",
        f"{overhead_seconds:.1f} s, {overhead_seconds / wall_seconds:.1%}",
        "under 5 %",
    )


def compute_real_outcome(corpus_directory):
    """Return the journal record of one task."""
    with tempfile.TemporaryDirectory() as run_directory:
        grid = GRID | {"k": "12", "g": "4"}
        harness.sweep(corpus_directory, **grid, out=run_directory, progress=False)
        journal = Journal(Path(run_directory))
        return next(record for _, record in journal.iter_results(0, journal.get_size()))


def measure_diarization_stage(client, corpus_directory, task_count, work_factor):
    """Sweep about `task_count` tasks, and return the measurements of the last stage by name.

    The CPU time is that of the client and the scheduler, from building the tasks to storing their
    results. The pool is told of `work_factor` times the work that there is.
    """
    diarize_segments, run_tasks = SweepExecutor.diarize_segments, Pool.run_tasks
    stage = {"task_count": 0, "progress": []}

    def run_as_part_of_more(pool, *arguments, total_audio_seconds, **options):
        inflated = {name: work_factor * seconds for name, seconds in total_audio_seconds.items()}
        start_time = time.perf_counter()
        for batch in run_tasks(pool, *arguments, total_audio_seconds=inflated, **options):
            stage["task_count"] += len(batch)
            stage["progress"].append((stage["task_count"], time.perf_counter()))
            yield batch
        stage["wall_seconds"] = time.perf_counter() - start_time

    def diarize_and_measure(executor, pool):
        start_time, start_main_time = time.process_time(), time.thread_time()
        with mock.patch.object(Pool, "run_tasks", run_as_part_of_more):
            diarize_segments(executor, pool)
        stage["cpu_seconds"] = time.process_time() - start_time
        stage["main_thread_seconds"] = time.thread_time() - start_main_time
        assert stage["task_count"] == executor.task_builder.missing.sum()
        raise MeasurementFinishedError

    durations = [100 - index / 100 for index in range(math.ceil(task_count / GRID_TASK_COUNT))]
    with (
        mock.patch.object(SweepExecutor, "diarize_segments", diarize_and_measure),
        suppress(MeasurementFinishedError),
        tempfile.TemporaryDirectory() as run_directory,
    ):
        grid = GRID | {"durations": durations}
        harness.sweep(corpus_directory, **grid, client=client, out=run_directory, progress=False)
    return stage


def benchmark_idle_workers(corpus_directory, *, worker_count, work_factor=100):
    task_count = worker_count * WORK_SECONDS_PER_WORKER / TASK_SECONDS
    with open_idle_cluster(worker_count, compute_real_outcome(corpus_directory)) as client:
        start_time = time.process_time()
        time.sleep(IDLE_SECONDS)
        idle_load = (time.process_time() - start_time) / IDLE_SECONDS
        stage = measure_diarization_stage(client, corpus_directory, task_count, work_factor)
        worker_bytes = sum(child.memory_info().rss for child in psutil.Process().children())
    task_count, wall_seconds = stage["task_count"], stage["wall_seconds"]
    work_seconds = task_count * TASK_SECONDS
    # Heartbeats and timers cost CPU time per second and not per task.
    task_cpu_seconds = stage["cpu_seconds"] - idle_load * wall_seconds
    load = idle_load + worker_count * task_cpu_seconds / work_seconds
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print_result(f"tasks of 55 ms on {worker_count:,} workers", f"{task_count:,}")
    print_result("  wall time", f"{wall_seconds:.1f} s")
    print_result(
        "  busy fraction, with the client and all workers on this machine",
        f"{work_seconds / worker_count / wall_seconds:.0%}",
    )
    start_time, end_time = np.interp(
        [0.1 * task_count, 0.9 * task_count], *np.transpose(stage["progress"])
    )
    print_result(
        "    from 10 % to 90 % of the tasks",
        f"{0.8 * work_seconds / worker_count / (end_time - start_time):.0%}",
    )
    print_result(
        "  peak memory of the client; memory of the workers",
        f"{peak_megabytes:.0f}; {worker_bytes / 2**20:.0f} MB",
    )
    print_result("  client and scheduler, CPU load while idle", f"{idle_load:.2f}")
    print_result(
        "  CPU time per task: all threads (main thread)",
        f"{1e6 * task_cpu_seconds / task_count:.0f} "
        f"({1e6 * stage['main_thread_seconds'] / task_count:.0f}) µs",
    )
    print_result("  CPU load with all workers busy", f"{load:.2f}", "under 1")
    print_result("  workers per client at this cost", f"{worker_count / load:.0f}", "1,000")


def main():
    corpus_directory = get_test_data_directory() / "corpora" / "meetings-dev"
    benchmarks = {"local": benchmark_local}
    for worker_count in 100, 480, 1000:
        benchmarks[f"workers-{worker_count}"] = partial(
            benchmark_idle_workers, worker_count=worker_count
        )
    benchmarks["whole-1000"] = partial(benchmarks["workers-1000"], work_factor=1)
    run_subcommands({name: partial(item, corpus_directory) for name, item in benchmarks.items()})


if __name__ == "__main__":
    main()

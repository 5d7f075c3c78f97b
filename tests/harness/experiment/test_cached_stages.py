"""Sweeps of a two-stage system: how often its stage runs, and on which worker."""

import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import harness
from harness.execution.pool import open_pool
from tests.harness.execution.clusters.test_existing import LOOPBACK_ADDRESS, open_user_client
from tests.harness.execution.tasks import collect_results
from tests.harness.execution.test_locality import make_tasks

STAGE_SECONDS = 0.2
SYSTEM = f"""
import time
from dataclasses import dataclass
from pathlib import Path

import harness

@harness.cache_stage
def embed(excerpt):
    time.sleep({STAGE_SECONDS})
    embedding = excerpt.samples().std() * float(Path("model.ckpt").read_text())
    with open("calls.log", "a") as log:
        print(embedding, file=log)
    return embedding

@dataclass
class Parameters:
    threshold: float = 1.0

def diarize(excerpt, parameters: Parameters):
    return [(0, parameters.threshold + embed(excerpt), "a")]
"""
SEGMENT_COUNT = 4


def run_sweep(project, clips, thresholds, **options):
    """Return the results, and the number of stage calls for each distinct result of the stage."""
    project.unload_modules()
    log_path = Path("calls.log")
    log_path.unlink(missing_ok=True)
    results = harness.sweep(
        clips,
        durations=20,
        method="system:diarize",
        parameters={"threshold": thresholds},
        out="run",
        **options,
    )
    assert (results["status"] == 1).all()
    calls = log_path.read_text().splitlines() if log_path.exists() else []
    return results, list(Counter(calls).values())


def test_stage_runs_once_per_segment_until_its_checkpoint_changes(project, clips):
    project.write("system.py", SYSTEM)
    project.write("model.ckpt", 1)
    _, call_counts = run_sweep(project, clips, [1, 2, 3], workers=2)
    assert call_counts == [1] * SEGMENT_COUNT

    project.write("system.py", SYSTEM.replace("[(0, ", "[(0.5, "))
    results, call_counts = run_sweep(project, clips, [1, 2, 3, 4], workers=1)
    assert call_counts == []
    assert (results["wall"] >= STAGE_SECONDS).all()

    project.write("model.ckpt", 2)
    _, call_counts = run_sweep(project, clips, [1, 2], workers=1)
    assert call_counts == [1] * SEGMENT_COUNT


def start_worker_with_cache(stack, client, cache_directory):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
    command += ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
    command += [f"--dashboard-address={LOOPBACK_ADDRESS}"]
    environment = os.environ | {"HARNESS_CACHE": str(cache_directory)}
    worker = stack.enter_context(
        subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
    )
    stack.callback(worker.kill)
    return worker


def test_tasks_follow_arrays_without_shared_cache(project, clips, tmp_path):
    project.write("system.py", SYSTEM)
    project.write("model.ckpt", 3)
    with open_user_client() as client, ExitStack() as stack:
        workers = [start_worker_with_cache(stack, client, tmp_path / name) for name in "xy"]
        client.wait_for_workers(2)
        _, call_counts = run_sweep(project, clips, [1, 2, 3], client=client)
        assert call_counts == [1] * SEGMENT_COUNT
        assert all(any(tmp_path.glob(f"{name}/arrays/*.stage")) for name in "xy")
        _, call_counts = run_sweep(project, clips, [4, 5, 6], client=client)
        assert call_counts == []

        # A batch that is restricted to a worker must not wait for it forever.
        lost_pid = workers[0].pid
        keys = [path.name for path in tmp_path.glob("x/locality/current/*")]

        def kill_lost_worker(task):
            if os.getppid() == lost_pid:
                os.kill(lost_pid, 9)
                os._exit(0)
            return task.number

        with open_pool(client) as pool:
            results = collect_results(pool, make_tasks(keys * 2), kill_lost_worker)
        assert list(results.values()) == list(results)
        assert workers[0].poll() is not None

"""Assignment of declared devices. No test needs a real GPU."""

import os
import time
from functools import partial

import dask
import pytest

import harness
from harness.common.errors import HarnessError
from harness.common.gpus import require_gpus
from harness.execution.pool import open_pool
from harness.execution.worker.devices import count_local_gpus
from harness.store.schema import DONE
from tests.cluster.gpu_method import read_steps
from tests.harness.execution.clusters.test_existing import open_user_client
from tests.harness.execution.tasks import FakeTask, collect_results, execute_task

METHOD = "tests.cluster.gpu_method:diarize_excerpt"


def use_devices(directory, task):
    """Hold `task.number % 3` devices, failing if another task has one. Return them and the pid."""
    gpu_count = task.number % 3
    require_gpus(gpu_count)
    devices = os.environ["CUDA_VISIBLE_DEVICES"].split(",") if gpu_count else []
    for device in devices:
        (directory / device).touch(exist_ok=False)
    time.sleep(0.05)
    for device in devices:
        (directory / device).unlink()
    return devices, os.getpid()


def execute_on_device(task):
    require_gpus(1)
    return execute_task(task)


@pytest.fixture(autouse=True)
def declare_devices(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,GPU-b")


def test_each_task_has_its_devices_to_itself(tmp_path):
    tasks = [FakeTask(number) for number in (0, 1, 2, 3, 4, 7, 10, 13)]
    with open_pool(workers=3, progress=False) as pool:
        results = collect_results(pool, tasks, partial(use_devices, tmp_path))
    for number, (devices, _) in results.items():
        assert len(devices) == number % 3
        assert set(devices) <= {"4", "GPU-b"}


def test_crash_on_a_device_fails_only_that_task():
    tasks = [FakeTask(0, "crash"), FakeTask(1), FakeTask(2)]
    with open_pool(workers=1, progress=False) as pool:
        results = collect_results(pool, tasks, execute_on_device)
    assert "died" in results.pop(0).reason
    assert results == {1: 1, 2: 4}


def test_only_uncached_stages_hold_a_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    sweep = partial(harness.sweep, "demo", durations=300, method=METHOD, workers=2, progress=False)
    results = sweep(parameters={"threshold": "1:4"})
    assert (results["status"] == DONE).all()
    stage_calls = read_steps(tmp_path, "stage")
    assert len(stage_calls) == results.sizes["segment"]
    assert {devices for devices, _, _ in stage_calls} <= {"4", "GPU-b"}
    assert len(set(stage_calls)) == len(
        {devices for devices, _, _ in stage_calls}
    )  # one process each
    gpu_pids = {pid for _, pid, _ in stage_calls}
    clustering_pids = [pid for _, pid, _ in read_steps(tmp_path, "clustering")]
    assert sum(pid in gpu_pids for pid in clustering_pids) == len(stage_calls)

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (sweep(parameters={"threshold": 5})["status"] == DONE).all()
    assert read_steps(tmp_path, "stage") == stage_calls

    (tmp_path / "whole.toml").write_text(f'method = "{METHOD}"\ngpus = 1')
    with pytest.raises(HarnessError, match="declares gpus=1, but this machine has 0"):
        sweep(method="whole.toml")


def test_existing_cluster_needs_the_gpu_resource():
    with (
        dask.config.set({"harness.worker-timeout": "1s"}),
        open_user_client(1, threads_per_worker=1) as client,
        open_pool(client, progress=False) as pool,
    ):
        with pytest.raises(HarnessError, match=r"no worker with gpus=1 .*--resources GPU="):
            collect_results(pool, [FakeTask(3)], execute_on_device)
        client.sync(client.cluster.workers[0].set_resources, GPU=1)
        assert collect_results(pool, [FakeTask(3)], execute_on_device) == {3: 9}


@pytest.mark.parametrize(("value", "expected_count"), [("", 0), ("-1", 0), ("0, 2,-1,3", 2)])
def test_visible_devices_are_counted_like_cuda(monkeypatch, value, expected_count):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", value)
    assert count_local_gpus() == expected_count


def test_devices_are_counted_with_nvidia_smi(monkeypatch, tmp_path):
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'GPU 0: A'; echo '  MIG 1g'; echo 'GPU 1: A'\n")
    program.chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert count_local_gpus() == 2

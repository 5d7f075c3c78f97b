"""Pools on a Dask cluster that the user started."""

import json
import logging
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from unittest import mock

import dask
import pytest
from distributed import Client, Future, LocalCluster

import harness
from harness.common.errors import HarnessError
from harness.execution import batching, submitter, window
from harness.execution.clusters.base import connect_client
from harness.execution.pool import open_pool
from harness.execution.worker.runner import RunnerConfig
from harness.execution.worker.supervisor import RUNNER_ENVIRONMENT
from harness_engines.neural.embedder import MODEL_VARIABLE
from harness_engines.speech.neural import SEGMENTATION_MODEL
from tests.harness.execution.tasks import FakeTask, collect_results, iter_batches
from tests.processes import is_process_alive, wait_until

LOOPBACK_ADDRESS = "127.0.0.1:0"


@contextmanager
def open_user_client(worker_count=0, **options):
    cluster_options = {"host": "127.0.0.1", "protocol": "tcp://", "processes": False} | options
    with (
        LocalCluster(
            n_workers=worker_count,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": LOOPBACK_ADDRESS},
            silence_logs=logging.CRITICAL,
            **cluster_options,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    """The least isolated cluster: several threads, no nanny, and in the user's process."""
    with open_user_client(1, threads_per_worker=3) as client:
        yield client


@contextmanager
def start_external_worker(client, import_directory):
    """Start a worker process with `import_directory` first on its import path."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address]
    command += ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--no-dashboard"]
    command += [f"--dashboard-address={LOOPBACK_ADDRESS}"]
    environment = os.environ | {"PYTHONPATH": str(import_directory)}
    with subprocess.Popen(
        command, cwd=import_directory, env=environment, stderr=subprocess.DEVNULL
    ) as worker:
        try:
            yield worker
        finally:
            worker.kill()


def test_client_stays_usable_and_has_no_tasks_after_failures(client, tmp_path):
    tasks = [FakeTask(0, "crash"), FakeTask(1, "hang", tmp_path / "pids")]
    tasks += map(FakeTask, range(2, 50))
    with open_pool(client) as pool:
        pool.check_workers([Path(__file__)])
        results = collect_results(pool, tasks, time_limit=1)
        runner_pid = collect_results(pool, [FakeTask(0)], lambda task: os.getpid())[0]
    assert "died" in results.pop(0).reason
    assert "time limit" in results.pop(1).reason
    assert results == {n: n * n for n in range(2, 50)}
    assert not is_process_alive(runner_pid)
    wait_until(lambda: not client.cluster.scheduler.tasks)
    assert client.submit(abs, -1).result() == 1


def test_workers_argument_limits_busy_threads(client):
    with open_pool(client, workers=1) as pool:
        pids = collect_results(pool, list(map(FakeTask, range(9))), lambda task: os.getpid())
    assert len(set(pids.values())) == 1


def test_cancelled_batch_is_resubmitted(client):
    tasks = [FakeTask(n, "sleep") for n in range(9)]
    results = {}
    with open_pool(client) as pool:
        for batch in iter_batches(pool, tasks, len(tasks)):
            if not results:
                futures = [Future(key, client) for key in list(client.futures)]
                assert futures
                client.cancel(futures, force=True)
            results |= {task.number: result for task, result in batch}
    assert results == {n: n * n for n in range(9)}


@pytest.fixture
def multi_batch_submissions(monkeypatch):
    """Make a small cluster submit many short batches in each Dask task."""
    monkeypatch.setattr(window, "TARGET_SUBMISSIONS_PER_SECOND", 0.1)
    monkeypatch.setattr(submitter, "BATCH_TIMEOUT_FACTOR", 1000)
    for module in window, batching:
        monkeypatch.setattr(module, "TARGET_BATCH_SECONDS", 0.1)


def iter_endless_batches(pool, tasks):
    """Run `tasks` as if much other work remained."""
    return iter_batches(pool, tasks, 10**12)


@pytest.mark.usefixtures("multi_batch_submissions")
def test_batch_is_yielded_while_its_submission_still_runs(client, tmp_path):
    tasks = [FakeTask(n, "sleep") for n in range(3)]
    tasks += [FakeTask(3, "hang", tmp_path / "pids"), FakeTask(4)]
    task_count = client.cluster.scheduler.n_tasks
    with open_pool(client, workers=1) as pool:
        batches = iter_endless_batches(pool, tasks)
        pairs = islice(chain.from_iterable(batches), 3)
        assert [task.number for task, _ in pairs] == [0, 1, 2]
        assert client.cluster.scheduler.n_tasks - task_count == 2
        batches.close()


@pytest.mark.usefixtures("multi_batch_submissions")
@pytest.mark.parametrize("factor", [0, 1000])
def test_submission_survives_a_crash_and_its_own_timeout(client, monkeypatch, factor):
    monkeypatch.setattr(submitter, "BATCH_TIMEOUT_FACTOR", factor)
    monkeypatch.setattr(submitter, "BATCH_TIMEOUT_MARGIN_SECONDS", 0)
    tasks = [FakeTask(0, "sleep"), FakeTask(1, "crash"), *map(FakeTask, range(2, 20))]
    with open_pool(client, workers=1) as pool:
        pairs = [pair for batch in iter_endless_batches(pool, tasks) for pair in batch]
    results = {task.number: result for task, result in pairs}
    assert len(pairs) == len(results) == 20
    assert "died" in results.pop(1).reason
    assert results == {n: n * n for n in results}


@pytest.mark.usefixtures("multi_batch_submissions")
def test_submission_that_dask_reruns_yields_each_task_once(tmp_path):
    tasks = [FakeTask(n, "sleep") for n in range(6)]
    tasks[3] = FakeTask(3, "kill_worker_once", tmp_path / "killed")
    with (
        open_user_client(1, threads_per_worker=1, processes=True) as client,
        open_pool(client) as pool,
    ):
        pairs = [pair for batch in iter_endless_batches(pool, tasks) for pair in batch]
    assert (tmp_path / "killed").exists()
    assert sorted(result for _, result in pairs) == [n * n for n in range(6)]


@pytest.mark.parametrize(("error_type", "is_logged"), [(TimeoutError, False), (ValueError, True)])
def test_timer_that_expires_as_the_client_closes_is_not_logged(
    client, caplog, error_type, is_logged
):
    with connect_client(client.scheduler.address) as pool_client:
        future = pool_client.loop.asyncio_loop.create_future()
    future.set_exception(error_type())
    del future
    assert ("never retrieved" in caplog.text) == is_logged


def test_cluster_accepts_address_and_scheduler_file(client, tmp_path):
    scheduler_file, address = tmp_path / "scheduler.json", client.scheduler.address
    scheduler_file.write_text(json.dumps({"type": "Scheduler", "address": address}))
    for cluster in str(scheduler_file), address.removeprefix("tcp://"):
        with open_pool(cluster) as pool:
            assert collect_results(pool, [FakeTask(3)]) == {3: 9}
    assert client.submit(abs, -2).result() == 2


@pytest.mark.parametrize(
    ("cluster", "message"),
    [
        ("slrum", "did you mean 'slurm'"),
        ("absent.json", "no scheduler file absent.json"),
        (__file__, "is not a scheduler file"),
    ],
)
def test_invalid_cluster_is_rejected(cluster, message):
    with pytest.raises(HarnessError, match=message), open_pool(cluster):
        pass


def test_error_names_unreadable_file(client, tmp_path):
    with (
        open_pool(client) as pool,
        pytest.raises(HarnessError, match=r"cannot read .*missing\.wav"),
    ):
        pool.check_workers([Path(__file__), tmp_path / "missing.wav"])


def test_worker_with_another_python_version_is_rejected(client):
    with (
        mock.patch(
            "harness.execution.pool.RunnerConfig", partial(RunnerConfig, python_version="3.9")
        ),
        open_pool(client) as pool,
        pytest.raises(HarnessError, match=r"runs Python 3\.\d+, but the client runs 3\.9"),
    ):
        pool.check_workers([])


def test_worker_with_another_model_file_is_rejected(client, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    version_functions = {"sad=neural": "harness_engines.speech.neural:NEURAL.version"}
    model_bytes = bytearray(SEGMENTATION_MODEL.find_path().read_bytes())
    model_bytes[len(model_bytes) // 2] ^= 1
    (tmp_path / "model.onnx").write_bytes(model_bytes)
    with open_pool(client) as pool:
        pool.check_workers([], version_functions)
        # The runner has started, so the variable affects only the client.
        monkeypatch.setenv(SEGMENTATION_MODEL.path_variable, str(tmp_path))
        with pytest.raises(HarnessError, match="has another model for sad=neural"):
            pool.check_workers([], version_functions)


def test_worker_timeout_and_lost_scheduler_are_reported():
    with (
        dask.config.set({"harness.worker-timeout": "1s", "distributed.comm.timeouts.connect": 1}),
        open_user_client() as client,
        open_pool(client.scheduler.address) as pool,
    ):
        with pytest.raises(HarnessError, match="no worker connected within 0:00:01"):
            pool.check_workers([])
        client.cluster.sync(client.cluster.scheduler.close)
        with pytest.raises(HarnessError, match="lost the connection"):
            pool.check_workers([])


def test_late_worker_with_different_code_is_rejected(tmp_path):
    shutil.copytree(Path(harness.__file__).parent, tmp_path / "harness")
    source_path = tmp_path / "harness/common/errors.py"
    source_path.write_text(source_path.read_text() + "# edited\n")
    with open_user_client(1, threads_per_worker=1) as client, open_pool(client) as pool:
        pool.check_workers([])
        client.cluster.scale(0)
        wait_until(lambda: not client.nthreads())
        with (
            start_external_worker(client, tmp_path),
            pytest.raises(HarnessError, match="does not have this version of harness "),
        ):
            collect_results(pool, [FakeTask(0)])


def test_worker_without_harness_is_rejected_and_keeps_running(tmp_path):
    (tmp_path / "harness.py").touch()
    with open_user_client() as client, start_external_worker(client, tmp_path):
        with open_pool(client) as pool, pytest.raises(HarnessError, match="cannot run the harness"):
            pool.check_workers([])
        assert client.submit(abs, -1).result(timeout=30) == 1


def test_task_that_kills_dask_worker_does_not_fail_other_tasks():
    tasks = [FakeTask(n) for n in range(40)]
    tasks[20] = FakeTask(20, "kill_worker")
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        open_user_client(1, threads_per_worker=2, processes=True) as client,
        open_pool(client) as pool,
    ):
        results = collect_results(pool, tasks)
    assert "its worker died each time" in results.pop(20).reason
    assert results == {n: n * n for n in results}


def test_sweep_checks_the_model_of_its_detector(client, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setitem(RUNNER_ENVIRONMENT, SEGMENTATION_MODEL.path_variable, str(tmp_path))
    with pytest.raises(HarnessError, match=r"cannot load sad=neural: .* contains no model\.onnx"):
        harness.sweep(
            "demo", method="single-speaker", sad="neural", client=client, out=tmp_path / "run"
        )


def test_sweep_checks_the_embedding_model(client, test_data, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    model_path = test_data / "models/campplus-test-copy.onnx"
    model_bytes = bytearray(model_path.read_bytes())
    model_bytes[len(model_bytes) // 2] ^= 1
    (tmp_path / "model.onnx").write_bytes(model_bytes)
    monkeypatch.setenv(MODEL_VARIABLE, str(model_path))
    monkeypatch.setitem(RUNNER_ENVIRONMENT, MODEL_VARIABLE, str(tmp_path / "model.onnx"))
    (tmp_path / "gpu.toml").write_text('method = "neural"\ngpus = 1')
    with pytest.raises(HarnessError, match="has another model for method=gpu"):
        harness.sweep("demo", method=tmp_path / "gpu.toml", client=client, out=tmp_path / "run")

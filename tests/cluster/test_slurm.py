"""Sweeps on a single-node SLURM cluster."""

import os
import signal
import stat

import dask
import psutil
import pytest

from harness import open_results
from harness.execution.clusters import autoscaling
from harness.execution.pool import open_pool
from harness.store.schema import DONE, FAILED
from tests.cluster.gpu_method import read_steps
from tests.cluster.rig import (
    GRID_ARGUMENTS,
    PROFILE_DIRECTORY,
    SweepProcess,
    assert_requires_client_certificate,
    assert_scales_with_workload,
    run_command,
    run_gpu_sweep,
)
from tests.processes import is_process_alive, wait_until


def list_jobs(*options):
    return run_command("squeue", "--noheader", "--format=%i", *options).split()


def get_job_id(pid):
    return psutil.Process(pid).environ()["SLURM_JOB_ID"]


def add_slurm_config(sweep, **settings):
    sweep.add_config(jobqueue={"slurm": settings})


@pytest.fixture
def sweep(tmp_path):
    directory = tmp_path / "it's 100% $here"
    directory.mkdir()
    sweep = SweepProcess(directory, "slurm")
    add_slurm_config(sweep, interface="lo")
    yield sweep
    sweep.terminate_client()
    leaked_jobs = list_jobs("--states=pending,running")
    run_command("scancel", "--user=root")
    wait_until(lambda: not list_jobs())
    assert not leaked_jobs


def test_sbatch_script_runs_sweep_on_two_core_jobs(sweep, local_results):
    add_slurm_config(sweep, cores=2)
    sweep.unblock_tasks()
    command = ["sbatch", "--wait", PROFILE_DIRECTORY / "slurm/sweep.sbatch"]
    command += [*GRID_ARGUMENTS, "--workers", "2", "--out", sweep.run_directory]
    run_command(*command, cwd=sweep.directory, env=sweep.environment)
    sweep.assert_results_equal(local_results)
    assert len(set((sweep.directory / "started-pids").read_text().split())) == 2
    assert not list(sweep.directory.glob("state/*/*"))


def test_sweep_recovers_from_killed_worker_scancel_and_walltime(sweep, local_results):
    sweep.start_until_blocked()
    for inject_fault in (
        lambda pid: os.kill(pid, signal.SIGKILL),
        lambda pid: psutil.Process(pid).parent().kill(),
        lambda pid: run_command("scancel", get_job_id(pid)),
    ):
        pid = sweep.wait_for_blocked_runners()[0]
        inject_fault(pid)
        wait_until(lambda pid=pid: not is_process_alive(pid))

    pid = sweep.wait_for_blocked_runners()[0]
    job_id = get_job_id(pid)
    run_command("scontrol", "update", f"JobId={job_id}", "EndTime=now+1")
    wait_until(lambda: not is_process_alive(pid))
    wait_until(lambda: "JobState=TIMEOUT" in run_command("scontrol", "show", "job", job_id))

    sweep.wait_for_blocked_runners()
    sweep.assert_completes_with(local_results)


def test_stopped_client_leaves_no_jobs_and_resumes(sweep, local_results):
    for signal_number in signal.SIGINT, signal.SIGTERM, signal.SIGKILL:
        pids = sweep.start_until_blocked()
        if signal_number == signal.SIGKILL:
            sweep.process.kill()
            sweep.wait_for_exit()
        else:
            sweep.interrupt_client(signal_number)
            assert not list_jobs("--states=pending,running")
        wait_until(lambda pids=pids: not list_jobs() and not any(map(is_process_alive, pids)))
    sweep.unblock_tasks()
    sweep.start_client()
    sweep.assert_completes_with(local_results)


def test_task_that_kills_its_job_is_the_only_failure_and_is_retried_on_resume(sweep, local_results):
    # Without Dask's retries, the task kills three jobs instead of twelve.
    sweep.add_config(distributed={"scheduler": {"allowed-failures": 0}})
    sweep.unblock_tasks()
    (sweep.directory / "kill-worker.log").touch()
    assert "its worker died each time" in sweep.run_expecting_error("--workers", "1")
    statuses = open_results(sweep.run_directory)["status"].values.ravel().tolist()
    assert (statuses.count(FAILED), statuses.count(DONE)) == (1, len(statuses) - 1)
    (sweep.directory / "kill-worker.log").unlink()
    sweep.start_client()
    sweep.assert_completes_with(local_results)


def test_exposed_ports_require_client_certificate(sweep):
    add_slurm_config(sweep, interface=None, **{"scheduler-options": {"host": "127.0.0.2"}})
    add_slurm_config(sweep, **{"worker-extra-args": ["--host", "127.0.0.2"]})
    runner = psutil.Process(sweep.start_until_blocked()[0])
    exposed_addresses = [
        connection.laddr
        for process in (psutil.Process(sweep.process.pid), runner.parent(), runner)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN and connection.laddr.ip != "127.0.0.1"
    ]
    assert len(exposed_addresses) == 2  # The scheduler and the worker.
    for address in exposed_addresses:
        assert_requires_client_certificate(address)
    (key_path,) = sweep.directory.glob("state/*/*/key.pem")
    assert stat.S_IMODE(key_path.stat().st_mode) == 0o600


def test_job_count_scales_with_workload(tmp_path, monkeypatch):
    monkeypatch.setattr(autoscaling, "SCALE_DOWN_DELAY_SECONDS", 1)
    settings = {"interface": "lo", "shared-temp-directory": str(tmp_path)}
    with (
        dask.config.set({f"jobqueue.slurm.{key}": value for key, value in settings.items()}),
        open_pool("slurm", workers=3) as pool,
    ):
        assert_scales_with_workload(pool, lambda: len(list_jobs("--states=running")), tmp_path)
    wait_until(lambda: not list_jobs())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"queue": "absent"}, "invalid partition"),
        ({"queue": "stopped"}, "no worker connected within 0:00:03: the jobs are PENDING"),
        ({"interface": "absent0"}, "absent0"),
    ],
)
def test_unsatisfiable_settings_are_reported(sweep, settings, message):
    add_slurm_config(sweep, **settings)
    sweep.add_config(harness={"worker-timeout": "3s"})
    assert message in sweep.run_expecting_error()


def test_error_quotes_log_of_job_that_fails_at_startup(sweep):
    add_slurm_config(sweep, **{"job-script-prologue": ["echo no such module; exit 1"]})
    assert "logged: no such module" in sweep.run_expecting_error()


def test_audio_unreadable_on_workers_is_reported(sweep):
    assert "cannot read /nowhere/" in sweep.run_expecting_error("--worker-path", "/=/nowhere")


def test_only_uncached_stages_run_in_gpu_jobs(sweep):
    def list_gpu_jobs():
        lines = run_command("squeue", "--noheader", "--states=all", "--format=%i %b").splitlines()
        return {line.split()[0] for line in lines if "gpu" in line}

    sweep.environment["HARNESS_CACHE"] = str(sweep.directory / "cache")
    stage_calls = run_gpu_sweep(sweep, "1:3")
    gpu_jobs = list_gpu_jobs()
    assert len(stage_calls) == 3
    assert all(device in ("0", "1") and job_id in gpu_jobs for device, _, job_id in stage_calls)
    assert sum(call[2] in gpu_jobs for call in read_steps(sweep.directory, "clustering")) == 3

    assert run_gpu_sweep(sweep, "4") == stage_calls
    assert list_gpu_jobs() == gpu_jobs

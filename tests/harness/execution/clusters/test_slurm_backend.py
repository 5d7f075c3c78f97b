"""Tracking of SLURM jobs on other clusters, with mock commands.

The rig cannot test this, because `--clusters` needs SLURM's accounting database.
"""

import subprocess
from contextlib import contextmanager

import dask
import pytest

pytest.importorskip("dask_jobqueue")

from harness.execution.clusters.slurm import backend


class MockSlurm:
    """Clusters that each number their jobs from 1, and receive the submissions in turn."""

    def __init__(self, cluster_names):
        self.job_ids = {"": [], **{name: [] for name in cluster_names}}
        self._submission_order = list(cluster_names) * 2

    def run_command(self, program, *arguments, stdin_text=""):
        options = dict(argument.partition("=")[::2] for argument in arguments)
        cluster_name = options.get("--clusters", "")
        job_ids, stdout = self.job_ids[cluster_name], ""
        if program == "sbatch":
            cluster_name = self._submission_order.pop(0)
            job_ids = self.job_ids[cluster_name]
            job_ids.append(str(len(job_ids) + 1))
            stdout = f"{job_ids[-1]};{cluster_name}".rstrip(";")
        elif program == "squeue":
            heading = [f"CLUSTER: {cluster_name}"] if cluster_name else []
            stdout = "\n".join([*heading, *(f"{job_id} PENDING" for job_id in job_ids)])
        else:
            job_ids[:] = [] if "--name" in options else sorted(set(job_ids) - set(arguments))
        return subprocess.CompletedProcess(program, 0, stdout, "")


@pytest.fixture
def open_backend(monkeypatch, tmp_path):
    @contextmanager
    def open_with_directives(slurm, *directives):
        monkeypatch.setattr(backend, "_run_command", slurm.run_command)
        monkeypatch.setattr(backend, "MAX_SQUEUE_INTERVAL_SECONDS", 0)
        with dask.config.set({"jobqueue.slurm.job-extra-directives": list(directives)}):
            yield backend.SlurmBackend(None, 4, "harness-1", "tls://scheduler", tmp_path)

    return open_with_directives


def test_jobs_are_tracked_and_cancelled_on_their_clusters(open_backend):
    slurm = MockSlurm(["east", "west"])
    with open_backend(slurm, "--clusters=east,west") as slurm_backend:
        slurm_backend.add_replicas(4)
        assert slurm_backend.count_replicas(0) == 4
        assert slurm_backend.diagnose_missing_workers().startswith("the jobs are 1 PENDING, 2 P")

        slurm.job_ids["east"].remove("2")
        assert slurm_backend.count_replicas(0) == 3

        slurm_backend.remove_replicas(3, {"1@east": True, "1@west": False, "2@west": True})
        assert slurm.job_ids == {"": [], "east": ["1"], "west": ["2"]}

        slurm_backend.cancel_all_jobs()
        assert not any(slurm.job_ids.values())


def test_busy_job_on_the_default_cluster_is_not_cancelled(open_backend):
    slurm = MockSlurm([""])
    with open_backend(slurm) as slurm_backend:
        slurm_backend.add_replicas(2)
        slurm_backend.remove_replicas(2, {"1@home": True, "2@home": False})
    assert slurm.job_ids == {"": ["1"]}


@pytest.mark.parametrize("directive", ["-M east", "-Meast", "--qos=a --clusters east"])
def test_job_of_an_interrupted_submission_is_cancelled(open_backend, directive):
    slurm = MockSlurm(["east"])
    with open_backend(slurm, directive) as slurm_backend:
        slurm.job_ids["east"].append("1")
        slurm_backend.cancel_all_jobs()
    assert not slurm.job_ids["east"]


@pytest.mark.parametrize(
    ("directives", "variable", "walltime_seconds"),
    [
        ([], "", 1800),
        (["--time=10"], "", 600),
        (["-t 2:00:00  # overnight"], "", 7200),
        (["--time=10", "--qos=long -t1-0"], "", 86400),
        (["--time=60", "--time-min=20"], "", 1200),
        (["--time=10"], "5", 300),
    ],
)
def test_time_directive_sets_the_task_limit(
    open_backend, monkeypatch, directives, variable, walltime_seconds
):
    monkeypatch.setenv("SBATCH_TIMELIMIT", variable)
    with open_backend(MockSlurm([]), *directives) as slurm_backend:
        assert slurm_backend.max_task_seconds == pytest.approx(0.9 * walltime_seconds)

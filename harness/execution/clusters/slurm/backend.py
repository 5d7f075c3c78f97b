"""Submission and tracking of SLURM worker jobs, which connect to a scheduler in this process.

dask-jobqueue renders the job script from the `jobqueue.slurm` settings. This module submits and
counts the jobs itself, because SLURMCluster neither reports a rejected submission nor replaces a
job that ends while it is queued.
"""

import getpass
import logging
import os
import resource
import shlex
import shutil
import subprocess
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import dask
from distributed import Client, Scheduler, Security, SpecCluster

from harness.common.errors import HarnessError, HarnessWarning
from harness.execution.clusters.autoscaling import AutoscalingBackend, list_removable_replicas
from harness.execution.clusters.base import (
    DASK_CONFIG_OVERRIDES,
    LOOPBACK_ADDRESS,
    ClusterBackend,
    connect_in_process,
)
from harness.execution.clusters.slurm.job_script import (
    get_log_directory,
    get_shared_directory,
    read_sbatch_options,
    read_settings,
    read_walltime_seconds,
    render_job_script,
)
from harness.execution.worker.runner import RunnerConfig

MAX_SUBMISSIONS_PER_POLL = 20
MAX_FAILED_SUBMISSION_ROUNDS = 3
MAX_TASK_WALLTIME_FRACTION = 0.9
MIN_SQUEUE_INTERVAL_SECONDS = 2.0
MAX_SQUEUE_INTERVAL_SECONDS = 30.0
SQUEUE_BACKOFF_FACTOR = 1.5
SBATCH_RETRY_SECONDS = 60
COMMAND_TIMEOUT_SECONDS = 120
# These variables set default filters for squeue and scancel, which could hide the pool's jobs.
IGNORED_VARIABLE_PREFIXES = ("SQUEUE_", "SCANCEL_")


class _Job(NamedTuple):
    """A submitted job. `cluster_name` is empty unless the job was sent to a named cluster."""

    job_id: str
    cluster_name: str

    @property
    def replica_name(self) -> str:
        """A name that is unique across clusters, whose job ids can coincide."""
        return f"{self.job_id}@{self.cluster_name}" if self.cluster_name else self.job_id


class SlurmBackend(AutoscalingBackend):
    """A set of SLURM jobs, each of which runs one Dask worker.

    Parameters
    ----------
    client, max_workers, gpu_count
        See `AutoscalingBackend`.
    job_name
        The name of all the jobs, unique to this pool.
    scheduler_address, private_directory
        See `render_job_script`.
    """

    default_worker_timeout = "1 hour"

    def __init__(
        self,
        client: Client,
        max_workers: int | None,
        job_name: str,
        scheduler_address: str,
        private_directory: Path,
        gpu_count: int = 0,
    ) -> None:
        super().__init__(client, max_workers, 1 if gpu_count else read_settings().cores, gpu_count)
        self._scheduler_address = scheduler_address
        self._private_directory = private_directory
        # A longer task would be killed with its job and retried indefinitely.
        self.max_task_seconds = MAX_TASK_WALLTIME_FRACTION * read_walltime_seconds(gpu_count)
        self._job_name = job_name
        self._job_script = render_job_script(
            scheduler_address, job_name, private_directory, gpu_count
        )
        self._job_filters = f"--name={job_name}", f"--user={getpass.getuser()}"
        self._log_directory = get_log_directory(private_directory)
        self._jobs: list[_Job] = []
        self._cluster_names = set(read_sbatch_options(gpu_count).clusters.split(","))
        self._thread_count = 0
        self._failed_round_count = 0
        self._squeue_interval = MIN_SQUEUE_INTERVAL_SECONDS
        self._next_squeue_time = 0.0
        self._next_sbatch_time = 0.0

    def create_gpu_backend(self, gpu_count: int) -> ClusterBackend:
        """Create a second set of jobs, which have the same name and request GPUs."""
        return SlurmBackend(
            self.client,
            self._max_workers,
            self._job_name,
            self._scheduler_address,
            self._private_directory,
            gpu_count,
        )

    def count_replicas(self, thread_count: int) -> int:
        """Count the jobs. While workers are missing, poll squeue with exponential backoff."""
        if thread_count != self._thread_count:
            self._thread_count = thread_count
            self._failed_round_count = 0
            self._schedule_squeue(MIN_SQUEUE_INTERVAL_SECONDS)
        expected_thread_count = len(self._jobs) * self.threads_per_replica
        if thread_count < expected_thread_count and time.monotonic() >= self._next_squeue_time:
            self._schedule_squeue(SQUEUE_BACKOFF_FACTOR * self._squeue_interval)
            self._prune_ended_jobs()
        return len(self._jobs)

    def add_replicas(self, count: int) -> None:
        """Submit up to `count` jobs. A rejection is an error only if the pool has no other job."""
        if self._jobs and time.monotonic() < self._next_sbatch_time:
            return
        self._schedule_squeue(MIN_SQUEUE_INTERVAL_SECONDS)
        for _ in range(min(count, MAX_SUBMISSIONS_PER_POLL)):
            sbatch = _run_command(
                "sbatch", "--parsable", f"--job-name={self._job_name}", stdin_text=self._job_script
            )
            if sbatch.returncode == 0:
                job_id, _, cluster_name = sbatch.stdout.split()[-1].partition(";")
                self._jobs.append(_Job(job_id, cluster_name))
                self._cluster_names.add(cluster_name)
                continue
            cause = f"SLURM rejected a job ({' '.join(sbatch.stderr.split())})"
            if not self._jobs:
                raise HarnessError(f"{cause}: correct jobqueue.slurm in Dask's configuration")
            warnings.warn(f"{cause}: continuing with fewer jobs", HarnessWarning, stacklevel=1)
            self._next_sbatch_time = time.monotonic() + SBATCH_RETRY_SECONDS
            return

    def remove_replicas(self, count: int, busy_by_name: dict[str, bool]) -> None:
        """Cancel up to `count` pending or idle jobs, newest first."""
        jobs_by_name = {job.replica_name: job for job in reversed(self._jobs)}
        # A worker's name always has the cluster's, but sbatch does not print the default one.
        busy_by_name = {
            name if name in jobs_by_name else name.partition("@")[0]: is_busy
            for name, is_busy in busy_by_name.items()
        }
        removed_names = list_removable_replicas(list(jobs_by_name), busy_by_name)[:count]
        removed_jobs = [jobs_by_name[name] for name in removed_names]
        for cluster_name in {job.cluster_name for job in removed_jobs}:
            jobs = [job for job in removed_jobs if job.cluster_name == cluster_name]
            arguments = [*_format_cluster_option(cluster_name), *(job.job_id for job in jobs)]
            if _run_command("scancel", *arguments).returncode == 0:
                self._jobs = [job for job in self._jobs if job not in jobs]

    def diagnose_missing_workers(self) -> str:
        """Report the states of the jobs."""
        lines = {
            line
            for cluster_name in self._cluster_names
            for line in self._run_squeue(cluster_name, "%T (%r)") or []
        }
        states = ", ".join(sorted(lines)) or "no longer queued"
        return f"the jobs are {states}; check jobqueue.slurm's queue and interface"

    def cancel_all_jobs(self) -> None:
        """Cancel the jobs by name, which includes any whose sbatch call was interrupted."""
        cluster_names = set(self._cluster_names)
        for gpu_backend in self.gpu_backends.values():
            assert isinstance(gpu_backend, SlurmBackend)
            cluster_names |= gpu_backend._cluster_names
        for cluster_name in sorted(cluster_names):
            command = ["scancel", *_format_cluster_option(cluster_name), *self._job_filters]
            scancel = _run_command(*command)
            if scancel.returncode != 0:
                message = f"{scancel.stderr.strip()}: run `{shlex.join(command)}`"
                warnings.warn(message, HarnessWarning, stacklevel=1)

    def _schedule_squeue(self, interval_seconds: float) -> None:
        self._squeue_interval = min(interval_seconds, MAX_SQUEUE_INTERVAL_SECONDS)
        self._next_squeue_time = time.monotonic() + self._squeue_interval

    def _run_squeue(self, cluster_name: str, output_format: str) -> list[str] | None:
        """Return one line per job on a cluster, or None if squeue fails."""
        options = ["--all", "--noheader", f"--format={output_format}", *self._job_filters]
        squeue = _run_command("squeue", *_format_cluster_option(cluster_name), *options)
        if squeue.returncode != 0:
            return None
        # With --clusters, some versions print this heading despite --noheader.
        lines = squeue.stdout.splitlines()
        return [line for line in lines if line and not line.startswith("CLUSTER:")]

    def _prune_ended_jobs(self) -> None:
        """Stop tracking ended jobs, and raise if jobs repeatedly end with no worker connected."""
        ended_jobs = []
        for cluster_name in {job.cluster_name for job in self._jobs}:
            lines = self._run_squeue(cluster_name, "%i %T")
            if lines is None:  # The controller may be busy. Retry at the next poll.
                continue
            active_ids = {line.split()[0] for line in lines if not line.endswith("COMPLETING")}
            ended_jobs += [
                job
                for job in self._jobs
                if job.cluster_name == cluster_name and job.job_id not in active_ids
            ]
        if not ended_jobs:
            return
        self._jobs = [job for job in self._jobs if job not in ended_jobs]
        if not self._thread_count:
            self._failed_round_count += 1
        if self._failed_round_count > MAX_FAILED_SUBMISSION_ROUNDS:
            raise HarnessError(
                "SLURM jobs repeatedly end before their workers connect "
                f"({self._describe_job_log(ended_jobs[-1].job_id)}): "
                "check jobqueue.slurm's job-script-prologue, python and interface"
            )

    def _describe_job_log(self, job_id: str) -> str:
        """Quote the last line of a job's log, or state why there is none."""
        log_path = self._log_directory / f"{job_id}.log"
        if not log_path.exists():
            return f"job {job_id} has no log: can the nodes write to {self._log_directory}?"
        last_line = log_path.read_text(errors="replace").strip().rpartition("\n")[2]
        if not last_line:
            return f"the log of job {job_id} is empty"
        return f"job {job_id} logged: {last_line}"


def render_submission(max_workers: int | None) -> str:
    """Render the job script with placeholder names, for a dry run."""
    arguments = "tls://SCHEDULER", "harness-ID", get_shared_directory() / "harness-ID"
    script = render_job_script(*arguments)
    if read_settings().gpu_directives:
        script += (
            f"\n# The job for tasks with gpus=1:\n{render_job_script(*arguments, gpu_count=1)}"
        )
    return script


@contextmanager
def open_backend(runner_config: RunnerConfig, max_workers: int | None) -> Iterator[ClusterBackend]:
    """Start a scheduler with a new TLS key, and cancel all its worker jobs on exit."""
    if not shutil.which("sbatch"):
        raise HarnessError(
            "cluster='slurm' needs sbatch, which is not on PATH: run on a login node, "
            "or use cluster='local' (--cluster local)"
        )
    job_name = f"harness-{runner_config.pool_id[:8]}"
    security = Security.temporary()
    with (
        dask.config.set(DASK_CONFIG_OVERRIDES),
        _create_private_directory(job_name, security) as private_directory,
        _start_scheduler(security) as cluster,
        connect_in_process(cluster) as client,
    ):
        address = cluster.scheduler.contact_address or cluster.scheduler.address
        backend = SlurmBackend(client, max_workers, job_name, address, private_directory)
        try:
            yield backend
        finally:
            backend.cancel_all_jobs()


@contextmanager
def _create_private_directory(job_name: str, security: Security) -> Iterator[Path]:
    """Write the TLS key to a temporary directory that the nodes can read and other users cannot."""
    shared_directory = get_shared_directory()
    shared_directory.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=f"{job_name}-", dir=shared_directory, ignore_cleanup_errors=True
    ) as directory_name:
        private_directory = Path(directory_name)
        tls_config = security.get_tls_config_for_role("worker")
        for name in "cert", "key":
            pem_path = private_directory / f"{name}.pem"
            pem_path.touch(mode=0o600)
            pem_path.write_text(tls_config[name])
        get_log_directory(private_directory).mkdir(parents=True, exist_ok=True)
        yield private_directory


def _start_scheduler(security: Security) -> SpecCluster:
    # Each worker takes three sockets, and the soft limit is often 1,024. macOS rejects the call.
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    settings = read_settings()
    options = settings.scheduler_options
    if "host" not in options:
        options.setdefault("interface", settings.interface)
    options |= {"protocol": "tls://", "security": security}
    options |= {"dashboard": False, "dashboard_address": LOOPBACK_ADDRESS}
    try:
        return SpecCluster(
            scheduler={"cls": Scheduler, "options": options},
            security=security,
            silence_logs=logging.CRITICAL,
        )
    except RuntimeError as error:
        raise HarnessError(
            f"{error}: correct jobqueue.slurm's interface or scheduler-options"
        ) from None


def _format_cluster_option(cluster_name: str) -> list[str]:
    return [f"--clusters={cluster_name}"] if cluster_name else []


def _run_command(*command: str, stdin_text: str = "") -> subprocess.CompletedProcess[str]:
    """Run a SLURM command. A timeout is returned as exit status 1."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(IGNORED_VARIABLE_PREFIXES)
    }
    try:
        return subprocess.run(
            command,
            input=stdin_text,
            env=environment,
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT_SECONDS,
            start_new_session=True,  # A second Ctrl-C must not interrupt the command.
        )
    except subprocess.TimeoutExpired:
        message = f"{command[0]} timed out after {COMMAND_TIMEOUT_SECONDS} s"
        return subprocess.CompletedProcess(command, 1, "", message)

"""Helpers that run `harness sweep` on a test cluster and make assertions about it."""

import os
import signal
import socket
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import xarray as xr
import yaml

from harness import open_results
from harness.store.journal import Journal
from harness.store.records import Outcome
from harness.store.schema import DONE
from tests.cluster.gpu_method import read_steps
from tests.processes import TIMEOUT_SECONDS, is_process_alive, wait_until
from tests.support import HARNESS_COMMAND

PROJECT_DIRECTORY = Path(__file__).parents[2]
PROFILE_DIRECTORY = PROJECT_DIRECTORY / "cluster"
METHOD = "tests.cluster.blocking_method:BLOCKING_ASPG"
GRID_ARGUMENTS = ["--dataset", "demo", "--durations", "100", "--method", METHOD]


def run_command(*command, **options):
    """Run a command that must succeed, and return its standard output."""
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


class SweepProcess:
    """A `harness sweep` client that runs in `directory`, with the shipped profile of `cluster`."""

    def __init__(self, directory, cluster):
        self.directory = directory
        self.cluster = cluster
        self.run_directory = directory / "run"
        self.process = None
        self._log_path = directory / "log"
        self._config_directory = directory / "settings"
        self._journal_snapshot = b""
        self.environment = os.environ | {
            "DASK_CONFIG": str(self._config_directory),
            "PYTHONPATH": str(PROJECT_DIRECTORY),
            "XDG_STATE_HOME": str(directory / "state"),
        }
        self._config_directory.mkdir()
        if cluster != "local":
            profile = (PROFILE_DIRECTORY / cluster / "dask.yaml").read_text()
            (self._config_directory / "0.yaml").write_text(profile)

    def add_config(self, **sections):
        """Add a Dask configuration file that overrides the earlier ones."""
        file_count = len(list(self._config_directory.iterdir()))
        (self._config_directory / f"{file_count}.yaml").write_text(yaml.safe_dump(sections))

    def start_client(self, *options):
        command = [*HARNESS_COMMAND, "sweep", *GRID_ARGUMENTS, "--cluster", self.cluster]
        with self._log_path.open("w") as log_file:
            self.process = subprocess.Popen(
                [*command, "--out", self.run_directory, *options],
                cwd=self.directory,
                env=self.environment,
                stdout=log_file,
                stderr=log_file,
                # A shell's background jobs ignore SIGINT, and their children inherit that.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )

    def wait_for_exit(self):
        """Return the client's exit status, and its standard output and error."""
        exit_status = self.process.wait(TIMEOUT_SECONDS)
        log = self._log_path.read_text()
        assert "Traceback" not in log, log
        return exit_status, log

    def run_expecting_error(self, *options):
        """Run a sweep that must fail, and return its log."""
        self.start_client(*options)
        exit_status, log = self.wait_for_exit()
        assert exit_status == 1, log
        return log

    def unblock_tasks(self):
        (self.directory / "unblock").touch()

    def wait_for_blocked_runners(self):
        """Wait until a live runner is blocked, and return the pids of all that are."""

        def list_blocked_pids():
            assert self.process is None or self.process.poll() is None, self.wait_for_exit()
            marker_paths = self.directory.glob("blocked-*")
            pids = [int(path.name.removeprefix("blocked-")) for path in marker_paths]
            return [pid for pid in pids if is_process_alive(pid)]

        return wait_until(list_blocked_pids)

    def start_until_blocked(self, *options):
        """Start, wait until a result is saved and a runner is blocked, and return blocked pids."""
        self.start_client("--workers", "2", *options)
        pids = self.wait_for_blocked_runners()
        wait_until(lambda: (open_results(self.run_directory)["status"] == DONE).any())
        self._journal_snapshot = Journal(self.run_directory).path.read_bytes()
        return pids

    def interrupt_client(self, signal_number):
        self.process.send_signal(signal_number)
        exit_status, log = self.wait_for_exit()
        assert exit_status == 130, log
        assert "To resume: harness sweep" in log

    def assert_completes_with(self, expected_results):
        self.unblock_tasks()
        exit_status, log = self.wait_for_exit()
        assert exit_status == 0, log
        self.assert_results_equal(expected_results)

    def assert_results_equal(self, expected_results):
        """Assert that the results match, and that none was lost or saved twice."""
        results, journal = open_results(self.run_directory), Journal(self.run_directory)
        xr.testing.assert_equal(
            results.drop_vars(["cpu", "wall"]), expected_results.drop_vars(["cpu", "wall"])
        )
        assert journal.path.read_bytes().startswith(self._journal_snapshot)
        record_types = [type(record) for _, record in journal.iter_results(0, journal.get_size())]
        assert record_types.count(Outcome) == results["status"].size

    def terminate_client(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            self.process.wait(TIMEOUT_SECONDS)


def assert_requires_client_certificate(address):
    """Assert that a port of the sweep uses TLS and disconnects a client without a certificate."""
    context = ssl.create_default_context()
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    with context.wrap_socket(socket.create_connection(address, TIMEOUT_SECONDS)) as connection:
        try:
            received = connection.recv(1)
        except ssl.SSLError, ConnectionError:
            received = b""
    assert not received


class WaitTask(NamedTuple):
    """A task with a high estimated cost, which runs until `path` exists."""

    path: Path
    cost_category: str = "wait"
    audio_seconds: float = 1000


def wait_for_path(task):
    wait_until(task.path.exists)
    return os.getpid()


def assert_scales_with_workload(pool, count_replicas, directory):
    """Assert that the cluster grows from one replica to three, then shrinks to the busy one."""
    first_path, last_path = directory / "first", directory / "last"
    tasks = [WaitTask(last_path), WaitTask(first_path), WaitTask(first_path)]

    def release_tasks():
        try:
            wait_until(lambda: count_replicas() == 3)
            first_path.touch()
            wait_until(lambda: count_replicas() == 1)
        finally:
            first_path.touch()
            last_path.touch()

    pool.check_workers([])
    assert count_replicas() == 1
    with ThreadPoolExecutor() as executor:
        release_future = executor.submit(release_tasks)
        batches = pool.run_tasks(
            wait_for_path,
            tasks,
            title="",
            total_audio_seconds={"wait": 3000},
            time_limit=TIMEOUT_SECONDS,
        )
        result_types = [type(result) for batch in batches for _, result in batch]
        release_future.result()
    assert result_types == [int] * 3


def run_gpu_sweep(sweep, thresholds):
    """Sweep a method whose stage declares a GPU. Return the stage's logged calls so far."""
    command = [*HARNESS_COMMAND, "sweep", "--dataset=demo", "--durations=300", "--workers=2"]
    command += [
        "--method=tests.cluster.gpu_method:diarize_excerpt",
        f"--set=threshold={thresholds}",
    ]
    command += [f"--cluster={sweep.cluster}", f"--out={sweep.run_directory}"]
    run_command(*command, cwd=sweep.directory, env=sweep.environment, timeout=2 * TIMEOUT_SECONDS)
    assert (open_results(sweep.run_directory)["status"] == DONE).all()
    return read_steps(sweep.directory, "stage")

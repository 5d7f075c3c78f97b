"""Tests that an interrupted sweep resumes to the same results and computes none twice."""

import random
import resource
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

import pytest
import xarray as xr

import harness
from harness.store.journal import Journal
from harness.store.records import Outcome
from harness.store.schema import DONE
from tests.support import HARNESS_COMMAND, run_cli, run_cli_expecting_error

METHODS = "aspg,tests.harness.example_methods:rotate_speakers"


def build_sweep_arguments(dataset, run_directory, max_speakers=6):
    grid = ["--durations", "5", "--method", METHODS, "--speakers", f"1:{max_speakers}"]
    delay = ["--set", "sleep_seconds=0.03"]
    return ["sweep", "--dataset", dataset, *grid, *delay, "--out", run_directory]


@contextmanager
def start_cli(arguments):
    """Yield a background process, and kill it on exit."""
    command = [*HARNESS_COMMAND, *map(str, arguments)]
    # A shell's background job inherits SIGINT as ignored.
    restore_sigint = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def count_stored_results(run_directory):
    """Count how often each (inputs key, configuration key) occurs in the journal."""
    journal = Journal(run_directory)
    counts = Counter()
    for _, record in journal.iter_results(0, journal.get_size()):
        if isinstance(record, Outcome):
            counts.update((record.inputs, config_key) for config_key in record.configs)
    return counts


def wait_for_new_result(run_directory, process):
    initial_count = len(count_stored_results(run_directory))
    while len(count_stored_results(run_directory)) == initial_count and process.poll() is None:
        time.sleep(0.02)


def assert_resume_matches_uninterrupted_run(dataset, run_directory, max_speakers=6):
    uninterrupted_directory = run_directory.with_name("uninterrupted")
    run_cli(*build_sweep_arguments(dataset, run_directory, max_speakers))
    run_cli(*build_sweep_arguments(dataset, uninterrupted_directory, max_speakers))
    resumed = harness.open_results(run_directory).drop_vars(["cpu", "wall"])
    expected = harness.open_results(uninterrupted_directory).drop_vars(["cpu", "wall"])
    assert (resumed["status"] == DONE).all()
    xr.testing.assert_equal(resumed, expected)
    assert set(count_stored_results(run_directory).values()) == {1}


def test_sigkill_at_random_times_loses_no_results(clips, tmp_path):
    run_directory, rng = tmp_path / "run", random.Random(0)
    stored_keys = set()
    for attempt in range(20):
        with start_cli(build_sweep_arguments(clips, run_directory, max_speakers=30)) as process:
            if attempt % 2:  # half of the kills occur while results arrive, even if startup is slow
                wait_for_new_result(run_directory, process)
            time.sleep(rng.uniform(0, 0.2 if attempt % 2 else 1.5))
        previous_keys, stored_keys = stored_keys, set(count_stored_results(run_directory))
        assert previous_keys <= stored_keys
    assert stored_keys
    assert_resume_matches_uninterrupted_run(clips, run_directory, max_speakers=30)


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM])
def test_stop_signal_saves_results_and_prints_resume_command(clips, tmp_path, stop_signal):
    with start_cli(build_sweep_arguments(clips, tmp_path, max_speakers=100)) as process:
        wait_for_new_result(tmp_path, process)
        process.send_signal(stop_signal)
        _, stderr = process.communicate()
    assert process.returncode == 130
    assert "To resume: harness sweep --dataset" in stderr
    assert "Traceback" not in stderr
    done_count = (xr.load_dataset(tmp_path / "results.nc")["status"] == DONE).sum()
    assert done_count == len(count_stored_results(tmp_path))


def test_running_sweep_allows_readers_but_no_second_writer(clips, tmp_path):
    arguments = build_sweep_arguments(clips, tmp_path, max_speakers=100)
    with start_cli(arguments) as process:
        wait_for_new_result(tmp_path, process)
        assert "another sweep is writing" in run_cli_expecting_error(*arguments)
        assert ": running" in run_cli("status", tmp_path).stdout
        assert "Pending: " in run_cli("table", tmp_path).stdout
    assert harness.status(tmp_path).state.startswith("stopped")


def test_sweep_resumes_after_full_disk(clips, tmp_path):
    run_directory = tmp_path / "run"
    with start_cli(build_sweep_arguments(clips, run_directory)) as process:
        wait_for_new_result(run_directory, process)
        max_file_bytes = Journal(run_directory).get_size() + 5000
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
        _, stderr = process.communicate()
    assert process.returncode == 1
    assert f"cannot write to {run_directory}" in stderr
    assert "To resume" in stderr
    assert_resume_matches_uninterrupted_run(clips, run_directory)

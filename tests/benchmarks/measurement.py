"""Timing, memory measurement, argument handling and output for the benchmarks."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits

_LAUNCHER_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
process = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(process.returncode)
"""
_FUNCTION_SCRIPT = """
import pathlib, pickle, sys, time
import harness
path = pathlib.Path(sys.argv[1])
name, arguments, options = pickle.loads(path.read_bytes())
function = getattr(harness, name)
start_time = time.perf_counter()
function(*arguments, **options)
path.write_text(str(time.perf_counter() - start_time))
"""


class CommandUsage(NamedTuple):
    """The resources that a command used."""

    wall_seconds: float
    peak_megabytes: float

    def __str__(self):
        return f"{self.wall_seconds:.2f} s, {self.peak_megabytes:.0f} MB"


def get_test_data_directory():
    """Return the directory of the corpora, scoring sets and baseline implementation.

    These are not distributed with the project.
    """
    if "HARNESS_TEST_DATA" not in os.environ:
        sys.exit("set HARNESS_TEST_DATA to the directory that docs/development.md describes")
    return Path(os.environ["HARNESS_TEST_DATA"])


def measure_cpu_seconds(function, *, repeats=1):
    """Return the minimum CPU time of `repeats` calls of `function`."""
    return measure_call(function, repeats=repeats)[0]


def measure_call(function, *, repeats=1):
    """Return the minimum CPU time of `repeats` calls of `function`, and the last call's result."""
    timings = []
    for _ in range(repeats):
        start_time = time.process_time()
        result = function()
        timings.append(time.process_time() - start_time)
    return min(timings), result


def measure_command(*command, expected_error=""):
    """Run a command, and return its `CommandUsage`. It must succeed, or print `expected_error`.

    A child process inherits the peak memory of its parent, so a small launcher starts the command.
    """
    process = subprocess.run(
        [sys.executable, "-c", _LAUNCHER_SCRIPT, *map(str, command)], capture_output=True, text=True
    )
    if bool(process.returncode) != bool(expected_error) or expected_error not in process.stderr:
        sys.exit(f"unexpected exit status {process.returncode}: {command}\n{process.stderr}")
    seconds, kilobytes = map(float, process.stdout.split())
    return CommandUsage(seconds, kilobytes / 1024)


def measure_function(name, /, *arguments, **options):
    """Call `harness.NAME` in a new process. Return the call's time and the process's memory."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "call")
        path.write_bytes(pickle.dumps((name, arguments, options)))
        usage = measure_command(sys.executable, "-c", _FUNCTION_SCRIPT, path)
        return usage._replace(wall_seconds=float(path.read_text()))


def run_subcommands(
    functions_by_name, *, pass_directory=False, change_directory=False, single_thread=False
):
    """Run the functions that are named on the command line, or by default all of them.

    Parameters
    ----------
    pass_directory
        Pass each function a new temporary directory.
    change_directory
        Run each function inside `enter_temporary_directory`.
    single_thread
        Limit the native libraries that are already loaded to one thread.
    """
    names = sys.argv[1:] or list(functions_by_name)
    for name in names:
        if name not in functions_by_name:
            sys.exit(f"unknown sub-command {name!r}: choose from {', '.join(functions_by_name)}")
    for name in names:
        with ExitStack() as stack:
            arguments = []
            if pass_directory:
                arguments.append(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            if change_directory:
                stack.enter_context(enter_temporary_directory())
            if single_thread:
                stack.enter_context(threadpool_limits(1))
            functions_by_name[name](*arguments)


@contextmanager
def enter_temporary_directory():
    """Make a temporary directory the working directory, with `HARNESS_CACHE` inside it."""
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        os.environ["HARNESS_CACHE"] = str(Path(directory, "cache"))
        yield


def print_result(description, value, target=""):
    """Print one row: what was measured, its formatted value, and the target if there is one."""
    print(f"{description:<76} {value:>16}  {target}", flush=True)


def print_scaling(description, small_usage, large_usage):
    """Print the usage for a large input, and its time relative to a tenth of that input."""
    print_result(description, str(large_usage))
    ratio = large_usage.wall_seconds / small_usage.wall_seconds
    print_result(
        f"  relative to a tenth of the input ({small_usage})", f"{ratio:.1f}×", "at most 12×"
    )

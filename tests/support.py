"""Helpers for tests that run the product as a user does."""

import os
import resource
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

HARNESS_COMMAND = [sys.executable, "-m", "harness"]


def run_cli(*arguments, check=True, **options):
    """Run the command line and return the completed process."""
    command = [*HARNESS_COMMAND, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert "Traceback" not in process.stderr, process.stderr
    if check:
        assert process.returncode == 0, process.stderr
    return process


def run_cli_expecting_error(*arguments, **options):
    """Run a command that must fail, and return its standard error."""
    process = run_cli(*arguments, check=False, **options)
    assert process.returncode != 0, process.stdout
    return process.stderr


def require_program(name):
    """Return the path of an external program. Its absence skips the test, or fails it in CI."""
    path = shutil.which(name)
    if path is None and os.environ.get("CI"):
        pytest.fail(f"{name} is not installed")
    if path is None:
        pytest.skip(f"{name} is not installed")
    return path


@contextmanager
def limit_file_size(max_bytes):
    """Make this process's writes fail beyond `max_bytes` in a file, as on a full disk."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, hard_limit))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, (soft_limit, hard_limit))

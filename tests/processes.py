"""Helpers for tests that wait for other processes."""

import time

import psutil

TIMEOUT_SECONDS = 180  # Only a failing test waits this long.
POLL_SECONDS = 0.1


def wait_until(condition):
    """Poll `condition` until it returns a true value, and return that value."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, f"condition is still false after {TIMEOUT_SECONDS} s"
        time.sleep(POLL_SECONDS)
    return value


def is_process_alive(pid):
    """Return whether process `pid` exists and is not a zombie."""
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False

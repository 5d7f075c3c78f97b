"""Progress reporting on standard error: a bar on a terminal, or occasional lines in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from harness_datasets.messages import format_count

# Takes the finished fraction, from 0 to 1, and a status text.
type ProgressCallback = Callable[[float, str], None]

FIRST_LOG_LINE_SECONDS = 10
MAX_LOG_INTERVAL_SECONDS = 300


def format_status(finished_count: int, worker_count: int, remaining_seconds: float) -> str:
    """Format the status text. `remaining_seconds` is the remaining run time on one worker."""
    if not worker_count:
        return "waiting for workers"
    status = f"{format_count(finished_count, 'task')} done, {format_count(worker_count, 'worker')}"
    if not finished_count:
        return status
    return f"{status}, {format_duration(remaining_seconds / worker_count)} left"


def format_duration(seconds: float) -> str:
    """Format a duration as H:MM:SS."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}"


@contextmanager
def open_progress_display(title: str, *, enabled: bool) -> Iterator[ProgressCallback]:
    """Yield a callback that updates the display, or does nothing unless `enabled`."""
    if not enabled:
        yield lambda fraction, status: None
    elif sys.stderr.isatty():
        with _open_progress_bar(title) as update_bar:
            yield update_bar
    else:
        yield _make_progress_logger(title)


@contextmanager
def _open_progress_bar(title: str) -> Iterator[ProgressCallback]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[status]}", markup=False),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task_id = bar.add_task(title, total=1, status="")
        yield lambda fraction, status: bar.update(task_id, completed=fraction, status=status)


def _make_progress_logger(title: str) -> ProgressCallback:
    """Make a callback that prints at intervals which double up to `MAX_LOG_INTERVAL_SECONDS`."""
    start_time = time.monotonic()
    next_line_seconds: float = FIRST_LOG_LINE_SECONDS

    def log_progress(fraction: float, status: str) -> None:
        nonlocal next_line_seconds
        elapsed = time.monotonic() - start_time
        if elapsed >= next_line_seconds:
            next_line_seconds = elapsed + min(elapsed, MAX_LOG_INTERVAL_SECONDS)
            print(f"{title}: {fraction:.0%}, {status}", file=sys.stderr, flush=True)

    return log_progress

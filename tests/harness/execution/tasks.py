"""Tasks that simulate faults. Runner processes import this module, so its imports are light."""

import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path
from typing import NamedTuple


class FakeTask(NamedTuple):
    number: int
    action: str = "square"
    path: Path | None = None
    cost_category: str = "fake"
    audio_seconds: float = 1.0


def execute_task(task):
    """Perform `task.action`, then return the square of `task.number`."""
    match task.action:
        case "sleep":
            time.sleep(0.2)
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "exit":
            raise SystemExit(7)
        case "raise":
            raise ZeroDivisionError(task.number)
        case "crash_once" if not task.path.exists():
            task.path.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        case "kill_worker_once" if not task.path.exists():
            task.path.touch()
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        case "kill_worker":
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(60)
        case "hang" | "hang_with_daemon":
            is_daemon = task.action == "hang_with_daemon"
            child = subprocess.Popen(["sleep", "600"], start_new_session=is_daemon)
            task.path.write_text(f"{os.getpid()} {child.pid}\n")
            ctypes.PyDLL(None).sleep(600)  # Compiled code that holds the GIL.
    return task.number**2


def iter_batches(pool, tasks, task_count, function=execute_task, time_limit=60):
    """Run `task_count` fake tasks, and iterate over the (task, result) pairs of each batch."""
    return pool.run_tasks(
        function, tasks, title="", total_audio_seconds={"fake": task_count}, time_limit=time_limit
    )


def collect_results(pool, tasks, function=execute_task, time_limit=60):
    """Return each task's result by task number, asserting that it arrives exactly once."""
    batches = iter_batches(pool, tasks, len(tasks), function, time_limit)
    pairs = [(task.number, result) for batch in batches for task, result in batch]
    assert sorted(number for number, _ in pairs) == sorted(task.number for task in tasks)
    return dict(pairs)

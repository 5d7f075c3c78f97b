"""A variant of ASPG that blocks after its first tasks, so that tests can inject faults mid-sweep.

Tests control it through files in the client's working directory, which the rigs' workers share:

started-pids
    Receives the runner's pid each time a task starts.
blocked-PID
    Created by each runner that blocks.
unblock
    Once it exists, no task blocks.
kill-worker.log
    While it exists, the first task that reads it kills its Dask worker on every attempt. The
    suffix excludes it from the method's dependencies, so deleting it starts no new version.
"""

import dataclasses
import os
import signal
import time
from pathlib import Path

from harness_engines.gmm_bic.methods import ASPG

NONBLOCKING_TASK_COUNT = 4


def kill_worker_if_requested(task_id):
    request_path = Path("kill-worker.log")
    if not request_path.exists():
        return
    target_task_id = request_path.read_text() or task_id
    request_path.write_text(target_task_id)
    if target_task_id == task_id:
        os.kill(os.getppid(), signal.SIGKILL)
        time.sleep(60)


def prepare_after_unblock(excerpt, shared):
    kill_worker_if_requested(excerpt.speech.tobytes().hex())
    started_path, unblock_path = Path("started-pids"), Path("unblock")
    with started_path.open("a") as started_file:
        started_file.write(f"{os.getpid()}\n")
    started_count = len(started_path.read_text().split())
    if started_count > NONBLOCKING_TASK_COUNT and not unblock_path.exists():
        Path(f"blocked-{os.getpid()}").touch()
        while not unblock_path.exists():
            time.sleep(0.1)
    time.sleep(0.3)  # Makes the task too slow to share a batch with one that blocks.
    return ASPG.prepare(excerpt, shared)


BLOCKING_ASPG = dataclasses.replace(ASPG, prepare=prepare_after_unblock)

"""Supervision of a single runner process."""

import pickle
from contextlib import closing

from harness.execution.worker.runner import BatchRequest, RunnerConfig
from harness.execution.worker.supervisor import RunnerProcess


def test_crash_reason_contains_only_output_of_crashed_task(tmp_path):
    config = RunnerConfig(
        "pool-id", str(tmp_path), import_path=(), preload_modules=(), code_digests={}
    )
    tasks = ["print('previous task')", "print('crashed task'); import os; os._exit(3)"]
    request = BatchRequest(config, pickle.dumps((exec, tasks)), batch_timeout_seconds=60)
    with closing(RunnerProcess(config)) as runner:
        aborted = runner.run_batch(request, time_limit=60)
    assert aborted.task_index == 1
    assert aborted.reason == "its worker process died (exit status 3)\n  | crashed task"

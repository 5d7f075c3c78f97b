"""Pools on the local machine: results, failure isolation and cleanup."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from harness.common.errors import HarnessError
from harness.execution.batching import MAX_BATCH_TASKS, TaskFailure
from harness.execution.pool import open_pool
from tests.harness.execution.tasks import FakeTask, collect_results, execute_task, iter_batches
from tests.processes import is_process_alive, wait_until


@pytest.fixture(scope="module")
def pool():
    with open_pool(workers=2) as pool:
        yield pool


def read_pids(path):
    return [int(pid) for pid in path.read_text().split()]


def test_each_task_finishes_once_and_read_ahead_is_bounded(pool):
    task_count = 100_000
    generated_count = finished_count = max_read_ahead = result_sum = 0

    def generate_tasks():
        nonlocal generated_count
        for generated_count in range(1, task_count + 1):
            yield FakeTask(generated_count)

    for batch in iter_batches(pool, generate_tasks(), task_count):
        finished_count += len(batch)
        result_sum += sum(result for _, result in batch)
        max_read_ahead = max(max_read_ahead, generated_count - finished_count)
    assert finished_count == task_count
    assert result_sum == task_count * (task_count + 1) * (2 * task_count + 1) // 6
    assert max_read_ahead <= 9 * MAX_BATCH_TASKS


def test_empty_task_list_yields_no_results(pool):
    assert collect_results(pool, []) == {}


def test_crash_does_not_fail_other_tasks(pool, tmp_path):
    tasks = [FakeTask(n) for n in range(200)]
    tasks[100] = FakeTask(100, "crash")
    tasks[101] = FakeTask(101, "exit")
    tasks[102] = FakeTask(102, "crash_once", tmp_path / "crashed")
    results = collect_results(pool, tasks)
    assert "signal 9" in results.pop(100).reason
    assert "exit status 7" in results.pop(101).reason
    assert results == {n: n * n for n in results}
    assert (tmp_path / "crashed").exists()


def test_time_limit_kills_task_and_its_child_processes(pool, tmp_path):
    pid_path = tmp_path / "pids"
    tasks = [FakeTask(n) for n in range(200)]
    tasks[150] = FakeTask(150, "hang_with_daemon", pid_path)
    results = collect_results(pool, tasks, time_limit=1)
    assert results.pop(150) == TaskFailure("stopped at the time limit of 1 s")
    assert results == {n: n * n for n in results}
    wait_until(lambda: not any(map(is_process_alive, read_pids(pid_path))))


def test_failure_reason_ends_with_output_of_failed_task(pool):
    def print_and_execute(task):
        print(*(f"line {n} of {task.number}" for n in range(task.number)), sep="\n")
        os.write(2, b"from compiled code \xff")
        return execute_task(task)

    tasks = [FakeTask(5), FakeTask(6), FakeTask(1, "exit"), FakeTask(9000, "crash")]
    results = collect_results(pool, tasks, print_and_execute)
    assert results[1].reason.split("\n  | ") == [
        "its worker process died (exit status 7)",
        "line 0 of 1",
        "from compiled code \ufffd",
    ]
    assert results[9000].reason.split("\n  | ")[1:-1] == [
        f"line {n} of 9000" for n in range(8989, 9000)
    ]


def test_batch_timeout_returns_partial_results(pool):
    tasks = [FakeTask(n) for n in range(5000)] + [FakeTask(-n, "sleep") for n in range(1, 9)]
    batches = iter_batches(pool, tasks, len(tasks))
    slow_task_counts = [sum(task.action == "sleep" for task, _ in batch) for batch in batches]
    assert sum(slow_task_counts) == 8
    assert max(slow_task_counts) < 8


def test_task_exception_propagates_to_caller(pool):
    with pytest.raises(ZeroDivisionError, match="3"):
        collect_results(pool, [FakeTask(3, "raise")])


def test_numerical_libraries_are_single_threaded(pool):
    def get_thread_counts(task):
        import numpy  # noqa: F401
        import threadpoolctl

        counts = {library["num_threads"] for library in threadpoolctl.threadpool_info()}
        return counts | {int(os.environ["NUMBA_NUM_THREADS"])}

    assert collect_results(pool, [FakeTask(0)], get_thread_counts) == {0: {1}}


def test_listening_sockets_are_bound_to_loopback(pool):
    collect_results(pool, [FakeTask(0)])
    client = psutil.Process()
    hosts = {
        connection.laddr.ip
        for process in (client, *client.children(recursive=True))
        if is_process_alive(process.pid)
        for connection in process.net_connections()
        if connection.status == psutil.CONN_LISTEN
    }
    assert hosts == {"127.0.0.1"}


def test_zero_workers_is_rejected():
    message = r"workers \(--workers\) must be 1 or more, got 0"
    with pytest.raises(HarnessError, match=message), open_pool(workers=0):
        pass


SCRIPT = """
from pathlib import Path
from harness.execution.pool import open_pool
from tests.harness.execution.tasks import FakeTask, collect_results

def double_number(task):
    import sibling_module
    print("task output")
    return sibling_module.FACTOR * task.number

try:
    with open_pool(workers=1) as pool:
        print(collect_results(pool, [FakeTask(21)], double_number), flush=True)
        collect_results(pool, [FakeTask(0, "hang", Path("pids"))])
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize(
    ("signal_number", "expected_stdout"),
    [
        (signal.SIGTERM, "{21: 42}\ninterrupted\n"),
        (signal.SIGHUP, "{21: 42}\ninterrupted\n"),
        (signal.SIGKILL, "{21: 42}\n"),
    ],
    ids=["SIGTERM", "SIGHUP", "SIGKILL"],
)
def test_script_without_main_guard_runs_and_leaves_no_process_after_signal(
    tmp_path, signal_number, expected_stdout
):
    (tmp_path / "script.py").write_text(SCRIPT)
    (tmp_path / "sibling_module.py").write_text("FACTOR = 2")
    pid_path = tmp_path / "pids"
    with subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[4])},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
    ) as client:
        wait_until(lambda: pid_path.exists() and pid_path.read_text())
        descendants = psutil.Process(client.pid).children(recursive=True)
        descendant_pids = [process.pid for process in descendants]
        client.send_signal(signal_number)
        stdout, stderr = client.communicate(timeout=60)
    assert stdout == expected_stdout
    assert not stderr
    assert set(read_pids(pid_path)) <= set(descendant_pids)
    wait_until(lambda: not any(map(is_process_alive, descendant_pids)))

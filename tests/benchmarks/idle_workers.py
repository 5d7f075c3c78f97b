"""Real Dask workers, hundreds to a process, that sleep in place of diarizing.

Each has its own TLS connections and heartbeats. Only the runner process is simulated, so that one
machine can hold a thousand workers.
"""

import asyncio
import copy
import logging
import multiprocessing
import pickle
import threading
import time
from contextlib import contextmanager
from itertools import batched

import dask
from distributed import Scheduler, Security, SpecCluster, Worker

from harness.execution.clusters.base import (
    DASK_CONFIG_OVERRIDES,
    LOOPBACK_ADDRESS,
    connect_in_process,
)
from harness.execution.worker import supervisor
from harness.experiment.tasks.tracked_diarization import TrackedResult, run_tracked_task
from harness.store.journal import encode_record

TASK_SECONDS = 0.055
MAX_WORKERS_PER_PROCESS = 250
MAX_STARTING_WORKERS = 50
STARTUP_TIMEOUT_SECONDS = 600
# The workers share the client's cores, so each side can stall the other.
SHARED_CONFIG = DASK_CONFIG_OVERRIDES | {
    "distributed.comm.timeouts.connect": "5 minutes",
    "distributed.comm.timeouts.tcp": "5 minutes",
}
# The monitors of hundreds of workers would fill their process. They send no messages.
WORKER_CONFIG = {
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.cycle": "1h",
    "distributed.worker.use-file-locking": False,  # each worker would test the others' locks
}


class SleepingRunner:
    """Returns a copy of `outcome` for each diarization task, and runs other tasks in turn."""

    def __init__(self, outcome):
        self._outcome = outcome
        self._lock = threading.Lock()

    def run_batch(self, request, time_limit):
        start_time = time.monotonic()
        function, tasks = pickle.loads(request.payload)
        run_task = self._copy_outcome if function is run_tracked_task else function
        with self._lock:
            results = list(map(run_task, tasks))
        reply = pickle.dumps((results, [TASK_SECONDS] * len(tasks), ""))
        time.sleep(max(0, start_time + TASK_SECONDS * len(tasks) - time.monotonic()))
        return reply

    def _copy_outcome(self, task):
        scores = copy.replace(self._outcome.scores, reference=task.context.score_key)
        outcome = copy.replace(
            self._outcome,
            inputs=task.context.inputs_key,
            configs=[config.key for config in task.configs],
            scores=scores,
        )
        return TrackedResult(encode_record(outcome), {})


def serve_workers(address, security, worker_count, outcome):
    """Run `worker_count` workers in this process until the scheduler closes."""

    async def start_worker(options):
        worker = await Worker(address, **options)
        worker.periodic_callbacks["find-missing"].stop()  # no task has dependencies
        return worker

    async def run_workers():
        options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "security": security}
        options |= {"dashboard": False, "dashboard_address": LOOPBACK_ADDRESS}
        workers = []
        for group in batched(range(worker_count), MAX_STARTING_WORKERS, strict=False):
            workers += await asyncio.gather(*(start_worker(options) for _ in group))
        await workers[0].finished()

    logging.disable(logging.CRITICAL)
    supervisor.run_batch = SleepingRunner(outcome).run_batch
    with dask.config.set(SHARED_CONFIG | WORKER_CONFIG):
        asyncio.run(run_workers())


@contextmanager
def open_idle_cluster(worker_count, outcome):
    """Yield a client configured as on SLURM, whose scheduler is in this process and uses TLS.

    The result of every diarization task is a copy of `outcome`.
    """
    security = Security.temporary()
    options = {"protocol": "tls://", "host": "127.0.0.1", "security": security}
    options |= {"dashboard": False, "dashboard_address": LOOPBACK_ADDRESS}
    with (
        dask.config.set(SHARED_CONFIG),
        SpecCluster(
            scheduler={"cls": Scheduler, "options": options},
            security=security,
            silence_logs=logging.CRITICAL,
        ) as cluster,
        connect_in_process(cluster) as client,
    ):
        processes = []
        try:
            for start in range(0, worker_count, MAX_WORKERS_PER_PROCESS):
                count = min(MAX_WORKERS_PER_PROCESS, worker_count - start)
                process = multiprocessing.get_context("spawn").Process(
                    target=serve_workers, args=(cluster.scheduler.address, security, count, outcome)
                )
                process.start()
                processes.append(process)
            # `wait_for_workers` would fetch the state of every worker ten times a second.
            deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
            while len(cluster.scheduler.workers) < worker_count:
                assert time.monotonic() < deadline, "the workers did not start"
                time.sleep(0.2)
            # The first result from a worker opens a second TLS connection, which then stays open.
            addresses = list(cluster.scheduler.workers)
            client.gather([client.submit(len, name, workers=[name]) for name in addresses])
            yield client
        finally:
            for process in processes:
                process.kill()
                process.join()

"""The function that a Dask worker executes: consecutive batches, each reported as it ends."""

import pickle
import time
from collections.abc import Sequence

from distributed import get_worker

from harness.execution.worker import supervisor
from harness.execution.worker.runner import BatchRequest

OUTCOME_ACTION = "harness-outcome"


def run_submission(
    requests: Sequence[BatchRequest], time_limit: float, key: str, topic: str
) -> tuple[int, bytes | supervisor.AbortedBatch]:
    """Run batches in order, until they are finished or have exceeded the sum of their timeouts.

    Parameters
    ----------
    requests
        One or more batches.
    time_limit
        Maximum seconds per task.
    key, topic
        The key of this Dask task, and the event topic to which its client subscribes. The outcome
        of every batch but the last is sent at once as an event, which is cheaper than a Dask task.

    Returns
    -------
    tuple
        The index and the outcome of the last batch that ran.
    """
    deadline = time.monotonic() + sum(request.batch_timeout_seconds for request in requests)
    for index, request in enumerate(requests[:-1]):
        outcome = supervisor.run_batch(request, time_limit)
        if time.monotonic() > deadline:
            return index, outcome
        message = {"action": OUTCOME_ACTION, "key": key, "index": index}
        get_worker().log_event(topic, message | {"outcome": pickle.dumps(outcome)})
    return len(requests) - 1, supervisor.run_batch(requests[-1], time_limit)

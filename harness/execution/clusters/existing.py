"""The backend for a running Dask cluster, given by a client, an address or a scheduler file."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from distributed import Client

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.execution.clusters.base import ClusterBackend, connect_client
from harness.execution.worker.runner import RunnerConfig
from harness.execution.worker.supervisor import stop_runners

STOP_TIMEOUT_SECONDS = 10


@contextmanager
def open_existing_backend(
    cluster: str | Client, runner_config: RunnerConfig, max_workers: int | None
) -> Iterator[ClusterBackend]:
    """Connect to `cluster`. On exit, stop this pool's runners and leave the cluster running."""
    with ExitStack() as stack:
        if isinstance(cluster, Client):
            client = cluster
            if client.asynchronous or client.status != "running":
                raise HarnessError(
                    "client must be a running, synchronous Dask client, got "
                    f"status={client.status!r} and asynchronous={client.asynchronous}"
                )
        else:
            address = resolve_scheduler_address(cluster)
            try:
                client = stack.enter_context(connect_client(address))
            except (OSError, RuntimeError, TypeError, ValueError) as error:
                raise HarnessError(
                    f"cannot reach a Dask scheduler at {address} ({error}): check that it is "
                    "running and, for tls://, that Dask's configuration names your keys"
                ) from None
        stack.callback(_stop_remote_runners, client, runner_config.pool_id)
        yield ClusterBackend(client, max_workers)


def resolve_scheduler_address(cluster: str) -> str:
    """Return the scheduler's address. `cluster` is that address, or a scheduler file's path."""
    path = Path(cluster).expanduser()
    if path.is_file():
        try:
            return str(json.loads(path.read_bytes())["address"])
        except ValueError, KeyError, TypeError:
            raise HarnessError(
                f"{path} is not a scheduler file: set cluster (--cluster) to the file that "
                "`dask scheduler --scheduler-file` wrote"
            ) from None
    if ":" in cluster:
        return cluster
    if path.suffix or len(path.parts) > 1:
        raise HarnessError(
            f"there is no scheduler file {path}: start the scheduler first, "
            "or correct cluster (--cluster)"
        )
    accepted_forms = ["local", "slurm", "kubernetes", "HOST:PORT", "FILE.json"]
    raise make_unknown_name_error("cluster", cluster, accepted_forms)


def _stop_remote_runners(client: Client, pool_id: str) -> None:
    stop_runners(pool_id)  # A worker in this process leaves its runners behind if it closes.
    if client.status == "running":
        with suppress(OSError):  # Runners also exit at their idle timeout.
            client.sync(
                client.run,
                stop_runners,
                pool_id,
                on_error="ignore",
                callback_timeout=STOP_TIMEOUT_SECONDS,
            )

"""The worker pool: one interface for running tasks on every type of cluster."""

import pkgutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING
from uuid import uuid4

from harness.common.errors import HarnessError
from harness.common.garbage_collection import reduce_garbage_collection
from harness.execution.batching import Backlog, Task, TaskFailure
from harness.execution.clusters.base import ClusterBackend
from harness.execution.clusters.dask_config import load_dask_config
from harness.execution.progress import open_progress_display
from harness.execution.signals import handle_stop_signals
from harness.execution.worker.preflight import VersionCheck, compute_code_digests
from harness.execution.worker.runner import RunnerConfig

if TYPE_CHECKING:
    from distributed import Client

MAX_SAMPLED_DIRECTORIES = 16
PROBE_TIME_LIMIT_SECONDS = 60
# Backends that need the package extra of the same name. Each module defines `open_backend` and
# `render_submission`.
OPTIONAL_BACKEND_MODULES = {
    "slurm": "harness.execution.clusters.slurm.backend",
    "kubernetes": "harness.execution.clusters.kubernetes.backend",
}


@dataclass(frozen=True)
class _ProbeTask:
    """An empty task that triggers a worker's preflight checks."""

    cost_category: str = "check"
    audio_seconds: float = 0.0


class Pool:
    """Workers that run tasks. Create a pool with `open_pool`."""

    def __init__(
        self, backend: ClusterBackend, runner_config: RunnerConfig, *, progress: bool
    ) -> None:
        self._backend = backend
        self._runner_config = runner_config
        self._show_progress = progress

    def check_workers(
        self, paths: Sequence[Path], version_functions: Mapping[str, str] | None = None
    ) -> None:
        """Wait for a worker, and verify that it matches the client and can read `paths`.

        Every other worker, whenever it connects, runs the same checks with a sample of the files.
        A local pool needs no check.

        Parameters
        ----------
        paths
            The files that the tasks read, as the workers address them.
        version_functions
            By description, the import paths of functions that must return the same version on
            the workers as in this process.

        Raises
        ------
        HarnessError
            If no worker connects, or a check fails.
        """
        if not self._runner_config.code_digests:  # The pool is local.
            return
        version_checks = tuple(
            VersionCheck(description, import_path, pkgutil.resolve_name(import_path)())
            for description, import_path in (version_functions or {}).items()
        )
        self._runner_config = replace(self._runner_config, version_checks=version_checks)
        self._set_required_paths(paths)
        for results in self.run_tasks(
            repr,
            [_ProbeTask()],
            title="Checking",
            total_audio_seconds={},
            time_limit=PROBE_TIME_LIMIT_SECONDS,
        ):
            _, result = results[0]
            if isinstance(result, TaskFailure):
                raise HarnessError(f"a worker cannot start: {result.reason}")
        one_path_per_directory = list({path.parent: path for path in paths}.values())
        stride = len(one_path_per_directory) // MAX_SAMPLED_DIRECTORIES + 1
        self._set_required_paths(one_path_per_directory[::stride])

    def run_tasks[T: Task, R](
        self,
        function: Callable[[T], R],
        tasks: Iterable[T],
        *,
        title: str,
        total_audio_seconds: Mapping[str, float],
        time_limit: float,
    ) -> Iterator[list[tuple[T, R | TaskFailure]]]:
        """Call `function` on each task, on the workers.

        Parameters
        ----------
        function
            The function to call. An exception that it raises is re-raised here.
        tasks
            The tasks, preferably longest first. They are consumed lazily.
        title
            Label of the progress display.
        total_audio_seconds
            Sum of the tasks' `audio_seconds`, by `cost_category`.
        time_limit
            Maximum seconds per task.

        Yields
        ------
        list of (task, result)
            The tasks of the batches that have just finished. Each task appears exactly once. The
            result is a `TaskFailure` if the task exceeded `time_limit` or kept killing its worker.
        """
        from harness.execution.dispatcher import Dispatcher

        backlog = Backlog(tasks, total_audio_seconds)
        dispatcher = Dispatcher(self._backend, self._runner_config, function, backlog, time_limit)
        with open_progress_display(title, enabled=self._show_progress) as report_progress:
            yield from dispatcher.iter_results(report_progress)

    def _set_required_paths(self, paths: Sequence[Path]) -> None:
        self._runner_config = replace(self._runner_config, required_paths=tuple(map(str, paths)))


@contextmanager
def open_pool(
    cluster: str | Client = "local",
    *,
    workers: int | None = None,
    progress: bool = True,
    preload: Sequence[str] = (),
) -> Iterator[Pool]:
    """Start or connect to a cluster.

    Inside the block, SIGTERM and SIGHUP raise KeyboardInterrupt. On any exit, every process, job
    and pod that the pool started is stopped.

    Parameters
    ----------
    cluster
        "local", "slurm", "kubernetes", a scheduler's address, a scheduler file or a Dask client.
    workers
        Maximum number of workers to use. The default depends on `cluster`.
    progress
        Whether to report progress on standard error.
    preload
        Modules that workers import at startup. Their source must match the client's.

    Yields
    ------
    Pool
        The workers.
    """
    validate_cluster_request(cluster, workers)
    load_dask_config()
    runner_config = RunnerConfig(
        pool_id=uuid4().hex,
        working_directory=str(Path.cwd()),
        import_path=tuple(str(Path(entry).absolute()) for entry in sys.path),
        preload_modules=tuple(preload),
        code_digests={} if cluster == "local" else compute_code_digests(preload),
    )
    with handle_stop_signals(signal.default_int_handler), ExitStack() as stack:
        # With the default threshold, collection takes a sixth of the client's time on a large grid.
        stack.enter_context(reduce_garbage_collection())
        backend = stack.enter_context(_open_backend(cluster, runner_config, workers))
        try:
            yield Pool(backend, runner_config, progress=progress)
        finally:
            # Ignore a second Ctrl-C, which would interrupt the cleanup and leave jobs running.
            with handle_stop_signals(lambda *_: None):
                stack.close()


def validate_cluster_request(cluster: str | Client, workers: int | None) -> None:
    """Reject invalid arguments of `open_pool`, before anything is started or written."""
    if workers is not None and workers < 1:
        raise HarnessError(f"workers (--workers) must be 1 or more, got {workers}")
    if not isinstance(cluster, str) or cluster == "local":
        return
    if _import_optional_backend(cluster) is None:
        from harness.execution.clusters.existing import resolve_scheduler_address

        resolve_scheduler_address(cluster)  # Raises unless it is an address or a scheduler file.


def render_submission(cluster: str | Client, workers: int | None) -> str:
    """Render what `open_pool` would submit for the same arguments.

    Returns
    -------
    str
        The SLURM job script or the Kubernetes manifest. Empty for other clusters.
    """
    validate_cluster_request(cluster, workers)
    module = _import_optional_backend(cluster)
    return "" if module is None else str(module.render_submission(workers))


def _open_backend(
    cluster: str | Client, runner_config: RunnerConfig, workers: int | None
) -> AbstractContextManager[ClusterBackend]:
    if cluster == "local":
        from harness.execution.clusters.local import open_local_backend

        return open_local_backend(runner_config, workers)
    if module := _import_optional_backend(cluster):
        context: AbstractContextManager[ClusterBackend] = module.open_backend(
            runner_config, workers
        )
        return context
    from harness.execution.clusters.existing import open_existing_backend

    return open_existing_backend(cluster, runner_config, workers)


def _import_optional_backend(cluster: str | Client) -> ModuleType | None:
    """Import the backend module for `cluster`, or return None if it is not an optional one."""
    if not isinstance(cluster, str) or cluster not in OPTIONAL_BACKEND_MODULES:
        return None
    load_dask_config()
    ClusterBackend.read_worker_timeout()  # Raises for an invalid value, in a dry run too.
    try:
        return import_module(OPTIONAL_BACKEND_MODULES[cluster])
    except ModuleNotFoundError as error:
        raise HarnessError(
            f"cluster={cluster!r} (--cluster) needs {error.name}: "
            f"run `pip install '.[{cluster}]'` in the harness's source directory"
        ) from None

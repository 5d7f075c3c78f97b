"""Sweeps: plan a grid, compute the results that its run lacks, and return them."""

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from harness.cache.array_cache import validate_cache_settings
from harness.common.errors import HarnessError
from harness.common.limits import DEFAULT_TIME_LIMIT
from harness.execution.pool import open_pool, render_submission, validate_cluster_request
from harness.experiment.planning.dry_run import DryRun
from harness.experiment.planning.grid import Grid
from harness.experiment.planning.plan_builder import build_sweep_plan, extend_index, load_datasets
from harness.experiment.planning.provenance import build_provenance
from harness.experiment.planning.reuse_summary import (
    explain_recomputation,
    print_reuse_summary,
    print_untraceable_versions,
)
from harness.experiment.planning.task_builder import TaskBuilder, locate_worker_audio
from harness.experiment.planning.version_tracker import create_trackers
from harness.experiment.sweep_executor import SweepExecutor
from harness.experiment.sweep_session import SweepSession, open_sweep_session
from harness.experiment.tasks import preparation, tracked_diarization
from harness.experiment.tasks.tracked_calls import TRACER_MODULE
from harness.registry.outside_targets import OutsideTarget
from harness.scoring.protocol import Protocol, choose_protocol
from harness.store.damage_messages import warn_about_damage
from harness.store.journal import Journal, encode_record
from harness.store.matrix_checkpoints import read_matrix
from harness.store.records import IndexRecord
from harness.store.results_file import finalize_results, select_plan_results
from harness.store.run_index import RunIndex

if TYPE_CHECKING:
    from distributed import Client

# Added to the task timeout, so that a task can stop its external program and report the output.
_PROGRAM_GRACE_SECONDS = 10.0
_SECONDS_PER_HOUR = 3600


class Sweep:
    """A grid and the run that stores its results.

    The constructor validates its arguments against the run, and writes nothing to it.

    Parameters
    ----------
    grid
        The result of `make_grid`.
    out
        The run directory. Default: `runs/DATASET`.
    protocol
        A protocol to score under in addition to the standard ones.
    worker_paths
        For a directory on the client, the path of the same directory on the workers.

    Attributes
    ----------
    journal
        The journal of the run.
    started
        Whether `run` has begun writing, so that there is a run to resume.
    plan, trackers, audio_by_recording
        The inputs of `TaskBuilder`.
    """

    def __init__(
        self,
        grid: Grid,
        out: str | Path | None = None,
        protocol: str | Protocol = "forgiving",
        worker_paths: Mapping[Path, Path] | None = None,
    ) -> None:
        validate_cache_settings()
        self._grid = grid
        self._protocol = choose_protocol(protocol)
        self._datasets = load_datasets(grid.datasets, subset=grid.subset)
        self.audio_by_recording = locate_worker_audio(self._datasets, worker_paths or {})
        default_name = re.sub(r"[^\w.+-]", "-", "+".join(self._datasets))
        self.journal = Journal(Path(out).expanduser() if out else Path("runs", default_name))
        self.started = False
        self._update_plan()

    def dry_run(self, cluster: str = "local", *, workers: int | None = None) -> DryRun:
        """Summarize the work that `run` would do with the same arguments."""
        builder = self._create_task_builder(self._index)
        task_seconds = [task.audio_seconds for task in builder.build_diarization_tasks()]
        audio_seconds = sum(self._index.segments[row].seconds for row in builder.rows)
        return DryRun(
            run=self.journal.directory,
            segments=len(builder.rows),
            configurations=len(builder.columns),
            result_count=builder.requested_count,
            done=builder.requested_count - int(builder.missing.sum()),
            tasks=len(task_seconds),
            audio_hours=audio_seconds / _SECONDS_PER_HOUR,
            task_hours=sum(task_seconds) / _SECONDS_PER_HOUR,
            script=render_submission(cluster, workers),
            reasons=tuple(explain_recomputation(builder, self._stored_index)),
            missing_software=tuple(
                f"{system.name}: {description}."
                for system in self._grid.list_systems()
                if isinstance(system.target, OutsideTarget)
                and (description := system.target.describe_missing_software())
            ),
        )

    def run(
        self,
        cluster: "str | Client" = "local",  # noqa: UP037 (inspect.signature must work)
        *,
        workers: int | None = None,
        time_limit: float = DEFAULT_TIME_LIMIT,
        progress: bool = True,
    ) -> xr.Dataset:
        """Compute the missing results, storing each one as it arrives.

        Parameters
        ----------
        cluster
            The cluster to run on, as for `--cluster`, or an existing Dask client.
        workers
            The number of workers. The default depends on the cluster.
        time_limit
            Timeout of one task in seconds.
        progress
            Whether to display progress on standard error.

        Returns
        -------
        xarray.Dataset
            The results of the grid, as docs/runs.md describes them.
        """
        with self.open_session(
            cluster, workers=workers, time_limit=time_limit, progress=progress
        ) as session:
            return self.run_in_session(session)

    def open_session(
        self,
        cluster: "str | Client",  # noqa: UP037 (inspect.signature must work)
        *,
        workers: int | None,
        time_limit: float,
        progress: bool,
    ) -> AbstractContextManager[SweepSession]:
        """Return a session for sweeps of these methods in this run. Arguments are as for `run`."""
        if not time_limit > 0:  # also rejects NaN
            raise HarnessError(f"time_limit must be above 0 seconds, got {time_limit}")
        validate_cluster_request(cluster, workers)
        if any(isinstance(system.target, OutsideTarget) for system in self._grid.list_systems()):
            time_limit += _PROGRAM_GRACE_SECONDS
        preload = self._list_worker_modules()
        open_workers = partial(
            open_pool, cluster, workers=workers, progress=progress, preload=preload
        )
        return open_sweep_session(self.journal, open_workers, time_limit, progress)

    def run_in_session(self, session: SweepSession) -> xr.Dataset:
        """Do the work of `run` with the journal and the workers of `session`."""
        writer = session.writer
        # Another process may have written to the run, or the user may have edited a method.
        is_current = all(tracker.is_current() for tracker in self.trackers.values())
        if not is_current or self.journal.get_size() != self._planned_journal_size:
            self._update_plan()
        self.started = True
        writer.append(b"".join(map(encode_record, self._new_records)))
        indexed_size = self.journal.get_size()

        def create_task_builder() -> TaskBuilder:
            has_grown = self.journal.get_size() > indexed_size
            index = self.journal.read_index() if has_grown else self._index
            return self._create_task_builder(index)

        executor = SweepExecutor(create_task_builder, writer, session.time_limit)
        if session.progress:
            print_reuse_summary(executor.task_builder, self._stored_index)
        try:
            if executor.task_builder.missing.any():
                session.record_provenance(build_provenance(self._grid.list_systems()))
                executor.prepare_recordings(session.pool)
                executor.diarize_segments(session.pool)
        except KeyboardInterrupt:
            finalize_results(executor.task_builder.matrix.index, self.journal, writer)
            raise
        if session.progress:
            print_untraceable_versions(self.trackers, self._stored_index)
        index = executor.task_builder.matrix.index
        return select_plan_results(finalize_results(index, self.journal, writer), index, self.plan)

    def _update_plan(self) -> None:
        """Plan the sweep against the current content of the journal."""
        self._planned_journal_size = self.journal.get_size()
        stored_index = self.journal.read_index(self._planned_journal_size)
        warn_about_damage(self.journal, stored_index)
        self._stored_index = stored_index
        self.trackers = create_trackers(self._grid.list_systems(), stored_index)
        detections, self.plan = build_sweep_plan(
            self._grid, self._datasets, self._protocol, stored_index, self.trackers
        )
        self._new_records: list[IndexRecord] = [*detections]
        for tracker in self.trackers.values():
            self._new_records += tracker.take_new_records()
        if not stored_index.is_last_plan(self.plan):
            self._new_records.append(stored_index.compact_plan(self.plan))
        self._index = extend_index(stored_index, self._new_records)

    def _create_task_builder(self, index: RunIndex) -> TaskBuilder:
        matrix = read_matrix(index, self.journal)
        return TaskBuilder(
            matrix, self.plan, self._grid.systems, self.audio_by_recording, self.trackers
        )

    def _list_worker_modules(self) -> list[str]:
        method_modules = [system.module for system in self._grid.list_systems()]
        tracer_modules = [TRACER_MODULE] if self.trackers else []
        return [
            tracked_diarization.__name__,
            preparation.__name__,
            "numba",
            *tracer_modules,
            *method_modules,
        ]

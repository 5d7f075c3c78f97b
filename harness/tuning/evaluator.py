"""Evaluation of trials with a sweep's tasks, at a cost that does not grow with the run.

A trial's results are ordinary journal records, so sweeps and searches reuse each other's. Each
batch is indexed on its own, by a plan that is never stored.
"""

import copy
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from harness.common.errors import HarnessError
from harness.common.hashing import compute_digest
from harness.common.parameter_values import Value
from harness.experiment.planning.grid import Grid
from harness.experiment.planning.plan_builder import add_inputs_key
from harness.experiment.planning.provenance import build_provenance
from harness.experiment.planning.task_builder import TaskBuilder
from harness.experiment.planning.version_tracker import describe_entry
from harness.experiment.sweep import Sweep
from harness.experiment.sweep_executor import SweepExecutor
from harness.experiment.sweep_session import SweepSession
from harness.scoring.metrics import PARTS, Metric
from harness.scoring.protocol import Protocol
from harness.store.method_history import compute_config_key
from harness.store.records import Config, Failed, IndexRecord, Outcome, Plan
from harness.store.run_index import IndexArray, RunIndex
from harness.store.schema import DONE, FAILED
from harness.store.score_matrix import ScoreMatrix
from harness.tuning.pruning import MetricTerms


class TrialBatch:
    """The results of some configurations on the tuning corpus.

    Attributes
    ----------
    plan, matrix
        The plan of the configurations, and their results so far.
    columns
        The column of each configuration in `matrix`.
    """

    def __init__(self, plan: Plan, matrix: ScoreMatrix) -> None:
        self.plan = plan
        self.matrix = matrix
        self.columns: list[int] = matrix.index.get_plan_indices(plan)[1].tolist()

    def get_terms(
        self, column: int, rows: IndexArray, metric: Metric, protocol: Protocol
    ) -> MetricTerms:
        """Return the terms of `metric` for one configuration on the segments `rows`."""
        protocol_index = self.matrix.index.protocols.index(protocol)
        parts = dict(zip(PARTS, self.matrix.parts[:, protocol_index, :, column], strict=True))
        return MetricTerms(metric.sum_numerator(parts)[rows], parts[metric.denominator][rows])

    def find_failure(self, column: int, rows: IndexArray) -> str | None:
        """Return the first error of one configuration on the segments `rows`, if it has any."""
        failed_rows = rows[self.matrix.status[rows, column] == FAILED]
        if not len(failed_rows):
            return None
        row = int(failed_rows[0])
        record = self.matrix.journal.read_result(int(self.matrix.offsets[row, column]))
        assert isinstance(record, Failed)
        return f"{self.matrix.index.segments[row].name}: {record.message}"


class TrialEvaluator:
    """Computes the results of trials that the run lacks.

    Parameters
    ----------
    grid
        One method with one configuration on the tuning corpus.
    sweep
        The sweep of `grid`, after it has run in `session`.
    session
        The journal and the workers.

    Attributes
    ----------
    stored_index
        The index of the run before the first trial.
    segment_count
        The number of segments of the tuning corpus.
    """

    def __init__(self, grid: Grid, sweep: Sweep, session: SweepSession) -> None:
        self._grid = grid
        self._sweep = sweep
        self._session = session
        self._has_computed = False
        self.stored_index = index = sweep.journal.read_index()
        self._plan = copy.replace(
            sweep.plan,
            protocols=tuple(index.protocols),
            corpus_keys=index.compact_plan(sweep.plan).corpus_keys,
        )
        self._default_matrix = matrix = self._create_matrix(self._plan)
        self.segment_count = len(matrix.index.segments)
        for sad, seconds in matrix.speech_seconds.items():
            if np.isnan(seconds).any():
                raise HarnessError(
                    f"sad={sad!r} failed on a recording, so no trial can finish: "
                    f"see `harness status {sweep.journal.directory}`"
                )
        self._offsets_by_key = self._locate_stored_results()

    def compute_inputs_key(self, choices: Sequence[Value]) -> str:
        """Hash the method's version, the segments, their references and the files in `choices`."""
        (config,) = self._plan.configs
        return compute_digest(
            compute_config_key(config, self._plan.methods[config.method]),
            [tracker.compute_inputs_key(choices) for tracker in self._sweep.trackers.values()],
            list(self._default_matrix.input_keys.values()),
            [segment.recording.score_key for segment in self._default_matrix.index.segments],
        )

    def build_config(self, parameters: Mapping[str, Value]) -> Config:
        """Build a trial's configuration. Raises `HarnessError` if the method rejects it."""
        axes = {**self._grid.axes, **{name: [value] for name, value in parameters.items()}}
        (config,) = copy.replace(self._grid, axes=axes).iter_configs()
        return add_inputs_key(config, self._sweep.trackers)

    def open_batch(self, configs: Sequence[Config]) -> TrialBatch:
        """Create the batch of `configs`, with the results that earlier commands stored."""
        plan = copy.replace(self._plan, configs=tuple(configs))
        matrix = self._create_matrix(plan)
        keys = matrix.index.config_keys
        offsets = {offset for key in keys for offset in self._offsets_by_key.get(key, ())}
        for offset in sorted(offsets):
            matrix.read_offset = offset
            matrix.read_journal(offset + 1)
        for _ in matrix.rescore_cells():
            pass  # only the matrix is updated
        matrix.read_offset = matrix.journal.get_size()
        return TrialBatch(plan, matrix)

    def compute_results(self, batch: TrialBatch, rows: IndexArray, columns: Sequence[int]) -> None:
        """Compute and store the results of `batch` in `rows` and `columns` that are not done."""
        matrix, sweep, session = batch.matrix, self._sweep, self._session
        is_requested = np.zeros(matrix.status.shape, bool)
        is_requested[np.ix_(rows, columns)] = True
        if (matrix.status[is_requested] == DONE).all():
            return
        builder = TaskBuilder(
            matrix, batch.plan, self._grid.systems, sweep.audio_by_recording, sweep.trackers
        )
        executor = SweepExecutor(lambda: builder, session.writer, session.time_limit)
        if not self._has_computed:
            self._has_computed = True
            session.record_provenance(build_provenance(self._grid.list_systems()))
            executor.prepare_recordings(session.pool)
        builder.missing &= is_requested
        executor.diarize_segments(session.pool)
        matrix.read_journal(matrix.journal.get_size())

    def validate_dependencies(self) -> None:
        """Raise `HarnessError` if a module or file that the trials used has been edited."""
        for tracker in self._sweep.trackers.values():
            if edited_keys := tracker.list_edited_keys():
                raise HarnessError(
                    f"{describe_entry(edited_keys[0])} changed during the search, so its trials do "
                    f"not describe the current {tracker.system.name}: undo the edit to resume the "
                    "search, or keep it to start a new one"
                )

    def _create_matrix(self, plan: Plan) -> ScoreMatrix:
        records: list[IndexRecord] = [*self.stored_index.detections.values(), plan]
        journal = self._sweep.journal
        return ScoreMatrix(RunIndex([], journal.get_size()).extend(records), journal)

    def _locate_stored_results(self) -> dict[str, list[int]]:
        """Return the offsets of the tuning corpus's results, by configuration key."""
        index = self.stored_index
        input_keys = set(self._default_matrix.input_keys.values())
        # Results that precede a removal or a renaming of the method are no longer its own.
        start_offset = index.search_history.edit_offsets.get(self._grid.systems[0].name, 0)
        offsets_by_key = defaultdict(list)
        for offset, record in self._sweep.journal.iter_results(start_offset, index.stop_offset):
            if isinstance(record, Outcome) and record.inputs in input_keys:
                for key in record.configs:
                    offsets_by_key[key].append(offset)
        return offsets_by_key

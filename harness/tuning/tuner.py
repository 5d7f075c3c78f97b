"""The stages of `harness tune`: the defaults, the search, the winner and its held-out test."""

import copy
import sys
import time
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from harness.analysis.query.searches import format_parameters
from harness.analysis.statistics.formatting import format_metric_heading, format_metric_value
from harness.analysis.tables.comparison_table import Comparison, compare
from harness.analysis.tables.trial_table import TrialTable, tabulate_trials
from harness.common.errors import HarnessError, HarnessWarning
from harness.common.hashing import compute_digest
from harness.common.parameter_values import Value
from harness.experiment.planning.grid import Grid
from harness.experiment.planning.tuned_methods import find_recordings_by_audio, list_audio_hashes
from harness.experiment.sweep import Sweep
from harness.experiment.sweep_session import SweepSession
from harness.registry.system import System
from harness.store.journal import encode_record
from harness.store.search_records import Search, Trial
from harness.tuning.evaluator import TrialEvaluator
from harness.tuning.method_file import get_method_file_path, save_winner
from harness.tuning.request import TuningRequest
from harness.tuning.search_loop import SearchLoop
from harness_datasets.messages import format_count, format_truncated_list

if TYPE_CHECKING:
    from distributed import Client

_PROGRESS_INTERVAL_SECONDS = 10


@dataclass(frozen=True)
class TuningResult:
    """The outcome of `harness.tune_parameters`.

    Attributes
    ----------
    name, parameters
        The winner's method name, and its values of the searched parameters.
    oracle_value
        The winner's metric on the tuning corpus, with rates as fractions. It is optimistic.
    method_file
        The winner's method file, or None if the method cannot be imported from a file.
    trials
        The trials, as `harness.tabulate_trials` returns them.
    comparison
        The winner against the defaults on `eval`, or None without `eval`.
    """

    name: str
    parameters: dict[str, Value]
    oracle_value: float
    method_file: Path | None
    trials: TrialTable
    comparison: Comparison | None

    def __repr__(self) -> str:
        return "\n\n".join(part.render() for part in (self.trials, self.comparison) if part)

    def _repr_html_(self) -> str:
        return "\n".join(part._repr_html_() for part in (self.trials, self.comparison) if part)


class Tuner:
    """A search and the run that stores it. The constructor validates, and writes nothing."""

    def __init__(self, request: TuningRequest, worker_paths: Mapping[Path, Path] | None) -> None:
        self._request = request
        self._worker_paths = worker_paths
        self._default_sweep = self._create_sweep(request.grid)
        if request.eval_grid:
            self._validate_eval_corpora(request.eval_grid)
        index = self._default_sweep.journal.read_index()
        if request.name in index.methods and request.name not in index.search_history.searches:
            raise HarnessError(
                f"the run already has a method named {request.name!r}: set another name (--name)"
            )

    @property
    def started(self) -> bool:
        """Whether `run` has begun writing, so that there is a run to resume."""
        return self._default_sweep.started

    def run(self, cluster: str | Client, *, workers: int | None, progress: bool) -> TuningResult:
        """Run all stages on one cluster. The arguments are as for `Sweep.run`."""
        request, grid = self._request, self._request.grid
        with self._default_sweep.open_session(
            cluster, workers=workers, time_limit=request.time_limit, progress=progress
        ) as session:
            self._default_sweep.run_in_session(session)
            best_trial = self._run_search(session)
            (default_config,) = self._default_sweep.plan.configs
            values = {name: default_config.parameters[name] for name in grid.axes}
            winner, method_file = save_winner(
                request.method,
                grid.systems[0],
                values | best_trial.parameters,
                get_method_file_path(request.run_directory, request.name),
                corpora=self._default_sweep.plan.corpora,
                time_limit=request.time_limit,
            )
            winner_grid = copy.replace(grid, systems=[winner], axes={})
            results = self._create_sweep(winner_grid).run_in_session(session)
            comparison = None
            if request.eval_grid:
                comparison = self._test_winner(winner, request.eval_grid, session)
        assert best_trial.value is not None
        trials = tabulate_trials(results, name=request.name)
        return TuningResult(
            request.name, best_trial.parameters, best_trial.value, method_file, trials, comparison
        )

    def _create_sweep(self, grid: Grid) -> Sweep:
        request = self._request
        return Sweep(grid, request.run_directory, request.protocol, self._worker_paths)

    def _validate_eval_corpora(self, eval_grid: Grid) -> None:
        """Reject an evaluation corpus that has a recording of the tuning corpus."""
        tuning_corpora = self._default_sweep.plan.corpora
        tuning_hashes = list_audio_hashes(tuning_corpora)
        for corpus in self._create_sweep(eval_grid).plan.corpora:
            if common_ids := find_recordings_by_audio(corpus, tuning_hashes):
                raise HarnessError(
                    f"eval (--eval) {corpus.label} has audio of the tuning corpus "
                    f"({format_truncated_list(common_ids)}): test on other recordings"
                )
            if any(corpus.label == other.label for other in tuning_corpora):
                raise HarnessError(
                    f"dataset and eval are both named {corpus.label!r}: rename the directory of "
                    "one, or list each subset in a file with its own name"
                )

    def _run_search(self, session: SweepSession) -> Trial:
        """Run the missing trials, and return the best trial."""
        evaluator = TrialEvaluator(self._request.grid, self._default_sweep, session)
        search = self._build_search(evaluator)
        if search != evaluator.stored_index.search_history.searches.get(search.name):
            session.writer.append(encode_record(search))
        loop = SearchLoop(search, self._request.options, evaluator, session.writer)
        next_report_time = 0.0
        for is_computed in loop.iter_batches():
            if session.progress and is_computed and time.monotonic() >= next_report_time:
                next_report_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
                print(_format_progress(search, loop), file=sys.stderr, flush=True)
        evaluator.validate_dependencies()
        if loop.best_trial is None:
            cause = loop.first_error or "the method rejects their values"
            raise HarnessError(f"no trial has succeeded: {cause}")
        if loop.first_error:
            trial_count = sum(trial.value is None for trial in loop.trials)
            warnings.warn(
                f"{format_count(trial_count, 'trial')} failed or had values that the method "
                f"rejects. The first error: {loop.first_error}",
                HarnessWarning,
                stacklevel=4,
            )
        return loop.best_trial

    def _build_search(self, evaluator: TrialEvaluator) -> Search:
        request, grid, options = self._request, self._request.grid, self._request.options
        choices = [choice for axis in request.axes.values() for choice in axis.choices]
        key = compute_digest(
            evaluator.compute_inputs_key(choices),
            evaluator.stored_index.search_history.edit_offsets.get(grid.systems[0].name),
            (request.axes, request.metric, request.protocol.name),
            (request.seed, options.batch_size, options.prune),
        )
        return Search(
            key=key,
            name=request.name,
            method=grid.systems[0].name,
            corpora=tuple(corpus.label for corpus in self._default_sweep.plan.corpora),
            duration=grid.durations[0],
            sad=grid.list_sads(grid.systems[0])[0],
            segment_count=evaluator.segment_count,
            metric=request.metric,
            protocol=request.protocol,
            axes=request.axes,
            seed=request.seed,
            trial_count=request.trial_count,
        )

    def _test_winner(self, winner: System, eval_grid: Grid, session: SweepSession) -> Comparison:
        """Sweep the defaults and the winner on the evaluation corpora, and compare them."""
        request = self._request
        grids = eval_grid, copy.replace(eval_grid, systems=[winner], axes={})
        results = [self._create_sweep(grid).run_in_session(session) for grid in grids]
        baseline = request.grid.systems[0].name
        return compare(results, baseline=baseline, metric=request.metric, protocol=request.protocol)


def _format_progress(search: Search, loop: SearchLoop) -> str:
    status = f"Tuning: {len(loop.trials):,} of {format_count(search.trial_count, 'trial')}"
    best_trial = loop.best_trial
    if best_trial is None or best_trial.value is None:
        return status
    heading = format_metric_heading(search.metric)
    value = format_metric_value(best_trial.value, search.metric)
    return (
        f"{status}, best {heading} {value} (oracle) at {format_parameters(best_trial.parameters)}"
    )

"""The loop of a search: propose a batch of trials, evaluate them in steps, and store them."""

import copy
import math
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from harness.common.errors import HarnessError
from harness.common.parameter_values import Value
from harness.scoring.metrics import METRICS
from harness.store.journal import JournalWriter, encode_record
from harness.store.search_records import Search, Trial
from harness.tuning.evaluator import TrialBatch, TrialEvaluator
from harness.tuning.pruning import MetricTerms, estimate_if_worse, list_step_sizes
from harness.tuning.sampler import Point, get_point, propose_points
from harness.tuning.search_space import contains_value


@dataclass(frozen=True)
class SearchOptions:
    """The size of a batch, whether to prune, and the defaults of the searched parameters."""

    batch_size: int
    prune: bool
    defaults: Mapping[str, Value]


class SearchLoop:
    """Runs the trials of one search that the run lacks.

    A batch depends only on the batches before it, so the sequence of trials is the same for any
    number of workers and after any interruption. Stored trials that failed are evaluated again,
    because the cause may have been transient.

    Attributes
    ----------
    trials
        The finished trials, in order.
    best_trial
        The first best of the complete trials.
    first_error
        The cause of the first trial that failed or was rejected since construction, or "".
    """

    def __init__(
        self,
        search: Search,
        options: SearchOptions,
        evaluator: TrialEvaluator,
        writer: JournalWriter,
    ) -> None:
        self._search = search
        self._options = options
        self._evaluator = evaluator
        self._writer = writer
        self._metric = METRICS[search.metric]
        self._stored_trials = evaluator.stored_index.search_history.trials[search.key]
        self._rows = np.random.default_rng(search.seed).permutation(search.segment_count)
        self._trial_by_point: dict[Point, Trial] = {}
        self._best_terms: MetricTerms | None = None
        self.trials: list[Trial] = []
        self.best_trial: Trial | None = None
        self.first_error = ""

    def iter_batches(self) -> Iterator[bool]:
        """Finish one batch at a time, and yield whether it was computed rather than loaded."""
        trial_count = self._search.trial_count
        for start in range(0, trial_count, self._options.batch_size):
            numbers = range(start + 1, min(start + self._options.batch_size, trial_count) + 1)
            stored_trials = map(self._stored_trials.get, numbers)
            final_trials = [trial for trial in stored_trials if trial and trial.state != "failed"]
            if len(final_trials) == len(numbers):
                self._add_trials(final_trials, {})
                yield False
            else:
                self._run_batch(numbers, final_trials)
                yield True

    def _run_batch(self, numbers: range, final_trials: list[Trial]) -> None:
        """Evaluate and store the trials `numbers`, other than the stored `final_trials`."""
        points = self._select_points(numbers)
        known_trials = ChainMap(
            {get_point(self._search, trial): trial for trial in final_trials}, self._trial_by_point
        )
        new_points = [point for point in dict.fromkeys(points) if point not in known_trials]
        new_trials, terms_by_point = self._evaluate_points(new_points)
        trials = [
            copy.replace(new_trials.get(point) or known_trials[point], number=number)
            for number, point in zip(numbers, points, strict=True)
        ]
        states = {trial.state for trial in trials}
        if "failed" in states:  # a failure that an edit caused must not be stored as a trial
            self._evaluator.validate_dependencies()
        if self.best_trial is None and "failed" in states and "complete" not in states:
            # Nothing is stored, so that the next attempt repeats these trials.
            raise HarnessError(f"no trial has succeeded. The first error: {self.first_error}")
        unstored = [trial for trial in trials if trial != self._stored_trials.get(trial.number)]
        self._writer.append(b"".join(map(encode_record, unstored)))
        self._add_trials(trials, terms_by_point)

    def _select_points(self, numbers: range) -> list[Point]:
        """Return the stored point of each trial that has one, and propose the others."""
        points = {
            number: get_point(self._search, self._stored_trials[number])
            for number in numbers
            if number in self._stored_trials
        }
        if len(points) < len(numbers):
            points = dict(zip(numbers, self._propose_points(len(numbers)), strict=True)) | points
        return list(points.values())

    def _propose_points(self, count: int) -> list[Point]:
        """Propose `count` points. The first trial has the defaults, if the axes include them."""
        search, defaults = self._search, self._options.defaults
        has_defaults = all(
            contains_value(axis, defaults[name]) for name, axis in search.axes.items()
        )
        if self.trials or not has_defaults:
            return propose_points(search, self.trials, self._trial_by_point, count)
        default_point = tuple(defaults[name] for name in search.axes)
        return [default_point, *propose_points(search, [], {default_point}, count - 1)]

    def _evaluate_points(
        self, points: list[Point]
    ) -> tuple[dict[Point, Trial], dict[Point, MetricTerms]]:
        """Return the unnumbered trial of each point, and the terms of the complete ones."""
        trials: dict[Point, Trial] = {}
        configs = {}
        for point in points:
            parameters = dict(zip(self._search.axes, point, strict=True))
            trials[point] = Trial(self._search.key, 0, parameters, "rejected")
            try:
                configs[point] = self._evaluator.build_config(parameters)
            except HarnessError as error:
                self.first_error = self.first_error or str(error)
        if not configs:
            return trials, {}

        best_terms = self._load_best_terms() if self._options.prune else None
        segment_count = self._search.segment_count
        batch = self._evaluator.open_batch(list(configs.values()))
        active_columns = dict(zip(configs, batch.columns, strict=True))
        terms_by_point = {}
        for size in list_step_sizes(segment_count) if best_terms else [segment_count]:
            self._evaluator.compute_results(batch, self._rows[:size], [*active_columns.values()])
            for point, column in list(active_columns.items()):
                trial = copy.replace(trials[point], segment_count=size)
                if finished_trial := self._finish_trial(trial, batch, column, best_terms):
                    trials[point] = finished_trial
                    terms_by_point[point] = self._get_terms(batch, column, size)
                    del active_columns[point]
            if not active_columns:
                break
        return trials, terms_by_point

    def _finish_trial(
        self, trial: Trial, batch: TrialBatch, column: int, best_terms: MetricTerms | None
    ) -> Trial | None:
        """Return `trial` with its final state and value, or None if it needs more segments."""
        if message := batch.find_failure(column, self._rows[: trial.segment_count]):
            self.first_error = self.first_error or message
            return copy.replace(trial, state="failed")
        terms = self._get_terms(batch, column, trial.segment_count)
        if trial.segment_count < self._search.segment_count:
            assert best_terms is not None
            estimate = estimate_if_worse(
                terms, best_terms, higher_is_better=self._metric.higher_is_better
            )
            return None if estimate is None else copy.replace(trial, state="pruned", value=estimate)
        if math.isnan(value := terms.pool_value()):
            self.first_error = self.first_error or f"{self._search.metric} has nothing to score"
            return copy.replace(trial, state="failed")
        return copy.replace(trial, state="complete", value=value)

    def _load_best_terms(self) -> MetricTerms | None:
        """Return the terms of the best trial, which a resumed search reads from the journal."""
        if self._best_terms is None and self.best_trial is not None:
            config = self._evaluator.build_config(self.best_trial.parameters)
            batch = self._evaluator.open_batch([config])
            self._evaluator.compute_results(batch, self._rows, batch.columns)
            self._best_terms = self._get_terms(batch, batch.columns[0], len(self._rows))
        return self._best_terms

    def _get_terms(self, batch: TrialBatch, column: int, size: int) -> MetricTerms:
        return batch.get_terms(column, self._rows[:size], self._metric, self._search.protocol)

    def _add_trials(self, trials: list[Trial], terms_by_point: dict[Point, MetricTerms]) -> None:
        get_cost = self._search.get_cost
        for trial in trials:
            point = get_point(self._search, trial)
            self.trials.append(trial)
            self._trial_by_point.setdefault(point, trial)
            if trial.state == "complete" and (
                self.best_trial is None or get_cost(trial) < get_cost(self.best_trial)
            ):
                self.best_trial = trial
                self._best_terms = terms_by_point.get(point)

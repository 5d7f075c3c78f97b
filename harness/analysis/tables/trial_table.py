"""`harness trials`: the best trials, the progress and each parameter's effect in a search."""

import math
import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xarray as xr

from harness.analysis.query.loading import RunSources, load_results
from harness.analysis.query.searches import format_parameters, format_tuning_corpora, list_searches
from harness.analysis.statistics.formatting import format_metric_heading, format_metric_value
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import format_value
from harness.common.table_display import TabularResult
from harness.common.table_formats import Record, TextTable
from harness.store.search_records import Search, SearchAxis, Trial
from harness.store.searches import SearchResult
from harness_datasets.messages import format_count

BEST_TRIAL_COUNT = 5
MAX_INTERVAL_COUNT = 4
_FIRST_CHECKPOINT = 8


@dataclass(frozen=True, repr=False)
class TrialTable(TabularResult):
    """The searches of one or more runs, as returned by `harness.tabulate_trials`.

    Attributes
    ----------
    searches
        Each search with its trials.
    corpus_names
        The tuning corpora of each search, as titles show them.
    """

    searches: list[SearchResult]
    corpus_names: list[str]

    def build_text_tables(self) -> list[TextTable]:
        """Build, for each search, the tables of best trials, of progress and of effects."""
        tables = []
        for result, corpus_names in zip(self.searches, self.corpus_names, strict=True):
            tables.append(_build_best_trials_table(result, corpus_names))
            if result.find_best_trial():
                tables += [_build_progress_table(result), _build_effects_table(result)]
        return tables

    def records(self) -> list[Record]:
        """Return one record for each trial, with rates as fractions."""
        return [
            {
                "name": result.search.name,
                "method": result.search.method,
                "dataset": ",".join(result.search.corpora),
                "duration": result.search.duration or "full",
                "sad": result.search.sad,
                "protocol": result.search.protocol.name,
                "oracle": True,
                "trial": trial.number,
                "status": trial.state,
                "segments": trial.segment_count,
                result.search.metric: trial.value,
            }
            | {f"parameter_{name}": value for name, value in trial.parameters.items()}
            for result in self.searches
            for trial in result.trials
        ]


def tabulate_trials(runs: RunSources, *, name: str | None = None) -> TrialTable:
    """Tabulate the searches that `harness.tune_parameters` stored, finished or not.

    Parameters
    ----------
    runs
        One or more run directories or results datasets.
    name
        The name of a search's winner. Default: all searches.

    Returns
    -------
    TrialTable
        An object with `render(format)` and `records()`.
    """
    results = load_results(runs)
    searches = list_searches(results)
    if not searches:
        raise HarnessError("runs contain no search: pass the run directory (--out) of harness tune")
    names = [result.search.name for result in searches]
    if name is not None and name not in names:
        raise make_unknown_name_error("search", name, names)
    return build_trial_table(
        results, [item for item in searches if name in (None, item.search.name)]
    )


def build_trial_table(results: xr.Dataset, searches: list[SearchResult]) -> TrialTable:
    """Build the table of `searches`, which belong to `results`."""
    return TrialTable(searches, [format_tuning_corpora(results, item.search) for item in searches])


def _format_best_value(search: Search, trials: Sequence[Trial]) -> str:
    best_trial = SearchResult(search, list(trials)).find_best_trial()
    if best_trial is None or best_trial.value is None:
        return ""
    return format_metric_value(best_trial.value, search.metric)


def _build_best_trials_table(result: SearchResult, corpus_names: str) -> TextTable:
    search = result.search
    distinct_trials: dict[str, Trial] = {}
    for trial in sorted(result.list_complete_trials(), key=search.get_cost):
        distinct_trials.setdefault(format_parameters(trial.parameters), trial)
    rows = [
        [
            str(trial.number),
            *(format_value(trial.parameters[name]) for name in search.axes),
            _format_best_value(search, [trial]),
        ]
        for trial in list(distinct_trials.values())[:BEST_TRIAL_COUNT]
    ]
    summary = format_count(search.trial_count, "trial")
    if len(result.trials) < search.trial_count:
        summary = f"Unfinished: {len(result.trials):,} of {summary}"
    summary += f" with seed {search.seed} on {format_count(search.segment_count, 'segment')}"
    if state_counts := Counter(trial.state for trial in result.trials):
        summary += ": " + ", ".join(f"{count:,} {state}" for state, count in state_counts.items())
    notes = [
        f"Protocol: {search.protocol}. Speech regions: {search.sad}.",
        f"{summary}.",
        "These values are oracles: the parameters were selected with this corpus's reference.",
    ]
    cut = f"segments of {search.duration:g} s" if search.duration else "full recordings"
    header = ["trial", *search.axes, f"{format_metric_heading(search.metric)} (oracle)"]
    return TextTable(
        f"Best trials of {search.method} on {corpus_names}, {cut}", [header], rows, notes
    )


def _build_progress_table(result: SearchResult) -> TextTable:
    """Show the best value after a doubling number of trials."""
    search, trials = result.search, result.trials
    doubling_counts = [_FIRST_CHECKPOINT << step for step in range(len(trials).bit_length())]
    counts = sorted({1, len(trials), *(count for count in doubling_counts if count < len(trials))})
    header = ["trials", *(f"{count:,}" for count in counts)]
    row = [
        f"best {format_metric_heading(search.metric)}",
        *(_format_best_value(search, trials[:count]) for count in counts),
    ]
    return TextTable("Progress (oracle)", [header], [row])


def _build_effects_table(result: SearchResult) -> TextTable:
    search = result.search
    scored_trials = [trial for trial in result.trials if trial.value is not None]
    rows = []
    for name, axis in search.axes.items():
        for label, trials in _group_trials(name, axis, scored_trials).items():
            values = [trial.value for trial in trials if trial.value is not None]
            median = format_metric_value(statistics.median(values), search.metric) if values else ""
            rows.append(
                [name, label, f"{len(trials):,}", _format_best_value(search, trials), median]
            )
    notes = []
    if any(trial.state == "pruned" for trial in scored_trials):
        notes.append("A median includes estimates for pruned trials; a best value does not.")
    return TextTable(
        f"Effect of each parameter on {format_metric_heading(search.metric)} (oracle)",
        [["parameter", "values", "trials", "best", "median"]],
        rows,
        notes,
        label_column_count=2,
    )


def _group_trials(name: str, axis: SearchAxis, trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    """Group `trials` by choice, or by equal parts of the range, of the parameter `name`."""
    if axis.choices:
        return {
            format_value(choice): [trial for trial in trials if trial.parameters[name] == choice]
            for choice in axis.choices
        }
    divide_range = np.geomspace if axis.is_logarithmic else np.linspace
    if isinstance(axis.low, int):
        edges = divide_range(axis.low, axis.high + 1, MAX_INTERVAL_COUNT + 1).round().astype(int)
        edges = np.unique(edges)
        labels = [
            f"{low} to {end - 1}" if end - low > 1 else f"{low}"
            for low, end in pairwise(edges.tolist())
        ]
    else:
        edges = divide_range(axis.low, axis.high, MAX_INTERVAL_COUNT + 1)
        decimals = 2 - math.floor(math.log10(np.diff(edges).min()))
        edges = edges.round(decimals) + 0.0
        labels = [f"{format_value(low)} to {format_value(high)}" for low, high in pairwise(edges)]
    groups: dict[str, list[Trial]] = {label: [] for label in labels}
    values = np.array([trial.parameters[name] for trial in trials], float)
    for trial, index in zip(trials, np.searchsorted(edges[1:-1], values, "right"), strict=True):
        groups[labels[index]].append(trial)
    return groups

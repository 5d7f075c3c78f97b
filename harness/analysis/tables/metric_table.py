"""`harness table`: pooled metrics, with any axes as rows and columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.query.aggregation import get_metric
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    DETAIL_AXES,
    FloatArray,
    factorize_coordinates,
    format_config_labels,
    get_attribute_names,
    rank_coordinate,
)
from harness.analysis.query.filters import Names, Where, combine_filters
from harness.analysis.query.footnotes import format_title_suffix
from harness.analysis.query.loading import RunSources
from harness.analysis.query.pipeline import query_results
from harness.analysis.query.searches import select_searches
from harness.analysis.statistics.estimates import (
    CellIndices,
    build_records,
    compute_estimates,
    describe_intervals,
    get_planned_cells,
)
from harness.analysis.statistics.formatting import format_metric_heading
from harness.analysis.tables.axis_assignment import assign_axes, can_fit_intervals, validate_axes
from harness.analysis.tables.pivot import build_pivot_table
from harness.analysis.tables.trial_table import TrialTable, build_trial_table
from harness.common.errors import HarnessError
from harness.common.parameter_values import Values, parse_names
from harness.common.table_display import TabularResult, apply_display_names
from harness.common.table_formats import HintedNote, Record, TextTable
from harness.scoring.bins import BinEdges
from harness.scoring.diagnostic_metrics import METRIC_SETS, expand_metric_sets
from harness.scoring.protocol import Protocol, resolve_protocol
from harness.scoring.time_breakdowns import TIME_AXES

ITERATION_METRICS = ("der", "purity", "coverage", "speakers_found")


@dataclass(frozen=True, repr=False)
class Table(TabularResult):
    """Pooled metrics and their layout, as returned by `harness.table`.

    Attributes
    ----------
    figures : xarray.Dataset
        Metrics (rates as fractions), interval limits and counts, of shape (block, config).
    cells
        The block and configuration indices of the cells to show.
    metrics, rows, columns
        The metrics to show, and the axes of the rows and of the columns.
    intervals
        Whether the text formats show confidence intervals.
    title, notes
        The text above and below the table.
    trials
        The searches on the corpora shown, which the text formats print after the table.
    display_names
        The text that the text formats print instead of each name.
    """

    figures: xr.Dataset
    cells: CellIndices
    metrics: list[str]
    rows: list[str]
    columns: list[str]
    intervals: bool
    title: str
    notes: list[str]
    trials: TrialTable
    display_names: Mapping[str, str] = field(default_factory=dict)

    def build_text_tables(self) -> list[TextTable]:
        """Build the table for the text, Markdown, LaTeX and HTML formats."""
        hidden_variables = [] if self.intervals else [f"{metric}_low" for metric in self.metrics]
        estimates = self.figures.drop_vars(hidden_variables, errors="ignore")
        text_table = build_pivot_table(estimates, self.cells, self.metrics, self.rows, self.columns)
        text_table = replace(text_table, title=self.title, notes=self.notes)
        text_tables = [text_table, *self.trials.build_text_tables()]
        return apply_display_names(text_tables, self.display_names)

    def records(self) -> list[Record]:
        """Return one record for each cell, with rates as fractions."""
        return build_records(self.figures, self.cells)


def table(
    runs: RunSources,
    *,
    metric: Names = (),
    protocol: str | Protocol | None = None,
    collar: float | None = None,
    skip_overlap: bool | None = None,
    scorer: str | None = None,
    reference: Path | None = None,
    rows: Names = (),
    columns: Names = (),
    bins: BinEdges = (),
    method: Names | None = None,
    dataset: Names | None = None,
    durations: Values = None,
    where: Where = (),
    pool: Names = (),
    best: Names = (),
    best_per: str = "dataset",
    tune_on: str | None = None,
    iterations: bool = False,
    worst: int | None = None,
    intervals: bool | None = None,
    ignore_groups: bool = False,
    seed: int = 0,
    display_name: Mapping[str, str] | None = None,
) -> Table:
    """Tabulate metrics, pooled over the segments that every selected method finished.

    Parameters
    ----------
    runs
        One or more run directories or results datasets.
    metric
        One or more metrics, by default DER. The first one defines best and worst. "attribution",
        "detection" and "clustering" are sets of metrics.
    protocol
        The scoring protocol, by default that of the runs. Hypotheses are scored again if needed.
    collar, skip_overlap, scorer
        Override the protocol's collar in seconds, its treatment of overlap, and its scorer.
    reference
        A reference to score the stored hypotheses against, instead of the runs' own.
    rows, columns
        The axes of the rows and of the columns, which may be attributes of the recordings. The
        corpus, the duration and the method are added if they vary. "speakers_present",
        "overlap_ratio", "protocol", "turn_length" and "change_distance" are derived on request.
    bins
        The bin edges of numeric axes, such as `{"snr": [0, 10, 20]}` or `"snr=0,10,20"`.
    method, dataset, durations
        The methods, corpora and durations to keep. Default: all.
    where
        Filters on any axis, such as `{"k": [4, 8]}` or `["recording=EN*", "theta=0.6:0.7"]`.
    pool
        Corpora to pool: `"all"`, or a list such as `["rt06,rt07"]`.
    best
        Parameters, or `"all"`, whose best values are selected. Without `tune_on`, this is an
        oracle. "method" adds an oracle that selects among all methods.
    best_per : {"dataset", "recording", "segment"}
        The unit that gets its own oracle selection.
    tune_on
        The corpus on which parameter values are selected. The other corpora are reported.
    iterations
        Whether to treat each iteration of a clustering as a configuration.
    worst
        If set, show this many of the worst recordings of each corpus and duration.
    intervals
        Whether to show 95 % confidence intervals. By default they are shown if they fit.
    ignore_groups
        Whether to resample single recordings, even those that share speakers.
    seed
        The seed of the bootstrap.
    display_name
        The text to print for methods, corpora, axes or values, such as `{"vbx": "VBx"}`.

    Returns
    -------
    Table
        An object with `render(format)`, `records()`, `to_pandas()` and the dataset `figures`.
    """
    rows, columns, best_axes = parse_names(rows), parse_names(columns), parse_names(best)
    iterations = iterations or "iteration" in (*rows, *columns, *best_axes)
    metric_names = parse_names(metric) or list(ITERATION_METRICS if iterations else ["der"])
    metrics = expand_metric_sets(metric_names)
    headings = [format_metric_heading(name) for name in metrics]
    if worst is not None and worst < 1:
        raise HarnessError(f"worst (--worst) must be 1 or more recordings, got {worst}")
    query = query_results(
        runs,
        metric=metrics[0],
        protocol=resolve_protocol(protocol, collar, skip_overlap, scorer),
        reference=reference,
        where=combine_filters(where, method=method, dataset=dataset, duration=durations),
        pool=pool,
        best=best,
        best_per=best_per,
        tune_on=tune_on,
        iterations=iterations,
        ignore_groups=ignore_groups,
        further_metrics=metrics[1:],
        axes=[*rows, *columns],
        bins=bins,
    )
    if METRIC_SETS.keys() & metric_names and "metric" not in (*rows, *columns):
        rows.append("metric")
    if worst and "recording" not in (*rows, *columns):
        rows.append("recording")
    if iterations and not best_axes and "iteration" not in (*rows, *columns):
        rows.append("iteration")

    validate_axes(rows, columns)
    attributes = [axis for axis in get_attribute_names(query.results) if axis in (*rows, *columns)]
    detail_axes = [axis for axis in DETAIL_AXES if axis in (*rows, *columns)]
    has_intervals = intervals is not False and not detail_axes
    interval_metrics = metrics if has_intervals else []
    estimates = compute_estimates(
        query.results, [*BLOCK_AXES, *attributes, *detail_axes], interval_metrics, seed
    )
    cells = get_planned_cells(estimates)
    rows, columns = assign_axes(estimates, metrics, rows, columns)
    show_intervals = has_intervals and (
        intervals or can_fit_intervals(estimates, metrics, rows, columns)
    )

    footnotes = list(query.footnotes)
    if show_intervals:
        footnotes.append(describe_intervals(estimates))
    elif has_intervals:
        footnotes.append(HintedNote("Pass --intervals to show confidence intervals."))
    elif intervals:
        footnotes.append(
            f"No intervals: with {detail_axes[-1]} as an axis, each value is from one resampling "
            "unit, and an interval needs two or more."
        )
    if worst:
        cells = _select_worst_recordings(estimates, cells, metrics[0], worst)
        footnotes.append(
            f"Recordings are sorted by the mean {headings[0]} of the methods shown, worst first."
        )
    title_names = [
        f"{name.capitalize()} metrics" if name in METRIC_SETS else format_metric_heading(name)
        for name in metric_names
    ]
    title = _format_title(query.results, title_names, [*rows, *columns])
    trials = build_trial_table(query.results, select_searches(query.results))
    return Table(
        estimates,
        cells,
        metrics,
        rows,
        columns,
        intervals=show_intervals,
        title=title,
        notes=footnotes,
        trials=trials,
        display_names=display_name or {},
    )


def rank_worst_blocks(estimates: xr.Dataset, metric: str) -> FloatArray:
    """Rank the blocks of each corpus and duration from 1, by the methods' mean, worst first."""
    mean_values = pd.DataFrame(estimates[metric].to_numpy()).mean(axis=1)
    ranking_codes, _ = factorize_coordinates(estimates, "block", _list_ranking_axes(estimates))
    ranks = mean_values.groupby(ranking_codes).rank(
        method="first", ascending=get_metric(metric).higher_is_better, na_option="bottom"
    )
    return np.asarray(ranks, float)


def _list_ranking_axes(estimates: xr.Dataset) -> list[str]:
    """List the axes whose values each have their own ranking of the recordings.

    A recording occurs once for each value of `protocol` or of a time axis.
    """
    attributes = get_attribute_names(estimates)
    return [*BLOCK_AXES, *(axis for axis in ("protocol", *TIME_AXES) if axis in attributes)]


def _select_worst_recordings(
    estimates: xr.Dataset, cells: CellIndices, metric: str, max_recordings: int
) -> CellIndices:
    """Select the cells of the worst recordings of each corpus and duration, worst first."""
    blocks, configs = cells
    cell_ranks = rank_worst_blocks(estimates, metric)[blocks]
    axes = _list_ranking_axes(estimates)
    block_sort_keys = [rank_coordinate(estimates, axis)[blocks] for axis in reversed(axes)]
    order = np.lexsort([cell_ranks, *block_sort_keys])
    order = order[cell_ranks[order] <= max_recordings]
    return blocks[order], configs[order]


def _format_title(results: xr.Dataset, metric_headings: list[str], table_axes: list[str]) -> str:
    """Name the metrics and the axes that are constant, and so have no row or column."""
    title = ", ".join(metric_headings)
    if "method" not in table_axes:
        title += f" of {format_config_labels(results, exclude_axes=table_axes)[0]}"
    return f"{title} {format_title_suffix(results)}"

"""The query shared by tables, comparisons and plots: load, filter, pool and select parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from harness.analysis.query.aggregation import get_metric
from harness.analysis.query.breakdowns import BreakdownQuery
from harness.analysis.query.coordinates import (
    argsort_by_axes,
    format_coordinate,
    format_corpus_labels,
    get_attribute_names,
    get_config_axes,
    get_segment_axes,
)
from harness.analysis.query.corpus_pooling import pool_corpora
from harness.analysis.query.cubes import expand_iterations
from harness.analysis.query.filters import (
    Filter,
    Names,
    Where,
    list_requested_methods,
    parse_filters,
    select_results,
)
from harness.analysis.query.footnotes import (
    describe_coverage,
    describe_dropped_audio,
    describe_missing_wall_times,
    describe_scoring_setup,
    describe_unfinished,
    format_corpus_names,
)
from harness.analysis.query.loading import RunSources, load_results
from harness.analysis.query.method_selection import add_best_method
from harness.analysis.query.parameter_selection import (
    describe_unreported_winners,
    have_common_recordings,
    select_best_parameters,
    select_tuned_parameters,
)
from harness.analysis.query.protocol_rankings import describe_ranking_changes
from harness.analysis.query.searches import describe_winners
from harness.common.errors import HarnessError
from harness.common.parameter_values import parse_names
from harness.common.table_formats import HintedNote, get_paper_text
from harness.scoring.bins import BinEdges
from harness.scoring.protocol import Protocol


@dataclass(frozen=True)
class QueryResult:
    """The selected results, with configurations in display order, and their footnotes."""

    results: xr.Dataset
    footnotes: list[str]


def query_results(
    runs: RunSources,
    *,
    metric: str = "der",
    protocol: str | Protocol | None = None,
    reference: Path | None = None,
    where: Where = (),
    pool: Names = (),
    best: Names = (),
    best_per: str = "dataset",
    tune_on: str | None = None,
    iterations: bool = False,
    ignore_groups: bool = False,
    baseline: str | None = None,
    further_metrics: Sequence[str] = (),
    axes: Sequence[str] = (),
    bins: BinEdges = (),
) -> QueryResult:
    """Load runs, filter them, pool corpora and select parameter values.

    Parameters
    ----------
    runs, protocol, reference, where, pool, best, best_per, tune_on, iterations, ignore_groups
        As for `harness.table`.
    metric
        The metric that `best` and `tune_on` optimize.
    baseline
        As for `harness.compare`. It is loaded even if it is an earlier version of a method.
    further_metrics
        Other metrics whose parts the results must have.
    axes, bins
        The axes of the rows and columns, and their bins. Derived axes are added to the results.
        With `protocol` or a time axis, a segment occurs once for each value of that axis.

    Returns
    -------
    QueryResult
        Results of shape (segment, config), and the footnotes to print with them.
    """
    metric_title = get_metric(metric).title
    filters, best_axes = parse_filters(where), parse_names(best)
    if best_per != "dataset" and (tune_on or not best_axes):
        raise HarnessError(
            f"best_per={best_per!r} (--best-per) requires best (--best AXES) "
            "and excludes tune_on (--tune-on)"
        )
    methods = list_requested_methods(where, baseline)
    breakdown = BreakdownQuery(
        [metric, *further_metrics],
        axes,
        [item.axis for item in filters],
        bins=bins,
        reference=reference,
        iterations=iterations,
    )
    all_results = load_results(
        runs,
        protocol=protocol,
        reference=reference,
        methods=methods,
        extend_run=breakdown.inputs.register_run,
    )
    all_results = breakdown.add_reference_axes(all_results)
    if ignore_groups:
        all_results = all_results.assign_coords(group=all_results["recording"].variable)
    if iterations:
        all_results = expand_iterations(all_results)
    all_results = all_results.drop_dims(["traced", "part"], errors="ignore")

    tuning_results = None
    if tune_on is not None:
        all_results = breakdown.add_ranking_parts(all_results)
        tuning_results = _select_tuning_results(all_results, filters, tune_on)
        filters = _exclude_tuning_corpus(all_results, tuning_results, filters, tune_on)
    results = select_results(all_results, filters)
    footnotes = describe_unfinished(results) + describe_dropped_audio(results)
    attributes = get_attribute_names(results)
    if attribute_filters := [str(item) for item in filters if item.axis in attributes]:
        footnotes.append(f"Only recordings with {' and '.join(attribute_filters)}.")
    if tuning_results is not None:
        results, tuning_footnotes = _tune_parameters(
            all_results, results, tuning_results, best_axes or ["all"], metric
        )
        footnotes += tuning_footnotes
    results = pool_corpora(results, pool)
    if best_axes and tune_on is None:
        results = breakdown.add_ranking_parts(results)
        if parameters := [axis for axis in best_axes if axis != "method"]:
            results = select_best_parameters(results, parameters, metric, best_per)
        footnotes.append(
            f"Best: selected by {metric_title} on the reported data, per {best_per} and duration."
        )
    results = _sort_configs(results)
    footnotes += describe_winners(results)
    if "speed" in (metric, *further_metrics):
        footnotes += describe_missing_wall_times(results)
    protocols = breakdown.inputs.protocols
    if "protocol" not in axes:
        footnotes += describe_ranking_changes(results, metric, protocols)
    if "method" in best_axes:
        results = add_best_method(results, metric, best_per)
    setup_footnotes = describe_scoring_setup(results, protocols if "protocol" in axes else ())
    footnotes = setup_footnotes + describe_coverage(results) + footnotes + breakdown.describe_axes()
    return QueryResult(breakdown.expand_axes(results), footnotes)


def _select_tuning_results(results: xr.Dataset, filters: list[Filter], tune_on: str) -> xr.Dataset:
    """Select the tuning corpus. Only filters on the duration and on configurations apply to it."""
    shared_filters = [
        axis_filter
        for axis_filter in filters
        if axis_filter.axis == "duration" or axis_filter.axis not in get_segment_axes(results)
    ]
    return select_results(results, [*shared_filters, Filter("dataset", "=", (tune_on,))])


def _exclude_tuning_corpus(
    all_results: xr.Dataset, tuning_results: xr.Dataset, filters: list[Filter], tune_on: str
) -> list[Filter]:
    """Add a filter that excludes the tuning corpus, unless `filters` names the corpora."""
    if any((axis_filter.axis, axis_filter.relation) == ("dataset", "=") for axis_filter in filters):
        return filters
    tuning_corpora = set(format_coordinate(tuning_results, "dataset"))
    if set(format_coordinate(all_results, "dataset")) == tuning_corpora:
        tuning_corpora = set(format_corpus_labels(tuning_results))  # leaves its other subsets
    if set(format_corpus_labels(all_results)) == tuning_corpora:
        raise HarnessError(
            f"no corpus is left to report on with tune_on={tune_on!r}: add a run on another "
            "corpus, or use best='all' (--best all) for the oracle result"
        )
    return [*filters, Filter("dataset", "!=", tuple(tuning_corpora))]


def _tune_parameters(
    all_results: xr.Dataset,
    reported_results: xr.Dataset,
    tuning_results: xr.Dataset,
    axes: list[str],
    metric: str,
) -> tuple[xr.Dataset, list[str]]:
    """Return the reported results with tuned parameters, and the footnotes on the tuning."""
    configs = np.union1d(reported_results["config"], tuning_results["config"])
    reported_results = all_results.sel(segment=reported_results["segment"], config=configs)
    tuning_results = all_results.sel(segment=tuning_results["segment"], config=configs)
    corpus_names = ", ".join(format_corpus_names(tuning_results))
    footnotes = [f"Tuned by {get_metric(metric).title} on {corpus_names}, for each duration."]
    if have_common_recordings(reported_results, tuning_results):
        footnotes.append("The tuning corpus contains some of the reported recordings.")
    footnotes += [
        HintedNote(f"In tuning: {footnote}", f"In tuning: {get_paper_text(footnote)}")
        for footnote in describe_unfinished(tuning_results)
    ]
    footnotes += describe_unreported_winners(reported_results, tuning_results, axes, metric)
    return select_tuned_parameters(reported_results, tuning_results, axes, metric), footnotes


def _sort_configs(results: xr.Dataset) -> xr.Dataset:
    order = argsort_by_axes(results, get_config_axes(results))
    # Indexing copies every variable, so skip it when the order is already correct.
    return results.isel(config=order) if (np.diff(order) < 0).any() else results

"""The ranking section: the best methods, their paired differences and all their metrics."""

import copy
import itertools
from collections.abc import Sequence

import numpy as np
import xarray as xr

from harness.analysis.query import coordinates
from harness.analysis.query.aggregation import convert_to_costs, get_metric, sum_terms_by_group
from harness.analysis.query.coordinates import BLOCK_AXES, format_coordinate
from harness.analysis.statistics.estimates import compute_estimates, describe_intervals
from harness.analysis.statistics.formatting import (
    format_interval,
    format_metric_heading,
    format_metric_value,
)
from harness.analysis.statistics.resampling import compute_bootstrap_interval
from harness.analysis.tables.comparison_table import compare
from harness.analysis.tables.metric_table import table
from harness.common.table_formats import TextTable
from harness.reporting.html_page import Section
from harness.reporting.sections.subsets import DeferredPlot, build_plot_section

_ALL_METRICS = (
    "der,miss_rate,false_alarm_rate,speaker_error,jer,purity,coverage,speaker_count_error"
)


def build_ranking_section(
    results: xr.Dataset, metric: str, baseline: str | None, plots: Sequence[DeferredPlot]
) -> Section | None:
    """Build the section around the ranking `plots`, or return None if there are none."""
    section = build_plot_section(
        "Ranking",
        "Overlapping confidence intervals do not imply that two methods are equal: "
        "see their paired difference.",
        plots,
        max_plots=4,
    )
    if section is None:
        return None
    all_metrics = table(
        results, metric=_ALL_METRICS, rows="method", columns="metric", intervals=False
    )
    collapsed_tables = [
        copy.replace(all_metrics.build_text_tables()[0], title="All metrics by configuration")
    ]
    if results.sizes["config"] > 1:
        collapsed_tables += compare(results, baseline=baseline, metric=metric).build_text_tables()
    summary_table = _build_best_methods_table(results, metric)
    return copy.replace(
        section,
        summary_tables=[summary_table] if summary_table.rows else [],
        collapsed_tables=collapsed_tables,
    )


def _build_best_methods_table(results: xr.Dataset, metric: str) -> TextTable:
    """Compare, in each block, the best non-oracle configuration with the best of another method.

    Configurations that were given reference speech are ranked apart from the others.
    """
    estimates = compute_estimates(results, interval_metrics=[metric])
    values, low, high = (estimates[metric + suffix].to_numpy() for suffix in ("", "_low", "_high"))
    costs = np.where(coordinates.get_oracle_mask(results), np.inf, convert_to_costs(values, metric))
    labels = coordinates.format_config_labels(results)
    methods = format_coordinate(results, "method")
    has_reference_speech = coordinates.get_reference_speech_mask(results)
    terms_by_block = sum_terms_by_group(results, metric)
    corpora = coordinates.format_corpus_labels(estimates)
    durations = format_coordinate(estimates, "duration")
    blocks = coordinates.argsort_by_axes(estimates, BLOCK_AXES)
    rows = []
    for block, is_reference in itertools.product(blocks, np.unique(has_reference_speech)):
        is_comparable = has_reference_speech == is_reference
        best = np.where(is_comparable, costs[block], np.inf).argmin()
        is_candidate = is_comparable & (methods != methods[best])
        other_method_costs = np.where(is_candidate, costs[block], np.inf)
        second = other_method_costs.argmin()
        if np.isinf(other_method_costs[second]):
            continue
        numerators, denominators = terms_by_block[block]
        difference_low, difference_high = compute_bootstrap_interval(
            numerators[:, [best, second]],
            denominators[:, [best, second]],
            baseline=0,
            is_fraction=get_metric(metric).percent,
        )[:, 1]
        rows.append(
            [
                corpora[block],
                coordinates.format_axis_value("duration", durations[block]),
                labels[best],
                format_metric_value(values[block, best], metric),
                format_interval(low[block, best], high[block, best], metric),
                labels[second],
                format_metric_value(values[block, second] - values[block, best], metric, "+"),
                format_interval(difference_low, difference_high, metric, "+"),
            ]
        )
    header = [
        *("corpus", "duration", "best", format_metric_heading(metric), "interval"),
        *("next method", "next − best", "paired interval"),
    ]
    notes = [
        describe_intervals(estimates),
        "Oracles are excluded. The best of many configurations has an optimistic selection bias: "
        "for an unbiased estimate, tune on another corpus with harness table --tune-on.",
    ]
    return TextTable("Best methods", [header], rows, notes, label_column_count=3)

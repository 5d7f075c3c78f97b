"""The section that divides the error of each method by cause and by property of the audio."""

from dataclasses import replace

import numpy as np
import xarray as xr

from harness.analysis.query import coordinates
from harness.analysis.query.breakdown_inputs import BreakdownInputs
from harness.analysis.query.breakdowns import BreakdownQuery
from harness.analysis.query.coordinates import BLOCK_AXES, format_coordinate
from harness.analysis.query.corpus_pooling import pool_corpora
from harness.analysis.query.filters import Names
from harness.analysis.query.loading import (
    RunSources,
    find_run_directories,
    list_sources,
)
from harness.analysis.statistics.estimates import (
    compute_estimates,
    describe_intervals,
    get_planned_cells,
)
from harness.analysis.statistics.formatting import format_metric_heading
from harness.analysis.tables.pivot import build_pivot_table
from harness.common.table_formats import TextTable, format_axis_title
from harness.reporting.html_page import Section
from harness.reporting.sections.subsets import (
    CORPUS_AXES,
    find_leading_configs,
    select_configs,
    split_results,
)
from harness.scoring.diagnostic_metrics import METRIC_SETS
from harness.scoring.metrics import DER_METRICS
from harness.scoring.time_breakdowns import TIME_AXES

_MAX_CORPORA = 4
_MAX_METHODS = 6
_MAX_AXIS_VALUES = 20
_MAX_RESCORED_RESULTS = 1500  # for each corpus; their hypotheses are read and scored again


def build_breakdowns_section(
    runs: RunSources, results: xr.Dataset, inputs: BreakdownInputs, metric: str, pool: Names
) -> Section | None:
    """Build the tables of each corpus at its longest duration, or return None without any.

    `results` are those of `runs`, which are registered in `inputs` with all stored parts.
    """
    has_turns = len(find_run_directories(runs)) == len(list_sources(runs))
    results = results.drop_dims(["traced", "part"], errors="ignore")
    corpora = split_results(pool_corpora(results, pool), metric, CORPUS_AXES)
    open_tables: list[TextTable] = []
    collapsed_tables: list[TextTable] = []
    for corpus in corpora[:_MAX_CORPORA]:
        block = split_results(corpus.results, metric)[-1].results
        block = _select_leading_configs(block, metric)
        can_rescore = has_turns and block["status"].size <= _MAX_RESCORED_RESULTS
        axes = ["speakers_present", *coordinates.get_attribute_names(block), "protocol"]
        if can_rescore:
            open_tables.append(_build_table(block, inputs, list(METRIC_SETS["attribution"]), None))
            axes += ["overlap_ratio", *(TIME_AXES if metric in DER_METRICS else ())]
        for axis in dict.fromkeys(axes):
            if axis in block.coords and block[axis].dims == ("config",):
                continue  # a parameter hides the derived axis
            table = _build_table(block, inputs, [metric], axis)
            if 1 < len({row[0] for row in table.rows if row[0]}) <= _MAX_AXIS_VALUES:
                collapsed_tables.append(table)
    if not open_tables and not collapsed_tables:
        return None
    description = (
        f"The best configuration of up to {_MAX_METHODS} methods, at the longest duration of up to "
        f"{_MAX_CORPORA} corpora. Tables that need the hypotheses are limited to "
        f"{_MAX_RESCORED_RESULTS:,} results; harness table has no such limits."
    )
    return Section(
        "Breakdowns", [description], tables=open_tables, collapsed_tables=collapsed_tables
    )


def _select_leading_configs(block: xr.Dataset, metric: str) -> xr.Dataset:
    """Select each method's best configuration, labelled as it is among all configurations."""
    indices = find_leading_configs(block, metric)[:_MAX_METHODS]
    labels = np.array(coordinates.format_config_labels(block), object)
    block = block.assign_coords(label=("config", labels))
    return select_configs(block, np.isin(np.arange(len(labels)), indices))


def _build_table(
    block: xr.Dataset, inputs: BreakdownInputs, metrics: list[str], axis: str | None
) -> TextTable:
    """Build a table with a column for each method, and a row for each value of `axis` or metric."""
    axes = [axis] if axis else []
    query = BreakdownQuery(metrics, axes, inputs=inputs)
    results = query.expand_axes(query.add_reference_axes(block))
    estimates = compute_estimates(results, [*BLOCK_AXES, *axes], metrics if axis else [])
    rows = axes or ["metric"]
    table = build_pivot_table(estimates, get_planned_cells(estimates), metrics, rows, ["method"])
    duration = coordinates.format_axis_value("duration", format_coordinate(block, "duration")[0])
    scope = f"{coordinates.format_corpus_labels(block)[0]}, duration {duration}"
    if axis is None:
        title, notes = "Causes of error", ["The seven causes sum to DER."]
    else:
        title = f"{format_metric_heading(metrics[0])} by {format_axis_title(axis).lower()}"
        notes = [*query.describe_axes(), describe_intervals(estimates)]
    header = [[*rows, *block["label"].to_numpy().tolist()]]
    return replace(table, title=f"{title} on {scope}", header=header, notes=notes)

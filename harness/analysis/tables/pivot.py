"""Arrangement of pooled metrics in the rows and columns of a text table.

An entry is one metric of one cell. Entries are ordered by cell, then by metric.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    DETAIL_AXES,
    IndexArray,
    StringArray,
    factorize_rows,
    format_axis_value,
    format_config_labels,
    format_coordinate,
    rank_coordinate,
)
from harness.analysis.statistics.estimates import CellIndices
from harness.analysis.statistics.formatting import (
    format_cells,
    format_interval,
    format_metric_heading,
    format_selected_parameters,
)
from harness.analysis.tables.axis_assignment import MAX_TABLE_WIDTH
from harness.analysis.tables.best_values import find_best_cells
from harness.common.table_formats import TextTable

# Estimated widths in characters, including the spacing between columns.
_VALUE_COLUMN_WIDTH = 9
_ROW_HEADING_WIDTH = 10


class _AxisHeadings(NamedTuple):
    """The heading of each entry on one axis and its sort key, both of shape (n_entries,)."""

    texts: StringArray
    ranks: IndexArray


def build_pivot_table(
    estimates: xr.Dataset,
    cells: CellIndices,
    metrics: Sequence[str],
    rows: Sequence[str],
    columns: Sequence[str],
) -> TextTable:
    """Arrange cells in a table without a title or footnotes.

    Parameters
    ----------
    estimates
        A dataset from `compute_estimates`. A metric's interval is shown if it has `METRIC_low`.
    cells
        The cells to show. Recordings on the rows keep this order.
    metrics
        The metrics to show.
    rows, columns
        The axes from `assign_axes`.

    Returns
    -------
    TextTable
    """
    blocks, configs = (np.repeat(indices, len(metrics)) for indices in cells)
    metric_indices = np.tile(np.arange(len(metrics)), len(cells[0]))
    entry_count = len(blocks)

    def build_headings(axis: str) -> _AxisHeadings:
        if axis == "metric":
            texts = np.array([format_metric_heading(metric) for metric in metrics], object)
            return _AxisHeadings(texts[metric_indices], metric_indices)
        if axis == "method":
            labels = format_config_labels(estimates, exclude_axes=[*rows, *columns])
            texts = np.array(labels, object)
            return _AxisHeadings(texts[configs], pd.factorize(texts)[0][configs])
        indices = blocks if "block" in estimates[axis].dims else configs
        texts = _format_headings(estimates, axis, is_column=axis in columns)
        if axis == "recording" and axis in rows:
            return _AxisHeadings(texts[indices], factorize_rows([blocks], entry_count)[0])
        return _AxisHeadings(texts[indices], rank_coordinate(estimates, axis)[indices])

    row_indices, row_headings = _index_entries(list(map(build_headings, rows)), entry_count)
    column_axes = list(map(build_headings, columns or ["metric"]))
    if not columns and "metric" in rows:  # each row has one entry
        column_axes = [_AxisHeadings(np.full(entry_count, "value", object), np.zeros_like(blocks))]
    column_indices, column_headings = _index_entries(column_axes, entry_count)
    shape = (row_indices.max() + 1, column_indices.max() + 1)
    values, annotations = np.full(shape, "–", object), np.full(shape, "", object)
    is_best = np.zeros(shape, bool)
    for index, metric in enumerate(metrics):
        targets = row_indices[metric_indices == index], column_indices[metric_indices == index]
        values[targets] = format_cells(estimates, metric, cells)
        is_best[targets] = find_best_cells(estimates, metric, cells)
        if f"{metric}_low" in estimates:
            annotations[targets] = _format_intervals(estimates, metric, cells)
        if index == 0:
            selections = format_selected_parameters(estimates, cells)
            pairs = zip(annotations[targets], selections, strict=True)
            annotations[targets] = [" ".join(pair).strip() for pair in pairs]

    header = [[""] * len(rows) + headings.tolist() for headings in column_headings]
    paper_header = _group_headings(header, columns or ["metric"])
    header[-1][: len(rows)] = paper_header[-1][: len(rows)] = rows
    row_labels = np.array(row_headings, object).reshape(len(rows), shape[0]).T
    body, body_indices = _build_body(row_labels, values, annotations)
    best_cells = frozenset(
        (body_indices[row], len(rows) + column) for row, column in np.argwhere(is_best).tolist()
    )
    return TextTable("", header, body, (), len(rows), best_cells, paper_header)


def _group_headings(header: list[list[str]], axes: Sequence[str]) -> list[list[str]]:
    """Split each row of headings `AXIS=VALUE` into a row that names the axis and one of values."""
    grouped_header = []
    for headings, axis in zip(header, axes, strict=True):
        prefix = f"{axis}="
        if any(heading.startswith(prefix) for heading in headings):
            grouped_header.append([axis if heading else "" for heading in headings])
        grouped_header.append([heading.removeprefix(prefix) for heading in headings])
    return grouped_header


def _format_headings(estimates: xr.Dataset, axis: str, *, is_column: bool) -> StringArray:
    # Only row axes are named in the header, so these column headings include the axis's name.
    prefix = f"{axis}=" if is_column and axis not in (*BLOCK_AXES, *DETAIL_AXES) else ""
    headings = [
        prefix + format_axis_value(axis, text) if text else ""
        for text in format_coordinate(estimates, axis)
    ]
    return np.array(headings, object)


def _format_intervals(estimates: xr.Dataset, metric: str, cells: CellIndices) -> list[str]:
    lows = estimates[f"{metric}_low"].to_numpy()[cells]
    highs = estimates[f"{metric}_high"].to_numpy()[cells]
    return [format_interval(low, high, metric) for low, high in zip(lows, highs, strict=True)]


def _index_entries(
    axes: list[_AxisHeadings], entry_count: int
) -> tuple[IndexArray, list[StringArray]]:
    """Return the row (or column) index of each entry, and the rows' headings on each axis."""
    codes, first_entries = factorize_rows([axis.texts for axis in axes], entry_count)
    order = np.lexsort([first_entries, *(axis.ranks[first_entries] for axis in reversed(axes))])
    return np.argsort(order)[codes], [axis.texts[first_entries[order]] for axis in axes]


def _build_body(
    row_labels: StringArray, values: StringArray, annotations: StringArray
) -> tuple[list[list[str]], list[int]]:
    """Put intervals and selected parameters beside their values if they fit, and else below.

    Also return the index in the body of each row of `values`.
    """
    widths = [max(map(len, column)) for column in annotations.T]
    total_width = _ROW_HEADING_WIDTH + _VALUE_COLUMN_WIDTH * len(widths) + sum(widths)
    if total_width <= MAX_TABLE_WIDTH or not any(widths):
        for column in np.flatnonzero(widths):
            suffixes = [" " + text.ljust(widths[column]) for text in annotations[:, column]]
            values[:, column] += np.array(suffixes, object)
        return list(np.hstack([row_labels, values]).tolist()), list(range(len(values)))

    value_rows = np.hstack([row_labels, values])
    annotation_rows = np.hstack([np.full_like(row_labels, ""), annotations])
    body: list[list[str]] = []
    body_indices = []
    for value_row, annotation_row in zip(value_rows, annotation_rows, strict=True):
        body_indices.append(len(body))
        body.append(value_row.tolist())
        if annotation_row.any():
            body.append(annotation_row.tolist())
    return body, body_indices

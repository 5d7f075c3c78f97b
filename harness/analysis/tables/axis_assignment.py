"""Assignment of axes to the rows and columns of a table, so that it fits a terminal."""

import math
from collections.abc import Sequence

import xarray as xr

from harness.analysis.query.coordinates import (
    find_distinguishing_axes,
    format_config_labels,
    format_coordinate,
    get_segment_axes,
)
from harness.common.errors import HarnessError

MAX_TABLE_WIDTH = 110
"""Characters that the value columns may occupy before another layout is tried."""

_MAX_COLUMNS = 12
_MAX_COLUMNS_WITH_INTERVALS = 8
# Widths in characters.
_VALUE_WIDTH = 6
_METRIC_HEADING_WIDTH = 14
_COLUMN_SPACING = 2


def assign_axes(
    estimates: xr.Dataset, metrics: Sequence[str], rows: Sequence[str], columns: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Complete the requested layout, so that different results never share a table cell.

    Parameters
    ----------
    estimates
        A dataset from `compute_estimates`.
    metrics
        The metrics that the table shows.
    rows, columns
        The axes that the user requested. Either may be empty.

    Returns
    -------
    rows, columns : list of str
        The requested axes and all others that vary, outermost first.
    """
    needs_metric_columns = len(metrics) > 1 and "metric" not in (*rows, *columns)
    if not columns:
        columns = _choose_columns(estimates, rows, len(metrics) if needs_metric_columns else 1)
    columns = [*columns, "metric"] if needs_metric_columns else list(columns)

    assigned_axes = [*rows, *columns]
    varying_axes = [
        axis
        for axis in get_segment_axes(estimates)
        if axis in estimates.coords and _count_values(estimates, axis) > 1
    ]
    if len(set(format_config_labels(estimates, exclude_axes=assigned_axes))) > 1:
        varying_axes.append("method")
    rows = [*(axis for axis in varying_axes if axis not in assigned_axes), *rows]
    if not rows:
        # Label the single row with a constant axis.
        rows = [axis for axis in ("duration", "dataset") if axis not in assigned_axes][:1]
    return rows, columns


def can_fit_intervals(
    estimates: xr.Dataset, metrics: Sequence[str], rows: Sequence[str], columns: Sequence[str]
) -> bool:
    """Return whether the table has few enough columns to show intervals by default."""
    labels = format_config_labels(estimates, exclude_axes=[*rows, *columns])
    sizes = {"metric": len(metrics), "method": len(set(labels))}
    column_count = math.prod(sizes.get(axis) or _count_values(estimates, axis) for axis in columns)
    return column_count <= _MAX_COLUMNS_WITH_INTERVALS


def validate_axes(rows: Sequence[str], columns: Sequence[str]) -> None:
    """Raise `HarnessError` for an axis that is assigned twice."""
    for axis in rows:
        if axis in columns:
            raise HarnessError(f"the axis {axis!r} is in both rows and columns: remove it from one")


def _choose_columns(estimates: xr.Dataset, rows: Sequence[str], metric_count: int) -> list[str]:
    """Choose at most one axis for the columns, each value of which spans `metric_count` columns.

    In order of preference: a parameter of a single method's grid, the methods, the durations, the
    corpora, and a parameter that all methods have.
    """
    labels = set(format_config_labels(estimates, exclude_axes=rows))
    min_width = _METRIC_HEADING_WIDTH if metric_count > 1 else _VALUE_WIDTH
    labels_width = sum(max(len(label), min_width) + _COLUMN_SPACING for label in labels)
    methods_fit = metric_count * labels_width <= MAX_TABLE_WIDTH
    max_values = _MAX_COLUMNS // metric_count

    sizes = {axis: _count_values(estimates, axis) for axis in find_distinguishing_axes(estimates)}
    grid_axes = [axis for axis, size in sizes.items() if size > 1]
    candidate_axes = [
        axis for axis in reversed(grid_axes) if axis not in rows and sizes[axis] <= max_values
    ]
    is_single_grid = _count_values(estimates, "method") == 1 and len(grid_axes) > 1
    prefers_methods = methods_fit and len(candidate_axes) > 1
    if is_single_grid and candidate_axes and not prefers_methods:
        return [min(candidate_axes, key=sizes.__getitem__)]

    # With one block and several metrics, methods are easier to read as rows.
    is_single_row = estimates.sizes["block"] == 1 and metric_count > 1 and not rows
    is_method_available = "method" not in rows and (len(labels) > 1 or not rows)
    if methods_fit and is_method_available and not is_single_row:
        return ["method"]

    for axis in ("duration", "dataset"):
        if axis not in rows and 1 < _count_values(estimates, axis) <= max_values:
            return [axis]
    if methods_fit:
        return []
    shared_axes = [axis for axis in candidate_axes if all(format_coordinate(estimates, axis))]
    return shared_axes[:1]


def _count_values(estimates: xr.Dataset, axis: str) -> int:
    return len(set(format_coordinate(estimates, axis)))

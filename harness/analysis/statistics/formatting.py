"""Formatting of metric values, intervals and table cells for display."""

import math

import numpy as np
import xarray as xr

from harness.analysis.query.aggregation import get_metric
from harness.analysis.query.coordinates import format_coordinate, get_parameter_names
from harness.analysis.statistics.estimates import CellIndices

_MIN_SPEED_WITHOUT_DECIMALS = 100


def format_metric_value(value: float, metric: str, sign: str = "-") -> str:
    """Format a value of `metric`: a rate in per cent, NaN as "n/a". `sign="+"` forces a sign."""
    if math.isnan(value):
        return "n/a"
    if get_metric(metric).percent:
        return f"{100 * value:{sign}z.2f}"
    decimals = 0 if metric == "speed" and abs(value) >= _MIN_SPEED_WITHOUT_DECIMALS else 2
    return f"{value:{sign}z.{decimals}f}"


def format_metric_heading(metric: str) -> str:
    """Format the title of `metric` with its unit, such as "DER (%)"."""
    definition = get_metric(metric)
    if definition.percent:
        return f"{definition.title} (%)"
    if metric == "speed":
        return f"{definition.title} (× real time)"
    return definition.title


def format_interval(low: float, high: float, metric: str, sign: str = "-") -> str:
    """Format an interval of `metric` as "[low, high]", or as empty text if `low` is NaN."""
    if math.isnan(low):
        return ""
    return f"[{format_metric_value(low, metric, sign)}, {format_metric_value(high, metric, sign)}]"


def format_cells(estimates: xr.Dataset, metric: str, cells: CellIndices) -> list[str]:
    """Format the value of `metric` in each cell, or the reason that the cell has none."""
    columns = [
        estimates[name].to_numpy()[cells].tolist()
        for name in (metric, "segments", "failed", "pending")
    ]
    texts = []
    for value, segment_count, failed_count, pending_count in zip(*columns, strict=True):
        if segment_count:
            failure_marker = "*" if failed_count else ""
            texts.append(failure_marker + format_metric_value(value, metric))
        elif failed_count:
            texts.append("*failed")
        elif pending_count:
            texts.append("pending")
        else:
            texts.append("left out")
    return texts


def format_selected_parameters(estimates: xr.Dataset, cells: CellIndices) -> list[str]:
    """Format each cell's best or tuned values, as in "(k=8)". Values that vary are omitted."""
    _, configs = cells
    texts = np.full(len(configs), "", object)
    for axis in get_parameter_names(estimates):
        if f"chosen_{axis}" in estimates:
            values = estimates[f"chosen_{axis}"].to_numpy()[cells]
            is_selected = np.isin(format_coordinate(estimates, axis), ["best", "tuned"])[configs]
            mask = is_selected & (values != "")
            texts[mask] += f" {axis}=" + values[mask]
    return [f"({text.strip()})" if text else "" for text in texts]

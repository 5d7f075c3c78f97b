"""Pooled metrics with confidence intervals, as a dataset and as records for JSON and CSV.

A cell is one combination of a block and a configuration.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from harness.analysis.query.aggregation import (
    KNOWN_METRICS,
    SEGMENT_COUNTS,
    compute_metric_values,
    get_common_segment_mask,
    get_metric,
    pool_segments,
    sum_terms_by_group,
)
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    IndexArray,
    StringArray,
    argsort_by_axes,
    factorize_coordinates,
    factorize_rows,
    format_config_labels,
    format_coordinate,
    get_config_axes,
    get_oracle_mask,
    get_segment_axes,
    parse_coordinate_value,
)
from harness.analysis.query.run_attributes import get_protocol
from harness.analysis.statistics.resampling import (
    CONFIDENCE_LEVEL,
    MIN_RELIABLE_GROUP_COUNT,
    NO_INTERVALS_NOTE,
    compute_bootstrap_interval,
)
from harness.common.parameter_values import Value, parse_value
from harness.common.table_formats import Record
from harness.scoring.bins import UNSET_ATTRIBUTE
from harness.scoring.metrics import DER_PARTS

type CellIndices = tuple[IndexArray, IndexArray]
"""The block indices and the configuration indices of some cells, each of shape (n_cells,)."""

CELL_DIMS = ("block", "config")


def compute_estimates(
    results: xr.Dataset,
    by: Sequence[str] = BLOCK_AXES,
    interval_metrics: Sequence[str] = (),
    seed: int = 0,
) -> xr.Dataset:
    """Pool the results and compute every metric, with confidence intervals for some.

    Parameters
    ----------
    results
        Results of shape (segment, config).
    by
        Segment axes. Each combination of their values is one block.
    interval_metrics
        The metrics that get the limits `METRIC_low` and `METRIC_high`.
    seed
        The seed of the bootstrap.

    Returns
    -------
    xarray.Dataset
        The variables of `pool_segments`, the metrics (rates as fractions) and the limits, of
        shape (block, config). `chosen_AXIS` is empty where it varies within the block.
    """
    pooled = pool_segments(results, by)
    metrics = [
        name
        for name, definition in KNOWN_METRICS.items()
        if name not in pooled.coords and all(part in pooled for part in definition.parts)
    ]
    pooled = pooled.assign(
        {metric: (CELL_DIMS, compute_metric_values(pooled, metric)) for metric in metrics}
    )
    for metric in interval_metrics:
        limits = np.full((2, *pooled[metric].shape), np.nan)
        if (pooled["groups"] > 1).any():
            for block, terms in enumerate(sum_terms_by_group(results, metric, by)):
                limits[:, block] = compute_bootstrap_interval(
                    *terms, is_fraction=get_metric(metric).percent, seed=seed
                )
        limits[:, np.isnan(pooled[metric].to_numpy())] = np.nan
        low, high = limits
        pooled.update({f"{metric}_low": (CELL_DIMS, low), f"{metric}_high": (CELL_DIMS, high)})

    block_codes, _ = factorize_coordinates(results, "segment", by)
    for name in results.data_vars:
        if str(name).startswith("chosen_"):
            values = pd.DataFrame(results[name].to_numpy()).where(get_common_segment_mask(results))
            by_block = values.groupby(block_codes)
            pooled[name] = CELL_DIMS, np.where(by_block.nunique() == 1, by_block.first(), "")
    notes = _join_corpus_notes(results, block_codes, pooled.sizes["block"])
    return pooled.assign_coords(note=("block", notes))


def describe_intervals(estimates: xr.Dataset) -> str:
    """Return the footnote that defines the intervals and warns if there are too few groups."""
    group_counts = estimates["groups"].to_numpy()
    has_single_group = (group_counts == 1).any()
    group_counts = group_counts[group_counts > 1]
    if not len(group_counts):
        return NO_INTERVALS_NOTE
    footnote = (
        f"In brackets: {CONFIDENCE_LEVEL:.0%} bootstrap intervals over recordings or their groups."
    )
    if group_counts.min() < MIN_RELIABLE_GROUP_COUNT:
        footnote += f" With only {group_counts.min()} groups, they are approximate."
    if has_single_group:
        footnote += " A value from a single group has no interval."
    return footnote


def get_planned_cells(estimates: xr.Dataset) -> CellIndices:
    """Return the cells that have at least one planned result, in display order."""
    axes = [axis for axis in get_segment_axes(estimates) if axis in estimates.coords]
    block_order = argsort_by_axes(estimates, axes)
    block_ranks, configs = np.nonzero(estimates["planned"].to_numpy()[block_order])
    return block_order[block_ranks], configs


def build_records(
    estimates: xr.Dataset,
    cells: CellIndices,
    extra_fields: Mapping[str, NDArray[Any]] | None = None,
) -> list[Record]:
    """Build one JSON-compatible record for each cell.

    Parameters
    ----------
    estimates
        A dataset from `compute_estimates`.
    cells
        The cells to include, in order.
    extra_fields
        Further fields, each an array of shape (n_cells,).

    Returns
    -------
    list of dict
        The axes, the protocol, the metrics (rates as fractions) and the counts. NaN becomes None.
    """
    blocks, configs = cells
    columns: dict[str, Sequence[object]] = {
        axis: _get_axis_values(estimates, axis, cells)
        for axis in (*get_segment_axes(estimates), *get_config_axes(estimates))
        if axis in estimates.coords
    }
    columns["label"] = np.array(format_config_labels(estimates), object)[configs].tolist()
    columns["oracle"] = get_oracle_mask(estimates)[configs].tolist()
    columns["note"] = estimates["note"].to_numpy()[blocks].tolist()
    if "protocol" not in columns:
        protocol = get_protocol(estimates)
        for name, value in {"protocol": protocol.name, **vars(protocol)}.items():
            columns[name] = [value] * len(blocks)

    limit_fields = [f"{metric}_{side}" for metric in KNOWN_METRICS for side in ("low", "high")]
    arrays = {
        name: estimates[name].to_numpy()[cells]
        for name in (*KNOWN_METRICS, *limit_fields, *DER_PARTS, *SEGMENT_COUNTS)
        if name in estimates.data_vars
    }
    arrays["groups"] = estimates["groups"].to_numpy()[blocks]
    arrays.update(extra_fields or {})
    for name, values in arrays.items():
        columns[name] = np.where(pd.isna(values), np.array(None), values).tolist()
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _join_corpus_notes(
    results: xr.Dataset, block_codes: IndexArray, block_count: int
) -> StringArray:
    """Join the distinct corpus notes of each block with commas."""
    _, first_segments = factorize_rows([block_codes, results["note"].to_numpy()], len(block_codes))
    notes = format_coordinate(results, "note")[first_segments]
    joined = np.full(block_count, "", object)
    for block, note in zip(block_codes[first_segments], notes, strict=True):
        joined[block] = ", ".join(filter(None, [joined[block], note]))
    return joined


def _get_axis_values(estimates: xr.Dataset, axis: str, cells: CellIndices) -> list[Value]:
    """Return the value of `axis` in each cell, with a selected value for "best" or "tuned"."""
    blocks, configs = cells
    texts = format_coordinate(estimates, axis)[
        blocks if "block" in estimates[axis].dims else configs
    ]
    if estimates[axis].attrs.get("attribute"):
        parse_text = parse_value if estimates[axis].attrs.get("numeric") else str
        return [None if text == UNSET_ATTRIBUTE else parse_text(text) for text in texts]
    if f"chosen_{axis}" in estimates:
        selected_texts = estimates[f"chosen_{axis}"].to_numpy()[cells]
        texts = np.where(selected_texts != "", selected_texts, texts)
    values = {text: parse_coordinate_value(axis, text) for text in set(texts)}
    return [values[text] for text in texts]

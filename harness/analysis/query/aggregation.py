"""Sums of the additive parts of metrics over common segments, and metrics from those sums.

A common segment is one that every compared configuration has finished.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    BoolArray,
    FloatArray,
    IndexArray,
    factorize_coordinates,
    factorize_rows,
    format_coordinate,
    group_indices,
)
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.scoring.diagnostic_metrics import (
    ALL_METRICS,
    ON_REQUEST_PARTS,
)
from harness.scoring.metrics import METRICS, PARTS, Metric
from harness.store.schema import DONE, FAILED, PENDING, UNPLANNED

TABLE_METRICS = {
    **METRICS,
    "speakers_present": Metric("Speakers present", ("reference_speakers",), "count", percent=False),
    "speed": Metric("Speed", ("audio",), "runtime_seconds", higher_is_better=True, percent=False),
}
"""The scoring metrics, the reference speaker count, and seconds of audio per second of runtime."""

KNOWN_METRICS = TABLE_METRICS | ALL_METRICS
"""Also the metrics whose parts `query_results` adds only on request."""

SEGMENT_COUNTS = ("segments", "failed", "pending", "left_out")
"""The counts of `pool_segments` that are reported with every metric."""

_GRADIENT_STEP = 1e-6

TIE_DECIMALS = 12
"""Metric values that are equal after rounding to this many decimals are ties."""


def validate_metric(name: str) -> None:
    """Raise `HarnessError` unless `name` is in `KNOWN_METRICS`."""
    if name not in KNOWN_METRICS:
        raise make_unknown_name_error("metric", name, KNOWN_METRICS)


def get_metric(name: str) -> Metric:
    """Look up a metric in `KNOWN_METRICS`, raising `HarnessError` for an unknown name."""
    validate_metric(name)
    return KNOWN_METRICS[name]


def get_source_corpora(results: xr.Dataset) -> NDArray[Any]:
    """Return the corpus of each segment before any pooling, shape (n_segments,)."""
    return results["source" if "source" in results.coords else "dataset"].to_numpy()


def get_group_codes(results: xr.Dataset) -> IndexArray:
    """Return the code of each segment's group, the recordings that are resampled together."""
    return factorize_coordinates(results, "segment", ["dataset", "group"])[0]


def get_common_segment_mask(results: xr.Dataset) -> BoolArray:
    """Find the results that are comparable, separately for each corpus, condition and duration.

    Returns
    -------
    ndarray of shape (n_segments, n_configs)
        True on the segments that every configuration finished. A configuration that would leave
        no common segment is False throughout; those with fewer results are excluded first.
    """
    is_done: BoolArray = results["status"].to_numpy() == DONE
    if is_done.all():
        return is_done
    block_keys = [
        get_source_corpora(results),
        results["condition"].to_numpy(),
        results["duration"].to_numpy(),
    ]
    block_codes, _ = factorize_rows(block_keys, len(is_done))
    mask = np.zeros_like(is_done)
    for segments in group_indices(block_codes):
        mask[segments] = _intersect_finished_segments(is_done[segments])
    return mask


def get_complete_cell_mask(mask: BoolArray, block_codes: IndexArray) -> BoolArray:
    """Find the cells (n_blocks, n_configs) that have every segment of their block in `mask`."""
    segment_counts = sum_by_group(mask, block_codes)
    block_sizes = np.bincount(block_codes, mask.any(axis=1))
    return np.asarray((segment_counts == block_sizes[:, None]) & (segment_counts > 0))


def sum_by_group(values: NDArray[Any], codes: IndexArray) -> FloatArray:
    """Sum the rows that have the same code.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        Numbers or booleans.
    codes : ndarray of shape (n_rows,)
        The non-negative code of each row.

    Returns
    -------
    ndarray of shape (codes.max() + 1, n_columns)
    """
    column_count = values.shape[1]
    flat_indices = (codes[:, None] * column_count + np.arange(column_count)).ravel()
    return np.bincount(flat_indices, values.ravel()).reshape(-1, column_count).astype(float)


def divide_or_nan(numerator: NDArray[Any], denominator: NDArray[Any]) -> FloatArray:
    """Divide elementwise, with NaN where `denominator` is not positive."""
    quotient = np.full(np.broadcast(numerator, denominator).shape, np.nan)
    np.divide(numerator, denominator, out=quotient, where=denominator > 0)
    return quotient


def get_masked_part(results: xr.Dataset, name: str, mask: BoolArray) -> FloatArray:
    """Return the additive part `name`, shape (n_segments, n_configs), with 0 outside `mask`."""
    if name == "audio":
        return np.where(mask, results["seconds"].to_numpy()[:, None], 0.0)
    if name == "runtime_seconds":
        # CPU time misses waiting and GPUs, and wall time misses additional cores.
        wall_seconds = results.get("wall", results["cpu"]).to_numpy()
        # Format version 1 has no wall time, so its speeds are not comparable with newer ones.
        get_larger = np.maximum if np.isfinite(wall_seconds).any() else np.fmax
        return np.where(mask, get_larger(results["cpu"].to_numpy(), wall_seconds), 0.0)
    if name in ON_REQUEST_PARTS and name not in results.data_vars:
        raise HarnessError(
            f"these results lack the part {name!r}, which is computed on request: "
            "use this metric with table or compare"
        )
    return np.where(mask, results.variables[name].to_numpy(), 0.0)


def compute_metric_terms(
    results: xr.Dataset, metric: str, mask: BoolArray
) -> tuple[FloatArray, FloatArray]:
    """Compute a metric's numerator and denominator (n_segments, n_configs), 0 outside `mask`.

    For a metric with a formula, the ratio of their sums is the weighted mean over the segments.
    """
    definition = get_metric(metric)
    parts = {name: get_masked_part(results, name, mask) for name in definition.parts}
    denominator = parts[definition.denominator]
    if definition.formula is not None:
        return np.nan_to_num(definition.compute_from_parts(parts)) * denominator, denominator
    return definition.sum_numerator(parts), denominator


def sum_metric_parts(
    results: xr.Dataset, metric: str, mask: BoolArray, codes: IndexArray
) -> dict[str, FloatArray]:
    """Sum each part of `metric` within `mask` over the segments that have the same code."""
    return {
        name: sum_by_group(get_masked_part(results, name, mask), codes)
        for name in get_metric(metric).parts
    }


def compute_metric(pooled: xr.Dataset, metric: str) -> xr.DataArray:
    """Compute a metric (block, config) from the sums of `pool_segments`. Rates are fractions."""
    denominator = pooled[get_metric(metric).denominator]
    return denominator.copy(deep=False, data=compute_metric_values(pooled, metric)).rename(metric)


def compute_metric_values(pooled: xr.Dataset, metric: str) -> FloatArray:
    """Compute the values of `compute_metric`, without the cost of copying every coordinate."""
    definition = get_metric(metric)
    parts = {name: pooled.variables[name].to_numpy() for name in definition.parts}
    return np.asarray(definition.compute_from_parts(parts))


def convert_to_costs(values: FloatArray, metric: str) -> FloatArray:
    """Convert metric values to costs: lower is better, near ties are equal, and NaN is infinite."""
    signed = -values if get_metric(metric).higher_is_better else values
    return np.where(np.isnan(values), np.inf, signed.round(TIE_DECIMALS))


def pool_segments(results: xr.Dataset, by: Sequence[str] = BLOCK_AXES) -> xr.Dataset:
    """Sum every additive part over the common segments of each block.

    Parameters
    ----------
    results
        Results of shape (segment, config).
    by
        Segment axes. Each combination of their values is one block.

    Returns
    -------
    xarray.Dataset
        The sums (block, config), NaN for a configuration that lacks some of the block's common
        segments; the segment counts `segments`, `failed`, `pending`, `left_out` (finished, but
        not used) and `planned`; and `groups` (block,), the number of groups of recordings.
    """
    mask = get_common_segment_mask(results)
    status = results["status"].to_numpy()
    block_codes, first_segments = factorize_coordinates(results, "segment", by)
    is_complete = get_complete_cell_mask(mask, block_codes)

    variables: dict[str, NDArray[Any]] = {}
    requested_parts = [name for name in ON_REQUEST_PARTS if name in results.data_vars]
    for name in (*PARTS, *requested_parts, "audio", "runtime_seconds", "speech"):
        sums = sum_by_group(get_masked_part(results, name, mask), block_codes)
        variables[name] = np.where(is_complete, sums, np.nan)
    segment_counts = sum_by_group(mask, block_codes) * is_complete
    counts = {
        "segments": segment_counts,
        "failed": sum_by_group(status == FAILED, block_codes),
        "pending": sum_by_group(status == PENDING, block_codes),
        "left_out": sum_by_group(status == DONE, block_codes) - segment_counts,
        "planned": sum_by_group(status != UNPLANNED, block_codes),
    }
    variables |= {name: values.astype(int) for name, values in counts.items()}

    config_coordinates = {
        name: variable
        for name, variable in results.coords.variables.items()
        if set(variable.dims) <= {"config"}
    }
    block_coordinates = {
        axis: ("block", results[axis].to_numpy()[first_segments], results[axis].attrs)
        for axis in by
    }

    is_used = mask.any(axis=1)
    used_blocks, used_groups = block_codes[is_used], get_group_codes(results)[is_used]
    _, first_in_group = factorize_rows([used_blocks, used_groups], len(used_blocks))
    group_counts = np.bincount(used_blocks[first_in_group], minlength=len(first_segments))
    cell_variables = {name: (("block", "config"), values) for name, values in variables.items()}
    return xr.Dataset(
        {**cell_variables, "groups": ("block", group_counts)},
        coords={**config_coordinates, **block_coordinates},
    )


def sum_terms_by_group(
    results: xr.Dataset, metric: str, by: Sequence[str] = BLOCK_AXES
) -> list[tuple[FloatArray, FloatArray]]:
    """Sum a metric's numerator and denominator over each group of recordings, for resampling.

    Parameters
    ----------
    results, by
        As for `pool_segments`.
    metric
        A name in `KNOWN_METRICS`.

    Returns
    -------
    list of tuple
        For each block, the numerators and denominators, both of shape (n_groups, n_configs).
        Groups are sorted by name, so that a seed gives the same draws for any order of the runs.
    """
    mask = get_common_segment_mask(results)
    block_codes, _ = factorize_coordinates(results, "segment", by)
    group_keys = [block_codes, get_group_codes(results)]
    group_codes, first_segments = factorize_rows(group_keys, len(block_codes))
    parts = sum_metric_parts(results, metric, mask, group_codes)
    is_used = np.bincount(group_codes, mask.any(axis=1)) > 0

    group_names = format_coordinate(results, "group")[first_segments].astype(str)
    corpus_names = get_source_corpora(results)[first_segments].astype(str)
    order = np.lexsort([group_names, corpus_names])
    block_sums = []
    for indices in group_indices(block_codes[first_segments][order]):
        groups = order[indices]
        groups = groups[is_used[groups]]
        block_parts = {name: values[groups] for name, values in parts.items()}
        block_sums.append(_convert_to_ratio(get_metric(metric), block_parts))
    return block_sums


def _convert_to_ratio(
    definition: Metric, parts: dict[str, FloatArray]
) -> tuple[FloatArray, FloatArray]:
    """Express a metric as a ratio of sums over groups, from `parts` (n_groups, n_configs).

    A formula is linearized around the pooled value (the delta method), which the ratio equals.
    """
    denominator = parts[definition.denominator]
    if definition.formula is None:
        return definition.sum_numerator(parts), denominator
    totals = {name: values.sum(axis=0) for name, values in parts.items()}
    total = totals[definition.denominator]
    value = definition.compute_from_parts(totals)
    shifted = {name: totals[name] + _GRADIENT_STEP * values for name, values in parts.items()}
    influences = (definition.compute_from_parts(shifted) - value) / _GRADIENT_STEP
    return (value - influences.sum(axis=0)) * denominator + total * influences, denominator


def _intersect_finished_segments(is_done: BoolArray) -> BoolArray:
    """Compute `get_common_segment_mask` for one block."""
    done_counts = is_done.sum(axis=0)
    is_included = done_counts > 0
    is_common = is_done[:, is_included].all(axis=1)
    if not is_common.any():
        is_common = np.ones(len(is_done), bool)
        for config in np.argsort(-done_counts, kind="stable"):
            is_included[config] = (is_common & is_done[:, config]).any()
            if is_included[config]:
                is_common &= is_done[:, config]
    return np.outer(is_common, is_included)

"""Pooled metrics as arrays with one dimension per axis, for plots and for analysis in xarray."""

from pathlib import Path

import numpy as np
import xarray as xr

from harness.analysis.query.aggregation import (
    SEGMENT_COUNTS,
    TABLE_METRICS,
    compute_metric,
    pool_segments,
)
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    StringArray,
    format_coordinate,
    get_config_axes,
    parse_coordinate_value,
    rank_coordinate,
)
from harness.analysis.query.corpus_pooling import pool_corpora
from harness.analysis.query.filters import Names, Where, select_results
from harness.analysis.query.loading import RunSources, load_results
from harness.analysis.query.run_attributes import PROTOCOL_COORDINATES
from harness.common.errors import HarnessError
from harness.scoring.protocol import Protocol
from harness.store.schema import DONE, RESULT_DIMS


def cube(
    runs: RunSources,
    method: str,
    *,
    protocol: str | Protocol | None = None,
    reference: Path | None = None,
    where: Where = (),
    pool: Names = (),
) -> xr.Dataset:
    """Compute one method's pooled metrics over the durations and its parameter grid.

    Parameters
    ----------
    runs
        One or more run directories or results datasets.
    method
        The name of the method.
    protocol, reference, where, pool
        As for `harness.table`.

    Returns
    -------
    xarray.Dataset
        Every metric (rates as fractions) and the segment counts. The dimensions are `duration`
        in seconds (infinite for full recordings) and each other axis that varies: `dataset`,
        `condition`, `sad` and the parameters. A metric is NaN where there is no result.
    """
    results = _load_method_results(runs, method, protocol, reference, where)
    return _build_cube(pool_corpora(results, pool))


def iterations(
    runs: RunSources,
    method: str,
    *,
    protocol: str | Protocol | None = None,
    reference: Path | None = None,
    where: Where = (),
    pool: Names = (),
) -> xr.Dataset:
    """Compute one method's pooled metrics at each iteration of its clustering.

    Parameters
    ----------
    runs
        One or more run directories or results datasets.
    method
        The name of a method that records its iterations, such as "binary-key".
    protocol, reference, where, pool
        As for `harness.table`.

    Returns
    -------
    xarray.Dataset
        As for `harness.cube`, with the additional dimension `iteration`, counted from 0.
    """
    results = expand_iterations(_load_method_results(runs, method, protocol, reference, where))
    return _build_cube(pool_corpora(results, pool))


def expand_iterations(results: xr.Dataset) -> xr.Dataset:
    """Turn each iteration of each traced configuration into a configuration of its own.

    Returns
    -------
    xarray.Dataset
        Results with the parameter `iteration`. A trace that ends early repeats its last
        partition, so that all iterations pool the same segments.
    """
    traced_configs = np.intersect1d(
        results["config"], results["traced"] if "trace" in results else []
    )
    if not len(traced_configs):
        raise HarnessError(
            "no selected method records its iterations: sweep one that does, such as binary-key"
        )
    trace = results["trace"].sel(traced=traced_configs)
    trace_values = trace.transpose("part", "segment", "traced", "iteration").to_numpy()
    trace_lengths = trace.sel(part="count").count("iteration").to_numpy()  # (segment, traced)
    has_iteration = np.arange(trace_lengths.max()) < trace_lengths.max(axis=0)[:, None]
    traced_indices, iteration_indices = np.nonzero(has_iteration)

    lengths = trace_lengths[:, traced_indices]
    clipped_iterations = np.minimum(iteration_indices, np.maximum(lengths - 1, 0))
    segment_indices = np.arange(len(lengths))[:, None]
    parts = trace_values[:, segment_indices, traced_indices, clipped_iterations]

    expanded = results.drop_dims(["traced", "iteration", "part"])
    expanded = expanded.sel(config=traced_configs[traced_indices])
    # A result without a trace, as on a segment with no speech, is the same at every iteration.
    lacks_trace = (lengths == 0) & (expanded["status"].to_numpy() == DONE)
    for name, values in zip(trace["part"].to_numpy(), parts, strict=True):
        expanded[name] = RESULT_DIMS, np.where(lacks_trace, expanded[name], values)
    return expanded.assign_coords(
        config=np.arange(len(traced_indices)),
        iteration=("config", iteration_indices.astype(float), {"parameter": 1}),
    )


def _load_method_results(
    runs: RunSources,
    method: str,
    protocol: str | Protocol | None,
    reference: Path | None,
    where: Where,
) -> xr.Dataset:
    results = load_results(runs, protocol=protocol, reference=reference, methods=[method])
    return select_results(select_results(results, where), {"method": method})


def _build_cube(results: xr.Dataset) -> xr.Dataset:
    """Pool `results`, and unstack (block, config) into one dimension for each varying axis."""
    pooled = pool_segments(results)
    coordinates: dict[str, object] = {name: pooled[name].item() for name in PROTOCOL_COORDINATES}
    indexers = {}
    for axis in (*BLOCK_AXES, *get_config_axes(pooled)):
        texts, ranks = format_coordinate(pooled, axis), rank_coordinate(pooled, axis)
        first_indices = np.unique(ranks, return_index=True)[1]
        values = _parse_dimension_values(axis, texts[first_indices])
        if len(values) > 1 or axis in ("duration", "iteration"):
            coordinates[axis] = values
            indexers[axis] = ranks[:, None] if axis in BLOCK_AXES else ranks[None, :]
        elif texts[0]:
            coordinates[axis] = values[0]
    coordinates["oracle"] = bool(pooled["oracle"].any())

    shape = [indexer.max() + 1 for indexer in indexers.values()]
    metrics = [compute_metric(pooled, metric) for metric in TABLE_METRICS]
    counts = [pooled[name] for name in SEGMENT_COUNTS]
    variables = {}
    for variable in (*metrics, *counts):
        unstacked = np.full(shape, np.nan if variable.dtype.kind == "f" else 0)
        unstacked[tuple(indexers.values())] = variable.to_numpy()
        variables[variable.name] = (list(indexers), unstacked)
    return xr.Dataset(variables, coordinates)


def _parse_dimension_values(axis: str, texts: StringArray) -> list[object]:
    """Return the values as numbers if all of them are numeric, and otherwise as text."""
    values = [np.inf if text == "full" else parse_coordinate_value(axis, text) for text in texts]
    is_numeric = all(isinstance(value, int | float) for value in values)
    return list(values) if is_numeric else list(texts)

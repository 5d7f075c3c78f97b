"""Results in the forms that a notebook starts from: a tidy frame, and a selection by name."""

import pandas as pd
import xarray as xr

from harness.analysis.query.coordinates import BLOCK_AXES, get_attribute_names
from harness.analysis.query.filters import (
    Names,
    Where,
    combine_filters,
    list_requested_methods,
    select_results,
)
from harness.analysis.query.loading import RunSources, load_results
from harness.analysis.query.pipeline import query_results
from harness.analysis.statistics.estimates import (
    build_records,
    compute_estimates,
    get_planned_cells,
)
from harness.common.parameter_values import Values, parse_names
from harness.scoring.diagnostic_metrics import expand_metric_sets
from harness.scoring.protocol import Protocol, resolve_protocol


def load_selection(
    runs: RunSources, *, protocol: str | Protocol | None = None, where: Where = (), **axes: object
) -> xr.Dataset:
    """Load the results that have the given values, under one protocol.

    Use this instead of `Dataset.sel`, which takes `method` for its own option and ignores it.

    Parameters
    ----------
    runs, protocol, where
        As for `harness.table`.
    **axes
        A value, a list or a pattern for any axis, as in `method="vbx", recording="EN*", k=[4, 8]`.

    Returns
    -------
    xarray.Dataset
        Results of shape (segment, config), which every function that takes runs accepts.

    Raises
    ------
    HarnessError
        If an axis or a value does not exist, or if no result matches.
    """
    filters = combine_filters(where, **axes)
    results = load_results(runs, protocol=protocol, methods=list_requested_methods(filters))
    return select_results(results, filters)


def tabulate_recordings(
    runs: RunSources,
    *,
    metric: Names = (),
    method: Names | None = None,
    dataset: Names | None = None,
    durations: Values = None,
    where: Where = (),
    protocol: str | Protocol | None = None,
    collar: float | None = None,
    skip_overlap: bool | None = None,
    scorer: str | None = None,
) -> pd.DataFrame:
    """Build a tidy frame with one row for each recording, duration and configuration.

    Parameters
    ----------
    runs, method, dataset, durations, where, protocol, collar, skip_overlap, scorer
        As for `harness.table`.
    metric
        Metrics to add to the standard ones, such as "attribution".

    Returns
    -------
    pandas.DataFrame
        The axes, the recording's metadata, the protocol, the metrics (rates as fractions) and the
        seconds of each type of error. To pool rows, weight the rates of DER by `scored`.
    """
    results = query_results(
        runs,
        further_metrics=expand_metric_sets(parse_names(metric)),
        protocol=resolve_protocol(protocol, collar, skip_overlap, scorer),
        where=combine_filters(where, method=method, dataset=dataset, duration=durations),
    ).results
    axes = [*BLOCK_AXES, *get_attribute_names(results), "group", "recording"]
    estimates = compute_estimates(results, axes, [])
    return pd.DataFrame(build_records(estimates, get_planned_cells(estimates)))

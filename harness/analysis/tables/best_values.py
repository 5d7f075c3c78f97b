"""The cells that a table prints in bold."""

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.query.aggregation import convert_to_costs
from harness.analysis.query.coordinates import BoolArray, get_oracle_mask, get_reference_speech_mask
from harness.analysis.statistics.estimates import CellIndices
from harness.analysis.statistics.formatting import format_metric_value

_UNRANKED_METRICS = ("speakers_found", "speakers_present")


def find_best_cells(estimates: xr.Dataset, metric: str, cells: CellIndices) -> BoolArray:
    """Mark the best of each block's `cells`, and those that print the same value.

    Oracles do not compete, and methods that were given reference speech compete only with each
    other. A cell without a competitor is not marked, and neither is a tie of all competitors.
    """
    blocks, configs = cells
    if metric in _UNRANKED_METRICS:
        return np.zeros(len(blocks), bool)
    values = estimates[metric].to_numpy()[cells]
    is_ranked = np.isfinite(values) & ~get_oracle_mask(estimates)[configs]
    printed = np.array([float(format_metric_value(value, metric)) for value in values[is_ranked]])
    costs = np.full(len(values), np.nan)
    costs[is_ranked] = convert_to_costs(printed, metric)
    groups = pd.Series(costs).groupby([blocks, get_reference_speech_mask(estimates)[configs]])
    return np.asarray((costs == groups.transform("min")) & (costs < groups.transform("max")))

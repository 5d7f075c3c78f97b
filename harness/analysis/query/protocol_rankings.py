"""Detection of methods whose order depends on the scoring protocol."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.query.aggregation import (
    get_common_segment_mask,
    get_complete_cell_mask,
    get_group_codes,
    get_masked_part,
    get_metric,
    sum_by_group,
)
from harness.analysis.query.breakdown_inputs import get_protocol_variable
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    FloatArray,
    factorize_coordinates,
    format_axis_value,
    format_config_labels,
    format_coordinate,
)
from harness.analysis.query.run_attributes import get_protocol
from harness.scoring.protocol import Protocol

_MIN_DIFFERENCE = 1e-4  # the smallest rate that a table shows
_INTEGRATION_POINT_COUNT = 10_000
_T_QUANTILE = 0.975  # a two-sided test at 5 %


class _Reversal(NamedTuple):
    """Configuration `winner` is ahead of `loser` by `lead`, but behind under `protocol`."""

    deficit: float
    lead: float
    block: int
    winner: int
    loser: int
    protocol: Protocol


def describe_ranking_changes(
    results: xr.Dataset, metric: str, protocols: Sequence[Protocol]
) -> list[str]:
    """Return a footnote if two methods differ significantly in the other order under `protocols`.

    Each method is represented by its best configuration in each corpus and duration. `results`
    must have the variables of `BreakdownInputs`; without them there is no footnote.
    """
    definition, shown_protocol = get_metric(metric), get_protocol(results)
    methods = format_coordinate(results, "method")
    variables = [get_protocol_variable(part, shown_protocol) for part in definition.parts]
    if len(set(methods)) < 2 or not all(name in results for name in variables):
        return []
    mask = get_common_segment_mask(results)
    block_codes, first_segments = factorize_coordinates(results, "segment", BLOCK_AXES)
    is_complete = get_complete_cell_mask(mask, block_codes)

    def compute_rates(protocol: Protocol) -> FloatArray:
        parts = {
            part: sum_by_group(
                get_masked_part(results, get_protocol_variable(part, protocol), mask), block_codes
            )
            for part in definition.parts
        }
        return np.where(is_complete, definition.compute_from_parts(parts), np.nan)

    def is_significant(reversal: _Reversal) -> bool:
        segments = np.flatnonzero((block_codes == reversal.block) & mask[:, reversal.winner])
        cells = np.ix_(segments, [reversal.winner, reversal.loser])
        _, codes = np.unique(group_codes[segments], return_inverse=True)
        parts = {
            part: sum_by_group(
                results[get_protocol_variable(part, reversal.protocol)].to_numpy()[cells], codes
            )
            for part in definition.parts
        }
        winner_rates, loser_rates = np.asarray(definition.compute_from_parts(parts)).T
        return _has_positive_mean(winner_rates - loser_rates)

    rates = compute_rates(shown_protocol)
    best_configs = [
        pd.Series(block_rates).fillna(np.inf).groupby(methods).idxmin().tolist()
        for block_rates in rates
    ]
    reversals = [
        reversal
        for protocol in protocols
        for reversal in _iter_reversals(rates, compute_rates(protocol), best_configs, protocol)
    ]
    reversals.sort(key=lambda reversal: -reversal.deficit)
    group_codes = get_group_codes(results)
    largest = next(filter(is_significant, reversals), None)
    if largest is None:
        return []
    labels = format_config_labels(results)
    block_labels = {
        axis: format_axis_value(axis, texts[largest.block])
        for axis in BLOCK_AXES
        if len(set(texts := format_coordinate(results, axis)[first_segments])) > 1
    }
    scope = "".join(f", {axis} {label}" for axis, label in block_labels.items() if label)
    return [
        f"The ranking depends on the protocol{scope.replace(',', ' for', 1)}: "
        f"{labels[largest.winner]} leads {labels[largest.loser]} by {100 * largest.lead:.2f} "
        f"points under {shown_protocol.name}, but trails it by {100 * largest.deficit:.2f} under "
        f"{largest.protocol.name}."
    ]


def _iter_reversals(
    rates: FloatArray,
    other_rates: FloatArray,
    configs_by_block: Sequence[Sequence[int]],
    protocol: Protocol,
) -> Iterator[_Reversal]:
    """Compare the pairs of `configs_by_block` in two arrays of shape (n_blocks, n_configs)."""
    for block, configs in enumerate(configs_by_block):
        values, other_values = rates[block, configs], other_rates[block, configs]
        leads, deficits = values - values[:, None], other_values[:, None] - other_values
        for i, j in np.argwhere(np.minimum(leads, deficits) >= _MIN_DIFFERENCE):
            yield _Reversal(deficits[i, j], leads[i, j], block, configs[i], configs[j], protocol)


def _has_positive_mean(differences: FloatArray) -> bool:
    """Apply a t-test to the finite `differences`. A permutation test would need six of them."""
    differences = differences[np.isfinite(differences)]
    count = len(differences)
    if count < 2:
        return False
    # The angle arctan(t / sqrt(count - 1)) has a density proportional to cos^(count - 2).
    # Integrating it avoids the import of SciPy, a sixth of the time of an unchanged sweep.
    angle = np.arctan2(differences.mean(), differences.std())
    angles = np.linspace(-np.pi / 2, [angle, np.pi / 2], _INTEGRATION_POINT_COUNT)
    area, total_area = np.trapezoid(np.cos(angles) ** (count - 2), angles, axis=0)
    return bool(area > _T_QUANTILE * total_area)

"""Paired differences from a baseline, ranks, and the recordings with the largest differences."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.query.aggregation import (
    TIE_DECIMALS,
    compute_metric,
    get_metric,
    pool_segments,
    sum_terms_by_group,
)
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    FloatArray,
    factorize_coordinates,
    format_config_labels,
    format_coordinate,
    get_config_axes,
    get_oracle_mask,
    get_reference_speech_mask,
    get_single_speaker_mask,
    group_indices,
    parse_coordinate_value,
)
from harness.analysis.statistics.estimates import CELL_DIMS
from harness.analysis.statistics.resampling import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_bootstrap_interval,
    compute_paired_p_values,
)
from harness.common.config_selection import (
    AmbiguousConfigError,
    parse_config_label,
    select_config,
)
from harness.common.errors import HarnessError
from harness.common.parameter_values import Value
from harness.store.schema import DONE
from harness_datasets.messages import format_truncated_list


def find_baseline(results: xr.Dataset, baseline: str | None) -> int:
    """Find the configuration that the others are compared with.

    Parameters
    ----------
    results
        Results of shape (segment, config).
    baseline
        A label, or a method followed by `AXIS=VALUE` items. None selects the method `baseline`,
        or else the first configuration, preferring one that has results and is neither an oracle
        nor `single-speaker`.

    Returns
    -------
    int
        The index along the dimension `config`.
    """
    methods = format_coordinate(results, "method")
    has_results = (results["status"] == DONE).any("segment").to_numpy()
    if baseline is None:
        # The scores must not decide: selecting the best would make random differences significant.
        sort_keys = [
            get_single_speaker_mask(results),
            methods != "baseline",
            get_oracle_mask(results),
            ~has_results,
        ]
        return int(np.lexsort(sort_keys)[0])

    labels = format_config_labels(results)
    if baseline in labels:
        index = labels.index(baseline)
    else:
        criteria = parse_config_label(baseline, methods.tolist())
        try:
            index = select_config(_list_configs(results), criteria)
        except AmbiguousConfigError as error:
            choices = format_truncated_list([repr(labels[config]) for config in error.indices], 3)
            raise HarnessError(
                f"baseline={baseline!r} is ambiguous: use one of {choices}"
            ) from None
    if not has_results[index]:
        raise HarnessError(f"baseline={baseline!r} has no finished segment: choose another")
    return index


def add_paired_differences(
    results: xr.Dataset,
    estimates: xr.Dataset,
    metric: str,
    baseline: int,
    seed: int = 0,
    by: Sequence[str] = BLOCK_AXES,
) -> xr.Dataset:
    """Test the difference between each configuration and the baseline, in each block.

    Parameters
    ----------
    results
        Results of shape (segment, config).
    estimates
        The output of `compute_estimates` for `results` and `by`.
    metric
        The metric to compare.
    baseline
        The index of the baseline configuration.
    seed
        The seed of the bootstrap and of the permutation test.
    by
        The segment axes of the blocks.

    Returns
    -------
    xarray.Dataset
        `estimates` with `difference`, `difference_low`, `difference_high`, `p`, `p_holm` and
        `significant`, of shape (block, config). Holm's correction covers all tested cells.
        `comparable` is false if exactly one of the configuration and the baseline was
        given reference speech. Such a difference has no interval and no test.
    """
    differences = _subtract_baseline(estimates[metric].to_numpy(), baseline)
    low, high, p_values = np.full((3, *differences.shape), np.nan)
    for block, terms in enumerate(sum_terms_by_group(results, metric, by)):
        if np.isfinite(differences[block]).any():
            low[block], high[block] = compute_bootstrap_interval(
                *terms, baseline=baseline, is_fraction=get_metric(metric).percent, seed=seed
            )
            p_values[block] = compute_paired_p_values(*terms, baseline, seed)
    has_reference_speech = get_reference_speech_mask(results)
    is_comparable = has_reference_speech == has_reference_speech[baseline]
    for values in (low, high, p_values):
        values[np.isnan(differences) | ~is_comparable] = np.nan
    adjusted_p_values = apply_holm_correction(p_values.ravel()).reshape(p_values.shape)
    return estimates.assign(
        difference=(CELL_DIMS, differences),
        difference_low=(CELL_DIMS, low),
        difference_high=(CELL_DIMS, high),
        comparable=(CELL_DIMS, np.broadcast_to(is_comparable, differences.shape)),
        p=(CELL_DIMS, p_values),
        p_holm=(CELL_DIMS, adjusted_p_values),
        significant=(CELL_DIMS, adjusted_p_values <= SIGNIFICANCE_LEVEL),
    )


def add_ranks(estimates: xr.Dataset, metric: str) -> xr.Dataset:
    """Add the `rank` within each block and, for each duration, the `mean_rank` over corpora.

    Tied configurations get their average rank. The mean rank is among the configurations that
    have a value on every corpus, and is NaN unless there are at least two.
    """
    sign = -1 if get_metric(metric).higher_is_better else 1
    costs = pd.DataFrame(sign * estimates[metric].to_numpy()).round(TIE_DECIMALS)
    mean_ranks = np.full(costs.shape, np.nan)
    duration_codes, _ = factorize_coordinates(estimates, "block", ["duration"])
    for blocks in group_indices(duration_codes):
        complete_costs = costs.iloc[blocks].dropna(how="all").dropna(axis=1)
        if len(complete_costs.columns) > 1:
            mean_ranks[blocks] = complete_costs.rank(axis=1).mean().reindex(costs.columns)
    ranks = costs.rank(axis=1).to_numpy()
    return estimates.assign(rank=(CELL_DIMS, ranks), mean_rank=(CELL_DIMS, mean_ranks))


def find_worst_recordings(
    results: xr.Dataset,
    metric: str,
    baseline: int,
    max_recordings: int,
    by: Sequence[str] = BLOCK_AXES,
) -> pd.DataFrame:
    """Find the recordings on which each configuration is worst relative to the baseline.

    Returns
    -------
    pandas.DataFrame
        Up to `max_recordings` rows for each block and configuration, worst first, with the
        columns `block`, `config`, `recording`, the metric, `baseline` and `difference`.
    """
    if max_recordings < 1:
        return pd.DataFrame()
    by_recording = pool_segments(results, [*by, "recording"])
    values = compute_metric(by_recording, metric).to_numpy()
    differences = _subtract_baseline(values, baseline)
    recordings, configs = np.nonzero(np.isfinite(differences))
    block_codes, _ = factorize_coordinates(by_recording, "block", by)
    rows = pd.DataFrame(
        {
            "block": block_codes[recordings],
            "config": configs,
            "recording": format_coordinate(by_recording, "recording")[recordings],
            metric: values[recordings, configs],
            "baseline": values[recordings, baseline],
            "difference": differences[recordings, configs],
        }
    )
    ascending = [True, True, get_metric(metric).higher_is_better]
    rows = rows.sort_values(["block", "config", "difference"], ascending=ascending)
    return rows.groupby(["block", "config"]).head(max_recordings)


def _list_configs(results: xr.Dataset) -> list[dict[str, Value]]:
    """List each configuration as a mapping, without the parameters that its method lacks."""
    configs: list[dict[str, Value]] = [{} for _ in range(results.sizes["config"])]
    for axis in (*get_config_axes(results), "oracle"):
        for config, text in zip(configs, format_coordinate(results, axis), strict=True):
            if text:
                config[axis] = parse_coordinate_value(axis, text)
    return configs


def _subtract_baseline(values: FloatArray, baseline: int) -> FloatArray:
    """Subtract the column `baseline` from every column, and set that column to NaN."""
    differences = values - values[:, [baseline]]
    differences[:, baseline] = np.nan
    return differences

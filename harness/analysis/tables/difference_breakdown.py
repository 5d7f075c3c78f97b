"""Paired tests of further metrics, such as the causes of error that make a difference in DER."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from harness.analysis.statistics.estimates import CELL_DIMS, compute_estimates
from harness.analysis.statistics.paired_comparison import add_paired_differences, add_ranks
from harness.analysis.statistics.resampling import SIGNIFICANCE_LEVEL, apply_holm_correction


def compare_further_metrics(
    results: xr.Dataset, metrics: Sequence[str], baseline: int, by: Sequence[str], seed: int
) -> dict[str, xr.Dataset]:
    """Test each of `metrics` against `baseline`, with one Holm correction over all of them.

    Returns
    -------
    dict of str to xarray.Dataset
        For each metric, the result of `add_paired_differences` and `add_ranks`.
    """
    if not metrics:
        return {}
    estimates = compute_estimates(results, by, metrics, seed)
    tests = [
        add_paired_differences(results, estimates, name, baseline, seed, by) for name in metrics
    ]
    p_values = np.array([test["p"].to_numpy() for test in tests])
    adjusted = apply_holm_correction(p_values.ravel()).reshape(p_values.shape)
    return {
        metric: add_ranks(test, metric).assign(
            p_holm=(CELL_DIMS, values), significant=(CELL_DIMS, values <= SIGNIFICANCE_LEVEL)
        )
        for metric, test, values in zip(metrics, tests, adjusted, strict=True)
    }

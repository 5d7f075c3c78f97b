"""Bootstrap intervals, paired permutation tests and Holm's correction, over groups of recordings.

A rate is a sum of numerators divided by a sum of denominators, both over the groups.
"""

import math

import numpy as np

from harness.analysis.query.aggregation import divide_or_nan, sum_by_group
from harness.analysis.query.coordinates import FloatArray, IndexArray

CONFIDENCE_LEVEL = 0.95
SIGNIFICANCE_LEVEL = 0.05
RESAMPLE_COUNT = 4000
MIN_RELIABLE_GROUP_COUNT = 8
"""With fewer groups than this, an interval is only approximate."""

NO_INTERVALS_NOTE = "No intervals: they need two or more independent recordings."

_MAX_RESAMPLING_UNITS = 1000
_MAX_PERMUTATIONS = 2**15
_PERMUTATION_BATCH_SIZE = 4096
_TIE_TOLERANCE = 1e-9


def draw_bootstrap_weights(group_count: int, seed: int = 0) -> FloatArray:
    """Draw how often each resample contains each group, shape (RESAMPLE_COUNT, group_count)."""
    draws = np.random.default_rng(seed).integers(group_count, size=(RESAMPLE_COUNT, group_count))
    draws += np.arange(RESAMPLE_COUNT)[:, None] * group_count
    return np.bincount(draws.ravel(), minlength=draws.size).reshape(draws.shape).astype(float)


def compute_bootstrap_interval(
    numerator: FloatArray,
    denominator: FloatArray,
    *,
    baseline: int | None = None,
    is_fraction: bool = False,
    seed: int = 0,
) -> FloatArray:
    """Compute the bootstrap confidence interval of each system's non-negative rate.

    Parameters
    ----------
    numerator, denominator : ndarray of shape (n_groups, n_systems)
        The terms of the rate, summed over each group.
    baseline
        The index of a system. If set, the intervals are of the paired differences from its rate.
    is_fraction
        Whether to bound the rate by 1. DER can exceed 1, so the bound is the largest resampled
        rate if that is higher.
    seed
        The seed of the resampling.

    Returns
    -------
    ndarray of shape (2, n_systems)
        The lower and upper limits, which are NaN with fewer than two groups.
    """
    if len(numerator) < 2:
        return np.full((2, numerator.shape[1]), np.nan)
    numerator, denominator = _sum_by_resampling_unit(numerator, denominator, seed)
    # Row 0 is the original sample.
    weights = np.vstack([np.ones(len(numerator)), draw_bootstrap_weights(len(numerator), seed)])
    rates = divide_or_nan(weights @ numerator, weights @ denominator)
    # With few effective groups, widening can take the limits outside the range of the rate.
    upper_bounds = np.fmax.reduce(rates, axis=0, initial=1.0 if is_fraction else np.inf)
    lower_bound = 0.0
    if baseline is not None:
        rates = rates - rates[:, [baseline]]
        lower_bound = -upper_bounds[baseline]
    limits = compute_percentile_interval(rates[0], rates[1:], denominator)
    return np.asarray(limits.clip(lower_bound, upper_bounds))


def compute_percentile_interval(
    estimate: FloatArray, resampled: FloatArray, group_sizes: FloatArray
) -> FloatArray:
    """Compute percentile intervals, widened for a small number of groups.

    Plain percentile intervals are too narrow by the factor z / t, and because the bootstrap
    divides by n instead of n − 1. Here n is Kish's effective number of groups, which decreases
    as `group_sizes` become unequal.

    Parameters
    ----------
    estimate : ndarray of shape (n_systems,)
        The statistic on the original sample.
    resampled : ndarray of shape (n_resamples, n_systems)
        The statistic on each resample. NaN values are ignored.
    group_sizes : ndarray of shape (n_groups, n_systems)
        The weight of each group, such as its scored seconds.

    Returns
    -------
    ndarray of shape (2, n_systems)
        The lower and upper limits, which are NaN with fewer than two groups of positive size.
    """
    from scipy.special import ndtri, stdtrit

    upper_quantile = (1 + CONFIDENCE_LEVEL) / 2
    sorted_values = np.sort(resampled, axis=0)
    last_indices = np.maximum(np.isfinite(sorted_values).sum(axis=0) - 1, 0)
    indices = np.rint(np.outer([1 - upper_quantile, upper_quantile], last_indices)).astype(int)
    percentiles = np.take_along_axis(sorted_values, indices, axis=0)

    n = np.maximum(divide_or_nan(group_sizes.sum(axis=0) ** 2, (group_sizes**2).sum(axis=0)), 2)
    n[(group_sizes > 0).sum(axis=0) < 2] = np.nan
    scale = np.sqrt(n / (n - 1)) * stdtrit(n - 1, upper_quantile) / ndtri(upper_quantile)
    return np.asarray(estimate + (percentiles - estimate) * scale)


def compute_paired_p_values(
    numerator: FloatArray, denominator: FloatArray, baseline: int, seed: int = 0
) -> FloatArray:
    """Test whether each system's rate equals the baseline's, by a paired permutation test.

    Under the null hypothesis, swapping the two systems' outputs on any group does not change the
    distribution of the difference. The p-value is the fraction of swap patterns that give at
    least the observed difference. This is valid for any number and size of groups.

    Parameters
    ----------
    numerator, denominator : ndarray of shape (n_groups, n_systems)
        The terms of the rate, summed over each group.
    baseline
        The index of the baseline system.
    seed
        The seed for sampling swap patterns when there are too many to enumerate.

    Returns
    -------
    ndarray of shape (n_systems,)
        Two-sided p-values, without correction for multiple comparisons.
    """
    numerator, denominator = _sum_by_resampling_unit(numerator, denominator, seed)
    baseline_numerator, baseline_denominator = numerator[:, [baseline]], denominator[:, [baseline]]
    joint_rate = divide_or_nan(
        (numerator + baseline_numerator).sum(axis=0),
        (denominator + baseline_denominator).sum(axis=0),
    )
    # These sum to a multiple of the difference in rates, and a swap negates only its own term.
    differences = numerator - baseline_numerator - joint_rate * (denominator - baseline_denominator)
    tolerance = _TIE_TOLERANCE * (1 + np.abs(differences).sum(axis=0))
    observed = np.abs(differences.sum(axis=0)) - tolerance

    group_count = len(differences)
    # A pattern and its complement give the same absolute difference, so half of them suffice.
    is_exact = 2 ** (group_count - 1) <= _MAX_PERMUTATIONS
    permutation_count = 2 ** (group_count - 1) if is_exact else _MAX_PERMUTATIONS
    batch_count = math.ceil(permutation_count / _PERMUTATION_BATCH_SIZE)
    rng = np.random.default_rng(seed)
    extreme_counts = np.zeros(differences.shape[1])
    for patterns in np.array_split(np.arange(permutation_count), batch_count):
        if is_exact:
            is_swapped = (patterns[:, None] >> np.arange(group_count)) & 1
        else:
            is_swapped = rng.integers(2, size=(len(patterns), group_count), dtype=np.int8)
        signs = 1.0 - 2.0 * is_swapped
        extreme_counts += (np.abs(signs @ differences) >= observed).sum(axis=0)

    if is_exact:
        p_values = extreme_counts / permutation_count
    else:
        # Sampling cannot reach the small p-values that many comparisons need; this bound can.
        hoeffding_bound = 2 * np.exp(-divide_or_nan(observed**2, 2 * (differences**2).sum(axis=0)))
        p_values = np.fmin((extreme_counts + 1) / (permutation_count + 1), hoeffding_bound)
    return np.where(np.isnan(observed), np.nan, p_values)


def compute_min_p_value(group_count: int) -> float:
    """Compute the smallest value that `compute_paired_p_values` can return."""
    return 2.0 ** (1 - group_count)


def apply_holm_correction(p_values: FloatArray) -> FloatArray:
    """Adjust `p_values` (n_tests,) by Holm's step-down method. NaN values are not tests."""
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def assign_resampling_units(group_count: int, seed: int = 0) -> IndexArray:
    """Return the resampling unit of each group, shape (group_count,).

    Each group is one unit, unless there are very many. Then they are partitioned at random,
    which preserves the variance of a sum and bounds the cost of resampling.
    """
    if group_count <= _MAX_RESAMPLING_UNITS:
        return np.arange(group_count)
    return np.random.default_rng(seed).permutation(group_count) % _MAX_RESAMPLING_UNITS


def _sum_by_resampling_unit(
    numerator: FloatArray, denominator: FloatArray, seed: int
) -> tuple[FloatArray, FloatArray]:
    units = assign_resampling_units(len(numerator), seed)
    return sum_by_group(numerator, units), sum_by_group(denominator, units)

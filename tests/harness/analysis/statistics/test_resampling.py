"""Bootstrap intervals and permutation tests, against brute force, SciPy and simulation."""

import itertools

import numpy as np
import pytest
from scipy import stats

from harness.analysis.statistics.resampling import (
    SIGNIFICANCE_LEVEL,
    apply_holm_correction,
    compute_bootstrap_interval,
    compute_min_p_value,
    compute_paired_p_values,
)
from tests.harness.analysis.synthetic import simulate_errors


@pytest.mark.parametrize("group_count", [1, 2, 5, 9])
def test_exact_p_value_matches_brute_force(group_count):
    errors, scored = simulate_errors(np.random.default_rng(group_count), group_count)

    def compute_difference(is_swapped):
        permuted = np.where(np.array(is_swapped)[:, None], errors[:, ::-1], errors)
        return abs(np.diff(permuted.sum(axis=0) / scored.sum(axis=0))[0])

    patterns = itertools.product([0, 1], repeat=group_count)
    differences = np.array([compute_difference(pattern) for pattern in patterns])
    expected = np.mean(differences >= differences[0] - 1e-12)
    assert compute_paired_p_values(errors, scored, 0)[1] == expected
    assert compute_paired_p_values(errors * [1, 0], scored, 0)[1] == compute_min_p_value(
        group_count
    )


def test_sampled_p_value_matches_scipy_and_reaches_small_values():
    errors, scored = simulate_errors(np.random.default_rng(3), 60)
    expected = stats.permutation_test(
        (errors[:, 1] - errors[:, 0],), np.sum, permutation_type="samples", random_state=0
    )
    actual = compute_paired_p_values(errors, scored, 0)[1]
    assert actual == pytest.approx(expected.pvalue, abs=0.025)
    assert compute_paired_p_values(errors * [1, 4], scored, 0)[1] < 1e-6


@pytest.mark.parametrize("group_count", [4, 8, 16])
@pytest.mark.parametrize("unequal_denominators", [False, True])
def test_false_positive_rate_is_controlled(group_count, unequal_denominators):
    rng = np.random.default_rng(group_count)
    trial_count, false_positive_count = 300, 0
    for _ in range(trial_count):
        errors, scored = simulate_errors(rng, group_count)
        scale = rng.uniform(0.5, 1.5, scored.shape) if unequal_denominators else 1
        p_value = compute_paired_p_values(errors * scale, scored * scale, 0)[1]
        false_positive_count += p_value <= SIGNIFICANCE_LEVEL
    assert false_positive_count <= stats.binom.ppf(0.99, trial_count, SIGNIFICANCE_LEVEL)


@pytest.mark.parametrize("group_count", [4, 8, 16])
def test_intervals_have_nominal_coverage_with_few_groups(group_count):
    rng = np.random.default_rng(group_count)
    intervals = [compute_bootstrap_interval(*simulate_errors(rng, group_count)) for _ in range(300)]
    low, high = np.hstack(intervals)
    assert 0.91 < np.mean((low <= 0.2) & (high >= 0.2)) < 0.99


@pytest.mark.parametrize("group_count", [300, 5000])
def test_intervals_from_many_groups_match_the_standard_error(group_count):
    errors, scored = simulate_errors(np.random.default_rng(0), group_count)
    rate = errors.sum(axis=0) / scored.sum(axis=0)
    standard_error = np.linalg.norm(errors - rate * scored, axis=0) / scored.sum(axis=0)
    low, high = compute_bootstrap_interval(errors, scored)
    assert high - low == pytest.approx(2 * 1.96 * standard_error, rel=0.1)


def test_one_group_has_no_interval():
    assert np.isnan(compute_bootstrap_interval(np.ones((1, 2)), np.ones((1, 2)))).all()
    assert np.isnan(
        compute_bootstrap_interval(np.array([[1.0], [0]]), np.array([[5.0], [0]]))
    ).all()


def test_identical_systems_have_p_value_one():
    assert compute_paired_p_values(np.ones((30, 2)), np.full((30, 2), 3.0), 0).tolist() == [1, 1]


def test_holm_correction_on_a_worked_example():
    adjusted = apply_holm_correction(np.array([0.01, 0.04, np.nan, 0.03, 0.005, 0.7]))
    assert adjusted == pytest.approx([0.04, 0.09, np.nan, 0.09, 0.025, 0.7], nan_ok=True)


@pytest.mark.parametrize(("short_recording_rate", "upper_bound"), [(0.9, 1), (3, 3)])
def test_intervals_stay_in_the_range_of_the_rate(short_recording_rate, upper_bound):
    scored = np.array([[25.0], [2], [1]]) * np.ones(2)
    errors = scored * [[0.01, 0.9], [0, 0.1], [short_recording_rate, 0]]
    low, high = compute_bootstrap_interval(errors, scored, is_fraction=True)
    assert low.tolist() == [0, 0]
    assert high.tolist() == [upper_bound, 1]
    difference = compute_bootstrap_interval(errors, scored, baseline=0, is_fraction=True)[:, 1]
    assert difference.tolist() == [-upper_bound, 1]

"""The test that stops a trial early."""

import numpy as np
import pytest

from harness.tuning.pruning import MetricTerms, estimate_if_worse, list_step_sizes

SECONDS = np.full(40, 100.0)


def test_step_sizes_double_up_to_all_segments():
    assert list_step_sizes(6) == [6]
    assert list_step_sizes(8) == [4, 8]
    assert list_step_sizes(1600) == [100, 200, 400, 800, 1600]


def test_pairing_detects_a_small_loss_on_segments_of_unequal_difficulty():
    errors = np.linspace(5, 60, 40)
    best, trial = MetricTerms(errors, SECONDS), MetricTerms(errors[:5] + 1, SECONDS[:5])
    assert estimate_if_worse(trial, best, higher_is_better=False) == pytest.approx(0.335)
    assert estimate_if_worse(trial, best, higher_is_better=True) is None
    tie = MetricTerms(errors[:5], SECONDS[:5])
    assert estimate_if_worse(tie, best, higher_is_better=False) is None


def test_trial_that_ties_on_all_segments_is_pruned_at_the_significance_level():
    rng = np.random.default_rng(0)
    errors = rng.uniform(10, 50, 40)
    pruned_count = 0
    for _ in range(2000):
        differences = rng.normal(0, 3, 40)
        trial = MetricTerms((errors + differences - differences.mean())[:20], SECONDS[:20])
        estimate = estimate_if_worse(trial, MetricTerms(errors, SECONDS), higher_is_better=False)
        pruned_count += estimate is not None
    assert pruned_count / 2000 == pytest.approx(0.05, abs=0.015)

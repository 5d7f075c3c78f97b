"""Tests of the significance of a change of ranking between protocols."""

import numpy as np
import pytest
from scipy import stats

from harness.analysis.query.protocol_rankings import _has_positive_mean


@pytest.mark.parametrize("count", [2, 3, 10, 1000, 100_000])
def test_significance_threshold_matches_scipy(count):
    noise = stats.zscore(np.random.default_rng(0).normal(size=count), ddof=1)
    critical_mean = stats.t.ppf(0.975, count - 1) / np.sqrt(count)
    assert _has_positive_mean(noise + 1.005 * critical_mean)
    assert not _has_positive_mean(noise + 0.995 * critical_mean)

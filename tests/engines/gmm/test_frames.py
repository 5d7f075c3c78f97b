"""Tests of feature standardization."""

import numpy as np

from harness_engines.gmm.frames import standardize_features


def test_standardized_features_have_zero_mean_and_unit_variance_unless_constant():
    features = np.float32(np.random.default_rng(0).normal(50, 3, (100_000, 3)))
    features[:, 2] = 7.3
    standardized = standardize_features(features)
    np.testing.assert_allclose(standardized.mean(axis=0, dtype=float), 0, atol=1e-5)
    np.testing.assert_allclose(standardized.std(axis=0, dtype=float), [1, 1, 0], atol=1e-5)
    assert standardize_features(features[:0]).shape == (0, 3)

"""Merge features, compared with SciPy."""

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from harness_engines.auto.merge_features import MergeFeatureExtractor
from harness_engines.auto.partition import Partition


def compute_gaussian_log_likelihood(frames):
    return multivariate_normal(cov=np.cov(frames.T, bias=True)).logpdf(frames).sum()


def test_covariance_loss_matches_gaussian_log_likelihood_ratio(labeled_blocks):
    blocks, labels = labeled_blocks
    clusters = [blocks.frames[labels == cluster, :, :30].reshape(-1, 30) for cluster in (0, 2)]
    clusters = [frames - frames.mean(axis=0) for frames in clusters]
    separate = sum(map(compute_gaussian_log_likelihood, clusters))
    pooled = compute_gaussian_log_likelihood(np.vstack(clusters))
    expected = 2 * (separate - pooled) * sum(1 / len(frames) for frames in clusters)

    features = MergeFeatureExtractor(blocks).compute_pair_features(Partition(blocks, labels))

    assert np.exp(features["log_covariance_loss"][0, 2]) == pytest.approx(expected, rel=0.02)

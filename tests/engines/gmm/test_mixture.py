"""Tests of GMM training and scoring against scikit-learn and SciPy."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.mixture import GaussianMixture

from harness_engines.gmm.frames import TiledFrames, standardize_features
from harness_engines.gmm.mixture import (
    VARIANCE_FLOOR,
    Gmm,
    compute_log_likelihoods,
    fit_gmm,
    fit_merged_gmm,
    initialize_gmm,
    split_heaviest_gaussian,
)


def generate_features(frame_count, dimension_count=19):
    """Return standardized features drawn from four consecutive Gaussian clusters."""
    rng = np.random.default_rng(frame_count)
    means = rng.normal(size=(4, dimension_count))[np.arange(frame_count) * 4 // frame_count]
    return standardize_features(np.float32(means + rng.normal(size=means.shape)))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("frame_count", "dimension_count", "gaussian_count"),
    [(63, 2, 2), (64, 1, 1), (65, 3, 3), (3000, 19, 5), (5000, 40, 17)],
)
def test_em_and_likelihoods_match_scikit_learn(frame_count, dimension_count, gaussian_count):
    features = generate_features(frame_count, dimension_count)
    frames = TiledFrames.from_features(features)
    initial_gmm = initialize_gmm(features, gaussian_count)
    expected = GaussianMixture(
        gaussian_count,
        covariance_type="diag",
        max_iter=5,
        tol=0,
        reg_covar=VARIANCE_FLOOR,
        init_params="random",
        weights_init=np.full(gaussian_count, 1 / gaussian_count),
        means_init=np.float64(initial_gmm.means),
        precisions_init=1 / np.float64(initial_gmm.variances),
    ).fit(np.float64(features))

    gmm = fit_gmm(initial_gmm, frames, 5)

    np.testing.assert_allclose(gmm.weights, expected.weights_, atol=1e-5)
    np.testing.assert_allclose(gmm.means, expected.means_, atol=1e-4)
    np.testing.assert_allclose(gmm.variances, expected.covariances_, atol=1e-4)
    scores = compute_log_likelihoods([gmm], frames)[0]
    np.testing.assert_allclose(scores, expected.score_samples(np.float64(features)), atol=1e-3)


def test_likelihoods_are_precise_far_from_origin_and_means():
    means = np.float32([[30, -30], [30.1, -30]])
    gmm = Gmm(np.float32([0.3, 0.7]), means, np.full((2, 2), 0.01, np.float32))
    features = np.float32([[30.05, -30], [0, 0], [-500, 900]])
    log_densities = norm.logpdf(np.float64(features)[:, None], means, 0.1).sum(axis=2)
    expected = logsumexp(log_densities, b=gmm.weights, axis=1)
    actual = compute_log_likelihoods([gmm], TiledFrames.from_features(features))[0]
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_concatenated_tiles_match_concatenated_features():
    features = generate_features(500)
    first_rows, second_rows = np.arange(0, 500, 5), np.arange(1, 500, 3)
    first_frames = TiledFrames.from_features(features, first_rows)
    frames = first_frames + TiledFrames.from_features(features, second_rows)
    expected_frames = TiledFrames.from_features(features[np.append(first_rows, second_rows)])
    gmm = initialize_gmm(features, 3)
    np.testing.assert_array_equal(
        compute_log_likelihoods([gmm], frames), compute_log_likelihoods([gmm], expected_frames)
    )
    np.testing.assert_allclose(
        fit_gmm(gmm, frames, 2).means, fit_gmm(gmm, expected_frames, 2).means, atol=1e-5
    )


def test_training_preserves_initial_gmm_and_keeps_unused_gaussian_finite():
    features = generate_features(200)
    frames = TiledFrames.from_features(features)
    initial_gmm = initialize_gmm(features, 2)
    initial_gmm.means[1] = 1000
    gmm = fit_gmm(initial_gmm, frames, 3)
    assert (initial_gmm.means[1] == 1000).all()
    assert gmm.weights[1] < 1e-6
    assert np.isfinite(compute_log_likelihoods([gmm], frames)).all()


def test_merged_gmm_starts_as_weighted_sum_of_densities():
    features = generate_features(300)
    parents = initialize_gmm(features[:100], 2), initialize_gmm(features[100:], 3)
    parent_frames = [TiledFrames.from_features(chunk) for chunk in np.split(features, [60])]
    merged_gmm, total_score = fit_merged_gmm(parents, parent_frames, iteration_count=0)
    frames = TiledFrames.from_features(features)
    *parent_scores, merged_scores = compute_log_likelihoods([*parents, merged_gmm], frames)
    assert total_score == pytest.approx(merged_scores.sum(), rel=1e-5)
    expected = logsumexp(parent_scores, b=[[0.2], [0.8]], axis=0)
    np.testing.assert_allclose(merged_scores, expected, rtol=1e-5)


def test_split_gaussian_converges_to_two_modes():
    rng = np.random.default_rng(0)
    features = np.float32(rng.choice([-1, 1], (1000, 1)) + rng.normal(0, 0.2, (1000, 6)))
    initial_gmm = split_heaviest_gaussian(initialize_gmm(features, 1))
    gmm = fit_gmm(initial_gmm, TiledFrames.from_features(features), 10)
    np.testing.assert_allclose(gmm.means, [[-1] * 6, [1] * 6], atol=0.05)

"""Tests of the KBM against direct NumPy and SciPy implementations of the paper's Section 2."""

import numpy as np
import pytest
from scipy.stats import norm

from harness_engines.binary_key.kbm import (
    Gaussians,
    assign_blocks,
    find_top_gaussians,
    select_farthest_gaussians,
    train_kbm,
)


def generate_gaussians(gaussian_count, dimension_count=19):
    rng = np.random.default_rng(gaussian_count)
    shape = gaussian_count, dimension_count
    return Gaussians(rng.normal(0, 0.5, shape), rng.uniform(0.2, 2, shape))


def generate_features(frame_count, dimension_count=19):
    """Return random features whose mean changes every 50 frames."""
    rng = np.random.default_rng(frame_count)
    means = rng.normal(size=(frame_count // 50 + 1, dimension_count)).repeat(50, axis=0)
    noise = rng.normal(size=(frame_count, dimension_count))
    return (means[:frame_count] + noise).astype(np.float32)


def compute_kl2(gaussians):
    m1, v1 = gaussians.means[:, None], gaussians.variances[:, None]
    m2, v2 = gaussians.means, gaussians.variances
    kl = (np.log(v2 / v1) + (v1 + (m1 - m2) ** 2) / v2 - 1).sum(axis=2) / 2
    return kl + kl.T


def select_by_brute_force(gaussians, first_index, count):
    kl2, indices, distances = compute_kl2(gaussians), [first_index], [np.inf]
    while len(indices) < count:
        min_distances = kl2[indices].min(axis=0)
        indices.append(min_distances.argmax())
        distances.append(min_distances.max())
    return indices, distances


def compute_log_densities(features, gaussians):
    deviations = np.sqrt(gaussians.variances)
    return norm.logpdf(features[:, None], gaussians.means, deviations).sum(axis=2)


@pytest.mark.parametrize(("pool_size", "count"), [(1, 1), (2, 2), (64, 64), (65, 30), (300, 140)])
def test_farthest_point_selection_matches_brute_force(pool_size, count):
    pool = generate_gaussians(pool_size)
    indices, distances = select_farthest_gaussians(pool, pool_size // 2, count)
    expected_indices, expected_distances = select_by_brute_force(pool, pool_size // 2, count)
    assert indices.tolist() == expected_indices
    assert distances == pytest.approx(expected_distances, rel=1e-4)


def test_identical_gaussians_are_each_selected_once():
    pool = Gaussians(np.zeros((130, 3)), np.ones((130, 3)))
    indices, _ = select_farthest_gaussians(pool, 7, 130)
    assert sorted(indices) == list(range(130))


@pytest.mark.parametrize("hop", [1, 30, 70, 150], ids="every {} frames".format)
def test_kbm_starts_from_best_fitting_window(hop):
    features = generate_features(100 + 39 * hop)
    windows = np.array([features[i * hop : i * hop + 100] for i in range(40)], np.float64)
    pool = Gaussians(windows.mean(axis=1), windows.var(axis=1))
    scores = [compute_log_densities(window, pool)[:, i].sum() for i, window in enumerate(windows)]
    expected_indices, _ = select_by_brute_force(pool, np.argmax(scores), 15)
    kbm = train_kbm(features, size=15, pool_size=40, window_frames=100)
    assert kbm.means == pytest.approx(pool[expected_indices].means)
    assert kbm.variances == pytest.approx(pool[expected_indices].variances)


@pytest.mark.parametrize(
    ("frame_count", "expected_size"), [(3000, 896), (2199, 896), (1199, 448), (50, 1)]
)
def test_kbm_shrinks_below_22_seconds(frame_count, expected_size):
    assert len(train_kbm(generate_features(frame_count))) == expected_size


@pytest.mark.parametrize(
    ("frame_count", "kbm_size", "count"), [(1, 3, 5), (64, 100, 1), (333, 896, 5), (130, 40, 12)]
)
def test_top_gaussians_have_highest_likelihoods(frame_count, kbm_size, count):
    features, kbm = generate_features(frame_count), generate_gaussians(kbm_size)
    expected = np.argsort(-compute_log_densities(features, kbm), axis=1)[:, :count]
    assert find_top_gaussians(features, kbm, count).T.tolist() == expected.tolist()


@pytest.mark.parametrize(("frame_count", "block_frames"), [(3, 10), (995, 10), (2500, 1)])
def test_blocks_are_assigned_by_maximum_likelihood(frame_count, block_frames):
    features, gaussians = generate_features(frame_count), generate_gaussians(25)
    block_starts = np.arange(0, frame_count, block_frames)
    block_scores = np.add.reduceat(compute_log_densities(features, gaussians), block_starts)
    expected = block_scores.argmax(axis=1)[np.arange(frame_count) // block_frames]
    assert assign_blocks(features, gaussians, block_frames).tolist() == expected.tolist()

"""Tests of the ILP against brute force. They need only NumPy, numba, PuLP and HiGHS."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest

from harness_engines.binary_key import presolve
from harness_engines.binary_key.ilp import GlobalClustering

THETAS = np.arange(50, 91) / 100


def generate_distances(seed, point_count):
    """Return a distance matrix. An odd seed gives few distinct values, and so many tied optima."""
    upper = np.triu(np.random.default_rng(seed).uniform(0.3, 1, (point_count, point_count)), 1)
    return (upper + upper.T).round(1 if seed % 2 else 5)


def compute_objective(distances, centers, theta=1.0):
    """Check the constraints, and evaluate Equation 3 with its sign corrected."""
    center_distances = distances[centers, np.arange(len(centers))]
    assert (centers[centers] == centers).all()
    assert (center_distances <= theta).all()
    return len(set(centers)) + center_distances.sum() / (distances.max() or 1)


def minimize_by_brute_force(distances, center_counts, theta=1.0):
    costs = np.where(distances <= theta, distances / (distances.max() or 1), np.inf)
    return min(
        center_count + costs[list(centers)].min(axis=0).sum()
        for center_count in center_counts
        for centers in combinations(range(len(costs)), center_count)
    )


@pytest.mark.parametrize("max_nodes", [presolve.MAX_NODES, 0], ids=["presolve", "HiGHS"])
@pytest.mark.parametrize("point_count", range(1, 9))
def test_threshold_solution_matches_brute_force(point_count, max_nodes, monkeypatch):
    monkeypatch.setattr(presolve, "MAX_NODES", max_nodes)
    for seed in range(30 if max_nodes else 6):
        distances = generate_distances(seed, point_count)
        ilp = GlobalClustering(distances)
        for theta in (0, 0.4, 0.5, 0.6, 0.8, 1):
            expected = minimize_by_brute_force(distances, range(1, point_count + 1), theta)
            actual = compute_objective(distances, ilp.solve_for_threshold(theta), theta)
            assert actual == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_fixed_count_solution_matches_brute_force(seed):
    distances = generate_distances(seed, 8)
    for center_count in range(1, 9):
        centers = GlobalClustering(distances).solve_for_count(center_count)
        assert len(set(centers)) == center_count
        expected = minimize_by_brute_force(distances, [center_count])
        assert compute_objective(distances, centers) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_presolve_matches_highs_on_larger_problems(seed, monkeypatch):
    distances, theta = generate_distances(seed, 16), 0.4 + seed / 10
    assert presolve.presolve_centers(np.where(distances <= theta, distances, np.inf)).any()
    presolve_centers = GlobalClustering(distances).solve_for_threshold(theta)
    monkeypatch.setattr(presolve, "MAX_NODES", 0)
    highs_centers = GlobalClustering(distances).solve_for_threshold(theta)
    expected = compute_objective(distances, highs_centers, theta)
    assert compute_objective(distances, presolve_centers, theta) == pytest.approx(expected)


def test_identical_points_give_expected_center_count():
    ilp = GlobalClustering(np.zeros((5, 5)))
    assert len(set(ilp.solve_for_threshold(0))) == 1
    assert len(set(ilp.solve_for_count(3))) == 3


@pytest.mark.parametrize("seed", range(4))
def test_solution_is_independent_of_previous_thetas(seed):
    distances = generate_distances(seed, 14)
    shared_ilp = GlobalClustering(distances)
    for theta in np.random.default_rng(seed).permutation(THETAS):
        expected = GlobalClustering(distances).solve_for_threshold(theta)
        assert (shared_ilp.solve_for_threshold(theta) == expected).all()


def test_presolved_problem_does_not_import_pulp():
    script = (
        "import sys, numpy; from harness_engines.binary_key.ilp import GlobalClustering;"
        "GlobalClustering(1 - numpy.eye(6)).solve_for_threshold(1); sys.exit('pulp' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0

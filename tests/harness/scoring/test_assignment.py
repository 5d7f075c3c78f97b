"""The sparse assignment solver, against SciPy's dense one."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from harness.scoring.assignment import solve_assignment


@pytest.mark.parametrize("density", [0.1, 0.4, 1])
def test_total_weight_matches_scipy(density):
    rng = np.random.default_rng(0)
    for _ in range(150):
        shape = rng.integers(1, 25, size=2)
        weights = rng.integers(1, rng.choice([3, 1000]), shape)
        weights *= rng.random(shape) < density
        rows, columns = np.nonzero(weights)
        selected = solve_assignment(rows, columns, 1.0 * weights[rows, columns], shape[1])
        assert len(set(rows[selected])) == len(set(columns[selected])) == len(selected)
        expected_weight = weights[linear_sum_assignment(weights, maximize=True)].sum()
        assert weights[rows[selected], columns[selected]].sum() == expected_weight

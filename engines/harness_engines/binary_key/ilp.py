"""Global clustering as an integer linear program (ILP): the paper's Equations 3 to 6.

Select centers, and assign every point to a center within distance θ, so as to minimize the number
of centers plus the sum of the normalized distances to them. This is a facility location problem.
The paper's Equation 3 is misprinted with the opposite sign on the distances.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Indices
from harness_engines.binary_key.presolve import presolve_centers
from harness_engines.errors import EngineError

type Matrix = NDArray[np.float64]

DISTANCE_TOLERANCE = 1e-6  # a distance equal to θ is within θ, despite float32 rounding


@dataclass(frozen=True, eq=False)
class GlobalClustering:
    """The ILP for one distance matrix.

    Solutions are cached but never used as warm starts. Each depends only on the distances and θ,
    so ties between optima are broken in the same way in every sweep.

    Attributes
    ----------
    distances : ndarray of shape (n_points, n_points)
        Symmetric distances, with a zero diagonal.
    """

    distances: Matrix
    _solution_cache: dict[tuple[bytes, int] | int, Indices] = field(
        default_factory=dict, repr=False
    )

    def solve_for_threshold(self, theta: float) -> Indices:
        """Return each point's center in an optimum with no point farther than `theta` from it."""
        is_edge = self.distances <= theta + DISTANCE_TOLERANCE
        costs = np.where(is_edge, self._normalize_distances(), np.inf)
        centers = np.arange(len(costs))
        components = _find_connected_components(is_edge)
        for component in np.flatnonzero(np.bincount(components) > 1):
            points = np.flatnonzero(components == component)
            # Edges are only added as θ grows, so their number identifies the subproblem.
            key = points.tobytes(), int(is_edge[points].sum())
            if key not in self._solution_cache:
                component_costs = costs[np.ix_(points, points)]
                is_center = presolve_centers(component_costs)
                if is_center is None:
                    is_center = _solve_with_highs(component_costs)
                self._solution_cache[key] = _assign_centers(component_costs, is_center)
            centers[points] = points[self._solution_cache[key]]
        return centers

    def solve_for_count(self, center_count: int) -> Indices:
        """Return each point's center in an optimum with `center_count` centers and no threshold."""
        if center_count not in self._solution_cache:
            costs = self._normalize_distances()
            is_center = _solve_with_highs(costs, center_count)
            self._solution_cache[center_count] = _assign_centers(costs, is_center)
        return self._solution_cache[center_count]

    def _normalize_distances(self) -> Matrix:
        return self.distances / (float(self.distances.max()) or 1.0)


def _solve_with_highs(costs: Matrix, center_count: int | None = None) -> NDArray[np.bool_]:
    """Return the mask of optimal centers. Pairs with infinite cost get no variable."""
    import pulp

    points = range(len(costs))
    problem = pulp.LpProblem("clustering", pulp.LpMinimize)
    # x[center, point] is 1 if the point is assigned to the center.
    x = {
        (center, point): problem.add_variable(f"x_{center}_{point}", 0, 1, cat="Integer")
        for center, point in np.argwhere(np.isfinite(costs)).tolist()
    }
    total_centers = pulp.lpSum(x[point, point] for point in points)
    total_distance = pulp.lpSum(float(costs[pair]) * variable for pair, variable in x.items())
    problem += total_centers + total_distance
    for point in points:
        problem += pulp.lpSum(x[center, point] for center in points if (center, point) in x) == 1
    for (center, point), variable in x.items():
        if center != point:
            problem += variable <= x[center, center]
    if center_count is not None:
        problem += total_centers == center_count
    problem.solve(pulp.HiGHS(msg=False, gapRel=0, gapAbs=0))
    is_center = np.array([(x[point, point].value() or 0) > 0.5 for point in points])
    if not is_center.any():
        raise EngineError(f"HiGHS found no solution for {len(costs)} input clusters: lower k")
    return is_center


def _assign_centers(costs: Matrix, is_center: NDArray[np.bool_]) -> Indices:
    """Return each point's nearest center. A center is assigned to itself, even in a tie."""
    centers = np.flatnonzero(is_center)
    return np.where(is_center, np.arange(len(costs)), centers[costs[centers].argmin(axis=0)])


def _find_connected_components(is_edge: NDArray[np.bool_]) -> Indices:
    """Return the lowest index in each point's connected component."""
    roots: Indices = is_edge.argmax(axis=1)
    while True:
        next_roots = np.where(is_edge, roots[roots], len(is_edge)).min(axis=1)
        if np.array_equal(next_roots, roots):
            return roots
        roots = next_roots

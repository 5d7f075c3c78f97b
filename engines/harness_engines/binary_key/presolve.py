"""Branch and bound for easy clustering ILPs: microseconds, where a solver takes milliseconds.

The lower bound is Erlenkotter's dual ascent for facility location. It usually equals the cost of
the corresponding primal solution, at the root or after a few branches, which proves optimality.
"""

import numpy as np
from numpy.typing import NDArray

from harness_engines.jit.kernel_cache import jit_kernel

MAX_NODES = 500  # branch-and-bound nodes to visit before falling back to the solver
TOLERANCE = 1e-9
FORBIDDEN_COST = 2.0  # exceeds the cost of making the point a center, so no optimum includes it
CLOSED, FREE, OPEN = -1, 0, 1  # a point is fixed as a non-center, undecided, or fixed as a center


def presolve_centers(costs: NDArray[np.float64]) -> NDArray[np.bool_] | None:
    """Try to find provably optimal centers, at a cost of 1 per center.

    Parameters
    ----------
    costs : ndarray of shape (n_points, n_points)
        Symmetric assignment costs of at most 1, or infinity for a forbidden assignment.

    Returns
    -------
    ndarray of shape (n_points,) or None
        Mask of the centers, or None if optimality was not proven within `MAX_NODES` nodes.
    """
    is_center = np.zeros(len(costs), np.bool_)
    stack = np.full((len(costs) + 1, len(costs)), FREE, np.int8)
    finite_costs = np.minimum(costs, FORBIDDEN_COST)
    is_optimal = _run_branch_and_bound(finite_costs, stack, is_center, MAX_NODES)
    return is_center if is_optimal else None


@jit_kernel
def _run_branch_and_bound(
    costs: NDArray[np.float64],
    stack: NDArray[np.int8],
    is_center: NDArray[np.bool_],
    max_nodes: int,
) -> bool:
    """Write the best solution to `is_center`, and return whether the search was completed.

    The search is depth first. Each row of `stack` is a node: the state of every point.
    """
    point_count = len(costs)
    duals, slacks = np.empty(point_count), np.empty(point_count)
    best_cost, depth = np.inf, 0
    for _ in range(max_nodes):
        states = stack[depth]
        lower_bound = _run_dual_ascent(costs, states, duals, slacks)
        # The primal solution opens the centers with zero slack. Its cost exceeds the bound only
        # if some point's dual contributes to two of them, so branch on one of those two.
        cost, branch_point = 0.0, -1
        for point in range(point_count):
            assignment_cost, previous_center = FORBIDDEN_COST, -1
            for center in range(point_count):
                if slacks[center] <= TOLERANCE:
                    if states[center] == FREE and costs[point, center] < duals[point]:
                        if branch_point < 0:
                            branch_point = previous_center
                        previous_center = center
                    assignment_cost = min(assignment_cost, costs[point, center])
            cost += assignment_cost + (slacks[point] <= TOLERANCE)
        if cost < best_cost - TOLERANCE:
            best_cost = cost
            for point in range(point_count):
                is_center[point] = slacks[point] <= TOLERANCE
        if branch_point >= 0 and lower_bound < best_cost - TOLERANCE:
            depth += 1
            for point in range(point_count):
                stack[depth, point] = states[point]
            states[branch_point], stack[depth, branch_point] = CLOSED, OPEN
        elif depth:
            depth -= 1
        else:
            return True
    return False


@jit_kernel
def _run_dual_ascent(
    costs: NDArray[np.float64],
    states: NDArray[np.int8],
    duals: NDArray[np.float64],
    slacks: NDArray[np.float64],
) -> float:
    """Fill `duals` and `slacks`, and return the lower bound of the node with these `states`.

    Each point's dual variable is raised in turn, until it is blocked by a center with zero slack.
    """
    point_count = len(costs)
    lower_bound = 0.0
    for point in range(point_count):
        duals[point] = 0.0
        slacks[point] = np.inf if states[point] == CLOSED else 1.0 - states[point]
        lower_bound += states[point] == OPEN
    has_increased = True
    while has_increased:
        has_increased = False
        for point in range(point_count):
            dual, point_costs = duals[point], costs[point]
            # Raise it at most to the next center's cost, so that all duals grow evenly.
            new_dual = FORBIDDEN_COST
            for center in range(point_count):
                cost = point_costs[center]
                new_dual = min(new_dual, dual + slacks[center] if cost <= dual else cost)
            if new_dual > dual:
                for center in range(point_count):
                    slacks[center] -= new_dual - dual if point_costs[center] <= dual else 0.0
                duals[point], has_increased = new_dual, True
                lower_bound += new_dual - dual
    return lower_bound

"""Maximum-weight bipartite matching, for the optimal one-to-one speaker mapping.

The solver finds shortest augmenting paths over a sparse list of pairs. It needs neither a dense
speaker-by-speaker matrix nor SciPy, whose import takes longer than scoring a corpus.
"""

import numpy as np
from numpy.typing import NDArray

from harness.scoring.compilation import jit_helper

type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]


@jit_helper
def solve_assignment(
    rows: Integers, columns: Integers, weights: Floats, column_count: int
) -> Integers:
    """Select the pairs with the maximum total weight that use no row or column twice.

    Parameters
    ----------
    rows, columns
        Row and column index of each pair, shape (n_pairs,), sorted by row.
    weights
        Weight of each pair, shape (n_pairs,).
    column_count
        Number of columns.

    Returns
    -------
    ndarray of shape (n_selected,)
        Indices of the selected pairs, in column order.
    """
    row_count = rows[-1] + 1 if len(rows) else 0
    pair_of_column = np.full(column_count, -1)  # The selected pair, or -1.
    pair_of_row = np.full(row_count, -1)
    first_pair_of_row = np.full(row_count, -1)
    potential = np.zeros(column_count)
    distance = np.full(column_count, np.inf)  # Cost of the shortest path to each column.
    predecessor = np.full(column_count, -1)  # Last pair on that path.
    reached = np.full(column_count, -1)  # The visited columns, followed by the frontier.
    is_visited = np.full(column_count, 0)

    for first_pair in range(len(rows)):
        row = rows[first_pair]
        if first_pair_of_row[row] >= 0:
            continue
        first_pair_of_row[row] = first_pair

        # Dijkstra's search. A path ends at a free column, or at a row that becomes unmatched.
        row_distance, best_distance = 0.0, 0.0
        unmatched_row, end_column = row, -1
        visited_count = reached_count = 0
        while True:
            pair = first_pair_of_row[row]
            while pair < len(rows) and rows[pair] == row:
                column = columns[pair]
                new_distance = row_distance + potential[column] - weights[pair]
                if new_distance < min(distance[column], best_distance) and not is_visited[column]:
                    if distance[column] == np.inf:
                        reached[reached_count] = column
                        reached_count += 1
                    distance[column], predecessor[column] = new_distance, pair
                pair += 1
            nearest = visited_count
            for index in range(visited_count, reached_count):
                if distance[reached[index]] < distance[reached[nearest]]:
                    nearest = index
            if visited_count == reached_count or distance[reached[nearest]] >= best_distance:
                break
            column = reached[nearest]
            if pair_of_column[column] < 0:
                best_distance, end_column = distance[column], column
                break
            reached[nearest], reached[visited_count] = reached[visited_count], column
            is_visited[column] = 1
            visited_count += 1
            row = rows[pair_of_column[column]]
            row_distance = distance[column] + weights[pair_of_column[column]] - potential[column]
            if row_distance < best_distance:
                best_distance, unmatched_row = row_distance, row

        # Update the potentials and reset the search state.
        for column in reached[:reached_count]:
            potential[column] += is_visited[column] * (best_distance - distance[column])
            distance[column], is_visited[column] = np.inf, 0

        # Augment the matching along the path, starting from its end.
        if end_column < 0 and pair_of_row[unmatched_row] >= 0:
            end_column = columns[pair_of_row[unmatched_row]]
            pair_of_row[unmatched_row] = -1
        while end_column >= 0:
            pair = predecessor[end_column]
            replaced_pair = pair_of_row[rows[pair]]
            pair_of_column[end_column] = pair_of_row[rows[pair]] = pair
            end_column = columns[replaced_pair] if replaced_pair >= 0 else -1
    return pair_of_column[pair_of_column >= 0]

"""Selection of the windows to embed, within a budget of seconds."""

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Indices
from harness_engines.auto.blocks import Blocks
from harness_engines.auto.partition import build_initial_partition
from harness_engines.neural.windows import MIN_RELIABLE_BLOCKS, Windows

BUDGET_FACTOR = 5.0  # seconds embedded per square root of a section's seconds, at budget 1
SEED_FRACTION = 0.8  # of the default budget; the rest goes to uncertain windows
MIN_BUDGET_SECONDS = 25.0  # at budget 1; shorter speech is embedded in full
TYPICALITY_WEIGHT = 0.15  # seconds of duration that one standard deviation of score is worth
CLUSTER_SIZE_EXPONENT = 0.25  # a cluster's share of the seeds grows this slowly with its size
MISFIT_WEIGHT = 3.0  # of a poor best score, relative to a small margin


def compute_budget_seconds(blocks: Blocks, budget: float) -> float:
    """Convert the relative `budget` to seconds."""
    seconds = BUDGET_FACTOR * blocks.seconds**0.5
    return float(budget * max(seconds, MIN_BUDGET_SECONDS))


def select_seed_windows(
    blocks: Blocks, windows: Windows, is_overlapped: NDArray[np.bool_], budget: float
) -> Indices:
    """Select typical windows of every acoustic cluster, from which the speakers are found.

    Parameters
    ----------
    blocks : Blocks
        The speech.
    windows : Windows
        Its division into windows.
    is_overlapped : ndarray of shape (n_blocks,)
        Where the speech detector reported overlap. Such blocks do not count as a window's speech.
    budget : float
        The relative budget. Above 1 it adds no seeds, because further windows are mostly impure
        and would form spurious speakers.

    Returns
    -------
    ndarray of shape (n_seeds,)
        Sorted window indices.
    """
    seed_budget = min(budget, 1.0)
    seed_seconds = max(
        SEED_FRACTION * compute_budget_seconds(blocks, seed_budget),
        seed_budget * MIN_BUDGET_SECONDS,
    )
    if seed_seconds >= blocks.seconds:
        return np.arange(len(windows))

    partition = build_initial_partition(blocks)
    labels = partition.labels
    scores = np.vecdot(partition.scores, partition.membership)

    # A window belongs to the cluster of its middle block. Pure, long and typical ones come first.
    window_labels = labels[windows.block_bounds[:-1] + windows.block_counts // 2]
    is_pure = (labels == window_labels.repeat(windows.block_counts)) & ~is_overlapped
    pure_fractions = windows.sum_blocks(is_pure.astype(np.float32)) / windows.block_counts
    mean_scores = windows.sum_blocks(scores) / windows.block_counts
    seconds = windows.seconds
    qualities = pure_fractions * seconds
    qualities += TYPICALITY_WEIGHT * mean_scores / (mean_scores.std() + 1e-6)

    priorities = np.empty(len(windows), np.float32)
    for label in np.unique(window_labels):
        members = np.flatnonzero(window_labels == label)
        members = members[np.argsort(-qualities[members], kind="stable")]
        preceding_seconds = seconds[members].cumsum() - seconds[members]
        priorities[members] = preceding_seconds / seconds[members].sum() ** CLUSTER_SIZE_EXPONENT
    order = np.argsort(priorities, kind="stable")
    return np.sort(order[seconds[order].cumsum() - seconds[order] < seed_seconds])


def select_uncertain_windows(
    windows: Windows, block_scores: Floats, embedded_indices: Indices, max_seconds: float
) -> Indices:
    """Select the windows that fit two speakers about equally, or no speaker well.

    Parameters
    ----------
    windows : Windows
        All windows.
    block_scores : ndarray of shape (n_blocks, n_speakers)
        Score of each block for each speaker found so far.
    embedded_indices : ndarray
        The windows to exclude.
    max_seconds : float
        Limit on the total duration of the selection.

    Returns
    -------
    ndarray
        Sorted window indices.
    """
    scores = np.sort(windows.sum_blocks(block_scores), axis=1)
    margins = np.diff(scores[:, -2:], axis=1).sum(axis=1)  # 0 with one speaker
    seconds = windows.seconds
    confidences = margins / seconds**1.5 + MISFIT_WEIGHT * scores[:, -1] / seconds
    order = np.lexsort((confidences, windows.block_counts < MIN_RELIABLE_BLOCKS))
    order = order[~np.isin(order, embedded_indices)]
    return np.sort(order[seconds[order].cumsum() <= max_seconds])

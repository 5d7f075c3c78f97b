"""The division into windows, compared with an exhaustive search."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from harness_engines.auto.blocks import Blocks
from harness_engines.neural import windows

BLOCK_COUNT = 11


def compute_total_gain(blocks, bounds):
    total = 0.0
    for start, stop in pairwise(bounds):
        length = stop - start
        if length > windows.MAX_WINDOW_BLOCKS or blocks.follows_pause[start + 1 : stop].any():
            return -np.inf
        total += (blocks.embeddings[start:stop].sum(axis=0) ** 2).sum() / length
        total -= windows.WINDOW_PENALTY
        total -= windows.SHORT_WINDOW_PENALTY * (length < windows.MIN_RELIABLE_BLOCKS)
    return total


@pytest.mark.parametrize("seed", range(5))
def test_windows_maximize_the_total_gain(seed):
    rng = np.random.default_rng(seed)
    embeddings = rng.normal(size=(BLOCK_COUNT, 3)).astype(np.float32)
    pause_seconds = np.float32(rng.random(BLOCK_COUNT) < 0.1)
    blocks = Blocks(np.empty((BLOCK_COUNT, 25, 0)), embeddings, pause_seconds)
    expected = max(
        compute_total_gain(blocks, [0, *cuts, BLOCK_COUNT])
        for cut_count in range(BLOCK_COUNT)
        for cuts in combinations(range(1, BLOCK_COUNT), cut_count)
    )

    bounds = windows.Windows.from_blocks(blocks).block_bounds

    assert compute_total_gain(blocks, bounds) == pytest.approx(expected, abs=1e-4)

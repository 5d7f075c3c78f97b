"""Fixtures for the tests of `auto`'s components."""

import numpy as np
import pytest

from harness_engines.auto.blocks import Blocks

BLOCK_COUNT = 50


@pytest.fixture
def labeled_blocks():
    """Random blocks and their labels: three clusters that differ in mean and in variance."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=BLOCK_COUNT)
    frames = rng.normal(size=(BLOCK_COUNT, 25, 36)) * (1 + labels[:, None, None])
    embeddings = rng.normal(size=(BLOCK_COUNT, 7)) + labels[:, None]
    return Blocks(np.float32(frames), np.float32(embeddings), np.zeros(BLOCK_COUNT)), labels

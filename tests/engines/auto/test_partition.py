"""Held-out scores and centroid norms, compared with their direct definitions."""

import numpy as np
import pytest

from harness_engines.auto.blocks import BLOCKS_PER_CHUNK
from harness_engines.auto.partition import CENTROID_NOISE_WEIGHT, Partition


def compute_mean_cross_chunk_product(blocks, block_indices):
    chunk_indices = block_indices // BLOCKS_PER_CHUNK
    embeddings = blocks.embeddings[block_indices]
    return (embeddings @ embeddings.T)[chunk_indices[:, None] != chunk_indices].mean()


def test_scores_exclude_the_chunk_of_the_scored_block(labeled_blocks):
    blocks, labels = labeled_blocks
    chunk_indices = np.arange(len(blocks)) // BLOCKS_PER_CHUNK
    for (block_index, cluster), score in np.ndenumerate(Partition(blocks, labels).scores):
        in_other_chunk = chunk_indices != chunk_indices[block_index]
        member_indices = np.flatnonzero((labels == cluster) & in_other_chunk)
        centroid = blocks.embeddings[member_indices].mean(axis=0)
        unbiased = compute_mean_cross_chunk_product(blocks, member_indices)
        squared_norm = unbiased + CENTROID_NOISE_WEIGHT * (centroid @ centroid - unbiased)
        expected = blocks.embeddings[block_index] @ centroid - squared_norm / 2
        assert score == pytest.approx(expected, abs=1e-3)


def test_centroid_norms_exclude_products_within_a_chunk(labeled_blocks):
    blocks, labels = labeled_blocks
    expected = [
        compute_mean_cross_chunk_product(blocks, np.flatnonzero(labels == cluster))
        for cluster in range(3)
    ]
    _, squared_norms = Partition(blocks, labels).compute_centroid_products()
    np.testing.assert_allclose(squared_norms, expected, atol=1e-4)

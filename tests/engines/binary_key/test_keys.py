"""Tests of hit counting, binary keys and cumulative vectors."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from harness_engines.binary_key.keys import (
    BinaryKeys,
    CumulativeVectors,
    count_hits_by_label,
    count_hits_by_window,
    sum_counts_by_label,
)
from tests.engines.binary_key import reference_implementation


def generate_counts(kbm_size, mean_count):
    counts = np.random.default_rng(kbm_size).poisson(mean_count, (30, kbm_size)).astype(np.int32)
    counts[:, kbm_size // 2] += 1  # every row needs at least one hit
    return counts


@pytest.mark.parametrize("kbm_size", [1, 7, 64, 65, 896])
@pytest.mark.parametrize("mean_count", [0.05, 2, 1e6], ids=["sparse", "many ties", "large"])
@pytest.mark.parametrize("bit_fraction", [0.2, 1])
def test_keys_and_similarity_match_reference_implementation(kbm_size, mean_count, bit_fraction):
    counts, representation = generate_counts(kbm_size, mean_count), BinaryKeys(bit_fraction)
    keys = representation.encode_counts(counts)
    expected_bits = reference_implementation.compute_keys(counts, bit_fraction)
    bits = np.unpackbits(keys.view(np.uint8), axis=1, bitorder="little")
    assert (bits[:, :kbm_size] == expected_bits).all()
    assert not bits[:, kbm_size:].any()
    expected = reference_implementation.compute_similarity(expected_bits[:9], expected_bits)
    assert representation.compute_similarity(keys[:9], keys) == pytest.approx(expected)


def test_cumulative_vectors_use_cosine_similarity():
    counts, representation = generate_counts(896, 2), CumulativeVectors()
    similarity = representation.compute_similarity(
        representation.encode_counts(counts[:9]), representation.encode_counts(counts)
    )
    assert similarity == pytest.approx(1 - cdist(counts[:9], counts, "cosine"), abs=1e-5)


def test_hit_counts_match_bincount():
    rng = np.random.default_rng(0)
    top_gaussians = rng.integers(50, size=(5, 400), dtype=np.int16)
    labels = rng.integers(3, size=400)

    def count_hits(frames):
        return np.bincount(top_gaussians[:, frames].ravel(), minlength=50).tolist()

    starts, stops = np.array([0, 50, 399]), np.array([300, 60, 400])
    expected_by_window = [count_hits(slice(300)), count_hits(slice(50, 60)), count_hits([399])]
    assert count_hits_by_window(top_gaussians, starts, stops, 50).tolist() == expected_by_window

    expected_by_label = [count_hits(labels == label) for label in range(3)]
    assert count_hits_by_label(top_gaussians, labels, 50).tolist() == expected_by_label
    frame_counts = count_hits_by_window(top_gaussians, np.arange(400), np.arange(1, 401), 50)
    assert sum_counts_by_label(frame_counts, labels, 3).tolist() == expected_by_label

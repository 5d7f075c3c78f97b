"""Tests of agglomerative clustering on synthetic hit counts."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from harness_engines.binary_key.agglomerate import agglomerate_segments, find_partition_of_size
from tests.engines.binary_key import reference_implementation
from tests.engines.binary_key.synthetic import generate_segments


@pytest.mark.parametrize("hit_count", [30, 300])
def test_partitions_match_reference_implementation(hit_count):
    segments, initial_counts, _ = generate_segments(4, hit_count=hit_count)
    keys = reference_implementation.compute_keys(segments.counts)
    expected = reference_implementation.agglomerate_segments(keys, segments.counts, initial_counts)
    assert np.array_equal(agglomerate_segments(segments, initial_counts), expected)


def test_cluster_count_missing_from_history_is_reached():
    segments, initial_counts, reference = generate_segments(4, segment_count=24)
    partitions = agglomerate_segments(segments, initial_counts)
    first_and_last = [partitions[0], partitions[-1]]
    for cluster_count in range(1, 30):
        labels = find_partition_of_size(segments, first_and_last, cluster_count)
        assert set(labels) == set(range(min(cluster_count, 24)))
    assert adjusted_rand_score(reference, find_partition_of_size(segments, first_and_last, 4)) == 1


def test_split_separates_two_speakers():
    segments, _, reference = generate_segments(2)
    labels = find_partition_of_size(segments, [np.zeros_like(reference)], 2)
    assert adjusted_rand_score(reference, labels) == 1

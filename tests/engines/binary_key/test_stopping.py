"""Tests of the stopping criteria on synthetic hit counts."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from harness_engines.binary_key.agglomerate import agglomerate_segments
from harness_engines.binary_key.keys import BinaryKeys, CumulativeVectors
from harness_engines.binary_key.stopping import (
    MAX_T_TEST_SEGMENTS,
    STOPPING_CRITERIA,
    compute_t_statistics,
)
from tests.engines.binary_key import reference_implementation
from tests.engines.binary_key.synthetic import generate_segments


def select_partition(criterion, segments, initial_counts):
    return STOPPING_CRITERIA[criterion](segments, agglomerate_segments(segments, initial_counts))


@pytest.mark.parametrize("hit_count", [30, 300])
def test_t_statistics_match_reference_implementation(hit_count):
    segments, initial_counts, _ = generate_segments(4, hit_count=hit_count)
    partitions = agglomerate_segments(segments, initial_counts)
    keys = reference_implementation.compute_keys(segments.counts)
    similarity = reference_implementation.compute_similarity(keys, keys)
    expected = [
        reference_implementation.compute_t_statistic(similarity, labels)
        for labels in partitions[:-1]
    ]
    actual = compute_t_statistics(segments, partitions)
    assert actual == pytest.approx([*expected, np.nan], nan_ok=True)


@pytest.mark.parametrize("criterion", STOPPING_CRITERIA)
@pytest.mark.parametrize(
    "representation", [BinaryKeys(), CumulativeVectors()], ids=["jaccard", "cosine"]
)
@pytest.mark.parametrize("speaker_count", [2, 3, 4])
def test_criterion_recovers_distinct_speakers(criterion, representation, speaker_count):
    segments, initial_counts, reference = generate_segments(
        speaker_count, representation=representation
    )
    labels = select_partition(criterion, segments, initial_counts)
    assert adjusted_rand_score(reference, labels) == 1


@pytest.mark.parametrize("criterion", STOPPING_CRITERIA)
def test_subsampling_covers_entire_long_recording(criterion):
    segments, initial_counts, reference = generate_segments(4, 2 * MAX_T_TEST_SEGMENTS)
    labels = select_partition(criterion, segments, initial_counts)
    assert adjusted_rand_score(reference, labels) == 1


def test_spectral_criterion_can_select_one_speaker():
    segments, initial_counts, _ = generate_segments(1)
    assert not select_partition("spectral", segments, initial_counts).any()

"""Synthetic hit counts for the clustering tests."""

import numpy as np

from harness_engines.binary_key.keys import BinaryKeys, sum_counts_by_label
from harness_engines.binary_key.segments import Segments

BINARY_KEYS = BinaryKeys()
INITIAL_CLUSTER_COUNT = 12


def generate_segments(speaker_count, segment_count=150, hit_count=300, representation=BINARY_KEYS):
    """Return segments, the hit counts of the initial clusters, and the reference labels."""
    rng = np.random.default_rng(speaker_count)
    hit_probabilities = rng.dirichlet(np.ones(200), speaker_count)
    reference = np.arange(segment_count) * speaker_count // segment_count
    counts = rng.multinomial(hit_count, hit_probabilities[reference]).astype(np.int32)
    initial_labels = np.arange(segment_count) * INITIAL_CLUSTER_COUNT // segment_count
    initial_counts = sum_counts_by_label(counts, initial_labels, INITIAL_CLUSTER_COUNT)
    segments = Segments(representation, representation.encode_counts(counts), counts)
    return segments, initial_counts, reference

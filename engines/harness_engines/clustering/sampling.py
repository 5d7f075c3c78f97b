"""Subsampling that bounds the cost of clustering long recordings."""

import numpy as np

from harness_engines.arrays import Indices


def sample_indices_evenly(count: int, max_count: int) -> Indices:
    """Return the indices below `count`, or `max_count` evenly spaced ones if there are more."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.int64)

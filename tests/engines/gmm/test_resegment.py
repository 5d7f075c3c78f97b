"""Tests of GMM resegmentation."""

import numpy as np

from harness_engines.gmm.resegment import resegment_frames


def test_resegmentation_moves_boundary_and_preserves_labels():
    features = np.float32(np.random.default_rng(0).normal(size=(2000, 19)))
    features[1200:] += 1.5
    labels = resegment_frames(features, np.repeat([7, 3], 1000), max_gaussians=1, pass_count=2)
    assert labels.tolist() == [7] * 1200 + [3] * 800

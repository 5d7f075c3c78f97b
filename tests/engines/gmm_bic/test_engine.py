"""Tests of GMM/BIC clustering on synthetic features."""

import numpy as np
import pytest

from harness_engines.arrays import SAMPLE_RATE
from harness_engines.excerpt import Excerpt
from harness_engines.gmm.frames import standardize_features
from harness_engines.gmm_bic.clusters import ClusterModels
from harness_engines.gmm_bic.engine import cluster_frames
from harness_engines.gmm_bic.methods import diarize_excerpt
from harness_engines.gmm_bic.parameters import GmmBic
from harness_engines.source import Waveform

NOISE = np.float32(np.random.default_rng(0).normal(0, 1e-4, 40 * SAMPLE_RATE))
ZEROS = np.zeros_like(NOISE)


def generate_conversation(turn_speakers, turn_frames=400):
    """Return features and reference labels. Each speaker adds an offset to 12 shared phonemes."""
    rng = np.random.default_rng(0)
    reference = np.repeat(turn_speakers, turn_frames)
    phonemes = rng.normal(size=(12, 19))[rng.integers(12, size=len(reference))]
    speaker_offsets = rng.normal(size=(8, 19))[reference]
    return np.float32(phonemes + speaker_offsets + rng.normal(size=phonemes.shape)), reference


def count_speakers(features, parameters):
    labels, _ = cluster_frames(features, parameters)
    return len(set(labels))


def assert_same_partition(labels, reference):
    confusion = np.zeros((labels.max() + 1, reference.max() + 1))
    np.add.at(confusion, (labels, reference), 1)
    assert len(set(labels)) == len(set(reference))
    assert min(confusion.max(axis=0).sum(), confusion.max(axis=1).sum()) > 0.99 * len(reference)


@pytest.mark.parametrize("shortlist", [1, 3, "all"])
def test_clustering_recovers_speakers(shortlist):
    features, reference = generate_conversation([0, 0, 1, 1, 2, 0, 2, 2, 1, 0, 1, 2] * 2)
    labels, k = cluster_frames(features, GmmBic(k=10, g=2, shortlist=shortlist))
    assert k == 10
    assert_same_partition(labels, reference)


def test_subsampled_clustering_labels_all_frames():
    features, reference = generate_conversation([0, 0, 1, 1, 2, 0, 2, 2, 1, 0, 1, 2] * 3)
    labels, _ = cluster_frames(features, GmmBic(k=12, g=2, search_seconds=60))
    assert_same_partition(labels, reference)


def test_single_speaker_gives_one_cluster():
    features, _ = generate_conversation([0] * 15)
    assert count_speakers(features, GmmBic(k=4, g=2)) == 1


def test_delta_bic_is_positive_only_for_same_speaker():
    features, _ = generate_conversation([0, 1, 0], turn_frames=1500)
    clusters = ClusterModels(standardize_features(features), k=3, em_iterations=5)
    clusters.split_gaussians()
    clusters.retrain_gmms(np.repeat([0, 1, 2], 1500))
    pairs = clusters.find_closest_pairs("all")
    delta_bic = {pair: clusters.evaluate_merge(pair).delta_bic for pair in pairs}
    assert clusters.find_closest_pairs(1) == [(0, 2)]
    assert delta_bic[0, 2] > 0 > max(delta_bic[0, 1], delta_bic[1, 2])


@pytest.mark.parametrize("speakers", [1, 2, 3, 5, 12, 16])
@pytest.mark.parametrize("k", [2, 8])
def test_requested_speaker_count_is_exact(speakers, k):
    features, _ = generate_conversation([0, 1, 2, 0, 1, 2])
    assert count_speakers(features, GmmBic(k=k, speakers=speakers)) == speakers


def test_speaker_count_is_limited_by_speech_duration():
    features, _ = generate_conversation([0, 1], turn_frames=200)
    assert count_speakers(features, GmmBic(speakers=9)) == 2


def test_turns_respect_minimum_duration():
    features, _ = generate_conversation([0, 0, 0, 1, 2, 2, 2, 1, 1, 1, 0, 2] * 4, turn_frames=90)
    labels, _ = cluster_frames(features, GmmBic(min_duration=2, short_duration=1.2))
    turn_lengths = np.diff(np.flatnonzero(np.diff(labels, prepend=-1, append=-1)))
    assert len(turn_lengths) > 1
    assert turn_lengths.min() >= 120


@pytest.mark.parametrize(
    ("samples", "speech", "parameters", "expected_k"),
    [
        pytest.param(NOISE, [], GmmBic(), 1, id="no speech"),
        pytest.param(NOISE, [[1, 1.001]], GmmBic(), 1, id="less than a frame"),
        pytest.param(NOISE, [[1, 1.5]], GmmBic(), 1, id="half a second"),
        pytest.param(NOISE, [[0, 40]], GmmBic(k=3, g=4), 3, id="silence"),
        pytest.param(ZEROS, [[0, 40]], GmmBic(), 16, id="digital zeros"),
        pytest.param(ZEROS, [[0, 6]], GmmBic(k=128, g=64), 2, id="too many clusters"),
    ],
)
def test_degenerate_input_gives_one_speaker(samples, speech, parameters, expected_k):
    speech = np.array(speech, float).reshape(-1, 2)
    hypothesis = diarize_excerpt(Excerpt(Waveform(samples), 0, 40, speech), parameters)
    np.testing.assert_array_equal(hypothesis.spans, speech)
    assert not hypothesis.speakers.any()
    assert hypothesis.used == {"k": expected_k, "g": parameters.g}


def test_speakers_are_separated_with_more_gaussians_than_frames():
    features, _ = generate_conversation([0, 1], turn_frames=10)
    labels, k = cluster_frames(features, GmmBic(k=128, g=8, min_duration=0.01))
    assert k == 20
    assert not set(labels[:10]) & set(labels[10:])

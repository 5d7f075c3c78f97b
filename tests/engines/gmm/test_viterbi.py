"""Tests of Viterbi decoding with a minimum duration."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_engines.gmm import viterbi
from harness_engines.gmm.mixture import LazyLogLikelihoods, initialize_gmm
from harness_engines.gmm.viterbi import decode_viterbi


def measure_shortest_turn(path):
    return min(len(list(turn)) for _, turn in itertools.groupby(path))


@given(st.integers(1, 3), st.integers(1, 8), st.integers(1, 5), st.booleans(), st.integers(0, 999))
def test_path_matches_brute_force(model_count, frame_count, min_frames, has_switch_costs, seed):
    rng = np.random.default_rng(seed)
    scores = np.float32(rng.integers(-9, 9, (model_count, frame_count)))
    switch_costs = np.zeros(frame_count, np.float32)
    if has_switch_costs:
        switch_costs[:] = rng.integers(0, 6, frame_count)
    min_turn_frames = min(min_frames, frame_count)

    def score_path(path):
        return scores[path, range(frame_count)].sum() - switch_costs[1:] @ (np.diff(path) != 0)

    all_paths = itertools.product(range(model_count), repeat=frame_count)
    valid_paths = [path for path in all_paths if measure_shortest_turn(path) >= min_turn_frames]
    labels = decode_viterbi(scores, min_frames, switch_costs)
    assert measure_shortest_turn(labels) >= min_turn_frames
    assert score_path(labels) == pytest.approx(max(map(score_path, valid_paths)))


@pytest.mark.parametrize("min_frames", [1, 7, 50, 120])
def test_chunks_of_lazy_scores_give_the_same_path(monkeypatch, min_frames):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(1003, 3)).astype(np.float32)
    gmms = [initialize_gmm(chunk, 2) for chunk in np.array_split(features, 40)]
    scores = LazyLogLikelihoods(gmms, features)
    switch_costs = rng.random(len(features), np.float32)
    expected = decode_viterbi(scores[:, :], min_frames, switch_costs)
    assert len(set(expected)) > 2
    monkeypatch.setattr(viterbi, "CHUNK_FRAMES", 100)
    np.testing.assert_array_equal(decode_viterbi(scores, min_frames, switch_costs), expected)


def test_small_score_difference_is_resolved_after_three_hours():
    scores = np.full((2, 1_080_000), -30, np.float32)
    scores[0] += 0.001
    scores[1, -300:] += 0.002
    assert decode_viterbi(scores, 250).tolist() == [0] * 1_079_700 + [1] * 300


def test_empty_input_gives_empty_path():
    assert decode_viterbi(np.empty((2, 0), np.float32), 250).shape == (0,)

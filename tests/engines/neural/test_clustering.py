"""Clustering of synthetic embeddings whose noise follows the engine's model."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from harness_engines.auto.embedding import normalize_rows
from harness_engines.auto.merging import select_level
from harness_engines.neural import clustering


def make_windows(speaker_count):
    rng = np.random.default_rng(speaker_count)
    labels = np.arange(8 * speaker_count) % speaker_count
    seconds = rng.uniform(1, 2, len(labels)).astype(np.float32)
    voices = normalize_rows(rng.normal(size=(speaker_count, 192)))
    noise = normalize_rows(rng.normal(size=(len(labels), 192)))
    noise *= np.sqrt(clustering.NOISE_SECONDS / seconds)[:, None]
    embeddings = normalize_rows(np.float32(voices[labels] + noise))
    indices = np.arange(len(labels))
    return clustering.EmbeddedWindows(indices, seconds, embeddings, 0 * embeddings), labels


@pytest.mark.parametrize("speaker_count", [1, 2, 6])
def test_speakers_are_recovered(speaker_count):
    windows, expected = make_windows(speaker_count)
    hierarchy = clustering.build_hierarchy(windows, max_clusters=12, min_clusters=1)
    level = select_level(hierarchy, clustering.load_stopping_weights(), range(1, 13))
    assert adjusted_rand_score(expected, level.labels) == 1


def test_member_scores_equal_scores_of_models_without_the_member():
    windows, labels = make_windows(3)
    scores = clustering.SpeakerModels(windows, labels).score_members()
    for index in range(len(windows)):
        others = np.delete(np.arange(len(windows)), index)
        models = clustering.SpeakerModels(windows[others], labels[others])
        expected = models.score_embeddings(windows.embeddings[[index]])[0]
        np.testing.assert_allclose(scores[index], expected, atol=1e-4)


def test_repeated_windows_do_not_become_speakers():
    windows, labels = make_windows(2)
    rows = np.tile(np.arange(len(windows)), 8)
    hierarchy = clustering.build_hierarchy(windows[rows], max_clusters=12, min_clusters=1)
    level = select_level(hierarchy, clustering.load_stopping_weights(), range(1, 13))
    assert adjusted_rand_score(labels[rows], level.labels) == 1

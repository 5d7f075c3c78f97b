"""Tests of the conversions between an excerpt's speech regions, frames and turns."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_datasets.spans import as_spans, merge_spans, sum_durations
from harness_engines.excerpt import Excerpt
from harness_engines.source import Waveform

SOURCE = Waveform(np.arange(1, 64_001, dtype=np.float32))


class FrameIndexSpec:
    """A feature specification whose only feature is the frame index."""

    version = 1
    call_count = 0

    def extract(self, signal, start_frame, stop_frame):
        self.call_count += 1
        return np.arange(start_frame, stop_frame, dtype=np.float32)[:, None]


def test_features_are_copies_of_speech_frames_extracted_once():
    excerpt, spec = Excerpt(SOURCE, 1, 3, as_spans([[1, 1.02], [2.5, 2.53]])), FrameIndexSpec()
    excerpt.features(spec)[:] = 0
    assert excerpt.features(spec).ravel().tolist() == [100, 101, 250, 251, 252]
    assert spec.call_count == 1
    np.testing.assert_allclose(excerpt.times, [1.005, 1.015, 2.505, 2.515, 2.525])
    assert excerpt.samples()[[0, -1]].tolist() == [16_001, 48_000]


def test_turns_end_at_label_changes_and_pauses():
    excerpt = Excerpt(SOURCE, 0, 4, as_spans([[0.004, 0.04], [1, 1.001], [2, 2.023]]))
    hypothesis = excerpt.hypothesis(np.array([9, 9, 4, 4, 9, 9]), k=2)
    assert hypothesis.spans.tolist() == [[0.004, 0.02], [0.02, 0.04], [1, 1.001], [2, 2.023]]
    assert hypothesis.speakers.tolist() == [1, 0, 1, 1]
    assert hypothesis.used == {"k": 2}


@given(st.sets(st.integers(0, 400), max_size=12), st.integers(0, 999))
def test_turns_cover_speech_exactly_and_match_labels(milliseconds, seed):
    edges = sorted(milliseconds)[: len(milliseconds) // 2 * 2]
    excerpt = Excerpt(SOURCE, 0, 0.4, as_spans(edges) / 1000)
    labels = np.random.default_rng(seed).integers(3, size=len(excerpt.frames))
    hypothesis = excerpt.hypothesis(labels)
    np.testing.assert_array_equal(merge_spans(hypothesis.spans), excerpt.speech)
    assert sum_durations(hypothesis.spans) == pytest.approx(sum_durations(excerpt.speech))
    assert (hypothesis.spans[:, 1] > hypothesis.spans[:, 0]).all()
    turn_indices = np.searchsorted(hypothesis.spans[:, 0], excerpt.times + 1e-9) - 1
    _, expected_speakers = np.unique(labels, return_inverse=True)
    np.testing.assert_array_equal(hypothesis.speakers[turn_indices], expected_speakers)

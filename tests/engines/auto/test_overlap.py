"""Assignment of second speakers, compared with a brute-force search."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness_engines.auto.overlap import assign_overlap_speakers
from harness_engines.hypothesis import Hypothesis


@given(st.lists(st.tuples(st.integers(-1, 2), st.booleans()), max_size=30))
def test_overlap_is_assigned_to_the_nearest_other_speaker(timeline):
    """`timeline` has an entry per second: the speaker (−1 for silence), and an overlap flag."""
    speakers, overlap_flags = np.array(timeline, int).reshape(-1, 2).T
    spans = np.arange(len(speakers))[:, None] + [0.0, 1.0]
    is_speech = speakers >= 0
    hypothesis = Hypothesis(spans[is_speech], speakers[is_speech])

    result = assign_overlap_speakers(hypothesis, spans[overlap_flags == 1])

    for second, speaker in enumerate(speakers):
        expected = [speaker] if is_speech[second] else []
        other_seconds = np.flatnonzero(is_speech & (speakers != speaker))
        if is_speech[second] and overlap_flags[second] and len(other_seconds):
            nearest_second = other_seconds[abs(other_seconds - second).argmin()]
            expected.append(speakers[nearest_second])
        in_second = abs(result.spans.mean(axis=1) - second - 0.5) < 0.5
        assert result.speakers[in_second].tolist() == expected


def test_voice_scores_override_the_nearest_speaker_except_in_brief_overlap():
    hypothesis = Hypothesis(np.array([[0.0, 5], [5, 10], [10, 15]]), np.arange(3))
    overlap = np.array([[1.0, 2.0], [4.0, 4.1]])

    def score_spans(spans):
        return np.tile(np.float32([0.9, 0.1, 0.6]), (len(spans), 1))

    result = assign_overlap_speakers(hypothesis, overlap, score_spans)

    assert result.speakers[result.spans[:, 0] < 5].tolist() == [0, 2, 1]

"""Tests of cutting recordings into segments, and of their keys."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness.store.records import Corpus, StoredRecording
from harness.store.segments import RunRecording, cut_recording, iter_segment_counts
from harness.store.stored_turns import StoredTurns, pack_spans
from harness_datasets.spans import as_spans, subtract_spans, sum_durations
from harness_datasets.turns import Turns


def make_recording(uem, turns=()):
    reference = StoredTurns.from_turns(Turns.of(turns))
    stored = StoredRecording("r", "r", "", "", reference, pack_spans(as_spans(uem)))
    return RunRecording(Corpus("c", "", "", (stored,)), stored)


def test_each_region_is_cut_from_its_start():
    recording = make_recording([(10.1, 260), (300, 350), (400.3, 500.3)])
    bounds = [(segment.start, segment.end) for segment in cut_recording(recording, 100, None)]
    assert bounds == [(10.1, 110.1), (110.1, 210.1), (400.3, 500.3)]
    (full_segment,) = cut_recording(recording, None, None)
    np.testing.assert_array_equal(full_segment.regions, recording.uem)


@given(
    st.lists(st.integers(0, 100_000), min_size=2, max_size=6, unique=True),
    st.integers(1, 300),
    st.none() | st.integers(0, 9),
)
def test_segments_have_requested_duration_and_lie_inside_uem(edges, duration, seed):
    recording = make_recording(np.sort(edges)[: len(edges) // 2 * 2] / 100)
    segments = cut_recording(recording, duration, seed)
    assert dict(iter_segment_counts([recording.uem], [duration])) == {duration: len(segments)}
    regions = as_spans([segment.regions[0] for segment in segments])
    np.testing.assert_allclose(regions[:, 1] - regions[:, 0], duration)
    assert sum_durations(subtract_spans(regions, recording.uem)) < 1e-5


def test_seed_determines_offset():
    starts = [cut_recording(make_recording([(0, 190)]), 100, seed)[0].start for seed in (1, 1, 2)]
    assert starts[0] == starts[1] != starts[2]


def test_reference_key_ignores_order_and_labels_but_not_speaker_assignment():
    def compute_key(*turns):
        return make_recording([(0, 9)], turns).reference_key

    original_key = compute_key((0, 1, "a"), (1, 2, "b"), (2, 3, "a"))
    assert original_key == compute_key((2, 3, "z"), (0, 1, "z"), (1, 2, "y"))
    assert original_key != compute_key((0, 1, "a"), (1, 2, "b"), (2, 3, "b"))


def test_speakers_are_counted_inside_regions_only():
    recording = make_recording([(0, 10), (20, 30)], [(5, 6, "a"), (10, 20, "b"), (19, 21, "c")])
    assert cut_recording(recording, None, None)[0].count_speakers() == 2

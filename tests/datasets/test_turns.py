"""Tests of `Turns`."""

from harness_datasets.turns import Turns


def test_only_overlaps_of_the_same_speaker_are_merged():
    turns = Turns.of(
        [(5, 9, "a"), (0, 6, "a"), (1, 2, "a"), (9, 10, "a"), (3, 4, "b"), (7, 7, "b")]
    )
    assert list(turns.merge_self_overlaps()) == [(0, 9, "a"), (3, 4, "b"), (9, 10, "a")]
    assert turns.get_speech_spans().tolist() == [[0, 10]]

"""Tests of `check_dataset`."""

import numpy as np

from harness_datasets import check_dataset
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.datasets.corpus import write_audio, write_text


def test_demo_has_no_problems_and_is_labelled_synthetic():
    report = check_dataset("demo", decode=False)
    assert (report.note, report.problems) == ("synthetic", ())
    assert report.hours > 0.25


def test_statistics_match_brute_force(tmp_path):
    rng = np.random.default_rng(0)
    rows = [
        (start, start + rng.integers(1, 9), rng.choice(list("ABC")))
        for start in rng.integers(0, 50, 14)
    ]
    write_audio(tmp_path / "a.wav", np.full(8000 * 60, 0.1), 8000)
    write_text(tmp_path / "a.rttm", format_rttm({"a": Turns.of([*rows, (58, 59, "outside_uem")])}))
    write_text(tmp_path / "a.uem", "a 1 5 45")
    speaker_counts = [
        len({label for start, end, label in rows if start <= second < end})
        for second in range(5, 45)
    ]
    [summary] = check_dataset(tmp_path).recordings
    assert (summary.seconds, summary.speakers) == (40, 3)
    assert summary.speech == sum(count > 0 for count in speaker_counts)
    assert summary.overlap == sum(count > 1 for count in speaker_counts)

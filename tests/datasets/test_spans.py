"""Tests of the set operations on spans."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from harness_datasets.spans import (
    as_spans,
    intersect_spans,
    merge_spans,
    subtract_spans,
    sum_durations,
)

SPANS = st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=8).map(as_spans)


def get_covered_seconds(spans):
    return {second for start, end in spans.astype(int) for second in range(start, end)}


@given(SPANS, SPANS)
def test_operations_match_python_sets(left, right):
    left_seconds, right_seconds = get_covered_seconds(left), get_covered_seconds(right)
    merged_left, merged_right = merge_spans(left), merge_spans(right)
    for result, expected in (
        (merged_left, left_seconds),
        (intersect_spans(merged_left, merged_right), left_seconds & right_seconds),
        (subtract_spans(merged_left, merged_right), left_seconds - right_seconds),
    ):
        assert get_covered_seconds(result) == expected
        assert sum_durations(result) == len(expected)
        assert (np.diff(result.ravel()) > 0).all()

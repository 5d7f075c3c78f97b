"""`Scorer` and its kernels, against a brute-force scorer and on edge cases."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.common.errors import HarnessError
from harness.scoring.metrics import PARTS
from harness.scoring.protocol import PROTOCOLS, Protocol
from harness.scoring.scorer import Scorer
from harness_datasets.spans import as_spans
from harness_datasets.turns import Turns
from tests.harness.scoring.reference_scorers import TEST_PROTOCOLS, score_by_brute_force

FULL, FAIR = PROTOCOLS["full"], PROTOCOLS["fair"]

# Multiples of this step are inexact in binary. With so few of them, ties and shared boundaries
# are frequent.
STEP_SECONDS = 0.35


def make_span(start_steps, duration_steps):
    start = start_steps * STEP_SECONDS
    return start, start + duration_steps * STEP_SECONDS


span_strategy = st.builds(make_span, st.integers(0, 20), st.integers(0, 10))
turns_strategy = st.lists(st.tuples(span_strategy, st.sampled_from("abcd")), max_size=10).map(
    lambda rows: Turns.of((*span, label) for span, label in rows)
)
regions_strategy = st.lists(span_strategy, max_size=3).map(as_spans)
optional_region_strategy = regions_strategy.map(lambda regions: regions[:1])


@settings(max_examples=200)
@given(
    reference=turns_strategy,
    hypothesis=turns_strategy,
    uem=regions_strategy,
    excluded=optional_region_strategy,
    unscored=optional_region_strategy,
)
def test_parts_match_brute_force(reference, hypothesis, uem, excluded, unscored):
    reference = replace(reference, excluded=excluded, unscored=unscored)
    parts = Scorer(reference, uem, TEST_PROTOCOLS).score(hypothesis)
    for row, protocol in zip(parts, TEST_PROTOCOLS, strict=True):
        expected = score_by_brute_force(reference, hypothesis, uem, protocol)
        assert row == pytest.approx([expected[name] for name in PARTS], abs=1e-9)
    interpreted_parts = Scorer(reference, uem, TEST_PROTOCOLS, compiled=False).score(hypothesis)
    assert interpreted_parts == pytest.approx(parts, abs=1e-12)


@pytest.mark.parametrize(("one_turn_label", "two_turn_label"), ["ab", "ba"])
def test_mapping_tie_is_broken_by_error_not_by_label(one_turn_label, two_turn_label):
    reference = Turns.of([(0, 2, one_turn_label), (2, 3, two_turn_label), (3, 4, two_turn_label)])
    hypothesis = Turns.of([(0, 4, "x")])
    scorer = Scorer(reference, as_spans([0, 4]), [FAIR])
    assert scorer.map_speakers(hypothesis) == {"x": one_turn_label}
    assert scorer.score(hypothesis)[0, :4].tolist() == [2.5, 0, 0, 1]


def test_rounding_error_does_not_merge_adjacent_turns():
    assert 1.1 + 2.2 > 3.3
    reference = Turns.of([(1.1, 1.1 + 2.2, "ann"), (3.3, 5, "ann")])
    assert Scorer(reference, as_spans([0, 9]), [FAIR]).score(reference)[0, 0] == 2.9


def test_collar_of_boundary_outside_uem_extends_into_uem():
    reference = Turns.of([(0, 9.9, "ann"), (5, 30, "bob")])
    assert Scorer(reference, as_spans([10, 20]), [FAIR]).score(reference)[0, 0] == 9.85


def test_speakers_that_overlap_only_outside_uem_are_not_mapped():
    reference = Turns.of([(0, 4, "ann"), (4, 8, "bob")])
    hypothesis = Turns.of([(0, 4, "x"), (4, 8, "y")])
    assert Scorer(reference, as_spans([4, 8]), [FAIR]).map_speakers(hypothesis) == {"y": "bob"}


def test_scorer_accepts_any_array_layout_and_infinite_uem():
    spans = np.asfortranarray([[0, 4], [4, 8]], dtype=np.float32)
    spans.flags.writeable = False
    turns = Turns(spans, np.array([0, 1], np.int8), ("a", "b"))
    parts = Scorer(turns, as_spans([0, np.inf]), [FULL, Protocol(1e308)]).score(turns)
    assert parts[:, :4].tolist() == [[8, 0, 0, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("span", "speakers"), [((0, 1), [1]), ((0, 1), [-1]), ((0, 1), []), ((np.nan, 1), [0])]
)
def test_malformed_turns_are_rejected(span, speakers):
    scorer = Scorer(Turns.of([(0, 4, "ann")]), as_spans([0, 4]), [FULL])
    with pytest.raises(HarnessError, match=r"Turns\.spans must be finite and Turns\.speakers"):
        scorer.score(Turns(as_spans(span), np.array(speakers), ("x",)))


def test_memory_is_subquadratic_in_speaker_count():
    count = 2000
    reference = Turns.of((t, t + 1, f"r{t}") for t in range(count))
    hypothesis = Turns.of((t + 0.25, t + 1.25, f"h{t}") for t in range(count))
    tracemalloc.start()
    parts = Scorer(reference, as_spans([0, count]), [FULL], compiled=False).score(hypothesis)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert parts[0, :4].tolist() == [count, 0.25, 0, 0.25 * (count - 1)]
    assert peak_bytes < count * count  # A dense matrix would take 8 bytes per element.


@pytest.mark.parametrize("compiled", [True, False])
def test_too_many_overlapping_pairs_are_rejected(compiled):
    turns = Turns.of((0, 10, str(index)) for index in range(3000))
    with pytest.raises(HarnessError, match="pairs of turns overlap"):
        Scorer(turns, as_spans([0, 10]), [FULL], compiled=compiled).score(turns)

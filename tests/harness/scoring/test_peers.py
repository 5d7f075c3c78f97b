"""Comparison with md-eval and pyannote.metrics on seeded random recordings."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate, JaccardErrorRate

from harness.scoring.metrics import PARTS
from harness.scoring.protocol import PROTOCOLS, Protocol
from harness.scoring.score_files import score
from harness.scoring.scorer import Scorer
from harness_datasets.formats import format_rttm, format_uem, read_turns
from harness_datasets.turns import Turns
from tests.harness.scoring.reference_scorers import (
    DER_PARTS,
    MD_EVAL_TOLERANCE,
    TEST_PROTOCOLS,
    make_random_turns,
    make_random_uem,
    run_md_eval,
    score_by_brute_force,
)

parametrize_protocol = pytest.mark.parametrize(
    "protocol", TEST_PROTOCOLS, ids=lambda protocol: protocol.name
)


def make_corpus(seed, recording_count):
    """Return the reference, hypothesis and UEM by recording id.

    md-eval crashes if nothing is scored, so each recording ends with a turn that is always scored.
    """
    rng = np.random.default_rng(seed)
    names = [f"rec{index}" for index in range(recording_count)]
    reference = {name: Turns.of([*make_random_turns(rng, "r"), (33, 35, "r0")]) for name in names}
    hypothesis = {name: make_random_turns(rng, "h") for name in names}
    uem = {name: np.vstack([make_random_uem(rng), [32, 36]]) for name in names}
    return reference, hypothesis, uem


def write_corpus(directory, reference_rttm, hypothesis, uem):
    paths = [directory / name for name in ("ref.rttm", "hyp.rttm", "all.uem")]
    texts = reference_rttm, format_rttm(hypothesis), format_uem(uem)
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text)
    return paths


def assert_matches_md_eval(paths, reference, hypothesis, uem, protocol):
    """Compare DER's parts. md-eval may choose any of several optimal mappings."""
    md_eval_parts = run_md_eval(*paths, protocol)
    for name in reference:
        scorer = Scorer(reference[name], uem[name], [protocol], compiled=False)
        actual, expected = scorer.score(hypothesis[name])[0, :4], md_eval_parts[name]
        assert actual[:3] == pytest.approx(expected[:3], abs=MD_EVAL_TOLERANCE), name
        if actual[3] != pytest.approx(expected[3], abs=MD_EVAL_TOLERANCE):
            parts = score_by_brute_force(reference[name], hypothesis[name], uem[name], protocol)
            assert actual[3] == pytest.approx(parts["tied_confusions"].min()), name
            assert np.isclose(parts["tied_confusions"], expected[3]).any(), name


def has_adjacent_overlaps(turns):
    """Return whether one overlap ends where the next begins, which `md-eval -1 -c 0` can miss."""
    starts, ends = turns.spans.round(6).T
    return any(
        ((starts < time) & (ends >= time)).sum() > 1
        and ((starts < time) & (ends > time)).sum() < 2
        and ((starts <= time) & (ends > time)).sum() > 1
        for time in ends
    )


@parametrize_protocol
def test_array_scores_match_md_eval_on_written_files(tmp_path, protocol):
    reference, hypothesis, uem = make_corpus(seed=1, recording_count=200)
    if not protocol.collar and not protocol.overlap:
        reference = {
            name: turns for name, turns in reference.items() if not has_adjacent_overlaps(turns)
        }
        assert len(reference) > 100
    paths = write_corpus(tmp_path, format_rttm(reference), hypothesis, uem)
    assert_matches_md_eval(paths, reference, hypothesis, uem, protocol)


def test_only_md_eval_scores_adjacent_overlaps_cut_by_uem(tmp_path):
    reference = {"a": Turns.of([(0, 10, "ann"), (2, 4, "bob"), (4, 6, "cy")])}
    paths = write_corpus(tmp_path, format_rttm(reference), reference, {"a": np.array([[0.0, 5]])})
    assert score(*paths[:2], uem=paths[2], skip_overlap=True).pooled["scored"] == 2
    assert run_md_eval(*paths, Protocol(0, overlap=False))["a"][0] == 4


def format_rttm_with_events(rng, recording_id, turns):
    """Add random events. Each type has its own offset, so that their boundaries never coincide."""
    lines = [format_rttm({recording_id: turns})]
    for event_type, subtype, offset, max_count in (
        ("NOSCORE", "<NA>", 0.01, 2),
        ("NON-LEX", "laugh", 0.06, 5),
        ("LEXEME", "lex", 0.08, 20),
    ):
        for start in rng.choice(280, rng.integers(max_count + 1), replace=False):
            span = f"{start * 0.1 + offset:.2f} {rng.integers(1, 15) * 0.1:.1f}"
            lines.append(f"{event_type} {recording_id} 1 {span} word {subtype} r0 <NA> <NA>\n")
    return "".join(lines)


def format_rttm_with_transcript(rng, recording_id, turns):
    """Fill each turn with words and noises, as in NIST's references.

    No noise starts a turn or is adjacent to another: md-eval differs there (see docs/scoring.md).
    """
    lines = [format_rttm({recording_id: turns})]
    for start, end, label in turns:
        boundaries = np.unique([start, *rng.uniform(start, end, 3), end]).round(3)
        noise_start = rng.choice(boundaries[1:])
        if start >= 30:  # The final turn from `make_corpus` must stay scored.
            continue
        for event_start, event_end in pairwise(boundaries):
            is_noise = event_start == noise_start
            event_type, subtype = ("NON-LEX", "laugh") if is_noise else ("LEXEME", "lex")
            span = f"{event_start:.3f} {event_end - event_start:.3f}"
            lines.append(f"{event_type} {recording_id} 1 {span} word {subtype} {label} <NA> <NA>\n")
    return "".join(lines)


# Without a collar, a widened noise can end where an overlap does, which `md-eval -1` mishandles.
@pytest.mark.parametrize("protocol", PROTOCOLS.values(), ids=PROTOCOLS)
@pytest.mark.parametrize("format_reference", [format_rttm_with_events, format_rttm_with_transcript])
def test_noscore_and_non_lex_match_md_eval_before_and_after_round_trip(
    tmp_path, protocol, format_reference
):
    reference, hypothesis, uem = make_corpus(seed=2, recording_count=100)
    rng = np.random.default_rng(3)
    rttm = "".join(format_reference(rng, name, turns) for name, turns in reference.items())
    paths = write_corpus(tmp_path, rttm, hypothesis, uem)
    reference = read_turns(paths[0])
    assert sum(len(turns.unscored) for turns in reference.values()) > 100
    assert_matches_md_eval(paths, reference, hypothesis, uem, protocol)

    paths = write_corpus(tmp_path, format_rttm(reference), hypothesis, uem)
    assert_matches_md_eval(paths, reference, hypothesis, uem, protocol)


def build_annotation(turns):
    annotation = Annotation()
    for track, (start, end, label) in enumerate(turns):
        annotation[Segment(start, end), track] = label
    return annotation


def compute_pyannote_components(metric_class, reference, hypothesis, uem, protocol):
    metric = metric_class(collar=2 * protocol.collar, skip_overlap=not protocol.overlap)
    regions = Timeline([Segment(*region) for region in uem])
    annotations = build_annotation(reference), build_annotation(hypothesis)
    return metric(*annotations, uem=regions, detailed=True)


@parametrize_protocol
def test_scorers_match_pyannote_metrics(protocol):
    """The NIST scorer differs only in that it maps speakers before removing unscored time."""
    reference, hypothesis, uem = make_corpus(seed=4, recording_count=30)
    protocols = [protocol, replace(protocol, scorer="pyannote")]
    purity_index = list(PARTS).index("pure")
    for name in reference:
        inputs = reference[name], hypothesis[name], uem[name], protocol
        der = compute_pyannote_components(DiarizationErrorRate, *inputs)
        jer = compute_pyannote_components(JaccardErrorRate, *inputs)
        expected = [der[key] for key in ("total", "missed detection", "false alarm", "confusion")]
        scorer = Scorer(reference[name], uem[name], protocols, compiled=False)
        nist_parts, pyannote_parts = scorer.score(hypothesis[name])
        assert pyannote_parts[:4] == pytest.approx(expected)
        assert pyannote_parts[4:6] == pytest.approx([jer["speaker error"], jer["speaker count"]])
        assert nist_parts[:3] == pytest.approx(expected[:3], abs=1e-6)
        assert nist_parts[3] >= expected[3] - 1e-6
        if protocol.name == "full":
            assert nist_parts[3] == pytest.approx(expected[3], abs=1e-6)
        assert nist_parts[purity_index:] == pytest.approx(pyannote_parts[purity_index:], abs=1e-6)


def test_nist_maps_before_and_pyannote_after_removing_collars():
    short_turns = [(start, start + 0.6, "ann") for start in range(6)]
    reference = {"a": Turns.of([*short_turns, (7, 10, "bob")])}
    hypothesis = {"a": Turns.of([(0, 10, "x")])}
    nist = score(reference, hypothesis, protocol="fair", scorer="nist", mapping=True)
    pyannote = score(reference, hypothesis, protocol="fair", scorer="pyannote", mapping=True)
    assert (nist.mappings, pyannote.mappings) == ({"a": {"x": "ann"}}, {"a": {"x": "bob"}})
    assert [nist.pooled[part] for part in DER_PARTS] == pytest.approx([3.1, 0, 0.9, 2.5])
    assert [pyannote.pooled[part] for part in DER_PARTS] == pytest.approx([3.1, 0, 0.9, 0.6])

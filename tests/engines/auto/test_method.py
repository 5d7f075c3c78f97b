"""End-to-end tests of `auto` on the synthetic demo corpus, whose voices it was not fitted on."""

from functools import cache
from itertools import combinations

import numpy as np
import pytest

from harness.scoring.metrics import PARTS
from harness.scoring.protocol import PROTOCOLS
from harness.scoring.scorer import Scorer
from harness_datasets import load_dataset
from harness_datasets.spans import (
    as_spans,
    intersect_spans,
    merge_spans,
    subtract_spans,
    sum_durations,
)
from harness_datasets.turns import Turns
from harness_engines import EngineError
from harness_engines.arrays import SAMPLE_RATE
from harness_engines.auto import sections
from harness_engines.auto.methods import AUTO
from harness_engines.auto.parameters import SpeakerCount
from harness_engines.excerpt import Excerpt
from harness_engines.source import Waveform
from tests.datasets.corpus import read_samples

BIMODAL_VOICE = "kristin"  # its spectrum alternates between two modes from sentence to sentence
NONSPEECH_SECONDS = 20
NONSPEECH_GENERATORS = {
    "zeros": np.zeros,
    "constant": np.ones,
    "noise": lambda sample_count: np.random.default_rng(0).normal(size=sample_count),
}


@cache
def load_demo_recordings():
    """Return the source and the reference of each demo recording."""
    return [
        (Waveform(read_samples(recording.audio)), recording.reference)
        for recording in load_dataset("demo").recordings
    ]


def run_auto(source, speech, speaker_count=None, **excerpt_options):
    excerpt = Excerpt(source, 0, len(source.samples) / SAMPLE_RATE, speech, **excerpt_options)
    return AUTO.run(excerpt, SpeakerCount(speakers=speaker_count))


def score_hypothesis(reference, hypothesis, protocol="forgiving"):
    turns = Turns.from_labels(hypothesis.spans, list(map(str, hypothesis.speakers)))
    scorer = Scorer(reference, reference.get_speech_spans(), [PROTOCOLS[protocol]])
    return dict(zip(PARTS, scorer.score(turns)[0], strict=True))


def count_speakers(hypothesis):
    return len(set(hypothesis.speakers))


@pytest.mark.parametrize("section_frames", [sections.MAX_SECTION_FRAMES, 22_500])
def test_speaker_error_is_low_with_and_without_sampling(monkeypatch, section_frames):
    monkeypatch.setattr(sections, "MAX_SECTION_FRAMES", section_frames)
    confusion_seconds = scored_seconds = 0
    for source, reference in load_demo_recordings():
        parts = score_hypothesis(reference, run_auto(source, reference.get_speech_spans()))
        confusion_seconds += parts["confusion"]
        scored_seconds += parts["scored"]
    assert confusion_seconds < 0.03 * scored_seconds


@pytest.mark.parametrize(
    "is_bimodal", [False, pytest.param(True, marks=pytest.mark.xfail(reason="auto splits it"))]
)
def test_monologue_has_one_speaker(is_bimodal):
    speaker_counts = []
    for source, reference in load_demo_recordings():
        for speaker_index, label in enumerate(reference.labels):
            if (label == BIMODAL_VOICE) != is_bimodal:
                continue
            is_speaker = reference.speakers == speaker_index
            solo_spans = subtract_spans(
                merge_spans(reference.spans[is_speaker]), merge_spans(reference.spans[~is_speaker])
            )
            speaker_counts.append(count_speakers(run_auto(source, solo_spans)))
    assert set(speaker_counts) == {1}


@pytest.mark.parametrize("speaker_count", [1, 2, 3, 7, 20])
@pytest.mark.parametrize("seconds", [12, 100])
def test_requested_speaker_count_is_exact(speaker_count, seconds):
    source, reference = load_demo_recordings()[0]
    speech = intersect_spans(reference.get_speech_spans(), as_spans([(0, seconds)]))
    assert count_speakers(run_auto(source, speech, speaker_count)) == speaker_count


@pytest.mark.parametrize("speaker_count", [None, 2, 50])
@pytest.mark.parametrize("seconds", [0.004, 0.3, 0.5, 0.77, 3.01, NONSPEECH_SECONDS])
@pytest.mark.parametrize("signal", NONSPEECH_GENERATORS)
def test_nonspeech_is_covered_without_extra_speakers(signal, seconds, speaker_count):
    samples = np.float32(NONSPEECH_GENERATORS[signal](NONSPEECH_SECONDS * SAMPLE_RATE))
    hypothesis = run_auto(Waveform(samples), as_spans([(0, seconds)]), speaker_count)
    assert sum_durations(hypothesis.spans) == pytest.approx(seconds)
    assert count_speakers(hypothesis) <= (speaker_count or 1)


@pytest.mark.parametrize(
    ("bounds", "expected_counts"), [({"max_speakers": 2}, {1, 2}), ({"min_speakers": 6}, {6, 7})]
)
def test_speaker_count_respects_bounds(bounds, expected_counts):
    source, reference = load_demo_recordings()[0]
    speech = intersect_spans(reference.get_speech_spans(), as_spans([(0, 100)]))
    hypothesis = AUTO.run(Excerpt(source, 0, 100, speech), SpeakerCount(**bounds))
    assert count_speakers(hypothesis) in expected_counts


def test_contradictory_speaker_bounds_are_rejected():
    with pytest.raises(EngineError, match="got min_speakers=3, max_speakers=2"):
        SpeakerCount(min_speakers=3, max_speakers=2)


def make_recording_with_guest():
    """Return an excerpt in which one voice speaks only for 30 s, and the middle of that time."""
    source, reference = load_demo_recordings()[0]
    is_guest = reference.speakers == 1
    guest_spans = merge_spans(reference.spans[is_guest])
    other_spans = merge_spans(reference.spans[~is_guest])
    guest_bounds = np.rint(subtract_spans(guest_spans, other_spans) * SAMPLE_RATE).astype(int)
    guest = np.concatenate([source.samples[start:stop] for start, stop in guest_bounds])
    guest = guest[: 30 * SAMPLE_RATE]
    seconds = len(source.samples) / SAMPLE_RATE
    host_speech = subtract_spans(other_spans, guest_spans)
    speech = np.vstack([host_speech, [[seconds, seconds + 30]], host_speech + seconds + 30])

    samples = np.concatenate([source.samples, guest, source.samples])
    return Excerpt(Waveform(samples), 0, 2 * seconds + 30, merge_spans(speech)), seconds + 15


def measure_speaker_seconds(hypothesis, time):
    """Return the total duration of the speaker who is active at `time`."""
    speaker = hypothesis.speakers[np.searchsorted(hypothesis.spans[:, 1], time)]
    return sum_durations(hypothesis.spans[hypothesis.speakers == speaker])


def test_brief_speaker_survives_sampling(monkeypatch):
    monkeypatch.setattr(sections, "MAX_SECTION_FRAMES", 30_000)
    excerpt, guest_midpoint = make_recording_with_guest()
    hypothesis = AUTO.run(excerpt, SpeakerCount())
    assert measure_speaker_seconds(hypothesis, guest_midpoint) == pytest.approx(30, abs=6)


def test_empty_speech_gives_no_turns():
    source, _ = load_demo_recordings()[0]
    assert not len(run_auto(source, as_spans()).spans)


def test_overlap_regions_lower_the_error():
    source, reference = load_demo_recordings()[0]
    speech = reference.get_speech_spans()
    spans_by_speaker = [
        merge_spans(reference.spans[reference.speakers == speaker_index])
        for speaker_index in range(len(reference.labels))
    ]
    pair_overlaps = [intersect_spans(*pair) for pair in combinations(spans_by_speaker, 2)]
    overlap = merge_spans(np.vstack(pair_overlaps))

    without_overlap = score_hypothesis(reference, run_auto(source, speech), "full")
    with_overlap = score_hypothesis(reference, run_auto(source, speech, overlap=overlap), "full")

    assert with_overlap["miss"] < 0.1 * without_overlap["miss"]
    error_without = without_overlap["miss"] + without_overlap["confusion"]
    error_with = with_overlap["miss"] + with_overlap["confusion"]
    assert error_with < error_without - sum_durations(overlap) / 3


def make_fragmented_monologue():
    """Keep 0.05 s of every 0.2 s of one speaker's speech, as an unsmoothed detector might."""
    source, reference = load_demo_recordings()[1]
    durations = np.diff(reference.spans).ravel() * (reference.spans[:, 1] < 200)
    is_speaker = reference.speakers == np.bincount(reference.speakers, durations).argmax()
    solo_spans = subtract_spans(
        merge_spans(reference.spans[is_speaker]), merge_spans(reference.spans[~is_speaker])
    )
    starts = np.arange(0, 200, 0.2)
    speech = intersect_spans(solo_spans, np.column_stack([starts, starts + 0.05]))
    return Excerpt(source, 0, 200, speech)


def test_fragmented_speech_of_one_voice_has_one_speaker():
    assert count_speakers(AUTO.run(make_fragmented_monologue(), SpeakerCount())) == 1

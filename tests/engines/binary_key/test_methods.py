"""End-to-end tests of the four binary-key methods, from samples to turns."""

from dataclasses import fields, replace

import numpy as np
import pytest
import soundfile

from harness.scoring.metrics import PARTS
from harness.scoring.protocol import Protocol
from harness.scoring.scorer import Scorer
from harness_datasets import load_dataset
from harness_datasets.formats import read_turns
from harness_datasets.spans import as_spans, intersect_spans, merge_spans
from harness_datasets.turns import Turns
from harness_engines.binary_key.methods import (
    BINARY_KEY,
    BINARY_KEY_ILP,
    BINARY_KEY_ILP_ORACLE,
    BINARY_KEY_ORACLE,
    prepare_history,
)
from harness_engines.binary_key.parameters import Agglomeration, BinaryKey, Ilp, IlpWithRule
from harness_engines.errors import EngineError
from harness_engines.excerpt import Excerpt
from harness_engines.source import Waveform

METHODS = BINARY_KEY, BINARY_KEY_ILP, BINARY_KEY_ORACLE, BINARY_KEY_ILP_ORACLE
NON_ORACLE_CONFIGS = [
    (BINARY_KEY, BinaryKey()),
    (BINARY_KEY, BinaryKey(stop="elbow", similarity="cosine", resegment=True)),
    (BINARY_KEY, BinaryKey(stop="spectral")),
    (BINARY_KEY_ILP, IlpWithRule()),
]


def read_reference(audio_path):
    (reference,) = read_turns(audio_path.with_suffix(".rttm")).values()
    return reference


def read_excerpt(audio_path):
    samples, sample_rate = soundfile.read(audio_path, dtype="float32")
    duration = len(samples) / sample_rate
    speech = intersect_spans(read_reference(audio_path).get_speech_spans(), as_spans([0, duration]))
    return Excerpt(Waveform(samples), 0, duration, speech)


@pytest.fixture(scope="module")
def audio_path():
    """A five-minute demo recording of three synthetic speakers."""
    paths = (recording.audio.paths[0] for recording in load_dataset("demo").recordings)
    return next(path for path in paths if "garden" in path.name)


@pytest.fixture(scope="module")
def excerpt(audio_path):
    return read_excerpt(audio_path)


@pytest.fixture(scope="module")
def reference(audio_path):
    return read_reference(audio_path)


@pytest.fixture(scope="module")
def history(excerpt):
    return prepare_history(excerpt, Agglomeration())


def compute_speaker_error(hypothesis, reference):
    speaker_names = tuple(map(str, range(count_speakers(hypothesis))))
    turns = Turns(hypothesis.spans, hypothesis.speakers, speaker_names)
    scorer = Scorer(reference, as_spans([0, 1e4]), [Protocol()], compiled=False)
    parts = dict(zip(PARTS, scorer.score(turns)[0], strict=True))
    return parts["confusion"] / parts["scored"]


def count_speakers(hypothesis):
    return len(set(hypothesis.speakers))


def have_equal_turns(a, b):
    return np.array_equal(a.spans, b.spans) and np.array_equal(a.speakers, b.speakers)


@pytest.mark.parametrize(("method", "parameters"), NON_ORACLE_CONFIGS)
def test_method_separates_demo_speakers(excerpt, reference, method, parameters):
    hypothesis = method.run(excerpt, parameters)
    assert np.array_equal(merge_spans(hypothesis.spans), excerpt.speech)
    assert compute_speaker_error(hypothesis, reference) < 0.15
    assert hypothesis.used == {"k": 25}


def test_all_methods_share_one_state():
    state_keys = {(method.prepare, method.shared(method.parameters(), 100)) for method in METHODS}
    assert len(state_keys) == 1
    assert BINARY_KEY_ILP.shared(IlpWithRule(theta=0.9, speakers=3, k=7), 1) == Agglomeration(k=7)


def test_each_shared_parameter_changes_history(excerpt, history):
    overrides = {
        "k": 10,
        "mfccs": 30,
        "pool_size": 1000,
        "pool_window": 1.0,
        "kbm_size": 320,
        "top_gaussians": 2,
        "key_share": 0.1,
        "start_block": 1.0,
        "segment_length": 0.5,
        "segment_context": 0.0,
        "similarity": "cosine",
    }
    assert list(overrides) == [field.name for field in fields(Agglomeration)]
    for name, value in overrides.items():
        changed_history = prepare_history(excerpt, Agglomeration(**{name: value}))
        assert not have_equal_turns(changed_history.candidates()[0], history.candidates()[0]), name


def test_oracles_start_from_selected_candidate(history):
    speaker_counts = [count_speakers(candidate) for candidate in history.candidates()]
    assert speaker_counts == sorted(set(speaker_counts), reverse=True)
    assert speaker_counts[-1] == 1
    for index, candidate in enumerate(history.candidates()):
        state = history.choosing(index)
        assert have_equal_turns(BINARY_KEY_ORACLE.finish(state, Agglomeration()), candidate)
        assert have_equal_turns(BINARY_KEY_ILP_ORACLE.finish(state, Ilp(theta=0)), candidate)


def test_ilp_input_size_scales_with_square_root_of_speech_duration(history):
    sqrt_seconds = np.sqrt(len(history.excerpt.frames) / 100)
    for max_clusters in (1, 4, 9, 1000):
        parameters = IlpWithRule(theta=0, input_factor=max_clusters / sqrt_seconds)
        expected = next(
            candidate
            for candidate in history.candidates()
            if count_speakers(candidate) <= max_clusters
        )
        assert have_equal_turns(BINARY_KEY_ILP.finish(history, parameters), expected)


def test_shared_state_matches_new_state(excerpt, history):
    for theta in (0.9, 0.5, 0.7):
        for parameters in (IlpWithRule(theta=theta, resegment=True), IlpWithRule(theta=theta)):
            expected = BINARY_KEY_ILP.run(excerpt, parameters)
            assert have_equal_turns(BINARY_KEY_ILP.finish(history, parameters), expected)


def test_resegmentation_corrects_segments_that_span_speaker_changes(excerpt, reference):
    excerpt_without_pauses = replace(excerpt, speech=as_spans([0, excerpt.end]))
    history = prepare_history(excerpt_without_pauses, Agglomeration(segment_length=3))
    original = BINARY_KEY.finish(history, BinaryKey(speakers=3, resegment=False))
    resegmented = BINARY_KEY.finish(history, BinaryKey(speakers=3, resegment=True))
    original_error = compute_speaker_error(original, reference)
    assert compute_speaker_error(resegmented, reference) < 0.7 * original_error


@pytest.mark.parametrize("speakers", [1, 2, 3, 7, 13, 25, 40])
@pytest.mark.parametrize("resegment", [False, True])
def test_requested_speaker_count_is_exact(history, speakers, resegment):
    for method in (BINARY_KEY, BINARY_KEY_ILP, BINARY_KEY_ILP_ORACLE):
        parameters = method.parameters(speakers=speakers, resegment=resegment)
        assert count_speakers(method.finish(history, parameters)) == speakers


@pytest.mark.parametrize(("method", "parameters"), NON_ORACLE_CONFIGS)
@pytest.mark.parametrize("speakers", [None, 3])
@pytest.mark.parametrize("spans", [[], [5, 5.001], [5, 5.01], [5, 5.5]], ids=str)
def test_very_short_speech_is_not_split_into_speakers(excerpt, method, parameters, speakers, spans):
    short_excerpt = replace(excerpt, speech=as_spans(spans))
    hypothesis = method.run(short_excerpt, replace(parameters, speakers=speakers))
    assert np.array_equal(hypothesis.spans, short_excerpt.speech)
    assert not hypothesis.speakers.any()


@pytest.mark.parametrize(("method", "parameters"), NON_ORACLE_CONFIGS)
def test_digital_silence_gives_one_speaker(method, parameters):
    excerpt = Excerpt(Waveform(np.zeros(16_000 * 40, np.float32)), 0, 40, as_spans([0, 40]))
    assert count_speakers(method.run(excerpt, parameters)) == 1
    assert count_speakers(method.run(excerpt, replace(parameters, speakers=2))) == 2


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"pool_size": 500}, "kbm_size=896 exceeds pool_size=500.*lower kbm_size"),
        ({"kbm_size": 5}, "top_gaussians=5 .* kbm_size=5.*lower top_gaussians"),
    ],
)
def test_inconsistent_parameters_are_rejected(overrides, expected_message):
    with pytest.raises(EngineError, match=expected_message):
        BinaryKey(**overrides)


def test_hypothesis_covers_speech_of_real_clips(test_data):
    paths = sorted((test_data / "corpora" / "conversations").glob("*.flac"))
    assert paths
    for excerpt in map(read_excerpt, paths):
        for method, parameters in NON_ORACLE_CONFIGS:
            hypothesis = method.run(excerpt, parameters)
            assert np.array_equal(merge_spans(hypothesis.spans), excerpt.speech)

"""End-to-end tests of `neural` on the synthetic demo. Most need the test data's model."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import harness
from harness_datasets.spans import as_spans, intersect_spans, sum_durations
from harness_engines import EngineError
from harness_engines.auto import sections
from harness_engines.excerpt import Excerpt
from harness_engines.neural.embedder import CUDA_PROVIDER, MODEL_VARIABLE, load_embedder
from harness_engines.neural.methods import NEURAL, Neural
from harness_engines.source import Waveform
from tests.engines.auto.test_method import (
    count_speakers,
    load_demo_recordings,
    make_fragmented_monologue,
    make_recording_with_guest,
    measure_speaker_seconds,
    score_hypothesis,
)

EXCERPT_SECONDS = 80


@pytest.fixture
def embedding_model(test_data, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv(MODEL_VARIABLE, str(test_data / "models/campplus-test-copy.onnx"))


def make_demo_excerpt(seconds=EXCERPT_SECONDS):
    source, reference = load_demo_recordings()[0]
    speech = intersect_spans(reference.get_speech_spans(), as_spans([(0, seconds)]))
    return Excerpt(source, 0, seconds, speech), reference


@pytest.mark.usefixtures("embedding_model")
def test_budget_bounds_the_embedded_speech_and_the_error_stays_low():
    excerpt, reference = make_demo_excerpt()
    speech_seconds = sum_durations(excerpt.speech)
    fractions = []
    for budget in (0.5, 1, "all"):
        hypothesis = NEURAL.run(excerpt, Neural(budget=budget))
        assert score_hypothesis(reference, hypothesis)["confusion"] < 0.05 * speech_seconds
        fractions.append(hypothesis.used["embedded_seconds"] / speech_seconds)
    expected = [2.5 / speech_seconds**0.5, 5 / speech_seconds**0.5, 1]
    assert fractions == pytest.approx(expected, abs=0.04)


@pytest.mark.usefixtures("embedding_model")
def test_speaker_bounds_are_met_from_one_state():
    excerpt, _ = make_demo_excerpt(30)
    state = NEURAL.prepare(excerpt, 1.0)
    for count in (1, 2, 5, 30):
        assert count_speakers(NEURAL.finish(state, Neural(speakers=count))) == count
    assert count_speakers(NEURAL.finish(state, Neural(max_speakers=1))) == 1
    assert count_speakers(NEURAL.finish(state, Neural(min_speakers=6))) >= 6


@pytest.mark.usefixtures("embedding_model")
@pytest.mark.parametrize("seconds", [0, 0.5, 1.6, 10])
@pytest.mark.parametrize("signal", ["silence", "noise", "tone"])
def test_nonspeech_has_at_most_one_speaker(signal, seconds):
    times = np.arange(160_000) / 16_000
    samples = {
        "silence": 0 * times,
        "noise": np.random.default_rng(0).normal(0, 0.1, len(times)),
        "tone": np.sin(2 * np.pi * 440 * times),
    }[signal]
    speech = as_spans([(0, seconds)] if seconds else [])
    hypothesis = NEURAL.run(Excerpt(Waveform(np.float32(samples)), 0, 10, speech), Neural())
    assert sum_durations(hypothesis.spans) == pytest.approx(seconds)
    assert count_speakers(hypothesis) <= 1


@pytest.mark.usefixtures("embedding_model")
def test_very_quiet_audio_keeps_its_speakers():
    excerpt, reference = make_demo_excerpt(30)
    quiet_excerpt = replace(excerpt, source=Waveform(excerpt.samples() * np.float32(1e-4)))
    hypothesis = NEURAL.run(quiet_excerpt, Neural())
    assert count_speakers(hypothesis) > 1
    confusion_seconds = score_hypothesis(reference, hypothesis)["confusion"]
    assert confusion_seconds < 0.05 * sum_durations(excerpt.speech)


def test_only_embedding_opens_a_cuda_session(test_data, tmp_path, monkeypatch):
    onnxruntime = pytest.importorskip("onnxruntime")
    model_path = (test_data / "models/campplus-test-copy.onnx").copy(tmp_path / "model.onnx")
    monkeypatch.setenv(MODEL_VARIABLE, str(model_path))
    cpu_session = onnxruntime.InferenceSession(model_path)
    create_session = mock.Mock(return_value=cpu_session)
    monkeypatch.setattr(onnxruntime, "InferenceSession", create_session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA_PROVIDER])

    def count_cuda_sessions():
        return sum(CUDA_PROVIDER in call.kwargs["providers"] for call in create_session.mock_calls)

    NEURAL.version()
    assert count_cuda_sessions() == 0
    for _ in range(2):
        load_embedder().embed_windows(Waveform(np.zeros(8000, np.float32)), np.array([[0, 50]]))
    assert count_cuda_sessions() == 1


def encode_message(*fields):
    """Encode pairs of a field number and an integer, text or message as protobuf."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += bytes([number << 3, value])
        else:
            content = value.encode() if isinstance(value, str) else value
            assert len(content) < 1 << 14
            length = [len(content) % 128 + 128, len(content) // 128]
            encoded += (
                bytes([number << 3 | 2, *(length if length[1] else [len(content)])]) + content
            )
    return encoded


def encode_model_with_external_data(file_name):
    """Encode an ONNX model that adds 80 floats from `file_name` to the mean of its frames."""
    location = encode_message((1, "location"), (2, file_name))
    bias = encode_message((1, 80), (2, 1), (8, "bias"), (13, location), (14, 1))
    axes = encode_message((1, "axes"), (8, 1)) + b"\xa0\x01\x07"  # a list of integers
    keepdims = encode_message((1, "keepdims"), (3, 0)) + b"\xa0\x01\x02"  # an integer
    float_type = encode_message((1, encode_message((1, 1))))
    graph = encode_message(
        (1, encode_message((1, "x"), (2, "mean"), (4, "ReduceMean"), (5, axes), (5, keepdims))),
        (1, encode_message((1, "mean"), (1, "bias"), (2, "y"), (4, "Add"))),
        (5, bias),
        (11, encode_message((1, "x"), (2, float_type))),
        (12, encode_message((1, "y"), (2, float_type))),
    )
    return encode_message((1, 8), (7, graph), (8, encode_message((2, 13))))


@pytest.mark.parametrize("file_name", ["model.onnx.data", "w" * 200])
def test_external_weights_determine_the_version_and_embeddings(tmp_path, monkeypatch, file_name):
    pytest.importorskip("onnxruntime")
    (tmp_path / "model.onnx").write_bytes(encode_model_with_external_data(file_name))
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path / "model.onnx"))
    versions = set()
    for bias in (1, 2):
        np.full(80, bias, np.float32).tofile(tmp_path / "new")
        (tmp_path / "new").replace(tmp_path / file_name)
        versions.add(NEURAL.version())
        silence = Waveform(np.zeros(8000, np.float32))
        embeddings = load_embedder().embed_windows(silence, np.array([[0, 50]]))
        np.testing.assert_allclose(embeddings, bias, atol=1e-3)
    assert len(versions) == 2


@pytest.mark.parametrize("data_directory", ["target", "link"])
def test_linked_model_finds_its_external_weights(tmp_path, monkeypatch, data_directory):
    pytest.importorskip("onnxruntime")
    target_path, link_path = tmp_path / "target/a.onnx", tmp_path / "link/b.onnx"
    target_path.parent.mkdir()
    link_path.parent.mkdir()
    target_path.write_bytes(encode_model_with_external_data("weights"))
    link_path.symlink_to(target_path)
    monkeypatch.setenv(MODEL_VARIABLE, str(link_path))
    versions = set()
    for count in (80, 81):
        np.ones(count, np.float32).tofile(tmp_path / data_directory / "weights")
        versions.add(NEURAL.version())
    assert len(versions) == 2


@pytest.mark.usefixtures("embedding_model")
def test_fragmented_speech_of_one_voice_has_one_speaker():
    assert count_speakers(NEURAL.run(make_fragmented_monologue(), Neural())) == 1


def test_missing_model_file_is_reported(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path / "model.onnx"))
    with pytest.raises(EngineError, match=r"model\.onnx, which does not exist"):
        NEURAL.version()


def test_budget_too_small_for_two_windows_is_rejected():
    with pytest.raises(harness.HarnessError, match="budget"):
        harness.make_grid("demo", method="neural", parameters={"budget": 0.01})


def test_file_that_is_not_an_embedder_is_rejected(tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    (tmp_path / "model.onnx").write_text("not a network")
    monkeypatch.setenv(MODEL_VARIABLE, str(tmp_path / "model.onnx"))
    with pytest.raises(EngineError, match=r"model\.onnx is not a speaker embedding model"):
        NEURAL.version()


@pytest.mark.parametrize(("parameter", "is_selected"), [("speakers", False), ("budget", True)])
def test_neural_is_a_default_method_only_for_its_own_parameters(parameter, is_selected):
    grid = harness.make_grid("demo", parameters={parameter: 2})
    assert ("neural" in [system.name for system in grid.systems]) == is_selected


@pytest.mark.usefixtures("embedding_model")
def test_brief_speaker_survives_in_a_recording_of_several_sections(monkeypatch):
    monkeypatch.setattr(sections, "MAX_SECTION_FRAMES", 30_000)
    excerpt, guest_midpoint = make_recording_with_guest()
    hypothesis = NEURAL.run(excerpt, Neural(budget=0.5))
    assert measure_speaker_seconds(hypothesis, guest_midpoint) == pytest.approx(30, abs=6)

"""Overlap detection, model lookup and error messages of the neural speech detector."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from harness_datasets.spans import as_spans, intersect_spans, subtract_spans, sum_durations
from harness_engines.arrays import SAMPLE_RATE
from harness_engines.errors import EngineError
from harness_engines.speech.neural import SEGMENTATION_MODEL
from tests.engines.speech.support import load_conversation, run_detector

MODEL_PATH_VARIABLE = SEGMENTATION_MODEL.path_variable


def capture_version_error(setup_code="", **variables):
    """Call `NEURAL.version()` in a new process, and return the last line of its standard error."""
    code = f"{setup_code}\nfrom harness_engines.speech.neural import NEURAL\nNEURAL.version()"
    environment = os.environ | {MODEL_PATH_VARIABLE: ""} | variables
    process = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    return process.stderr.decode().splitlines()[-1]


def test_overlapped_speech_is_detected(neural_detector):
    conversation, _ = load_conversation()
    second_speaker = conversation[19 * SAMPLE_RATE : 22 * SAMPLE_RATE]
    mixture = conversation[: 14 * SAMPLE_RATE].copy()
    mixture[2 * SAMPLE_RATE : 5 * SAMPLE_RATE] += second_speaker
    expected_overlap = as_spans([2, 5])

    result = run_detector(neural_detector, mixture)

    assert sum_durations(intersect_spans(result.overlap, expected_overlap)) > 2
    assert sum_durations(subtract_spans(result.overlap, expected_overlap)) < 0.5
    np.testing.assert_array_equal(intersect_spans(result.overlap, result.spans), result.overlap)


@pytest.mark.parametrize(
    ("file_name", "configured_path"),
    [(SEGMENTATION_MODEL.file_name, ""), ("model.onnx", ""), ("my copy.onnx", "my copy.onnx")],
)
def test_copied_model_has_the_same_version(
    neural_detector, tmp_path, monkeypatch, file_name, configured_path
):
    original_version = neural_detector.version()
    (tmp_path / "onnx").mkdir()
    (tmp_path / file_name).write_bytes(SEGMENTATION_MODEL.find_path().read_bytes())
    monkeypatch.setenv(MODEL_PATH_VARIABLE, str(tmp_path / configured_path))
    assert neural_detector.version() == original_version


def test_modified_model_has_a_different_version(neural_detector, tmp_path, monkeypatch):
    original_version = neural_detector.version()
    model_bytes = bytearray(SEGMENTATION_MODEL.find_path().read_bytes())
    model_bytes[len(model_bytes) // 2] ^= 1
    (tmp_path / "model.onnx").write_bytes(model_bytes)
    monkeypatch.setenv(MODEL_PATH_VARIABLE, str(tmp_path))
    assert neural_detector.version() != original_version


def test_missing_or_invalid_model_is_rejected(neural_detector, tmp_path, monkeypatch):
    monkeypatch.setenv(MODEL_PATH_VARIABLE, str(tmp_path))
    with pytest.raises(EngineError, match=f"{MODEL_PATH_VARIABLE} is .* contains no model.onnx"):
        neural_detector.version()
    (tmp_path / "model.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(EngineError, match=r"model\.onnx is not the segmentation model"):
        neural_detector.version()


def test_missing_dependency_error_names_the_extra():
    message = capture_version_error("import sys; sys.modules['onnxruntime'] = None")
    assert "diarization-harness[neural]" in message


@pytest.mark.usefixtures("neural_detector")
def test_download_error_names_the_model_path_variable(tmp_path):
    message = capture_version_error(HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path))
    assert MODEL_PATH_VARIABLE in message


@pytest.mark.usefixtures("neural_detector")
def test_hub_file_with_an_unexpected_digest_is_rejected(monkeypatch):
    monkeypatch.delenv(MODEL_PATH_VARIABLE, raising=False)
    with pytest.raises(EngineError, match=f"digest {SEGMENTATION_MODEL.sha256}, expected 0000"):
        replace(SEGMENTATION_MODEL, sha256="0" * 64).find_path()

"""The contract that every speech detector must satisfy."""

import numpy as np
import pytest

from harness_datasets.spans import as_spans, intersect_spans, merge_spans, sum_durations
from harness_engines.arrays import SAMPLE_RATE
from tests.engines.speech.support import (
    compute_detection_error,
    generate_noise,
    is_in_spans,
    load_conversation,
    run_detector,
)


def test_speech_is_detected_at_any_gain(detector):
    samples, speech = load_conversation()
    detected = run_detector(detector, samples).spans
    assert compute_detection_error(detected, speech) < 0.03
    np.testing.assert_allclose(run_detector(detector, samples * 1e-3).spans, detected, atol=0.021)


def test_times_are_relative_to_the_recording(detector):
    conversation, _ = load_conversation()
    samples = generate_noise(20) * 1e-3
    samples[11 * SAMPLE_RATE : 15 * SAMPLE_RATE] += conversation[SAMPLE_RATE : 5 * SAMPLE_RATE]
    detected = run_detector(detector, samples, regions=[7.013, 19]).spans
    np.testing.assert_allclose(detected, [[11, 15]], atol=0.15)


def test_detected_speech_is_inside_the_regions(detector):
    samples, speech = load_conversation()
    regions = as_spans([[2.003, 9.507], [9.6, 9.601], [10, 10.05], [11, 11.3], [21.111, 47.777]])
    detected = run_detector(detector, samples, regions).spans
    np.testing.assert_array_equal(intersect_spans(merge_spans(detected), regions), detected)
    assert detected[0, 0] == regions[0, 0]
    assert compute_detection_error(detected, intersect_spans(speech, regions)) < 0.03


@pytest.mark.parametrize("seconds", [0, 0.001, 0.03, 0.08, 0.5, 12])
@pytest.mark.parametrize("value", [0, 0.25])
def test_constant_signal_has_no_speech(detector, seconds, value):
    result = run_detector(detector, np.full(round(seconds * SAMPLE_RATE), value))
    assert result.spans.shape == result.overlap.shape == (0, 2)


def test_empty_regions_have_no_speech(detector):
    samples, _ = load_conversation()
    assert run_detector(detector, samples, regions=[]).spans.shape == (0, 2)


@pytest.mark.parametrize("slope_db", [0, -3, -6])
def test_stationary_noise_has_no_speech(detector, slope_db):
    assert not len(run_detector(detector, generate_noise(30, slope_db) * 0.1).spans)


def test_half_a_second_of_speech_is_detected(detector):
    conversation, _ = load_conversation()
    samples = conversation[2 * SAMPLE_RATE :][: SAMPLE_RATE // 2]
    assert sum_durations(run_detector(detector, samples).spans) > 0.4


def test_digital_silence_between_turns_is_not_speech(detector):
    samples, speech = load_conversation()
    gated = samples * is_in_spans(speech, np.arange(len(samples)) / SAMPLE_RATE)
    detected = run_detector(detector, np.append(gated, np.zeros(20 * SAMPLE_RATE))).spans
    assert compute_detection_error(detected, speech) < 0.03

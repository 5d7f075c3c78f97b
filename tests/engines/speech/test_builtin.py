"""Robustness, accuracy and memory use of the built-in speech detector."""

import tracemalloc

import numpy as np
import pytest
import soundfile
from scipy.signal import butter, sosfilt

from harness_datasets import load_dataset
from harness_datasets.spans import as_spans, sum_durations
from harness_engines.arrays import SAMPLE_RATE
from harness_engines.source import Waveform
from harness_engines.speech import builtin
from harness_engines.speech.builtin import BUILTIN
from tests.datasets.corpus import read_samples
from tests.engines.speech.support import (
    compute_detection_error,
    generate_harmonic_tone,
    generate_noise,
    load_conversation,
    run_detector,
)
from tests.support import run_cli

TIMES = np.arange(60 * SAMPLE_RATE) / SAMPLE_RATE


def generate_chords():
    """Generate a minute of random three-note chords, each decaying over 0.5 s."""
    semitones = np.random.default_rng(0).integers(0, 18, (3, 120)).repeat(SAMPLE_RATE // 2, axis=1)
    chords = sum(generate_harmonic_tone(130 * 2 ** (notes / 12), 60) for notes in semitones)
    return chords * np.exp(-3 * (TIMES % 0.5))


def generate_beeps():
    """Generate a minute of 1 kHz beeps, one per second, in faint noise."""
    return np.sin(2 * np.pi * 1000 * TIMES) * (TIMES % 1 < 0.3) + generate_noise(60) / 100


NONSPEECH_GENERATORS = {
    "hum": lambda: generate_harmonic_tone(120, 60) + generate_noise(60) / 10,
    "noise onset": lambda: generate_noise(60, -3) * np.where(TIMES < 23, 0.03, 1),
    "knocks": lambda: generate_noise(60, -6) * (0.01 + 4 * np.exp(-30 * (TIMES % 0.9))),
    "beeps": generate_beeps,
    "chords": generate_chords,
}


@pytest.mark.parametrize("signal", NONSPEECH_GENERATORS)
def test_nonspeech_is_rejected(signal):
    samples = NONSPEECH_GENERATORS[signal]() / 20
    assert sum_durations(run_detector(BUILTIN, samples).spans) < 1


@pytest.mark.parametrize("signal", NONSPEECH_GENERATORS)
def test_speech_is_detected_in_interference(signal):
    samples, speech = load_conversation()
    interference = NONSPEECH_GENERATORS[signal]()
    mixture = samples + interference / interference.std() * samples.std() / 4
    assert compute_detection_error(run_detector(BUILTIN, mixture).spans, speech) < 0.05


def test_telephone_speech_is_detected():
    samples, speech = load_conversation()
    telephone_filter = butter(8, [300, 3400], "band", fs=SAMPLE_RATE, output="sos")
    detected = run_detector(BUILTIN, sosfilt(telephone_filter, samples)).spans
    assert compute_detection_error(detected, speech) < 0.03


def test_only_the_single_utterance_in_noise_is_detected():
    conversation, _ = load_conversation()
    utterance = conversation[SAMPLE_RATE * 3 // 4 :][: 5 * SAMPLE_RATE]
    samples = generate_noise(60, -3) * 0.005
    samples[40 * SAMPLE_RATE : 45 * SAMPLE_RATE] += utterance
    np.testing.assert_allclose(run_detector(BUILTIN, samples).spans, [[40, 44.77]], atol=0.2)


def test_sections_preserve_accuracy_and_bound_memory(monkeypatch):
    samples, speech = load_conversation()
    run_detector(BUILTIN, samples)  # loads the kernels before memory is traced
    monkeypatch.setattr(builtin, "MAX_SECTION_SAMPLES", 21 * SAMPLE_RATE)
    peak_bytes = {}
    for minutes in (1, 10):
        source = Waveform(np.tile(samples, minutes))
        tracemalloc.start()
        detected = BUILTIN.detect(source, as_spans([0, 60 * minutes])).spans
        _, peak_bytes[minutes] = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        expected = np.vstack([speech + 60 * minute for minute in range(minutes)])
        assert compute_detection_error(detected, expected) < 0.03
    assert peak_bytes[10] < 1.2 * peak_bytes[1]


def test_silent_file_gives_empty_rttm(tmp_path):
    soundfile.write(tmp_path / "silent.wav", np.zeros(5 * SAMPLE_RATE), SAMPLE_RATE)
    assert run_cli("diarize", tmp_path / "silent.wav").stdout == ""


def test_error_on_composed_meetings_is_below_five_percent(test_data):
    for recording in load_dataset(test_data / "corpora" / "meetings-dev").recordings[::6]:
        samples = read_samples(recording.audio, 0, round(recording.uem.max() * SAMPLE_RATE))
        detected = run_detector(BUILTIN, samples).spans
        assert compute_detection_error(detected, recording.reference.get_speech_spans()) < 0.05

"""Frame-level features of the built-in speech detector."""

import numpy as np
import pytest

from harness_engines.arrays import SAMPLE_RATE
from harness_engines.source import Waveform
from harness_engines.speech import features
from tests.engines.speech.support import generate_harmonic_tone, generate_noise, load_conversation


def extract_features(samples):
    power = features.compute_spectrogram(Waveform(samples.astype(np.float32)), 0, len(samples))
    return features.compute_speech_features(power)


@pytest.mark.parametrize("pitch", [80, 130, 220, 380])
def test_voicing_separates_gliding_pitch_from_noise(pitch):
    times = np.arange(60 * SAMPLE_RATE) / SAMPLE_RATE
    in_syllable = times % 0.6 < 0.3
    background = generate_noise(60) / 30
    tone = generate_harmonic_tone(pitch * (1 + times % 0.6 / 2), 60)
    voiced = extract_features(tone * in_syllable + background)
    unvoiced = extract_features(generate_noise(60, seed=1) * in_syllable + background)
    syllable_centers = slice(7, None, 30)
    assert voiced.voicing[syllable_centers].min() > unvoiced.voicing.max()


def test_features_do_not_depend_on_batch_size(monkeypatch):
    conversation, _ = load_conversation()
    samples = conversation[: 12 * SAMPLE_RATE]
    expected = extract_features(samples)
    monkeypatch.setattr(features, "FRAMES_PER_BATCH", 37)
    np.testing.assert_allclose(extract_features(samples), expected, atol=1e-3)

"""Tests of MFCC extraction against librosa, and of its invariances."""

import librosa
import numpy as np
import pytest

from harness_engines.mfcc import Mfcc
from harness_engines.source import Waveform

TIMES = np.arange(6 * 16_000) / 16_000
NOISE = np.random.default_rng(0).normal(0, 0.02, len(TIMES))
CHIRP = np.float32(0.3 * np.sin(2000 * TIMES**2) + NOISE)


@pytest.mark.parametrize("spec", [Mfcc(), Mfcc(bands=40), Mfcc(12, 24, low=100, high=3800)])
def test_mfcc_matches_librosa(spec):
    # librosa centers frame i on sample 160 i, and Mfcc centers it 80 samples later.
    emphasized = librosa.effects.preemphasis(np.float64(CHIRP), coef=0.97)[80:]
    energies = librosa.feature.melspectrogram(
        y=emphasized, sr=16_000, n_fft=512, win_length=400, hop_length=160, window=np.hamming(400),
        n_mels=spec.bands, fmin=spec.low, fmax=spec.high, htk=True, norm=None,
    )  # fmt: skip
    expected = librosa.feature.mfcc(S=np.log(energies), n_mfcc=spec.coefficients + 1)[1:].T
    actual = spec.extract(Waveform(CHIRP), 2, 590)
    assert actual.dtype == np.float32
    assert np.abs(actual - expected[2:590]).mean() < 5e-3
    np.testing.assert_allclose(actual, expected[2:590], atol=0.2)  # the floor raises weak bands


@pytest.mark.parametrize(("start", "stop"), [(0, 1), (255, 257), (37, 600), (256, 256), (9, 9)])
def test_frame_is_independent_of_requested_range(start, stop):
    expected = Mfcc().extract(Waveform(CHIRP), 0, 600)[start:stop]
    np.testing.assert_array_equal(Mfcc().extract(Waveform(CHIRP), start, stop), expected)


@pytest.mark.parametrize("gain", [1e-6, 32768])
def test_mfcc_is_invariant_to_gain(gain):
    expected = Mfcc().extract(Waveform(CHIRP), 0, 600)
    np.testing.assert_allclose(Mfcc().extract(Waveform(CHIRP * gain), 0, 600), expected, atol=2e-3)


def test_impulse_in_silence_affects_only_overlapping_frames():
    samples = np.zeros(16_000, np.float32)
    samples[50 * 160 + 80] = 1
    features = Mfcc().extract(Waveform(samples), 0, 120)
    assert np.flatnonzero(features.any(axis=1)).tolist() == [49, 50, 51]

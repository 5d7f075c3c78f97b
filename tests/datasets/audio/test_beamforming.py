"""Tests of beamforming on a simulated microphone array."""

import numpy as np
import pytest

from harness_datasets.audio.beamforming import HOP_LENGTH, SMOOTHING_RADIUS, estimate_delays
from harness_datasets.audio.reader import Audio
from tests.datasets.corpus import (
    SAMPLE_RATE,
    make_turns,
    read_samples,
    synthesize_speech,
    write_audio,
)

DURATION_SECONDS = 20
MICROPHONE_COUNT = 4
# Delay in samples from each speaker to each microphone.
SPEAKER_DELAYS = {"A": [0, 12, -30, 55], "B": [0, -41, 7, -9], "C": [0, 90, 64, -120]}
REFERENCE = [
    (start, end, label) for start, end, label in make_turns(end=DURATION_SECONDS) if end - start > 1
]


@pytest.fixture(scope="module")
def clean_signals():
    signals = np.zeros((MICROPHONE_COUNT, DURATION_SECONDS * SAMPLE_RATE), np.float32)
    for label, delays in SPEAKER_DELAYS.items():
        turns = [turn for turn in REFERENCE if turn[2] == label]
        waveform = synthesize_speech(turns, DURATION_SECONDS, seed=ord(label))
        signals += np.stack([np.roll(waveform, delay) for delay in delays])
    return signals


def add_noise(signals):
    """Add independent white noise at an SNR of 0 dB."""
    noise = np.random.default_rng(1).normal(0, signals.std(), signals.shape)
    return (signals + noise).astype(np.float32)


def write_microphones(directory, signals):
    paths = [
        write_audio(directory / f"{index}.wav", signal, subtype="FLOAT")
        for index, signal in enumerate(signals)
    ]
    return Audio(tuple(paths))


def compute_snr_db(output, clean_signals):
    """Compute the scale-invariant SNR against the best matching microphone."""
    r_squared = max(np.corrcoef(output, signal)[0, 1] for signal in clean_signals) ** 2
    return 10 * np.log10(r_squared / (1 - r_squared))


def test_speaker_delays_are_recovered_at_0_db(clean_signals):
    delays = estimate_delays(add_noise(clean_signals), reference_index=0)
    window_centers = (SMOOTHING_RADIUS + 1 + np.arange(delays.shape[1])) * HOP_LENGTH / SAMPLE_RATE
    for start, end, label in REFERENCE:
        turn_delays = delays[:, (window_centers > start + 0.3) & (window_centers < end - 0.3)]
        assert turn_delays.size
        assert (SPEAKER_DELAYS[label] == turn_delays.T).all()


def test_four_microphones_gain_about_the_theoretical_6_db(tmp_path, clean_signals):
    signals = add_noise(clean_signals)
    output = read_samples(write_microphones(tmp_path, signals))
    gain_db = compute_snr_db(output, clean_signals) - compute_snr_db(signals[0], clean_signals)
    assert 5.5 < gain_db < 6.5


def test_silent_noisy_and_loud_microphones_do_not_reduce_gain(tmp_path, clean_signals):
    signals = add_noise(clean_signals) * np.float32([[1], [30], [0.1], [1]])
    noise = np.random.default_rng(2).normal(0, 1, (1, signals.shape[1]))
    all_signals = np.concatenate([np.zeros_like(noise), noise, signals])
    output = read_samples(write_microphones(tmp_path, all_signals))
    assert compute_snr_db(output, clean_signals) - compute_snr_db(signals[0], clean_signals) > 5.5


def test_samples_do_not_depend_on_requested_range(tmp_path, clean_signals):
    audio = write_microphones(tmp_path, add_noise(clean_signals))
    padded_output = read_samples(audio, -5000, 330_000)
    assert not padded_output[:5000].any()
    assert not padded_output[5000 + DURATION_SECONDS * SAMPLE_RATE :].any()
    for start, stop in (0, 1), (4096, 8192), (12_345, 290_001), (4096, 4096 + 64 * HOP_LENGTH):
        expected = padded_output[5000:][start:stop]
        np.testing.assert_allclose(read_samples(audio, start, stop), expected, atol=1e-6)


def test_identical_microphones_return_input_signal(tmp_path, clean_signals):
    output = read_samples(write_microphones(tmp_path, clean_signals[[0, 0]]))
    np.testing.assert_allclose(output, clean_signals[0], atol=1e-6)


def test_short_silent_recording_returns_zeros(tmp_path):
    assert read_samples(write_microphones(tmp_path, np.zeros((3, 100)))).tolist() == [0] * 100

"""Signal processing that varies a recorded voice: channel, room, vocal effort, noise and music."""

from collections.abc import Iterator

import numpy as np
import soxr
from numpy.random import Generator
from numpy.typing import NDArray
from scipy import fft, signal

from harness_engines.arrays import SAMPLE_RATE

type Samples = NDArray[np.floating]
type Decibels = NDArray[np.floating]  # one value for each of FREQUENCIES

BIN_COUNT = 257  # also the number of taps of an equalizer
FFT_SIZE = 2 * BIN_COUNT - 2
FREQUENCIES = np.linspace(0, SAMPLE_RATE / 2, BIN_COUNT)
NORMALIZED_MELS = np.log1p(FREQUENCIES / 700) / np.log1p(FREQUENCIES[-1] / 700)  # from 0 to 1
ENVELOPE_COEFFICIENTS = 30  # too few cepstral coefficients to resolve the harmonics of any voice
CHANNEL_COEFFICIENTS = 7  # too few to resolve formants
PRE_DELAY_SECONDS = 0.003  # between the direct sound and the reverberation


def apply_equalizer(samples: Samples, gains_db: Decibels) -> Samples:
    """Filter `samples` with the frequency response `gains_db`."""
    taps = signal.firwin2(BIN_COUNT, FREQUENCIES, 10 ** (gains_db / 20), fs=SAMPLE_RATE)
    return np.asarray(signal.oaconvolve(samples, taps.astype(np.float32), "same"))


def estimate_channel_response(samples: Samples) -> Decibels:
    """Compute the smoothed long-term spectrum, which is determined mostly by the channel."""
    _, power = signal.welch(samples, nperseg=FFT_SIZE)
    uniform_mels = np.linspace(0, 1, BIN_COUNT)
    mel_spectrum = np.interp(uniform_mels, NORMALIZED_MELS, 10 * np.log10(power + 1e-14))
    cepstrum = fft.dct(mel_spectrum, norm="ortho")[:CHANNEL_COEFFICIENTS]
    smoothed = fft.idct(cepstrum, n=BIN_COUNT, norm="ortho")
    return np.asarray(np.interp(NORMALIZED_MELS, uniform_mels, smoothed))


def draw_frequency_response(rng: Generator, deviation_db: float) -> Decibels:
    """Draw a smooth response: six cosines, of which the n-th has deviation `deviation_db / n`."""
    orders = np.arange(1, 7)
    return rng.normal(0, deviation_db / orders) @ np.cos(np.pi * np.outer(orders, NORMALIZED_MELS))


def draw_impulse_response(rng: Generator, rt60_seconds: float) -> Samples:
    """Draw a room impulse response of unit energy that decays by 60 dB in `rt60_seconds`."""
    times = np.arange(int(rt60_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = rng.normal(size=len(times)) * 1000 ** (-times / rt60_seconds)
    response[times <= PRE_DELAY_SECONDS] = 0
    reverberation_db = rng.uniform(-8, 2)
    response *= 10 ** (reverberation_db / 20) / np.linalg.norm(response)
    response[0] = 1
    return (response / np.linalg.norm(response)).astype(np.float32)


def generate_noise(sample_count: int, rng: Generator, snr_range_db: tuple[float, float]) -> Samples:
    """Generate colored noise, at a random signal-to-noise ratio for speech of unit power."""
    gains_db = draw_frequency_response(rng, 4) - rng.uniform(10, 35) * NORMALIZED_MELS
    noise = apply_equalizer(rng.standard_normal(sample_count, np.float32), gains_db)
    return np.asarray(noise / noise.std() * 10 ** (-rng.uniform(*snr_range_db) / 20))


def generate_music(sample_count: int, rng: Generator, snr_range_db: tuple[float, float]) -> Samples:
    """Synthesize decaying chords, at a random signal-to-noise ratio for speech of unit power."""
    chord_length = int(rng.uniform(0.25, 1.0) * SAMPLE_RATE)
    times = np.arange(chord_length) / SAMPLE_RATE
    harmonics = np.arange(1, 7)
    envelope = np.exp(-rng.uniform(1, 6) * times)
    chords = []
    for _ in range(8):
        pitches = 110 * 2 ** (rng.choice(36, 3, replace=False) / 12)
        phases = 2 * np.pi * np.multiply.outer(np.outer(times, pitches), harmonics)
        chords.append(envelope * (np.sin(phases) / harmonics).sum(axis=(1, 2)))
    music = np.resize(np.concatenate(chords), sample_count).astype(np.float32)
    return np.asarray(music / music.std() * 10 ** (-rng.uniform(*snr_range_db) / 20))


def shift_pitch(samples: Samples, speed: float, pitch_factor: float) -> Samples:
    """Resample by `speed`, and raise the pitch by `pitch_factor` without moving the formants."""
    samples = soxr.resample(samples, speed * pitch_factor * SAMPLE_RATE, SAMPLE_RATE, "LQ")
    spectra = signal.stft(samples, nperseg=FFT_SIZE)[2].T
    cepstra = fft.dct(np.log(np.abs(spectra) + 1e-7), type=1)
    cepstra = cepstra[:, :ENVELOPE_COEFFICIENTS] / (BIN_COUNT - 1)
    # Warp the spectral envelope back by `pitch_factor`, up to the Nyquist frequency.
    angles = np.outer(np.arange(ENVELOPE_COEFFICIENTS), np.linspace(0, np.pi, BIN_COUNT))
    warp_factors = np.minimum(pitch_factor, np.pi / np.maximum(angles[1], 1e-9))
    basis_change = np.cos(angles * warp_factors) - np.cos(angles)
    gains = np.exp((cepstra @ basis_change.astype(np.float32)).clip(-2, 2))
    return np.asarray(signal.istft((spectra * gains).T)[1][: len(samples)])


def generate_phrases(
    voice: Samples, speed: float, variability: float, rng: Generator
) -> Iterator[Samples]:
    """Yield all of `voice` once, from a random offset, in phrases of about 1 to 3 s.

    Pitch, level and spectral tilt follow a simulated vocal effort, scaled by `variability`.
    """
    voice = np.roll(voice, rng.integers(len(voice)))
    boundaries = np.cumsum(rng.uniform(1, 3, len(voice) // SAMPLE_RATE)) * SAMPLE_RATE
    split_indices = boundaries[boundaries < len(voice) - SAMPLE_RATE].astype(int)
    effort = rng.normal()
    for phrase in np.split(voice, split_indices.tolist()):
        effort = 0.8 * effort + 0.6 * rng.normal()  # an AR(1) process of unit variance
        pitch_factor = np.exp(variability * (0.05 * effort + 0.03 * rng.normal()))
        tilt_db = effort * (2 + 3 * np.minimum(NORMALIZED_MELS, 0.6))
        gains_db = variability * (tilt_db + draw_frequency_response(rng, 1))
        yield apply_equalizer(shift_pitch(phrase, speed, pitch_factor), gains_db)

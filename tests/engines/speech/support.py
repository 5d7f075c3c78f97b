"""Test signals, and a detection error rate that is independent of the scorer.

The speech comes from the synthetic demo corpus, on which no detector was tuned.
"""

from functools import cache

import numpy as np

from harness_datasets import load_dataset
from harness_datasets.spans import as_spans, intersect_spans
from harness_engines.arrays import SAMPLE_RATE
from harness_engines.source import Waveform
from tests.datasets.corpus import read_samples

CONVERSATION_SECONDS = 60


@cache
def load_conversation():
    """Return the samples and the speech spans of the first minute of a demo recording."""
    recording = load_dataset("demo").recordings[0]
    samples = read_samples(recording.audio, 0, CONVERSATION_SECONDS * SAMPLE_RATE)
    speech = recording.reference.get_speech_spans()
    return samples, intersect_spans(speech, as_spans([0, CONVERSATION_SECONDS]))


def run_detector(detector, samples, regions=None):
    """Detect speech in `regions`, or by default in all of `samples`."""
    if regions is None:
        regions = [0, len(samples) / SAMPLE_RATE]
    return detector.detect(Waveform(samples.astype(np.float32)), as_spans(regions))


def is_in_spans(spans, times):
    """Return for each of `times` whether one of the sorted, disjoint `spans` contains it."""
    return np.searchsorted(spans.ravel(), times) % 2 == 1


def compute_detection_error(hypothesis, reference, collar=0.25):
    """Compute missed plus false-alarm speech as a fraction, every 10 ms outside the collars."""
    times = np.arange(0.005, max(hypothesis.max(initial=0), reference.max()), 0.01)
    times = times[abs(times[:, None] - reference.ravel()).min(axis=1) > collar]
    in_reference = is_in_spans(reference, times)
    return (is_in_spans(hypothesis, times) != in_reference).sum() / in_reference.sum()


def generate_noise(seconds, slope_db=0, seed=0):
    """Generate noise of unit variance, with a spectral slope of `slope_db` per octave."""
    spectrum = np.fft.rfft(np.random.default_rng(seed).normal(size=seconds * SAMPLE_RATE))
    samples = np.fft.irfft(spectrum * (np.arange(len(spectrum)) + 20 * seconds) ** (slope_db / 6))
    return samples / samples.std()


def generate_harmonic_tone(pitch, seconds):
    """Generate 12 harmonics of unit total variance. `pitch` is in Hz: a scalar, or per sample."""
    phase = 2 * np.pi * np.cumsum(np.broadcast_to(pitch, seconds * SAMPLE_RATE)) / SAMPLE_RATE
    samples = sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 13))
    return samples / samples.std()

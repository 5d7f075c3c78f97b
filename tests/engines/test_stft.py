"""Tests of the short-time power spectra against NumPy's FFT."""

import numpy as np
import pytest

from harness_engines.source import Waveform
from harness_engines.stft import compute_power_spectra

NOISE = Waveform(np.random.default_rng(0).normal(size=40_000).astype(np.float32))


@pytest.mark.parametrize(("start", "stop"), [(0, 1), (0, 64), (7, 72), (100, 300)])
def test_power_spectra_match_numpy(start, stop):
    frames = np.array(
        [NOISE.read_samples(160 * frame - 121, 160 * frame + 280) for frame in range(start, stop)]
    )
    windows = (frames[:, 1:] - 0.97 * frames[:, :-1]) * np.hamming(400)
    expected = np.abs(np.fft.rfft(windows, 512, norm="ortho")) ** 2
    actual = compute_power_spectra(NOISE, start, stop)
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-6)


def test_frame_is_independent_of_requested_range():
    expected = compute_power_spectra(NOISE, 0, 200)[37:90]
    assert np.array_equal(compute_power_spectra(NOISE, 37, 90), expected)

"""Kaldi's log mel filter bank, which is the input of the usual speaker embedding networks."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
from scipy.fft import rfft

from harness_engines.arrays import HOP_SAMPLES, SAMPLE_RATE, Floats, Indices
from harness_engines.mfcc import MEL_BREAK_FREQUENCY
from harness_engines.source import Signal

BAND_COUNT = 80
LOW_FREQUENCY = 20.0
WINDOW_SAMPLES = 400
FFT_SIZE = 512
PRE_EMPHASIS = np.float32(0.97)
POVEY_EXPONENT = 0.85
TELEPHONE_BANDS = slice(27, 55)  # 1 to 3.4 kHz
HIGH_BANDS = slice(66, 78)  # 4.7 to 7.4 kHz
MAX_NARROWBAND_RATIO = 1e-3  # of the high bands' energy to the telephone bands'


@dataclass(frozen=True)
class FrontEnd:
    """The options in which networks' filter banks differ.

    Attributes
    ----------
    window : {"povey", "hamming"}
        The analysis window.
    sample_scale : float
        The factor applied to samples in [-1, 1].
    """

    window: Literal["povey", "hamming"]
    sample_scale: float

    def extract(self, signal: Signal, start_frame: int, stop_frame: int) -> Floats:
        """Compute the log energies of a range of 10 ms frames, of shape (n_frames, 80)."""
        margin = (WINDOW_SAMPLES - HOP_SAMPLES) // 2
        samples = signal.read_samples(
            start_frame * HOP_SAMPLES - margin, stop_frame * HOP_SAMPLES + margin
        )
        frames = np.lib.stride_tricks.sliding_window_view(samples, WINDOW_SAMPLES)[::HOP_SAMPLES]
        frames = frames - frames.mean(axis=1, keepdims=True)
        frames[:, 1:] -= PRE_EMPHASIS * frames[:, :-1]
        frames[:, 0] *= 1 - PRE_EMPHASIS
        spectra = rfft(frames * _make_window(self), FFT_SIZE)
        energies = (spectra.real**2 + spectra.imag**2) @ _make_filter_bank()
        return np.asarray(np.log(np.maximum(energies, np.finfo(np.float32).eps)))


def detect_narrowband(signal: Signal, frame_bounds: Indices) -> bool:
    """Return whether the (n, 2) start and stop frames have only telephone bandwidth."""
    front_end = FrontEnd("povey", 32768.0)
    features = [front_end.extract(signal, start, stop) for start, stop in frame_bounds.tolist()]
    energies = np.exp(np.concatenate(features)).mean(axis=0)
    return bool(energies[HIGH_BANDS].sum() < MAX_NARROWBAND_RATIO * energies[TELEPHONE_BANDS].sum())


@cache
def _make_window(front_end: FrontEnd) -> Floats:
    if front_end.window == "povey":
        window = np.hanning(WINDOW_SAMPLES) ** POVEY_EXPONENT
    else:
        window = np.hamming(WINDOW_SAMPLES)
    return np.asarray(front_end.sample_scale * window, np.float32)


@cache
def _make_filter_bank() -> Floats:
    """Build filters that are triangular in mels, unlike the MFCCs', which are so in hertz."""
    mels = np.log1p(np.fft.rfftfreq(FFT_SIZE, 1 / SAMPLE_RATE) / MEL_BREAK_FREQUENCY)
    edges = np.linspace(np.log1p(LOW_FREQUENCY / MEL_BREAK_FREQUENCY), mels[-1], BAND_COUNT + 2)
    filters = [np.interp(mels, edges[band : band + 3], [0, 1, 0]) for band in range(BAND_COUNT)]
    return np.stack(filters, axis=1).astype(np.float32)

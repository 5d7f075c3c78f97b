"""Mel-frequency cepstral coefficients (MFCCs), with their mel filter bank and DCT basis."""

from dataclasses import dataclass
from functools import cache
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import SAMPLE_RATE, Floats
from harness_engines.source import Signal

MEL_BREAK_FREQUENCY = 700  # Hz; HTK's mel scale is proportional to log(1 + frequency / 700)
ENERGY_FLOOR = 1e-9  # relative to the frame's energy, so that features do not depend on gain
BLOCK_FRAMES = 256  # the spectra of one block fit in the CPU cache


# The module name and repr of this class are part of the feature cache key.
@dataclass(frozen=True)
class Mfcc:
    """Specification of MFCC features: 25 ms windows every 10 ms, without c0.

    Attributes
    ----------
    coefficients : int
        Number of coefficients, starting from c1.
    bands : int
        Number of mel bands.
    low, high : float
        Frequency range of the filter bank in Hz.
    """

    version: ClassVar[int] = 2

    coefficients: int = 19
    bands: int = 26
    low: float = 0.0
    high: float = SAMPLE_RATE / 2

    def extract(self, signal: Signal, start_frame: int, stop_frame: int, /) -> Floats:
        """Compute the MFCCs of a range of frames.

        Parameters
        ----------
        signal : Signal
            Mono audio at 16 kHz.
        start_frame, stop_frame : int
            The range of frames; `stop_frame` is exclusive.

        Returns
        -------
        ndarray of shape (stop_frame - start_frame, coefficients)
        """
        from harness_engines.stft import FFT_SIZE, compute_power_spectra  # numba imports slowly

        filter_bank, dct_matrix = _make_projection_matrices(self, FFT_SIZE)
        # Blocks start at fixed frames, so rounding errors do not depend on the requested range.
        aligned_start = start_frame - start_frame % BLOCK_FRAMES
        block_starts = range(aligned_start, stop_frame, BLOCK_FRAMES)
        blocks = np.empty((len(block_starts), BLOCK_FRAMES, self.coefficients), np.float32)
        for block, start in zip(blocks, block_starts, strict=True):
            energies = compute_power_spectra(signal, start, start + BLOCK_FRAMES) @ filter_bank
            energies /= energies.sum(axis=1, keepdims=True) + np.finfo(np.float32).tiny
            np.matmul(np.log1p(energies / ENERGY_FLOOR), dct_matrix, out=block)
        cepstra = blocks.reshape(-1, self.coefficients)
        return cepstra[start_frame - aligned_start : stop_frame - aligned_start]


def make_mel_filter_bank(
    frequencies: NDArray[np.floating], band_count: int, *, low: float, high: float
) -> Floats:
    """Build triangular filters of height 1, evenly spaced on HTK's mel scale.

    Parameters
    ----------
    frequencies : ndarray of shape (n_bins,)
        Frequency of each spectral bin in Hz.
    band_count : int
        Number of filters.
    low, high : float
        Lower edge of the first filter and upper edge of the last, in Hz.

    Returns
    -------
    ndarray of shape (n_bins, band_count)
        The weight of each bin in each band, in C order.
    """
    edges = np.geomspace(MEL_BREAK_FREQUENCY + low, MEL_BREAK_FREQUENCY + high, band_count + 2)
    edges -= MEL_BREAK_FREQUENCY
    filters = [np.interp(frequencies, edges[i : i + 3], [0, 1, 0]) for i in range(band_count)]
    return np.stack(filters, axis=1).astype(np.float32)


def make_dct_basis(band_count: int, coefficient_count: int) -> NDArray[np.float64]:
    """Build the unscaled DCT-II basis.

    Parameters
    ----------
    band_count : int
        Length of the input vectors.
    coefficient_count : int
        Number of basis vectors, starting from the constant one (c0).

    Returns
    -------
    ndarray of shape (band_count, coefficient_count)
    """
    phases = np.outer(np.arange(band_count) + 0.5, np.arange(coefficient_count))
    return np.asarray(np.cos(phases * np.pi / band_count))


@cache
def _make_projection_matrices(spec: Mfcc, fft_size: int) -> tuple[Floats, Floats]:
    """Build the filter bank of `spec`, and its orthonormal DCT matrix without c0."""
    frequencies = np.fft.rfftfreq(fft_size, 1 / SAMPLE_RATE)
    filter_bank = make_mel_filter_bank(frequencies, spec.bands, low=spec.low, high=spec.high)
    dct_matrix = np.sqrt(2 / spec.bands) * make_dct_basis(spec.bands, spec.coefficients + 1)[:, 1:]
    return filter_bank, dct_matrix.astype(np.float32)

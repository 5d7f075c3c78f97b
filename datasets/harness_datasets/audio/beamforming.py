"""Delay-and-sum beamforming, with delays estimated by GCC-PHAT."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from harness_datasets.audio.header import SAMPLE_RATE, Samples

type BlockReader = Callable[[int, int], Iterator[Samples]]
"""Yields one microphone's samples in blocks, from a start index to a stop index."""

HOP_LENGTH = 4096
WINDOW_LENGTH = 2 * HOP_LENGTH
MAX_DELAY_SAMPLES = 480
SMOOTHING_RADIUS = 2
"""Number of windows on each side whose correlations are summed to stabilize a delay estimate."""
HOPS_PER_BLOCK = 64
CALIBRATION_EXCERPT_COUNT = 3
CALIBRATION_EXCERPT_SECONDS = 8
HANN_WINDOW = np.hanning(WINDOW_LENGTH + 1)[:-1].astype(np.float32)
EPSILON = 1e-20


def beamform_microphones(
    readers: Sequence[BlockReader], sample_count: int, start_sample: int, stop_sample: int
) -> Iterator[Samples]:
    """Combine several microphones into one channel.

    Windows lie on a fixed grid, so the value of a sample does not depend on the requested range.

    Parameters
    ----------
    readers : sequence of BlockReader
        One reader per microphone, at 16 kHz.
    sample_count : int
        Length of the recording, in samples.
    start_sample, stop_sample : int
        Half-open range to compute. Samples outside the recording are zero.

    Yields
    ------
    ndarray of shape (block_length,)
        Consecutive float32 blocks.
    """
    if stop_sample <= start_sample:
        return
    reference_index, weights = _calibrate_microphones(readers, sample_count)
    context_length = (SMOOTHING_RADIUS + 1) * HOP_LENGTH
    block_length = HOPS_PER_BLOCK * HOP_LENGTH
    aligned_start = start_sample // HOP_LENGTH * HOP_LENGTH
    aligned_stop = (stop_sample + HOP_LENGTH - 1) // HOP_LENGTH * HOP_LENGTH
    streams = []
    for read_blocks in readers:
        blocks = read_blocks(aligned_start - context_length, aligned_stop + context_length)
        streams.append(_rechunk_with_overlap(blocks, block_length, 2 * context_length))
    for block_start in range(aligned_start, stop_sample, block_length):
        signals = np.stack([next(stream) for stream in streams])
        output = _delay_and_sum(signals, estimate_delays(signals, reference_index), weights)
        output[max(sample_count - block_start, 0) :] = 0
        output[: max(-block_start, 0)] = 0
        yield output[max(start_sample - block_start, 0) : stop_sample - block_start]


def estimate_delays(signals: Samples, reference_index: int) -> NDArray[np.int64]:
    """Estimate each microphone's delay relative to a reference microphone.

    Parameters
    ----------
    signals : ndarray of shape (n_microphones, n_samples)
        Microphone signals.
    reference_index : int
        Row of the reference microphone.

    Returns
    -------
    ndarray of shape (n_microphones, n_windows - 2 * SMOOTHING_RADIUS)
        Delays in samples. The first and last `SMOOTHING_RADIUS` windows have no estimate.
    """
    spectra = _compute_whitened_spectra(signals)
    correlations = _compute_gcc_phat(spectra, spectra[reference_index])
    smoothed = sliding_window_view(correlations, 2 * SMOOTHING_RADIUS + 1, axis=1).sum(axis=-1)
    delays: NDArray[np.int64] = smoothed.argmax(axis=-1) - MAX_DELAY_SAMPLES
    return np.where(smoothed.any(axis=-1), delays, 0)


def _compute_whitened_spectra(signals: Samples) -> NDArray[np.complex64]:
    """Compute unit-magnitude spectra of shape (n_microphones, n_windows, n_bins)."""
    from scipy.fft import rfft

    windows = sliding_window_view(signals, WINDOW_LENGTH, axis=1)[:, ::HOP_LENGTH]
    spectra: NDArray[np.complex64] = rfft(windows * HANN_WINDOW)
    spectra *= 1 / (np.abs(spectra) + np.float32(EPSILON))
    return spectra


def _compute_gcc_phat(
    spectra: NDArray[np.complex64], reference_spectra: NDArray[np.complex64]
) -> Samples:
    """Compute correlations of shape (n_microphones, n_windows, 2 * MAX_DELAY_SAMPLES + 1)."""
    from scipy.fft import irfft

    circular_correlations = irfft(spectra * reference_spectra.conj())
    negative_lags = circular_correlations[..., -MAX_DELAY_SAMPLES:]
    nonnegative_lags = circular_correlations[..., : MAX_DELAY_SAMPLES + 1]
    return np.concatenate([negative_lags, nonnegative_lags], axis=-1)


def _delay_and_sum(signals: Samples, delays: NDArray[np.int64], weights: Samples) -> Samples:
    """Align and sum the microphones in each window, then overlap-add the windows."""
    window_starts = (SMOOTHING_RADIUS + np.arange(delays.shape[1])) * HOP_LENGTH
    windows = np.zeros((len(window_starts), WINDOW_LENGTH), np.float32)
    for signal, window_delays, weight in zip(signals, delays, weights, strict=True):
        candidate_windows = sliding_window_view(signal, WINDOW_LENGTH)
        windows += weight * candidate_windows[window_starts + window_delays]
    windows *= HANN_WINDOW
    return (windows[:-1, HOP_LENGTH:] + windows[1:, :HOP_LENGTH]).ravel()


def _calibrate_microphones(
    readers: Sequence[BlockReader], sample_count: int
) -> tuple[int, Samples]:
    """Select the reference microphone and compute each microphone's weight.

    The reference is the microphone most correlated with the others. Weights equalize the levels
    and increase with that correlation, so a silent or noisy microphone contributes little.
    """
    microphone_count = len(readers)
    signals = np.stack([_read_calibration_signal(reader, sample_count) for reader in readers])
    spectra = _compute_whitened_spectra(signals)
    mean_peaks = np.zeros((microphone_count, microphone_count))
    for index in range(1, microphone_count):
        correlations = _compute_gcc_phat(spectra[:index], spectra[index])
        mean_peaks[index, :index] = correlations.max(axis=-1).mean(axis=-1)
    scores = (mean_peaks + mean_peaks.T).sum(axis=1)
    levels = signals.std(axis=1)
    if not scores.any():
        return int(levels.argmax()), np.full(microphone_count, 1 / microphone_count, np.float32)
    reference_index = int(scores.argmax())
    levels = levels + EPSILON
    weights = scores**2 / (scores**2).sum() * levels[reference_index] / levels
    return reference_index, weights.astype(np.float32)


def _read_calibration_signal(read_blocks: BlockReader, sample_count: int) -> Samples:
    """Concatenate evenly spaced excerpts from one microphone."""
    excerpt_length = min(
        CALIBRATION_EXCERPT_SECONDS * SAMPLE_RATE, sample_count // CALIBRATION_EXCERPT_COUNT
    )
    excerpt_length = max(excerpt_length, WINDOW_LENGTH)
    blocks: list[Samples] = []
    for index in range(CALIBRATION_EXCERPT_COUNT):
        center = sample_count * (2 * index + 1) // (2 * CALIBRATION_EXCERPT_COUNT)
        start = center - excerpt_length // 2
        blocks += read_blocks(start, start + excerpt_length)
    return np.concatenate(blocks)


def _rechunk_with_overlap(blocks: Iterator[Samples], step: int, overlap: int) -> Iterator[Samples]:
    """Split a stream into chunks that start `step` samples apart and share `overlap` samples."""
    buffer = np.zeros(0, np.float32)
    for block in blocks:
        buffer = np.concatenate([buffer, block])
        while len(buffer) >= step + overlap:
            yield buffer[: step + overlap]
            buffer = buffer[step:]
    yield buffer

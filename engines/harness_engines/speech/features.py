"""Features that separate speech from other sounds, every 20 ms, relative to the background noise.

Detection from them is independent of the gain. None uses frequencies above 4 kHz, so they apply
to telephone speech too.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from harness_engines.arrays import SAMPLE_RATE, Floats
from harness_engines.mfcc import make_dct_basis, make_mel_filter_bank
from harness_engines.source import Signal

HOP_SAMPLES = 320
WINDOW_SAMPLES = 768  # 48 ms resolve the harmonics of a low voice
FFT_BINS = slice(4, 192)  # 83 Hz to 4 kHz
FREQUENCIES = np.fft.rfftfreq(WINDOW_SAMPLES, 1 / SAMPLE_RATE)[FFT_BINS]
BASS_BIN_COUNT = 8  # below 250 Hz
LOW_BAND_BIN_COUNT = 44  # below 1 kHz
EPSILON = np.float32(1e-16)  # far below 24-bit quantization noise

FRAMES_PER_POOL = 8  # averaged before the background is estimated
BACKGROUND_RADIUS_POOLS = 9  # a level sustained this long on each side, 3 s in total, is background
RELATIVE_POWER_FLOOR = 3e-4  # power 35 dB below a frame's peak also counts as background

PITCH_CANDIDATES = np.geomspace(70, 420, 96)  # Hz
MAX_COMB_FREQUENCY = 2500  # Hz
PITCH_GLIDE_STEPS = 2  # candidates by which the pitch may move per frame: 4 %
SUSTAINED_PARTIAL_RADIUS = 4  # frames on each side, 160 ms in total
FINE_STRUCTURE_BIN_COUNT = 96  # up to 2 kHz
ENVELOPE_RADIUS_BINS = 5  # 100 Hz
RIPPLE_OFFSET = 0.15  # limits the normalization of shallow ripple, which is weak evidence

MEL_BAND_COUNT = 16
CEPSTRUM_SIZE = 13

FRAMES_PER_BATCH = 256  # their spectra fit in the CPU cache
MARGIN_FRAMES = 5  # context that a feature needs on each side of its frame


class SpeechFeatures(NamedTuple):
    """Frame-level features, each of shape (n_frames,). Levels are relative to the background."""

    voicing: Floats  # harmonic comb response along the best pitch track
    transient_voicing: Floats  # the same without sustained partials, which indicate music
    ripple_depth: Floats  # RMS of the spectral fine structure
    stationarity_60ms: Floats  # correlation of the fine structure at a lag of 60 ms
    stationarity_140ms: Floats
    bass_level: Floats  # mean log level below 250 Hz
    low_band_level: Floats  # below 1 kHz
    high_band_level: Floats  # above 1 kHz
    spectral_flux: Floats  # change of the mel spectrum in 80 ms, caused by formant movement
    log_energy: Floats  # log of the power that exceeds the background


def compute_spectrogram(signal: Signal, start_sample: int, stop_sample: int) -> Floats:
    """Compute a power spectrogram, with each window centered on its frame.

    Parameters
    ----------
    signal : Signal
        Mono audio at 16 kHz.
    start_sample, stop_sample : int
        Range of samples. An incomplete last frame is dropped.

    Returns
    -------
    ndarray of shape (n_frames, len(FREQUENCIES))
    """
    frame_count = (stop_sample - start_sample) // HOP_SAMPLES
    power = np.empty((frame_count, len(FREQUENCIES)), np.float32)
    hann_window = np.hanning(WINDOW_SAMPLES + 1)[:-1].astype(np.float32)
    for start_frame in range(0, frame_count, FRAMES_PER_BATCH):
        batch = power[start_frame : start_frame + FRAMES_PER_BATCH]
        batch_start = start_sample + start_frame * HOP_SAMPLES - (WINDOW_SAMPLES - HOP_SAMPLES) // 2
        batch_stop = batch_start + (len(batch) - 1) * HOP_SAMPLES + WINDOW_SAMPLES
        samples = signal.read_samples(batch_start, batch_stop)
        windows = sliding_window_view(samples, WINDOW_SAMPLES)[::HOP_SAMPLES]
        spectra = np.fft.rfft(windows * hann_window, norm="ortho")
        np.square(np.abs(spectra[:, FFT_BINS]), out=batch)
    return power


def compute_speech_features(power: Floats) -> SpeechFeatures:
    """Compute the features of each frame of a spectrogram from `compute_spectrogram`."""
    background = _estimate_background(power)
    batches = []
    for start_frame in range(0, len(power), FRAMES_PER_BATCH):
        stop_frame = min(start_frame + FRAMES_PER_BATCH, len(power))
        frame_indices = np.arange(start_frame - MARGIN_FRAMES, stop_frame + MARGIN_FRAMES)
        frame_indices = frame_indices.clip(0, len(power) - 1)
        pool_indices = (frame_indices // FRAMES_PER_POOL).clip(max=len(background) - 1)
        batches.append(_compute_batch_features(power[frame_indices], background[pool_indices]))
    return SpeechFeatures(*np.concatenate(batches, axis=1))


def compute_cepstra(power: Floats) -> Floats:
    """Compute MFCCs of shape (n_frames, CEPSTRUM_SIZE), for the GMMs fitted to the recording."""
    energies = power @ _get_mel_filter_bank()
    log_energies = np.log(energies + energies.mean() * 1e-6 + EPSILON)
    dct_basis = make_dct_basis(MEL_BAND_COUNT, CEPSTRUM_SIZE).astype(np.float32)
    return np.asarray(log_energies @ dct_basis)


def _estimate_background(power: Floats) -> Floats:
    """Estimate the background power, of shape (n_pools, n_bins).

    The estimate is a morphological opening over time, which follows level steps without lag.
    """
    pool_size = min(FRAMES_PER_POOL, len(power))
    pool_count = len(power) // pool_size
    pooled = power[: pool_count * pool_size].reshape(pool_count, pool_size, -1).mean(axis=1)
    eroded = _apply_sliding_extremum(np.minimum, pooled, BACKGROUND_RADIUS_POOLS)
    opened = _apply_sliding_extremum(np.maximum, eroded, BACKGROUND_RADIUS_POOLS)
    return np.asarray(opened * np.float32(2) + EPSILON)  # a minimum is about 3 dB below the mean


def _compute_batch_features(power: Floats, background: Floats) -> SpeechFeatures:
    """Compute the features of all frames except the `MARGIN_FRAMES` at each end."""
    interior = slice(MARGIN_FRAMES, -MARGIN_FRAMES)
    floor = background + power.max(axis=1, keepdims=True) * RELATIVE_POWER_FLOOR
    level = _compute_log_level(power, floor)

    envelope_filter = _get_envelope_removal_matrix()
    fine_structure = level[:, : len(envelope_filter)] @ envelope_filter
    ripple_depth = np.sqrt(np.vecdot(fine_structure, fine_structure) / FINE_STRUCTURE_BIN_COUNT)
    ripple_scale = 1 / (ripple_depth[:, None] + RIPPLE_OFFSET)
    fine_structure *= ripple_scale

    sustained_power = np.minimum(
        np.roll(power, SUSTAINED_PARTIAL_RADIUS, axis=0),
        np.roll(power, -SUSTAINED_PARTIAL_RADIUS, axis=0),
    )
    transient_level = _compute_log_level(power, floor + 2 * sustained_power)

    mel_filters = _get_mel_filter_bank()
    mel_level = _compute_log_level(power @ mel_filters, floor @ mel_filters)
    mel_change = np.roll(mel_level, 2, axis=0) - np.roll(mel_level, -2, axis=0)

    return SpeechFeatures(
        voicing=_compute_voicing(level * ripple_scale),
        transient_voicing=_compute_voicing(transient_level * ripple_scale),
        ripple_depth=ripple_depth[interior],
        stationarity_60ms=_compute_stationarity(fine_structure, lag_frames=3),
        stationarity_140ms=_compute_stationarity(fine_structure, lag_frames=7),
        bass_level=level[interior, :BASS_BIN_COUNT].mean(axis=1),
        low_band_level=level[interior, :LOW_BAND_BIN_COUNT].mean(axis=1),
        high_band_level=level[interior, LOW_BAND_BIN_COUNT:].mean(axis=1),
        spectral_flux=mel_change[interior].std(axis=1),
        log_energy=np.log(np.maximum(power - background, 0)[interior].sum(axis=1) + EPSILON),
    )


def _compute_log_level(power: Floats, floor: Floats) -> Floats:
    """Compute log(power / floor), or 0 where `power` is below `floor`."""
    return np.asarray(np.log(np.maximum(power / floor, 1)))


def _compute_stationarity(fine_structure: Floats, lag_frames: int) -> Floats:
    """Correlate two frames that are `lag_frames` apart, around each interior frame."""
    products: Floats = np.vecdot(fine_structure[lag_frames:], fine_structure[:-lag_frames])
    start = MARGIN_FRAMES - lag_frames // 2 - 1
    interior_count = len(fine_structure) - 2 * MARGIN_FRAMES
    return products[start : start + interior_count] / np.float32(FINE_STRUCTURE_BIN_COUNT)


def _compute_voicing(level: Floats) -> Floats:
    """Compute the mean comb response of the best three-frame pitch track, per interior frame."""
    combs = _get_harmonic_combs()
    responses = combs @ level[MARGIN_FRAMES - 1 : 1 - MARGIN_FRAMES, : combs.shape[1]].T
    best_nearby = _apply_sliding_extremum(np.maximum, responses, PITCH_GLIDE_STEPS)
    track_sums: Floats = best_nearby[:, :-2] + responses[:, 1:-1] + best_nearby[:, 2:]
    return np.asarray(track_sums.max(axis=0) / np.float32(3))


def _apply_sliding_extremum(extremum: np.ufunc, rows: Floats, radius: int) -> Floats:
    """Apply `np.minimum` or `np.maximum` over the rows within `radius` of each row."""
    result = rows.copy()
    for shift in range(1, radius + 1):
        extremum(result[shift:], rows[:-shift], out=result[shift:])
        extremum(result[:-shift], rows[shift:], out=result[:-shift])
    return result


@cache
def _get_mel_filter_bank() -> Floats:
    """Return the mel filters, of shape (n_bins, MEL_BAND_COUNT)."""
    filters = make_mel_filter_bank(
        FREQUENCIES, MEL_BAND_COUNT, low=FREQUENCIES[0], high=FREQUENCIES[-1]
    )
    # The memory order selects the BLAS routine, and so affects the rounding of the features.
    return np.asfortranarray(filters)


@cache
def _get_envelope_removal_matrix() -> Floats:
    """Return the matrix that subtracts from each bin the mean within `ENVELOPE_RADIUS_BINS`."""
    input_bins = np.arange(FINE_STRUCTURE_BIN_COUNT + ENVELOPE_RADIUS_BINS)
    offsets = np.subtract.outer(input_bins, np.arange(FINE_STRUCTURE_BIN_COUNT))
    in_window = abs(offsets) <= ENVELOPE_RADIUS_BINS
    return np.array((offsets == 0) - in_window / in_window.sum(axis=0), np.float32)


@cache
def _get_harmonic_combs() -> Floats:
    """Return a unit vector per pitch that peaks at its harmonics, as (n_pitches, n_comb_bins)."""
    frequencies = FREQUENCIES[FREQUENCIES < MAX_COMB_FREQUENCY]
    frequency_differences = np.subtract.outer(frequencies, frequencies)
    combs = []
    for pitch in PITCH_CANDIDATES:
        # The comb fades in below the fundamental, and out by the 14th harmonic.
        fade_in = np.clip(3 * (frequencies / pitch - 0.4), 0, 1)
        fade_out = np.clip(1 - frequencies / min(MAX_COMB_FREQUENCY, 14 * pitch), 0, 1) ** 0.7
        comb = np.cos(2 * np.pi * frequencies / pitch) * fade_in * fade_out
        # Subtracting a smoothed copy removes the response to the spectral envelope.
        smoothing = np.exp(-0.5 * (frequency_differences / (0.6 * max(pitch, 150))) ** 2)
        comb -= smoothing / smoothing.sum(axis=0) @ comb
        combs.append(comb / np.linalg.norm(comb))
    return np.array(combs, np.float32)

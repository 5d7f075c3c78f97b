"""Short-time power spectra, computed by a radix-2 FFT on 64 frames at a time.

Each frame occupies one SIMD lane, so every step is the scalar algorithm's and needs no shuffles.
The even and odd samples of a frame are the real and imaginary parts of one complex signal of half
the length, whose transform is then separated into the spectrum of the real frame.
"""

from functools import cache

import numpy as np

from harness_engines.arrays import HOP_SAMPLES, Floats, Indices
from harness_engines.jit import simd
from harness_engines.jit.kernel_cache import jit_kernel
from harness_engines.jit.simd import LANE_COUNT, allocate_aligned
from harness_engines.source import Signal

WINDOW_SAMPLES = 400  # 25 ms
FFT_SIZE = 512
PRE_EMPHASIS = 0.97

COMPLEX_FFT_SIZE = FFT_SIZE // 2
BIN_COUNT = FFT_SIZE // 2 + 1
HOPS_PER_TILE = LANE_COUNT + FFT_SIZE // HOP_SAMPLES  # covered by 64 zero-padded windows


def compute_power_spectra(signal: Signal, start_frame: int, stop_frame: int) -> Floats:
    """Compute the power spectra of pre-emphasized, Hamming-windowed frames.

    Parameters
    ----------
    signal : Signal
        Mono audio at 16 kHz.
    start_frame, stop_frame : int
        The range of frames; `stop_frame` is exclusive. Each window is centered on its frame's
        10 ms.

    Returns
    -------
    ndarray of shape (stop_frame - start_frame, 257)
        Squared magnitudes of the orthonormal transform.
    """
    frame_count = stop_frame - start_frame
    tile_count = (frame_count + LANE_COUNT - 1) // LANE_COUNT
    hop_count = (tile_count - 1) * LANE_COUNT + HOPS_PER_TILE
    start_sample = start_frame * HOP_SAMPLES - (WINDOW_SAMPLES - HOP_SAMPLES) // 2
    samples = signal.read_samples(start_sample - 1, start_sample + hop_count * HOP_SAMPLES)
    emphasized = samples[1:] - np.float32(PRE_EMPHASIS) * samples[:-1]
    power = np.empty((BIN_COUNT, tile_count, LANE_COUNT), np.float32)
    _transform_tiles(emphasized, *_make_fft_tables(), power)
    return power.reshape(BIN_COUNT, tile_count * LANE_COUNT).T[:frame_count]


@cache
def _make_fft_tables() -> tuple[Floats, Indices, Floats]:
    """Build the scaled window, the bit-reversal permutation and the twiddle factors."""
    window = np.pad(np.hamming(WINDOW_SAMPLES), (0, FFT_SIZE - WINDOW_SAMPLES))
    window = window / np.sqrt(FFT_SIZE) / 2  # makes the transform orthonormal
    bit_count = COMPLEX_FFT_SIZE.bit_length() - 1
    bit_reversal = np.arange(COMPLEX_FFT_SIZE).reshape([2] * bit_count).T.ravel()
    angles = -2 * np.pi * np.arange(BIN_COUNT) / FFT_SIZE
    twiddles = np.column_stack([np.cos(angles), np.sin(angles)])
    return window.astype(np.float32), bit_reversal, twiddles.astype(np.float32)


@jit_kernel
def _transform_tiles(
    samples: Floats, window: Floats, bit_reversal: Indices, twiddles: Floats, power: Floats
) -> None:
    """Fill `power`, of shape (n_bins, n_tiles, 64), with the power spectrum of each frame."""
    # Row n contains sample n of consecutive hops, so one load reads that sample of 64 frames.
    transposed = allocate_aligned(HOP_SAMPLES, HOPS_PER_TILE, 1)
    z = allocate_aligned(COMPLEX_FFT_SIZE, 2, LANE_COUNT)  # real and imaginary parts
    for tile in range(power.shape[1]):
        tile_samples = samples[tile * LANE_COUNT * HOP_SAMPLES :]
        for n in range(HOP_SAMPLES):
            for hop in range(HOPS_PER_TILE):
                transposed[n, hop, 0] = tile_samples[hop * HOP_SAMPLES + n]
        # Combine two half-size transforms as soon as both exist, while they are in the CPU cache.
        for point_count in range(1, COMPLEX_FFT_SIZE + 1):
            for part in range(2):
                n = 2 * bit_reversal[point_count - 1] + part
                sample = simd.load((transposed, n % HOP_SAMPLES, n // HOP_SAMPLES))
                simd.store((z, point_count - 1, part), simd.multiply(sample, window[n]))
            stride = 1
            while not point_count & stride:
                for k in range(stride):
                    a, b = point_count - 2 * stride + k, point_count - stride + k
                    twiddle = twiddles[k * (COMPLEX_FFT_SIZE // stride)]
                    real, imaginary = simd.load((z, a, 0)), simd.load((z, a, 1))
                    x, y = _multiply_complex(simd.load((z, b, 0)), simd.load((z, b, 1)), twiddle)
                    simd.store((z, a, 0), simd.add(real, x))
                    simd.store((z, a, 1), simd.add(imaginary, y))
                    simd.store((z, b, 0), simd.subtract(real, x))
                    simd.store((z, b, 1), simd.subtract(imaginary, y))
                stride *= 2
        # Separate the spectra of the even and the odd samples, and combine them into one.
        for k in range(COMPLEX_FFT_SIZE // 2 + 1):
            mirror = (COMPLEX_FFT_SIZE - k) % COMPLEX_FFT_SIZE
            p, q = simd.load((z, k, 0)), simd.load((z, k, 1))
            r, s = simd.load((z, mirror, 0)), simd.load((z, mirror, 1))
            real, imaginary = simd.add(p, r), simd.subtract(q, s)
            x, y = _multiply_complex(simd.add(q, s), simd.subtract(r, p), twiddles[k])
            low_power = _compute_power(simd.add(real, x), simd.add(imaginary, y))
            high_power = _compute_power(simd.subtract(real, x), simd.subtract(imaginary, y))
            simd.store((power, k, tile), low_power)
            simd.store((power, COMPLEX_FFT_SIZE - k, tile), high_power)


@jit_kernel(inline=True)
def _multiply_complex(x: Floats, y: Floats, twiddle: Floats) -> tuple[Floats, Floats]:
    """Return the real and imaginary parts of (x + iy) × twiddle."""
    real = simd.multiply_add(x, twiddle[0], simd.multiply(y, -twiddle[1]))
    return real, simd.multiply_add(x, twiddle[1], simd.multiply(y, twiddle[0]))


@jit_kernel(inline=True)
def _compute_power(x: Floats, y: Floats) -> Floats:
    """Return the squared magnitude of x + iy."""
    power: Floats = simd.multiply_add(x, x, simd.multiply(y, y))
    return power

"""Block-wise decoding of any range of one audio file to mono at 16 kHz.

A frame is one instant of the file at its original rate, with a value per channel. A sample is one
mono value at 16 kHz.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from math import gcd

import numpy as np

from harness_datasets.audio.ffmpeg import make_truncated_file_error
from harness_datasets.audio.frames import BLOCK_LENGTH, read_frames, slice_blocks
from harness_datasets.audio.header import SAMPLE_RATE, AudioHeader, Samples
from harness_datasets.audio.polarity import MIN_AUDIBLE_POWER, find_inverted_channels
from harness_datasets.errors import DatasetError

# Decoded on each side of a range and discarded, as context for the resampling filter.
RESAMPLING_MARGIN_SAMPLES = SAMPLE_RATE // 8
# Tolerated at the end of a file, because containers round their duration and codecs pad.
MAX_MISSING_SECONDS = 0.25
# Audible channels count as cancelling if their average is 30 dB weaker.
CANCELLATION_POWER_RATIO = 1e-3


def decode_blocks(
    header: AudioHeader, channels: tuple[int, ...], start_sample: int, stop_sample: int
) -> Iterator[Samples]:
    """Decode a range of an audio file.

    Parameters
    ----------
    header : AudioHeader
        Header of the file.
    channels : tuple of int
        Ascending numbers of the channels to average, starting at 1.
    start_sample, stop_sample : int
        Half-open range at 16 kHz. Samples outside the file are zero.

    Returns
    -------
    iterator of ndarray of shape (block_length,)
        Consecutive float32 blocks.
    """
    clipped_start = max(start_sample, 0)
    clipped_stop = min(stop_sample, round(header.duration * SAMPLE_RATE))
    file_blocks: Iterable[Samples] = ()
    if clipped_start < clipped_stop:
        file_blocks = _read_resampled_blocks(header, channels, clipped_start, clipped_stop)
    leading_zeros = slice_blocks(_generate_zero_blocks(), 0, -start_sample)
    padded_blocks = chain(leading_zeros, file_blocks, _generate_zero_blocks())
    return slice_blocks(padded_blocks, 0, stop_sample - start_sample)


def _generate_zero_blocks() -> Iterator[Samples]:
    while True:
        yield np.zeros(BLOCK_LENGTH, np.float32)


def _read_resampled_blocks(
    header: AudioHeader, channels: tuple[int, ...], start_sample: int, stop_sample: int
) -> Iterator[Samples]:
    if header.sample_rate == SAMPLE_RATE:
        return _read_mono_blocks(header, channels, start_sample, stop_sample)
    # Start at an instant that both rates sample, so that every range uses the same output grid.
    period = SAMPLE_RATE // gcd(SAMPLE_RATE, header.sample_rate)
    padded_start = max(start_sample - RESAMPLING_MARGIN_SAMPLES, 0) // period * period
    padded_stop = stop_sample + RESAMPLING_MARGIN_SAMPLES
    start_frame = padded_start * header.sample_rate // SAMPLE_RATE
    stop_frame = min(padded_stop * header.sample_rate // SAMPLE_RATE, header.frame_count)
    mono_blocks = _read_mono_blocks(header, channels, start_frame, stop_frame)
    resampled_blocks = _resample_blocks(mono_blocks, header.sample_rate)
    return slice_blocks(resampled_blocks, start_sample - padded_start, stop_sample - padded_start)


def _resample_blocks(blocks: Iterable[Samples], input_rate: int) -> Iterator[Samples]:
    import soxr

    resampler = soxr.ResampleStream(input_rate, SAMPLE_RATE, 1)
    for block in blocks:
        yield resampler.resample_chunk(block)
    yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def _read_mono_blocks(
    header: AudioHeader, channels: tuple[int, ...], start_frame: int, stop_frame: int
) -> Iterator[Samples]:
    """Yield the average of `channels` at the file's sample rate."""
    inverted_channels = find_inverted_channels(header, channels)
    signs = np.where(np.isin(channels, inverted_channels), -1, 1)
    weights = (signs / len(channels)).astype(np.float32)
    channel_indices = np.subtract(channels, 1)
    next_frame = start_frame
    for block in read_frames(header, start_frame, stop_frame):
        if len(channels) == 1:
            mono_block = np.ascontiguousarray(block[:, channel_indices[0]])
        elif len(channels) == header.channel_count:
            mono_block = _mix_channels(header, block, weights)
        else:
            mono_block = _mix_channels(header, block[:, channel_indices], weights)
        if not np.isfinite(mono_block).all():
            raise DatasetError(f"{header.path} contains NaN or infinite samples; export it again")
        next_frame += len(mono_block)
        yield mono_block
    min_frame_count = header.frame_count - MAX_MISSING_SECONDS * header.sample_rate
    if next_frame < stop_frame and next_frame < min_frame_count:
        raise make_truncated_file_error(header.path)


def _mix_channels(header: AudioHeader, block: Samples, weights: Samples) -> Samples:
    """Downmix a block of shape (n_frames, n_channels). Raise if the channels cancel."""
    mono_block = block @ weights
    input_power = np.vdot(block, block) / block.size
    # A block shorter than a quarter of a second can cancel by coincidence.
    if len(block) >= header.sample_rate // 4 and input_power > MIN_AUDIBLE_POWER:
        output_power = np.vdot(mono_block, mono_block) / len(mono_block)
        if output_power < CANCELLATION_POWER_RATIO * input_power:
            raise DatasetError(
                f"the channels of {header.path} cancel when mixed, as if one were inverted in "
                "part of the file; "
                "select one with `:ch1` after the dataset, or with channel=1 (--channel 1) "
                "in diarize"
            )
    return mono_block

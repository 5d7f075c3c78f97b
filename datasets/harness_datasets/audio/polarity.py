"""Detection of inverted channels, which would cancel speech in a downmix."""

from functools import lru_cache

import numpy as np

from harness_datasets.audio import ffmpeg
from harness_datasets.audio.frames import is_buffered, read_frames
from harness_datasets.audio.header import AudioHeader, Samples

EXCERPT_COUNT = 4
EXCERPT_SECONDS = 4
# A channel is inverted if its correlation with the mix of the stronger channels is below this.
MAX_INVERTED_CORRELATION = -0.5
MIN_AUDIBLE_POWER = 1e-7  # -70 dBFS


@lru_cache(maxsize=4096)
def find_inverted_channels(header: AudioHeader, channels: tuple[int, ...]) -> tuple[int, ...]:
    """Return those of `channels`, numbered from 1, to negate before they are averaged.

    The decision uses excerpts from the entire file, so it is the same for every range of samples.
    """
    if len(channels) < 2:
        return ()
    frames = _read_excerpts(header)[:, np.subtract(channels, 1)]
    if len(frames) < header.sample_rate // 4 or not np.isfinite(frames).all():
        return ()
    frames = frames - frames.mean(axis=0)
    covariance = (frames.T @ frames).astype(np.float64) / len(frames)
    signs = np.zeros(len(channels))
    for index in np.argsort(-covariance.diagonal(), kind="stable"):
        power, mix_power = covariance[index, index], signs @ covariance @ signs
        threshold = MAX_INVERTED_CORRELATION * np.sqrt(power * mix_power)
        is_inverted = power > MIN_AUDIBLE_POWER and covariance[index] @ signs < threshold
        signs[index] = -1 if is_inverted else 1
    return tuple(channel for channel, sign in zip(channels, signs, strict=True) if sign < 0)


def _read_excerpts(header: AudioHeader) -> Samples:
    """Return evenly spaced excerpts, concatenated to shape (n_frames, n_channels)."""
    length = EXCERPT_SECONDS * header.sample_rate
    spacing = header.frame_count // EXCERPT_COUNT
    start_frames = [index * spacing + (spacing - length) // 2 for index in range(EXCERPT_COUNT)]
    if spacing <= length:
        blocks = list(read_frames(header, 0, header.frame_count))
    elif header.tracks and not is_buffered(header):
        start_times = [frame / header.sample_rate for frame in start_frames]
        blocks = list(
            ffmpeg.read_excerpts(
                header.path, header.sample_rate, header.tracks, start_times, EXCERPT_SECONDS
            )
        )
    else:
        blocks = [
            block for start in start_frames for block in read_frames(header, start, start + length)
        ]
    return np.concatenate([np.zeros((0, header.channel_count), np.float32), *blocks])

"""Compression of audio for embedding in a page."""

import base64
import io
import math
import os
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import IO

import numpy as np
import soundfile

from harness_datasets.audio.header import SAMPLE_RATE, Samples
from harness_datasets.audio.reader import Audio
from harness_datasets.spans import Seconds

PEAKS_PER_SECOND = 50
PART_SECONDS = 600  # Encoding takes nearly all of a page's time, so parts are encoded in parallel.

_SAMPLE_BYTES = np.dtype(np.float32).itemsize
_SAMPLES_PER_PEAK = SAMPLE_RATE // PEAKS_PER_SECOND
_BLOCK_SAMPLES = 200 * _SAMPLES_PER_PEAK  # libsndfile's Vorbis encoder puts a block on the stack
_TARGET_PEAK = 0.7
_MAX_GAIN = 30.0
_PEAK_PERCENTILE = 99.9


@dataclass(frozen=True)
class AudioClip:
    """A range of a recording.

    Attributes
    ----------
    start
        The time of the first sample, in seconds from the start of the recording.
    parts_base64
        One Ogg Vorbis file for every `PART_SECONDS`, at about 25 kbit/s, in Base64.
    peaks_base64
        The amplitude at `PEAKS_PER_SECOND`, as one byte each, in Base64.
    """

    start: Seconds
    parts_base64: list[str]
    peaks_base64: str


def encode_clip(audio: Audio, start: Seconds, end: Seconds) -> AudioClip:
    """Compress `audio` from `start` to `end`, and amplify it if it is quiet."""
    peak_count = max(math.ceil((end - start) * PEAKS_PER_SECOND), 1)
    sample_count = peak_count * _SAMPLES_PER_PEAK
    start_sample = round(start * SAMPLE_RATE)
    # The gain depends on all samples, which would take 230 MB of memory an hour.
    with tempfile.TemporaryFile() as sample_file:
        for block in audio.read_blocks(start_sample, start_sample + sample_count):
            sample_file.write(block.tobytes())
        sample_file.flush()
        peaks = np.concatenate(list(map(_find_peaks, _read_blocks(sample_file, 0, sample_count))))
        # A percentile, so that one click does not determine the level of a distant microphone.
        level = max(float(np.percentile(peaks, _PEAK_PERCENTILE)), _TARGET_PEAK / _MAX_GAIN)
        gain = max(_TARGET_PEAK / level, 1.0)
        part_samples = PART_SECONDS * SAMPLE_RATE
        parts = [
            _read_blocks(sample_file, offset, min(offset + part_samples, sample_count))
            for offset in range(0, sample_count, part_samples)
        ]
        with ThreadPoolExecutor(os.process_cpu_count()) as executor:
            encoded_parts = list(executor.map(partial(_encode_vorbis, gain=gain), parts))
    scaled_peaks = np.minimum(255 * peaks / level, 255).astype(np.uint8)
    return AudioClip(start, encoded_parts, base64.b64encode(scaled_peaks.tobytes()).decode())


def _read_blocks(sample_file: IO[bytes], start_sample: int, stop_sample: int) -> Iterator[Samples]:
    """Read a range of float32 samples, without moving the file position that threads share."""
    for offset in range(start_sample, stop_sample, _BLOCK_SAMPLES):
        byte_count = min(_BLOCK_SAMPLES, stop_sample - offset) * _SAMPLE_BYTES
        data = os.pread(sample_file.fileno(), byte_count, offset * _SAMPLE_BYTES)
        yield np.frombuffer(data, np.float32)


def _find_peaks(samples: Samples) -> Samples:
    return np.asarray(np.abs(samples).reshape(-1, _SAMPLES_PER_PEAK).max(axis=1))


def _encode_vorbis(blocks: Iterator[Samples], gain: float) -> str:
    # Vorbis encodes ten times as fast as Opus, and unlike MP3 it seeks to the exact sample.
    buffer = io.BytesIO()
    with soundfile.SoundFile(
        buffer, "w", SAMPLE_RATE, 1, "VORBIS", format="OGG", compression_level=1.0
    ) as file:
        for block in blocks:
            file.write(np.clip(gain * block, -1, 1))
    return base64.b64encode(buffer.getvalue()).decode()

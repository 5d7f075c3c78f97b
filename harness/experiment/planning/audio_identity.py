"""Hashes that recognize a recording's audio in another container or in another directory."""

import numpy as np

from harness.common.hashing import compute_digest, compute_file_digest
from harness_datasets.audio.header import SAMPLE_RATE, read_header
from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError


def compute_audio_digest(audio: Audio) -> str:
    """Hash the content of the files, and the way in which they are decoded."""
    file_digests = [compute_file_digest(path) for path in audio.paths]
    return compute_digest(file_digests, audio.channel, audio.get_decoder_version())


def compute_audio_location(audio: Audio) -> str:
    """Hash the path of the directory that contains `audio`."""
    return compute_digest(bytes(audio.paths[0].parent.resolve()))


def compute_audio_signature(audio: Audio) -> str:
    """Hash the length and the middle second of lossless audio, regardless of container and tags.

    The result is empty for other formats, which are slow to seek in, and for a silent second.
    """
    path = audio.paths[0]
    try:
        header = read_header(path)
        if not header.is_uncompressed and path.suffix.lower() != ".flac":
            return ""
        start_sample = round(header.duration * SAMPLE_RATE) // 2
        blocks = Audio((path,), audio.channel).read_blocks(start_sample, start_sample + SAMPLE_RATE)
        samples = np.concatenate(list(blocks))
    except DatasetError:  # the recording's tasks will fail and report the cause
        return ""
    return compute_digest(header.frame_count, samples) if np.ptp(samples) else ""

"""Reading of a range of frames, at the file's sample rate, with the decoder that it needs."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
import soundfile
from numpy.typing import NDArray

from harness_datasets.audio import ffmpeg
from harness_datasets.audio.header import AudioHeader, Samples, SequentialSoundFile

BLOCK_LENGTH = 1 << 17
# Decoded after a seek and discarded, because lossy frames depend on the preceding ones.
PREROLL_SECONDS = 1
INT16_FULL_SCALE = np.float32(2**15)
MAX_BUFFERED_VALUES = 1 << 23  # 32 MB, or 87 s of stereo at 48 kHz.


def read_frames(header: AudioHeader, start_frame: int, stop_frame: int) -> Iterator[Samples]:
    """Yield blocks of shape (n_frames, n_channels). They end early if the file does."""
    seek_frame = 0
    if header.uses_libsndfile:
        preroll_frames = 0 if header.is_uncompressed else PREROLL_SECONDS * header.sample_rate
        seek_frame = max(start_frame - preroll_frames, 0)
        blocks = read_libsndfile_blocks(header, seek_frame, stop_frame, np.float32)
    elif is_buffered(header):
        blocks = (block.copy() for block in _decode_to_buffer(header))
    elif header.tracks:
        blocks = ffmpeg.read_frame_blocks(header.path, header.sample_rate, header.tracks)
    else:
        blocks = _read_sph2pipe_blocks(header)
    return slice_blocks(blocks, start_frame - seek_frame, stop_frame - seek_frame)


def is_buffered(header: AudioHeader) -> bool:
    """Check whether the file's frames are kept in memory until another such file is read.

    A multichannel file is read twice, first for its polarity. For a short one, starting FFmpeg
    again would cost more than decoding.
    """
    is_short = header.frame_count * header.channel_count <= MAX_BUFFERED_VALUES
    return bool(header.tracks) and header.channel_count > 1 and is_short


@lru_cache(maxsize=1)
def _decode_to_buffer(header: AudioHeader) -> list[Samples]:
    blocks = ffmpeg.read_frame_blocks(header.path, header.sample_rate, header.tracks)
    return list(slice_blocks(blocks, 0, header.frame_count))


def slice_blocks(blocks: Iterable[Samples], start: int, stop: int) -> Iterator[Samples]:
    """Yield rows `start` to `stop` of the concatenation of `blocks`."""
    if stop <= start:
        return
    for block in blocks:
        if start < len(block) and len(block):
            yield block[max(start, 0) : stop]
        start -= len(block)
        stop -= len(block)
        if stop <= 0:
            return


def read_libsndfile_blocks[S: np.generic](
    header: AudioHeader, start_frame: int, stop_frame: int, dtype: type[S]
) -> Iterator[NDArray[S]]:
    """Yield blocks of shape (n_frames, n_channels), from a file that libsndfile decodes."""
    try:
        with SequentialSoundFile(bytes(header.path)) as sound_file:
            if start_frame:
                sound_file.seek(start_frame)
            for block_start in range(start_frame, stop_frame, BLOCK_LENGTH):
                frame_count = min(BLOCK_LENGTH, stop_frame - block_start)
                yield sound_file.read(frame_count, dtype=np.dtype(dtype).name, always_2d=True)
    except soundfile.SoundFileError:
        raise ffmpeg.make_truncated_file_error(header.path) from None


def _read_sph2pipe_blocks(header: AudioHeader) -> Iterator[Samples]:
    command = ["sph2pipe", "-p", "-f", "raw", str(header.path.absolute())]
    for block in ffmpeg.read_program_output(command, np.dtype(np.int16), header.channel_count):
        yield block / INT16_FULL_SCALE

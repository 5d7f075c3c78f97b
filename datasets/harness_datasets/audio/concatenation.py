"""Detection of containers that were concatenated byte by byte, as by `cat`.

A decoder ignores all but one of their parts, without an error.
"""

import re
from pathlib import Path
from typing import BinaryIO

from harness_datasets.audio import matroska
from harness_datasets.audio.ffmpeg import DEMUXER_SIGNATURES, SIGNATURE_BYTES

_BOX_HEADER_BYTES = 8


def is_concatenated(path: Path) -> bool:
    """Check whether `path` contains several WAV, MP4 or Matroska files."""
    with path.open("rb") as file:
        leading_bytes = file.read(SIGNATURE_BYTES)
        if leading_bytes.startswith(b"RIFF"):
            file.seek(int.from_bytes(leading_bytes[4:], "little"), 1)
            return bool(re.match(rb"RIFF....WAVE", file.read(12), re.DOTALL))
        if re.match(DEMUXER_SIGNATURES["mov"], leading_bytes, re.DOTALL):
            return _count_movie_boxes(file) > 1
    if re.match(DEMUXER_SIGNATURES["matroska"], leading_bytes):
        return matroska.count_documents(path) > 1
    return False


def _count_movie_boxes(file: BinaryIO) -> int:
    """Count the top-level `moov` boxes, of which an MP4 has one."""
    movie_count, position = 0, 0
    while True:
        file.seek(position)
        header = file.read(2 * _BOX_HEADER_BYTES)
        movie_count += header[4:8] == b"moov"
        size = int.from_bytes(header[:4])
        if size == 1:  # A 64-bit size follows the type.
            size = int.from_bytes(header[8:], signed=True)
        if size < _BOX_HEADER_BYTES or not header[4:8].isalnum():
            return movie_count
        position += size

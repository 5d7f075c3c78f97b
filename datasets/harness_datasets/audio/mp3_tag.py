"""The Xing or Info tag, in which an MP3 encoder declares the length of its output."""

import re
import struct
from pathlib import Path
from typing import NamedTuple

ID3_HEADER_BYTES = 10
TAG_SEARCH_BYTES = 64
XING_COUNT_FLAGS = 0b11  # The tag has a frame count and a byte count.


class LengthTag(NamedTuple):
    """The offset in the file at which the declared audio ends, and the number of bytes after it."""

    stop_offset: int
    unlisted_byte_count: int


def read_length_tag(path: Path) -> LengthTag | None:
    """Read the tag in the first MP3 frame, which follows any ID3 tag. Return None if there is none.

    A tag without a byte count is assumed to describe the entire file.
    """
    with path.open("rb") as file:
        id3_header = file.read(ID3_HEADER_BYTES)
        first_frame_offset = 0
        if id3_header.startswith(b"ID3"):
            # The tag's size is big-endian, with 7 bits per byte.
            size_bytes = reversed(id3_header[6:])
            tag_size = sum(byte << (7 * index) for index, byte in enumerate(size_bytes))
            first_frame_offset = ID3_HEADER_BYTES + tag_size
        file.seek(first_frame_offset)
        first_frame = file.read(TAG_SEARCH_BYTES)
    if not (tag := re.search(b"(?:Xing|Info)(.{12})", first_frame, re.DOTALL)):
        return None
    flags, _, listed_byte_count = struct.unpack(">3I", tag[1])
    file_size = path.stat().st_size
    has_counts = flags & XING_COUNT_FLAGS == XING_COUNT_FLAGS
    stop_offset = first_frame_offset + listed_byte_count if has_counts else file_size
    return LengthTag(stop_offset, file_size - stop_offset)

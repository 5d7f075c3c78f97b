"""The timestamps of a Matroska or WebM track, read from its block headers without FFmpeg.

A file is a tree of elements (RFC 9559). Each has an id and a size, which are integers of variable
length, and then its content.
"""

import os
from collections.abc import Iterator
from pathlib import Path

# Element ids, without the leading bit that marks their length.
_DOCUMENT_HEADER = 0x0A45DFA3
_SEGMENT, _TRACKS, _TRACK_ENTRY, _TRACK_NUMBER = 0x08538067, 0x0654AE6B, 0x2E, 0x57
_CLUSTER, _CLUSTER_TIMESTAMP = 0x0F43B675, 0x67
_SIMPLE_BLOCK, _BLOCK_GROUP, _BLOCK, _DISCARD_PADDING = 0x23, 0x20, 0x21, 0x35A2
_PARENT_IDS = frozenset({_SEGMENT, _TRACKS, _TRACK_ENTRY, _CLUSTER, _BLOCK_GROUP})
_HEADER_BYTES = 32  # An element's id and size, and the header of a block.
_LACING_MASK = 0x06


def count_documents(path: Path) -> int:
    """Count the document headers, of which a valid file has one."""
    elements = _iter_elements(path, parent_ids=frozenset())
    return sum(element_id == _DOCUMENT_HEADER for element_id, _, _ in elements)


def iter_block_timestamps(path: Path, stream_index: int) -> Iterator[tuple[int, int]]:
    """Yield the timestamp, in the file's time base, and the packet count of a stream's blocks.

    The blocks end early at invalid data, and after the first packet whose end the decoder trims.
    """
    track_numbers: list[int] = []
    cluster_timestamp = 0
    for element_id, size, content in _iter_elements(path, _PARENT_IDS):
        if element_id in (_SIMPLE_BLOCK, _BLOCK):
            track_number, offset = _parse_integer(content, 0)
            if [track_number] == track_numbers[stream_index : stream_index + 1]:
                timestamp = int.from_bytes(content[offset : offset + 2], signed=True)
                is_laced = content[offset + 2] & _LACING_MASK
                yield cluster_timestamp + timestamp, content[offset + 3] + 1 if is_laced else 1
        elif element_id == _CLUSTER_TIMESTAMP:
            cluster_timestamp = int.from_bytes(content[:size])
        elif element_id == _TRACK_NUMBER:
            track_numbers.append(int.from_bytes(content[:size]))
        elif element_id == _DISCARD_PADDING and any(content[:size]):
            return


def _iter_elements(path: Path, parent_ids: frozenset[int]) -> Iterator[tuple[int, int, bytes]]:
    """Yield the id, the size and the first bytes of the content of each element, in file order.

    The children are yielded in place of an element that is in `parent_ids` or has an unknown size,
    as those of a live recording do.
    """
    with path.open("rb") as file:
        file_size = os.fstat(file.fileno()).st_size
        position = 0
        while position < file_size:
            file.seek(position)
            header = file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0")
            element_id, size_offset = _parse_integer(header, 0)
            size, offset = _parse_integer(header, size_offset)
            if not element_id:
                return
            position += offset
            is_size_unknown = size == (1 << 7 * (offset - size_offset)) - 1
            if element_id not in parent_ids and not is_size_unknown:
                yield element_id, size, header[offset:]
                position += size


def _parse_integer(data: bytes, offset: int) -> tuple[int, int]:
    """Return the integer at `offset` and the offset after it. Its first 1 bit marks its length."""
    length = 9 - data[offset].bit_length()
    value = int.from_bytes(data[offset : offset + length])
    return value & (1 << 7 * length) - 1, offset + length

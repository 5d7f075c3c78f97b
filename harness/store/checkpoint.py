"""The checkpoint: what the first bytes of a journal contain, saved so that readers skip them.

It is derived from the journal, and is used only while those bytes have the checksum that it
records. A missing, damaged or outdated checkpoint costs time, and never changes a result.
"""

import zlib
from pathlib import Path
from typing import Literal

import msgspec

from harness_datasets.files import write_atomically

_CHECKSUM_BYTES = 4


class JournalPrefix(msgspec.Struct, frozen=True):
    """The first `size` bytes of a journal, of which every line has been verified.

    Attributes
    ----------
    checksum
        The CRC-32 of those bytes.
    line_offsets
        The byte offset of each line that is not an intact result.
    """

    size: int = 0
    checksum: int = 0
    line_offsets: tuple[int, ...] = ()


class Checkpoint(msgspec.Struct, frozen=True):
    """The state of a `ResultMatrix` that has read `prefix`.

    Attributes
    ----------
    version
        Increment it when a field changes, or the way in which records fill cells.
    rows_key, column_keys
        Hashes of all that determines the rows, and the content of each column.
    last_offsets, origins
        The attributes of the matrix with these names.
    arrays
        The little-endian bytes of the matrix's arrays, by attribute name.
    results_checksum
        The CRC-32 of the variables of `results.nc`, which holds the scores.
    """

    version: Literal[2]
    prefix: JournalPrefix
    rows_key: str
    column_keys: list[str]
    last_offsets: dict[str, int]
    origins: list[tuple[int, str]]
    arrays: dict[str, memoryview]
    results_checksum: int


def read_checkpoint(path: Path) -> Checkpoint | None:
    """Read a checkpoint, or return None if it is unreadable, damaged or of another version."""
    try:
        content = memoryview(path.read_bytes())
        checksum, body = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if int.from_bytes(checksum) != zlib.crc32(body):
            return None
        return msgspec.msgpack.decode(body, type=Checkpoint)
    except OSError, msgspec.DecodeError:
        return None


def write_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Replace the file `path` with the CRC-32 of `checkpoint`, followed by its MessagePack."""
    body = msgspec.msgpack.encode(checkpoint)
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(zlib.crc32(body).to_bytes(_CHECKSUM_BYTES) + body)

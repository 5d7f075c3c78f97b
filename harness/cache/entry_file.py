"""The file format of a cache entry, in which any range of the content can be verified on its own.

A file has the content, a MessagePack footer with a CRC-32 of each block of the content, and the
footer's length and CRC-32.
"""

import os
import struct
import zlib
from collections.abc import Buffer, Callable
from typing import BinaryIO

import msgspec

from harness.common.errors import HarnessError
from harness.common.timing import Timing

BLOCK_BYTES = 1 << 16
_TRAILER = struct.Struct("<II")


class DamagedEntryError(HarnessError):
    """A cache entry is unreadable, or differs from what was written."""

    def __init__(self, name: str) -> None:
        super().__init__(f"the cache entry {name} is damaged: check the disk of HARNESS_CACHE")


class EntryMetadata(msgspec.Struct, frozen=True):
    """What is stored beside an entry's content.

    Attributes
    ----------
    timing
        The time to count for a method that uses the whole entry.
    dependencies
        The dependency entries of the code that computed it, if that is the user's.
    array_names
        The names of a stage's arrays, in the order in which they are stored.
    """

    timing: Timing = Timing()
    dependencies: dict[str, str] = {}
    array_names: list[str] = []


class _Footer(msgspec.Struct, frozen=True):
    name: str
    size: int
    checksums: list[int]
    metadata: EntryMetadata


class EntryWriter:
    """Writes the entry `name` by passing its consecutive pieces to `write`."""

    def __init__(self, write: Callable[[Buffer], None], name: str) -> None:
        self._write = write
        self._name = name
        self._size = 0
        self._checksums: list[int] = []

    def append(self, data: Buffer) -> None:
        """Append contiguous `data` to the content."""
        remaining = memoryview(data)
        if not remaining.nbytes:
            return
        remaining = remaining.cast("B")
        self._write(remaining)
        while remaining:
            block_offset = self._size % BLOCK_BYTES
            if not block_offset:
                self._checksums.append(0)
            piece = remaining[: BLOCK_BYTES - block_offset]
            self._checksums[-1] = zlib.crc32(piece, self._checksums[-1])
            self._size += len(piece)
            remaining = remaining[len(piece) :]

    def write_footer(self, metadata: EntryMetadata) -> None:
        """Complete the entry."""
        footer = msgspec.msgpack.encode(_Footer(self._name, self._size, self._checksums, metadata))
        self._write(footer + _TRAILER.pack(len(footer), zlib.crc32(footer)))


class EntryReader:
    """Reads the entry `name` from `file`. Every method may raise `DamagedEntryError`.

    Attributes
    ----------
    size
        The size of the content in bytes.
    metadata
        The argument of `EntryWriter.write_footer`.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        footer_stop = file.seek(0, os.SEEK_END) - _TRAILER.size
        length, checksum = _TRAILER.unpack(self._read_unverified(footer_stop, _TRAILER.size))
        data = self._read_unverified(footer_stop - length, length)
        if not length or zlib.crc32(data) != checksum:
            raise DamagedEntryError(name)
        footer = msgspec.msgpack.decode(data, type=_Footer)
        if footer.name != name:
            raise DamagedEntryError(name)
        self._checksums = footer.checksums
        self.size = footer.size
        self.metadata = footer.metadata

    def read(self, start_byte: int, stop_byte: int) -> memoryview:
        """Return a writable copy of a range of the content, after verifying its blocks."""
        first_block = start_byte // BLOCK_BYTES
        aligned_start = first_block * BLOCK_BYTES
        aligned_stop = min(stop_byte + -stop_byte % BLOCK_BYTES, self.size)
        data = memoryview(self._read_unverified(aligned_start, aligned_stop - aligned_start))
        for block, offset in enumerate(range(0, len(data), BLOCK_BYTES), first_block):
            if zlib.crc32(data[offset : offset + BLOCK_BYTES]) != self._checksums[block]:
                raise DamagedEntryError(self._name)
        return data[start_byte - aligned_start : stop_byte - aligned_start]

    def _read_unverified(self, offset: int, byte_count: int) -> bytearray:
        if offset < 0:
            raise DamagedEntryError(self._name)
        data = bytearray(byte_count)
        try:
            self._file.seek(offset)
            read_count = self._file.readinto(data)  # type: ignore[attr-defined]
        except OSError as error:  # a bad sector, or a stale NFS handle
            raise DamagedEntryError(self._name) from error
        if read_count != byte_count:
            raise DamagedEntryError(self._name)
        return data

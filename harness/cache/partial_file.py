"""The file of a cache entry that is being written, which moves to memory if the disk fails."""

import io
import os
from collections.abc import Buffer
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO


class PartialFile:
    """A new file at `path`, whose content survives a full or read-only file system.

    Attributes
    ----------
    stream
        All that was written: the open file, or a copy in memory after an error.
    error
        The error that prevents storing the content, if any.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self.stream: BinaryIO
        self.error: OSError | None = None
        try:
            self.stream = path.open("w+b", buffering=0)
        except OSError as error:
            self.stream, self.error = io.BytesIO(), error

    def write(self, data: Buffer) -> None:
        """Append the bytes of `data`."""
        remaining = memoryview(data)
        while remaining:
            try:
                remaining = remaining[self.stream.write(remaining) :]
            except OSError as error:
                self._move_to_memory(error)

    def publish(self, path: Path) -> None:
        """Rename the file to `path` if it has all of the content. `stream` stays readable."""
        try:
            if self.error is None:
                # NFS reports a full disk, and shows the content to other hosts, at a close.
                os.close(os.dup(self.stream.fileno()))
                self._path.replace(path)
        except OSError as error:
            self._move_to_memory(error)

    def discard(self) -> None:
        """Close `stream`, and remove the file unless it is published."""
        with suppress(OSError):
            self.stream.close()
        with suppress(OSError):
            self._path.unlink()

    def _move_to_memory(self, error: OSError) -> None:
        self.stream.seek(0)
        content = io.BytesIO(self.stream.read())
        content.seek(0, io.SEEK_END)
        self.discard()
        self.stream, self.error = content, error

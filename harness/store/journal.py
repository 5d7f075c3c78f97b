"""The journal: an append-only file of checksummed records, from which all results are derived.

Readers skip a line that fails its checksum, and report it unless its write was merely interrupted.
The file is never truncated or rewritten.
"""

import os
import re
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from io import FileIO
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from harness.common.errors import HarnessError
from harness.store.checkpoint import Checkpoint, JournalPrefix, read_checkpoint
from harness.store.damage import (
    CHECKSUM_LENGTH,
    INCOMPLETE_LINE_SUFFIX,
    INDEX_PREFIXES,
    METADATA_PREFIXES,
    RESULT_PREFIXES,
    classify_damage,
    has_valid_checksum,
)
from harness.store.records import Failed, IndexRecord, Outcome, Plan, Record
from harness.store.run_index import RunIndex
from harness.store.schema import FORMAT_VERSION

if TYPE_CHECKING:
    from filelock import FileLock

# A killed process loses nothing; a power failure loses about this interval.
SYNC_INTERVAL_SECONDS = 1.0
# Above zero, because `is_being_written` holds the lock briefly.
_LOCK_TIMEOUT_SECONDS = 0.5
_READ_BUFFER_BYTES = 1 << 16
_LINE_BUFFER_BYTES = 1 << 12  # the buffer is refilled after each seek
_CHECKSUM_BLOCK_BYTES = 1 << 18
# Matches the first bytes of a journal, even if its first line is truncated.
_JOURNAL_START_PATTERN = re.compile(rb"[0-9a-f]{0,8}( \{?)?((\n| ?\().*| )?", re.DOTALL)
_PLAN_PREFIX = b'{"type":"plan"'

_ENCODER = msgspec.json.Encoder()
_INDEX_DECODER = msgspec.json.Decoder(IndexRecord)
_RESULT_DECODER = msgspec.json.Decoder(Outcome | Failed)


class _PlanHeader(msgspec.Struct):
    """The one field that a plan has in every format version."""

    format_version: int


def encode_record(record: Record) -> bytes:
    """Encode `record` as a journal line. Workers do this, to reduce the load on the client."""
    body = _ENCODER.encode(record) + b"\n"
    return b"%08x %b" % (zlib.crc32(body), body)


class JournalWriter:
    """Appends to a locked journal. `Journal.open_writer` creates one."""

    def __init__(self, file: FileIO) -> None:
        self._file = file
        self._last_sync_time = time.monotonic()

    def append(self, lines: bytes, *, sync: bool = False) -> None:
        """Append encoded records. If `sync` is true, flush them to disk immediately."""
        remaining = memoryview(lines)
        try:
            while remaining:
                written_count = self._file.write(remaining)
                remaining = remaining[written_count:]
            if sync or time.monotonic() - self._last_sync_time > SYNC_INTERVAL_SECONDS:
                os.fsync(self._file.fileno())
                self._last_sync_time = time.monotonic()
        except OSError as error:
            raise HarnessError(f"cannot write to {self._file.name}: {error.strerror}") from error


@dataclass(frozen=True)
class Journal:
    """The journal of a run.

    Parameters
    ----------
    directory
        The run directory, which need not exist yet.
    """

    directory: Path

    @property
    def path(self) -> Path:
        """The path of the journal file."""
        return self.directory / "journal"

    @property
    def results_path(self) -> Path:
        """The path of the results file that is derived from the journal."""
        return self.directory / "results.nc"

    @property
    def checkpoint_path(self) -> Path:
        """The path of the checkpoint that is derived from the journal."""
        return self.directory / "journal.checkpoint"

    def get_size(self) -> int:
        """Return the size of the journal in bytes, or 0 if it does not exist."""
        return self.path.stat().st_size if self.path.exists() else 0

    def read_results_attributes(self) -> dict[str, int]:
        """Read `format_version` and `journal_bytes` of the results file; empty if unreadable."""
        if not self.results_path.exists():
            return {}
        import netCDF4

        names = ("format_version", "journal_bytes")
        try:
            with netCDF4.Dataset(self.results_path) as file:
                return {name: int(file.getncattr(name)) for name in names}
        except OSError, AttributeError:
            return {}

    def read_index(self, stop_offset: int | None = None) -> RunIndex:
        """Index the records before the byte `stop_offset` (default: all), and verify every byte."""
        if stop_offset is None:
            stop_offset = self.get_size()
        checkpoint = self._read_verified_checkpoint(stop_offset)
        prefix = checkpoint.prefix if checkpoint else JournalPrefix()
        lines = chain(
            self._iter_lines_at(prefix.line_offsets), self._iter_lines(prefix.size, stop_offset)
        )
        records = []
        damage = []
        format_version = 1
        for offset, line in lines:
            if not has_valid_checksum(line):
                if damaged_line := classify_damage(offset, line, format_version):
                    damage.append(damaged_line)
            elif line.startswith(INDEX_PREFIXES, CHECKSUM_LENGTH):
                record = self._decode_index_record(line[CHECKSUM_LENGTH:])
                records.append((offset, record))
                if isinstance(record, Plan):
                    format_version = record.format_version
        return RunIndex(records, stop_offset, damage, checkpoint)

    def verify_prefix(self, index: RunIndex) -> JournalPrefix | None:
        """Verify the bytes of `index` that follow its checkpoint, and describe all of its bytes.

        Returns None if a line was damaged after `index` was read.
        """
        prefix = index.checkpoint.prefix if index.checkpoint else JournalPrefix()
        checksum, line_offsets = prefix.checksum, list(prefix.line_offsets)
        damage_offsets = {line.offset for line in index.damage}
        for offset, line in self._iter_lines(prefix.size, index.stop_offset):
            checksum = zlib.crc32(line, checksum)
            if not has_valid_checksum(line):
                format_version = index.find_format_version(offset)
                if offset not in damage_offsets and classify_damage(offset, line, format_version):
                    return None
                line_offsets.append(offset)
            elif not line.startswith(RESULT_PREFIXES, CHECKSUM_LENGTH):
                line_offsets.append(offset)
        return JournalPrefix(index.stop_offset, checksum, tuple(line_offsets))

    def iter_results(
        self, start_offset: int, stop_offset: int
    ) -> Iterator[tuple[int, Outcome | Failed]]:
        """Yield the byte offset and the record of each result that starts in a byte range."""
        for offset, line in self._iter_lines(start_offset, stop_offset):
            if line.startswith(RESULT_PREFIXES, CHECKSUM_LENGTH) and has_valid_checksum(line):
                yield offset, _RESULT_DECODER.decode(line[CHECKSUM_LENGTH:])

    def iter_metadata(
        self, start_offset: int, stop_offset: int
    ) -> Iterator[tuple[int, IndexRecord]]:
        """Yield the provenance and dependency records that start in a byte range, with offsets."""
        for offset, line in self._iter_lines(start_offset, stop_offset):
            if line.startswith(METADATA_PREFIXES, CHECKSUM_LENGTH) and has_valid_checksum(line):
                yield offset, self._decode_index_record(line[CHECKSUM_LENGTH:])

    def iter_results_at(self, offsets: Sequence[int]) -> Iterator[tuple[int, Outcome | Failed]]:
        """Yield each of `offsets`, which `iter_results` yielded, with its record."""
        for offset, line in self._iter_lines_at(offsets):
            if not has_valid_checksum(line):
                raise HarnessError(
                    f"{self.path} changed at byte {offset} while it was read: repeat the command"
                )
            yield offset, _RESULT_DECODER.decode(line[CHECKSUM_LENGTH:])

    def read_result(self, offset: int) -> Outcome | Failed:
        """Read the record at a byte offset that `iter_results` yielded."""
        ((_, record),) = self.iter_results_at([offset])
        return record

    @contextmanager
    def open_writer(self) -> Iterator[JournalWriter]:
        """Lock the run, creating it if necessary, and yield its only writer.

        The operating system releases the lock however this process exits.

        Raises
        ------
        HarnessError
            If another process holds the lock, or if `directory` is not a run and writing would
            overwrite a file.
        """
        self._validate_run_directory()
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            lock = self._create_lock().acquire(timeout=_LOCK_TIMEOUT_SECONDS)
        except TimeoutError:
            raise HarnessError(
                f"another sweep is writing to {self.directory}: "
                "wait for it, or choose another run directory (--out)"
            ) from None
        with lock, self.path.open("a+b", buffering=0) as file:
            writer = JournalWriter(file)
            if size := file.seek(0, os.SEEK_END):
                # Terminate a truncated last line, so that it does not corrupt the next record.
                file.seek(size - 1)
                if file.read(1) != b"\n":
                    writer.append(INCOMPLETE_LINE_SUFFIX)
            yield writer

    def is_being_written(self) -> bool:
        """Return whether a writer holds the lock."""
        try:
            with self._create_lock().acquire(blocking=False):
                return False
        except TimeoutError:
            return True
        except OSError:  # another user's run, or a read-only copy
            return False

    def _create_lock(self) -> FileLock:
        from filelock import FileLock  # imports asyncio, which tables do not need

        return FileLock(self.directory / "lock")

    def _read_verified_checkpoint(self, stop_offset: int) -> Checkpoint | None:
        """Read the checkpoint, if the journal still has its prefix before `stop_offset`."""
        checkpoint = read_checkpoint(self.checkpoint_path)
        if checkpoint is None or checkpoint.prefix.size > min(stop_offset, self.get_size()):
            return None
        size, checksum = checkpoint.prefix.size, 0
        with self.path.open("rb") as file:
            for offset in range(0, size, _CHECKSUM_BLOCK_BYTES):
                block = file.read(min(_CHECKSUM_BLOCK_BYTES, size - offset))
                checksum = zlib.crc32(block, checksum)
        return checkpoint if checksum == checkpoint.prefix.checksum else None

    def _iter_lines_at(self, offsets: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        """Yield each of `offsets` with the bytes of the line that starts there."""
        if not offsets:
            return
        with self.path.open("rb", buffering=_LINE_BUFFER_BYTES) as file:
            for offset in offsets:
                file.seek(offset)
                yield offset, file.readline()

    def _iter_lines(self, start_offset: int, stop_offset: int) -> Iterator[tuple[int, bytes]]:
        """Yield the offset and the bytes of each line that starts in a byte range."""
        if start_offset >= stop_offset:
            return
        offset = start_offset
        with self.path.open("rb", buffering=_READ_BUFFER_BYTES) as file:
            file.seek(offset)
            for line in file:
                yield offset, line
                offset += len(line)
                if offset >= stop_offset:
                    return

    def _decode_index_record(self, body: bytes) -> IndexRecord:
        if body.startswith(_PLAN_PREFIX):
            version = msgspec.json.decode(body, type=_PlanHeader).format_version
            if version > FORMAT_VERSION:
                raise HarnessError(
                    f"{self.directory} has format_version={version}, but this release reads "
                    f"up to {FORMAT_VERSION}: upgrade harness"
                )
        record: IndexRecord = _INDEX_DECODER.decode(body)
        return record

    def _validate_run_directory(self) -> None:
        """Reject a directory in which unrelated files have the names of a run's files."""
        if self.directory.is_file():
            raise HarnessError(
                f"{self.directory} is a file, but a run is a directory: choose another path"
            )
        first_bytes = b""
        if self.path.exists():
            with self.path.open("rb") as file:
                first_bytes = file.read(CHECKSUM_LENGTH + 1)
        has_unrelated_journal = not _JOURNAL_START_PATTERN.fullmatch(first_bytes) and not any(
            has_valid_checksum(line) for _, line in self._iter_lines(0, self.get_size())
        )
        has_unrelated_results = not first_bytes and self.results_path.exists()
        if has_unrelated_journal or has_unrelated_results:
            raise HarnessError(
                f"{self.directory} is not a run, but contains a file named journal or results.nc: "
                "choose another run directory (--out)"
            )

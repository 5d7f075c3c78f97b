"""A size-limited directory of verified entries, each of which is recomputed if it is lost."""

import math
import os
import time
import warnings
from collections import Counter
from collections.abc import Buffer, Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from threading import Lock
from typing import BinaryIO
from uuid import uuid4

from harness.cache.entry_file import DamagedEntryError, EntryMetadata, EntryReader, EntryWriter
from harness.cache.locks import lock_path
from harness.cache.partial_file import PartialFile
from harness.common.directories import get_cache_root
from harness.common.errors import HarnessError, HarnessWarning

DEFAULT_SIZE_LIMIT_GB = 10.0
SAMPLES_SUFFIX = ".samples"
FEATURES_SUFFIX = ".features"
STAGE_SUFFIX = ".stage"

# An entry's age is divided by this for eviction. It reflects the cost of recomputing a byte.
_RETENTION_FACTORS = {SAMPLES_SUFFIX: 1, FEATURES_SUFFIX: 10, STAGE_SUFFIX: 1000}
_LOCK_SUFFIX = ".lock"
_PARTIAL_SUFFIX = ".partial"
_ABANDONED_AFTER_SECONDS = 24 * 3600  # the age at which another host's file has no writer
# Fractions of the size limit: the bytes written between evictions, and the size after one.
_EVICTION_INTERVAL_FRACTION = 0.01
_EVICTION_TARGET_FRACTION = 0.98

_bytes_until_eviction: Counter[Path] = Counter()

type AppendContent = Callable[[Buffer], None]


def get_size_limit() -> float:
    """Return the maximum size of the cache in bytes, from `HARNESS_CACHE_GB`."""
    gigabytes = os.environ.get("HARNESS_CACHE_GB") or DEFAULT_SIZE_LIMIT_GB
    with suppress(ValueError):
        size_limit = float(gigabytes) * 1e9
        if 0 <= size_limit < math.inf:
            return size_limit
    raise HarnessError(f"HARNESS_CACHE_GB must be a finite number, 0 or more, got {gigabytes!r}")


def validate_cache_settings() -> None:
    """Raise `HarnessError` if `HARNESS_CACHE_GB` is invalid, which would fail every task."""
    get_size_limit()


def get_cache_directory() -> Path:
    """Return the directory of the entries."""
    return get_cache_root() / "arrays"


class CacheEntry:
    """An entry that is computed when a read finds it missing, damaged or outdated.

    Of the processes that need it at the same time, one computes it and the others wait. Until
    `close` is called, it stays readable even if another process evicts it. If it cannot be stored,
    it is kept in memory instead.

    Parameters
    ----------
    name
        The file name: a key followed by one of this module's suffixes.
    compute_content
        Passes consecutive pieces of the content to its argument, and returns the metadata.
    is_current
        Returns whether the stored entry that its argument reads may be used.
    """

    def __init__(
        self,
        name: str,
        compute_content: Callable[[AppendContent], EntryMetadata],
        is_current: Callable[[EntryReader], bool] = lambda reader: True,
    ) -> None:
        self._path = get_cache_directory() / name
        self._compute_content = compute_content
        self._is_current = is_current
        self._file: BinaryIO | None = None
        self._reader: EntryReader | None = None
        self._thread_lock = Lock()  # a method's threads share the file position

    def read[T](self, decode: Callable[[EntryReader], T]) -> T:
        """Return `decode(reader)` for an intact and current entry."""
        with self._thread_lock:
            return self._read_or_compute(decode)

    def close(self) -> None:
        """Close the entry's file."""
        if self._file:
            self._file.close()
        self._file = self._reader = None

    def _read_or_compute[T](self, decode: Callable[[EntryReader], T]) -> T:
        with suppress(DamagedEntryError):
            if reader := self._reader or self._open_stored_entry():
                return decode(reader)
        with ExitStack() as stack:
            with suppress(OSError):  # `_write_entry` reports an unwritable cache
                # Licensed audio must stay private.
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                stack.enter_context(lock_path(_get_lock_path(self._path)))
            with suppress(DamagedEntryError):
                if reader := self._open_stored_entry():  # another process has just written it
                    return decode(reader)
            reader = self._write_entry()
        with suppress(OSError):
            _enforce_size_limit(self._path.parent, reader.size)
        return decode(reader)

    def _open_file(self, path: Path) -> EntryReader:
        self.close()
        self._file = path.open("rb")
        return EntryReader(self._file, self._path.name)

    def _open_stored_entry(self) -> EntryReader | None:
        try:
            reader = self._open_file(self._path)
        except OSError:
            return None
        if self._is_current(reader):
            self._reader = reader
            with suppress(OSError):  # the cache may be read-only
                os.utime(self._path)
        return self._reader

    def _write_entry(self) -> EntryReader:
        """Compute the entry and store it atomically. Errors of the computation pass unchanged."""
        name = self._path.name
        temporary_path = self._path.with_name(f"{name}@{uuid4().hex[:8]}{_get_partial_suffix()}")
        file = PartialFile(temporary_path)
        try:
            writer = EntryWriter(file.write, name)
            writer.write_footer(self._compute_content(writer.append))
            file.publish(self._path)
        except BaseException:
            file.discard()
            raise
        self.close()
        self._file, self._reader = file.stream, EntryReader(file.stream, name)
        if file.error:
            warnings.warn(
                f"cannot write to the cache in {get_cache_root()} ({file.error.strerror}), so "
                "each task computes its own arrays: free some space and lower HARNESS_CACHE_GB, "
                "or set HARNESS_CACHE to another directory",
                HarnessWarning,
                stacklevel=1,
            )
        return self._reader


def _get_lock_path(entry_path: Path) -> Path:
    return entry_path.with_name(entry_path.name + _LOCK_SUFFIX)


def _get_partial_suffix() -> str:
    return f"@{os.uname().nodename}{_PARTIAL_SUFFIX}"


def _enforce_size_limit(directory: Path, written_bytes: int) -> None:
    # Listing the directory after every write would take quadratic time in the number of files.
    _bytes_until_eviction[directory] -= written_bytes
    if _bytes_until_eviction[directory] < 0:
        _bytes_until_eviction[directory] = int(_EVICTION_INTERVAL_FRACTION * get_size_limit())
        _evict_entries(directory)


def _evict_entries(directory: Path) -> None:
    """Remove abandoned files, then the least recently used entries, the cheaper kinds sooner."""
    entries = []
    now = time.time()
    for path in directory.iterdir():
        with suppress(OSError):
            stat = path.stat()
            age_seconds = now - stat.st_mtime
            if path.suffix in _RETENTION_FACTORS:
                entries.append((age_seconds / _RETENTION_FACTORS[path.suffix], stat.st_size, path))
            elif path.suffix in (_LOCK_SUFFIX, _PARTIAL_SUFFIX):
                _remove_if_abandoned(path, age_seconds)
    total_bytes = sum(size for _, size, _ in entries)
    excess_bytes = total_bytes - _EVICTION_TARGET_FRACTION * get_size_limit()
    for _, size, path in sorted(entries, reverse=True):
        if excess_bytes <= 0:
            break
        path.unlink(missing_ok=True)
        excess_bytes -= size


def _remove_if_abandoned(path: Path, age_seconds: float) -> None:
    """Remove a lock or a partial entry of a killed process.

    A free lock proves that only for a file of this host, as some file systems' locks are local.
    """
    if age_seconds > _ABANDONED_AFTER_SECONDS:
        path.unlink()
    elif path.name.endswith(_get_partial_suffix()):
        entry_path = path.with_name(path.name.partition("@")[0])
        with lock_path(_get_lock_path(entry_path), blocking=False) as is_locked:
            if is_locked:
                path.unlink()

"""File system operations that the readers, the downloader and the run store share."""

import errno
import gzip
import os
import uuid
import warnings
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from harness_datasets.errors import DatasetError, DatasetWarning

# Both are in characters. The limit bounds the memory used on a file that is not text.
TEXT_BLOCK_LENGTH = 1 << 16
MAX_LINE_LENGTH = 1 << 24
DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds.

    Readers see the previous content or the complete new content, never a partial file.
    """
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary_path
        temporary_path.replace(path)
    except OSError as error:
        if error.errno in DISK_FULL_ERRNOS and error.filename is None:
            error.filename = str(path)  # a failed `write` names no file
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def find_files(directory: Path) -> list[Path]:
    """List the files in a directory recursively, following symbolic links.

    Parameters
    ----------
    directory : Path
        Root of the search. Hidden entries below it, such as macOS's `._a.wav`, are skipped.
        An unreadable subdirectory is skipped with a `DatasetWarning`.

    Returns
    -------
    list of Path
        A directory's files in name order, followed by those of its subdirectories. A directory
        that is reachable through several links is listed once.
    """
    paths = []
    visited_directories = set()
    walk = os.walk(directory, onerror=_warn_unreadable_directory, followlinks=True)
    for parent, subdirectory_names, file_names in walk:
        real_path = os.path.realpath(parent)
        if real_path in visited_directories:
            subdirectory_names.clear()
            continue
        visited_directories.add(real_path)
        subdirectory_names[:] = _sort_visible_names(subdirectory_names)
        parent_path = Path(parent)
        paths += [parent_path / name for name in _sort_visible_names(file_names)]
    return paths


def _sort_visible_names(names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _warn_unreadable_directory(error: OSError) -> None:
    message = f"{error.filename} is skipped ({error.strerror}); check its permissions"
    warnings.warn(message, DatasetWarning, stacklevel=2)


def filter_by_suffix(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Select the paths whose suffix, converted to lower case, is in `suffixes`."""
    return [path for path in paths if path.suffix.lower() in suffixes]


def filter_text_files(paths: Iterable[Path], suffixes: Collection[str]) -> list[Path]:
    """Select paths like `filter_by_suffix`, also those with a further suffix `.gz`."""
    return [path for path in paths if strip_gzip_suffix(path).suffix.lower() in suffixes]


def strip_gzip_suffix(path: Path) -> Path:
    """Return the path that a file would have after decompression."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_lines(path: Path) -> Iterator[str]:
    """Read a UTF-8 text file lazily, line by line.

    Parameters
    ----------
    path : Path
        The file. It is decompressed if its suffix is `.gz`.

    Yields
    ------
    str
        Each line, including blank ones, without its line ending and byte-order marks.

    Raises
    ------
    DatasetError
        If the file is not UTF-8, is a corrupt gzip file, or has an overlong line.
    """
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    line_count = 0
    try:
        # Invalid bytes become surrogates, so that the error can give their line number.
        with open_file(path, "rt", encoding="utf-8", errors="surrogateescape") as file:
            while block := file.read(TEXT_BLOCK_LENGTH):
                rest_of_line = file.readline(MAX_LINE_LENGTH)
                # Files joined with `cat` have byte-order marks in the middle too.
                block = (block + rest_of_line).replace("\ufeff", "")
                _validate_utf8(block, path, first_line_number=line_count + 1)
                lines = block.removesuffix("\n").split("\n")
                line_count += len(lines)
                if len(rest_of_line) == MAX_LINE_LENGTH:
                    raise DatasetError(
                        f"{path}, line {line_count}, exceeds the limit of {MAX_LINE_LENGTH:,} "
                        "characters: save it as UTF-8 text with one record per line"
                    )
                yield from lines
    except EOFError, zlib.error, gzip.BadGzipFile:
        raise DatasetError(f"{path} is not a complete gzip file; write it again") from None


def _validate_utf8(block: str, path: Path, first_line_number: int) -> None:
    try:
        block.encode("utf-8")
    except UnicodeEncodeError as error:
        line_number = first_line_number + block.count("\n", 0, error.start)
        raise DatasetError(
            f"{path}, line {line_number}, not UTF-8 text: save it as UTF-8"
        ) from None

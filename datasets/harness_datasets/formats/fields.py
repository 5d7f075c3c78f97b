"""Syntax shared by NIST's formats: lines, comments, identifiers and times."""

import math
import re
import unicodedata
from collections.abc import Callable
from pathlib import Path

from harness_datasets.errors import DatasetError
from harness_datasets.files import read_lines
from harness_datasets.spans import MAX_SECONDS, TIME_DECIMALS, Seconds

MAX_DISPLAYED_FIELD_LENGTH = 60
MIN_TIME_DECIMALS = 3

_COMMENT_PATTERN = re.compile(r"^[ \t]*[;#].*|[ \t];;.*", re.MULTILINE)
_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0e-\x1b]")
_INVALID_ID_CHARACTER_PATTERN = re.compile(r"[\s\x00-\x1f\ufeff]|^[;#]")


class LineError(ValueError):
    """A line is invalid. `parse_lines` adds the path and the line number to the message."""


def read_annotation_lines(path: Path, *, has_comments: bool = True) -> list[str]:
    """Read a file's lines in Unicode NFC. Comments are blanked, which preserves line numbers."""
    text = unicodedata.normalize("NFC", "\n".join(read_lines(path)))
    if has_comments and (";" in text or "#" in text):
        text = _COMMENT_PATTERN.sub("", text)
    if match := _CONTROL_CHARACTER_PATTERN.search(text):
        line_number = text.count("\n", 0, match.start()) + 1
        raise DatasetError(
            f"{path}, line {line_number}, control character {match[0]!r}: "
            "save it as plain UTF-8 text"
        )
    return text.split("\n")


def parse_lines(path: Path, lines: list[str], parse_line: Callable[[str], None]) -> None:
    """Call `parse_line` on each non-blank line, and convert a `LineError` to a `DatasetError`."""
    for line_number, line in enumerate(lines, start=1):
        try:
            if line and not line.isspace():
                parse_line(line)
        except LineError as error:
            raise DatasetError(f"{path}, line {line_number}, {error}") from None


def truncate_field(field: str) -> str:
    """Shorten an overlong field for an error message."""
    if len(field) <= MAX_DISPLAYED_FIELD_LENGTH:
        return field
    return f"{field[:MAX_DISPLAYED_FIELD_LENGTH]}..."


def quote_field(field: str) -> str:
    """Truncate and quote a field for an error message, escaping unprintable characters."""
    return repr(truncate_field(field))


def make_field_count_error(field_count: int, min_field_count: int, syntax: str) -> LineError:
    """Create the error for a line with too few or too many fields for `syntax`."""
    if field_count < min_field_count:
        return LineError(f"too few fields ({field_count}): write `{syntax}`")
    return LineError(
        f"{field_count} fields (space in a speaker name or recording id?): write `{syntax}`"
    )


def parse_seconds(field: str, field_name: str) -> Seconds:
    """Parse a time or a duration.

    Parameters
    ----------
    field : str
        Text of the field.
    field_name : str
        Name of the field in error messages, such as "onset".

    Returns
    -------
    float
        Seconds, from 0 to `MAX_SECONDS`. Any other value raises `LineError`.
    """
    try:
        seconds = float(field.replace("_", "?"))  # float() would parse 1_0 as 10.
    except ValueError:
        raise LineError(
            f"{field_name} {quote_field(field)} is not a number: write seconds, as 12.5"
        ) from None
    if 0 <= seconds <= MAX_SECONDS:
        return seconds
    if not math.isfinite(seconds):
        raise LineError(
            f"{field_name} {quote_field(field)} is not finite: correct or remove the line"
        )
    if seconds < 0:
        raise LineError(
            f"negative {field_name} {truncate_field(field)}: correct or remove the line"
        )
    raise LineError(
        f"{field_name} {quote_field(field)} is over the limit of {MAX_SECONDS:,.0f} s: "
        "write seconds"
    )


def format_seconds(seconds: Seconds) -> str:
    """Format a time with the conventional three decimals, or up to six if it needs them."""
    text = f"{seconds:.{TIME_DECIMALS}f}"
    optional_digit_count = TIME_DECIMALS - MIN_TIME_DECIMALS
    return text[:-optional_digit_count] + text[-optional_digit_count:].rstrip("0")


def normalize_id(name: str) -> str:
    """Convert a name to a recording id or speaker label that is valid as one field of a line.

    Parameters
    ----------
    name : str
        Any text, typically the stem of an audio file.

    Returns
    -------
    str
        `name` in Unicode NFC, with `_` replacing white space, control characters and a leading
        comment character. An empty name gives `_`.

    Examples
    --------
    >>> normalize_id("my talk")
    'my_talk'
    """
    return _INVALID_ID_CHARACTER_PATTERN.sub("_", unicodedata.normalize("NFC", name)) or "_"

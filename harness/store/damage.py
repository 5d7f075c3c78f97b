"""Classification of the journal lines that fail their checksum."""

import re
import zlib
from dataclasses import dataclass

import msgspec

CHECKSUM_LENGTH = len("0123abcd ")
INCOMPLETE_LINE_SUFFIX = b" (incomplete)\n"
"""What a writer appends to a last line that a crash or a full disk left unterminated."""

METADATA_PREFIXES = (b'{"type":"dependencies"', b'{"type":"provenance"')
_DEFINITION_PREFIXES = (b'{"type":"plan"', b'{"type":"detection"', b'{"type":"edit"')
_SEARCH_PREFIXES = (b'{"type":"search"', b'{"type":"trial"')
INDEX_PREFIXES = (*_DEFINITION_PREFIXES, *METADATA_PREFIXES, *_SEARCH_PREFIXES)
RESULT_PREFIXES = (b'{"type":"outcome"', b'{"type":"failed"')

# Byte strings that reveal the type of a damaged record. Inside a JSON string, they are escaped.
_DEFINITION_MARKERS = (b'"type":"plan"', b'"grid":{', b'"type":"detection"', b'"type":"edit"')
_METADATA_MARKERS = (b'"fingerprint":"', b'"entries":{', b'"type":"provenance"', b'"libraries":{')
# Like a result, a lost search or trial is restored by repeating the command.
_SEARCH_MARKERS = (*_SEARCH_PREFIXES, b'"segment_count":')
_RESULT_MARKERS = (*RESULT_PREFIXES, *_SEARCH_MARKERS, b'"hypotheses":[', b'"message":"')
_CONTROL_BYTE_PATTERN = re.compile(rb"[\x00-\x1f]")
_ERASED_RANGE_PATTERN = re.compile(rb"\x00{64}|\xff{64}")


@dataclass(frozen=True)
class Damage:
    """A damaged line of a journal.

    Attributes
    ----------
    offset
        The byte offset of the line.
    is_definition
        Whether the remaining bytes are unrecognizable, or those of a plan, a detection or an edit.
        Without such a record, an earlier definition would take effect again.
    is_metadata
        Whether they are those of provenance or dependencies.
    has_erased_range
        Whether the line has an erased range, which can have contained entire records.
    """

    offset: int
    is_definition: bool
    is_metadata: bool
    has_erased_range: bool

    @property
    def may_hold_index_record(self) -> bool:
        """Whether a record other than a result may be lost."""
        return self.is_definition or self.is_metadata or self.has_erased_range


def has_valid_checksum(line: bytes) -> bool:
    """Return whether `line`, including its newline, matches the checksum that it starts with."""
    return line.startswith(b"%08x " % zlib.crc32(memoryview(line)[CHECKSUM_LENGTH:]))


def classify_damage(offset: int, line: bytes, format_version: int) -> Damage | None:
    """Classify a line with an invalid checksum, or return None if its write was interrupted.

    An interrupted write loses nothing that a reader ever saw, so it is not damage.

    Parameters
    ----------
    offset
        The byte offset of `line`.
    line
        The line, with its newline if it has one.
    format_version
        The version of the preceding plan. Version 1 did not append `INCOMPLETE_LINE_SUFFIX`.
    """
    content = line.removesuffix(INCOMPLETE_LINE_SUFFIX)
    if not _CONTROL_BYTE_PATTERN.search(content):
        has_damaged_newline = has_valid_checksum(content[:-1] + b"\n")
        if not has_damaged_newline:
            return None
    elif format_version == 1 and _is_truncated_record(content.removesuffix(b"\n")):
        return None
    is_definition, is_metadata, is_result = (
        any(marker in line for marker in markers)
        for markers in (_DEFINITION_MARKERS, _METADATA_MARKERS, _RESULT_MARKERS)
    )
    return Damage(
        offset,
        is_definition=is_definition or not (is_metadata or is_result),
        is_metadata=is_metadata,
        has_erased_range=bool(_ERASED_RANGE_PATTERN.search(line)),
    )


def _is_truncated_record(content: bytes) -> bool:
    if not re.match(rb"[0-9a-f]{8} |[0-9a-f]{1,8}\Z", content) or content.endswith(b"}"):
        return False
    if has_valid_checksum(content[:-1] + b"}\n"):  # only the closing brace is damaged
        return False
    try:
        msgspec.json.decode(content[CHECKSUM_LENGTH:], type=msgspec.Raw)
    except msgspec.DecodeError as error:
        return "truncated" in str(error)
    return False

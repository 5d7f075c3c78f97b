"""Parser for MDTM, NIST's older format for speaker turns, used by ESTER, ETAPE and REPERE."""

from collections import defaultdict

from harness_datasets.formats.fields import LineError, make_field_count_error, quote_field
from harness_datasets.formats.turns_builder import TurnsBuilder

LINE_SYNTAX = "id channel onset duration speaker NA gender name"
FIELD_COUNT = 8
TYPE_FIELD_INDEX = 4


def is_mdtm(lines: list[str]) -> bool:
    """Check whether the first non-blank line has `speaker` where an RTTM line has a duration."""
    for line in lines:
        if fields := line.split():
            return len(fields) > TYPE_FIELD_INDEX and fields[TYPE_FIELD_INDEX].lower() == "speaker"
    return False


def parse_line(builders: defaultdict[str, TurnsBuilder], line: str) -> None:
    """Add the turn on `line` to the builder of its recording."""
    fields = line.split()
    if len(fields) != FIELD_COUNT:
        raise make_field_count_error(len(fields), FIELD_COUNT, LINE_SYNTAX)
    recording_id, channel, onset, duration, record_type, _, _, label = fields
    if record_type.lower() != "speaker":
        raise LineError(f"unknown type {quote_field(record_type)}: write `{LINE_SYNTAX}`")
    builders[recording_id].add_turn(channel, onset, duration, label)

"""Parser and writer for UEM, which lists the regions of each recording to evaluate."""

from collections import defaultdict
from collections.abc import Mapping

from harness_datasets.formats.fields import (
    LineError,
    format_seconds,
    make_field_count_error,
    normalize_id,
    parse_seconds,
    truncate_field,
)
from harness_datasets.formats.turns_builder import TimePair
from harness_datasets.spans import TIME_DECIMALS, Spans, as_spans, merge_spans

LINE_SYNTAX = "id channel start end"
FIELD_COUNT = 4
AUDIO_SUFFIX = ".sph"  # NIST's UEMs use the audio file name as the id; its references do not.


def parse_line(regions: defaultdict[str, list[TimePair]], line: str) -> None:
    """Append the region on `line` to the regions of its recording."""
    fields = line.split()
    if len(fields) != FIELD_COUNT:
        raise make_field_count_error(len(fields), FIELD_COUNT, LINE_SYNTAX)
    recording_id, _, start_field, end_field = fields
    start = parse_seconds(start_field, "start")
    end = parse_seconds(end_field, "end")
    if end <= start:
        raise LineError(
            f"end {truncate_field(end_field)} is not after start {truncate_field(start_field)}: "
            f"write `{LINE_SYNTAX}`"
        )
    regions[recording_id.removesuffix(AUDIO_SUFFIX)].append((start, end))


def format_uem(recordings: Mapping[str, Spans]) -> str:
    """Format evaluated regions as UEM.

    Parameters
    ----------
    recordings : mapping of str to ndarray of shape (n_regions, 2)
        Regions in seconds, by recording id. White space in ids becomes `_`, and overlapping
        regions are merged.

    Returns
    -------
    str
        Text that md-eval accepts.
    """
    return "".join(
        f"{normalize_id(name)} 1 {format_seconds(start)} {format_seconds(end)}\n"
        for name, regions in recordings.items()
        for start, end in merge_spans(as_spans(regions).round(TIME_DECIMALS)).tolist()
    )

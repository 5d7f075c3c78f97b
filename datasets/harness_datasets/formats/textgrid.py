"""Parser and writer for Praat's TextGrid, in its long and short text forms."""

import json
import re
from collections.abc import Mapping
from itertools import cycle, pairwise
from pathlib import Path

from harness_datasets.errors import DatasetError
from harness_datasets.formats.fields import normalize_id
from harness_datasets.formats.labels import SPEECH_LABEL
from harness_datasets.formats.tiers import Tier, collect_tier_turns, group_boundaries_by_speaker
from harness_datasets.formats.turns_builder import TurnsBuilder
from harness_datasets.spans import TIME_DECIMALS, Seconds
from harness_datasets.turns import Turns

_TIER_COUNT_PATTERN = re.compile(r"<exists>\D*(\d+)")
# A tier's size follows its class, name, start and end.
_TIER_SIZE_PATTERN = re.compile(r'"(?:Interval|Text)Tier"(?:.*\n){4}\D*(\d+)')
_NEGATIVE_TIME_PATTERN = re.compile(r"^xm(?:in|ax) ?= ?-[0.]*[1-9]", re.MULTILINE)

# Praat ends a line that has a value with a space.
_HEADER_TEMPLATE = (
    'File type = "ooTextFile"\n'
    'Object class = "TextGrid"\n\n'
    "xmin = 0 \n"
    "xmax = {end} \n"
    "tiers? <exists> \n"
    "size = {size} \n"
    "item []: \n"
)
_TIER_TEMPLATE = (
    "    item [{number}]:\n"
    '        class = "IntervalTier" \n'
    '        name = "{name}" \n'
    "        xmin = 0 \n"
    "        xmax = {end} \n"
    "        intervals: size = {size} \n"
)
_INTERVAL_TEMPLATE = (
    "        intervals [{}]:\n"
    "            xmin = {} \n"
    "            xmax = {} \n"
    '            text = "{}" \n'
)


def read_textgrid(path: Path) -> dict[str, TurnsBuilder]:
    """Read the non-empty intervals of a TextGrid, whose stem is the recording id."""
    from praatio.utilities.errors import PraatioException
    from praatio.utilities.textgrid_io import parseTextgridStr

    data = path.read_bytes()
    try:
        # Praat saves a file with any non-ASCII character as UTF-16.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        raise DatasetError(f"{path} is not UTF-8 or UTF-16 text: save it as UTF-8") from None
    # praatio finds the header's fields by line number, with a blank third line.
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    text = "\n".join([*lines[:2], "", *lines[2:], ""])
    try:
        grid_tiers = parseTextgridStr(text, includeEmptyIntervals=True)["tiers"]
    except PraatioException, ValueError, LookupError, AttributeError, TypeError:
        grid_tiers = None
    if grid_tiers is None or not _has_declared_sizes(text, [t["entries"] for t in grid_tiers]):
        raise DatasetError(
            f"{path} is not a complete TextGrid: open it in Praat and choose Save as text file"
        )
    if _NEGATIVE_TIME_PATTERN.search(text):  # praatio drops the sign.
        raise DatasetError(f"{path} has negative times: shift them to the audio's clock")
    tiers = [
        Tier(
            tier["name"],
            [(start, end, label.strip()) for start, end, label in tier["entries"] if label.strip()],
        )
        for tier in grid_tiers
        if tier["class"] == "IntervalTier"
    ]
    return {normalize_id(path.stem): collect_tier_turns(path, tiers)}


def _has_declared_sizes(text: str, tier_entries: list[list[object]]) -> bool:
    """Check the numbers of tiers and entries, because praatio accepts a truncated file."""
    tier_count = _TIER_COUNT_PATTERN.search(text)
    if not tier_count or int(tier_count[1]) != len(tier_entries):
        return False
    return list(map(int, _TIER_SIZE_PATTERN.findall(text))) == list(map(len, tier_entries))


def format_textgrid(recordings: Mapping[str, Turns]) -> str:
    """Format the turns of one recording as a TextGrid with an interval tier for each speaker."""
    [turns] = recordings.values()
    turns = Turns(turns.spans.round(TIME_DECIMALS).clip(min=0), turns.speakers, turns.labels)
    end = float(turns.spans.max(initial=0)) or 1
    # Praat requires at least one tier.
    boundaries_by_speaker = group_boundaries_by_speaker(turns) or {SPEECH_LABEL: []}
    parts = [_HEADER_TEMPLATE.format(end=_format_time(end), size=len(boundaries_by_speaker))]
    for number, (label, boundaries) in enumerate(boundaries_by_speaker.items(), start=1):
        parts.append(_format_tier(number, label, [0, *boundaries, end]))
    return "".join(parts)


def _format_tier(number: int, label: str, boundaries: list[Seconds]) -> str:
    """Format a tier whose `boundaries` delimit alternating pauses and turns."""
    name = label.replace('"', '""')
    times = list(map(_format_time, boundaries))
    intervals: list[str] = []
    for (start, end), text in zip(pairwise(times), cycle(["", name])):
        if start != end:
            intervals.append(_INTERVAL_TEMPLATE.format(len(intervals) + 1, start, end, text))
    header = _TIER_TEMPLATE.format(number=number, name=name, end=times[-1], size=len(intervals))
    return header + "".join(intervals)


def _format_time(seconds: Seconds) -> str:
    return f"{seconds:z.{TIME_DECIMALS}f}".rstrip("0").removesuffix(".")

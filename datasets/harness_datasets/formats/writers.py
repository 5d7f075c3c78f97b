"""The formats in which speaker turns can be written."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from harness_datasets.formats.elan import format_elan
from harness_datasets.formats.labels import format_labels
from harness_datasets.formats.rttm import format_rttm
from harness_datasets.formats.segment_json import format_json
from harness_datasets.formats.textgrid import format_textgrid
from harness_datasets.turns import Turns


class OutputFormat(NamedTuple):
    """A file suffix, and the function that formats turns by recording id as that file's text."""

    suffix: str
    format_turns: Callable[[Mapping[str, Turns]], str]
    is_single_recording: bool = False


OUTPUT_FORMATS = {
    "rttm": OutputFormat(".rttm", format_rttm),
    "json": OutputFormat(".json", format_json),
    "textgrid": OutputFormat(".TextGrid", format_textgrid, is_single_recording=True),
    "elan": OutputFormat(".eaf", format_elan, is_single_recording=True),
    "audacity": OutputFormat(".txt", format_labels, is_single_recording=True),
}

"""Annotation file formats: speaker turns in RTTM and other formats, and UEM regions."""

from harness_datasets.formats.fields import normalize_id
from harness_datasets.formats.readers import read_turns, read_uem
from harness_datasets.formats.rttm import format_rttm
from harness_datasets.formats.uem import format_uem

__all__ = ["format_rttm", "format_uem", "normalize_id", "read_turns", "read_uem"]

"""Kaldi's `reco2file_and_channel`, which relates recordings to the ids in NIST's formats."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from harness_datasets.errors import DatasetError
from harness_datasets.formats import normalize_id, read_turns, read_uem, rttm, uem
from harness_datasets.formats.fields import (
    LineError,
    parse_lines,
    quote_field,
    read_annotation_lines,
)
from harness_datasets.formats.turns_builder import TimePair, TurnsBuilder
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.layouts.manifest_io import read_key_value_table
from harness_datasets.spans import Spans, as_spans, merge_spans
from harness_datasets.turns import Turns

LINE_SYNTAX = "recording file channel"
SIDE_NAMES = "A", "B"


def parse_channel_index(field: str, *, first_number: int) -> int:
    """Convert a side, A or B, or a channel numbered from `first_number`, to an index from 0."""
    if field.upper() in SIDE_NAMES:
        return SIDE_NAMES.index(field.upper())
    if field.isdecimal() and len(field) <= 4:
        return max(int(field) - first_number, 0)
    raise LineError(f"channel {quote_field(field)} is invalid: write A, B or a number")


@dataclass(frozen=True)
class ChannelMap:
    """The contents of `reco2file_and_channel`.

    Attributes
    ----------
    recording_ids : dict
        The recordings of each (file id, channel index). Several microphones may share one key.
    known_ids : frozenset of str
        The ids in `wav.scp`, which annotations may also use. Lines with other ids are skipped.
    """

    recording_ids: dict[tuple[str, int], list[str]]
    known_ids: frozenset[str]

    @classmethod
    def from_directory(cls, index: CorpusIndex, directory: Path) -> Self:
        """Read the map of a data directory. It is empty if the file does not exist."""
        path = directory / "reco2file_and_channel"
        recording_ids: dict[tuple[str, int], list[str]] = {}
        table = read_key_value_table(index, path, LINE_SYNTAX) if path.exists() else ()
        for location, recording_id, value in table:
            try:
                file_id, channel = value.split()
                key = normalize_id(file_id), parse_channel_index(channel, first_number=1)
            except ValueError:
                raise DatasetError(f"{location}: write `{LINE_SYNTAX}`, as in `a-A a A`") from None
            if recording_id in index.audio:
                recording_ids.setdefault(key, []).append(recording_id)
        return cls(recording_ids, frozenset(index.audio))

    def read_turns(self, path: Path) -> dict[str, Turns]:
        """Read an RTTM file, keyed by Kaldi's recording ids."""
        if not self.recording_ids:
            return read_turns(path)
        builders: defaultdict[str, TurnsBuilder] = defaultdict(TurnsBuilder)

        def parse_line(line: str) -> None:
            for mapped_line in self._map_line(line, id_field_index=1):
                rttm.parse_line(builders, mapped_line)

        parse_lines(path, read_annotation_lines(path), parse_line)
        return {recording_id: builder.build_turns() for recording_id, builder in builders.items()}

    def read_uem(self, path: Path) -> dict[str, Spans]:
        """Read a UEM file, keyed by Kaldi's recording ids."""
        if not self.recording_ids:
            return read_uem(path)
        regions: defaultdict[str, list[TimePair]] = defaultdict(list)

        def parse_line(line: str) -> None:
            for mapped_line in self._map_line(line, id_field_index=0):
                uem.parse_line(regions, mapped_line)

        parse_lines(path, read_annotation_lines(path), parse_line)
        return {name: merge_spans(as_spans(pairs)) for name, pairs in regions.items()}

    def _map_line(self, line: str, id_field_index: int) -> list[str]:
        """Return a copy of `line` for each recording that its id and channel fields denote."""
        fields = line.split()
        try:
            file_id, channel = fields[id_field_index : id_field_index + 2]
            channel_indices = [parse_channel_index(channel, first_number=1)]
        except LineError:  # A channel such as NA denotes the entire file.
            channel_indices = list(range(len(SIDE_NAMES)))
        except ValueError:  # The line's parser reports the missing fields.
            return [line]
        mapped_lines = []
        for channel_index in channel_indices:
            for recording_id in self.recording_ids.get((file_id, channel_index), ()):
                fields[id_field_index] = recording_id
                mapped_lines.append(" ".join(fields))
        if mapped_lines:
            return mapped_lines
        return [line] if file_id in self.known_ids else []

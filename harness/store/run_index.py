"""The rows and columns of a run's results, and the keys that match stored results to them."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import NDArray

from harness.common.hashing import compute_digest
from harness.store.fusion_members import find_member_column
from harness.store.journal_index import JournalIndex
from harness.store.method_history import (
    Column,
    compute_config_key,
)
from harness.store.records import Config, Corpus, Detection, MethodMetadata, Plan
from harness.store.schema import IMPORTED, REFERENCE
from harness.store.segments import KEY_TIME_DECIMALS, RunRecording, Segment, cut_recording
from harness.store.stored_turns import unpack_spans
from harness_datasets.spans import intersect_spans, merge_spans
from harness_engines.speech import Speech

type IndexArray = NDArray[np.int64]
type Cut = tuple[str, float | None]  # corpus label and segment duration
type _Request = tuple[tuple[str, ...], tuple[float | None, ...]]  # corpus labels and durations


class RunIndex(JournalIndex):
    """Index of the segments (rows) and configurations (columns) of all plans in a run.

    If several plans define the same corpus, the last takes precedence. The last version of a method
    or detector has its name, and each earlier one is named `NAME@N`.
    """

    def find_unconfirmed_names(self) -> list[str]:
        """Find the corpora and methods that a damaged record may have redefined, or defined."""
        damage_offsets = [
            line.offset for line in self.damage if line.is_definition or line.has_erased_range
        ]
        if not damage_offsets:
            return []
        confirmed_names: set[str] = set()
        for plan in self.plans[bisect_left(self._plan_offsets, damage_offsets[-1]) :]:
            confirmed_names.update(plan.methods, (corpus.label for corpus in plan.corpora))
        names = [*self.corpora, *(column.config.method for column in self.columns)]
        lost_labels = [
            label for label, key in self._corpus_keys.items() if key not in self._corpus_by_key
        ]
        return [name for name in dict.fromkeys(names) if name not in confirmed_names] + lost_labels

    @cached_property
    def corpora(self) -> dict[str, Corpus]:
        """The last definition of each corpus on which a method was requested, by label."""
        labels = {label for labels, _ in self._columns_by_request for label in labels}
        return {
            label: self._corpus_by_key[key]
            for label, key in self._corpus_keys.items()
            if label in labels and key in self._corpus_by_key
        }

    @cached_property
    def methods(self) -> dict[str, MethodMetadata]:
        """The metadata of each method of `configs`, by name."""
        return {
            config.method: self._history.get_metadata(column)
            for config, column in zip(self.configs, self.columns, strict=True)
        }

    @cached_property
    def durations(self) -> dict[str, list[float | None]]:
        """The segment durations of each corpus, shortest first."""
        requested: dict[str, set[float | None]] = {label: set() for label in self.corpora}
        for labels, durations in self._columns_by_request:
            for label in requested.keys() & labels:
                requested[label].update(durations)
        return {
            label: sorted(durations, key=lambda duration: duration or np.inf)
            for label, durations in requested.items()
        }

    @cached_property
    def cuts(self) -> dict[Cut, list[Segment]]:
        """The segments of each corpus at each of its durations."""
        seed = self.plans[-1].seed
        cuts: dict[Cut, list[Segment]] = {}
        for label, corpus in self.corpora.items():
            cuts |= {(label, duration): [] for duration in self.durations[label]}
            for stored in corpus.recordings:
                recording = RunRecording(corpus, stored)
                for duration in filter(None, self.durations[label]):
                    segments = cut_recording(recording, duration, seed)
                    if not segments:
                        break  # the remaining durations are longer
                    cuts[label, duration] += segments
                if (label, None) in cuts:
                    cuts[label, None] += cut_recording(recording, None, seed)
        return cuts

    @cached_property
    def segments(self) -> list[Segment]:
        """The segment of each row."""
        return [segment for segments in self.cuts.values() for segment in segments]

    @cached_property
    def configs(self) -> list[Config]:
        """The configuration of each column, in order of first request, earlier versions last."""
        return list(map(self._history.get_config, self.columns))

    @cached_property
    def superseded(self) -> list[bool]:
        """Whether each column belongs to an earlier version of its method."""
        return list(map(self._history.is_superseded, self.columns))

    @cached_property
    def fusion_members(self) -> dict[int, list[int]]:
        """The columns of each current fusion's members, or none if one cannot be found."""
        members_by_column = {}
        for index, column in enumerate(self.columns):
            if column.metadata.members and not self.superseded[index]:
                members = [
                    find_member_column(member, self.columns, self.superseded)
                    for member in column.metadata.members
                ]
                members_by_column[index] = [] if None in members else cast("list[int]", members)
        return members_by_column

    @cached_property
    def config_keys(self) -> list[str]:
        """The key under which new results of each column are stored."""
        return [column.key for column in self.columns]

    @cached_property
    def column_by_key(self) -> dict[str, int]:
        """The inverse of `config_keys`, without the columns of earlier detector versions."""
        return {
            key: column
            for column, key in enumerate(self.config_keys)
            if not self._history.has_superseded_detector(self.columns[column])
        }

    @cached_property
    def sads(self) -> list[str]:
        """The distinct speech sources of the configurations."""
        return list(dict.fromkeys(config.sad for config in self.configs))

    def get_cut_mask(self, plan: Plan) -> list[bool]:
        """Return, for each item of `cuts`, whether `plan` requested it."""
        return self._get_cut_mask(_get_request(plan))

    def get_plan_indices(self, plan: Plan) -> tuple[IndexArray, IndexArray]:
        """Return the row indices and the column indices that `plan` requested."""
        keys = (compute_config_key(config, plan.methods[config.method]) for config in plan.configs)
        columns = [self.column_by_key[key] for key in keys if key in self.column_by_key]
        return self._get_rows(_get_request(plan)), np.array(columns, np.int64)

    def iter_requested_indices(self) -> Iterator[tuple[IndexArray, IndexArray]]:
        """Yield row and column indices of blocks that cover what any plan requested."""
        for request, columns in self._columns_by_request.items():
            yield self._get_rows(request), np.array(columns, np.int64)

    def find_columns(self, keys: Iterable[str], offset: int) -> list[tuple[int, int]]:
        """Find the columns of a result at the byte `offset`, each after its index into `keys`."""
        return [
            (key_index, self._index_by_column[column])
            for key_index, key in enumerate(keys)
            for column in self._history.find_columns(key, offset)
            if column in self._index_by_column
        ]

    def iter_key_ranges(self, key: str, stop_offset: int) -> Iterator[tuple[int, int, int]]:
        """Yield each column that results with `key` fill, with the byte range in which they do."""
        for column, start, stop in self._history.iter_key_ranges(key, stop_offset):
            if column in self._index_by_column:
                yield self._index_by_column[column], start, stop

    def get_member_version(self, column: int) -> tuple[int, str, str]:
        """Return what identifies a column as a member of a fusion. A rename does not change it."""
        stored = self.columns[column]
        return stored.rank, stored.metadata.version, stored.config.inputs

    def find_method_columns(self, method: str) -> list[int]:
        """Find the columns of all versions of the method `NAME`, or of the version `NAME@N`."""
        base_names = [column.config.method for column in self.columns]
        names = base_names if method in base_names else [config.method for config in self.configs]
        return [column for column, name in enumerate(names) if name == method]

    def get_detection(self, recording: RunRecording, sad: str) -> Detection | None:
        """Return the stored speech of `recording` according to `sad`, if there is any."""
        key = recording.compute_detection_key(self.detector_versions.get(sad, ""))
        return self.detections.get(key)

    def get_speech(self, segment: Segment, sad: str) -> Speech | None:
        """Return the speech in `segment` according to `sad`, or None if it is not detected yet."""
        cache_key = segment.recording, sad
        if cache_key not in self._speech_cache:
            self._speech_cache[cache_key] = self._load_recording_speech(segment.recording, sad)
        speech = self._speech_cache[cache_key]
        if speech is None:
            return None
        overlap = speech.overlap
        if len(overlap):
            overlap = intersect_spans(segment.regions, overlap)
        return Speech(intersect_spans(segment.regions, speech.spans), overlap)

    def _load_recording_speech(self, recording: RunRecording, sad: str) -> Speech | None:
        if sad == REFERENCE:
            return Speech(merge_spans(recording.reference.spans.round(KEY_TIME_DECIMALS)))
        detection = self.get_detection(recording, sad)
        if detection is None:
            return None
        return Speech(unpack_spans(detection.spans), unpack_spans(detection.overlap))

    @cached_property
    def _speech_cache(self) -> dict[tuple[RunRecording, str], Speech | None]:
        return {}

    @cached_property
    def _index_by_column(self) -> dict[Column, int]:
        return {column: index for index, column in enumerate(self.columns)}

    @cached_property
    def _columns_by_request(self) -> dict[_Request, list[int]]:
        columns_by_request = defaultdict(list)
        for index, column in enumerate(self.columns):
            for request in set(map(_get_request, column.plans)):
                columns_by_request[request].append(index)
        return columns_by_request

    def _get_cut_mask(self, request: _Request) -> list[bool]:
        labels, durations = map(set, request)
        return [label in labels and duration in durations for label, duration in self.cuts]

    def _get_rows(self, request: _Request) -> IndexArray:
        segment_counts = [len(segments) for segments in self.cuts.values()]
        return np.flatnonzero(np.repeat(self._get_cut_mask(request), segment_counts))


def _get_request(plan: Plan) -> _Request:
    return tuple(corpus.label for corpus in plan.corpora), plan.durations


def compute_inputs_key(segment: Segment, sad: str, speech: Speech | None) -> str:
    """Hash all inputs of a method other than its parameters.

    An imported system received neither the run's audio nor its UEM, so its key omits them.
    """
    recording = segment.recording
    identity = (recording.corpus.label, segment.name, sad)
    if sad == IMPORTED:
        return compute_digest(identity)
    return compute_digest(identity, recording.stored.audio, segment.regions, speech)

"""Conversion of a result matrix to the xarray dataset that docs/runs.md describes."""

import json
import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np
import xarray as xr

from harness.common.hashing import compute_digest
from harness.common.parameter_values import format_value
from harness.scoring.metrics import PARTS
from harness.store.damage_messages import describe_damage
from harness.store.import_choices import (
    REFERENCE_SPEECH_CHOICE,
    decode_choices,
    encode_choices,
    get_choices_by_corpus,
)
from harness.store.provenance import merge_library_versions, summarize_provenance
from harness.store.recording_attributes import build_attribute_columns, find_recurring_speaker
from harness.store.run_index import RunIndex
from harness.store.schema import (
    FORMAT_VERSION,
    IMPORTED,
    OWN,
    REFERENCE,
    RESERVED_NAMES,
    RESULT_DIMS,
    STATUSES,
)
from harness.store.score_matrix import ScoreMatrix
from harness.store.segments import Segment
from harness.store.stored_turns import unpack_spans
from harness_datasets.spans import intersect_spans, sum_durations

USED_PREFIX = "used_"

_MIN_REFERENCE_SPEECH_OVERLAP = 0.999  # allows for times that were rounded in a file

type Variables = dict[str, Any]


def build_dataset(matrix: ScoreMatrix, segments: list[Segment] | None = None) -> xr.Dataset:
    """Label the arrays of `matrix` with coordinates and attributes.

    Parameters
    ----------
    matrix
        The results.
    segments
        Replacements for `matrix.index.segments`, if other references were scored against.

    Returns
    -------
    xarray.Dataset
        The content of `results.nc`.
    """
    index = matrix.index
    status_attributes = {
        "flag_values": np.arange(len(STATUSES), dtype=np.int8),
        "flag_meanings": " ".join(STATUSES),
    }
    speech_columns = [matrix.speech_seconds[config.sad] for config in index.configs]
    variables: Variables = {
        "status": (RESULT_DIMS, matrix.status, status_attributes),
        "speech": (RESULT_DIMS, np.stack(speech_columns, axis=1)),
        "cpu": (RESULT_DIMS, matrix.cpu),
        "wall": (RESULT_DIMS, matrix.wall),
    }
    for name, values in sorted(matrix.used.items()):
        variables[USED_PREFIX + name] = (RESULT_DIMS, values)
    for (name, description), values in zip(PARTS.items(), matrix.parts, strict=True):
        variables[name] = (("protocol", *RESULT_DIMS), values, {"long_name": description})
    variables["dropped"] = ("cut", _compute_dropped_seconds(index))
    coordinates = (
        _build_segment_coordinates(segments or index.segments)
        | _build_metadata_coordinates(index)
        | _build_config_coordinates(index)
        | _build_coordinates("config", reference_speech=_find_reference_speech(matrix))
        | _build_protocol_coordinates(index)
        | _build_cut_coordinates(index)
    )
    dataset = xr.Dataset(variables, coordinates, _build_attributes(matrix))
    return dataset.assign(trace=_build_trace(matrix)) if matrix.traces else dataset


def _build_coordinates(dimension: str, **columns: Sequence[object]) -> Variables:
    """Convert each column to a coordinate along `dimension`. Strings get the object dtype."""
    coordinates = {}
    for name, values in columns.items():
        dtype = object if values and type(values[0]) is str else None
        coordinates[name] = (dimension, np.array(values, dtype))
    return coordinates


def _build_segment_coordinates(segments: list[Segment]) -> Variables:
    recordings = [segment.recording for segment in segments]
    return _build_coordinates(
        "segment",
        segment=range(len(segments)),
        dataset=[recording.corpus.name for recording in recordings],
        condition=[recording.corpus.condition for recording in recordings],
        note=[recording.corpus.note for recording in recordings],
        recording=[recording.id for recording in recordings],
        group=[recording.stored.group for recording in recordings],
        duration=[segment.duration or math.inf for segment in segments],
        start=[segment.start for segment in segments],
        end=[segment.end for segment in segments],
        seconds=[segment.seconds for segment in segments],
        reference=[recording.reference_key for recording in recordings],
        # An open-ended UEM spans every turn, so its extent has no effect on any score.
        uem=["" if recording.corpus.open_ended else recording.uem_key for recording in recordings],
        audio_hash=[recording.stored.audio for recording in recordings],
        audio_signature=[recording.stored.signature for recording in recordings],
        reference_signature=[recording.reference_signature for recording in recordings],
    )


def _build_metadata_coordinates(index: RunIndex) -> Variables:
    recordings = [segment.recording for segment in index.segments]
    speakers = {label: find_recurring_speaker(corpus) for label, corpus in index.corpora.items()}
    coordinates = _build_coordinates(
        "segment", recurring_speaker=[speakers[recording.corpus.label] for recording in recordings]
    )
    parameter_names = {name for config in index.configs for name in config.parameters}
    for name, values in build_attribute_columns(recordings, parameter_names).items():
        coordinates[name] = ("segment", np.array(values, object), {"attribute": 1})
    return coordinates


def _compute_detector_key(index: RunIndex, sad: str) -> str:
    """Identify a speech source across runs. The version id of a user's detector is local to one."""
    version = index.detector_versions.get(sad, "")
    if version not in index.dependencies:
        return version
    record = index.dependencies[version]
    prefixes = ("file:", "directory:", "variable:")
    entries = {key: value for key, value in record.entries.items() if key.startswith(prefixes)}
    return compute_digest(record.fingerprint, entries)


def _build_config_coordinates(index: RunIndex) -> Variables:
    configs = index.configs
    detector_keys = {sad: _compute_detector_key(index, sad) for sad in index.sads}
    choices = [
        encode_choices(
            item
            for source in _list_sources(index, column)
            for item in get_choices_by_corpus(index.columns[source]).values()
        )
        for column in range(len(configs))
    ]
    coordinates = _build_coordinates(
        "config",
        config=range(len(configs)),
        method=[config.method for config in configs],
        sad=[
            REFERENCE if REFERENCE_SPEECH_CHOICE in decode_choices(text) else config.sad
            for config, text in zip(configs, choices, strict=True)
        ],
        import_choices=choices,
        oracle=[config.oracle for config in configs],
        method_version=[_format_version(index, column) for column in range(len(configs))],
        method_inputs=[config.inputs + detector_keys[config.sad] for config in configs],
        superseded=index.superseded,
    )
    for name in dict.fromkeys(name for config in configs for name in config.parameters):
        values = [config.parameters.get(name) for config in configs]
        # Exact types, because a bool is stored as text.
        if all(type(value) in (int, float, type(None)) for value in values):
            column = np.array(values, np.float64)
        else:
            texts = ["" if value is None else format_value(value) for value in values]
            column = np.array(texts, object)
        defaults = {
            method: metadata.defaults[name]
            for method, metadata in index.methods.items()
            if name in metadata.defaults
        }
        # Format version 1 reserved fewer names.
        axis = f"parameter_{name}" if name in RESERVED_NAMES else name
        coordinates[axis] = ("config", column, {"parameter": 1, "defaults": json.dumps(defaults)})
    return coordinates


def _find_reference_speech(matrix: ScoreMatrix) -> list[bool]:
    """Find the configurations whose speech source, such as an RTTM file, equals the reference."""
    index = matrix.index

    def equals_reference(sad: str) -> bool:
        rows = np.flatnonzero(matrix.speech_seconds[sad] > 0)
        for row in rows:
            speech, expected = (
                index.get_speech(index.segments[row], name) for name in (sad, REFERENCE)
            )
            assert speech is not None
            assert expected is not None
            common_seconds = sum_durations(intersect_spans(speech.spans, expected.spans))
            total_seconds = max(sum_durations(speech.spans), sum_durations(expected.spans))
            if common_seconds < _MIN_REFERENCE_SPEECH_OVERLAP * total_seconds:
                return False
        return len(rows) > 0

    is_reference = {
        sad: sad == REFERENCE or (sad != OWN and equals_reference(sad)) for sad in index.sads
    }
    return [
        any(is_reference[index.configs[source].sad] for source in _list_sources(index, column))
        for column in range(len(index.configs))
    ]


def _list_sources(index: RunIndex, column: int) -> list[int]:
    """List `column` and, if it is a fusion, its members."""
    return [column, *index.fusion_members.get(column, ())]


def _format_version(index: RunIndex, column: int) -> str:
    """Return a method's version. That of a fusion includes those of the members that were swept."""
    own_version, *member_versions = (
        index.columns[source].metadata.version for source in _list_sources(index, column)
    )
    swept_versions = [version for version in member_versions if not version.startswith(IMPORTED)]
    return "+".join([own_version, *swept_versions])


def _build_protocol_coordinates(index: RunIndex) -> Variables:
    return _build_coordinates(
        "protocol",
        protocol=[protocol.name for protocol in index.protocols],
        collar=[float(protocol.collar) for protocol in index.protocols],
        overlap=[bool(protocol.overlap) for protocol in index.protocols],
        scorer=[protocol.scorer for protocol in index.protocols],
    )


def _build_cut_coordinates(index: RunIndex) -> Variables:
    return _build_coordinates(
        "cut",
        cut=range(len(index.cuts)),
        cut_dataset=[index.corpora[label].name for label, _ in index.cuts],
        cut_condition=[index.corpora[label].condition for label, _ in index.cuts],
        cut_duration=[duration or math.inf for _, duration in index.cuts],
    )


def _compute_dropped_seconds(index: RunIndex) -> list[float]:
    """Return, for each cut, the seconds of the corpus's UEMs that are in no segment."""
    uem_seconds = {
        label: sum(sum_durations(unpack_spans(recording.uem)) for recording in corpus.recordings)
        for label, corpus in index.corpora.items()
    }
    dropped_seconds = []
    for (label, _), segments in index.cuts.items():
        remainder = uem_seconds[label] - sum(segment.seconds for segment in segments)
        dropped_seconds.append(max(round(remainder, 3), 0.0))
    return dropped_seconds


def _build_trace(matrix: ScoreMatrix) -> xr.DataArray:
    """Stack the traces of all cells, padding with NaN after each one's last iteration."""
    columns = sorted({column for _, column in matrix.traces})
    traced_index_by_column = {column: i for i, column in enumerate(columns)}
    iteration_count = max(map(len, matrix.traces.values()))
    part_count, protocol_count, segment_count, _ = matrix.parts.shape
    shape = protocol_count, segment_count, len(columns), iteration_count, part_count
    trace = np.full(shape, np.nan)
    for (row, column), parts in matrix.traces.items():
        trace[:, row, traced_index_by_column[column], : len(parts)] = parts.swapaxes(0, 1)
    coordinates = {
        "traced": columns,
        "iteration": np.arange(iteration_count),
        **_build_coordinates("part", part=list(PARTS)),
    }
    return xr.DataArray(trace, coordinates, ("protocol", "segment", "traced", "iteration", "part"))


def _build_attributes(matrix: ScoreMatrix) -> dict[str, object]:
    index = matrix.index
    provenance = summarize_provenance(matrix)
    versions = {metadata.version for metadata in index.methods.values()}
    dependencies = {key: record for key, record in index.dependencies.items() if key in versions}
    locations = {
        label: sorted({recording.location for recording in corpus.recordings} - {""})
        for label, corpus in index.corpora.items()
    }
    grids = dict.fromkeys(msgspec.json.encode(plan.grid).decode() for plan in index.plans)
    last_plan = index.plans[-1]
    return {
        "format_version": FORMAT_VERSION,
        "grids": f"[{','.join(grids)}]",
        "seed": "none" if last_plan.seed is None else str(last_plan.seed),
        "versions": json.dumps(merge_library_versions(provenance)),
        "provenance": msgspec.json.encode(provenance).decode(),
        "dependencies": msgspec.json.encode(dependencies).decode(),
        "locations": json.dumps(locations),
        "searches": msgspec.json.encode(index.search_history.list_results()).decode(),
        "damage": describe_damage(index),
        "journal_bytes": matrix.read_offset,
    }

"""Merging of several runs' results by corpus, recording, segment and configuration."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from harness.analysis.query.coordinates import (
    BoolArray,
    IndexArray,
    factorize_rows,
    format_coordinate,
    get_attribute_names,
    get_parameter_defaults,
    get_parameter_names,
    group_indices,
)
from harness.analysis.query.identity import (
    VERSION_COORDINATES,
    get_version_notes,
    label_method_versions,
    validate_corpus_audio,
)
from harness.analysis.query.recording_metadata import (
    merge_recording_metadata,
    rename_conflicting_attributes,
)
from harness.analysis.query.run_attributes import (
    PROTOCOL_COORDINATES,
    get_run_provenance,
)
from harness.common.errors import HarnessError
from harness.scoring.metrics import PARTS
from harness.store.import_choices import CHOICES_COORDINATE, decode_choices, encode_choices
from harness.store.schema import DONE, FAILED, PENDING, RESULT_DIMS, UNPLANNED

type _Coordinates = dict[str, NDArray[Any]]


_STATUS_PRIORITY = np.argsort([UNPLANNED, PENDING, FAILED, DONE])
"""Indexed by status. If several runs have a result, the one with the highest priority is used."""

_RECORDING_KEY = ("dataset", "condition", "recording")
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class _AlignedRun:
    """A run with the index that each of its segments and configurations has after merging."""

    results: xr.Dataset
    rows: IndexArray
    columns: IndexArray


def merge_runs(runs: dict[str, xr.Dataset]) -> xr.Dataset:
    """Merge the results of `runs`, keyed by name, which must have the same protocol."""
    validate_corpus_audio(runs)
    version_labels, version_notes = label_method_versions(runs)
    datasets = rename_conflicting_attributes(list(runs.values()))
    segments = _concatenate_coordinates(datasets, "segment")
    attributes = list(dict.fromkeys(name for run in datasets for name in get_attribute_names(run)))
    segments |= merge_recording_metadata(segments, attributes)
    # A full recording is the same segment wherever it starts.
    starts = np.where(np.isinf(segments["duration"]), 0, segments["start"])
    segment_keys = [segments[name] for name in (*_RECORDING_KEY, "duration")]
    rows, first_segments = factorize_rows([*segment_keys, starts], len(starts))
    _validate_segments(runs, segments, rows)

    configs = _concatenate_coordinates(datasets, "config")
    descriptive_names = (*VERSION_COORDINATES, "reference_speech")
    descriptions = {name: configs.pop(name) for name in descriptive_names if name in configs}
    choices = configs.pop(CHOICES_COORDINATE, None)
    if version_notes:
        configs["run"] = np.where(version_labels != "", version_labels, configs.get("run", ""))
    columns, first_configs = factorize_rows(configs.values(), len(configs["method"]))
    shape = (len(first_segments), len(first_configs))
    has_conflict = _find_conflicting_configs(_align_runs(datasets, rows, columns), shape)
    if has_conflict.any():
        configs["run"] = np.where(
            has_conflict[columns], _repeat_run_names(runs, "config"), configs.get("run", "")
        )
        columns, first_configs = factorize_rows(configs.values(), len(columns))
        shape = (len(first_segments), len(first_configs))
    aligned_runs = _align_runs(datasets, rows, columns)

    merged = xr.Dataset(
        _merge_variables(aligned_runs, shape),
        coords={
            **{name: ("segment", values[first_segments]) for name, values in segments.items()},
            **{
                name: ("config", values[first_configs])
                for name, values in (configs | descriptions).items()
            },
            **{name: datasets[0][name].variable for name in PROTOCOL_COORDINATES},
            "segment": np.arange(len(first_segments)),
            "config": np.arange(len(first_configs)),
        },
    )
    for attribute in attributes:
        merged[attribute].attrs = {"attribute": 1}
    if choices is not None:
        texts = [
            encode_choices(map(decode_choices, choices[indices]))
            for indices in group_indices(columns)
        ]
        merged.coords[CHOICES_COORDINATE] = "config", np.array(texts, object)
    parameters = {"run", *(name for run in datasets for name in get_parameter_names(run))}
    for parameter in parameters & configs.keys():
        defaults = _merge_defaults(datasets, parameter)
        merged[parameter].attrs = {"parameter": 1, "defaults": json.dumps(defaults)}
    provenance: dict[str, dict[str, str]] = {}
    for name, run in runs.items():
        provenance |= get_run_provenance(run, name)
    merged.attrs["runs"] = json.dumps(provenance)
    searches = [item for run in datasets for item in json.loads(run.attrs.get("searches", "[]"))]
    # Several selections from one run each have all of its searches.
    unique_searches = {json.dumps(item): item for item in searches}
    merged.attrs["searches"] = json.dumps(list(unique_searches.values()))
    version_notes += [note for run in datasets for note in get_version_notes(run)]
    merged.attrs["version_notes"] = json.dumps(list(dict.fromkeys(version_notes)))
    return _merge_traces(_merge_cuts(merged, datasets), aligned_runs)


def _concatenate_coordinates(runs: list[xr.Dataset], dimension: str) -> _Coordinates:
    """Concatenate the coordinates along `dimension`. One that a run lacks is NaN or empty there."""
    names = dict.fromkeys(
        str(name)
        for run in runs
        for name, coordinate in run.coords.items()
        if coordinate.dims == (dimension,) and name != dimension
    )
    coordinates = {}
    for name in names:
        is_numeric = all(run[name].dtype.kind in "fiub" for run in runs if name in run.coords)
        arrays = []
        for run in runs:
            if name not in run.coords:
                arrays.append(np.full(run.sizes[dimension], np.nan if is_numeric else ""))
            elif is_numeric:
                arrays.append(run[name].to_numpy())
            else:
                arrays.append(format_coordinate(run, name))
        coordinates[name] = np.concatenate(arrays)
    return coordinates


def _repeat_run_names(runs: dict[str, xr.Dataset], dimension: str) -> NDArray[np.str_]:
    """Return the name of the run for each element of the concatenated `dimension`."""
    return np.repeat(list(runs), [run.sizes[dimension] for run in runs.values()])


def _align_runs(runs: list[xr.Dataset], rows: IndexArray, columns: IndexArray) -> list[_AlignedRun]:
    """Split the concatenated `rows` and `columns` by run."""
    run_rows = np.split(rows, np.cumsum([run.sizes["segment"] for run in runs])[:-1])
    run_columns = np.split(columns, np.cumsum([run.sizes["config"] for run in runs])[:-1])
    return list(map(_AlignedRun, runs, run_rows, run_columns, strict=True))


def _validate_segments(
    runs: dict[str, xr.Dataset], segments: _Coordinates, rows: IndexArray
) -> None:
    """Reject runs that have different UEMs, references or cuts for the same recording."""
    recordings, _ = factorize_rows([segments[name] for name in _RECORDING_KEY], len(rows))
    order = np.lexsort([segments["start"], segments["duration"], recordings])
    # After sorting, it suffices to compare adjacent segments of the same recording.
    is_same_recording = np.diff(recordings[order]) == 0
    left, right = order[:-1][is_same_recording], order[1:][is_same_recording]
    differs = {
        name: segments[name][left] != segments[name][right]
        for name in ("uem", "reference", "duration")
    }
    overlaps = segments["end"][left] > segments["start"][right] + _TOLERANCE
    is_cut_differently = overlaps & (rows[left] != rows[right]) & ~differs["duration"]

    run_names = _repeat_run_names(runs, "segment")
    for has_conflict, subject, hint in (
        (differs["uem"], "UEMs", "sweep both on the same corpus"),
        (differs["reference"], "references", "set reference (--ref) to score both against one"),
        (is_cut_differently, "cuts", "sweep both with the same seed (--seed)"),
    ):
        if has_conflict.any():
            pair = has_conflict.argmax()
            first, second = sorted([left[pair], right[pair]])
            raise HarnessError(
                f"{run_names[first]} and {run_names[second]} have different {subject} for "
                f"{segments['recording'][first]} of {segments['dataset'][first]}: {hint}"
            )


def _find_conflicting_configs(runs: list[_AlignedRun], shape: tuple[int, int]) -> BoolArray:
    """Find the configurations for which two runs have different scores on the same segment."""
    has_conflict = np.zeros(shape[1], bool)
    for part in PARTS:
        merged_values = np.full(shape, np.nan)
        for run in runs:
            cells = np.ix_(run.rows, run.columns)
            values = run.results[part].to_numpy()
            differs = np.abs(merged_values[cells] - values) > _TOLERANCE
            has_conflict[run.columns] |= differs.any(axis=0)
            merged_values[cells] = np.fmax(merged_values[cells], values)
    return has_conflict


def _merge_variables(runs: list[_AlignedRun], shape: tuple[int, int]) -> dict[str, Any]:
    """Merge the variables of shape (segment, config), taking each cell by `_STATUS_PRIORITY`."""
    arrays: dict[str, NDArray[Any]] = {"status": np.full(shape, UNPLANNED, np.int8)}
    for run in runs:
        cells = np.ix_(run.rows, run.columns)
        priority = _STATUS_PRIORITY[run.results["status"].to_numpy()]
        has_priority = priority > _STATUS_PRIORITY[arrays["status"][cells]]
        for name, variable in run.results.data_vars.items():
            if variable.dims != RESULT_DIMS:
                continue
            if name not in arrays:
                arrays[str(name)] = np.full(shape, np.nan)
            target = arrays[str(name)]
            target[cells] = np.where(has_priority, variable.to_numpy(), target[cells])
    return {name: (RESULT_DIMS, values) for name, values in arrays.items()}


def _merge_defaults(runs: list[xr.Dataset], parameter: str) -> dict[str, object]:
    defaults: dict[str, object] = {}
    for run in runs:
        if parameter in run.coords:
            defaults |= get_parameter_defaults(run, parameter)
    return defaults


def _merge_cuts(merged: xr.Dataset, runs: list[xr.Dataset]) -> xr.Dataset:
    cuts = _concatenate_coordinates(runs, "cut")
    dropped_seconds = np.concatenate([run["dropped"].to_numpy() for run in runs])
    _, first_cuts = factorize_rows(cuts.values(), len(dropped_seconds))
    coordinates = {name: ("cut", values[first_cuts]) for name, values in cuts.items()}
    return merged.assign(dropped=("cut", dropped_seconds[first_cuts])).assign_coords(coordinates)


def _merge_traces(merged: xr.Dataset, runs: list[_AlignedRun]) -> xr.Dataset:
    merged_trace = None
    for run in runs:
        results = run.results
        if "trace" not in results or not results["trace"].size:
            continue
        traced_indices = results.indexes["config"].get_indexer(results.indexes["traced"])
        trace = results["trace"].assign_coords(segment=run.rows, traced=run.columns[traced_indices])
        trace = trace.reset_coords(drop=True)
        merged_trace = trace if merged_trace is None else merged_trace.combine_first(trace)
    if merged_trace is None:
        return merged
    return merged.assign(trace=merged_trace.reindex(segment=merged.indexes["segment"]))

"""Selection of the best parameter values, by tuning on another corpus or as an oracle.

A family is a set of configurations that differ only in the parameters to select.
"""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from harness.analysis.query.aggregation import (
    convert_to_costs,
    get_common_segment_mask,
    get_metric,
    sum_by_group,
    sum_metric_parts,
)
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    IndexArray,
    StringArray,
    factorize_coordinates,
    format_axis_value,
    format_config_labels,
    format_coordinate,
    format_corpus_labels,
    get_config_axes,
    get_oracle_mask,
    get_parameter_names,
    group_indices,
)
from harness.analysis.query.identity import list_recording_keys
from harness.analysis.query.searches import select_searches
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.table_formats import HintedNote
from harness.store.schema import DONE, FAILED, PENDING, RESULT_DIMS, UNPLANNED

SCOPE_AXES = {
    "dataset": BLOCK_AXES,
    "recording": (*BLOCK_AXES, "recording"),
    "segment": ("segment",),
}
"""For each scope, the axes on which segments must agree to share one selection."""


def select_best_parameters(
    results: xr.Dataset, axes: Sequence[str] = ("all",), metric: str = "der", scope: str = "dataset"
) -> xr.Dataset:
    """Select the best parameter values on the reported results themselves, as an oracle.

    Parameters
    ----------
    results
        Results of shape (segment, config).
    axes
        The parameters to select, or "all".
    metric
        The metric to optimize.
    scope : {"dataset", "recording", "segment"}
        The unit that gets its own selection, at each duration.

    Returns
    -------
    xarray.Dataset
        One configuration for each family, marked as an oracle if the family has several. A
        selected axis has the value "best", and `chosen_AXIS` (segment, config) has the values.
    """
    selected_axes, families = _group_families(results, axes)
    _validate_choice(axes, families)
    best_configs, statuses = select_family_members(results, families, metric, scope)
    selected = _collapse_families(results, selected_axes, families, best_configs, "best")
    return _mark_as_oracle(selected, families).assign(status=(RESULT_DIMS, statuses))


def select_family_members(
    results: xr.Dataset, families: Sequence[IndexArray], metric: str, scope: str
) -> tuple[IndexArray, NDArray[np.integer]]:
    """Return each family's best configuration and its status, each (n_segments, n_families)."""
    if scope not in SCOPE_AXES:
        raise make_unknown_name_error("scope", scope, SCOPE_AXES)
    scope_codes, _ = factorize_coordinates(results, "segment", SCOPE_AXES[scope])
    best_configs, statuses = [], []
    for family in families:
        candidates = results.isel(config=family)
        best_by_scope = _find_best_candidates(candidates, metric, scope_codes)
        best_configs.append(family[best_by_scope[scope_codes]])
        statuses.append(_combine_statuses(candidates))
    return np.stack(best_configs, axis=1), np.stack(statuses, axis=1)


def take_family_members(
    results: xr.Dataset, families: Sequence[IndexArray], selected_configs: IndexArray
) -> xr.Dataset:
    """Replace each family by one configuration, which has the coordinates of its first member.

    `selected_configs` (n_segments, n_families) has the configuration to take each result from.
    """
    collapsed = results.isel(config=[family[0] for family in families])
    for name, variable in results.data_vars.items():
        if variable.dims == RESULT_DIMS:
            values = np.take_along_axis(variable.to_numpy(), selected_configs, axis=1)
            collapsed[name] = RESULT_DIMS, values
    return collapsed


def select_tuned_parameters(
    results: xr.Dataset,
    tuning_results: xr.Dataset,
    axes: Sequence[str] = ("all",),
    metric: str = "der",
) -> xr.Dataset:
    """Select the parameter values that are best on a tuning corpus, for each duration.

    Parameters
    ----------
    results
        The results to report, of shape (segment, config).
    tuning_results
        The results on the tuning corpus, with the same configurations.
    axes, metric
        As for `select_best_parameters`.

    Returns
    -------
    xarray.Dataset
        As for `select_best_parameters`, but a selected axis has the value "tuned". It is marked
        as an oracle only if the two datasets have a recording in common.
    """
    selected_axes, families = _group_families(results, axes)
    if not select_searches(tuning_results):  # a search has already made its choice
        _validate_choice(axes, families)
    tuned_configs = [_tune_family(results, tuning_results, family, metric) for family in families]
    selected_configs = np.stack(tuned_configs, axis=1)
    selected = _collapse_families(results, selected_axes, families, selected_configs, "tuned")
    if have_common_recordings(results, tuning_results):
        selected = _mark_as_oracle(selected, families)
    is_planned = (selected["status"] != UNPLANNED).any("segment").to_numpy()
    return selected.isel(config=is_planned)


def describe_unreported_winners(
    results: xr.Dataset, tuning_results: xr.Dataset, axes: Sequence[str], metric: str
) -> list[str]:
    """Return a footnote on each winner of a grid or a search that a reported corpus lacks.

    The parameters are those of `select_tuned_parameters`.
    """
    labels = format_config_labels(tuning_results)
    methods = format_coordinate(results, "method")
    search_names = {result.search.name for result in select_searches(tuning_results)}
    corpora = format_corpus_labels(results)
    is_planned = results["status"].to_numpy() != UNPLANNED
    durations = format_coordinate(results, "duration")
    tuning_durations = format_coordinate(tuning_results, "duration")
    footnotes: list[str] = []
    for family in _group_families(results, axes)[1]:
        method = methods[family[0]]
        if len(family) == 1 and method not in search_names:
            continue
        for duration in dict.fromkeys(tuning_durations):
            candidates = tuning_results.isel(config=family, segment=tuning_durations == duration)
            is_reported = durations == duration
            is_shown_at_other_durations = not is_reported.any() and is_planned[:, family].any()
            if is_shown_at_other_durations or not (candidates["status"] == DONE).any():
                continue
            winner = family[_find_overall_best(candidates, metric)]
            label, has_run = labels[winner], is_planned[:, winner]
            if method in search_names:  # it is an oracle only on the tuning corpus
                label, has_run = method, is_planned[:, methods == method].any(axis=1)
            covered_corpora = set(corpora[has_run & is_reported])
            if missing := [name for name in dict.fromkeys(corpora) if name not in covered_corpora]:
                statement = (
                    f"{label} is best on the tuning corpus for the duration "
                    f"{format_axis_value('duration', duration)}, but has not run on "
                    f"{', '.join(missing)}"
                )
                footnotes.append(HintedNote(f"{statement}: sweep it there.", f"{statement}."))
    return footnotes


def have_common_recordings(first: xr.Dataset, second: xr.Dataset) -> bool:
    """Return whether both have the same audio, or one ID with the same corpus or reference."""
    first_keys, second_keys = (
        [*list_recording_keys(results), _format_recording_names(results)]
        for results in (first, second)
    )
    return any(
        (set(left) & set(right)) - {""} for left, right in zip(first_keys, second_keys, strict=True)
    )


def _format_recording_names(results: xr.Dataset) -> StringArray:
    names = format_coordinate(results, "dataset")
    names += "/" + format_coordinate(results, "recording")
    return names


def _group_families(results: xr.Dataset, axes: Sequence[str]) -> tuple[list[str], list[IndexArray]]:
    """Return `axes` with "all" expanded, and the configuration indices of each family."""
    parameters = [name for name in get_parameter_names(results) if name != "run"]
    for axis in axes:
        if axis not in (*parameters, "all"):
            raise make_unknown_name_error("parameter", axis, [*parameters, "all"])
    selected_axes = parameters if "all" in axes else list(axes)
    fixed_axes = [
        axis for axis in (*get_config_axes(results), "oracle") if axis not in selected_axes
    ]
    families = group_indices(factorize_coordinates(results, "config", fixed_axes)[0])
    return selected_axes, families


def _validate_choice(axes: Sequence[str], families: list[IndexArray]) -> None:
    if all(len(family) < 2 for family in families):
        raise HarnessError(
            f"best={','.join(axes)!r} has nothing to choose from: "
            "sweep several values of a parameter"
        )


def _find_best_candidates(
    candidates: xr.Dataset, metric: str, scope_codes: IndexArray
) -> IndexArray:
    """Find the best configuration on the common segments of each scope. The first wins a tie."""
    mask = get_common_segment_mask(candidates)
    parts = sum_metric_parts(candidates, metric, mask, scope_codes)
    values = get_metric(metric).compute_from_parts(parts)
    segment_counts = sum_by_group(mask, scope_codes)
    is_incomplete = segment_counts < segment_counts.max(axis=1, keepdims=True)
    return np.asarray(np.lexsort([convert_to_costs(values, metric), is_incomplete])[:, 0])


def _find_overall_best(candidates: xr.Dataset, metric: str) -> int:
    """Find the best configuration on all common segments together."""
    scope_codes = np.zeros(candidates.sizes["segment"], np.intp)
    return int(_find_best_candidates(candidates, metric, scope_codes)[0])


def _combine_statuses(candidates: xr.Dataset) -> NDArray[np.integer]:
    """Return a family's status on each segment, which is DONE only on its common segments."""
    status = candidates["status"].to_numpy()
    conditions = [
        get_common_segment_mask(candidates).any(axis=1),
        (status == FAILED).any(axis=1),
        (status == PENDING).any(axis=1),
    ]
    return np.select(conditions, [DONE, FAILED, PENDING], UNPLANNED)


def _tune_family(
    results: xr.Dataset, tuning_results: xr.Dataset, family: IndexArray, metric: str
) -> IndexArray:
    """Return the configuration of `family` to use on each segment of `results`."""
    tuned_configs = np.full(results.sizes["segment"], family[0])
    if len(family) == 1:
        return tuned_configs
    is_planned = results["status"].to_numpy() != UNPLANNED
    for duration in np.unique(results["duration"]):
        segment_mask = (results["duration"] == duration).to_numpy()
        if not is_planned[np.ix_(segment_mask, family)].any():
            continue
        tuning_mask = (tuning_results["duration"] == duration).to_numpy()
        candidates = tuning_results.isel(config=family, segment=tuning_mask)
        duration_text = format_coordinate(results, "duration")[segment_mask][0]
        if not (candidates["status"] == DONE).any():
            method = format_coordinate(results, "method")[family[0]]
            if "run" in results.coords and (run := results["run"].to_numpy()[family[0]]):
                method = f"the version of {method} in {run}"
            raise HarnessError(
                f"{method} has no results on the tuning corpus for the duration {duration_text}: "
                "sweep it there, or exclude it with where (--method or --durations)"
            )
        best_config = family[_find_overall_best(candidates, metric)]
        if not is_planned[segment_mask, best_config].any():
            raise HarnessError(
                f"{format_config_labels(results)[best_config]} is best on the tuning corpus for "
                f"the duration {duration_text}, but was not swept on the reported corpus: "
                "sweep it there, or exclude it with where (--where)"
            )
        tuned_configs[segment_mask] = best_config
    return tuned_configs


def _collapse_families(
    results: xr.Dataset,
    axes: list[str],
    families: list[IndexArray],
    selected_configs: IndexArray,
    placeholder: str,
) -> xr.Dataset:
    """Replace each family by one configuration, with `placeholder` on the axes that vary."""
    results = results.drop_dims(["traced", "iteration", "part"], errors="ignore")
    collapsed = take_family_members(results, families, selected_configs)
    for axis in axes:
        texts = format_coordinate(results, axis)
        varies = [len(set(texts[family])) > 1 for family in families]
        if any(varies):
            coordinate = np.where(varies, placeholder, format_coordinate(collapsed, axis))
            collapsed.coords[axis] = "config", coordinate, results[axis].attrs
            collapsed[f"chosen_{axis}"] = RESULT_DIMS, texts[selected_configs]
    return collapsed


def _mark_as_oracle(collapsed: xr.Dataset, families: list[IndexArray]) -> xr.Dataset:
    has_alternatives = np.array([len(family) > 1 for family in families])
    return collapsed.assign_coords(oracle=("config", get_oracle_mask(collapsed) | has_alternatives))

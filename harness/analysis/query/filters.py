"""Parsing of `where` filters, and selection of results by the value of any axis."""

import math
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from fnmatch import fnmatchcase

import numpy as np
import xarray as xr

from harness.analysis.query.coordinates import (
    STRING_AXES,
    BoolArray,
    format_coordinate,
    format_corpus_labels,
    get_config_axes,
    get_segment_axes,
)
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import ValueRange, format_value, parse_names, parse_range
from harness.store.schema import RESULT_DIMS, UNPLANNED

type Where = Mapping[str, object] | Sequence[str | Filter] | str
"""`{"k": [4, 8]}`, or filters as text: `k=4,8`, `method!=ccr`, `theta=0.6:0.7`, `k>=8`."""

type Names = Sequence[str] | str
"""Names, as a sequence or separated by commas."""

_FILTER_PATTERN = re.compile(r"\s*([\w-]+)\s*(!=|<=|>=|==?|<|>)\s*(.*?)\s*", re.DOTALL)
_WILDCARDS = frozenset("*?[")
_INEQUALITIES = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}

_RELATIVE_TOLERANCE = 1e-14
"""Makes a computed value, such as numpy.arange's 0.5700000000000001, match the stored 0.57."""

# An error for an unknown value lists the known ones, or only the first if there are too many.
_MAX_LISTED_VALUES = 200
_TRUNCATED_LIST_LENGTH = 30


@dataclass(frozen=True)
class Filter:
    """A condition on one axis. Each item of `values` is text: a value, a range or a list."""

    axis: str
    relation: str
    values: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.axis}{self.relation}{','.join(self.values)}"


def parse_filters(where: Where) -> list[Filter]:
    """Parse a `where` argument into filters."""
    if isinstance(where, Mapping):
        return [Filter(axis, "=", _format_values(values)) for axis, values in where.items()]
    texts = [where] if isinstance(where, str) else where
    return [item if isinstance(item, Filter) else _parse_filter(item) for item in texts]


def combine_filters(where: Where, **values_by_axis: object) -> list[Filter]:
    """Combine keywords such as `method`, unless they are None, with the filters in `where`."""
    shortcuts = {axis: values for axis, values in values_by_axis.items() if values is not None}
    return [*parse_filters(shortcuts), *parse_filters(where)]


def list_requested_methods(where: Where, baseline: str | None = None) -> list[str]:
    """List the method names in the `method=` filters of `where`, and in the label `baseline`."""
    names = [baseline, baseline.partition(" ")[0]] if baseline else []
    for axis_filter in parse_filters(where):
        if (axis_filter.axis, axis_filter.relation) == ("method", "="):
            names += [*axis_filter.values, *parse_names(axis_filter.values)]
    return names


def select_results(results: xr.Dataset, where: Where = ()) -> xr.Dataset:
    """Select the results that pass every filter.

    Parameters
    ----------
    results
        A dataset from `load_results`.
    where
        The filters. A filter on a parameter does not apply to the methods that lack it.

    Returns
    -------
    xarray.Dataset
        The segments and configurations that pass and have at least one planned result.
    """
    filters = parse_filters(where)
    segment_axes = get_segment_axes(results)
    known_axes = [*segment_axes, *get_config_axes(results), "oracle"]
    masks = {name: np.ones(results.sizes[name], bool) for name in RESULT_DIMS}
    for axis_filter in filters:
        if axis_filter.axis not in known_axes:
            raise make_unknown_name_error("axis", axis_filter.axis, known_axes)
        dimension = "segment" if axis_filter.axis in segment_axes else "config"
        masks[dimension] &= _evaluate_filter(results, axis_filter)

    is_planned = results["status"].to_numpy() != UNPLANNED
    is_selected = is_planned & np.outer(masks["segment"], masks["config"])
    if not is_selected.any():
        conditions = " and ".join(map(str, filters))
        raise HarnessError(f"no result has {conditions}: remove or widen a filter")
    masks = {"segment": is_selected.any(axis=1), "config": is_selected.any(axis=0)}
    selected = results.isel({name: mask for name, mask in masks.items() if not mask.all()})
    return _select_cuts(selected, filters)


def _parse_filter(text: str) -> Filter:
    match = _FILTER_PATTERN.fullmatch(text)
    if not match or not match[3]:
        raise HarnessError(
            f"cannot parse the filter where={text!r}: write AXIS=VALUES, as in k=4,8"
        )
    axis, relation, values = match.groups()
    return Filter(axis.replace("-", "_"), relation.replace("==", "="), (values,))


def _format_values(values: object) -> tuple[str, ...]:
    if isinstance(values, Iterable) and not isinstance(values, str):
        return tuple(map(format_value, values))
    return (format_value(values),)


def _select_cuts(results: xr.Dataset, filters: Sequence[Filter]) -> xr.Dataset:
    """Select the cuts of the remaining corpora whose duration passes `filters`."""
    corpora = list(set(format_corpus_labels(results)))
    mask = np.isin(format_corpus_labels(results, "cut_"), corpora)
    # Filter on the cuts' own durations: a corpus too short for one has a cut but no segment.
    for axis_filter in filters:
        if axis_filter.axis == "duration":
            cuts = results.assign_coords(duration=results["cut_duration"])
            mask &= _evaluate_filter(cuts, axis_filter, allow_unknown=True)
    return results if mask.all() else results.isel(cut=mask)


def _evaluate_filter(
    results: xr.Dataset, axis_filter: Filter, *, allow_unknown: bool = False
) -> BoolArray:
    """Return the mask of the elements of the filter's coordinate that pass it."""
    axis, relation = axis_filter.axis, axis_filter.relation
    texts = format_coordinate(results, axis)
    # A corpus matches both `name` and `name:condition`.
    representations = [texts, format_corpus_labels(results)] if axis == "dataset" else [texts]
    known_values = [text for text in dict.fromkeys(np.concatenate(representations)) if text]

    matching_values: set[str] = set()
    for item in axis_filter.values:
        # An identifier may contain a comma, so an exact match takes precedence over splitting.
        requested_values = [item] if item in known_values else parse_names(item)
        for requested in requested_values:
            if relation in _INEQUALITIES:
                matches = _match_inequality(axis, relation, requested, known_values)
            else:
                matches = _match_equality(axis, requested, known_values)
                if not matches and not allow_unknown:
                    raise _make_unknown_value_error(axis, requested, known_values)
            matching_values.update(matches)

    mask = np.zeros(len(texts), bool)
    for representation in representations:
        mask |= np.array([text in matching_values for text in representation], bool)
    if relation == "!=":
        return ~mask
    if results[axis].attrs.get("parameter"):
        mask |= texts == ""
    return mask


def _match_inequality(axis: str, relation: str, bound: str, known_values: list[str]) -> list[str]:
    limit = _parse_number(bound)
    if math.isnan(limit):
        raise HarnessError(f"the filter {axis}{relation}{bound} needs a number after {relation}")
    return [text for text in known_values if _INEQUALITIES[relation](_parse_number(text), limit)]


def _match_equality(axis: str, requested: str, known_values: list[str]) -> list[str]:
    if requested in known_values:
        return [requested]
    if not _WILDCARDS.isdisjoint(requested):
        return [text for text in known_values if fnmatchcase(text, requested)]
    if axis in STRING_AXES:
        return []
    value_range = _parse_filter_range(requested)
    if value_range is not None:
        return [text for text in known_values if _parse_number(text) in value_range]
    number = _parse_number(requested)
    if math.isnan(number):
        return [text for text in known_values if text.lower() == requested.lower()]
    return [
        text
        for text in known_values
        if math.isclose(_parse_number(text), number, rel_tol=_RELATIVE_TOLERANCE)
    ]


def _parse_filter_range(text: str) -> ValueRange | None:
    """Parse a range whose bounds may be durations, as in `100s:full`."""
    fields = [field.removesuffix("s") for field in text.split(":")]
    is_unbounded = len(fields) > 1 and _parse_number(fields[1]) == math.inf
    if is_unbounded:
        fields[1] = fields[0]  # parse_range accepts only finite bounds
    value_range = parse_range(":".join(fields))
    if value_range is not None and is_unbounded:
        return replace(value_range, stop=Decimal("inf"))
    return value_range


def _parse_number(text: str) -> float:
    """Parse a number or a duration (`100s`, `full`). Return NaN for any other text."""
    try:
        return math.inf if text == "full" else float(text.removesuffix("s"))
    except ValueError:
        return math.nan


def _make_unknown_value_error(axis: str, value: str, known_values: list[str]) -> HarnessError:
    if len(known_values) > _MAX_LISTED_VALUES:
        known_values = known_values[:_TRUNCATED_LIST_LENGTH]
    return make_unknown_name_error(axis, value, known_values)

"""The axes of a results dataset, their values as text, and the labels of configurations.

An axis is a coordinate along the dimension `segment` (such as `dataset` or `duration`) or along
the dimension `config` (`method`, `sad` and every parameter).
"""

import json
import math
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from harness.common.parameter_values import Value, format_value, parse_value
from harness.scoring.bins import UNSET_ATTRIBUTE
from harness.store.import_choices import CHOICES_COORDINATE, REFERENCE_SPEECH_CHOICE, decode_choices
from harness.store.schema import REFERENCE

type BoolArray = NDArray[np.bool_]
type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]
type StringArray = NDArray[np.object_]

BLOCK_AXES = ("dataset", "condition", "duration")
"""A block is the segments that agree on these axes. Blocks are joined only by pooling corpora."""

DETAIL_AXES = ("group", "recording")
"""The axes on which each value is at most one resampling unit."""


STRING_AXES = frozenset({"dataset", "condition", "group", "recording", "method", "sad", "run"})
"""The axes whose values are identifiers, which are never parsed as numbers."""

_MIN_FACTORIZED_LENGTH = 32  # fewer values are formatted faster than pandas finds duplicates


def get_parameter_names(results: xr.Dataset) -> list[str]:
    """Return the names of the parameters of all methods in `results`."""
    return _find_flagged_coordinates(results, "parameter")


def get_attribute_names(results: xr.Dataset) -> list[str]:
    """Return the names of the recordings' attributes, such as `domain`."""
    return _find_flagged_coordinates(results, "attribute")


def get_segment_axes(results: xr.Dataset) -> list[str]:
    """Return the axes that select segments, from the coarsest to the finest."""
    return [*BLOCK_AXES, *get_attribute_names(results), *DETAIL_AXES]


def get_import_choices(results: xr.Dataset) -> list[dict[str, str]]:
    """Return the choices stated on import for each configuration, each with its effect."""
    if CHOICES_COORDINATE not in results.coords:
        return [{}] * results.sizes["config"]
    return list(map(decode_choices, results[CHOICES_COORDINATE].to_numpy()))


def get_reference_speech_mask(results: xr.Dataset) -> BoolArray:
    """Return which configurations were given the reference's speech, shape (n_configs,)."""
    mask: BoolArray = results["sad"].to_numpy() == REFERENCE
    if "reference_speech" in results.coords:
        mask |= results["reference_speech"].to_numpy() == 1
    return mask


def get_config_axes(results: xr.Dataset) -> list[str]:
    """Return the axes that identify a configuration: `method`, `sad` and the parameters."""
    return ["method", "sad", *get_parameter_names(results)]


def get_parameter_defaults(results: xr.Dataset, parameter: str) -> dict[str, object]:
    """Return the default of `parameter` for each method that has one, by method name."""
    return dict(json.loads(results.variables[parameter].attrs.get("defaults", "{}")))


def get_oracle_mask(results: xr.Dataset) -> BoolArray:
    """Return which configurations make a choice with the reference, shape (n_configs,)."""
    return results.variables["oracle"].to_numpy().astype(bool)


def get_single_speaker_mask(results: xr.Dataset) -> BoolArray:
    """Return which configurations are `single-speaker`, which computes nothing, (n_configs,)."""
    return np.asarray(results["method"].to_numpy() == "single-speaker")


def parse_coordinate_value(axis: str, text: str) -> Value:
    """Parse a formatted value of `axis`. Identifiers stay text even if they look like numbers."""
    return text if axis in STRING_AXES else parse_value(text)


def format_coordinate(results: xr.Dataset, axis: str) -> StringArray:
    """Format each value of a coordinate as a user would type it.

    Parameters
    ----------
    results
        A dataset with the coordinate `axis`.
    axis
        The name of a one-dimensional coordinate.

    Returns
    -------
    ndarray of str
        A new array with the shape of the coordinate. An infinite duration is "full". A parameter
        is empty for a method that lacks it, and "none" where its value is None. An attribute
        that a recording lacks is `UNSET_ATTRIBUTE`.
    """
    variable = results.variables[axis]
    values = variable.to_numpy()
    codes = np.arange(len(values))
    if len(values) >= _MIN_FACTORIZED_LENGTH:
        codes, values = pd.factorize(values, use_na_sentinel=False)
    is_duration = axis.endswith("duration")
    value_texts = [
        "full" if is_duration and value == math.inf else format_value(value) for value in values
    ]
    texts = np.array(value_texts, dtype=object)[codes]
    if variable.attrs.get("attribute"):
        texts[texts == ""] = UNSET_ATTRIBUTE
    if defaults := get_parameter_defaults(results, axis):
        methods = results.variables["method"].to_numpy()
        has_parameter = np.array([method in defaults for method in methods], bool)
        texts[has_parameter & (texts == "")] = "none"
    return texts


def format_axis_value(axis: str, text: str) -> str:
    """Add the unit, if any, to a formatted value of `axis` for display."""
    return f"{text} s" if axis == "duration" and text != "full" else text


def rank_coordinate(results: xr.Dataset, axis: str) -> IndexArray:
    """Rank a coordinate's values from 0: numbers ascending, then text by first occurrence.

    A coordinate's attribute `order`, a JSON list of its values, takes precedence.
    """
    codes, unique_texts = pd.factorize(format_coordinate(results, axis))
    values = [parse_coordinate_value(axis, text) for text in unique_texts]
    if order := json.loads(results.variables[axis].attrs.get("order", "[]")):
        values = [order.index(text) if text in order else text for text in unique_texts]
    sort_keys = [value if isinstance(value, int | float) else math.inf for value in values]
    ranks = np.argsort(np.argsort(sort_keys, kind="stable"))
    return np.asarray(ranks[codes])


def argsort_by_axes(results: xr.Dataset, axes: Sequence[str]) -> IndexArray:
    """Return the display order along the dimension of `axes`, of which the first is outermost."""
    return np.lexsort([rank_coordinate(results, axis) for axis in reversed(axes)])


def factorize_rows(
    columns: Iterable[NDArray[np.generic]], row_count: int
) -> tuple[IndexArray, IndexArray]:
    """Encode the distinct rows of a table as integers, in order of first occurrence.

    Parameters
    ----------
    columns
        The columns of the table, each of shape (row_count,).
    row_count
        The number of rows, which is needed when there are no columns.

    Returns
    -------
    codes : ndarray of shape (row_count,)
        The code of each row.
    first_indices : ndarray of shape (n_codes,)
        The index of the first row with each code.
    """
    codes = np.zeros(row_count, np.intp)
    for column in columns:
        column_codes, unique_values = pd.factorize(column, use_na_sentinel=False)
        codes = pd.factorize(codes * len(unique_values) + column_codes)[0]
    return codes, np.unique(codes, return_index=True)[1]


def factorize_coordinates(
    results: xr.Dataset, dimension: str, axes: Sequence[str]
) -> tuple[IndexArray, IndexArray]:
    """Apply `factorize_rows` to the coordinates `axes`, which lie along `dimension`."""
    columns = (results.variables[axis].to_numpy() for axis in axes)
    return factorize_rows(columns, results.sizes[dimension])


def group_indices(codes: IndexArray) -> list[IndexArray]:
    """Return the indices at which each code occurs, for every code from 0 to the maximum."""
    boundaries = np.cumsum(np.bincount(codes))[:-1]
    return np.split(np.argsort(codes, kind="stable"), boundaries)


def find_distinguishing_axes(results: xr.Dataset) -> dict[str, BoolArray]:
    """Find the axes that the labels of configurations must name.

    A label names a parameter that varies within the method or differs from its default. It names
    `sad` unless all configurations have the same speech source.

    Returns
    -------
    dict of str to ndarray of shape (n_configs,)
        For each axis that some label names, the mask of those configurations.
    """
    methods = format_coordinate(results, "method")
    method_codes, first_configs = factorize_rows([methods], len(methods))
    masks = {}
    for axis in ("sad", *get_parameter_names(results)):
        texts = format_coordinate(results, axis)
        if axis == "sad":
            is_distinguishing = np.full(len(texts), len(set(texts)) > 1)
        else:
            differs_from_first = texts != texts[first_configs][method_codes]
            varies = np.bincount(method_codes, differs_from_first)[method_codes] > 0
            is_distinguishing = varies | _get_non_default_mask(results, axis, methods, texts)
        mask = is_distinguishing & (texts != "")
        if mask.any():
            masks[axis] = mask
    return masks


def format_config_labels(results: xr.Dataset, *, exclude_axes: Collection[str] = ()) -> list[str]:
    """Format a short label for each configuration, such as `gmm-bic k=8` or `aspg (oracle)`.

    Parameters
    ----------
    results
        A dataset with the dimension `config`.
    exclude_axes
        Axes to omit, because a table or a plot shows them elsewhere.

    Returns
    -------
    list of str
        One label for each configuration.
    """
    labels = format_coordinate(results, "method")
    for axis, mask in find_distinguishing_axes(results).items():
        if axis not in exclude_axes:
            labels[mask] += f" {axis}=" + format_coordinate(results, axis)[mask]
    for config, choices in enumerate(get_import_choices(results)):
        labels[config] += "".join(f" {item}" for item in choices if item != REFERENCE_SPEECH_CHOICE)
    return [
        f"{label} (oracle)" if is_oracle and "oracle" not in label else label
        for label, is_oracle in zip(labels, get_oracle_mask(results), strict=True)
    ]


def format_corpus_labels(results: xr.Dataset, prefix: str = "") -> StringArray:
    """Format the corpus of each segment (each cut, with `prefix="cut_"`) as `name[:condition]`."""
    labels = format_coordinate(results, f"{prefix}dataset")
    conditions = format_coordinate(results, f"{prefix}condition")
    has_condition = conditions != ""
    labels[has_condition] += ":" + conditions[has_condition]
    return labels


def _find_flagged_coordinates(results: xr.Dataset, flag: str) -> list[str]:
    # Unlike `coords.items()`, this builds no DataArray, which would copy every coordinate.
    return [str(name) for name in results.coords if results.variables[name].attrs.get(flag)]


def _get_non_default_mask(
    results: xr.Dataset, parameter: str, methods: StringArray, texts: StringArray
) -> BoolArray:
    default_texts = {
        method: format_value(default)
        for method, default in get_parameter_defaults(results, parameter).items()
    }
    differs = [
        parse_coordinate_value(parameter, text)
        != parse_coordinate_value(parameter, default_texts.get(method, ""))
        for method, text in zip(methods, texts, strict=True)
    ]
    return np.array(differs, dtype=bool)

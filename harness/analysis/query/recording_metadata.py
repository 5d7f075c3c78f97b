"""Merging of the recordings' attributes and groups across runs."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from harness.analysis.query.coordinates import (
    IndexArray,
    factorize_rows,
    get_attribute_names,
    get_parameter_names,
)
from harness.common.errors import HarnessError
from harness.scoring.bins import UNSET_ATTRIBUTE
from harness.store.recording_attributes import ATTRIBUTE_PREFIX


def rename_conflicting_attributes(runs: list[xr.Dataset]) -> list[xr.Dataset]:
    """Prefix each attribute that has the name of a parameter in any of `runs`."""
    parameters = {name for run in runs for name in get_parameter_names(run)}
    renamed_runs = []
    for run in runs:
        conflicts = parameters.intersection(get_attribute_names(run))
        renamed_runs.append(run.rename_vars({name: ATTRIBUTE_PREFIX + name for name in conflicts}))
    return renamed_runs


def merge_recording_metadata(
    segments: dict[str, NDArray[Any]], attributes: list[str]
) -> dict[str, NDArray[Any]]:
    """Give each recording the attributes and the group that any run declares for it.

    Parameters
    ----------
    segments
        The segment coordinates of all runs, concatenated.
    attributes
        The names in `segments` that are attributes.

    Returns
    -------
    dict of str to ndarray
        Replacements for `group` and `attributes` in `segments`.

    Raises
    ------
    HarnessError
        If two runs have different values of an attribute for one recording.
    """
    ids = segments["recording"]
    codes, first_segments = factorize_rows(
        [segments["dataset"], segments["condition"], ids], len(ids)
    )
    merged = {}
    for name in ("group", *attributes):
        values = segments[name]
        is_set = values != ids if name == "group" else ~np.isin(values, ["", UNSET_ATTRIBUTE])
        source_segments = first_segments.copy()
        source_segments[codes[is_set]] = np.flatnonzero(is_set)
        merged[name] = values[source_segments[codes]]
        conflicts: IndexArray = np.flatnonzero(is_set & (values != merged[name]))
        if name != "group" and len(conflicts):
            index = conflicts[0]
            raise HarnessError(
                f"{ids[index]} of {segments['dataset'][index]} has {name}={values[index]} in one "
                f"run and {name}={merged[name][index]} in another: repeat the older sweep or "
                "import, which updates its attributes"
            )
    return merged

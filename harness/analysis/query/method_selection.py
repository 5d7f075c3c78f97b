"""Selection of the best method, as an oracle."""

import numpy as np
import xarray as xr

from harness.analysis.query.coordinates import (
    get_parameter_names,
    get_reference_speech_mask,
    group_indices,
)
from harness.analysis.query.parameter_selection import select_family_members, take_family_members
from harness.common.errors import HarnessError
from harness.store.import_choices import CHOICES_COORDINATE
from harness.store.schema import RESULT_DIMS


def add_best_method(results: xr.Dataset, metric: str, scope: str) -> xr.Dataset:
    """Append an oracle that takes the best configuration of any method for each unit of `scope`.

    Configurations that were given the reference's speech regions compete only with each other.

    Parameters
    ----------
    results
        Results of shape (segment, config).
    metric, scope
        As for `select_best_parameters`.

    Returns
    -------
    xarray.Dataset
        `results` with the additional method `best-per-SCOPE`.
    """
    speech_codes = get_reference_speech_mask(results).astype(np.intp)
    families = [family for family in group_indices(speech_codes) if len(family) > 1]
    if not families:
        raise HarnessError(
            "best='method' has nothing to choose from: add a method with the same kind of "
            "speech regions"
        )
    selected_configs, statuses = select_family_members(results, families, metric, scope)
    oracles = take_family_members(results, families, selected_configs)
    oracles["status"] = RESULT_DIMS, statuses

    sads = results["sad"].to_numpy()
    coordinates = {
        "config": results["config"].max().item() + 1 + np.arange(len(families)),
        "method": np.full(len(families), f"best-per-{scope}", object),
        "sad": np.array(["+".join(dict.fromkeys(sads[family])) for family in families], object),
        "oracle": np.ones(len(families), bool),
    }
    for name in {*get_parameter_names(results), CHOICES_COORDINATE} & results.coords.keys():
        is_numeric = results[name].dtype.kind == "f"
        coordinates[str(name)] = np.full(len(families), np.nan if is_numeric else "")
    oracles = oracles.assign_coords(
        {name: ("config", values, results[name].attrs) for name, values in coordinates.items()}
    )
    return xr.concat(
        [results, oracles], "config", data_vars="minimal", coords="minimal", compat="override"
    )

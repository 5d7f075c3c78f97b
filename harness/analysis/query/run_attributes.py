"""The scoring protocol and the provenance that a results dataset carries."""

import json
from dataclasses import replace

import xarray as xr

from harness.scoring.protocol import OVERLAP_ONLY, Protocol

PROTOCOL_COORDINATES = ("protocol", "collar", "overlap", "scorer")

_PROVENANCE_ATTRIBUTES = ("grids", "seed", "versions", "provenance")


def get_protocol(results: xr.Dataset) -> Protocol:
    """Return the scoring protocol of a dataset from `load_results`."""
    protocol = Protocol(
        float(results["collar"]), bool(results["overlap"]), str(results["scorer"].item())
    )
    is_overlap_only = OVERLAP_ONLY in str(results["protocol"].item())
    return replace(protocol, overlap="only") if is_overlap_only else protocol


def get_run_provenance(results: xr.Dataset, default_name: str) -> dict[str, dict[str, str]]:
    """Return the provenance attributes of each run; a single run is `default_name`."""
    if "runs" in results.attrs:
        return dict(json.loads(results.attrs["runs"]))
    attributes = results.attrs.items()
    return {
        default_name: {key: value for key, value in attributes if key in _PROVENANCE_ATTRIBUTES}
    }

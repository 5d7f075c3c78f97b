"""`harness.sweep`: builds a grid and runs it in one call."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from harness.common.limits import DEFAULT_TIME_LIMIT
from harness.common.parameter_values import Values
from harness.experiment.planning.grid import DatasetName
from harness.experiment.planning.grid_builder import MethodSelection, make_grid
from harness.experiment.sweep import Sweep
from harness.registry.detectors import SpeechSource
from harness.scoring.protocol import Protocol
from harness_datasets.index.subsets import SubsetSpec

if TYPE_CHECKING:
    from distributed import Client


def sweep(
    dataset: DatasetName | Iterable[DatasetName] | None = None,
    *,
    subset: SubsetSpec | None = None,
    durations: Values = None,
    method: MethodSelection = None,
    sad: SpeechSource | Iterable[SpeechSource] | None = None,
    k: Values = None,
    g: Values = None,
    theta: Values = None,
    speakers: Values = None,
    parameters: Mapping[str, Values] | None = None,
    seed: int | None = None,
    config: str | Path | None = None,
    protocol: str | Protocol = "forgiving",
    out: str | Path | None = None,
    cluster: str = "local",
    client: "Client | None" = None,  # noqa: UP037 (inspect.signature must work)
    workers: int | None = None,
    worker_paths: Mapping[Path, Path] | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
    progress: bool = True,
) -> xr.Dataset:
    """Evaluate a grid of configurations, computing only the results that the run lacks.

    The keywords correspond to the flags of `harness sweep`; `parameters` is `--set`.

    Parameters
    ----------
    dataset
        One or more corpora, by name, by path or already loaded.
    subset
        The recordings to select from each corpus: a UEM, a file of ids, ids, or "uem".
    durations
        Segment lengths in seconds, or "full". Default: "100,300,500,full".
    method
        One or more methods, each a name, a function or a `Method`, or a dictionary that names
        them. Default: those that have the swept parameters, or else the papers' comparison.
    sad
        One or more speech sources: "reference" (the default), a detector, or a path to RTTM files.
    k, g, theta, speakers
        Shortcuts for the entries of `parameters` with these names.
    parameters
        By parameter name, a value, a list of values, or text such as "4,8" or "3:6".
    seed
        Seed for a random offset of the segments in each region.
    config
        A TOML grid file. The other arguments override its values.
    protocol
        A protocol to score under in addition to the standard ones.
    out
        The run directory. Default: `runs/DATASET`.
    cluster
        The cluster to run on, as for `--cluster`.
    client
        An existing Dask client to use instead of `cluster`.
    workers
        The number of workers. The default depends on the cluster.
    worker_paths
        For a directory on the client, the path of the same directory on the workers.
    time_limit
        Timeout of one task in seconds.
    progress
        Whether to display progress on standard error.

    Returns
    -------
    xarray.Dataset
        The results of the requested grid, as docs/runs.md describes them.
    """
    shortcuts = {"k": k, "g": g, "theta": theta, "speakers": speakers}
    axes = {name: values for name, values in shortcuts.items() if values is not None}
    grid = make_grid(
        dataset,
        subset=subset,
        durations=durations,
        method=method,
        sad=sad,
        parameters=axes | dict(parameters or {}),
        seed=seed,
        config=config,
        time_limit=time_limit,
    )
    return Sweep(grid, out, protocol, worker_paths).run(
        client or cluster, workers=workers, time_limit=time_limit, progress=progress
    )

"""Loading of one or more runs as a single results dataset under one scoring protocol."""

from collections.abc import Callable, Collection, Sequence
from os import PathLike
from pathlib import Path

import xarray as xr

from harness.analysis.query.identity import (
    hide_earlier_versions,
)
from harness.analysis.query.merge_runs import merge_runs
from harness.analysis.query.run_attributes import (
    get_protocol,
)
from harness.common.errors import HarnessError
from harness.scoring.protocol import Protocol, choose_protocol
from harness.store.journal import Journal
from harness.store.run import get_run_directory

type RunSource = str | PathLike[str] | xr.Dataset
"""A run directory, a results file or a results dataset."""

type RunSources = RunSource | Sequence[RunSource]
type RunExtension = Callable[[RunSource, xr.Dataset, Sequence[xr.Dataset]], xr.Dataset]
"""Called with a source, its results, and its results under each stored protocol."""


def load_results(
    sources: RunSources,
    *,
    protocol: str | Protocol | None = None,
    reference: Path | None = None,
    methods: Collection[str] = (),
    extend_run: RunExtension | None = None,
) -> xr.Dataset:
    """Load runs and merge them by corpus, recording and segment.

    Parameters
    ----------
    sources
        One or more run directories or results datasets.
    protocol
        The scoring protocol. By default each run's own is used, and these must be equal.
    reference
        A reference to score the stored hypotheses against, instead of the runs' own.
    methods
        The methods that the user named. An earlier version, `NAME@N`, is loaded only if listed.
    extend_run
        A function that adds variables to each run before merging.

    Returns
    -------
    xarray.Dataset
        Results of shape (segment, config), without the dimension `protocol`. If runs have
        different versions of a method, or different scores for a configuration, the parameter
        `run` distinguishes them.
    """
    source_list = list_sources(sources)
    if not source_list:
        raise HarnessError("runs is empty: pass the directory that a sweep wrote")
    if isinstance(protocol, str):
        protocol = choose_protocol(protocol)
    runs = {}
    for number, source in enumerate(source_list, 1):
        name = f"#{number}" if isinstance(source, xr.Dataset) else str(source)
        results, by_protocol = _open_source(source, protocol, reference)
        if extend_run is not None:
            results = extend_run(source, results, by_protocol)
        runs[name] = hide_earlier_versions(results, methods)
    _validate_protocols(runs)
    merged = merge_runs(runs) if len(runs) > 1 else next(iter(runs.values()))
    if not merged["status"].size:
        raise HarnessError("there are no results yet: run a sweep or import a system first")
    return merged if reference is None else merged.assign_attrs(scored_against=str(reference))


def list_sources(sources: RunSources) -> list[RunSource]:
    """Convert one source or a sequence of sources to a list."""
    return [sources] if isinstance(sources, str | PathLike | xr.Dataset) else list(sources)


def _open_source(
    source: RunSource, protocol: Protocol | None, reference: Path | None
) -> tuple[xr.Dataset, list[xr.Dataset]]:
    """Return the results under `protocol`, and under each protocol that `source` has."""
    if not isinstance(source, xr.Dataset):
        from harness.store.results_file import open_results

        source = open_results(Path(source), protocol=protocol, reference=reference)
    elif reference is not None:
        raise HarnessError(
            f"scoring against reference={reference} needs the hypotheses: "
            "pass the run directory instead of a dataset"
        )
    if "protocol" in source.dims:
        candidates = [source.isel(protocol=index) for index in range(source.sizes["protocol"])]
    else:
        candidates = [source]
    for results in candidates:
        if protocol is None or protocol == get_protocol(results):
            return results, candidates
    raise HarnessError(
        f"the dataset is not scored under {protocol}: pass the run directory with this protocol"
    )


def _validate_protocols(runs: dict[str, xr.Dataset]) -> None:
    protocols = {name: get_protocol(run) for name, run in runs.items()}
    if len(set(protocols.values())) > 1:
        details = ", ".join(f"{name} uses {protocol.name}" for name, protocol in protocols.items())
        raise HarnessError(
            f"the runs have different protocols ({details}): "
            "set protocol (--protocol) to score all of them under one"
        )


def find_run_directories(runs: RunSources) -> list[Path]:
    """Find the sources that have a journal, which stores hypotheses and the causes of failures."""
    sources = [source for source in list_sources(runs) if not isinstance(source, xr.Dataset)]
    directories = dict.fromkeys(map(get_run_directory, sources))
    return [directory for directory in directories if Journal(directory).get_size()]

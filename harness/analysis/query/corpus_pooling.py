"""Pooling of several corpora under one name."""

from itertools import product

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.query.coordinates import (
    IndexArray,
    StringArray,
    factorize_coordinates,
    factorize_rows,
    format_coordinate,
    group_indices,
)
from harness.analysis.query.filters import Names
from harness.analysis.query.identity import list_recording_keys
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import parse_names
from harness.store.schema import UNPLANNED


def pool_corpora(results: xr.Dataset, pools: Names) -> xr.Dataset:
    """Rename the corpora of each pool to one name, such as `rt06+rt07`.

    Parameters
    ----------
    results
        A dataset from `load_results`.
    pools
        One or more pools. Each is "all" or corpus names separated by commas.

    Returns
    -------
    xarray.Dataset
        The results with new `dataset`, `recording` and `group` coordinates. The coordinate
        `source` has each segment's original corpus. Conditions and durations stay separate.
    """
    source_names = format_coordinate(results, "dataset")
    pooled_names = source_names.copy()
    for corpora in _parse_pools(pools, list(dict.fromkeys(source_names))):
        block_codes, _ = factorize_coordinates(results, "segment", ["condition", "duration"])
        for segments in group_indices(block_codes):
            # The name lists only the corpora that have segments in this condition and duration.
            available = set(source_names[segments])
            pooled_segments = segments[np.isin(source_names[segments], corpora)]
            pooled_names[pooled_segments] = "+".join(name for name in corpora if name in available)
    if (pooled_names == source_names).all():
        return results
    _validate_pooled_versions(results, source_names, pooled_names)

    # A recording in two corpora, such as a clean and a noisy version, is resampled as one group.
    recordings = format_coordinate(results, "recording")
    first_segments = _find_first_linked_segments(results, pooled_names)
    groups = format_coordinate(results, "group")[first_segments]
    coordinates = {
        "dataset": pooled_names,
        "source": source_names,
        "recording": _qualify_duplicate_ids(recordings, source_names, pooled_names),
        "group": _qualify_duplicate_ids(groups, source_names[first_segments], pooled_names),
    }
    return results.assign_coords(
        {name: ("segment", values) for name, values in coordinates.items()}
    )


def _validate_pooled_versions(
    results: xr.Dataset, source_names: StringArray, pooled_names: StringArray
) -> None:
    """Reject a pool that a method covers only with different versions for different corpora."""
    if "run" not in results.coords:
        return
    is_planned = results["status"].to_numpy() != UNPLANNED
    methods, runs = format_coordinate(results, "method"), format_coordinate(results, "run")
    for pool, method in product(set(pooled_names), dict.fromkeys(methods[runs != ""])):
        corpora_by_run = {}
        for run in dict.fromkeys(runs[methods == method]):
            is_covered = is_planned[:, (methods == method) & (runs == run)].any(axis=1)
            corpora_by_run[run] = set(source_names[is_covered & (pooled_names == pool)])
        if set().union(*corpora_by_run.values()) not in corpora_by_run.values():
            raise HarnessError(
                f"{method} has different versions in {' and '.join(corpora_by_run)}, which cannot "
                f"be pooled as {pool}: sweep one version on all of these corpora"
            )


def _find_first_linked_segments(results: xr.Dataset, pooled_names: StringArray) -> IndexArray:
    """Find, for each segment, the first of its pool that shared groups and recordings lead to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(pooled_names)
    group_keys = format_coordinate(results, "dataset") + "/" + format_coordinate(results, "group")
    sources, targets = [], []
    for keys in (group_keys, *list_recording_keys(results)):
        codes, first_indices = factorize_rows([pooled_names, keys], count)
        segments = np.flatnonzero(keys != "")
        sources.append(segments)
        targets.append(first_indices[codes[segments]])
    edges = np.concatenate(sources), np.concatenate(targets)
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(count, count))
    codes, first_indices = factorize_rows([connected_components(graph, directed=False)[1]], count)
    return first_indices[codes]


def _parse_pools(pools: Names, known_corpora: list[str]) -> list[list[str]]:
    """Validate `pools` and return the names of the corpora in each."""
    parsed_pools = []
    used_corpora: set[str] = set()
    for pool in [pools] if isinstance(pools, str) else pools:
        is_all = pool == "all" and pool not in known_corpora
        corpora = known_corpora if is_all else parse_names(pool)
        for name in corpora:
            if name not in known_corpora:
                raise make_unknown_name_error("dataset", name, [*known_corpora, "all"])
        if len(corpora) < 2 and pool != "all":
            raise HarnessError(
                f"pool={pool!r} names fewer than two corpora: write --pool A,B or --pool all"
            )
        if used_corpora.intersection(corpora):
            raise HarnessError(
                f"pool={pools!r} puts a corpus of {pool!r} in two pools: make one table for each"
            )
        used_corpora.update(corpora)
        parsed_pools.append(corpora)
    return parsed_pools


def _qualify_duplicate_ids(
    ids: StringArray, source_names: StringArray, pooled_names: StringArray
) -> StringArray:
    """Prefix an ID with its corpus if several corpora of its pool use it."""
    corpus_counts = pd.Series(source_names).groupby([pooled_names, ids]).transform("nunique")
    return np.where(corpus_counts.to_numpy() > 1, source_names + "/" + ids, ids)

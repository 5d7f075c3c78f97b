"""Combination of a run's stored outputs into one more method: `harness.fuse_results`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from harness.common.config_selection import (
    AmbiguousConfigError,
    parse_config_label,
    select_config,
    split_config_labels,
)
from harness.common.errors import HarnessError
from harness.common.hashing import compute_digest
from harness.experiment.planning.provenance import build_provenance
from harness.fusion import dover_lap
from harness.store.edit_methods import validate_method_name
from harness.store.journal import encode_record
from harness.store.records import Config, MethodMetadata, Plan
from harness.store.results_file import finalize_results
from harness.store.run import Run, lock_run
from harness.store.run_index import RunIndex
from harness.store.run_selection import find_equivalent_columns, list_axis_values
from harness.store.schema import DONE, FORMAT_VERSION, FUSION_VERSION_PREFIX, REFERENCE, UNPLANNED
from harness_engines.registry import METHODS

MIXED_SPEECH_SOURCE = "mixed"


def fuse_results(
    run: str | Path, method: str | Sequence[str], *, name: str = "fused"
) -> xr.Dataset:
    """Combine the stored outputs of several methods by DOVER-Lap, and add the result to the run.

    The fusion covers the segments that all members cover, and is recomputed by any sweep or import
    that changes a member. It is an oracle if a member is.

    Parameters
    ----------
    run
        The run directory.
    method
        Two or more members, as a sequence or separated by commas. Each is a method's name,
        followed by `AXIS=VALUE` items if it has several configurations: "gmm-bic k=16".
    name
        The fusion's name in tables. An earlier fusion of other members becomes `NAME@N`.

    Returns
    -------
    xarray.Dataset
        The results of the members and the fusion, as docs/runs.md describes them.
    """
    with lock_run(run) as (snapshot, writer):
        index = snapshot.index
        columns = _select_members(index, method)
        _validate_fusion_name(name, index)
        columns = _select_shared_columns(snapshot, columns)
        plan = _build_plan(name, [index.configs[column] for column in columns], index)
        record = index.compact_plan(plan)
        writer.append(encode_record(record) + encode_record(build_provenance()))
        index = index.extend([record])
        results = finalize_results(index, snapshot.journal, writer)
    (column,) = index.get_plan_indices(plan)[1]
    rows = np.flatnonzero(results["status"].to_numpy()[:, column] != UNPLANNED)
    results = results.drop_dims(["traced", "iteration", "part"], errors="ignore")
    return results.isel(segment=rows, config=[*index.fusion_members[column], column])


def _select_members(index: RunIndex, method: str | Sequence[str]) -> list[int]:
    """Return the column of each member in the run's order, so that ties break the same way."""
    labels = split_config_labels(method, index.methods)
    columns = sorted({_select_member(index, label) for label in labels})
    if len(columns) < 2:
        raise HarnessError(
            f"method={method!r} (--method) must name two or more different methods: "
            f"choose from {', '.join(index.methods)}"
        )
    return columns


def _select_member(index: RunIndex, label: str) -> int:
    criteria = parse_config_label(label, index.methods)
    configs = list_axis_values(index)
    try:
        column = select_config(configs, criteria)
    except AmbiguousConfigError as error:
        first, *others = (configs[column] for column in error.indices)
        axes = [axis for axis in first if any(other[axis] != first[axis] for other in others)]
        example = " ".join([str(first["method"]), *(f"{axis}={first[axis]}" for axis in axes)])
        raise HarnessError(
            f"the member {label!r} has {len(error.indices)} configurations: "
            f"name one, as in {example!r}"
        ) from None
    if index.columns[column].metadata.members:
        raise HarnessError(f"the member {label!r} is a fusion: list its members instead")
    return column


def _select_shared_columns(run: Run, members: list[int]) -> list[int]:
    """Replace each of `members` by its equivalent column on a segment that all have finished.

    A tuned member contributes its oracle results only if no such segment is held out.
    """
    is_done = run.matrix.status == DONE
    equivalents = [np.array(find_equivalent_columns(run.index, member)) for member in members]
    has_result = [is_done[:, columns].any(axis=1) for columns in equivalents]
    shared_rows = np.flatnonzero(np.all(has_result, axis=0))
    if not len(shared_rows):
        names = ", ".join(run.index.configs[member].method for member in members)
        raise HarnessError(
            f"no segment has a result from all of {names} (--method); sweep or import them on the "
            "same corpus and duration"
        )
    oracle_columns = [
        column for column in np.concatenate(equivalents) if run.index.configs[column].oracle
    ]
    oracle_counts = is_done[np.ix_(shared_rows, oracle_columns)].sum(axis=1)
    row = shared_rows[oracle_counts.argmin()]
    return sorted(int(columns[is_done[row, columns].argmax()]) for columns in equivalents)


def _validate_fusion_name(name: str, index: RunIndex) -> None:
    validate_method_name("name", name)
    if name in METHODS or (name in index.methods and not index.methods[name].members):
        raise HarnessError(f"name={name!r} is taken by a method: choose another name (--name)")


def _build_plan(name: str, members: list[Config], index: RunIndex) -> Plan:
    sads = {member.sad for member in members}
    mixed_sad = REFERENCE if REFERENCE in sads else MIXED_SPEECH_SOURCE
    config = Config(
        method=name,
        sad=members[0].sad if len(sads) == 1 else mixed_sad,
        oracle=any(member.oracle for member in members),
    )
    identities = [(item.method, item.sad, item.parameters) for item in members]
    version = f"{FUSION_VERSION_PREFIX}{dover_lap.VERSION}-{compute_digest(identities)}"
    return Plan(
        format_version=FORMAT_VERSION,
        corpora=(),
        durations=(),
        seed=index.plans[-1].seed,
        methods={name: MethodMetadata(version, members=tuple(members))},
        detectors={},
        configs=(config,),
        protocols=(),
        grid={"fuse": name, "method": [member.method for member in members]},
    )

"""Removal and renaming of a run's methods, by appending a record to the journal."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.store.journal import encode_record
from harness.store.method_history import strip_version_number
from harness.store.records import MethodEdit
from harness.store.results_file import finalize_results
from harness.store.run import lock_run
from harness.store.run_index import RunIndex
from harness.store.schema import DONE
from harness_engines.registry import METHODS


def remove_method(run: str | Path, method: str) -> int:
    """Remove a method's results from a run. A later sweep of the method computes them again.

    The journal is append-only, so it does not shrink.

    Parameters
    ----------
    run
        The run directory.
    method
        A method's name, for all of its versions, or `NAME@N` for one earlier version.

    Returns
    -------
    int
        The number of completed results that were removed.
    """

    def validate_removal(index: RunIndex, columns: list[int]) -> None:
        if len(columns) == len(index.configs):
            raise HarnessError(f"method={method!r} is all that {run} holds: delete the directory")
        for fusion, members in index.fusion_members.items():
            if set(members) & set(columns):
                raise HarnessError(
                    f"method={method!r} is a member of the fusion {index.configs[fusion].method}: "
                    "remove that first"
                )

    return _append_edit(run, MethodEdit(method), validate_removal)


def rename_method(run: str | Path, old: str, new: str) -> int:
    """Rename a method in a run. Later sweeps treat the name `old` as a new method.

    Parameters
    ----------
    run
        The run directory.
    old
        A method's name, for all of its versions, or `NAME@N` for one earlier version.
    new
        A name that no method of the run has.

    Returns
    -------
    int
        The number of completed results that were renamed.
    """

    def validate_new_name(index: RunIndex, columns: list[int]) -> None:
        validate_method_name("new", new)
        if new in map(strip_version_number, index.methods):
            raise HarnessError(
                f"{run} already has a method named {new!r}: choose another name, or remove it first"
            )
        column = index.columns[columns[0]]
        if new in METHODS and new not in [*column.former_names, column.config.method]:
            raise HarnessError(f"new={new!r} is the name of a built-in method: choose another")

    return _append_edit(run, MethodEdit(old, new), validate_new_name)


def validate_method_name(parameter_name: str, name: str) -> None:
    """Reject a `name` that a filter could not select or that denotes a version."""
    subject = f"{parameter_name}={name!r}"
    if not name or name != name.strip() or "," in name or not name.isprintable():
        raise HarnessError(f"{subject} must be printable text without commas or surrounding spaces")
    if strip_version_number(name) != name:
        raise HarnessError(f"{subject} has the form of a version, NAME@N: choose another")


def _append_edit(
    run: str | Path, edit: MethodEdit, validate: Callable[[RunIndex, list[int]], None]
) -> int:
    """Append `edit` if `validate` accepts its columns, and count their completed results."""
    with lock_run(run) as (snapshot, writer):
        index = snapshot.index
        columns = index.find_method_columns(edit.method)
        if not columns:
            raise make_unknown_name_error("method", edit.method, index.methods)
        validate(index, columns)
        result_count = int(np.count_nonzero(snapshot.matrix.status[:, columns] == DONE))
        writer.append(encode_record(edit), sync=True)
        finalize_results(index.extend([edit]), snapshot.journal, writer)
    return result_count

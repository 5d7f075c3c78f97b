"""Resolution of a fusion's members among the present columns of a run."""

from collections.abc import Sequence

from harness.store.method_history import Column
from harness.store.records import Config


def find_member_column(
    member: Config, columns: Sequence[Column], superseded: Sequence[bool]
) -> int | None:
    """Find the column that `member` denotes, or return None if there is no single one.

    `NAME` denotes the current version: its configuration with the values of `member` and the
    defaults of any new parameters, or else its only configuration.
    """
    candidates = {}
    for index, (column, is_superseded) in enumerate(zip(columns, superseded, strict=True)):
        config = column.config
        names = [column.versioned_name] + ([] if is_superseded else [config.method])
        is_same_kind = member.sad in (config.sad, column.versioned_sad)
        is_same_kind &= config.oracle == member.oracle
        if member.method in names and is_same_kind and not column.metadata.members:
            candidates[index] = column
    for index, column in candidates.items():
        defaults = column.metadata.defaults
        expected = {
            name: member.parameters.get(name, defaults.get(name))
            for name in column.config.parameters
        }
        if column.config.parameters == expected:
            return index
    return next(iter(candidates)) if len(candidates) == 1 else None

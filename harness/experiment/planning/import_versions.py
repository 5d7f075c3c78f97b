"""Selection of the version under which an imported system's output is stored."""

import copy
from collections.abc import Iterable

from harness.common.hashing import compute_digest
from harness.store.journal import Journal
from harness.store.matrix_checkpoints import read_matrix
from harness.store.records import Failed, MethodMetadata, Outcome, Plan
from harness.store.run_index import RunIndex
from harness.store.schema import DONE, IMPORTED


def get_import_metadata(name: str, stored_index: RunIndex) -> MethodMetadata:
    """Return the current version of the imported system `name`, or the first version."""
    stored = stored_index.methods.get(name)
    is_imported = stored is not None and stored.version.startswith(IMPORTED)
    return stored if stored and is_imported else MethodMetadata(version=IMPORTED)


def contradicts_stored_output(
    outcomes: Iterable[Outcome | Failed], plan: Plan, index: RunIndex, journal: Journal
) -> bool:
    """Return whether the run has other turns for a segment of `plan` under the same version.

    `outcomes` has one item for each row of `plan`, and `index` includes `plan`.
    """
    matrix = read_matrix(index, journal)
    rows, (column,) = index.get_plan_indices(plan)
    for row, outcome in zip(rows, outcomes, strict=True):
        if matrix.status[row, column] == DONE:
            stored = journal.read_result(int(matrix.offsets[row, column]))
            assert isinstance(stored, Outcome)
            if isinstance(outcome, Failed) or stored.hypotheses != outcome.hypotheses:
                return True
    return False


def assign_new_version(plan: Plan, stored_index: RunIndex) -> Plan:
    """Return an import's `plan` with a version that the run does not have yet."""
    version = f"{IMPORTED}-{compute_digest(stored_index.stop_offset)}"
    methods = {
        name: copy.replace(metadata, version=version) for name, metadata in plan.methods.items()
    }
    return copy.replace(plan, methods=methods)

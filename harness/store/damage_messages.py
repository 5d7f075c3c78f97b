"""The warnings and errors that report damage to a journal."""

import warnings

from harness.common.errors import HarnessWarning
from harness.store.journal import Journal
from harness.store.run_index import RunIndex
from harness_datasets.messages import format_count, format_truncated_list


def describe_damage(index: RunIndex) -> str:
    """Describe the damage that may still affect the run's values, or return an empty string."""
    unconfirmed_names = index.find_unconfirmed_names()
    if unconfirmed_names:
        return (
            f"{_list_damaged_lines(index)}, so a change to "
            f"{format_truncated_list(unconfirmed_names)} may be lost: repeat the sweep or import "
            "of each"
        )
    if index.unreported_damage:
        return f"{_list_damaged_lines(index)}: a sweep or import recomputes what they held"
    return ""


def describe_lost_plan(journal: Journal, index: RunIndex) -> str:
    """Describe why a run cannot be read until a sweep or import appends a plan."""
    message = (
        f"{journal.directory}: {_list_damaged_lines(index)}, so its corpora and methods are not "
        "known for certain: repeat the last sweep or import, which reuses the intact results"
    )
    if journal.results_path.exists():
        message += f", or read the last saved scores from {journal.results_path}"
    return message


def warn_about_damage(journal: Journal, index: RunIndex) -> None:
    """Warn if the journal has damaged lines, or is shorter than its results file recorded."""
    if description := describe_damage(index):
        warnings.warn(f"{journal.directory}: {description}", HarnessWarning, stacklevel=3)
    attributes = journal.read_results_attributes()
    lost_bytes = attributes.get("journal_bytes", 0) - journal.get_size()
    if lost_bytes > 0:
        warnings.warn(
            f"{journal.directory}: the journal is truncated by {lost_bytes:,} bytes since "
            "results.nc was written: restore it, or repeat the last sweeps and imports",
            HarnessWarning,
            stacklevel=3,
        )


def _list_damaged_lines(index: RunIndex) -> str:
    offsets = format_truncated_list([str(line.offset) for line in index.damage])
    return f"the journal has {format_count(len(index.damage), 'damaged line')} (at byte {offsets})"

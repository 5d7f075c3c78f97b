"""The progress of a run, and the causes of its failures."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from harness.common.errors import make_unknown_name_error, remove_output
from harness.common.secret_masking import mask_secrets
from harness.common.table_formats import TextTable, escape_control_characters, format_text
from harness.store.provenance import MethodProvenance, summarize_provenance
from harness.store.run import Run
from harness.store.schema import DONE, FAILED, PENDING
from harness_datasets.messages import format_truncated_list

MAX_LISTED_CAUSES = 10


@dataclass(frozen=True)
class Progress:
    """The result counts of one method on one corpus. The fields are those of the JSON output."""

    dataset: str
    method: str
    done: int
    failed: int
    pending: int


@dataclass(frozen=True, repr=False)
class Status:
    """The status of a run. The fields are those of the JSON output.

    Attributes
    ----------
    run
        The run directory.
    running
        Whether a process is writing to the run.
    progress
        Result counts for each corpus and method.
    failures
        For each error message, the method and the segment name of each failed result.
    damaged_offsets
        The byte offset of each damaged line of the journal.
    provenance
        The origin of the results of the requested method; empty if none was requested.
    unfinished_searches
        The name of each search that lacks trials or its winner.
    """

    run: Path
    running: bool
    progress: list[Progress]
    failures: dict[str, list[tuple[str, str]]]
    damaged_offsets: list[int] = field(default_factory=list)
    provenance: list[MethodProvenance] = field(default_factory=list)
    unfinished_searches: list[str] = field(default_factory=list)

    @property
    def state(self) -> str:
        """Whether the run is running, stopped or finished, and how to continue it."""
        if self.running:
            return "running"
        if self.unfinished_searches:
            names = format_truncated_list(self.unfinished_searches)
            return f"stopped in the search for {names}; the same tune command again resumes it"
        if any(row.pending for row in self.progress):
            return "stopped; repeat the sweep to resume it"
        if self.failures:
            return "finished with failures; repeat the sweep to retry them"
        return "finished"

    def __repr__(self) -> str:
        header = [["dataset", "method", "done", "failed", "pending"]]
        rows = [
            [row.dataset, row.method, f"{row.done:,}", f"{row.failed:,}", f"{row.pending:,}"]
            for row in self.progress
        ]
        table = TextTable(f"{self.run}: {self.state}", header, rows, label_column_count=2)
        paragraphs = [format_text(table), self.format_failures()]
        if self.damaged_offsets:
            offsets = format_truncated_list(list(map(str, self.damaged_offsets)))
            paragraphs.append(f"Damaged journal lines were skipped, at byte {offsets}.")
        paragraphs += map(_format_provenance, self.provenance)
        return "\n\n".join(filter(None, paragraphs))

    def format_failures(self, *, program_output: bool = True) -> str:
        """List the most frequent error messages, each with its first method and segment.

        With `program_output`, a message ends with the last lines that the method printed.
        """
        failures = defaultdict[str, list[tuple[str, str]]](list)
        for message, occurrences in self.failures.items():
            failures[message if program_output else remove_output(message)] += occurrences
        by_frequency = sorted(failures.items(), key=lambda item: -len(item[1]))
        lines = []
        for message, occurrences in by_frequency[:MAX_LISTED_CAUSES]:
            method, segment_name = occurrences[0]
            suffix = f" and {len(occurrences) - 1:,} more" if len(occurrences) > 1 else ""
            lines += f"{method} on {segment_name}{suffix} failed: {message}".splitlines()
        omitted_count = len(by_frequency) - MAX_LISTED_CAUSES
        if omitted_count > 0:
            lines.append(f"and {omitted_count:,} more causes: status --format json lists them all")
        return "\n".join(map(escape_control_characters, lines))


def status(run: str | Path, *, method: str | None = None) -> Status:
    """Count the completed, failed and pending results of a run.

    Parameters
    ----------
    run
        The run directory. A sweep may still be writing to it.
    method
        Restricts the status to all versions of the method `NAME`, or to the version `NAME@N`, and
        adds the provenance of their results.

    Returns
    -------
    Status
        The counts and the error messages. Printing it shows a table.
    """
    snapshot = Run(run)
    index = snapshot.index
    row_corpora = np.array([segment.recording.corpus.label for segment in index.segments])
    column_methods = np.array([config.method for config in index.configs])
    methods = list(index.methods)
    provenance = []
    if method is not None:
        methods = list(dict.fromkeys(column_methods[index.find_method_columns(method)].tolist()))
        if not methods:
            raise make_unknown_name_error("method", method, index.methods)
        summaries = summarize_provenance(snapshot.matrix)
        provenance = [summary for summary in summaries if summary.method in methods]
    progress = []
    for label in index.corpora:
        for name in methods:
            codes = snapshot.matrix.status[np.ix_(row_corpora == label, column_methods == name)]
            counts = [int((codes == code).sum()) for code in (DONE, FAILED, PENDING)]
            if any(counts):
                progress.append(Progress(label, name, *counts))
    failures = defaultdict(list)
    for failure in snapshot.failures():
        name = index.configs[failure.config].method
        # No sweep retries an earlier version, so its failures are listed only on request.
        if name not in methods or (index.superseded[failure.config] and name != method):
            continue
        message = mask_secrets(failure.message)  # format 1 stored messages unmasked
        failures[message].append((name, index.segments[failure.segment].name))
    return Status(
        run=snapshot.path,
        running=snapshot.journal.is_being_written(),
        progress=progress,
        failures=dict(failures),
        damaged_offsets=[line.offset for line in index.damage],
        provenance=provenance,
        unfinished_searches=[
            result.search.name
            for result in index.search_history.list_results()
            if len(result.trials) < result.search.trial_count
            or result.search.name not in index.methods
        ],
    )


def _format_provenance(provenance: MethodProvenance) -> str:
    fields = provenance.format_fields().items()
    lines = [provenance.method, *(f"  {label + ':':<11}{text}" for label, text in fields)]
    return "\n".join(map(escape_control_characters, lines))

"""Read access to the hypotheses, references and failures of a run."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np

from harness.common.errors import HarnessError
from harness.common.parameter_values import Value
from harness.store.damage_messages import describe_lost_plan, warn_about_damage
from harness.store.journal import Journal, JournalWriter
from harness.store.matrix_checkpoints import read_matrix
from harness.store.records import Failed
from harness.store.result_matrix import ResultMatrix
from harness.store.run_selection import (
    find_equivalent_columns,
    find_recording_rows,
    select_column,
    select_segment,
)
from harness.store.schema import DONE, FAILED, STATUSES, UNPLANNED
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns


@dataclass(frozen=True)
class Failure:
    """The error message of a failed result, with its `segment` and `config` indices."""

    segment: int
    config: int
    message: str


def get_run_directory(source: str | PathLike[str]) -> Path:
    """Return the directory of `source`, which is a run directory or a results file in one."""
    path = Path(source).expanduser()
    return path.parent if path.is_file() else path


class Run:
    """A snapshot of a run, which may be unfinished.

    Segments and configurations are identified by name, or by their `segment` and `config` indices
    in the dataset that `open_results` returns.

    Parameters
    ----------
    path
        The run directory.
    stop_offset
        The number of journal bytes to read, such as a dataset's `journal_bytes`. Default: all.

    Raises
    ------
    HarnessError
        If `path` is not a run, or if its last plan may be lost to damage.
    """

    def __init__(self, path: str | Path, stop_offset: int | None = None) -> None:
        self.path = Path(path).expanduser()
        self.journal = Journal(self.path)
        self.index = self.journal.read_index(stop_offset)
        if self.index.may_lack_last_plan or (self.index.plans and not self.index.corpora):
            raise HarnessError(describe_lost_plan(self.journal, self.index))
        warn_about_damage(self.journal, self.index)
        if not self.index.plans:
            raise HarnessError(f"{path} is not a run: pass the output directory (--out) of a sweep")

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @cached_property
    def matrix(self) -> ResultMatrix:
        """The results that the journal contained when the run was opened."""
        return read_matrix(self.index, self.journal)

    def failures(self) -> list[Failure]:
        """Return the failed results, ordered by segment and then by configuration."""
        message_by_offset: dict[int, str] = {}
        failures = []
        for row, column in np.argwhere(self.matrix.status == FAILED).tolist():
            offset = int(self.matrix.offsets[row, column])
            if offset not in message_by_offset:
                record = self.journal.read_result(offset)
                assert isinstance(record, Failed)
                message_by_offset[offset] = record.message
            failures.append(Failure(row, column, message_by_offset[offset]))
        return failures

    def locate(
        self,
        segment: int | str,
        config: int | str,
        *,
        parameters: Mapping[str, Value] | None = None,
        dataset: str | None = None,
        duration: float | str | None = None,
        start: float | None = None,
    ) -> tuple[int, int]:
        """Convert names to the `segment` and `config` indices of one result.

        Parameters
        ----------
        segment
            A recording id, or an index.
        config
            A method's name, a label such as "gmm-bic k=16 g=5", or an index.
        parameters
            Values that select among the method's configurations, including `sad`.
        dataset
            The corpus, if several have this recording id.
        duration, start
            The segment of the recording, in seconds. Default: the entire recording.

        Raises
        ------
        HarnessError
            Unless the names identify exactly one segment and one configuration.
        """
        if isinstance(segment, str):
            segment = select_segment(self.index, segment, dataset, duration, start)
        if isinstance(config, str):
            column = select_column(self.index, config, parameters or {})
            columns = find_equivalent_columns(self.index, column)
            config = columns[(self.matrix.status[segment, columns] != UNPLANNED).argmax()]
        return int(segment), int(config)

    def hypothesis(
        self,
        segment: int | str,
        config: int | str,
        *,
        parameters: Mapping[str, Value] | None = None,
        dataset: str | None = None,
        duration: float | str | None = None,
        start: float | None = None,
    ) -> Turns:
        """Read the output of one configuration on one segment.

        Parameters
        ----------
        segment, config, parameters, dataset, duration, start
            Names or indices, as for `locate`.

        Returns
        -------
        Turns
            The turns, in seconds from the start of the recording.

        Raises
        ------
        HarnessError
            If the result is pending, failed or unplanned.
        """
        segment, config = self.locate(
            segment, config, parameters=parameters, dataset=dataset, duration=duration, start=start
        )
        status = self.matrix.status[segment, config]
        if status != DONE:
            method = self.index.configs[config].method
            name = self.index.segments[segment].name
            raise HarnessError(
                f"{method} has no result for {name} (segment={segment}, config={config}): "
                f"it is {STATUSES[status]}"
            )
        return self.matrix.read_hypotheses(segment, [config])[0].to_turns()

    def reference(self, segment: int | str, *, dataset: str | None = None) -> Turns:
        """Return the entire reference of a recording, given its id or a segment's index."""
        if isinstance(segment, str):
            segment = find_recording_rows(self.index, segment, dataset)[0]
        return self.index.segments[segment].recording.reference

    def get_regions(self, segment: int) -> Spans:
        """Return the regions of a segment in seconds, of shape (n_regions, 2)."""
        return self.index.segments[segment].regions


@contextmanager
def lock_run(path: str | Path) -> Iterator[tuple[Run, JournalWriter]]:
    """Lock an existing run, and yield an up-to-date snapshot of it with its only writer."""
    snapshot = Run(path)  # before locking, which would create a missing run
    with snapshot.journal.open_writer() as writer:
        if snapshot.journal.get_size() != snapshot.index.stop_offset:
            snapshot = Run(path)
        yield snapshot, writer

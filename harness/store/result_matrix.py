"""The segment × configuration arrays that are filled from a journal's results."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from harness.common.hashing import compute_digest
from harness.store.journal import Journal
from harness.store.records import Failed, Outcome
from harness.store.run_index import RunIndex, compute_inputs_key
from harness.store.schema import DONE, FAILED, PENDING, UNPLANNED
from harness.store.segment_scorer import FloatArray
from harness.store.stored_turns import StoredTurns
from harness_datasets.spans import sum_durations

type Match = tuple[int, int]  # an index into `Outcome.configs`, and the column that it fills


class ResultMatrix:
    """The status and the record of each cell of a run: one segment and one configuration.

    A record fills a cell only if its keys match `index`, and a later outcome replaces an earlier
    one. The matrix is empty until `read_journal` is called.

    Attributes
    ----------
    status
        Status codes, of shape (n_segments, n_configs).
    offsets
        Journal offset of each cell's record, or -1.
    origins
        For each process that computed results, the offset of one of them and the worker's host.
    origin_codes
        Each completed cell's index into `origins`.
    cpu
        CPU seconds of each cell.
    last_offsets
        By configuration key, the offset of its last record so far, even if that fills no cell.
    read_offset
        The number of journal bytes read so far.
    """

    def __init__(self, index: RunIndex, journal: Journal) -> None:
        self.index = index
        self.journal = journal
        self.read_offset = 0
        shape = len(index.segments), len(index.configs)
        self.status = np.full(shape, UNPLANNED, np.int8)
        for rows, columns in index.iter_requested_indices():
            self.status[np.ix_(rows, columns)] = PENDING
        self.status[:, index.superseded] = UNPLANNED  # no sweep will complete an earlier version
        self.origin_codes = np.zeros(shape, np.int32)
        self.origins: list[tuple[int, str]] = []
        self._code_by_origin: dict[tuple[int, str], int] = {}
        self.offsets = np.full(shape, -1)
        self.cpu = np.full(shape, np.nan)
        self.last_offsets: dict[str, int] = {}

    @property
    def input_keys(self) -> dict[tuple[int, str], str]:
        """By (row, speech source), the key that a record must have in its `inputs` field."""
        return self._inputs[0]

    @property
    def speech_seconds(self) -> dict[str, FloatArray]:
        """By speech source, the seconds of speech in each segment; NaN if not detected yet."""
        return self._inputs[1]

    @cached_property
    def _inputs(self) -> tuple[dict[tuple[int, str], str], dict[str, FloatArray]]:
        index = self.index
        keys = {}
        seconds = {sad: np.full(len(index.segments), np.nan) for sad in index.sads}
        for row, segment in enumerate(index.segments):
            for sad in index.sads:
                speech = index.get_speech(segment, sad)
                if speech is not None:
                    seconds[sad][row] = sum_durations(speech.spans)
                keys[row, sad] = compute_inputs_key(segment, index.get_detector_name(sad), speech)
        return keys, seconds

    @cached_property
    def _row_by_key(self) -> dict[str, int]:
        return {key: row for (row, _), key in self.input_keys.items()}

    def read_journal(self, stop_offset: int) -> None:
        """Apply the records between `read_offset` and the byte `stop_offset`."""
        if stop_offset > self.index.stop_offset:
            records = self.journal.iter_metadata(self.index.stop_offset, stop_offset)
            self.index.add_metadata(records, stop_offset)
        for offset, record in self.journal.iter_results(self.read_offset, stop_offset):
            for key in record.configs:
                self.last_offsets[key] = offset
            row = self._row_by_key.get(record.inputs)
            if row is None:
                continue
            if isinstance(record, Failed):
                self._apply_failure(row, offset, record)
            else:
                self._apply_outcome(row, offset, record, self._match_columns(row, offset, record))
        self.read_offset = stop_offset
        self._update_fusion_statuses()

    def read_hypotheses(self, row: int, columns: Sequence[int]) -> list[StoredTurns]:
        """Read the turns of completed cells from the journal, decoding each record once."""
        offsets = self.offsets[row, columns].tolist()
        hypotheses = {}
        for offset, outcome in self.journal.iter_results_at(sorted(set(offsets))):
            assert isinstance(outcome, Outcome)
            for config_index, column in self.index.find_columns(outcome.configs, offset):
                hypothesis_index = outcome.hypothesis_indices[config_index]
                hypotheses[offset, column] = outcome.hypotheses[hypothesis_index]
        return [hypotheses[key] for key in zip(offsets, columns, strict=True)]

    def compute_members_key(self, row: int, column: int) -> str:
        """Hash what identifies the result of each member of a fusion, other than its name."""
        identities = []
        for member in self.index.fusion_members[column]:
            config = self.index.configs[member]
            oracle_key = self.index.segments[row].oracle_key if config.oracle else ""
            version = self.index.get_member_version(member)
            identities.append((version, self.input_keys[row, config.sad], oracle_key))
        return compute_digest(identities)

    def _update_fusion_statuses(self) -> None:
        """Give each cell of a fusion that has no result the status that its members imply."""
        for column, members in self.index.fusion_members.items():
            if not members:
                continue
            statuses = self.status[:, members]
            is_planned = (statuses != UNPLANNED).all(axis=1)
            has_failed = is_planned & (statuses == FAILED).any(axis=1)
            rows = np.flatnonzero(self.status[:, column] != DONE)
            implied = np.select([has_failed, is_planned], [FAILED, PENDING], UNPLANNED)
            self.status[rows, column] = implied[rows]
            failed_members = np.array(members)[(statuses == FAILED).argmax(axis=1)]
            rows = rows[has_failed[rows]]
            self.offsets[rows, column] = self.offsets[rows, failed_members[rows]]

    def _find_columns(self, row: int, offset: int, record: Outcome | Failed) -> list[Match]:
        """Find the columns that have a key of `record`, and whose detector gives its speech."""
        return [
            (i, column)
            for i, column in self.index.find_columns(record.configs, offset)
            if self.input_keys[row, self.index.configs[column].sad] == record.inputs
        ]

    def _match_columns(self, row: int, offset: int, outcome: Outcome) -> list[Match]:
        """Find the column of each result in `outcome` that is still valid."""
        matches = self._find_columns(row, offset, outcome)
        if outcome.members_key:
            return [
                (i, column)
                for i, column in matches
                if column not in self.index.fusion_members  # an earlier version keeps its results
                or outcome.members_key == self.compute_members_key(row, column)
            ]
        if outcome.oracle_key and outcome.oracle_key != self.index.segments[row].oracle_key:
            return [(i, column) for i, column in matches if not self.index.configs[column].oracle]
        return matches

    def _apply_outcome(self, row: int, offset: int, outcome: Outcome, matches: list[Match]) -> None:
        origin = self.index.find_provenance(offset), outcome.host
        if origin not in self._code_by_origin:
            self._code_by_origin[origin] = len(self.origins)
            self.origins.append((offset, outcome.host))
        for config_index, column in matches:
            cell = row, column
            # A rescored copy of a result has the same CPU time, and keeps the original's origin.
            if self.status[cell] != DONE or (
                outcome.cpu and outcome.cpu[config_index] != self.cpu[cell]
            ):
                self.origin_codes[cell] = self._code_by_origin[origin]
            self.status[cell] = DONE
            self.offsets[cell] = offset
            if outcome.cpu:
                self.cpu[cell] = outcome.cpu[config_index]

    def _apply_failure(self, row: int, offset: int, failure: Failed) -> None:
        for _, column in self._find_columns(row, offset, failure):
            if self.status[row, column] != DONE:
                self.status[row, column] = FAILED
                self.offsets[row, column] = offset

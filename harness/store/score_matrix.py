"""A result matrix with the scores of its cells, and their rescoring."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, partial
from typing import override

import numpy as np

from harness.scoring.metrics import PARTS
from harness.store.journal import Journal
from harness.store.records import Outcome
from harness.store.result_matrix import Match, ResultMatrix
from harness.store.run_index import RunIndex
from harness.store.schema import DONE
from harness.store.segment_scorer import FloatArray, SegmentScorer, unpack_scores
from harness.store.segments import Segment


class ScoreMatrix(ResultMatrix):
    """A `ResultMatrix` that also has the measurements of each cell.

    Attributes
    ----------
    stale
        Whether each cell's stored scores are for another reference or other protocols.
    wall
        Wall-clock seconds of each cell.
    used
        For each setting that a method selected, its value in each cell.
    traces
        By (row, column), metric parts of shape (n_iterations, n_protocols, n_parts).
    """

    def __init__(self, index: RunIndex, journal: Journal) -> None:
        super().__init__(index, journal)
        shape = self.status.shape
        self.stale = np.zeros(shape, bool)
        self.wall = np.full(shape, np.nan)
        self.used: dict[str, FloatArray] = defaultdict(partial(np.full, shape, np.nan))
        self.traces: dict[tuple[int, int], FloatArray] = {}
        self._protocol_names = tuple(protocol.name for protocol in index.protocols)
        self._is_traced = [index.methods[config.method].traced for config in index.configs]

    @cached_property
    def parts(self) -> FloatArray:
        """Metric parts, of shape (n_parts, n_protocols, n_segments, n_configs)."""
        return np.full((len(PARTS), len(self.index.protocols), *self.status.shape), np.nan)

    def rescore_cells(self, segments: list[Segment] | None = None) -> Iterator[Outcome]:
        """Score the stale cells again. The matrix is updated as the iterator is consumed.

        Parameters
        ----------
        segments
            Replacements for `index.segments` with other references. If passed, all completed cells
            are scored against them.

        Yields
        ------
        Outcome
            Each record with its new scores, ready to be appended to the journal.
        """
        mask = self.stale if segments is None else self.status == DONE
        cell_count = int(mask.sum())
        for row in np.flatnonzero(mask.any(axis=1)).tolist():
            segment = (segments or self.index.segments)[row]
            scorer = SegmentScorer.from_segment(segment, self.index.protocols, cell_count)
            for offset in np.unique(self.offsets[row, mask[row]]).tolist():
                yield self._rescore_outcome(row, offset, scorer)

    def _rescore_outcome(self, row: int, offset: int, scorer: SegmentScorer) -> Outcome:
        outcome = self.journal.read_result(offset)
        assert isinstance(outcome, Outcome)
        parts = [scorer.compute_parts(turns) for turns in outcome.hypotheses + outcome.candidates]
        outcome = copy.replace(outcome, scores=scorer.pack_scores(parts))
        # Omit superseded results: appending them again would override their replacements.
        matches = [
            (config_index, column)
            for config_index, column in self._match_columns(row, offset, outcome)
            if self.offsets[row, column] == offset
        ]
        self._apply_scores(row, outcome, matches)
        # A rename may have changed the keys since `offset`.
        index_by_key = {self.index.config_keys[column]: i for i, column in matches}
        outcome = _select_configs(outcome, list(index_by_key.values()))
        return copy.replace(outcome, configs=list(index_by_key))

    @override
    def _apply_outcome(self, row: int, offset: int, outcome: Outcome, matches: list[Match]) -> None:
        super()._apply_outcome(row, offset, outcome, matches)
        for config_index, column in matches:
            cell = row, column
            self.stale[cell] = True
            if outcome.wall:
                self.wall[cell] = outcome.wall[config_index]
            if outcome.used:
                for name, value in outcome.used[config_index].items():
                    self.used[name][cell] = value
        score_key = self.index.segments[row].recording.score_key
        scores = outcome.scores
        if scores.reference == score_key and scores.protocols == self._protocol_names:
            self._apply_scores(row, outcome, matches)

    def _apply_scores(self, row: int, outcome: Outcome, matches: list[Match]) -> None:
        parts = unpack_scores(outcome.scores)
        for config_index, column in matches:
            self.parts[:, :, row, column] = parts[outcome.hypothesis_indices[config_index]].T
            self.stale[row, column] = False
            if self._is_traced[column]:
                self.traces[row, column] = parts[len(outcome.hypotheses) :]


def _select_configs(outcome: Outcome, config_indices: list[int]) -> Outcome:
    """Return a copy of `outcome` with only the configurations at `config_indices`."""

    def select_items[T](items: list[T]) -> list[T]:
        return [items[i] for i in config_indices] if items else []

    return copy.replace(
        outcome,
        configs=select_items(outcome.configs),
        hypothesis_indices=select_items(outcome.hypothesis_indices),
        cpu=select_items(outcome.cpu),
        wall=select_items(outcome.wall),
        used=select_items(outcome.used),
    )

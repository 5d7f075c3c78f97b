"""Fused methods: columns whose hypotheses are derived from those of other columns.

A fusion is planned wherever all of its members are. Each of its results has a key of the members'
results, so it stops matching when a member changes, and the next writer of the run recomputes it.
"""

import math
import time
from collections.abc import Iterator

import numpy as np

from harness.fusion.dover_lap import fuse_turns
from harness.store.records import Outcome
from harness.store.schema import DONE, PENDING
from harness.store.score_matrix import ScoreMatrix
from harness.store.segment_scorer import SegmentScorer
from harness.store.stored_turns import StoredTurns


def iter_fused_outcomes(matrix: ScoreMatrix) -> Iterator[Outcome]:
    """Fuse each pending cell whose members are all done. `matrix` is not updated."""
    index = matrix.index
    for column, members in index.fusion_members.items():
        is_ready = (matrix.status[:, members] == DONE).all(axis=1)
        rows = np.flatnonzero(is_ready & (matrix.status[:, column] == PENDING)).tolist()
        for row in rows:
            hypotheses = [turns.to_turns() for turns in matrix.read_hypotheses(row, members)]
            start_seconds = time.thread_time()
            hypothesis = StoredTurns.from_turns(fuse_turns(hypotheses))
            seconds = time.thread_time() - start_seconds
            # The fused system runs every member, so its time is unknown if one was imported.
            cpu, wall = (
                float(times[row, members].sum()) + seconds for times in (matrix.cpu, matrix.wall)
            )
            scorer = SegmentScorer.from_segment(index.segments[row], index.protocols, len(rows))
            yield Outcome(
                inputs=matrix.input_keys[row, index.configs[column].sad],
                configs=[index.config_keys[column]],
                hypothesis_indices=[0],
                hypotheses=[hypothesis],
                scores=scorer.pack_scores([scorer.compute_parts(hypothesis)]),
                cpu=[] if math.isnan(cpu) else [cpu],
                wall=[] if math.isnan(wall) else [wall],
                members_key=matrix.compute_members_key(row, column),
            )

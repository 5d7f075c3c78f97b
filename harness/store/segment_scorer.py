"""Scoring of one segment's hypotheses, and the stored form of the scores."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harness.scoring.metrics import PARTS
from harness.scoring.protocol import Protocol
from harness.scoring.scorer import Scorer
from harness.store.records import Scores
from harness.store.segments import Segment
from harness.store.stored_turns import StoredTurns
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns

type FloatArray = NDArray[np.float64]

# Up to this number of hypotheses, NumPy finishes before numba would have loaded.
MAX_HYPOTHESES_WITHOUT_JIT = 2000


class SegmentScorer:
    """Scores the hypotheses of one segment.

    Parameters
    ----------
    reference
        The unclipped reference of the recording.
    score_key
        The recording's `RunRecording.score_key`, which is stored with the scores.
    regions
        The regions to score in seconds, of shape (n_regions, 2).
    protocols
        The protocols to score under.
    total_hypothesis_count
        The number of hypotheses over all segments, which decides whether to use compiled kernels.
    """

    def __init__(
        self,
        reference: Turns,
        score_key: str,
        regions: Spans,
        protocols: Sequence[Protocol],
        total_hypothesis_count: int,
    ) -> None:
        compiled = total_hypothesis_count > MAX_HYPOTHESES_WITHOUT_JIT
        self._scorer = Scorer(reference, regions, protocols, compiled=compiled)
        self._score_key = score_key
        self._protocol_names = tuple(protocol.name for protocol in protocols)

    @classmethod
    def from_segment(
        cls, segment: Segment, protocols: Sequence[Protocol], total_hypothesis_count: int
    ) -> Self:
        """Create a scorer for the reference and the regions of `segment`."""
        reference, score_key = segment.recording.reference, segment.recording.score_key
        return cls(reference, score_key, segment.regions, protocols, total_hypothesis_count)

    def compute_parts(self, hypothesis: StoredTurns) -> FloatArray:
        """Return the metric parts of `hypothesis`, of shape (n_protocols, n_parts)."""
        return self._scorer.score(hypothesis.to_turns())

    def pack_scores(self, parts: Sequence[FloatArray]) -> Scores:
        """Encode one result of `compute_parts` for each hypothesis and candidate."""
        return Scores(self._score_key, self._protocol_names, np.array(parts, "<f8").tobytes())


def unpack_scores(scores: Scores) -> FloatArray:
    """Decode the metric parts, of shape (n_hypotheses + n_candidates, n_protocols, n_parts)."""
    return np.frombuffer(scores.parts, "<f8").reshape(-1, len(scores.protocols), len(PARTS))

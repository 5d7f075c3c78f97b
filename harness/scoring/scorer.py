"""The scorer that both sweeps and `harness score` use."""

from collections.abc import Sequence

import numpy as np

from harness.scoring import kernels, time_grid
from harness.scoring.assignment import Floats, Integers
from harness.scoring.compilation import load_kernel
from harness.scoring.metrics import PARTS
from harness.scoring.protocol import Protocol
from harness_datasets.spans import Spans, as_spans, merge_spans
from harness_datasets.turns import Turns, as_turns

VERSION = 1  # Increment when any score changes, so that stored hypotheses are rescored.

_SCORED_SPEAKER_COUNTS = {False: (0, 1), True: (0, np.inf), "only": (2, np.inf)}


class Scorer:
    """Score any number of hypotheses against one reference, inside one UEM.

    Parameters
    ----------
    reference
        The reference turns, not cropped to the UEM: cropping would add collars at its edges.
    uem
        Regions to score, in seconds, shape (n_regions, 2).
    protocols
        The protocols under which each hypothesis is scored.
    compiled
        Whether to compile the kernels. False computes the same values without importing numba,
        which is faster for up to a few thousand hypotheses.
    """

    def __init__(
        self, reference: Turns, uem: Spans, protocols: Sequence[Protocol], *, compiled: bool = True
    ) -> None:
        reference, uem = as_turns(reference), as_spans(uem)
        self._reference_labels = reference.labels
        self._compute_parts = load_kernel(kernels.compute_parts, compiled)
        self._reference_index = load_kernel(kernels.index_reference, compiled)(
            *copy_turn_arrays(reference),
            _convert_spans(uem),
            _convert_spans(reference.excluded),
            _convert_spans(reference.unscored),
            np.array(
                [(item.collar, *_SCORED_SPEAKER_COUNTS[item.overlap]) for item in protocols],
                np.float64,
            ),
        )
        self._pyannote_scorers = {}
        for protocol_index, protocol in enumerate(protocols):
            if protocol.scorer == "pyannote":
                from harness.scoring.pyannote_backend import PyannoteScorer

                self._pyannote_scorers[protocol_index] = PyannoteScorer(reference, uem, protocol)

    def score(self, hypothesis: Turns) -> Floats:
        """Compute the additive parts of every metric.

        Parameters
        ----------
        hypothesis
            The turns to score, on the same time axis as the reference.

        Returns
        -------
        ndarray of shape (n_protocols, len(PARTS))
            One row per protocol. `PARTS` names the columns and gives their units.
        """
        hypothesis = as_turns(hypothesis)
        parts, _ = self._run_kernel(hypothesis)
        for protocol_index, scorer in self._pyannote_scorers.items():
            pyannote_parts = scorer.compute_parts(hypothesis)
            for part_index, name in enumerate(PARTS):
                if name in pyannote_parts:
                    parts[protocol_index, part_index] = pyannote_parts[name]
        return parts

    def map_speakers(self, hypothesis: Turns) -> dict[str, str]:
        """Return the reference label of each mapped hypothesis label, under the first protocol."""
        hypothesis = as_turns(hypothesis)
        if 0 in self._pyannote_scorers:
            return self._pyannote_scorers[0].map_speakers(hypothesis)
        _, speakers = self._run_kernel(hypothesis)
        return {
            label: self._reference_labels[speaker]
            for label, speaker in zip(hypothesis.labels, speakers.tolist(), strict=True)
            if speaker >= 0
        }

    def find_speaker_indices(self, hypothesis: Turns) -> Integers:
        """Return the mapping of `map_speakers` as a speaker index, or -1, for each label."""
        if 0 not in self._pyannote_scorers:
            return self._run_kernel(hypothesis)[1]
        mapping = self.map_speakers(hypothesis)
        indices = [
            self._reference_labels.index(mapping[label]) if label in mapping else -1
            for label in hypothesis.labels
        ]
        return np.array(indices, np.int64)

    def get_scored_regions(self) -> Spans:
        """Return the regions that the first protocol scores, in seconds, shape (n_regions, 2)."""
        edges, _, masks, *_ = self._reference_index
        intervals = np.column_stack([edges[:-1], edges[1:]])
        is_scored = masks[1, :-1] > 0
        return merge_spans(intervals[is_scored] / time_grid.TICKS_PER_SECOND)

    def _run_kernel(self, hypothesis: Turns) -> tuple[Floats, Integers]:
        return self._compute_parts(*self._reference_index, *copy_turn_arrays(hypothesis))


def _convert_spans(spans: Spans) -> Spans:
    """Copy `spans` to the one dtype and memory layout for which the kernels are compiled."""
    return np.array(spans, np.float64, order="C")


def copy_turn_arrays(turns: Turns) -> tuple[Spans, Integers, int]:
    """Return the spans, the speakers and the label count of `turns`, as arguments of a kernel."""
    return _convert_spans(turns.spans), np.array(turns.speakers, np.int64), len(turns.labels)

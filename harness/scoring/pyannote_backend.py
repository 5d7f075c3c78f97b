"""Scoring through pyannote.metrics, for comparison with results that were published with it."""

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import (
    DiarizationCoverage,
    DiarizationErrorRate,
    DiarizationPurity,
    JaccardErrorRate,
)

from harness.scoring.protocol import Protocol
from harness_datasets.spans import Spans, merge_spans
from harness_datasets.turns import Turns


class PyannoteScorer:
    """Score hypotheses with pyannote.metrics, for one reference, UEM and protocol."""

    def __init__(self, reference: Turns, uem: Spans, protocol: Protocol) -> None:
        regions = merge_spans(uem)
        # Turns outside this window cannot affect the score, even through their collars.
        self._window_start = regions.min(initial=np.inf) - protocol.collar
        self._window_end = regions.max(initial=-np.inf) + protocol.collar
        self._uem = Timeline([Segment(start, end) for start, end in regions.tolist()])
        self._reference = self._build_annotation(reference)
        self._scored_uem = self._uem
        if protocol.overlap == "only":
            self._scored_uem = self._reference.get_overlap().crop(self._uem)
        # pyannote's collar is the total width.
        options = {"collar": 2 * protocol.collar, "skip_overlap": not protocol.overlap}
        self._der = DiarizationErrorRate(**options)
        self._jer = JaccardErrorRate(**options)

    def compute_parts(self, hypothesis: Turns) -> dict[str, float]:
        """Compute the parts that pyannote.metrics provides, keyed as in `PARTS`."""
        annotations = self._reference, self._build_annotation(hypothesis)
        der = self._der.compute_components(*annotations, uem=self._scored_uem)
        jer = self._jer.compute_components(*annotations, uem=self._scored_uem)
        # Purity and coverage ignore the UEM, and would score a segment against the full recording.
        cropped = [annotation.crop(self._uem) for annotation in annotations]
        purity = DiarizationPurity().compute_components(*cropped)
        coverage = DiarizationCoverage().compute_components(*cropped)
        return {
            "scored": der["total"],
            "miss": der["missed detection"],
            "false_alarm": der["false alarm"],
            "confusion": der["confusion"],
            "jaccard_error": jer["speaker error"],
            "reference_speakers": jer["speaker count"],
            "pure": purity["correct"],
            "hypothesis_time": purity["total"],
            "covered": coverage["correct"],
            "reference_time": coverage["total"],
        }

    def map_speakers(self, hypothesis: Turns) -> dict[str, str]:
        """Map hypothesis labels to reference labels, after removing collars and skipped overlap."""
        scored_annotations = self._der.uemify(
            self._reference,
            self._build_annotation(hypothesis),
            uem=self._scored_uem,
            collar=self._der.collar,
            skip_overlap=self._der.skip_overlap,
        )
        return dict(self._der.optimal_mapping(*scored_annotations))

    def _build_annotation(self, turns: Turns) -> Annotation:
        starts, ends = turns.spans[:, 0], turns.spans[:, 1]
        in_window = (ends >= self._window_start) & (starts <= self._window_end)
        selected_turns = Turns(turns.spans[in_window], turns.speakers[in_window], turns.labels)
        return selected_turns.to_annotation()

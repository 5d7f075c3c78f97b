"""Speech detection in one recording, by a built-in detector or by the user's."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from harness.common.gpus import require_gpus
from harness.common.parameter_values import Value
from harness.experiment.tasks.speech_sources import load_detector
from harness.registry.system import System, Target, load_detector_method
from harness.registry.tracking import Tracking
from harness.store.segments import KEY_TIME_DECIMALS
from harness.store.stored_turns import StoredTurns
from harness_datasets.spans import Spans, as_spans, intersect_spans, merge_spans
from harness_engines.excerpt import Excerpt
from harness_engines.source import Source
from harness_engines.speech import Speech


class UserDetector(NamedTuple):
    """A user's detector in the form that a worker can load and run."""

    name: str
    target: Target
    parameters: dict[str, Value]
    tracking: Tracking
    gpu_count: int

    @classmethod
    def from_system(cls, system: System, tracking: Tracking) -> Self:
        """Use the parameter values that the detector's definition sets."""
        return cls(system.name, system.target, system.default_values, tracking, system.gpu_count)


def detect_speech(detector: str | UserDetector, source: Source, regions: Spans) -> Speech:
    """Run a detector.

    Parameters
    ----------
    detector
        The name of a built-in detector, or the user's.
    source
        The recording.
    regions
        The regions to search in seconds, of shape (n_regions, 2).
    """
    if isinstance(detector, str):
        return load_detector(detector).detect(source, regions)
    require_gpus(detector.gpu_count)
    method = load_detector_method(detector.target)
    excerpt = Excerpt(source, float(regions[0, 0]), float(regions[-1, 1]), regions)
    hypothesis = method.run(excerpt, method.parameters(**detector.parameters))
    turns = StoredTurns.from_hypothesis(hypothesis).to_turns()
    spans = turns.spans.round(KEY_TIME_DECIMALS)
    speaker_spans = [
        merge_spans(spans[turns.speakers == speaker]) for speaker in np.unique(turns.speakers)
    ]
    overlaps = itertools.starmap(intersect_spans, itertools.combinations(speaker_spans, 2))
    overlap = merge_spans(np.concatenate([as_spans(), *overlaps]))
    return Speech(intersect_spans(regions, merge_spans(spans)), intersect_spans(regions, overlap))

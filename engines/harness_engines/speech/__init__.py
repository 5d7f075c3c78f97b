"""Speech detection: a separate stage that runs on each recording before it is segmented."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from harness_engines.arrays import Spans
from harness_engines.source import Source


@dataclass(frozen=True, eq=False)
class Speech:
    """The result of speech detection. The field names are hashed into result keys.

    Attributes
    ----------
    spans : ndarray of shape (n_spans, 2)
        Sorted, disjoint start and end times, in seconds, of speech by at least one speaker.
    overlap : ndarray of shape (n_overlaps, 2)
        The same for at least two speakers. Empty if the detector does not detect overlap.
    """

    spans: Spans
    overlap: Spans = field(default_factory=lambda: np.empty((0, 2)))


@dataclass(frozen=True)
class Detector:
    """A speech detector.

    Attributes
    ----------
    detect : callable
        `detect(source, regions)` returns the `Speech` inside `regions`, an array of shape
        (n_regions, 2) in seconds.
    version : callable
        Returns a string that identifies everything else on which the result depends. It is called
        before any work starts, so it should raise `EngineError` if a dependency is missing.
    """

    detect: Callable[[Source, Spans], Speech]
    version: Callable[[], str]

"""Conversion of what a user's code returns to a `Hypothesis`."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from harness.common.errors import HarnessError
from harness.registry.adapters.base import convert_turns_to_hypothesis
from harness_datasets.turns import Turns
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method, NoParameters
from harness_engines.speech import Detector, Speech


def convert_method_result(result: Any) -> Hypothesis:
    """Convert a `Hypothesis`, a `pyannote.core.Annotation` or (start, end, speaker) triples."""
    if isinstance(result, Hypothesis):
        spans = np.asarray(result.spans, np.float64).reshape(-1, 2)
        return Hypothesis(spans, np.asarray(result.speakers), result.used)
    result = _expand_result(result)
    try:
        turns = Turns.of((float(start), float(end), str(label)) for start, end, label in result)
    except TypeError, ValueError:
        raise HarnessError(
            f"the method returned {result!r:.80}, not (start, end, speaker) triples, an Annotation "
            "or a Hypothesis"
        ) from None
    return convert_turns_to_hypothesis(turns)


def convert_detector_result(result: Any) -> Hypothesis:
    """Convert `Speech`, (start, end) pairs such as a `Timeline`, or a method's result.

    Overlapped speech becomes a second speaker.
    """
    if isinstance(result, Hypothesis):
        return convert_method_result(result)
    if isinstance(result, Speech):
        speakers = np.repeat([0, 1], [len(result.spans), len(result.overlap)])
        spans = np.concatenate(
            [np.reshape(item, (-1, 2)) for item in (result.spans, result.overlap)]
        )
        return convert_method_result(Hypothesis(spans, speakers))
    result = _expand_result(result)
    try:
        rows = [tuple(row) for row in result]
        return convert_method_result([(*row, "") if len(row) == 2 else row for row in rows])
    except TypeError, ValueError:
        raise HarnessError(
            f"the detector returned {result!r:.80}, not (start, end) pairs, a Timeline or Speech"
        ) from None


@dataclass(frozen=True)
class ConvertedFinish:
    """The `finish` of a user's `Method`, which may return whatever a function may."""

    finish: Callable[[Any, Any], Any]

    def __call__(self, state: object, parameters: object) -> Hypothesis:
        return convert_method_result(self.finish(state, parameters))


def wrap_detector(detector: Detector) -> Method[Any, Any]:
    """Present a `Detector` as a `Method` whose excerpt's speech is the regions to search."""
    return Method("", NoParameters, partial(_run_detector, detector), version=detector.version)


def _run_detector(detector: Detector, excerpt: Excerpt, parameters: object) -> Hypothesis:
    return convert_detector_result(detector.detect(excerpt.source, excerpt.speech))


def _expand_result(result: Any) -> Any:
    if hasattr(result, "itertracks"):  # an Annotation
        return Turns.of(result)
    # An error inside a generator must not look like a bad result.
    return list(result) if inspect.isgenerator(result) else result

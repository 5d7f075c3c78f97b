"""The output of a diarization method."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from harness_engines.arrays import Labels, Spans


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """Speaker turns, which may overlap.

    Attributes
    ----------
    spans : ndarray of shape (n_turns, 2)
        Start and end of each turn in seconds.
    speakers : ndarray of shape (n_turns,)
        Speaker label of each turn, an integer from 0.
    used : mapping of str to float
        Parameter values that the method selected, such as k and g. Each becomes a variable
        `used_<name>` of the results.
    """

    spans: Spans
    speakers: Labels
    used: Mapping[str, float] = field(default_factory=dict)

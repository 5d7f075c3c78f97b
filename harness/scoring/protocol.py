"""Scoring protocols: the collar, the treatment of overlap and the scorer implementation."""

import math
from dataclasses import dataclass
from typing import Literal

from harness.common.errors import HarnessError, make_unknown_name_error

SCORERS = ("nist", "pyannote")
OVERLAP_ONLY = "overlap-only"

_OVERLAP_SUFFIXES = {False: "no-overlap", True: "overlap", "only": OVERLAP_ONLY}
_OVERLAP_DESCRIPTIONS = {
    False: "overlap not scored",
    True: "overlap scored",
    "only": "only overlap scored",
}


@dataclass(frozen=True)
class Protocol:
    """The rules under which a hypothesis is scored. The field names are stored in runs.

    Attributes
    ----------
    collar
        Seconds that are not scored on each side of a reference boundary.
    overlap
        Whether overlapped speech is scored, or "only" to score nothing else.
    scorer
        The implementation: "nist" (md-eval's arithmetic) or "pyannote" (pyannote.metrics).
    """

    collar: float = 0.25
    overlap: bool | Literal["only"] = False
    scorer: str = "nist"

    def __post_init__(self) -> None:
        if not 0 <= self.collar < math.inf:
            raise HarnessError(f"collar must be 0 or more seconds and finite, got {self.collar}")
        if self.scorer not in SCORERS:
            raise make_unknown_name_error("scorer", self.scorer, SCORERS)

    @property
    def name(self) -> str:
        """The label in a run, such as `forgiving`, `fair-pyannote` or `collar0.5-overlap`."""
        nist_protocol = Protocol(self.collar, self.overlap)
        preset_names = (name for name, preset in PRESETS.items() if preset == nist_protocol)
        overlap_suffix = _OVERLAP_SUFFIXES[self.overlap]
        name = next(preset_names, f"collar{self.collar:g}-{overlap_suffix}")
        return name if self == nist_protocol else f"{name}-{self.scorer}"

    def __str__(self) -> str:
        collar = f"collar {self.collar:g} s" if self.collar else "no collar"
        overlap = _OVERLAP_DESCRIPTIONS[self.overlap]
        return f"{self.name} ({collar}, {overlap})"


PROTOCOLS = {
    "forgiving": Protocol(0.25, overlap=False),
    "fair": Protocol(0.25, overlap=True),
    "full": Protocol(0.0, overlap=True),
}
"""The protocols under which every run is scored."""

PRESETS = {**PROTOCOLS, OVERLAP_ONLY: Protocol(0.0, overlap="only")}


def resolve_protocol(
    protocol: str | Protocol | None,
    collar: float | None,
    skip_overlap: bool | None,
    scorer: str | None,
) -> Protocol | None:
    """Combine the scoring keywords of a public function. Return None if all of them are None."""
    if (protocol, collar, skip_overlap, scorer) == (None, None, None, None):
        return None
    overlap = None if skip_overlap is None else not skip_overlap
    return choose_protocol(protocol or "forgiving", collar=collar, overlap=overlap, scorer=scorer)


def choose_protocol(
    name: str | Protocol = "forgiving",
    *,
    collar: float | None = None,
    overlap: bool | None = None,
    scorer: str | None = None,
) -> Protocol:
    """Look up a preset protocol and override its fields.

    Parameters
    ----------
    name
        A key of `PRESETS`, or a protocol.
    collar
        Seconds on each side of a reference boundary. None uses the preset's value.
    overlap
        Whether overlapped speech is scored. None uses the preset's value.
    scorer
        One of `SCORERS`. None uses the preset's value.

    Returns
    -------
    Protocol
        The preset with the overrides applied.
    """
    if isinstance(name, str) and name not in PRESETS:
        raise make_unknown_name_error("protocol", name, PRESETS)
    preset = PRESETS[name] if isinstance(name, str) else name
    return Protocol(
        preset.collar if collar is None else collar,
        preset.overlap if overlap is None else overlap,
        scorer or preset.scorer,
    )

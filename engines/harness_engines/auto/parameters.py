"""The parameters that bound the number of speakers, which `auto` and `neural` share."""

from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from harness_engines.errors import EngineError

MAX_SPEAKERS = 200
_SpeakerCount = Annotated[int, Meta(ge=1, le=MAX_SPEAKERS)]


@dataclass(frozen=True, kw_only=True)
class SpeakerCount:
    """What is known about the number of speakers."""

    speakers: Annotated[
        _SpeakerCount | None, Meta(description="The number of speakers, if it is known")
    ] = None
    min_speakers: Annotated[
        _SpeakerCount | None, Meta(description="A lower bound on the number of speakers")
    ] = None
    max_speakers: Annotated[
        _SpeakerCount | None, Meta(description="An upper bound on the number of speakers")
    ] = None

    def __post_init__(self) -> None:
        names = ("min_speakers", "speakers", "max_speakers")
        values = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        if list(values.values()) != sorted(values.values()):
            settings = ", ".join(f"{name}={value}" for name, value in values.items())
            raise EngineError(f"expected min_speakers <= speakers <= max_speakers, got {settings}")

    @property
    def allowed_counts(self) -> range:
        """The speaker counts that the parameters allow."""
        min_count = self.speakers or self.min_speakers or 1
        max_count = self.speakers or self.max_speakers or MAX_SPEAKERS
        return range(min_count, max_count + 1)

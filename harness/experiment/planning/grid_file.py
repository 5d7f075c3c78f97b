"""The schema of a grid file, which describes a sweep in TOML."""

from typing import Annotated, Any

import msgspec

from harness.registry.toml_definitions import MethodDefinition

SHORTCUT_PARAMETERS = ("k", "g", "theta", "speakers")
"""The method parameters that may also be set outside the `[parameters]` table."""

_GRID_KEYS = ("dataset", "subset", "durations", "method", "sad")

type NonEmptyString = Annotated[str, msgspec.Meta(min_length=1)]


class GridFile(msgspec.Struct):
    """The content of a grid file. Each field is a TOML key."""

    dataset: NonEmptyString | list[NonEmptyString] = []
    subset: NonEmptyString | list[NonEmptyString] | None = None
    durations: Any = None
    method: str | list[str] = []
    sad: str | list[str] = []
    k: Any = None
    g: Any = None
    theta: Any = None
    speakers: Any = None
    seed: int | None = None
    parameters: dict[str, Any] = {}
    methods: dict[str, MethodDefinition] = {}
    detectors: dict[str, MethodDefinition] = {}

    def __post_init__(self) -> None:
        for name in self.parameters:
            if name in _GRID_KEYS:
                raise ValueError(f"{name} belongs above [parameters]")
            if name in SHORTCUT_PARAMETERS and getattr(self, name) is not None:
                raise ValueError(f"{name} is set above [parameters] and in it: keep one")

    def get_shortcut_values(self) -> dict[str, Any]:
        """Return the method parameters that are set outside the `[parameters]` table."""
        values = {name: getattr(self, name) for name in SHORTCUT_PARAMETERS}
        return {name: value for name, value in values.items() if value is not None}

"""The grid of a sweep: its axes, and the validated configurations that they span."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import (
    Value,
    Values,
    expand_axis_values,
    parse_value_candidates,
)
from harness.registry.parameter_schema import build_parameters
from harness.registry.resolver import resolve_system
from harness.registry.system import System
from harness.store.records import Config
from harness.store.schema import OWN, REFERENCE
from harness_datasets.dataset import Dataset
from harness_datasets.index.subsets import SubsetSpec
from harness_engines.registry import METHODS

PAPER_DURATIONS = "100,300,500,full"
PAPER_METHODS = (
    "single-speaker",
    "baseline",
    "aspg",
    "ccr",
    "cspg",
    "binary-key",
    "binary-key-ilp",
    "auto",
)
MIN_DURATION_SECONDS = 1.0
MAX_CONFIGS = 100_000


type DatasetName = str | Path | Dataset


@dataclass(frozen=True)
class Grid:
    """The product of datasets, durations, speech sources and methods. `make_grid` creates one.

    Attributes
    ----------
    datasets
        The corpora, by name, by path or already loaded.
    durations
        Segment lengths in seconds; None is the full recording.
    sads
        The speech sources.
    systems
        The methods.
    axes
        The values of each swept parameter. An axis multiplies only the methods that have it.
    seed
        Seed for the offsets of the segments, or None for no offset.
    detectors
        Those of `sads` that are the user's detectors.
    subset
        The recordings to select from each dataset, or None for all.
    """

    datasets: Sequence[DatasetName]
    durations: Sequence[float | None]
    sads: Sequence[str]
    systems: Sequence[System]
    axes: Mapping[str, list[Value]]
    seed: int | None = None
    detectors: Mapping[str, System] = field(default_factory=dict)
    subset: SubsetSpec | None = None

    def __post_init__(self) -> None:
        parameter_names = {name: None for system in self.systems for name in system.parameters}
        for axis in self.axes:
            if axis not in parameter_names:
                raise _make_unknown_axis_error(axis, self.systems, parameter_names)
        config_count = self.count_configs()
        if config_count > MAX_CONFIGS:
            raise HarnessError(
                f"the grid has {config_count:,} configurations, and the limit is {MAX_CONFIGS:,}"
            )

    def list_systems(self) -> list[System]:
        """Return the methods, followed by the user's detectors."""
        return [*self.systems, *self.detectors.values()]

    def list_sads(self, system: System) -> Sequence[str]:
        """Return the speech sources of one method: only `OWN` if it detects speech itself."""
        return [OWN] if system.detects_speech else self.sads

    def count_configs(self) -> int:
        """Count the configurations without creating them."""
        return sum(
            len(self.list_sads(system)) * math.prod(map(len, self._resolve_axes(system).values()))
            for system in self.systems
        )

    def iter_configs(self) -> Iterator[Config]:
        """Yield each configuration. Raises `HarnessError` if its method rejects it."""
        for system in self.systems:
            axes = self._resolve_axes(system)
            for combination in itertools.product(*axes.values()):
                parameters = dict(zip(axes, combination, strict=True))
                validate_parameters(system, parameters)
                is_oracle = bool(system.method.oracle) or parameters.get("speakers") == REFERENCE
                for sad in self.list_sads(system):
                    yield Config(system.name, sad, parameters, is_oracle)

    def _resolve_axes(self, system: System) -> dict[str, list[Value]]:
        """Return each parameter's values: its axis, else its presets, else its default."""
        axes = {}
        for name, parameter in system.parameters.items():
            values: list[Value] = []
            for value in self.axes.get(name) or system.presets.get(name) or [parameter.default]:
                if name == "speakers" and value == REFERENCE:
                    values.append(REFERENCE)
                    continue
                try:
                    values.append(parameter.convert_value(value))
                except HarnessError as error:
                    raise HarnessError(f"{system.name}: {error}") from None
            axes[name] = list(dict.fromkeys(values))
        return axes


def parse_durations(values: Values) -> list[float | None]:
    """Parse values such as "100,300s,full" into distinct seconds, with None for `full`."""
    durations: list[float | None] = []
    for value in expand_axis_values("durations", values):
        without_unit = value.strip().removesuffix("s") if isinstance(value, str) else value
        parsed = parse_value_candidates(without_unit)[0]
        if str(parsed).lower() in ("full", "whole", "inf"):
            durations.append(None)
        elif isinstance(parsed, int | float) and MIN_DURATION_SECONDS <= parsed < math.inf:
            durations.append(float(parsed))
        else:
            raise HarnessError(
                f"durations must be {MIN_DURATION_SECONDS:g} or more seconds, or full, "
                f"not {value!r}"
            )
    return list(dict.fromkeys(durations))


def ensure_list(value: Any) -> list[Any]:
    """Convert None, a single item or an iterable to a list. A string is a single item."""
    if isinstance(value, str) or not isinstance(value, Iterable | None):
        return [value]
    return list(value or ())


def validate_parameters(system: System, parameters: dict[str, Value]) -> None:
    """Run the checks of the method's parameter class on one combination of values."""
    try:
        build_parameters(system.method.parameters, parameters, speaker_count=1)
    except (ValueError, AssertionError) as error:
        cause = str(error) or f"an assertion rejects {parameters}"
        raise HarnessError(f"{system.name}: {cause}") from None


def _make_unknown_axis_error(
    axis: str, systems: Sequence[System], parameter_names: Iterable[str]
) -> HarnessError:
    selected_names = ", ".join(system.name for system in systems)
    methods_with_axis = [name for name in METHODS if axis in resolve_system(name).parameters]
    if methods_with_axis:
        return HarnessError(
            f"no chosen method ({selected_names}) has the parameter {axis!r}: "
            f"add --method {methods_with_axis[0]}, or omit the parameter"
        )
    if not parameter_names:
        return HarnessError(f"{selected_names} has no parameters, so {axis!r} cannot be set")
    return make_unknown_name_error("parameter", axis, parameter_names)

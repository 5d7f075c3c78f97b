"""Users' speech detectors, which are defined like methods and run on a whole recording."""

import copy
import itertools
from collections.abc import Callable, Iterator
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from harness.common.errors import HarnessError
from harness.common.parameter_values import format_value
from harness.registry.resolver import resolve_system
from harness.registry.system import System
from harness.store.schema import IMPORTED, OWN, REFERENCE, format_system_name
from harness_engines.registry import DETECTORS, METHODS
from harness_engines.speech import Detector

ENTRY_POINT_GROUP = "harness.detectors"
BUILTIN_SOURCES = (REFERENCE, *DETECTORS)

type SpeechSource = str | Path | Callable[..., Any] | Detector


def list_installed_detectors() -> dict[str, str]:
    """Return the import path of each detector that an installed package registers, by name."""
    return {item.name: item.value for item in entry_points(group=ENTRY_POINT_GROUP)}


def resolve_detector(source: SpeechSource, directory: Path, time_limit: float) -> System | None:
    """Resolve one item of the `sad` argument, or return None if it is not a user's detector.

    Parameters
    ----------
    source
        An installed detector's name, `module:function`, a definition file, a function or a
        `Detector`.
    directory
        The base of relative paths, which is also searched for modules.
    time_limit
        Seconds after which an external program is killed.
    """
    if not isinstance(source, str | Path) or str(source).lower().endswith(".toml"):
        return resolve_system(source, directory, time_limit)
    name = str(source)
    if name.lower() in BUILTIN_SOURCES or (directory / Path(name).expanduser()).exists():
        return None
    if ":" in name:
        return resolve_system(name, directory, time_limit)
    target = list_installed_detectors().get(name)
    return System(name, target) if target else None


def iter_detector_variants(system: System) -> Iterator[tuple[str, System]]:
    """Yield the name and the system of each combination of a detector's parameter values."""
    if system.name.lower() in (*BUILTIN_SOURCES, IMPORTED, OWN):
        raise HarnessError(f"a built-in speech source is named {system.name!r}: rename yours")
    if system.target in METHODS.values():
        raise HarnessError(f"{system.name} is a built-in method, not a speech detector")
    swept_names = [name for name, values in system.presets.items() if len(values) > 1]
    for combination in itertools.product(*system.presets.values()):
        values = {
            name: system.parameters[name].convert_value(value)
            for name, value in zip(system.presets, combination, strict=True)
        }
        settings = [f"{name}={format_value(values[name])}" for name in swept_names]
        sad = " ".join([system.name, *settings])
        presets = {name: [value] for name, value in values.items()}
        variant = copy.replace(system, name=format_system_name(sad), presets=presets)
        # A detection has no parameters in its key, so they are part of the detector's version.
        yield sad, copy.replace(variant, revision=f"{system.revision} {variant.default_values}")

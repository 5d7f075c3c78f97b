"""Construction of a grid from arguments or a TOML file."""

import copy
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.limits import DEFAULT_TIME_LIMIT
from harness.common.parameter_values import (
    Value,
    Values,
    expand_axis_values,
)
from harness.experiment.planning.grid import (
    PAPER_DURATIONS,
    PAPER_METHODS,
    DatasetName,
    Grid,
    ensure_list,
    parse_durations,
    validate_parameters,
)
from harness.experiment.planning.grid_file import GridFile
from harness.registry.detectors import (
    BUILTIN_SOURCES,
    SpeechSource,
    iter_detector_variants,
    list_installed_detectors,
    resolve_detector,
)
from harness.registry.resolver import MethodName, define_system, resolve_system
from harness.registry.system import System
from harness.registry.toml_definitions import read_toml
from harness.store.schema import IMPORTED, OWN, REFERENCE
from harness_datasets.index.subsets import SubsetSpec
from harness_engines.registry import METHODS

_MAX_DATASET_OPTIONS = 2  # the `:OPTION` suffixes that may follow a dataset's path
type MethodSelection = MethodName | Iterable[MethodName] | Mapping[str, MethodName] | None


def make_grid(
    dataset: DatasetName | Iterable[DatasetName] | None = None,
    *,
    subset: SubsetSpec | None = None,
    durations: Values = None,
    method: MethodSelection = None,
    sad: SpeechSource | Iterable[SpeechSource] | None = None,
    parameters: Mapping[str, Values] | None = None,
    seed: int | None = None,
    config: str | Path | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> Grid:
    """Build and validate the grid of a sweep.

    Arguments override the values in `config`. The defaults are the papers' comparison.

    Parameters
    ----------
    dataset
        One or more corpora, by name, by path or already loaded.
    subset
        The recordings to select from each corpus, as for `load_dataset`.
    durations
        Segment lengths in seconds, or "full". Default: `PAPER_DURATIONS`.
    method
        One or more methods, or a dictionary that names them. Default: those that `config` defines,
        else those that have `parameters`, else `PAPER_METHODS`.
    sad
        One or more speech sources: "reference" (the default), a detector, or a path to RTTM files.
    parameters
        By parameter name, a value, a list of values, or text such as "4,8" or "3:6".
    seed
        Seed for a random offset of the segments in each region.
    config
        A TOML grid file. Relative paths in it are resolved against its directory.
    time_limit
        Timeout in seconds for one run of an external program.

    Returns
    -------
    Grid
        The grid, which `Sweep` runs.
    """
    grid_file, base_directory = GridFile(), Path()
    if config:
        config_path = Path(config).expanduser()
        grid_file, base_directory = read_toml(config_path, GridFile), config_path.parent

    axes = _build_axes(grid_file, parameters or {})
    systems = _resolve_systems(method, axes, grid_file, base_directory, time_limit)
    datasets = ensure_list(dataset) or [
        _resolve_relative_path(base_directory, name) for name in ensure_list(grid_file.dataset)
    ]
    sads = _resolve_speech_sources(sad, grid_file, base_directory, time_limit)
    if durations is None:
        durations = PAPER_DURATIONS if grid_file.durations is None else grid_file.durations
    if subset is None and isinstance(grid_file.subset, str):
        subset = _resolve_relative_path(base_directory, grid_file.subset)
    return Grid(
        datasets=datasets,
        durations=parse_durations(durations),
        sads=list(sads),
        systems=_deduplicate_systems(systems),
        axes=axes,
        seed=grid_file.seed if seed is None else seed,
        subset=grid_file.subset if subset is None else subset,
        detectors={name: system for name, system in sads.items() if system},
    )


def _build_axes(grid_file: GridFile, parameters: Mapping[str, Values]) -> dict[str, list[Value]]:
    requested = grid_file.get_shortcut_values()
    for source in (grid_file.parameters, parameters):
        requested |= {name.strip().replace("-", "_"): values for name, values in source.items()}
    return {name: expand_axis_values(name, values) for name, values in requested.items()}


def _resolve_systems(
    method: MethodSelection,
    axes: Iterable[str],
    grid_file: GridFile,
    base_directory: Path,
    time_limit: float,
) -> list[System]:
    defined_systems = {
        name: define_system(name, definition, base_directory, time_limit)
        for name, definition in grid_file.methods.items()
    }
    names_in_file = _split_names(grid_file.method)
    names = (
        (list(method.values()) if isinstance(method, Mapping) else _split_names(method))
        or names_in_file
        or list(defined_systems)
        or _select_default_methods(axes)
    )
    systems = []
    for name in names:
        directory = base_directory if name in names_in_file else Path()
        system = defined_systems.get(str(name)) or resolve_system(name, directory, time_limit)
        systems.append(system)
    if isinstance(method, Mapping) and method:
        return list(map(_rename_system, systems, method, strict=True))
    return systems


def _rename_system(system: System, name: str) -> System:
    if name in METHODS and name != system.name:
        raise HarnessError(f"a built-in method is named {name!r}: choose another name")
    return copy.replace(system, name=name)


def _resolve_speech_sources(
    sad: SpeechSource | Iterable[SpeechSource] | None,
    grid_file: GridFile,
    base_directory: Path,
    time_limit: float,
) -> dict[str, System | None]:
    """Return each speech source by name: a user's detector, or else None."""
    requested_items = _split_names(sad)
    directory = Path() if requested_items else base_directory
    items = requested_items or _split_names(grid_file.sad) or list(grid_file.detectors)
    sources: dict[str, System | None] = {}
    for item in items or [REFERENCE]:
        if isinstance(item, str) and item in grid_file.detectors:
            system: System | None = define_system(
                item, grid_file.detectors[item], base_directory, time_limit
            )
        else:
            system = resolve_detector(item, directory, time_limit)
        if system is None:
            path = _resolve_relative_path(directory, item) if directory != Path() else item
            sources[_normalize_speech_source(path)] = None
            continue
        for name, variant in iter_detector_variants(system):
            if sources.setdefault(name, variant) != variant:
                raise HarnessError(f"two different speech sources are named {name!r}: rename one")
            validate_parameters(variant, variant.default_values)
    return sources


def _split_names(value: Any) -> list[Any]:
    """Convert `value` to a list, splitting strings at commas unless they are existing paths."""
    names = []
    for item in ensure_list(value):
        if isinstance(item, str) and not os.path.exists(item):  # noqa: PTH110
            names += [name.strip() for name in item.split(",") if name.strip()]
        else:
            names.append(item)
    return names


def _resolve_relative_path(base_directory: Path, name: str) -> str:
    """Resolve `name` against `base_directory` if it refers to an existing path there."""
    resolved = name if name.startswith("~") else str(base_directory / name)
    paths = (resolved.rsplit(":", count)[0] for count in range(_MAX_DATASET_OPTIONS + 1))
    is_path = any(Path(path).exists() for path in paths)
    return resolved if is_path and name not in BUILTIN_SOURCES else name


def _normalize_speech_source(sad: str | Path) -> str:
    builtin_names = list(BUILTIN_SOURCES)
    if isinstance(sad, str) and sad.lower() in builtin_names:
        return sad.lower()
    if not Path(sad).expanduser().exists():
        error = make_unknown_name_error(
            "speech source", str(sad), [*builtin_names, *list_installed_detectors()]
        )
        raise HarnessError(
            f"{error}, or set sad (--sad) to module:function or to the path of RTTM files"
        )
    # The prefix distinguishes a path from a built-in source of the same name.
    return f"./{sad}" if str(sad) in (*builtin_names, IMPORTED, OWN) else str(Path(sad))


def _select_default_methods(axes: Iterable[str]) -> list[str]:
    """Return the methods that have `axes`, or the papers' comparison if there are no axes."""
    requested = set(axes)
    if not requested:
        return list(PAPER_METHODS)
    non_oracle_methods = {
        system.name: system.parameters.keys()
        for system in map(resolve_system, METHODS)
        if not system.method.oracle
    }
    # `neural` downloads a model, so only a parameter that no other method has selects it.
    other_parameters = {
        key for name, keys in non_oracle_methods.items() if name != "neural" for key in keys
    }
    if not requested & (non_oracle_methods["neural"] - other_parameters):
        del non_oracle_methods["neural"]
    full_matches = [name for name, keys in non_oracle_methods.items() if requested <= keys]
    partial_matches = [name for name, keys in non_oracle_methods.items() if requested & keys]
    return full_matches or partial_matches or list(non_oracle_methods)


def _deduplicate_systems(systems: list[System]) -> list[System]:
    system_by_name: dict[str, System] = {}
    for system in systems:
        if system_by_name.setdefault(system.name, system) != system:
            raise HarnessError(f"two different methods are named {system.name!r}: rename one")
    return list(system_by_name.values())

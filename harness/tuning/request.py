"""The arguments of a search, validated before any work."""

import copy
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import Values
from harness.experiment.planning.grid import DatasetName, Grid, ensure_list
from harness.experiment.planning.grid_builder import make_grid
from harness.registry.detectors import SpeechSource
from harness.registry.resolver import MethodName
from harness.scoring.metrics import METRICS
from harness.scoring.protocol import Protocol, choose_protocol
from harness.store.journal import Journal
from harness.store.search_records import SearchAxis
from harness.tuning.method_file import validate_winner_name
from harness.tuning.search_loop import SearchOptions
from harness.tuning.search_space import parse_search_space
from harness_datasets.index.subsets import SubsetSpec

MAX_TRIALS = 100_000
OBJECTIVES = [name for name in METRICS if name != "speakers_found"]  # which has no best value


@dataclass(frozen=True)
class TuningRequest:
    """The validated arguments of `tune_parameters`.

    `grid` has one configuration on the tuning corpus: the defaults, with the fixed values.
    `eval_grid` has the same on the evaluation corpus.
    """

    method: MethodName
    grid: Grid
    axes: dict[str, SearchAxis]
    options: SearchOptions
    run_directory: Path
    name: str
    eval_grid: Grid | None
    metric: str
    protocol: Protocol
    trial_count: int
    seed: int
    time_limit: float


def build_request(
    dataset: DatasetName | Iterable[DatasetName],
    *,
    method: MethodName,
    search: Mapping[str, Values],
    out: str | Path,
    trials: int,
    eval: DatasetName | Iterable[DatasetName] | None,
    subset: SubsetSpec | None,
    eval_subset: SubsetSpec | None,
    parameters: Mapping[str, Values],
    durations: Values,
    sad: SpeechSource | None,
    metric: str,
    protocol: str | Protocol,
    seed: int,
    batch_size: int,
    prune: bool,
    name: str | None,
    time_limit: float,
) -> TuningRequest:
    """Validate the arguments of `tune_parameters`, which describes them."""
    for label, count in (("trials (--trials)", trials), ("batch_size (--batch-size)", batch_size)):
        if not 1 <= count <= MAX_TRIALS:
            raise HarnessError(f"{label} must be from 1 to {MAX_TRIALS:,}, got {count}")
    if isinstance(method, Iterable) and not isinstance(method, str):
        raise HarnessError(f"method must be a single method, got a {type(method).__name__}")
    if seed < 0:
        raise HarnessError(f"seed (--seed) must be 0 or more, got {seed}")
    if metric not in OBJECTIVES:
        raise make_unknown_name_error("metric to optimize", metric, OBJECTIVES)
    run_directory = Path(out).expanduser()
    stored_plans = Journal(run_directory).read_index().plans
    grid = make_grid(
        dataset,
        subset=subset,
        durations=durations,
        method=method,
        sad=sad,
        parameters=parameters,
        seed=stored_plans[-1].seed if stored_plans else None,  # the run's segments stay as cut
        time_limit=time_limit,
    )
    counts = {"method": grid.systems, "durations": grid.durations, "sad": grid.sads}
    for argument, items in counts.items():
        if len(items) != 1:
            raise HarnessError(
                f"a search takes one value of {argument} (--{argument}), got {len(items)}: "
                "tune once for each, with another name (--name)"
            )
    (system,) = grid.systems
    axes = parse_search_space(system, search)
    for parameter, values in {**system.presets, **grid.axes}.items():
        if parameter in axes and parameter in grid.axes:
            raise HarnessError(f"{parameter} is both searched (--search) and fixed (--set)")
        if parameter not in axes and len(values) > 1:
            raise HarnessError(
                f"{parameter} has {len(values)} values: search it (--search), or fix one (--set)"
            )
    defaults = {parameter: system.parameters[parameter].default for parameter in axes}
    default_axes = {parameter: [value] for parameter, value in defaults.items()}
    if name is None:
        name = re.sub(r"[^\w.+-]", "-", system.name) + "-tuned"
    validate_winner_name(name, system, run_directory)
    grid = copy.replace(grid, axes={**grid.axes, **default_axes})
    eval_grid = None
    if ensure_list(eval) or eval_subset is not None:
        eval_datasets = ensure_list(eval) or grid.datasets
        eval_grid = copy.replace(grid, datasets=eval_datasets, subset=eval_subset)
    return TuningRequest(
        method=method,
        grid=grid,
        axes=axes,
        options=SearchOptions(batch_size, prune, defaults),
        run_directory=run_directory,
        name=name,
        eval_grid=eval_grid,
        metric=metric,
        protocol=choose_protocol(protocol),
        trial_count=trials,
        seed=seed,
        time_limit=time_limit,
    )

"""`harness tune`: search a method's parameters, save the winner and test it on another corpus."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from harness.common.limits import DEFAULT_TIME_LIMIT
from harness.common.parameter_values import Values
from harness.experiment.planning.grid import DatasetName
from harness.registry.detectors import SpeechSource
from harness.registry.resolver import MethodName
from harness.scoring.protocol import Protocol
from harness.tuning.request import build_request
from harness.tuning.tuner import Tuner, TuningResult
from harness_datasets.index.subsets import SubsetSpec

if TYPE_CHECKING:
    from distributed import Client


def tune_parameters(
    dataset: DatasetName | Iterable[DatasetName],
    *,
    method: MethodName,
    search: Mapping[str, Values],
    out: str | Path,
    trials: int = 100,
    eval: DatasetName | Iterable[DatasetName] | None = None,
    subset: SubsetSpec | None = None,
    eval_subset: SubsetSpec | None = None,
    parameters: Mapping[str, Values] | None = None,
    durations: Values = "full",
    sad: SpeechSource | None = None,
    metric: str = "der",
    protocol: str | Protocol = "forgiving",
    seed: int = 0,
    batch_size: int = 8,
    prune: bool = True,
    name: str | None = None,
    cluster: str = "local",
    client: "Client | None" = None,  # noqa: UP037 (inspect.signature must work)
    workers: int | None = None,
    worker_paths: Mapping[Path, Path] | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
    progress: bool = True,
) -> TuningResult:
    """Search for the best parameters of a method, running only the trials that the run lacks.

    The keywords correspond to the flags of `harness tune`; `parameters` is `--set`.

    Parameters
    ----------
    dataset
        One or more corpora to tune on. Their segments are pooled.
    method
        The method, as for `harness.sweep`.
    search
        By parameter name, "LOW:HIGH", "LOW:HIGH:log", "LOW:HIGH:STEP", or a list of choices.
    out
        The run directory, in which the winner's method file is also saved.
    trials
        The total number of trials, including those that the run already has.
    eval
        One or more other corpora, on which the winner is tested against the defaults.
    subset, eval_subset
        The recordings of `dataset` and of `eval` to use, as for `harness.sweep`. Without `eval`,
        `eval_subset` selects from `dataset`.
    parameters
        By name, one value for a parameter that is not searched.
    durations
        One segment length in seconds, or "full".
    sad
        One speech source, as for `harness.sweep`.
    metric, protocol
        The objective.
    seed
        The seed of the sampler, and of the order in which a trial visits the segments.
    batch_size
        The number of trials that are proposed together and run in parallel.
    prune
        Whether to stop a trial once it is significantly worse than the best one.
    name
        The winner's method name. Default: `METHOD-tuned`.
    cluster, client, workers, worker_paths, time_limit, progress
        As for `harness.sweep`.

    Returns
    -------
    TuningResult
        The winner, the trials, and the comparison on `eval`.
    """
    request = build_request(
        dataset,
        method=method,
        search=search,
        out=out,
        trials=trials,
        eval=eval,
        subset=subset,
        eval_subset=eval_subset,
        parameters=parameters or {},
        durations=durations,
        sad=sad,
        metric=metric,
        protocol=protocol,
        seed=seed,
        batch_size=batch_size,
        prune=prune,
        name=name,
        time_limit=time_limit,
    )
    return Tuner(request, worker_paths).run(client or cluster, workers=workers, progress=progress)

"""Proposal of parameter values by Optuna's tree-structured Parzen estimator (TPE)."""

import heapq
import warnings
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from harness.common.parameter_values import Value
from harness.store.search_records import Search, SearchAxis, Trial
from harness.tuning.search_space import round_sample

with warnings.catch_warnings():
    # In a notebook without ipywidgets, tqdm warns about Optuna's progress bar, which is unused.
    warnings.filterwarnings("ignore", "IProgress not found")
    import optuna
    from optuna.distributions import (
        BaseDistribution,
        CategoricalDistribution,
        FloatDistribution,
        IntDistribution,
    )
    from optuna.trial import FrozenTrial, TrialState

type Point = tuple[Value, ...]
"""The value of each searched parameter, in the order of `Search.axes`."""

# TPE's cost grows with its history, so it sees only the best trials and the most recent ones.
MAX_BEST_TRIALS = 25
MAX_RECENT_TRIALS = 175
MAX_PROPOSAL_ATTEMPTS = 4  # to find a point that no trial has had


def get_point(search: Search, trial: Trial) -> Point:
    """Return the parameter values of `trial` in hashable form."""
    return tuple(trial.parameters[name] for name in search.axes)


def propose_points(
    search: Search, history: Sequence[Trial], known_points: Container[Point], count: int
) -> list[Point]:
    """Propose the next trials.

    The result depends only on the arguments, so a resumed search repeats an uninterrupted one.

    Parameters
    ----------
    search
        The axes, the metric and the seed.
    history
        All earlier trials, in order.
    known_points
        The points to avoid. One is still proposed if the sampler finds no other.
    count
        The number of points. The result for a smaller `count` is a prefix of this one.
    """
    distributions = {name: _build_distribution(axis) for name, axis in search.axes.items()}
    seed = int(np.random.SeedSequence([search.seed, len(history)]).generate_state(1)[0])
    # The constant liar keeps the points of one batch apart.
    sampler = optuna.samplers.TPESampler(seed=seed, multivariate=True, constant_liar=True)
    points: list[Point] = []
    with _silence_optuna():
        study = optuna.create_study(sampler=sampler)
        for trial in _select_history(search, history):
            study.add_trial(_convert_trial(search, trial, distributions))
        for _ in range(count):
            for _ in range(MAX_PROPOSAL_ATTEMPTS):
                values = study.ask(distributions).params
                point = tuple(
                    round_sample(axis, values[name]) for name, axis in search.axes.items()
                )
                if point not in known_points and point not in points:
                    break
            points.append(point)
    return points


def _select_history(search: Search, history: Sequence[Trial]) -> list[Trial]:
    older_trials = [trial for trial in history[:-MAX_RECENT_TRIALS] if trial.value is not None]
    best_trials = heapq.nsmallest(MAX_BEST_TRIALS, older_trials, key=search.get_cost)
    return [*best_trials, *history[-MAX_RECENT_TRIALS:]]


def _convert_trial(
    search: Search, trial: Trial, distributions: dict[str, BaseDistribution]
) -> FrozenTrial:
    """Convert `trial` for Optuna, which ranks a pruned trial without a value last."""
    has_value = trial.value is not None
    return optuna.trial.create_trial(
        state=TrialState.COMPLETE if has_value else TrialState.PRUNED,
        value=search.get_cost(trial) if has_value else None,
        params=trial.parameters,
        distributions=distributions,
    )


def _build_distribution(axis: SearchAxis) -> BaseDistribution:
    if axis.choices:
        return CategoricalDistribution(axis.choices)
    if isinstance(axis.low, int):
        step = int(axis.step or 1)
        return IntDistribution(axis.low, int(axis.high), axis.is_logarithmic, step)
    return FloatDistribution(axis.low, axis.high, axis.is_logarithmic, axis.step)


@contextmanager
def _silence_optuna() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(verbosity)

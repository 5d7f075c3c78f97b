"""The interface between a diarization method and the harness."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.source import FeatureSpec


class History(Protocol):
    """A prepared state with candidate partitions that the harness scores and selects from."""

    def candidates(self) -> Sequence[Hypothesis]:
        """Return the hypothesis of each clustering iteration, in order."""

    def choosing(self, index: int) -> Self:
        """Return a copy of this state in which `finish` starts from the candidate at `index`."""


def _get_all_parameters(parameters: Hashable, speech_seconds: float) -> Hashable:
    """Serve as the default `Method.shared`: `prepare` depends on every parameter."""
    return parameters


def _get_prepared_hypothesis(hypothesis: Hypothesis, parameters: object) -> Hypothesis:
    """Serve as the default `Method.finish`: `prepare` already returned the hypothesis."""
    return hypothesis


@dataclass(frozen=True)
class NoParameters:
    """The parameter class of a method that has no parameters."""


@dataclass(frozen=True)
class Method[P, State]:
    """A diarization method: a parameter class and the two steps `prepare` and `finish`.

    Configurations with the same `prepare` function and the same `shared` value share one state,
    even across methods, so the expensive step runs once for all of them.

    Attributes
    ----------
    summary : str
        One-line description for `harness methods`.
    parameters : type
        A dataclass whose fields become the axes of a sweep. Annotate them with `msgspec.Meta`
        for help text and bounds.
    prepare : callable
        `prepare(excerpt, shared_value)` computes the state.
    finish : callable, optional
        `finish(state, parameters)` returns the `Hypothesis`. It must not modify the state.
        By default, the state is the hypothesis.
    shared : callable, optional
        `shared(parameters, speech_seconds)` returns a hashable value that contains only what
        `prepare` depends on. By default, it returns the parameters.
    version : str or callable
        Change it whenever the output changes, so that stored results are recomputed. A callable
        returns it, and can include the hash of a model.
    features : tuple of FeatureSpec
        The features that the default parameters read. They are extracted once per recording
        before the tasks start.
    traced : bool
        If true, the state is a `History`, and the run stores the scores of its candidates.
    oracle : {"error", "purity"}, optional
        If set, the state is a `History`, and the harness selects the candidate that is best by
        this metric, using the reference.
    has_stages : bool
        Whether it calls `Source.read_stage`, so that its tasks should run where its arrays are
        cached. The use of `harness.cache_stage` is detected without it.
    gpus : int
        The number of GPUs that each of its tasks reserves.
    modules : tuple of str
        The modules that `prepare` and `finish` import when they are called. A worker imports them
        first, so that its first result's time does not include them.
    """

    summary: str
    parameters: type[P]
    prepare: Callable[[Excerpt, Any], State]
    finish: Callable[[Any, P], Hypothesis] = _get_prepared_hypothesis
    shared: Callable[[Any, float], Hashable] = _get_all_parameters
    version: str | Callable[[], str] = "1"
    features: tuple[FeatureSpec, ...] = ()
    traced: bool = False
    oracle: Literal["error", "purity"] | None = None
    has_stages: bool = False
    gpus: int = 0
    modules: tuple[str, ...] = ()

    def run(self, excerpt: Excerpt, parameters: P) -> Hypothesis:
        """Run `prepare` and `finish` on `excerpt` for one configuration."""
        speech_seconds = float((excerpt.speech[:, 1] - excerpt.speech[:, 0]).sum())
        state = self.prepare(excerpt, self.shared(parameters, speech_seconds))
        return self.finish(state, parameters)

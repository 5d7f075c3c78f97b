"""The journal records of a parameter search. Their encoded field names are the file format."""

from typing import Literal

from harness.common.parameter_values import Value
from harness.scoring.metrics import METRICS
from harness.scoring.protocol import Protocol
from harness.store.stored_turns import StoredStruct


class SearchAxis(StoredStruct, frozen=True, omit_defaults=False):
    """The values that a search may give one parameter.

    They are `choices` if there are any, and otherwise the numbers from `low` to `high` inclusive.
    The bounds are integers for an integer parameter.
    """

    low: int | float = 0
    high: int | float = 0
    step: int | float | None = None
    is_logarithmic: bool = False
    choices: tuple[Value, ...] = ()


class Search(StoredStruct, frozen=True, tag="search"):
    """An adaptive search over the parameters of `method`, whose winner is the method `name`.

    Attributes
    ----------
    key
        A hash of all that determines the sequence of trials.
    corpora, duration, sad, segment_count
        The segments that are scored. A duration of None is the full recording.
    metric, protocol
        The objective.
    axes
        The searched parameters by name.
    seed, trial_count
        The seed of the sampler, and the number of trials requested.
    """

    key: str
    name: str
    method: str
    corpora: tuple[str, ...]
    duration: float | None
    sad: str
    segment_count: int
    metric: str
    protocol: Protocol
    axes: dict[str, SearchAxis]
    seed: int
    trial_count: int

    def get_cost(self, trial: Trial) -> float:
        """Return the value of `trial`, negated if higher is better. It must have a value."""
        assert trial.value is not None
        return -trial.value if METRICS[self.metric].higher_is_better else trial.value


class Trial(StoredStruct, frozen=True, tag="trial"):
    """One evaluation in a search.

    Attributes
    ----------
    search
        The key of the search.
    number
        The position in the search, from 1.
    parameters
        The values of the searched parameters.
    state
        A pruned trial was stopped early. A rejected one has values that the method does not accept.
    segment_count
        The number of segments on which it was scored.
    value
        The pooled metric, which is an estimate if pruned, and None if failed or rejected.
    """

    search: str
    number: int
    parameters: dict[str, Value]
    state: Literal["complete", "pruned", "failed", "rejected"]
    segment_count: int = 0
    value: float | None = None

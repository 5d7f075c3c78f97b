"""The methods of Delgado et al. (2014). All four share one KBM and one merge history."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from harness_engines.binary_key.parameters import Agglomeration, BinaryKey, Ilp, IlpWithRule
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method
from harness_engines.mfcc import Mfcc

if TYPE_CHECKING:
    from harness_engines.binary_key.history import MergeHistory


def prepare_history(excerpt: Excerpt, parameters: Agglomeration) -> MergeHistory:
    """Compute the merge history: the `prepare` step of every binary-key method."""
    from harness_engines.binary_key.engine import compute_merge_history  # numba imports slowly

    return compute_merge_history(excerpt, parameters)


def _finish_with_stopping_criterion(history: MergeHistory, parameters: BinaryKey) -> Hypothesis:
    return history.apply_stopping_criterion(parameters)


def _finish_with_oracle(history: MergeHistory, parameters: Agglomeration) -> Hypothesis:
    return history.get_oracle_hypothesis()


def _finish_with_ilp(history: MergeHistory, parameters: IlpWithRule) -> Hypothesis:
    return history.cluster_globally(history.select_ilp_iteration(parameters), parameters)


def _finish_with_oracle_ilp(history: MergeHistory, parameters: Ilp) -> Hypothesis:
    return history.cluster_globally(history.oracle_iteration, parameters)


def _define_method[P: Agglomeration](
    summary: str,
    parameter_class: type[P],
    finish: Callable[[MergeHistory, P], Hypothesis],
    *,
    traced: bool = False,
    oracle: Literal["error", "purity"] | None = None,
) -> Method[P, MergeHistory]:
    return Method(
        summary,
        parameter_class,
        prepare_history,
        finish,
        shared=Agglomeration.get_shared_parameters,
        version="1",
        features=(Mfcc(),),
        modules=("harness_engines.binary_key.engine",),
        traced=traced,
        oracle=oracle,
    )


BINARY_KEY = _define_method(
    "Binary keys, stopped by the T-test.", BinaryKey, _finish_with_stopping_criterion, traced=True
)
BINARY_KEY_ILP = _define_method(
    "Binary keys, then global ILP clustering.", IlpWithRule, _finish_with_ilp
)
BINARY_KEY_ORACLE = _define_method(
    "Binary keys, at the iteration with the lowest error.",
    Agglomeration,
    _finish_with_oracle,
    traced=True,
    oracle="error",
)
BINARY_KEY_ILP_ORACLE = _define_method(
    "Binary keys, then the ILP on the purest iteration.",
    Ilp,
    _finish_with_oracle_ilp,
    oracle="purity",
)

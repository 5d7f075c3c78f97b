"""Early stopping of a trial that is worse than the best one on the same segments."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from harness.store.segment_scorer import FloatArray

MIN_SEGMENTS_TO_PRUNE = 4
MAX_PRUNING_STEPS = 4
PRUNING_SIGNIFICANCE_LEVEL = 0.05


class MetricTerms(NamedTuple):
    """The numerator and the denominator of a metric on each segment, of shape (n_segments,)."""

    numerators: FloatArray
    denominators: FloatArray

    def pool_value(self) -> float:
        """Return the pooled metric, or NaN if nothing is scored."""
        denominator = float(self.denominators.sum())
        return float(self.numerators.sum()) / denominator if denominator > 0 else math.nan


def list_step_sizes(segment_count: int) -> list[int]:
    """List the numbers of segments after which a trial is tested, followed by `segment_count`.

    Examples
    --------
    >>> list_step_sizes(47)
    [6, 12, 24, 47]
    """
    sizes = [math.ceil(segment_count / 2**step) for step in range(MAX_PRUNING_STEPS, 0, -1)]
    return [size for size in sizes if size >= MIN_SEGMENTS_TO_PRUNE] + [segment_count]


def estimate_if_worse(
    trial: MetricTerms, best: MetricTerms, *, higher_is_better: bool
) -> float | None:
    """Estimate the metric of a trial on all segments, if it is significantly worse than the best.

    The test is a one-sided paired t-test with the finite population correction.

    Parameters
    ----------
    trial
        The terms on the first segments, which are a random sample of all of them.
    best
        The terms of the best trial on all segments.
    higher_is_better
        The direction of the metric.

    Returns
    -------
    float or None
        The best trial's value plus the difference on the sample, or None to continue the trial.
    """
    sample_size = len(trial.numerators)
    trial_total, best_total = trial.denominators.sum(), best.denominators[:sample_size].sum()
    if not (trial_total > 0 and best_total > 0) or math.isnan(best.pool_value()):
        return None
    differences = trial.numerators / trial_total - best.numerators[:sample_size] / best_total
    excess_cost = -differences.mean() if higher_is_better else differences.mean()
    unseen_fraction = 1 - sample_size / len(best.numerators)
    standard_error = np.sqrt(differences.var(ddof=1) * unseen_fraction / sample_size)
    if excess_cost <= stdtrit(sample_size - 1, 1 - PRUNING_SIGNIFICANCE_LEVEL) * standard_error:
        return None
    return max(0.0, best.pool_value() + float(differences.sum()))

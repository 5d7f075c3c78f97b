"""A paper's claims, and their evaluation on other data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import xarray as xr

from harness.analysis.query import aggregation
from harness.analysis.query.coordinates import FloatArray, format_coordinate
from harness.analysis.statistics.formatting import format_interval, format_metric_value
from harness.analysis.statistics.resampling import compute_bootstrap_interval
from harness.common.parameter_values import format_value
from harness.common.table_formats import TextTable
from harness.store.schema import RESULT_DIMS


@dataclass(frozen=True)
class Claim:
    """An evaluated claim. The attribute names are also the fields of the JSON and CSV output.

    Attributes
    ----------
    claim : str
        The statement.
    paper : str
        The paper's evidence for it.
    corpus : str
        The corpus on which it was evaluated.
    here : str
        The measured evidence.
    holds : bool or None
        Whether the point estimates support the claim. None if the results are missing.
    clear : bool or None
        Whether the confidence interval excludes the opposite verdict. None without an interval.
    """

    claim: str
    paper: str
    corpus: str
    here: str
    holds: bool | None
    clear: bool | None = None

    @property
    def verdict(self) -> str:
        """`holds` and `clear` as text."""
        if self.holds is None:
            return "not tested"
        verdict = "holds" if self.holds else "does not hold"
        return f"{verdict} (not significant)" if self.clear is False else verdict


@dataclass(frozen=True)
class PooledMetric:
    """A metric of one configuration on one corpus and duration.

    Attributes
    ----------
    terms : ndarray of shape (2, n_groups)
        The numerator and the denominator, summed within each group of recordings.
    metric : str
        The metric's name.
    """

    terms: FloatArray
    metric: str

    @classmethod
    def from_results(cls, results: xr.Dataset, metric: str, **criteria: object) -> Self:
        """Pool `metric` over the results whose coordinates equal `criteria`.

        The value is NaN if no result matches. All instances built from the same `results` have
        the same groups, so they can be compared pairwise.
        """
        masks = {name: np.ones(results.sizes[name], bool) for name in RESULT_DIMS}
        for axis, value in criteria.items():
            dimension = str(results[axis].dims[0])
            masks[dimension] &= format_coordinate(results, axis) == format_value(value)
        assert masks["config"].sum() <= 1
        is_selected = np.outer(masks["segment"], masks["config"])
        mask = aggregation.get_common_segment_mask(results) & is_selected
        group_codes = aggregation.get_group_codes(results)
        terms = [
            aggregation.sum_by_group(term, group_codes).sum(axis=1)
            for term in aggregation.compute_metric_terms(results, metric, mask)
        ]
        return cls(np.array(terms), metric)

    @property
    def value(self) -> float:
        """The pooled value. A rate is a fraction."""
        numerator, denominator = self.terms.sum(axis=1, keepdims=True)
        return float(aggregation.divide_or_nan(numerator, denominator)[0])

    def __str__(self) -> str:
        return format_metric_value(self.value, self.metric)


def evaluate_less_than_claim(
    claim: str, paper: str, corpus: str, left: PooledMetric, right: PooledMetric, margin: float = 0
) -> Claim:
    """Evaluate the claim `left < right + margin`, with a paired bootstrap interval.

    Parameters
    ----------
    claim, paper, corpus : str
        The attributes of the returned `Claim`.
    left, right : PooledMetric
        The same metric, over the same groups of recordings.
    margin : float
        In the metric's units, so 0.01 is one percentage point of a rate.

    Returns
    -------
    Claim
        Untested if either value is NaN.
    """
    difference = left.value - right.value
    if math.isnan(difference):
        return make_untested_claim(claim, paper, corpus)
    numerators, denominators = np.stack([left.terms, right.terms], axis=2)
    is_scored = denominators.any(axis=1)
    intervals = compute_bootstrap_interval(
        numerators[is_scored],
        denominators[is_scored],
        baseline=1,
        is_fraction=aggregation.get_metric(left.metric).percent,
    )
    low, high = intervals[:, 0]
    difference_text = format_metric_value(difference, left.metric, "+")
    interval_text = format_interval(low, high, left.metric, "+")
    evidence = f"{left} vs. {right}: {difference_text} {interval_text}".rstrip()
    is_clear = bool(high < margin or low > margin)
    return Claim(claim, paper, corpus, evidence, holds=difference < margin, clear=is_clear)


def make_untested_claim(claim: str, paper: str, corpus: str) -> Claim:
    """Make a claim for which the run has no results."""
    return Claim(claim, paper, corpus, "no results", holds=None)


def build_claims_table(claims: Sequence[Claim]) -> TextTable:
    """Build a table with a row for each claim."""
    header = ["claim", "paper", "corpus", "measured", "verdict"]
    rows = [[claim.claim, claim.paper, claim.corpus, claim.here, claim.verdict] for claim in claims]
    notes = [
        "The published values are from other corpora. Rates are in percent. A verdict is based on "
        'the pooled estimates; "not significant" means that the 95% paired confidence interval, in '
        "brackets, includes the opposite verdict. A verdict without an interval has no "
        "significance test."
    ]
    return TextTable("The paper's claims", [header], rows, notes, label_column_count=len(header))

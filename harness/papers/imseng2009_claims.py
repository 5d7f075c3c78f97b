"""The claims of Imseng and Friedland (2009), and the test of each."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.aspg.fitted_rule import DEFAULT_RULE_NAME, PAPER_ESTIMATES, Fit
from harness.analysis.aspg.regression import DurationOptimum
from harness.analysis.plots.parameters import PAPER_OPTIMAL_RANGE
from harness.analysis.query.aggregation import compute_metric, pool_segments
from harness.analysis.query.coordinates import format_coordinate, get_oracle_mask
from harness.analysis.query.footnotes import format_corpus_names
from harness.analysis.statistics.resampling import SIGNIFICANCE_LEVEL
from harness.papers.claims import Claim, PooledMetric, evaluate_less_than_claim, make_untested_claim

METRIC = "speaker_error"
PAPER_METHODS = ("baseline", "aspg", "ccr", "cspg")

_MIN_RELATIVE_GAIN = 0.4


def pool_error(results: xr.Dataset, method: str, duration: int | str) -> PooledMetric:
    """Pool the speaker error of `method` at `duration`, which is in seconds or "full"."""
    return PooledMetric.from_results(results, METRIC, method=method, duration=duration)


def compute_relative_gain(baseline: PooledMetric, system: PooledMetric) -> float:
    """Compute the fraction of the baseline's error that `system` removes, or NaN if it has none."""
    return 1 - system.value / baseline.value if baseline.value > 0 else math.nan


def evaluate_development_claims(
    results: xr.Dataset, factor_results: xr.Dataset, rule: Fit
) -> list[Claim]:
    """Evaluate the claims about the development corpus.

    Parameters
    ----------
    results : Dataset
        The results of the search grid and of the fitted rule.
    factor_results : Dataset
        The results of the grid of Figure 3.
    rule : Fit
        The rule fitted to the search grid.

    Returns
    -------
    list of Claim
    """
    corpus = format_corpus_names(results)[0]
    regression = rule.regression
    slope, g, paper_g = regression.slope, regression.g, PAPER_ESTIMATES["g"]
    exceedance_fraction = regression.null_exceedance_fraction
    baseline_error = pool_error(results, "baseline", 100)
    return [
        evaluate_less_than_claim(
            "The baseline's error is lower on full meetings than at 100 s",
            "Figure 2",
            corpus,
            pool_error(results, "baseline", "full"),
            baseline_error,
        ),
        evaluate_less_than_claim(
            "At 100 s, single-speaker outperforms the baseline",
            "Figure 2",
            corpus,
            pool_error(results, "single-speaker", 100),
            baseline_error,
        ),
        _evaluate_sensitivity_claim(factor_results, corpus),
        evaluate_optimal_range_claim(regression.optima, corpus),
        Claim(
            "The optimal seconds per Gaussian increase with speech duration",
            f"slope {PAPER_ESTIMATES['slope']}",
            corpus,
            f"slope {slope.format_text('.4f')}",
            holds=slope.value > 0,
            clear=slope.low > 0 or slope.high < 0,
        ),
        Claim(
            "The correlation is high: above the null distribution's 95th percentile",
            f"r = {PAPER_ESTIMATES['r']}",
            corpus,
            f"r = {regression.r.value:.2f}; p = {exceedance_fraction:.3f}",
            holds=exceedance_fraction <= SIGNIFICANCE_LEVEL,
        ),
        Claim(
            "g = 4 has the lowest regret over durations",
            "Figure 3",
            corpus,
            f"g = {g.format_text('.0f')}",
            holds=g.value == paper_g,
            clear=g.low == g.high or g.low > paper_g or g.high < paper_g,
        ),
        evaluate_less_than_claim(
            "At 100 s, the fitted rule (oracle) outperforms the baseline",
            "Figure 5",
            corpus,
            pool_error(results, DEFAULT_RULE_NAME, 100),
            baseline_error,
        ),
    ]


def evaluate_generalization_claims(corpus: str, results: xr.Dataset) -> list[Claim]:
    """Evaluate the claims of Tables I to IV on the `results` of one evaluation `corpus`."""
    methods = (*PAPER_METHODS, DEFAULT_RULE_NAME)
    short_errors = {method: pool_error(results, method, 100) for method in methods}
    full_errors = {method: pool_error(results, method, "full") for method in methods}

    def get_lowest_short_error(*candidates: str) -> PooledMetric:
        return min((short_errors[method] for method in candidates), key=lambda error: error.value)

    rule_label = DEFAULT_RULE_NAME
    if get_oracle_mask(results).any():
        rule_label += " (oracle)"
    return [
        _evaluate_gain_claim(corpus, short_errors["baseline"], short_errors["aspg"]),
        evaluate_less_than_claim(
            "At 100 s, ASPG outperforms the best other rule",
            "22.1 vs. 24.3",
            corpus,
            short_errors["aspg"],
            get_lowest_short_error("baseline", "ccr", "cspg"),
        ),
        evaluate_less_than_claim(
            "At 100 s, CSPG outperforms CCR and the baseline",
            "24.3 vs. 29.0",
            corpus,
            short_errors["cspg"],
            get_lowest_short_error("baseline", "ccr"),
        ),
        evaluate_less_than_claim(
            "On full meetings, CCR outperforms CSPG",
            "14.6 vs. 22.7",
            corpus,
            full_errors["ccr"],
            full_errors["cspg"],
        ),
        evaluate_less_than_claim(
            "On full meetings, ASPG's error exceeds the baseline's by under 2 points",
            "14.5 vs. 12.8",
            corpus,
            full_errors["aspg"],
            full_errors["baseline"],
            margin=0.02,
        ),
        _evaluate_mean_error_claim(corpus, results),
        evaluate_less_than_claim(
            f"The fit generalizes: at 100 s, {rule_label} outperforms the baseline",
            "22.1 vs. 44.0",
            corpus,
            short_errors[DEFAULT_RULE_NAME],
            short_errors["baseline"],
        ),
    ]


def evaluate_optimal_range_claim(optima: Sequence[DurationOptimum], corpus: str) -> Claim:
    """Evaluate the claim that the curve of Figure 4 has its minimum at 5 to 12 s per Gaussian.

    The paper's Equation 1 is in that range only for 240 to 940 s of speech, so the claim is tested
    on the durations that have as much. It is about a trend, so their median counts.
    """
    low, high = PAPER_OPTIMAL_RANGE
    min_speech, max_speech = (
        (limit - PAPER_ESTIMATES["intercept"]) / PAPER_ESTIMATES["slope"] for limit in (low, high)
    )
    claim = (
        f"With {min_speech:.0f} to {max_speech:.0f} s of speech, the median optimum is "
        f"{low:g} to {high:g} s per Gaussian"
    )
    paper = "Figure 4, Equation 1"
    values = [
        optimum.seconds_per_gaussian
        for optimum in optima
        if min_speech <= optimum.mean_speech_seconds <= max_speech
    ]
    if not values:
        return make_untested_claim(claim, paper, corpus)
    median = float(np.median(values))
    evidence = f"median {median:.1f}; range {min(values):.1f} to {max(values):.1f}"
    return Claim(claim, paper, corpus, evidence, holds=low <= median <= high)


def _evaluate_gain_claim(corpus: str, baseline: PooledMetric, aspg: PooledMetric) -> Claim:
    claim, paper = "At 100 s, ASPG reduces the error by about half (40% or more)", "48 to 57%"
    gain = compute_relative_gain(baseline, aspg)
    if math.isnan(gain):
        return make_untested_claim(claim, paper, corpus)
    return Claim(claim, paper, corpus, f"{gain:.0%}", holds=gain >= _MIN_RELATIVE_GAIN)


def _evaluate_mean_error_claim(corpus: str, results: xr.Dataset) -> Claim:
    durations = dict.fromkeys(format_coordinate(results, "duration"))
    mean_errors = {}
    for method in PAPER_METHODS:
        errors = [pool_error(results, method, duration).value for duration in durations]
        mean_errors[method] = 100 * float(np.mean(errors))
    is_incomplete = np.isnan(list(mean_errors.values())).any()
    return Claim(
        "Averaged over durations, ASPG has the lowest error of the four",
        "16.6 vs. 18.8",
        corpus,
        ", ".join(f"{method} {error:.2f}" for method, error in mean_errors.items()),
        holds=None if is_incomplete else mean_errors["aspg"] == min(mean_errors.values()),
    )


def _evaluate_sensitivity_claim(factor_results: xr.Dataset, corpus: str) -> Claim:
    """Compare the parameters by the range of their box plots' medians in Figure 3."""
    errors = pd.Series(100 * compute_metric(pool_segments(factor_results), METRIC).to_numpy()[0])
    ranges = {}
    for parameter in ("k", "g", "em_iterations", "min_duration"):
        medians = errors.groupby(format_coordinate(factor_results, parameter)).median()
        ranges[parameter] = float(np.ptp(medians.to_numpy()))
    k_range, g_range, *other_ranges = ranges.values()
    return Claim(
        "At 100 s, the error is more sensitive to k and g than to the other parameters",
        "Figure 3",
        corpus,
        "range of medians: " + ", ".join(f"{name} {size:.1f}" for name, size in ranges.items()),
        holds=min(k_range, g_range) > max(other_ranges),
    )

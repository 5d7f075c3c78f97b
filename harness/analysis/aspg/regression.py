"""The regression of Section V of Imseng and Friedland (2009), on a duration × k × g grid.

Here k is the initial number of clusters and g the number of Gaussians per cluster. The best k and
g of each duration determine each segment's seconds per Gaussian, which are regressed on its
seconds of speech. Every bootstrap resample selects the best k and g again. The engine lowers k on a
segment with too little speech, so seconds per Gaussian are computed from the k that it used.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from harness.analysis.query.aggregation import (
    compute_metric_terms,
    convert_to_costs,
    divide_or_nan,
    get_common_segment_mask,
    get_complete_cell_mask,
    get_group_codes,
    sum_by_group,
)
from harness.analysis.query.coordinates import (
    BoolArray,
    FloatArray,
    IndexArray,
    format_coordinate,
    group_indices,
    rank_coordinate,
)
from harness.analysis.statistics import resampling

_CORRELATION_TOLERANCE = 1e-9
_REGRET_TIE_DECIMALS = 9


@dataclass(frozen=True)
class Estimate:
    """A point estimate and its bootstrap limits, which are NaN with one group of recordings."""

    value: float
    low: float
    high: float

    def format_cells(self, format_spec: str) -> tuple[str, str]:
        """Format the value and the interval separately, with a `format_spec` such as ".2f"."""
        interval = f"[{self.low:z{format_spec}}, {self.high:z{format_spec}}]"
        return f"{self.value:z{format_spec}}", "" if np.isnan(self.low) else interval

    def format_text(self, format_spec: str) -> str:
        """Format the value followed by its interval, if it has one."""
        return " ".join(self.format_cells(format_spec)).strip()


@dataclass(frozen=True)
class DurationOptimum:
    """The best k and g for one duration. `on_grid_edge` means k × g is minimal or maximal."""

    duration: str
    k: int
    g: int
    metric_value: float
    segment_count: int
    mean_speech_seconds: float
    seconds_per_gaussian: float  # the mean over the segments
    on_grid_edge: bool


@dataclass(frozen=True)
class Regression:
    """The line: seconds per Gaussian = slope × seconds of speech + intercept.

    Attributes
    ----------
    slope, intercept, r
        The coefficients (the intercept in seconds) and Pearson's correlation.
    g
        The number of Gaussians per cluster with the lowest regret over the durations.
    null_correlations : ndarray of shape (n_resamples,)
        The values of r when each duration's k and g are drawn at random.
    optima
        The best k and g for each duration, shortest first.
    points : ndarray of shape (2, n_segments)
        The seconds of speech and the seconds per Gaussian of each segment.
    group_count
        The number of independent groups of recordings.
    """

    slope: Estimate
    intercept: Estimate
    r: Estimate
    g: Estimate
    null_correlations: FloatArray
    optima: list[DurationOptimum]
    points: FloatArray
    group_count: int

    @property
    def null_exceedance_fraction(self) -> float:
        """The fraction of random draws of k and g whose correlation is at least `r`."""
        return float(np.mean(self.null_correlations >= self.r.value - _CORRELATION_TOLERANCE))


@dataclass(frozen=True)
class _DurationSums:
    """The sums over the segments of one duration, with one row for each resampling unit."""

    segment_indices: IndexArray
    numerator: FloatArray  # (n_units, n_configs)
    denominator: FloatArray  # (n_units, n_configs)
    speech_moments: FloatArray  # (n_units, 3): sums of the seconds of speech to the powers 0, 1, 2
    response_moments: FloatArray  # (3, n_units, n_configs): sums of y, x × y and y²

    def compute_metric_values(self, weights: FloatArray) -> FloatArray:
        """Compute the metric (n_draws, n_configs) for `weights` of shape (n_draws, n_units)."""
        return divide_or_nan(weights @ self.numerator, weights @ self.denominator)


def get_fit_mask(results: xr.Dataset, metric: str) -> BoolArray:
    """Find the results (n_segments, n_configs) on common segments that have speech to score."""
    mask = get_common_segment_mask(results) & (results["speech"].to_numpy() > 0)
    duration_codes = rank_coordinate(results, "duration")
    _, denominator = compute_metric_terms(results, metric, mask)
    is_scored = sum_by_group(denominator, duration_codes) > 0
    # If corpora were swept with different grids, only their shared configurations are comparable.
    is_complete = get_complete_cell_mask(mask, duration_codes)
    return np.asarray(mask & (is_scored & is_complete)[duration_codes])


def compute_seconds_per_gaussian(results: xr.Dataset) -> FloatArray:
    """Compute speech / (k × g) with the k that the engine used, shape (n_segments, n_configs)."""
    k = results["k"].to_numpy().astype(float)
    if "used_k" in results:
        used_k = results["used_k"].to_numpy()
        k = np.where(used_k > 0, used_k, k)
    return np.asarray(results["speech"].to_numpy() / (k * results["g"].to_numpy().astype(float)))


def fit_regression(results: xr.Dataset, metric: str, seed: int = 0) -> Regression:
    """Regress the optimal seconds per Gaussian on the seconds of speech.

    Parameters
    ----------
    results
        Results of shape (segment, config) in which only k and g vary. Every segment must have a
        result in `get_fit_mask`.
    metric
        The metric that defines the best k and g.
    seed
        The seed of the bootstrap and of the null distribution.

    Returns
    -------
    Regression
    """
    from sklearn.linear_model import LinearRegression

    k, g = results["k"].to_numpy().astype(int), results["g"].to_numpy().astype(int)
    gaussian_counts = k * g
    mask = get_fit_mask(results, metric)
    speech_seconds = np.where(mask, results["speech"], 0).max(axis=1)
    responses = np.where(mask, compute_seconds_per_gaussian(results), 0)
    durations = _sum_by_duration(results, metric, mask, speech_seconds, responses, seed)
    unit_count = len(durations[0].speech_moments)
    # Draw 0 is the original sample.
    weights = np.vstack([np.ones(unit_count), resampling.draw_bootstrap_weights(unit_count, seed)])
    best_configs, costs_by_g = _find_best_configs(durations, weights, g, metric)

    segment_configs = best_configs[rank_coordinate(results, "duration"), 0]
    seconds_per_gaussian = responses[np.arange(len(responses)), segment_configs]
    model = LinearRegression().fit(speech_seconds[:, None], seconds_per_gaussian)
    lines = _fit_weighted_lines(durations, weights, best_configs)
    point_estimates = np.array([model.coef_[0], model.intercept_, lines[0, 2]])
    slope, intercept, r = _add_line_intervals(point_estimates, lines[1:], durations)

    grids = [np.flatnonzero(mask[sums.segment_indices[0]]) for sums in durations]
    rng = np.random.default_rng(seed)
    random_configs = np.array([rng.choice(grid, resampling.RESAMPLE_COUNT) for grid in grids])
    null_lines = _fit_weighted_lines(durations, weights[:1], random_configs)

    duration_texts = format_coordinate(results, "duration")
    optima = [
        DurationOptimum(
            duration=duration_texts[sums.segment_indices[0]],
            k=int(k[config]),
            g=int(g[config]),
            metric_value=float(sums.compute_metric_values(weights[:1])[0, config]),
            segment_count=len(sums.segment_indices),
            mean_speech_seconds=float(speech_seconds[sums.segment_indices].mean()),
            seconds_per_gaussian=float(seconds_per_gaussian[sums.segment_indices].mean()),
            on_grid_edge=gaussian_counts[config] in np.sort(gaussian_counts[grid])[[0, -1]],
        )
        for sums, config, grid in zip(durations, best_configs[:, 0], grids, strict=True)
    ]
    return Regression(
        slope,
        intercept,
        r,
        g=_estimate_g(costs_by_g, np.unique(g), unit_count),
        null_correlations=null_lines[:, 2],
        optima=optima,
        points=np.array([speech_seconds, seconds_per_gaussian]),
        group_count=int(get_group_codes(results).max()) + 1,
    )


def _sum_by_duration(
    results: xr.Dataset,
    metric: str,
    mask: BoolArray,
    speech_seconds: FloatArray,
    responses: FloatArray,
    seed: int,
) -> list[_DurationSums]:
    group_codes = get_group_codes(results)
    units = resampling.assign_resampling_units(int(group_codes.max()) + 1, seed)[group_codes]
    x, y = speech_seconds[:, None], responses
    terms = (*compute_metric_terms(results, metric, mask), x ** np.arange(3), y, x * y, y**2)
    durations = []
    for segments in group_indices(rank_coordinate(results, "duration")):
        # The last units may have no segment of this duration, but need their rows.
        padding = ((0, int(units.max() - units[segments].max())), (0, 0))
        sums = [np.pad(sum_by_group(term[segments], units[segments]), padding) for term in terms]
        numerator, denominator, speech_moments, *response_moments = sums
        durations.append(
            _DurationSums(
                segments, numerator, denominator, speech_moments, np.array(response_moments)
            )
        )
    return durations


def _find_best_configs(
    durations: list[_DurationSums], weights: FloatArray, g: IndexArray, metric: str
) -> tuple[IndexArray, FloatArray]:
    """Find the best configuration for each duration and bootstrap draw.

    Returns
    -------
    best_configs : ndarray of shape (n_durations, n_draws)
    costs_by_g : ndarray of shape (n_durations, n_g_values, n_draws)
        The cost of the best k for each distinct value of `g`.
    """
    best_configs, costs_by_g = [], []
    for sums in durations:
        costs = convert_to_costs(sums.compute_metric_values(weights), metric)
        best_configs.append(costs.argmin(axis=1))
        costs_by_g.append([costs[:, g == value].min(axis=1) for value in np.unique(g)])
    return np.array(best_configs), np.array(costs_by_g)


def _fit_weighted_lines(
    durations: list[_DurationSums], weights: FloatArray, configs: IndexArray
) -> FloatArray:
    """Regress the seconds per Gaussian y on the seconds of speech x, for all draws at once.

    `configs` has shape (n_durations, n_draws). Least squares from weighted moments does thousands
    of fits in a few array operations. Returns slope, intercept and r, (n_draws, 3).
    """
    count, sum_x, sum_xx = np.sum([weights @ sums.speech_moments for sums in durations], axis=0).T
    response_sums = np.zeros((3, configs.shape[1]))
    for sums, selected in zip(durations, configs, strict=True):
        moments = weights @ sums.response_moments
        response_sums += np.take_along_axis(moments, selected[None, :, None], axis=2)[..., 0]
    mean_x, mean_xx = sum_x / count, sum_xx / count
    mean_y, mean_xy, mean_yy = response_sums / count
    covariance = mean_xy - mean_x * mean_y
    variance_x, variance_y = (mean_xx - mean_x**2).clip(0), (mean_yy - mean_y**2).clip(0)
    slope = divide_or_nan(covariance, variance_x)
    r = divide_or_nan(covariance, np.sqrt(variance_x * variance_y)).clip(-1, 1)
    return np.column_stack([slope, mean_y - slope * mean_x, r])


def _add_line_intervals(
    point_estimates: FloatArray, resampled_lines: FloatArray, durations: list[_DurationSums]
) -> list[Estimate]:
    """Return the slope, the intercept and r with their bootstrap limits."""
    unit_speech_seconds = sum(sums.speech_moments[:, [1]] for sums in durations)
    unit_sizes = unit_speech_seconds * np.ones(len(point_estimates))
    limits = resampling.compute_percentile_interval(point_estimates, resampled_lines, unit_sizes)
    limits[:, 2] = limits[:, 2].clip(-1, 1)
    return [Estimate(*row) for row in np.vstack([point_estimates, limits]).T.tolist()]


def _estimate_g(costs_by_g: FloatArray, g_values: IndexArray, unit_count: int) -> Estimate:
    best_g = _select_lowest_regret_g(costs_by_g, g_values)
    if unit_count < 2:
        return Estimate(int(best_g[0]), np.nan, np.nan)
    quantiles = [(1 - resampling.CONFIDENCE_LEVEL) / 2, (1 + resampling.CONFIDENCE_LEVEL) / 2]
    low, high = np.quantile(best_g[1:], quantiles, method="nearest")
    return Estimate(int(best_g[0]), float(low), float(high))


def _select_lowest_regret_g(costs_by_g: FloatArray, g_values: IndexArray) -> IndexArray:
    """Select, for each draw, the g that minimizes mean + standard deviation of the regret.

    The regret of a g at one duration is its cost minus that of the best g there.
    """
    costs = np.ma.masked_invalid(costs_by_g)
    regret = costs - costs.min(axis=1, keepdims=True)
    scores = (regret.mean(axis=0) + regret.std(axis=0)).filled(np.inf).round(_REGRET_TIE_DECIMALS)
    # A g that is missing at some duration is not comparable with the others, so it ranks last.
    order = np.lexsort([scores, -costs.count(axis=0)], axis=0)
    return np.asarray(g_values[order[0]])

"""`harness fit`: selection of the results to fit, and footnotes on the fit's limitations."""

import numpy as np
import xarray as xr

from harness.analysis.aspg.fitted_rule import Fit
from harness.analysis.aspg.regression import (
    Regression,
    fit_regression,
    get_fit_mask,
)
from harness.analysis.query.coordinates import (
    factorize_coordinates,
    format_axis_value,
    format_coordinate,
    get_config_axes,
)
from harness.analysis.query.filters import Where, select_results
from harness.analysis.query.footnotes import (
    describe_coverage,
    describe_scoring_setup,
    describe_unfinished,
)
from harness.analysis.query.loading import RunSources
from harness.analysis.query.pipeline import query_results
from harness.analysis.statistics.resampling import (
    CONFIDENCE_LEVEL,
    MIN_RELIABLE_GROUP_COUNT,
    NO_INTERVALS_NOTE,
)
from harness.common.errors import HarnessError
from harness.scoring.protocol import Protocol
from harness.store.schema import DONE
from harness_datasets.messages import format_count, format_truncated_list

SWEEP_METHOD = "gmm-bic"

_FIT_HINT = (
    f"sweep with --method {SWEEP_METHOD} --durations 100,200,300,full --k 2,4,8,16 --g 3:5, "
    "or durations that suit your recordings"
)

_MIN_SPEECH_RANGE_SECONDS = 1e-3


def fit(
    runs: RunSources,
    *,
    metric: str = "speaker_error",
    protocol: str | Protocol | None = None,
    where: Where = (),
    seed: int = 0,
) -> Fit:
    """Fit seconds per Gaussian as a linear function of seconds of speech.

    Parameters
    ----------
    runs
        One or more run directories or results datasets, with a sweep of `gmm-bic` over two or
        more durations and several values of k or g.
    metric
        The metric that defines the best k and g of each duration.
    protocol, where
        As for `harness.table`. All corpora that pass `where` are pooled.
    seed
        The seed of the bootstrap.

    Returns
    -------
    Fit
        An object with `render(format)` and `save(path)`.
    """
    results = query_results(runs, metric=metric, protocol=protocol, where=where).results
    if SWEEP_METHOD not in format_coordinate(results, "method"):
        raise HarnessError(f"the fit needs results of {SWEEP_METHOD}: {_FIT_HINT}")
    grid, footnotes = _select_largest_grid(select_results(results, {"method": SWEEP_METHOD}))
    mask = get_fit_mask(grid, metric)
    has_alternatives = mask.sum(axis=1) > 1
    duration_count = len(np.unique(grid["duration"][has_alternatives]))
    if duration_count < 2:
        raise HarnessError(
            "the fit needs two or more durations with several k or g each, "
            f"and these results have {duration_count}: {_FIT_HINT}"
        )
    fitted = grid.isel(segment=has_alternatives, config=mask[has_alternatives].any(axis=0))
    if np.ptp(fitted["speech"].to_numpy()) < _MIN_SPEECH_RANGE_SECONDS:
        raise HarnessError(
            f"all segments have the same seconds of speech, so the slope is undefined: {_FIT_HINT}"
        )
    regression = fit_regression(fitted, metric, seed)
    footnotes += describe_scoring_setup(fitted) + describe_coverage(grid)
    footnotes += describe_unfinished(grid) + _describe_limitations(regression)
    return Fit(regression, fitted, metric, footnotes)


def _select_largest_grid(results: xr.Dataset) -> tuple[xr.Dataset, list[str]]:
    """Select the k × g grid with the most finished results, and return footnotes on the choice."""
    other_axes = [axis for axis in get_config_axes(results) if axis not in ("k", "g")]
    grid_codes, _ = factorize_coordinates(results, "config", other_axes)
    result_counts = np.bincount(grid_codes, (results["status"] == DONE).sum("segment"))
    if len(result_counts) == 1:
        return results, []
    # Without filters, `select_results` drops the segments on which this grid was not planned.
    grid = select_results(results.isel(config=grid_codes == result_counts.argmax()))
    varying_axes = [axis for axis in other_axes if len(set(format_coordinate(results, axis))) > 1]
    settings = [f"{axis}={format_coordinate(grid, axis)[0]}" for axis in varying_axes]
    if (result_counts == result_counts.max()).sum() > 1:
        flags = " ".join(f"--where {setting}" for setting in settings)
        raise HarnessError(
            f"{' and '.join(varying_axes)} must have one value for the fit: "
            f"select one, as in where={settings!r} ({flags})"
        )
    return grid, [f"Fitted on the largest grid, which has {', '.join(settings)}."]


def _describe_intervals(group_count: int) -> str:
    if group_count < 2:
        return NO_INTERVALS_NOTE
    footnote = (
        f"Intervals: {CONFIDENCE_LEVEL:.0%} bootstrap over {format_count(group_count, 'group')} "
        "of recordings, with the best k and g chosen again in each resample."
    )
    if group_count < MIN_RELIABLE_GROUP_COUNT:
        footnote += " With so few groups, the intervals are approximate."
    return footnote


def _describe_limitations(regression: Regression) -> list[str]:
    footnotes = [
        _describe_intervals(regression.group_count),
        "Speech is on both sides of the regression, so r is high by construction: k and g "
        f"drawn at random reach this r in {regression.null_exceedance_fraction:.0%} of draws. "
        "Evaluate the rule by its error on another corpus.",
    ]
    if len(regression.optima) < 3:
        footnotes.append(f"Two durations are too few for a reliable fit: {_FIT_HINT}.")
    edge_durations = [
        format_axis_value("duration", optimum.duration)
        for optimum in regression.optima
        if optimum.on_grid_edge
    ]
    if edge_durations:
        durations = format_truncated_list(edge_durations)
        footnotes.append(
            f"The best k × g is at the edge of the grid for {durations}: extend the grid."
        )
    slope, intercept = regression.slope.value, regression.intercept.value
    if slope * intercept < 0 and -intercept / slope > 1:
        side = "below" if slope > 0 else "above"
        footnotes.append(
            f"The line is negative {side} {-intercept / slope:,.0f} s of speech, "
            "where the rule uses the maximum k."
        )
    return footnotes

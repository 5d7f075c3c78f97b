"""Plots of speaker count errors and of cluster purity over the merge iterations."""

from collections import Counter

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from harness.analysis.plots import style
from harness.analysis.plots.plot_data import PlotData
from harness.analysis.query import coordinates
from harness.analysis.query.aggregation import get_common_segment_mask
from harness.analysis.query.coordinates import IndexArray, format_coordinate
from harness.analysis.query.filters import Where
from harness.analysis.query.loading import RunSources
from harness.analysis.statistics.formatting import format_metric_heading

_MAX_COUNT_ERROR = 5  # larger errors are counted in the outermost columns
_MAX_MARKER_AREA = 520  # in points squared


def speaker_counts(
    results: RunSources, ax: Axes | None = None, *, metric: str = "der", where: Where = ()
) -> Axes:
    """Plot each method's distribution of hypothesis minus reference speaker counts.

    Parameters
    ----------
    results : Dataset, path or list of them
        Results or run directories.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.
    metric : str
        The metric that orders the methods and selects the best configuration of a grid.
    where : mapping, str or list of str
        Filters, as in `harness.table`.

    Returns
    -------
    Axes
    """
    data = PlotData.from_runs(results, metric, where)
    scored_series = [
        series
        for series in data.build_series()
        if np.isfinite(data.costs[0, series.best_configs[0]])
    ]
    count_errors = data.results["hypothesis_speakers"] - data.results["reference_speakers"]
    clipped_errors = count_errors.to_numpy().clip(-_MAX_COUNT_ERROR, _MAX_COUNT_ERROR)
    common_mask = get_common_segment_mask(data.results)
    bins = np.arange(-_MAX_COUNT_ERROR, _MAX_COUNT_ERROR + 1)
    ax = style.prepare_axes(ax, height=1.2 + 0.34 * max(len(scored_series), 2))
    for row, series in enumerate(scored_series):
        config = series.best_configs[0]
        errors = clipped_errors[common_mask[:, config], config]
        fractions = (errors[:, None] == bins).mean(axis=0)
        color = data.get_line_style(config)["color"]
        areas = _MAX_MARKER_AREA * fractions
        ax.scatter(bins, np.full(len(bins), row), areas, color, alpha=0.45, lw=0)
        for x, fraction in zip(bins[fractions > 0], fractions[fractions > 0], strict=True):
            text = ax.text(x, row, f"{100 * fraction:.0f}", ha="center", va="center", size=7.5)
            text.set_in_layout(False)
    ax.axvspan(-0.5, 0.5, color=style.LIGHT_GREY, alpha=0.6, linewidth=0, zorder=0)
    tick_labels = [f"{error:+}".replace("-", "−") if error else "0" for error in bins]
    ax.set_xticks(bins, [f"≤{tick_labels[0]}", *tick_labels[1:-1], f"≥{tick_labels[-1]}"])
    ax.set_xlim(-_MAX_COUNT_ERROR - 0.6, _MAX_COUNT_ERROR + 0.6)
    ax.set_xlabel("Hypothesis speakers − reference speakers")
    style.set_row_labels(ax, [series.label for series in scored_series])
    data.set_title(ax, "Speaker counts", "numbers: % of segments")
    return ax


def purity_by_iteration(
    results: RunSources, ax: Axes | None = None, *, metric: str = "der", where: Where = ()
) -> Axes:
    """Plot purity and a metric at each merge iteration, for methods that store their iterations.

    Parameters
    ----------
    results : Dataset, path or list of them
        Results or run directories.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.
    metric : str
        The metric to plot.
    where : mapping, str or list of str
        Filters, as in `harness.table`.

    Returns
    -------
    Axes
    """
    data = PlotData.from_runs(results, metric, where, iterations=True)
    purities, values = data.get_values("purity")[0], data.get_values()[0]
    labels = coordinates.format_config_labels(data.results, exclude_axes=["iteration"])
    methods = format_coordinate(data.results, "method")
    metric_heading = format_metric_heading(metric)
    traces = _find_distinct_traces(data)
    plotted_traces = traces[: len(style.LINE_STYLES)]

    ax = style.prepare_axes(ax, height=4.3)
    handles: dict[str, Artist] = {}
    trace_counts: Counter[str] = Counter()
    for trace in plotted_traces:
        label, method = labels[trace[0]], methods[trace[0]]
        line_style = data.get_line_style(trace[0])
        line_style["linestyle"] = style.LINE_STYLES[trace_counts[method]]
        trace_counts[method] += 1
        iterations = np.arange(len(trace))
        (handles[f"{label}: purity"],) = ax.plot(
            iterations, purities[trace], markevery=len(trace) // 10 + 1, markersize=5, **line_style
        )
        (handles[f"{label}: {metric_heading.removesuffix(' (%)')}"],) = ax.plot(
            iterations, values[trace], lw=1, color=style.DARK_GREY, ls=line_style["linestyle"]
        )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="Iteration", ylabel=f"Purity (%) and {metric_heading}", ylim=(0, 101))
    ax.grid(color=style.LIGHT_GREY)
    style.add_legend(ax, handles)
    is_truncated = len(plotted_traces) < len(traces)
    note = f"best {len(plotted_traces)} of {len(traces)}" if is_truncated else ""
    data.set_title(ax, "Merging", note)
    return ax


def _find_distinct_traces(data: PlotData) -> list[IndexArray]:
    """Group the configurations that differ only in their iteration, best group first.

    An oracle selects from the trace of its parent method, so only the parent's copy is returned.
    """
    other_axes = [axis for axis in coordinates.get_config_axes(data.results) if axis != "iteration"]
    trace_codes, _ = coordinates.factorize_coordinates(data.results, "config", other_axes)
    is_oracle = coordinates.get_oracle_mask(data.results)
    traces = sorted(coordinates.group_indices(trace_codes), key=lambda trace: is_oracle[trace[0]])
    purities = data.get_values("purity")[0]
    # In reverse order, the first non-oracle trace overwrites its duplicates.
    distinct_traces = {purities[trace].tobytes(): trace for trace in reversed(traces)}
    return sorted(distinct_traces.values(), key=lambda trace: data.costs[0, trace].min())

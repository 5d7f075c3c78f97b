"""Plots that compare methods: by rank, by duration, by corpus and by speed."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from harness.analysis.plots import style
from harness.analysis.plots.plot_data import PlotData
from harness.analysis.query import coordinates
from harness.analysis.query.coordinates import IndexArray, format_coordinate
from harness.analysis.query.filters import Where
from harness.analysis.query.loading import RunSources
from harness.analysis.statistics.formatting import format_metric_heading, format_metric_value

_MAX_RANKING_ROWS = 12
_MAX_UNROTATED_LABEL_CHARACTERS = 60
_ERROR_BAR_NOTE = "bars: 95% intervals"


def ranking(
    results: RunSources, ax: Axes | None = None, *, metric: str = "der", where: Where = ()
) -> Axes:
    """Plot the configurations from best to worst, with 95% confidence intervals.

    Up to 12 are shown: the best of each method, and then the best of the remainder.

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
    data = PlotData.from_runs(results, metric, where)
    costs, values = data.costs[0], data.get_values()[0]
    error_bars = data.compute_error_bars()[:, 0]
    order = np.argsort(costs, kind="stable")[: np.isfinite(costs).sum()]
    configs = _select_ranking_rows(data, order)
    ax = style.prepare_axes(ax, height=1.15 + 0.26 * max(len(configs), 2))
    for row, config in enumerate(configs):
        line_style = data.get_line_style(config)
        ax.errorbar(values[config], row, xerr=error_bars[:, [config]], **line_style)
        ax.annotate(
            format_metric_value(data.estimates[metric].to_numpy()[0, config], metric),
            (1, row),
            (36, 0),
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            ha="right",
            va="center",
            fontsize=9,
        )
    ranks = np.searchsorted(costs[order], costs[configs]) + 1
    labels = [f"{rank}. {data.labels[config]}" for rank, config in zip(ranks, configs, strict=True)]
    style.set_row_labels(ax, labels)
    ax.set_xlim(left=0)
    ax.set_xlabel(format_metric_heading(metric))
    ax.grid(axis="x", color=style.LIGHT_GREY)
    note = _ERROR_BAR_NOTE
    if len(configs) < len(costs):
        note += f" · {len(configs)} of {len(costs):,} configurations"
    data.set_title(ax, note=note)
    return ax


def error_by_duration(
    results: RunSources, ax: Axes | None = None, *, metric: str = "der", where: Where = ()
) -> Axes:
    """Plot a metric against segment duration on one corpus, with a line for each method.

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
    data = PlotData.from_runs(results, metric, where, fixed_axes=["corpus"])
    durations = list(format_coordinate(data.estimates, "duration"))
    ax = _plot_series_by_block(data, ax, durations, connect_points=True)
    ax.set_xlabel("Segment duration (s)")
    data.set_title(ax, note=_ERROR_BAR_NOTE)
    return ax


def corpora(
    results: RunSources, ax: Axes | None = None, *, metric: str = "der", where: Where = ()
) -> Axes:
    """Plot a metric for each method on each corpus, at one duration.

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
    data = PlotData.from_runs(results, metric, where, fixed_axes=["duration"])
    corpus_labels = list(coordinates.format_corpus_labels(data.estimates))
    ax = _plot_series_by_block(data, ax, corpus_labels, connect_points=False)
    if sum(map(len, corpus_labels)) > _MAX_UNROTATED_LABEL_CHARACTERS:
        ax.tick_params(axis="x", labelrotation=12, labelsize=7)
    ax.set_xlabel("Corpus")
    data.set_title(ax, note=_ERROR_BAR_NOTE)
    return ax


def accuracy_against_speed(
    results: RunSources, ax: Axes | None = None, *, metric: str = "der", where: Where = ()
) -> Axes:
    """Plot a metric against speed for each configuration, with the Pareto front of non-oracles.

    Imported systems have no timing and `single-speaker` computes nothing, so both are omitted.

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
    data = PlotData.from_runs(results, metric, where)
    speeds, values = data.get_values("speed")[0], data.get_values()[0]
    is_timed = np.isfinite(speeds + values) & ~coordinates.get_single_speaker_mask(data.results)
    config_axes = coordinates.get_config_axes(data.results)
    labels = np.array(
        coordinates.format_config_labels(data.results, exclude_axes=config_axes), object
    )
    ax = style.prepare_axes(ax, height=4.4)
    handles: dict[str, Artist] = {}
    for label in dict.fromkeys(labels[is_timed]):
        configs = np.flatnonzero(is_timed & (labels == label))
        (handles[label],) = ax.plot(
            speeds[configs],
            values[configs],
            linestyle="none",
            markersize=7 if len(configs) < 10 else 4,
            zorder=3 + 1 / len(configs),  # a large grid must not cover a single point
            rasterized=len(configs) > style.RASTERIZE_THRESHOLD,
            **data.get_line_style(configs[0]),
        )
    candidates = np.flatnonzero(is_timed & ~coordinates.get_oracle_mask(data.results))
    fastest_first = candidates[np.argsort(-speeds[candidates])]
    costs = data.costs[0, fastest_first]
    pareto_front = fastest_first[costs == np.minimum.accumulate(costs)]
    if len(pareto_front) > 1:
        (handles["Pareto front"],) = ax.step(
            speeds[pareto_front], values[pareto_front], where="post", color=style.GREY, lw=0.8
        )
    style.set_log_x_axis(ax)
    ax.set_ylim(0, 1.1 * values[is_timed].max(initial=0) or 1)
    ax.set_xlabel("Speed (× real time)")
    ax.set_ylabel(format_metric_heading(metric))
    ax.grid(color=style.LIGHT_GREY)
    style.add_legend(ax, handles)
    data.set_title(ax, "Speed and accuracy")
    return ax


def _select_ranking_rows(data: PlotData, order: IndexArray) -> IndexArray:
    """Limit the ranked configurations `order`, giving priority to the best of each method."""
    methods = format_coordinate(data.results, "method")[order]
    _, best_per_method = coordinates.factorize_rows([methods], len(order))
    positions_by_priority = list(dict.fromkeys([*best_per_method, *range(len(order))]))
    return order[sorted(positions_by_priority[:_MAX_RANKING_ROWS])]


def _plot_series_by_block(
    data: PlotData, ax: Axes | None, block_labels: list[str], *, connect_points: bool
) -> Axes:
    """Plot every series over the blocks, offset horizontally so that error bars do not overlap."""
    all_series, values = data.build_series(), data.get_values()
    error_bars = data.compute_error_bars()
    ax = style.prepare_axes(ax, height=3.9 + 0.1 * len(all_series))
    blocks = np.arange(len(block_labels))
    spacing = min(0.04, 0.3 / len(all_series)) * (1 if connect_points else 2.4)
    handles: dict[str, Artist] = {}
    for index, series in enumerate(all_series):
        configs = series.best_configs
        x = blocks + spacing * (index - (len(all_series) - 1) / 2)
        y = values[blocks, configs]
        line_style = data.get_line_style(configs[0], is_best_of_grid=len(series.configs) > 1)
        y_errors = error_bars[:, blocks, configs]
        ax.errorbar(x, y, y_errors, fmt="none", ecolor=line_style["color"], alpha=0.45)
        line_style["linestyle"] = series.line_style if connect_points else "none"
        if not connect_points:
            line_style["fillstyle"] = style.FILL_STYLE_BY_LINE_STYLE[series.line_style]
        is_finite = np.isfinite(y)
        (handles[series.label],) = ax.plot(x[is_finite], y[is_finite], markersize=5.5, **line_style)
    ax.set_xticks(blocks, [style.wrap_label(label, 24) for label in block_labels])
    ax.set_xlim(-0.5, len(blocks) - 0.5)
    ax.set_ylim(bottom=0)
    ax.set_ylabel(format_metric_heading(data.metric))
    ax.grid(axis="y", color=style.LIGHT_GREY)
    style.add_legend(ax, handles)
    return ax

"""Plots of a metric against the swept parameters."""

from collections import Counter

import numpy as np
from matplotlib import colormaps, colors, patches
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh

from harness.analysis.aspg.regression import compute_seconds_per_gaussian
from harness.analysis.plots import style
from harness.analysis.plots.plot_data import PlotData
from harness.analysis.query import coordinates
from harness.analysis.query.aggregation import (
    divide_or_nan,
    get_common_segment_mask,
    get_metric,
    sum_by_group,
)
from harness.analysis.query.coordinates import FloatArray, IndexArray, format_coordinate
from harness.analysis.query.filters import Where
from harness.analysis.query.loading import RunSources
from harness.analysis.statistics.formatting import format_metric_heading

PAPER_OPTIMAL_RANGE = (5, 12)
"""The range of seconds per Gaussian in which Imseng and Friedland report the lowest error."""

_AXIS_LABELS = {
    "k": "k (initial clusters)",
    "g": "g (Gaussians per cluster)",
    "theta": "θ (distance threshold)",
    "min_duration": "min_duration (s)",
}
_MAX_TICKS = 16
_MAX_TICK_LABEL_LENGTH = 16
_MAX_EXPLICIT_NUMERIC_TICKS = 8
_MAX_ANNOTATED_CELLS = 120
_DARK_CELL_BRIGHTNESS = 0.55
_MANY_CURVES_THRESHOLD = 8  # above this, only each method's two best curves are labelled
_MAX_LABELLED_CURVES = 10
_MAX_LINES = 100


def heat_map(
    results: RunSources,
    ax: Axes | None = None,
    *,
    rows: str = "k",
    columns: str = "g",
    metric: str = "der",
    where: Where = (),
) -> Axes:
    """Plot a metric over two parameters, and outline the best cell.

    If other parameters vary too, each cell shows its best configuration.

    Parameters
    ----------
    results : Dataset, path or list of them
        Results or run directories.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.
    rows, columns : str
        The parameters on the y axis and the x axis.
    metric : str
        The metric to plot.
    where : mapping, str or list of str
        Filters, as in `harness.table`.

    Returns
    -------
    Axes
    """
    data = PlotData.from_runs(results, metric, where, required_parameters=[rows, columns])
    row_indices, row_labels = _factorize_parameter(data, rows)
    column_indices, column_labels = _factorize_parameter(data, columns)
    order = np.argsort(data.costs[0], kind="stable")
    _, first_in_cell = coordinates.factorize_rows(
        [row_indices[order], column_indices[order]], len(order)
    )
    best_configs = order[first_in_cell]
    cells = np.full((len(row_labels), len(column_labels)), np.nan)
    values = data.get_values()[0]
    cells[row_indices[best_configs], column_indices[best_configs]] = values[best_configs]

    ax = style.prepare_axes(ax)
    colormap = colormaps["cividis" if get_metric(metric).higher_is_better else "cividis_r"]
    y_edges, x_edges = (np.arange(size + 1) - 0.5 for size in cells.shape)
    is_rasterized = cells.size > style.RASTERIZE_THRESHOLD / 4
    mesh = ax.pcolormesh(x_edges, y_edges, cells, cmap=colormap, rasterized=is_rasterized)
    colorbar = ax.figure.colorbar(
        mesh, cax=ax.inset_axes((1.03, 0, 0.03, 1)), label=format_metric_heading(metric)
    )
    colorbar.ax.tick_params(labelsize=9)
    if max(cells.shape) <= _MAX_TICKS and cells.size <= _MAX_ANNOTATED_CELLS:
        _annotate_cells(ax, mesh, cells)
    corner = (column_indices[best_configs[0]] - 0.5, row_indices[best_configs[0]] - 0.5)
    ax.add_patch(patches.Rectangle(corner, 1, 1, fill=False, color=style.RED, lw=2, clip_on=False))
    ax.set_xticks(*_select_ticks(column_labels))
    ax.set_yticks(*_select_ticks(row_labels))
    ax.set(xlabel=_format_axis_label(columns), ylabel=_format_axis_label(rows))
    has_one_config_per_cell = len(best_configs) == len(order)
    note = "outlined: best (oracle)" if has_one_config_per_cell else "best per cell (oracle)"
    data.set_title(ax, _format_method_names(data), note)
    return ax


def parameter_curves(
    results: RunSources,
    ax: Axes | None = None,
    *,
    axis: str = "theta",
    metric: str = "der",
    where: Where = (),
) -> Axes:
    """Plot a metric against one parameter, with a curve per combination of the other parameters.

    Methods without the parameter are drawn as horizontal lines.

    Parameters
    ----------
    results : Dataset, path or list of them
        Results or run directories.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.
    axis : str
        The parameter on the x axis.
    metric : str
        The metric to plot.
    where : mapping, str or list of str
        Filters, as in `harness.table`.

    Returns
    -------
    Axes
    """
    swept_results = PlotData.from_runs(results, metric, where, required_parameters=[axis]).results
    all_results = PlotData.from_runs(results, metric, where, fixed_axes=()).results
    data = PlotData(all_results.sel(segment=swept_results["segment"]), metric)
    values = data.get_values()[0]
    methods = format_coordinate(data.results, "method")
    level_indices, level_labels = _factorize_parameter(data, axis)
    levels = [coordinates.parse_coordinate_value(axis, label) for label in level_labels]
    is_numeric = all(isinstance(level, int | float) for level in levels)
    level_positions = np.array(levels, float) if is_numeric else np.arange(len(levels))
    curves = _group_curves(data, axis, level_indices)
    curve_labels = coordinates.format_config_labels(data.results, exclude_axes=[axis])

    ax = style.prepare_axes(ax, height=4.6)
    handles: dict[str, Artist] = {}
    labelled_counts: Counter[str] = Counter()
    max_per_method = 2 if len(curves) > _MANY_CURVES_THRESHOLD else len(style.LINE_STYLES)
    for configs in curves:
        first_config = configs[0]
        method = methods[first_config]
        line_style = data.get_line_style(first_config)
        is_labelled = (
            labelled_counts[method] < max_per_method and len(handles) < _MAX_LABELLED_CURVES
        )
        if is_labelled:
            line_style |= {"linestyle": style.LINE_STYLES[labelled_counts[method]], "markersize": 5}
            labelled_counts[method] += 1
        if len(configs) == 1:
            if is_labelled:
                line = ax.axhline(values[first_config], linewidth=1, **line_style)
                handles[data.labels[first_config]] = line
            continue
        x, y = level_positions[level_indices[configs]], values[configs]
        if is_labelled:
            (line,) = ax.plot(x, y, markevery=len(configs) // 12 + 1, **line_style)
            handles[curve_labels[first_config]] = line
        elif len(ax.lines) < _MAX_LINES:
            ax.plot(x, y, color=line_style["color"], lw=0.6, alpha=0.25)
    if not is_numeric or len(levels) <= _MAX_EXPLICIT_NUMERIC_TICKS:
        tick_indices, tick_labels = _select_ticks(level_labels)
        ax.set_xticks(level_positions[tick_indices], tick_labels)
    ax.set(xlabel=_format_axis_label(axis), ylabel=format_metric_heading(metric), ylim=(0, None))
    ax.grid(color=style.LIGHT_GREY)
    style.add_legend(ax, handles)
    data.set_title(ax, note="legend: each method's best" if len(handles) < len(curves) else "")
    return ax


def box_plot(
    results: RunSources,
    ax: Axes | None = None,
    *,
    axis: str = "k",
    metric: str = "der",
    where: Where = (),
) -> Axes:
    """Plot a metric's distribution over all other parameters, for each value of one parameter.

    Parameters
    ----------
    results : Dataset, path or list of them
        Results or run directories.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.
    axis : str
        The parameter on the x axis.
    metric : str
        The metric to plot.
    where : mapping, str or list of str
        Filters, as in `harness.table`.

    Returns
    -------
    Axes
    """
    data = PlotData.from_runs(results, metric, where, required_parameters=[axis])
    level_indices, level_labels = _factorize_parameter(data, axis)
    values = data.get_values()[0]
    samples = [values[configs] for configs in coordinates.group_indices(level_indices)]
    ax = style.prepare_axes(ax, height=3.2)
    ax.boxplot(
        [sample[np.isfinite(sample)] for sample in samples],
        positions=range(len(level_labels)),
        widths=0.5,
        patch_artist=True,
        boxprops={"facecolor": data.get_line_style(0)["color"]},
        medianprops={"color": style.DARK_GREY, "linewidth": 1.5},
    )
    ax.set_xticks(*_select_ticks(level_labels))
    ax.set(xlabel=_format_axis_label(axis), ylabel=format_metric_heading(metric), ylim=(0, None))
    ax.grid(axis="y", color=style.LIGHT_GREY)
    data.set_title(ax, _format_method_names(data), f"quartiles of {len(values):,} configurations")
    return ax


def error_by_seconds_per_gaussian(
    results: RunSources, ax: Axes | None = None, *, metric: str = "der", where: Where = ()
) -> Axes:
    """Plot a metric against the mean seconds of speech per Gaussian, speech / (k × g).

    There is one point for each k, g and duration. The divisor is the k that the engine used.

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
    data = PlotData.from_runs(
        results, metric, where, fixed_axes=["corpus"], required_parameters=["k", "g"]
    )
    estimates, values = data.estimates, data.get_values()
    block_codes, _ = coordinates.factorize_coordinates(
        data.results, "segment", coordinates.BLOCK_AXES
    )
    mask = get_common_segment_mask(data.results)
    sums = sum_by_group(np.where(mask, compute_seconds_per_gaussian(data.results), 0), block_codes)
    seconds_per_gaussian = divide_or_nan(sums, estimates["segments"].to_numpy())
    ax = style.prepare_axes(ax, height=4.4)
    handles: dict[str, Artist] = {}
    block_colors = colormaps["viridis"](np.linspace(0, 0.9, len(values)))
    is_rasterized = values.size > style.RASTERIZE_THRESHOLD
    for block, duration in enumerate(format_coordinate(estimates, "duration")):
        x, y, color = seconds_per_gaussian[block], values[block], block_colors[block]
        (points,) = ax.plot(x, y, "o", color=color, ms=3.5, alpha=0.8, rasterized=is_rasterized)
        handles[coordinates.format_axis_value("duration", duration)] = points
        best = data.costs[block].argmin()
        ax.plot(x[best], y[best], "*", color=color, ms=13, mec=style.DARK_GREY, mew=0.6, zorder=3)
    handles["paper's optimal range"] = ax.axvspan(
        *PAPER_OPTIMAL_RANGE, color=style.LIGHT_GREY, zorder=0
    )
    style.set_log_x_axis(ax)
    ax.set_xlabel("Seconds of speech per Gaussian")
    ax.set(ylabel=format_metric_heading(metric), ylim=(0, None))
    style.add_legend(ax, handles)
    data.set_title(ax, _format_method_names(data), "stars: best per duration (oracle)")
    return ax


def _annotate_cells(ax: Axes, mesh: QuadMesh, cells: FloatArray) -> None:
    """Print each cell's value in a color that contrasts with the cell."""
    for row, column in np.argwhere(np.isfinite(cells)):
        value = cells[row, column]
        _, _, brightness = colors.rgb_to_hsv(mesh.cmap(mesh.norm(value))[:3])
        color = "white" if brightness < _DARK_CELL_BRIGHTNESS else "black"
        text = ax.text(column, row, f"{value:.1f}", ha="center", va="center", size=8, color=color)
        text.set_in_layout(False)


def _group_curves(data: PlotData, axis: str, level_indices: IndexArray) -> list[IndexArray]:
    """Group the configurations that differ only in `axis`: best curve first, single points last."""
    costs = data.costs[0]
    config_axes = (*coordinates.get_config_axes(data.results), "oracle")
    other_axes = [name for name in config_axes if name != axis]
    curve_codes, _ = coordinates.factorize_coordinates(data.results, "config", other_axes)
    curves = [
        configs[np.argsort(level_indices[configs])]
        for configs in coordinates.group_indices(curve_codes)
        if np.isfinite(costs[configs]).any()
    ]
    return sorted(curves, key=lambda configs: (len(configs) == 1, costs[configs].min()))


def _factorize_parameter(data: PlotData, parameter: str) -> tuple[IndexArray, list[str]]:
    """Return each configuration's index into the sorted values of `parameter`, and the values."""
    labels = format_coordinate(data.results, parameter)
    ranks = coordinates.rank_coordinate(data.results, parameter)
    has_parameter = labels != ""
    unique_ranks, first_indices = np.unique(ranks[has_parameter], return_index=True)
    return np.searchsorted(unique_ranks, ranks), list(labels[has_parameter][first_indices])


def _select_ticks(labels: list[str]) -> tuple[IndexArray, list[str]]:
    """Return the indices and escaped text of up to `_MAX_TICKS` evenly spaced labels."""
    step = (len(labels) - 1) // _MAX_TICKS + 1
    indices = np.arange(0, len(labels), step)
    return indices, [style.wrap_label(labels[index], _MAX_TICK_LABEL_LENGTH) for index in indices]


def _format_axis_label(parameter: str) -> str:
    return _AXIS_LABELS.get(parameter, style.escape_text(parameter))


def _format_method_names(data: PlotData) -> str:
    return ", ".join(dict.fromkeys(format_coordinate(data.results, "method")))

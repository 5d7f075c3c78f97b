"""Plots of a search: its progress, and the metric against each parameter."""

from collections.abc import Callable

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from harness.analysis.plots import style
from harness.analysis.query.searches import format_tuning_corpora
from harness.analysis.statistics.formatting import format_metric_heading
from harness.common.parameter_values import format_value
from harness.scoring.metrics import METRICS
from harness.store.search_records import Search, Trial
from harness.store.searches import SearchResult


def plot_search_progress(results: xr.Dataset, result: SearchResult) -> Axes:
    """Plot each trial's value, and the best so far, for a search that has a complete trial."""
    search = result.search
    ax, handles = _plot_trials(results, result, lambda trial: trial.number)
    trials = result.list_complete_trials()
    extremum = np.maximum if METRICS[search.metric].higher_is_better else np.minimum
    best_values = extremum.accumulate([_get_display_value(search, trial) for trial in trials])
    numbers = [*(trial.number for trial in trials), result.trials[-1].number]
    (handles["best so far"],) = ax.step(
        numbers, [*best_values, best_values[-1]], where="post", color=style.RED
    )
    ax.set_xlabel("Trial")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    style.add_legend(ax, handles)
    return ax


def plot_parameter_effect(results: xr.Dataset, result: SearchResult, name: str) -> Axes:
    """Plot each trial's value against the searched parameter `name`."""
    axis = result.search.axes[name]

    def get_position(trial: Trial) -> float:
        value = trial.parameters[name]
        return axis.choices.index(value) if axis.choices else float(value or 0)

    ax, handles = _plot_trials(results, result, get_position)
    if axis.choices:
        labels = [style.wrap_label(format_value(choice), 16) for choice in axis.choices]
        ax.set_xticks(range(len(labels)), labels)
        ax.set_xlim(-0.5, len(labels) - 0.5)
    elif axis.is_logarithmic:
        style.set_log_x_axis(ax)
    ax.set_xlabel(style.escape_text(name))
    style.add_legend(ax, handles)
    return ax


def _plot_trials(
    results: xr.Dataset, result: SearchResult, get_position: Callable[[Trial], float]
) -> tuple[Axes, dict[str, Artist]]:
    search, best_trial = result.search, result.find_best_trial()
    pruned_trials = [trial for trial in result.trials if trial.state == "pruned"]
    series = [
        ("pruned (estimate)", pruned_trials, "x", style.GREY, 14),
        ("complete", result.list_complete_trials(), "o", style.BLUE, 14),
        ("best", [best_trial] if best_trial else [], "*", style.RED, 130),
    ]
    ax = style.prepare_axes(None)
    handles: dict[str, Artist] = {}
    for label, trials, marker, color, size in series:
        if trials:
            handles[label] = ax.scatter(
                [get_position(trial) for trial in trials],
                [_get_display_value(search, trial) for trial in trials],
                s=size,
                color=color,
                marker=marker,
                linewidths=0.8,
                rasterized=len(trials) > style.RASTERIZE_THRESHOLD,
            )
    ax.set(ylabel=format_metric_heading(search.metric), ylim=(0, None))
    ax.grid(color=style.LIGHT_GREY)
    style.set_title(
        ax,
        f"Trials of {search.method} on {format_tuning_corpora(results, search)}",
        f"oracle; protocol {search.protocol.name}; speech regions: {search.sad}",
    )
    return ax, handles


def _get_display_value(search: Search, trial: Trial) -> float:
    assert trial.value is not None
    return trial.value * METRICS[search.metric].display_scale

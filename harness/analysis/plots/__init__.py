"""Plot functions. Each takes results, draws on an optional Axes, and returns that Axes.

A plot that shows a single corpus or duration uses the first corpus and its longest duration, and
names them in its title. Pass `where` to select others.
"""

from harness.analysis.plots.aspg_fit import chance_of_r, fitted_line
from harness.analysis.plots.parameters import (
    box_plot,
    error_by_seconds_per_gaussian,
    heat_map,
    parameter_curves,
)
from harness.analysis.plots.rankings import (
    accuracy_against_speed,
    corpora,
    error_by_duration,
    ranking,
)
from harness.analysis.plots.speakers import purity_by_iteration, speaker_counts
from harness.analysis.plots.timeline import error_timeline

__all__ = [
    "accuracy_against_speed",
    "box_plot",
    "chance_of_r",
    "corpora",
    "error_by_duration",
    "error_by_seconds_per_gaussian",
    "error_timeline",
    "fitted_line",
    "heat_map",
    "parameter_curves",
    "purity_by_iteration",
    "ranking",
    "speaker_counts",
]

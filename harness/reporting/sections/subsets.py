"""Split results into the subsets that individual plots show, and collect plots into sections."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from harness.analysis.query import aggregation, coordinates
from harness.analysis.query.aggregation import compute_metric_terms, get_common_segment_mask
from harness.analysis.query.coordinates import BLOCK_AXES, BoolArray, format_coordinate
from harness.analysis.query.filters import select_results
from harness.reporting.html_page import Section, assign_file_stems

CORPUS_AXES = ("dataset", "condition")


class Subset(NamedTuple):
    """The results that one plot shows, and a name that distinguishes them from other subsets."""

    name: str
    results: xr.Dataset


class DeferredPlot(NamedTuple):
    """A named plot that is drawn only if its section includes it."""

    name: str
    draw: Callable[[], Axes]


def split_results(results: xr.Dataset, metric: str, by: Sequence[str] = BLOCK_AXES) -> list[Subset]:
    """Split `results` by the segment axes `by`, omitting subsets where `metric` is undefined."""
    _, denominators = compute_metric_terms(results, metric, get_common_segment_mask(results))
    is_scored = (denominators > 0).any(axis=1)
    block_codes, first_segments = coordinates.factorize_coordinates(results, "segment", by)
    scored_counts = np.bincount(block_codes, is_scored)
    blocks = results.isel(segment=first_segments)
    axis_labels = [format_coordinate(blocks, axis) for axis in by]
    subsets = []
    for block in coordinates.argsort_by_axes(blocks, by):
        if scored_counts[block]:
            name = " ".join(labels[block] for labels in axis_labels)
            subsets.append(Subset(name, select_results(results.isel(segment=block_codes == block))))
    return subsets


def select_configs(results: xr.Dataset, mask: BoolArray) -> xr.Dataset:
    """Select the configurations in `mask`, on the segments for which they were planned."""
    return select_results(results.isel(config=mask))


def find_leading_configs(block: xr.Dataset, metric: str) -> list[int]:
    """Find the position in `block` of each method's best scored configuration, best first.

    Oracles and `single-speaker` come last.
    """
    values = aggregation.compute_metric_values(aggregation.pool_segments(block), metric)[0]
    costs = aggregation.convert_to_costs(values, metric)
    methods = format_coordinate(block, "method")
    is_single_speaker = coordinates.get_single_speaker_mask(block)
    order = np.lexsort([costs, is_single_speaker, coordinates.get_oracle_mask(block)])
    order = order[np.isfinite(costs[order])]
    _, first_indices = np.unique(methods[order].astype(str), return_index=True)
    return list(order[np.sort(first_indices)].tolist())


def count_swept_values(results: xr.Dataset) -> dict[str, dict[str, int]]:
    """Count values by method and then by parameter, for the parameters that have several."""
    methods = format_coordinate(results, "method")
    value_counts: dict[str, dict[str, int]] = {method: {} for method in methods}
    for parameter in coordinates.get_parameter_names(results):
        if parameter == "run":
            continue
        values = format_coordinate(results, parameter)
        for method, counts in value_counts.items():
            value_count = len(set(values[methods == method]))
            if value_count > 1:
                counts[parameter] = value_count
    return value_counts


def build_plot_section(
    title: str, description: str, plots: Sequence[DeferredPlot], max_plots: int
) -> Section | None:
    """Build a section from up to `max_plots` evenly spaced `plots`, or None if there are none."""
    if not plots:
        return None
    indices = np.unique(np.linspace(0, len(plots) - 1, max_plots).round().astype(int))
    if len(indices) < len(plots):
        description += (
            f" Showing {len(indices)} of {len(plots)} plots; "
            "select others with --dataset, --durations and --method."
        )
    figures = assign_file_stems((plots[index].name, plots[index].draw()) for index in indices)
    return Section(title, [description], figures=figures)

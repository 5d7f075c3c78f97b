"""The data behind one plot: filtered and pooled results, with their labels and styles."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from harness.analysis.plots import style
from harness.analysis.query import coordinates, footnotes
from harness.analysis.query.aggregation import convert_to_costs, get_metric
from harness.analysis.query.coordinates import BLOCK_AXES, FloatArray, IndexArray, format_coordinate
from harness.analysis.query.filters import Where, list_requested_methods, select_results
from harness.analysis.query.loading import RunSources, load_results
from harness.analysis.query.pipeline import query_results
from harness.analysis.query.run_attributes import get_protocol
from harness.analysis.statistics.estimates import compute_estimates
from harness.common.errors import HarnessError
from harness.scoring.diagnostic_metrics import needs_diagnostic_parts
from harness.store.schema import FAILED, IMPORTED, PENDING

type BlockAxis = Literal["corpus", "duration"]

MAX_SERIES = 12


@dataclass(frozen=True)
class Series:
    """One line of a plot: a single configuration, or the best of a method's grid in each block.

    Attributes
    ----------
    label : str
        The legend text.
    configs : ndarray of shape (n_candidates,)
        Indices of the configurations that the series represents.
    best_configs : ndarray of shape (n_blocks,)
        Index of the best of `configs` in each block.
    line_style : str
        A matplotlib line style, which distinguishes series of the same method.
    """

    label: str
    configs: IndexArray
    best_configs: IndexArray
    line_style: str


def attach_method_names(results: xr.Dataset) -> xr.Dataset:
    """Store the method names in `attrs`, so that every subset assigns them the same colors."""
    methods = results.attrs.get("methods") or sorted(set(format_coordinate(results, "method")))
    return results.assign_attrs(methods=methods)


def _select_single_value(results: xr.Dataset, axis: BlockAxis) -> xr.Dataset:
    """Select the first corpus or the longest duration."""
    if axis == "corpus":
        corpora = coordinates.format_corpus_labels(results)
        mask = corpora == corpora[0]
    else:
        durations = results["duration"].to_numpy()
        mask = durations == durations.max()
    return results if mask.all() else select_results(results.isel(segment=mask))


def _select_configs_with_parameter(results: xr.Dataset, parameter: str) -> xr.Dataset:
    is_known = parameter in coordinates.get_parameter_names(results)
    if not is_known or not any(format_coordinate(results, parameter)):
        raise HarnessError(
            f"no selected method has the parameter {parameter!r}: sweep a method that has it"
        )
    return select_results(results.isel(config=format_coordinate(results, parameter) != ""))


@dataclass(frozen=True)
class PlotData:
    """The selected results and the metric to plot.

    A block is one corpus at one duration. Blocks are ordered by corpus, in order of appearance,
    and then by increasing duration.
    """

    results: xr.Dataset
    metric: str

    @classmethod
    def from_runs(
        cls,
        runs: RunSources,
        metric: str,
        where: Where,
        *,
        fixed_axes: Sequence[BlockAxis] = ("corpus", "duration"),
        required_parameters: Sequence[str] = (),
        iterations: bool = False,
    ) -> Self:
        """Load and filter results.

        Parameters
        ----------
        runs : Dataset, path or list of them
            Results or run directories.
        metric : str
            The metric to plot.
        where : mapping, str or list of str
            Filters, as in `harness.table`.
        fixed_axes : sequence of {"corpus", "duration"}
            Axes to reduce to one value: the first corpus, or the longest duration.
        required_parameters : sequence of str
            Keep only the configurations that have all of these parameters.
        iterations : bool
            Expand each stored iteration into a configuration.

        Returns
        -------
        PlotData
        """
        results = attach_method_names(load_results(runs, methods=list_requested_methods(where)))
        # On-request metrics are computed from the stored turns, which a dataset does not have.
        source = runs if needs_diagnostic_parts([metric]) else results
        query = query_results(source, metric=metric, where=where, iterations=iterations)
        results = query.results.assign_attrs(methods=results.attrs["methods"])
        for parameter in required_parameters:
            results = _select_configs_with_parameter(results, parameter)
        for axis in fixed_axes:
            results = _select_single_value(results, axis)
        return cls(results, metric)

    @cached_property
    def estimates(self) -> xr.Dataset:
        """The pooled metrics, with dimensions (block, config)."""
        return self._compute_estimates()

    @cached_property
    def labels(self) -> list[str]:
        """The label of each configuration."""
        return coordinates.format_config_labels(self.results)

    @cached_property
    def costs(self) -> FloatArray:
        """The metric as costs of shape (n_blocks, n_configs). Lower is better; missing is inf."""
        return convert_to_costs(self.estimates[self.metric].to_numpy(), self.metric)

    def get_values(self, metric: str | None = None) -> FloatArray:
        """Return a metric's values, of shape (n_blocks, n_configs), with rates in percent."""
        metric = metric or self.metric
        return np.asarray(self.estimates[metric].to_numpy() * get_metric(metric).display_scale)

    def compute_error_bars(self) -> FloatArray:
        """Compute the confidence intervals' extents below and above the values.

        The result has shape (2, n_blocks, n_configs), in the units of `get_values`.
        """
        estimates = self._compute_estimates(interval_metrics=[self.metric])
        low, value, high = (
            estimates[self.metric + suffix].to_numpy() for suffix in ("_low", "", "_high")
        )
        extents = np.array([value - low, high - value]).clip(0)
        return np.asarray(extents * get_metric(self.metric).display_scale)

    def build_series(self) -> list[Series]:
        """Build up to `MAX_SERIES` series, in order of their median cost over the blocks."""
        methods = format_coordinate(self.results, "method")
        series_counts: Counter[str] = Counter()
        all_series = []
        for configs in self._partition_configs():
            first_config = configs[0]
            label = self.labels[first_config]
            if len(configs) > 1:
                label = f"{self._grid_labels[first_config]}, best of {len(configs)} (oracle)"
            best_configs = configs[self.costs[:, configs].argmin(axis=1)]
            method = methods[first_config]
            line_style = style.LINE_STYLES[series_counts[method] % len(style.LINE_STYLES)]
            series_counts[method] += 1
            all_series.append(Series(label, configs, best_configs, line_style))
        median_costs = [
            np.median(self.costs[:, series.configs].min(axis=1)) for series in all_series
        ]
        return [all_series[index] for index in np.argsort(median_costs)[:MAX_SERIES]]

    def get_line_style(self, config: int, *, is_best_of_grid: bool = False) -> dict[str, Any]:
        """Return keywords for `Axes.plot`. Oracles and the best of a grid get hollow markers."""
        method_style = self._config_styles[config]
        is_hollow = is_best_of_grid or coordinates.get_oracle_mask(self.results)[config]
        return {
            "color": method_style.color,
            "marker": method_style.marker,
            "markerfacecolor": "white" if is_hollow else method_style.color,
        }

    def set_title(self, ax: Axes, prefix: str = "", note: str = "") -> None:
        """Title `ax` with the corpus, duration, protocol, speech source and unfinished counts.

        `prefix` starts the title and defaults to the metric's name. `note` joins the subtitle.
        """
        speech_sources = ", ".join(dict.fromkeys(format_coordinate(self.results, "sad")))
        details = [
            f"{get_protocol(self.results).name} protocol",
            f"{speech_sources.replace(IMPORTED, 'own')} speech",
        ]
        if note:
            details.append(note)
        for status, status_name in ((FAILED, "failed"), (PENDING, "pending")):
            result_count = int((self.results["status"] == status).sum())
            if result_count:
                details.append(f"{result_count:,} {status_name}")
        prefix = prefix or get_metric(self.metric).title
        title = f"{prefix} {footnotes.format_title_suffix(self.results)}"
        style.set_title(ax, title, " · ".join(details))

    def _partition_configs(self) -> list[IndexArray]:
        """Give each configuration its own series if there are few; otherwise group by method."""
        grid_codes, _ = coordinates.factorize_coordinates(
            self.results, "config", ["method", "sad", "oracle"]
        )
        has_few_configs = len(grid_codes) <= MAX_SERIES
        partition = []
        for configs in coordinates.group_indices(grid_codes):
            if has_few_configs and len(configs) <= len(style.LINE_STYLES):
                partition += np.split(configs, len(configs))
            else:
                partition.append(configs)
        return partition

    def _compute_estimates(self, interval_metrics: Sequence[str] = ()) -> xr.Dataset:
        estimates = compute_estimates(self.results, BLOCK_AXES, interval_metrics)
        return estimates.isel(block=coordinates.argsort_by_axes(estimates, BLOCK_AXES))

    @cached_property
    def _grid_labels(self) -> list[str]:
        parameters = coordinates.get_parameter_names(self.results)
        labels = coordinates.format_config_labels(self.results, exclude_axes=parameters)
        return [label.removesuffix(" (oracle)") for label in labels]

    @cached_property
    def _config_styles(self) -> list[style.MethodStyle]:
        styles = style.assign_method_styles(self.results.attrs["methods"])
        return [styles[method] for method in format_coordinate(self.results, "method")]

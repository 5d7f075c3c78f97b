"""The sections that plot results. Each is omitted if the results lack the axes that it needs."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from harness.analysis import plots
from harness.analysis.aspg.fitted_rule import Fit
from harness.analysis.aspg.fitting import SWEEP_METHOD, fit
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    factorize_coordinates,
    format_coordinate,
    get_single_speaker_mask,
)
from harness.common.errors import HarnessError
from harness.reporting.html_page import Section
from harness.reporting.sections.ranking import build_ranking_section
from harness.reporting.sections.subsets import (
    CORPUS_AXES,
    DeferredPlot,
    Subset,
    build_plot_section,
    count_swept_values,
    select_configs,
    split_results,
)

_FIT_TITLE = "ASPG fit"
_GRID_PARAMETERS = frozenset({"k", "g"})


def build_result_sections(
    results: xr.Dataset, metric: str, baseline: str | None
) -> list[Section | None]:
    """Build the result sections in page order, with None for each that does not apply."""

    def defer_plots(
        plot: Callable[..., Axes], subsets: Iterable[Subset], **options: str
    ) -> list[DeferredPlot]:
        prefix = " ".join([plot.__name__, *options.values()])
        return [
            DeferredPlot(
                f"{prefix} {subset.name}", partial(plot, subset.results, metric=metric, **options)
            )
            for subset in subsets
        ]

    blocks = split_results(results, metric)
    value_counts = count_swept_values(results)
    grid_methods = [
        method for method, counts in value_counts.items() if counts.keys() >= _GRID_PARAMETERS
    ]
    can_fit = not _GRID_PARAMETERS.isdisjoint(value_counts.get(SWEEP_METHOD, {}))
    curve_methods = _select_curve_parameters(value_counts, grid_methods)
    curve_plots = []
    for parameter, methods in curve_methods.items():
        subsets = _iter_curve_subsets(blocks, parameter, methods)
        curve_plots += defer_plots(plots.parameter_curves, subsets, axis=parameter)
    duration_subsets = _split_for_comparison(results, metric, CORPUS_AXES, ["duration"])
    corpus_subsets = _split_for_comparison(results, metric, ["duration"], CORPUS_AXES)
    grids_by_block = _split_by_method(results, metric, grid_methods, BLOCK_AXES)
    grids_by_corpus = _split_by_method(results, metric, grid_methods, CORPUS_AXES)
    return [
        build_ranking_section(results, metric, baseline, defer_plots(plots.ranking, blocks)),
        build_plot_section(
            "Duration",
            "Each recording is cut into segments that are diarized independently. "
            'The duration "full" is the entire recording.',
            defer_plots(plots.error_by_duration, duration_subsets),
            max_plots=4,
        ),
        build_plot_section(
            "k × g",
            "The engine is initialized with k clusters of g Gaussians each. "
            "Each heat map has its own color scale.",
            defer_plots(plots.heat_map, grids_by_block),
            max_plots=6,
        ),
        build_plot_section(
            "Seconds per Gaussian",
            "If the error depended only on the seconds of speech per Gaussian, all points of a "
            "duration would lie on one curve.",
            defer_plots(plots.error_by_seconds_per_gaussian, grids_by_corpus),
            max_plots=2,
        ),
        _fit_and_build_section(results) if can_fit else None,
        build_plot_section(
            "θ and other parameters" if "theta" in curve_methods else "Parameters",
            "The optimum of a curve is selected with the reference (an oracle); "
            "evaluate it on another corpus.",
            curve_plots,
            max_plots=6,
        ),
        build_plot_section(
            "Purity",
            "Each iteration merges two clusters. A segment with fewer iterations contributes its "
            "final clustering to the later ones.",
            defer_plots(plots.purity_by_iteration, filter(_has_trace, blocks)),
            max_plots=2,
        ),
        build_plot_section(
            "Speaker counts",
            "Left of the grey band, a method underestimates the number of speakers; "
            "right of it, it overestimates.",
            defer_plots(plots.speaker_counts, blocks),
            max_plots=2,
        ),
        build_plot_section(
            "Speed",
            "Runtime is the larger of wall time and CPU time. It includes cached stages, excludes "
            "audio decoding and MFCCs, and is comparable only within one machine. "
            "Imported systems and single-speaker are omitted.",
            defer_plots(plots.accuracy_against_speed, filter(_has_cpu_time, blocks)),
            max_plots=2,
        ),
        build_plot_section(
            "Corpora",
            "A difference between methods is more reliable if it holds on every corpus.",
            defer_plots(plots.corpora, corpus_subsets),
            max_plots=4,
        ),
    ]


def build_fit_section(rule: Fit) -> Section:
    """Build the section with the plots and tables of a fitted ASPG rule."""
    return Section(
        _FIT_TITLE,
        ["The ASPG rule derives k from a linear regression of the optimal seconds per Gaussian."],
        figures={"fitted-line": plots.fitted_line(rule), "chance-of-r": plots.chance_of_r(rule)},
        tables=rule.build_text_tables(),
    )


def _fit_and_build_section(results: xr.Dataset) -> Section:
    try:
        return build_fit_section(fit(results))
    except HarnessError as error:
        return Section(_FIT_TITLE, [f"The rule cannot be fitted: {error}."])


def _select_curve_parameters(
    value_counts: Mapping[str, Mapping[str, int]], grid_methods: Sequence[str]
) -> dict[str, list[str]]:
    """Map each parameter that gets a curve plot, θ first, to the methods to draw in it."""
    curve_methods: dict[str, list[str]] = {}
    for method, counts in value_counts.items():
        for parameter, value_count in counts.items():
            if method in grid_methods and parameter in _GRID_PARAMETERS:
                continue  # shown in the heat maps
            if value_count > 2 or value_count == max(counts.values()) or parameter == "theta":
                curve_methods.setdefault(parameter, []).append(method)
    return dict(sorted(curve_methods.items(), key=lambda item: item[0] != "theta"))


def _iter_curve_subsets(
    blocks: Iterable[Subset], parameter: str, methods: Sequence[str]
) -> Iterator[Subset]:
    """Yield the blocks in which `parameter` varies, with `methods` and the methods that lack it."""
    for name, results in blocks:
        values = format_coordinate(results, parameter)
        is_swept = np.isin(format_coordinate(results, "method"), methods)
        if len(set(values[is_swept])) > 1:
            yield Subset(name, select_configs(results, is_swept | (values == "")))


def _split_by_method(
    results: xr.Dataset, metric: str, methods: Iterable[str], by: Sequence[str]
) -> list[Subset]:
    """Split the results of each of `methods` by the segment axes `by`."""
    config_methods = format_coordinate(results, "method")
    return [
        Subset(f"{method} {subset.name}", subset.results)
        for method in methods
        for subset in split_results(select_configs(results, config_methods == method), metric, by)
    ]


def _split_for_comparison(
    results: xr.Dataset, metric: str, by: Sequence[str], compared_axes: Sequence[str]
) -> list[Subset]:
    """Split `results` by the axes `by`, keeping the subsets in which `compared_axes` vary."""
    subsets = []
    for subset in split_results(results, metric, by):
        _, first_segments = factorize_coordinates(subset.results, "segment", compared_axes)
        if len(first_segments) > 1:
            subsets.append(subset)
    return subsets


def _has_trace(subset: Subset) -> bool:
    results = subset.results
    if "trace" not in results:
        return False
    is_selected = np.isin(results["traced"], results["config"])
    return bool(results["trace"].isel(traced=is_selected, iteration=0).notnull().any())


def _has_cpu_time(subset: Subset) -> bool:
    is_plotted = ~get_single_speaker_mask(subset.results)
    return bool((subset.results["cpu"].to_numpy()[:, is_plotted] > 0).any())

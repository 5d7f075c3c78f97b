"""Axes and metrics that are derived on request from a run's references and hypotheses.

A derived axis is an attribute of the segments. For the protocol and the time axes, each segment
is repeated once for each value, with the parts that belong to that value.
"""

import json
from collections.abc import Sequence
from operator import itemgetter
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from harness.analysis.query.aggregation import get_metric
from harness.analysis.query.breakdown_inputs import (
    BreakdownInputs,
    ScoreFunction,
    get_protocol_variable,
)
from harness.analysis.query.coordinates import (
    get_attribute_names,
    get_config_axes,
    get_parameter_names,
    get_segment_axes,
)
from harness.analysis.query.run_attributes import PROTOCOL_COORDINATES, get_protocol
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import format_value
from harness.scoring.bins import (
    DEFAULT_BINS,
    UNSET_ATTRIBUTE,
    BinEdges,
    Bins,
    parse_axis_numbers,
    parse_bins,
)
from harness.scoring.diagnostic_metrics import (
    DIAGNOSTIC_PARTS,
    EXACT_COUNT_PART,
    needs_diagnostic_parts,
)
from harness.scoring.diagnostics import DiagnosticScorer
from harness.scoring.metrics import DER_METRICS, DER_PARTS, PARTS
from harness.scoring.protocol import Protocol
from harness.scoring.time_breakdowns import (
    AXIS_NOTES,
    DERIVED_AXES,
    TIME_AXES,
    BinnedScorer,
    compute_overlap_ratio,
    find_time_axis,
)
from harness.store.schema import RESULT_DIMS
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns


class BreakdownQuery:
    """The derived axes and metrics of one query. Call the methods in the order listed.

    Parameters
    ----------
    metrics
        The metrics to show. The first one ranks the methods.
    axes, filter_axes
        The axes of the rows and columns, and those that filters name.
    bins, reference, iterations
        As for `harness.table`.
    inputs
        Runs that are already registered, so that several queries load them only once.
    """

    def __init__(
        self,
        metrics: Sequence[str],
        axes: Sequence[str] = (),
        filter_axes: Sequence[str] = (),
        *,
        bins: BinEdges = (),
        reference: Path | None = None,
        iterations: bool = False,
        inputs: BreakdownInputs | None = None,
    ) -> None:
        self._metrics, self._axes = list(metrics), list(axes)
        self._derived_axes = [axis for axis in DERIVED_AXES if axis in (*axes, *filter_axes)]
        self._bins = parse_bins(bins, axes)
        options = [f"metric={name!r}" for name in metrics if needs_diagnostic_parts([name])]
        options += [f"the axis {axis}" for axis in axes if axis in TIME_AXES]
        if iterations and (options or "protocol" in axes):
            option = options[0] if options else "the axis protocol"
            raise HarnessError(f"{option} cannot be combined with iterations (--iterations)")
        if "speakers_present" in axes and "speakers_present" in metrics:
            raise HarnessError("speakers_present is both a metric and an axis: remove one")
        if "overlap_ratio" in self._derived_axes:
            options.append("the axis overlap_ratio")
        ranking_parts = DER_PARTS if metrics[0] in DER_METRICS and not iterations else ()
        protocol_parts = PARTS if "protocol" in axes else ranking_parts
        self.inputs = inputs or BreakdownInputs(protocol_parts, next(iter(options), ""), reference)

    def add_reference_axes(self, results: xr.Dataset) -> xr.Dataset:
        """Add the requested `speakers_present` and `overlap_ratio` of each segment."""
        # A parameter or a metadata column takes precedence over a derived axis with its name.
        self._derived_axes = [axis for axis in self._derived_axes if axis not in results.coords]
        if "speakers_present" in self._derived_axes:
            counts = np.fmax.reduce(results["reference_speakers"].to_numpy(), axis=1)
            results = _assign_axis(results, "speakers_present", list(map(format_value, counts)))
        if "overlap_ratio" in self._derived_axes:
            ratios = [compute_overlap_ratio(*pair) for pair in self.inputs.iter_references(results)]
            results = _assign_axis(results, "overlap_ratio", list(map(format_value, ratios)))
        return results

    def add_ranking_parts(self, results: xr.Dataset) -> xr.Dataset:
        """Add the parts that the first metric needs, so that parameters can be selected by it."""
        return self._add_parts(results, self._metrics[:1], get_protocol(results))

    def expand_axes(self, results: xr.Dataset) -> xr.Dataset:
        """Bin the numeric axes, add all metrics' parts, and repeat segments for the other axes."""
        known_axes = [
            *get_segment_axes(results),
            *DERIVED_AXES,
            *get_config_axes(results),
            "metric",
        ]
        for axis in self._axes:
            if axis not in known_axes:
                raise make_unknown_name_error("axis", axis, dict.fromkeys(known_axes))
        bins_by_axis = {
            axis: DEFAULT_BINS[axis] for axis in self._list_derived_axes() if axis in DEFAULT_BINS
        } | self._bins
        time_axis = find_time_axis(self._list_derived_axes(), self._metrics)
        for axis, bins in bins_by_axis.items():
            if axis != time_axis:
                results = _bin_axis(results, axis, bins)

        def expand_protocol(scores: xr.Dataset, protocol: Protocol) -> xr.Dataset:
            scores = self._add_parts(scores, self._metrics, protocol)
            if time_axis is None:
                return scores
            return self._expand_time_axis(scores, time_axis, bins_by_axis[time_axis], protocol)

        if "protocol" not in self._axes:
            return expand_protocol(results, get_protocol(results))
        computed_parts = [name for name in DIAGNOSTIC_PARTS if name in results.data_vars]
        results = results.drop_vars([*PROTOCOL_COORDINATES, *computed_parts], errors="ignore")
        names = [protocol.name for protocol in self.inputs.protocols]
        datasets = []
        for protocol in self.inputs.protocols:
            parts = {part: results[get_protocol_variable(part, protocol)] for part in PARTS}
            labels = [protocol.name] * results.sizes["segment"]
            scores = _assign_axis(results.assign(parts), "protocol", labels, order=names)
            datasets.append(expand_protocol(scores, protocol))
        return _concatenate_segments(datasets)

    def describe_axes(self) -> list[str]:
        """Return the footnotes that define the derived axes."""
        return [AXIS_NOTES[axis] for axis in self._derived_axes if axis in AXIS_NOTES]

    def _list_derived_axes(self) -> list[str]:
        return [axis for axis in self._derived_axes if axis in self._axes]

    def _add_parts(self, results: xr.Dataset, metrics: list[str], protocol: Protocol) -> xr.Dataset:
        def create_scorer(reference: Turns, regions: Spans, compiled: bool) -> ScoreFunction:
            scorer = DiagnosticScorer(reference, regions, protocol, compiled=compiled)
            select_parts = itemgetter(*DIAGNOSTIC_PARTS)
            return lambda hypothesis: select_parts(scorer.score(hypothesis))

        _validate_parameter_names(results, metrics)
        if any(EXACT_COUNT_PART in get_metric(metric).parts for metric in metrics):
            results = results.assign({EXACT_COUNT_PART: 1.0 * (results["count_error"] == 0)})
        if not needs_diagnostic_parts(metrics) or DIAGNOSTIC_PARTS[0] in results.data_vars:
            return results
        parts = self.inputs.score_cells(results, create_scorer, (len(DIAGNOSTIC_PARTS),))
        return _assign_parts(results, DIAGNOSTIC_PARTS, parts)

    def _expand_time_axis(
        self, results: xr.Dataset, axis: str, bins: Bins, protocol: Protocol
    ) -> xr.Dataset:
        def create_scorer(reference: Turns, regions: Spans, compiled: bool) -> ScoreFunction:
            return BinnedScorer(reference, regions, protocol, axis, bins, compiled=compiled).score

        parts = self.inputs.score_cells(results, create_scorer, (len(DER_PARTS), len(bins.labels)))
        has_time = (parts > 0).any(axis=(0, 3))
        if not has_time.any():
            has_time[0] = True  # so that the table has a row to report "n/a" in
        bin_indices, segments = np.nonzero(has_time)
        results = results.isel(segment=segments)
        undivided_parts = [name for name in (*PARTS, "cpu", "wall") if name in results]
        results = results.assign({name: results[name] * np.nan for name in undivided_parts})
        results = _assign_parts(results, DER_PARTS, parts[:, bin_indices, segments])
        labels = [bins.labels[index] for index in bin_indices]
        return _assign_axis(results, axis, labels, order=bins.labels)


def _validate_parameter_names(results: xr.Dataset, metrics: Sequence[str]) -> None:
    """Reject a metric whose variables would replace the coordinate of a method's parameter."""
    for metric in metrics:
        diagnostic_parts = DIAGNOSTIC_PARTS if needs_diagnostic_parts([metric]) else ()
        variables = {metric, *get_metric(metric).parts, *diagnostic_parts}
        if conflicts := variables.intersection(get_parameter_names(results)):
            raise HarnessError(
                f"metric={metric!r} uses the name {min(conflicts)!r}, which is also a parameter "
                "of a method in these runs: rename the parameter"
            )


def _assign_parts(results: xr.Dataset, names: Sequence[str], parts: ArrayLike) -> xr.Dataset:
    pairs = zip(names, np.asarray(parts), strict=True)
    return results.assign({name: (RESULT_DIMS, values) for name, values in pairs})


def _assign_axis(
    results: xr.Dataset, axis: str, labels: Sequence[str], order: Sequence[str] = ()
) -> xr.Dataset:
    """Add an attribute of the segments. Without `order`, its labels are numbers."""
    attributes = {"attribute": 1, **({"order": json.dumps(order)} if order else {"numeric": 1})}
    return results.assign_coords({axis: ("segment", np.array(labels, object), attributes)})


def _bin_axis(results: xr.Dataset, axis: str, bins: Bins) -> xr.Dataset:
    if axis not in get_attribute_names(results):
        raise HarnessError(
            f"bins (--bins) cannot divide {axis!r}: it applies to columns of metadata.csv and to "
            f"{', '.join(name for name in DERIVED_AXES if name != 'protocol')}"
        )
    texts = ["" if text == UNSET_ATTRIBUTE else text for text in results[axis].to_numpy()]
    numbers = np.array(parse_axis_numbers(axis, texts))
    labels = np.where(np.isnan(numbers), "", np.take(bins.labels, bins.find_indices(numbers)))
    return _assign_axis(results, axis, labels.tolist(), order=bins.labels)


def _concatenate_segments(datasets: list[xr.Dataset]) -> xr.Dataset:
    return xr.concat(
        datasets, "segment", data_vars="minimal", coords="minimal", compat="override", join="exact"
    )

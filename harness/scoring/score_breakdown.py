"""The rows of `harness.score` when its recordings are grouped or divided by axes."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.scoring.bins import UNSET_ATTRIBUTE, Bins, parse_axis_numbers
from harness.scoring.diagnostic_metrics import EXACT_COUNT_PART, needs_diagnostic_parts
from harness.scoring.diagnostics import DiagnosticScorer
from harness.scoring.metrics import DER_PARTS, PARTS
from harness.scoring.protocol import PROTOCOLS, Protocol
from harness.scoring.score_table import Breakdown
from harness.scoring.scorer import Scorer
from harness.scoring.time_breakdowns import (
    DERIVED_AXES,
    BinnedScorer,
    compute_overlap_ratio,
    find_time_axis,
)
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns

type _AxisValue = tuple[float, str]  # a sort key and a label

_UNSET_VALUE = math.inf, UNSET_ATTRIBUTE


@dataclass(frozen=True)
class ScoringCase:
    """The annotations of one recording, its UEM in seconds, and the protocol to score under."""

    reference: Turns
    hypothesis: Turns
    uem: Spans
    protocol: Protocol
    compiled: bool
    attributes: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def scorer(self) -> Scorer:
        """The scorer of the reference."""
        return Scorer(self.reference, self.uem, [self.protocol], compiled=self.compiled)

    def compute_parts(self, metrics: Sequence[str]) -> dict[str, float]:
        """Compute `PARTS`, and the other parts that `metrics` need."""
        parts = dict(zip(PARTS, self.scorer.score(self.hypothesis)[0].tolist(), strict=True))
        if "speaker_count_accuracy" in metrics:
            parts[EXACT_COUNT_PART] = float(parts["count_error"] == 0)
        if needs_diagnostic_parts(metrics):
            scorer = DiagnosticScorer(
                self.reference, self.uem, self.protocol, compiled=self.compiled
            )
            parts |= scorer.score(self.hypothesis)
        return parts


def read_metadata(path: Path, recording_ids: Collection[str]) -> dict[str, dict[str, str]]:
    """Read the attributes of `recording_ids` from a `metadata.csv`, as for a corpus."""
    from harness_datasets.index import metadata_csv

    rows = metadata_csv.read_attribute_table(path, metadata_csv.ID_COLUMN)
    if rows is None:
        raise HarnessError(
            f"metadata={str(path)!r} has no `{metadata_csv.ID_COLUMN}` column: add one"
        )
    return metadata_csv.match_attribute_rows(rows, recording_ids, path)


def compute_breakdown(
    cases: Sequence[ScoringCase], metrics: list[str], axes: list[str], bins: Mapping[str, Bins]
) -> Breakdown:
    """Sum the parts of `metrics` for each combination of the values of `axes`."""
    attribute_names = dict.fromkeys(name for case in cases for name in case.attributes)
    known_axes = [*DERIVED_AXES, *attribute_names]
    for axis in axes:
        if axis not in known_axes:
            raise make_unknown_name_error("axis", axis, known_axes)
    totals: dict[tuple[_AxisValue, ...], Counter[str]] = defaultdict(Counter)
    for case in cases:
        for values, parts in _iter_entries(case, metrics, axes, bins):
            totals[tuple(values[axis] for axis in axes)].update(parts)
    rows = {tuple(label for _, label in key): dict(totals[key]) for key in sorted(totals)}
    return Breakdown(tuple(axes), rows)


def _iter_entries(
    case: ScoringCase, metrics: list[str], axes: list[str], bins: Mapping[str, Bins]
) -> Iterator[tuple[dict[str, _AxisValue], dict[str, float]]]:
    """Yield the axis values and the parts of each row to which a recording contributes."""
    time_axis = find_time_axis(axes, metrics)
    protocols = [case.protocol]
    if "protocol" in axes:
        presets = [replace(preset, scorer=case.protocol.scorer) for preset in PROTOCOLS.values()]
        protocols = list(dict.fromkeys([*presets, case.protocol]))
    for protocol_index, protocol in enumerate(protocols):
        parts = replace(case, protocol=protocol).compute_parts(metrics)
        texts = {**case.attributes, "speakers_present": f"{parts['reference_speakers']:.0f}"}
        if "overlap_ratio" in axes:
            texts["overlap_ratio"] = str(compute_overlap_ratio(case.reference, case.uem))
        values = {axis: _parse_axis_value(axis, texts.get(axis, ""), bins) for axis in axes}
        values["protocol"] = protocol_index, protocol.name
        if time_axis is None:
            yield values, parts
            continue
        scorer = BinnedScorer(
            case.reference, case.uem, protocol, time_axis, bins[time_axis], compiled=case.compiled
        )
        binned_parts = scorer.score(case.hypothesis)
        for bin_index, label in enumerate(bins[time_axis].labels):
            seconds = binned_parts[:, bin_index].tolist()
            if any(seconds):
                parts = {"count": 1.0, **dict(zip(DER_PARTS, seconds, strict=True))}
                yield values | {time_axis: (bin_index, label)}, parts


def _parse_axis_value(axis: str, text: str, bins: Mapping[str, Bins]) -> _AxisValue:
    if axis in bins:
        (number,) = parse_axis_numbers(axis, [text])
        index = int(bins[axis].find_indices(number))
        return _UNSET_VALUE if math.isnan(number) else (index, bins[axis].labels[index])
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    return (0.0 if math.isnan(number) else number, text) if text else _UNSET_VALUE

"""The result of `harness.score`: every metric, per recording and pooled, and its rendering."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from harness.common.table_display import TabularResult
from harness.common.table_formats import TextTable
from harness.scoring.diagnostic_metrics import ALL_METRICS
from harness.scoring.metrics import DER_METRICS, DER_PARTS, METRICS, PARTS
from harness.scoring.protocol import Protocol
from harness.scoring.time_breakdowns import AXIS_NOTES

type MetricValues = dict[str, float | None]

_DURATION_DECIMALS = 6
_SPEAKER_COUNT_PARTS = ("reference_speakers", "hypothesis_speakers")
_COLUMN_HEADINGS = {
    "scored": "scored s",
    "miss_rate": "miss %",
    "false_alarm_rate": "false alarm %",
    "speaker_error": "confusion %",
    "der": "DER %",
    "jer": "JER %",
    "purity": "purity %",
    "coverage": "coverage %",
    "speaker_count_error": "count error",
}


@dataclass(frozen=True)
class Breakdown:
    """The summed parts for each combination of labels on `axes`, in display order."""

    axes: tuple[str, ...]
    parts: Mapping[tuple[str, ...], Mapping[str, float]]


@dataclass(frozen=True, repr=False)
class Scores(TabularResult):
    """The scores of a set of recordings.

    Attributes
    ----------
    protocol
        The protocol under which they were scored.
    parts
        For each recording id, the value of each key of `PARTS`.
    mappings
        For each recording id, the reference label of each mapped hypothesis label. None unless
        mappings were requested.
    metrics
        The requested metrics, which replace the standard columns. Empty by default.
    breakdown
        The parts pooled by the requested axes, or None.
    """

    protocol: Protocol
    parts: Mapping[str, Mapping[str, float]]
    mappings: Mapping[str, Mapping[str, str]] | None = None
    metrics: tuple[str, ...] = ()
    breakdown: Breakdown | None = None

    @property
    def files(self) -> dict[str, MetricValues]:
        """By recording id: seconds, speaker counts, and rates as fractions (None if undefined)."""
        return {name: _compute_metrics(parts, self.metrics) for name, parts in self.parts.items()}

    @property
    def pooled(self) -> MetricValues:
        """The same values for all recordings together: parts are summed, then divided."""
        names = next(iter(self.parts.values()), PARTS)
        totals = {name: sum(parts[name] for parts in self.parts.values()) for name in names}
        return _compute_metrics(totals, self.metrics)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """For each row of the breakdown: its labels by axis, `recordings`, and the same values."""
        if self.breakdown is None:
            return []
        return [
            {
                **_compute_metrics(parts, self.metrics),
                "recordings": round(parts["count"]),
                "labels": dict(zip(self.breakdown.axes, labels, strict=True)),
            }
            for labels, parts in self.breakdown.parts.items()
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the pooled values, with the additional keys `protocol`, `files` and any `rows`."""
        files: dict[str, dict[str, Any]] = self.files
        if self.mappings is not None:
            for recording_id, values in files.items():
                values["mapping"] = dict(self.mappings[recording_id])
        protocol = {"name": self.protocol.name, **asdict(self.protocol)}
        rows = {"rows": self.rows} if self.breakdown else {}
        return {**self.pooled, "protocol": protocol, "files": files, **rows}

    def render(self, format: str = "text") -> str:
        """Render the scores in `format`: "text", "markdown", "latex", "csv" or "json"."""
        if format == "json":
            return json.dumps(self.to_dict(), indent=2)
        return super().render(format)

    def records(self) -> list[dict[str, Any]]:
        """Return one record for each recording and the pooled one, or for each breakdown row."""
        if self.breakdown is not None:
            return [
                {"protocol": self.protocol.name, **row.pop("labels"), **row} for row in self.rows
            ]
        # The pooled row has no id, because any string could be the id of a recording.
        rows = [*self.to_dict()["files"].items(), (None, self.pooled)]
        return [
            {"recording": recording_id, "protocol": self.protocol.name, **values}
            for recording_id, values in rows
        ]

    def build_text_tables(self) -> list[TextTable]:
        """Build the table of scores and, if it was requested, of the speaker mapping."""
        axes = self.breakdown.axes if self.breakdown else ("recording",)
        entries = [([*row["labels"].values()], row) for row in self.rows]
        if self.breakdown is None:
            entries = [([name], values) for name, values in self.files.items()]
            entries.append((["all (pooled)"], self.pooled))
        names = ["scored", *self.metrics] if self.metrics else list(_COLUMN_HEADINGS)
        names = [name for name in names if all(name in values for _, values in entries)]
        if self.breakdown is not None:
            names.insert(0, "recordings")
        rows = [
            [*labels, *(_format_cell(name, values[name]) for name in names)]
            for labels, values in entries
        ]
        header = [*axes, *map(_format_heading, names)]
        title = "Scores by protocol" if "protocol" in axes else f"Protocol: {self.protocol}"
        notes = [AXIS_NOTES[axis] for axis in axes if axis in AXIS_NOTES]
        tables = [TextTable(title, [header], rows, notes, label_column_count=len(axes))]
        if self.mappings is not None:
            tables.append(_build_mapping_table(self.mappings))
        return tables


def _build_mapping_table(mappings: Mapping[str, Mapping[str, str]]) -> TextTable:
    header = ["recording", "hypothesis", "reference"]
    rows = [
        [recording_id, hypothesis_label, reference_label]
        for recording_id, mapping in mappings.items()
        for hypothesis_label, reference_label in mapping.items()
    ]
    return TextTable("Speaker mapping", [header], rows, label_column_count=len(header))


def _compute_metrics(parts: Mapping[str, float], requested_metrics: Sequence[str]) -> MetricValues:
    values: MetricValues = {
        name: round(float(parts[name]), _DURATION_DECIMALS) for name in DER_PARTS
    }
    has_only_der_parts = "hypothesis_time" not in parts  # as in a bin of a time axis
    for name in DER_METRICS if has_only_der_parts else (*METRICS, *requested_metrics):
        value = float(ALL_METRICS[name].compute_from_parts(parts))
        values[name] = None if math.isnan(value) else value
    if has_only_der_parts:
        return values
    if not parts["hypothesis_time"]:
        values["coverage"] = None
    for name in _SPEAKER_COUNT_PARTS:
        values[name] = round(parts[name])
    return values


def _format_heading(name: str) -> str:
    if name in _COLUMN_HEADINGS or name not in ALL_METRICS:
        return _COLUMN_HEADINGS.get(name, name)
    metric = ALL_METRICS[name]
    return f"{metric.title} %" if metric.percent else metric.title


def _format_cell(name: str, value: float | None) -> str:
    if value is None:
        return "n/a"
    if name == "recordings":
        return str(value)
    scale = ALL_METRICS[name].display_scale if name in ALL_METRICS else 1
    return f"{scale * value:.2f}"

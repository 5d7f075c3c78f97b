"""A fitted ASPG rule: its printed tables and its method file."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

from harness.analysis.aspg.regression import (
    DurationOptimum,
    Estimate,
    Regression,
)
from harness.analysis.query.aggregation import get_metric
from harness.analysis.query.coordinates import (
    find_distinguishing_axes,
    format_axis_value,
    format_coordinate,
    parse_coordinate_value,
)
from harness.analysis.query.footnotes import (
    format_corpus_names,
    format_title_suffix,
)
from harness.analysis.query.run_attributes import get_protocol
from harness.analysis.statistics.formatting import format_metric_heading, format_metric_value
from harness.analysis.statistics.resampling import CONFIDENCE_LEVEL
from harness.common.errors import HarnessError
from harness.common.table_display import TabularResult
from harness.common.table_formats import (
    Record,
    TextTable,
    escape_control_characters,
)
from harness_datasets.files import write_atomically
from harness_engines.registry import METHODS

PAPER_ESTIMATES = {"slope": 0.01, "intercept": 2.6, "r": 0.68, "g": 4}
DEFAULT_RULE_NAME = "aspg-fitted"

_FILE_HEADER = "# Written by `harness fit`. Name this file wherever a method goes: --method FILE"
"""Identifies the files that `Fit.save` may replace, including those of earlier releases."""


@dataclass(frozen=True, repr=False)
class Fit(TabularResult):
    """A fitted ASPG rule, as returned by `harness.fit`.

    Attributes
    ----------
    regression
        The fitted line and its intervals.
    results : xarray.Dataset
        The results that were fitted, of shape (segment, config).
    metric
        The metric that defines the best k and g.
    notes
        The footnotes of the printed table.
    """

    regression: Regression
    results: xr.Dataset
    metric: str
    notes: list[str]

    @property
    def parameters(self) -> dict[str, object]:
        """The parameters for the method `aspg`: the line, and the sweep's non-default values."""
        parameters: dict[str, object] = {
            "slope": float(f"{self.regression.slope.value:.4g}"),
            "intercept": float(f"{self.regression.intercept.value:.4g}"),
            "gaussians": int(self.regression.g.value),
        }
        for axis in find_distinguishing_axes(self.results):
            if axis not in ("k", "g", "sad", "run"):
                text = format_coordinate(self.results, axis)[0]
                parameters[axis] = parse_coordinate_value(axis, text)
        return parameters

    def save(self, path: str | Path, name: str = DEFAULT_RULE_NAME) -> Path:
        """Save the rule as a method file.

        Parameters
        ----------
        path
            A path that ends in `.toml`. An existing file is replaced only if it is a saved rule.
        name
            The name of the new method, which must differ from the built-in ones.

        Returns
        -------
        pathlib.Path
            The path of the file, to pass wherever a method is expected.
        """
        path = Path(path).expanduser()
        if path.suffix.lower() != ".toml":
            raise HarnessError(f"path={path} must end in .toml to be recognized as a method file")
        if name in METHODS or not name.strip():
            raise HarnessError(f"name={name!r} (--name) is empty or built in: choose another")
        if path.exists() and _FILE_HEADER.encode() not in path.read_bytes():
            raise HarnessError(f"path={path} (--out) exists and is not a rule: choose another")
        corpus_names = ", ".join(format_corpus_names(self.results))
        summary = f"ASPG fitted by {get_metric(self.metric).title} on {corpus_names}."
        definition = {"name": name, "summary": summary, "method": "aspg"}
        text = (
            f"{_FILE_HEADER}\n{_format_toml(definition)}\n"
            "# k = speech / ((slope * speech + intercept) * gaussians), with speech in seconds\n"
            f"[parameters]\n{_format_toml(self.parameters)}"
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(text, encoding="utf-8")
        return path

    def build_text_tables(self) -> list[TextTable]:
        """Build the table of the estimates and the table of each duration's best k and g."""
        return [self._build_estimates_table(), self._build_optima_table()]

    def build_record(self) -> Record:
        """Build the record for the JSON and CSV formats. NaN becomes None."""
        regression = self.regression
        estimates = {name: getattr(regression, name) for name in PAPER_ESTIMATES}
        estimates["chance_r"] = self._estimate_null_correlation()
        record: dict[str, object] = {}
        for name, estimate in estimates.items():
            for suffix, value in (
                ("", estimate.value),
                ("_low", estimate.low),
                ("_high", estimate.high),
            ):
                record[name + suffix] = None if math.isnan(value) else value
        return record | {
            "chance_share": regression.null_exceedance_fraction,
            **{f"paper_{name}": value for name, value in PAPER_ESTIMATES.items()},
            "metric": self.metric,
            "protocol": get_protocol(self.results).name,
            "sad": format_coordinate(self.results, "sad")[0],
            "datasets": format_corpus_names(self.results),
            "groups": regression.group_count,
            "best": [_build_optimum_record(optimum) for optimum in regression.optima],
        }

    def records(self) -> list[Record]:
        """Return the one record of `build_record`."""
        return [self.build_record()]

    def render(self, format: str = "text") -> str:
        """Render as "text", "markdown" or "latex" tables, one "json" object or one "csv" row."""
        if format == "json":
            return json.dumps(self.build_record(), indent=1)
        return super().render(format)

    def _estimate_null_correlation(self) -> Estimate:
        tail = (1 - CONFIDENCE_LEVEL) / 2
        quantiles = np.quantile(self.regression.null_correlations, [0.5, tail, 1 - tail])
        return Estimate(*quantiles.tolist())

    def _build_estimates_table(self) -> TextTable:
        rows = []
        for name, estimate, format_spec in (
            ("slope", self.regression.slope, ".4f"),
            ("intercept", self.regression.intercept, ".2f"),
            ("r", self.regression.r, ".2f"),
            ("r by chance", self._estimate_null_correlation(), ".2f"),
            ("g", self.regression.g, ".0f"),
        ):
            paper_value = f"{PAPER_ESTIMATES[name]:g}" if name in PAPER_ESTIMATES else ""
            rows.append([name, *estimate.format_cells(format_spec), paper_value])
        equation = "Seconds per Gaussian = slope × seconds of speech + intercept"
        title = f"{equation}, {format_title_suffix(self.results)}"
        header = ["", "fitted", "interval", "paper (RT-06 dev)"]
        return TextTable(title, [header], rows, self.notes)

    def _build_optima_table(self) -> TextTable:
        header = ["duration", "segments", "k", "g", "speech (s)", "s per Gaussian"]
        header.append(format_metric_heading(self.metric))
        rows = [
            [
                format_axis_value("duration", optimum.duration),
                str(optimum.segment_count),
                str(optimum.k),
                str(optimum.g),
                f"{optimum.mean_speech_seconds:.0f}",
                f"{optimum.seconds_per_gaussian:.1f}",
                format_metric_value(optimum.metric_value, self.metric),
            ]
            for optimum in self.regression.optima
        ]
        return TextTable("The best k and g of each duration (oracle)", [header], rows)


def _build_optimum_record(optimum: DurationOptimum) -> Record:
    return {
        "duration": parse_coordinate_value("duration", optimum.duration),
        "k": optimum.k,
        "g": optimum.g,
        "rate": optimum.metric_value,
        "segments": optimum.segment_count,
        "speech": optimum.mean_speech_seconds,
        "on_edge": optimum.on_grid_edge,
    }


def _format_toml(table: Mapping[str, object]) -> str:
    """Format scalars as TOML key-value lines. Their JSON and TOML syntax is the same."""
    lines = []
    for key, value in table.items():
        escaped = escape_control_characters(value) if isinstance(value, str) else value
        lines.append(f"{key} = {json.dumps(escaped, ensure_ascii=False)}\n")
    return "".join(lines)

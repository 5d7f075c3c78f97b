"""`harness compare`: significance tests against a baseline, and ranks across corpora."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.query.coordinates import BLOCK_AXES, format_config_labels, get_attribute_names
from harness.analysis.query.filters import Names, Where, combine_filters
from harness.analysis.query.footnotes import describe_recurring_speakers, format_title_suffix
from harness.analysis.query.loading import RunSources
from harness.analysis.query.pipeline import query_results
from harness.analysis.statistics.estimates import (
    build_records,
    compute_estimates,
    describe_intervals,
)
from harness.analysis.statistics.formatting import format_metric_heading
from harness.analysis.statistics.paired_comparison import (
    add_paired_differences,
    add_ranks,
    find_baseline,
    find_worst_recordings,
)
from harness.analysis.statistics.resampling import SIGNIFICANCE_LEVEL, compute_min_p_value
from harness.analysis.tables.best_values import find_best_cells
from harness.analysis.tables.comparison_layout import (
    build_difference_table,
    build_further_metrics_table,
    build_rank_table,
    build_worst_recordings_table,
    get_ranked_cells,
)
from harness.analysis.tables.difference_breakdown import compare_further_metrics
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import Values, parse_names
from harness.common.table_display import TabularResult, apply_display_names
from harness.common.table_formats import HintedNote, Record, TextTable
from harness.scoring.bins import BinEdges
from harness.scoring.diagnostic_metrics import expand_metric_sets
from harness.scoring.protocol import Protocol, resolve_protocol
from harness_datasets.messages import format_count

_COMPARISON_FIELDS = (
    "difference",
    "difference_low",
    "difference_high",
    "p",
    "p_holm",
    "significant",
    "comparable",
    "rank",
    "mean_rank",
)


@dataclass(frozen=True, repr=False)
class Comparison(TabularResult):
    """Pooled metrics and their differences from a baseline, as returned by `harness.compare`.

    Attributes
    ----------
    figures : xarray.Dataset
        Metrics (rates as fractions), differences, p-values and ranks, of shape (block, config).
    metric
        The compared metric.
    baseline
        The index of the baseline along the dimension `config`.
    worst : pandas.DataFrame
        The recordings on which each configuration is worst relative to the baseline.
    title, notes
        The text above and below the table of differences.
    further_figures
        For each requested metric after the first, a dataset like `figures`.
    display_names
        The text that the text formats print instead of each name.
    """

    figures: xr.Dataset
    metric: str
    baseline: int
    worst: pd.DataFrame
    title: str
    notes: list[str]
    further_figures: dict[str, xr.Dataset] = field(default_factory=dict)
    display_names: Mapping[str, str] = field(default_factory=dict)

    def build_text_tables(self) -> list[TextTable]:
        """Build the table of differences and, if applicable, of ranks and worst recordings."""
        differences = build_difference_table(
            self.figures, self.metric, self.baseline, self.title, self.notes
        )
        is_best = find_best_cells(self.figures, self.metric, get_ranked_cells(self.figures))
        best_cells = [(int(row), differences.label_column_count) for row in is_best.nonzero()[0]]
        text_tables = [
            replace(differences, best_cells=frozenset(best_cells)),
            build_further_metrics_table(
                self.further_figures, self.baseline, get_ranked_cells(self.figures)
            ),
            build_rank_table(self.figures, self.metric),
            build_worst_recordings_table(self.figures, self.metric, self.worst),
        ]
        return apply_display_names(list(filter(None, text_tables)), self.display_names)

    def records(self) -> list[Record]:
        """Return one record for each metric and cell, best first in each block.

        Rates are fractions.
        """
        records = self._build_metric_records(self.figures, self.metric, self.worst)
        for metric, figures in self.further_figures.items():
            records += self._build_metric_records(figures, metric, self.worst[:0])
        return records

    def _build_metric_records(
        self, figures: xr.Dataset, metric: str, worst: pd.DataFrame
    ) -> list[Record]:
        cells = get_ranked_cells(figures)
        cell_count = len(cells[0])
        fields = {name: figures[name].to_numpy()[cells] for name in _COMPARISON_FIELDS}
        fields["metric"] = np.full(cell_count, metric)
        fields["baseline"] = np.full(cell_count, format_config_labels(figures)[self.baseline])
        records = build_records(figures, cells, fields)
        if self.worst.empty:
            return records
        worst_by_cell = {
            cell: rows.drop(columns=["block", "config"]).to_dict("records")
            for cell, rows in worst.groupby(["block", "config"])
        }
        return [
            {**record, "worst": worst_by_cell.get((block, config), [])}
            for record, block, config in zip(records, *cells, strict=True)
        ]


def compare(
    runs: RunSources,
    *,
    baseline: str | None = None,
    metric: Names = "der",
    protocol: str | Protocol | None = None,
    collar: float | None = None,
    skip_overlap: bool | None = None,
    scorer: str | None = None,
    reference: Path | None = None,
    rows: Names = (),
    bins: BinEdges = (),
    method: Names | None = None,
    dataset: Names | None = None,
    durations: Values = None,
    where: Where = (),
    pool: Names = (),
    best: Names = (),
    best_per: str = "dataset",
    tune_on: str | None = None,
    worst: int = 0,
    ignore_groups: bool = False,
    seed: int = 0,
    display_name: Mapping[str, str] | None = None,
) -> Comparison:
    """Test each configuration against a baseline, for each corpus and duration.

    The test is a paired permutation test over groups of recordings. Holm's correction covers all
    comparisons. A configuration is not tested if exactly one of it and the baseline was given the
    reference's speech regions.

    Parameters
    ----------
    runs
        One or more run directories or results datasets.
    baseline
        A method, or a label such as "gmm-bic k=16 g=5". The default is the method `baseline`, or
        else the first that is neither `single-speaker` nor an oracle.
    metric
        One or more metrics. The first ranks the methods, and the others get a second table. With
        "attribution", that table divides each difference in DER among its causes.
    rows
        Attributes of the recordings, such as "domain", or the derived axes of `harness.table`.
        Each value is compared separately.
    method
        The methods to keep, besides `baseline`. Default: all.
    protocol, collar, skip_overlap, scorer, reference, bins, dataset, durations, where, pool
        As for `harness.table`.
    best, best_per, tune_on, ignore_groups, display_name
        As for `harness.table`.
    worst
        The number of recordings to list for each configuration, worst relative to the baseline
        first.
    seed
        The seed of the bootstrap and of the permutation test.

    Returns
    -------
    Comparison
        An object with `render(format)`, `records()`, `to_pandas()` and the dataset `figures`.
    """
    metric, *further_metrics = expand_metric_sets(parse_names(metric)) or ["der"]
    rows = parse_names(rows)
    if method is not None and baseline:
        baseline_method = baseline.split()[0] if "=" in baseline else baseline
        method = [*([method] if isinstance(method, str) else method), baseline_method]
    query = query_results(
        runs,
        metric=metric,
        protocol=resolve_protocol(protocol, collar, skip_overlap, scorer),
        reference=reference,
        where=combine_filters(where, method=method, dataset=dataset, duration=durations),
        pool=pool,
        best=best,
        best_per=best_per,
        tune_on=tune_on,
        ignore_groups=ignore_groups,
        baseline=baseline,
        further_metrics=further_metrics,
        axes=rows,
        bins=bins,
    )
    results = query.results
    labels = format_config_labels(results)
    if len(labels) < 2:
        raise HarnessError(
            f"only {labels[0]} is selected: add a run or a method to compare it with"
        )
    baseline_index = find_baseline(results, baseline)
    block_axes = _resolve_block_axes(results, rows)
    estimates = compute_estimates(results, block_axes, [metric], seed)
    estimates = add_paired_differences(results, estimates, metric, baseline_index, seed, block_axes)
    estimates = add_ranks(estimates, metric)
    worst_recordings = find_worst_recordings(results, metric, baseline_index, worst, block_axes)

    heading = format_metric_heading(metric)
    title = f"{heading} against {labels[baseline_index]} {format_title_suffix(results)}"
    footnotes = [
        *query.footnotes,
        describe_intervals(estimates),
        *_describe_tests(estimates, baseline_index),
    ]
    if (results["group"] != results["recording"]).any():
        footnotes.append(
            HintedNote("--ignore-groups treats the recordings of a group as independent.")
        )
    if not ignore_groups and estimates["p"].notnull().any():
        footnotes += describe_recurring_speakers(results)
    further = compare_further_metrics(results, further_metrics, baseline_index, block_axes, seed)
    return Comparison(
        estimates,
        metric,
        baseline_index,
        worst_recordings,
        title,
        footnotes,
        further,
        display_name or {},
    )


def _resolve_block_axes(results: xr.Dataset, rows: list[str]) -> list[str]:
    attributes = get_attribute_names(results)
    for axis in rows:
        if axis not in (*BLOCK_AXES, *attributes):
            raise make_unknown_name_error("axis", axis, [*BLOCK_AXES, *attributes])
    return [*BLOCK_AXES, *(axis for axis in attributes if axis in rows)]


def _describe_tests(estimates: xr.Dataset, baseline: int) -> list[str]:
    """Return footnotes that define the test and warn if it cannot reach significance."""
    is_tested = estimates["p"].notnull()
    test_count = int(is_tested.sum())
    footnotes: list[str] = []
    if test_count:
        definition = (
            "A verdict comes from a paired permutation test over the same groups, at "
            f"{SIGNIFICANCE_LEVEL:.0%} after Holm's correction for "
            f"{format_count(test_count, 'comparison')}."
        )
        footnotes.append(
            HintedNote(
                f'{definition} "Not clear" does not mean equal.',
                f"{definition} A difference that is not clear may still exist.",
            )
        )
        min_group_count = int(estimates["groups"][is_tested.any("config")].min())
        if compute_min_p_value(min_group_count) * test_count > SIGNIFICANCE_LEVEL:
            required_group_count = int(np.ceil(1 - np.log2(SIGNIFICANCE_LEVEL / test_count)))
            statement = (
                f"With {format_count(min_group_count, 'group')}, a difference may not reach "
                f"significance even if all groups agree; that requires {required_group_count}."
            )
            hint = "Pool corpora, or compare fewer methods or durations."
            footnotes.append(HintedNote(f"{statement} {hint}", statement))
    if not estimates["comparable"].all():
        statement = (
            "Not comparable: one side was given the reference's speech regions, and the other "
            "was not."
        )
        hint = (
            "Sweep with a detector (--sad builtin or neural), or, if an imported system had "
            "reference speech, import it with --sad reference."
        )
        footnotes.append(HintedNote(f"{statement} {hint}", statement))
    if (estimates["segments"].isel(config=baseline) == 0).any():
        footnotes.append("Comparisons are omitted where the baseline has no value.")
    return footnotes

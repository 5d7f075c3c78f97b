"""Tables I to IV of Imseng and Friedland (2009): measured values beside the published ones."""

import copy
from collections.abc import Mapping

import xarray as xr

from harness.analysis import plots
from harness.analysis.aspg.fitted_rule import DEFAULT_RULE_NAME, Fit
from harness.analysis.query import footnotes
from harness.analysis.query.coordinates import get_oracle_mask
from harness.analysis.statistics.formatting import format_metric_value
from harness.analysis.tables.metric_table import table
from harness.common.table_formats import TextTable
from harness.papers.imseng2009_claims import (
    METRIC,
    PAPER_METHODS,
    compute_relative_gain,
    pool_error,
)
from harness.reporting.html_page import Section, assign_file_stems

# Speaker error (%) of the baseline and of ASPG on 100 s segments.
TABLE_I = {
    "RT-06 SDM": (53.0, 23.5),
    "RT-06 MDM": (48.9, 25.3),
    "RT-07 SDM": (47.9, 20.4),
    "RT-07 MDM": (40.3, 19.8),
    "RT-09 SDM": (41.4, 20.7),
    "RT-09 MDM": (41.1, 19.5),
}
# Speaker error (%) of PAPER_METHODS at 100 s, 300 s, 500 s and, for MDM, on full recordings.
TABLES_III_IV = {
    "RT-06 and RT-07 MDM": [
        (44.0, 22.1, 29.0, 24.3),
        (23.8, 15.4, 16.2, 16.7),
        (16.4, 14.2, 15.5, 15.6),
        (12.8, 14.5, 14.6, 22.7),
    ],
    "RT-06 and RT-07 SDM": [
        (50.1, 21.7, 28.9, 24.6),
        (27.4, 17.1, 16.1, 18.7),
        (20.4, 16.9, 16.3, 20.4),
    ],
    "RT-09 MDM": [
        (41.1, 19.5, 27.8, 22.5),
        (23.6, 17.9, 18.4, 19.2),
        (18.3, 16.7, 16.1, 18.1),
        (18.2, 19.5, 19.5, 23.8),
    ],
    "RT-09 SDM": [(41.4, 20.7, 24.9, 22.6), (27.3, 20.6, 19.8, 20.3), (23.8, 19.6, 17.9, 21.1)],
}
_OTHER_CORPORA_NOTE = (
    "The published rows are from other corpora: compare trends, not absolute values."
)


def build_tables_section(results_by_corpus: Mapping[str, xr.Dataset], rule: Fit) -> Section:
    """Build the section with Tables I to IV from the evaluation results and the fitted `rule`."""
    figures = []
    tables = [_build_table_i(results_by_corpus), _build_table_ii(rule)]
    for corpus, results in results_by_corpus.items():
        ax = plots.error_by_duration(results, metric=METRIC)
        figures.append((f"tables 3 and 4 {corpus}", ax))
        for measured in table(results, metric=METRIC, columns="method").build_text_tables():
            tables.append(copy.replace(measured, title=f"Tables III and IV. {measured.title}"))
    tables.append(_build_published_tables_iii_iv())
    return Section("Tables I to IV", figures=assign_file_stems(figures), tables=tables)


def _build_table_i(results_by_corpus: Mapping[str, xr.Dataset]) -> TextTable:
    rows, notes = [], []
    for corpus, results in results_by_corpus.items():
        baseline_error = pool_error(results, "baseline", 100)
        row = [corpus, str(baseline_error)]
        for method in ("aspg", DEFAULT_RULE_NAME):
            error = pool_error(results, method, 100)
            gain = compute_relative_gain(baseline_error, error)
            row += [str(error), format_metric_value(gain, METRIC)]
        rows.append(row)
        notes += footnotes.describe_scoring_setup(results) + footnotes.describe_unfinished(results)
        if get_oracle_mask(results).any():
            notes.append(
                f"{DEFAULT_RULE_NAME} was fitted on recordings of {corpus}, "
                "so there it is an oracle."
            )
    for corpus, (baseline, aspg) in TABLE_I.items():
        gain = 100 * (1 - aspg / baseline)
        rows.append([f"paper: {corpus}", f"{baseline:.1f}", f"{aspg:.1f}", f"{gain:.1f}", "", ""])
    notes += [
        _OTHER_CORPORA_NOTE,
        "Gains are relative. The paper's are recomputed: it has four of them in the wrong rows.",
    ]
    header = ["corpus", "baseline", "aspg", "gain", DEFAULT_RULE_NAME, "gain"]
    title = "Table I. Speaker error (%) on segments of 100 s"
    return TextTable(title, [header], rows, list(dict.fromkeys(notes)))


def _build_table_ii(rule: Fit) -> TextTable:
    slope, intercept, g = (rule.parameters[name] for name in ("slope", "intercept", "gaussians"))
    fitted_formula = f"speech / (({slope} × speech + {intercept}) × g)".replace("+ -", "− ")
    rows = [
        ["baseline", "16", "5"],
        ["aspg", "speech / ((0.01 × speech + 2.6) × g)", "4"],
        ["ccr", "speech / (8 × g)", "5"],
        ["cspg", "speech / (4.8 × g)", "5"],
        [DEFAULT_RULE_NAME, fitted_formula, str(g)],
    ]
    return TextTable(
        "Table II. The systems",
        [["method", "k", "g"]],
        rows,
        ["Speech is in seconds."],
        label_column_count=2,
    )


def _build_published_tables_iii_iv() -> TextTable:
    durations = ("100 s", "300 s", "500 s", "full")
    rows = []
    for corpus, errors_by_duration in TABLES_III_IV.items():
        for duration, errors in zip(durations, errors_by_duration, strict=False):
            rows.append([corpus, duration, *(f"{error:.1f}" for error in errors)])
    return TextTable(
        "Tables III and IV as published. Speaker error (%)",
        [["corpus", "duration", *PAPER_METHODS]],
        rows,
        [_OTHER_CORPORA_NOTE],
        label_column_count=2,
    )

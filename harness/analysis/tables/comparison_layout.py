"""The text tables of a comparison: differences, ranks across corpora and worst recordings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.query.aggregation import get_metric
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    IndexArray,
    factorize_rows,
    format_axis_value,
    format_config_labels,
    format_coordinate,
    format_corpus_labels,
    get_attribute_names,
    rank_coordinate,
)
from harness.analysis.statistics.estimates import CellIndices, get_planned_cells
from harness.analysis.statistics.formatting import (
    format_cells,
    format_interval,
    format_metric_heading,
    format_metric_value,
    format_selected_parameters,
)
from harness.analysis.statistics.resampling import SIGNIFICANCE_LEVEL
from harness.common.table_formats import TextTable
from harness.scoring.diagnostic_metrics import ATTRIBUTION_METRICS

_MIN_PRINTED_P_VALUE = 0.001


def get_ranked_cells(estimates: xr.Dataset) -> CellIndices:
    """Return the planned cells, ordered by block and then from best to worst."""
    blocks, configs = get_planned_cells(estimates)
    ranks = estimates["rank"].to_numpy()[blocks, configs]
    order = np.lexsort([ranks, pd.factorize(blocks)[0]])
    return blocks[order], configs[order]


def build_difference_table(
    estimates: xr.Dataset, metric: str, baseline: int, title: str, footnotes: Sequence[str]
) -> TextTable:
    """Build the table of each cell's value, difference from `baseline`, p-value and verdict."""
    cells = get_ranked_cells(estimates)
    blocks, configs = cells

    def format_column(formatter: Callable[..., str], *variables: str) -> list[str]:
        rows = zip(*(estimates[name].to_numpy()[cells] for name in variables), strict=True)
        return ["" if np.isnan(values[0]) else formatter(*values) for values in rows]

    label_columns = _build_label_columns(estimates, blocks, configs)
    selections = format_selected_parameters(estimates, cells)
    if any(selections):
        label_columns["chosen"] = [text.removeprefix("(").removesuffix(")") for text in selections]

    verdicts = format_column(partial(_format_verdict, metric=metric), "p_holm", "difference")
    for row in np.flatnonzero(~estimates["comparable"].to_numpy()[cells]):
        verdicts[row] = "not comparable"
    for row in np.flatnonzero(configs == baseline):
        verdicts[row] = "baseline"
    format_limits = partial(format_interval, metric=metric)
    format_difference = partial(format_metric_value, metric=metric, sign="+")
    format_difference_limits = partial(format_interval, metric=metric, sign="+")
    value_columns = [
        (format_metric_heading(metric), format_cells(estimates, metric, cells)),
        ("interval", format_column(format_limits, f"{metric}_low", f"{metric}_high")),
        ("difference", format_column(format_difference, "difference")),
        ("interval", format_column(format_difference_limits, "difference_low", "difference_high")),
        ("p (Holm)", format_column(_format_p_value, "p_holm")),
        ("verdict", verdicts),
    ]
    if metric != "speed":
        speeds = format_column(partial(format_metric_value, metric="speed"), "speed")
        value_columns.append(("× real time", speeds))
    value_columns = [(heading, texts) for heading, texts in value_columns if any(texts)]
    return _build_text_table(title, label_columns, value_columns, footnotes)


def build_further_metrics_table(
    estimates_by_metric: Mapping[str, xr.Dataset], baseline: int, ranked_cells: CellIndices
) -> TextTable | None:
    """Build the table with a row for each further metric of each of `ranked_cells`, or None."""
    blocks, configs = (indices[ranked_cells[1] != baseline] for indices in ranked_cells)
    if not estimates_by_metric or not len(blocks):
        return None
    label_columns = _build_label_columns(next(iter(estimates_by_metric.values())), blocks, configs)
    rows = []
    for block, config, *labels in zip(blocks, configs, *label_columns.values(), strict=True):
        for metric, estimates in estimates_by_metric.items():
            value, difference, low, high, p_value = (
                estimates[name].to_numpy()[block, config]
                for name in (metric, "difference", "difference_low", "difference_high", "p_holm")
            )
            is_tested = not np.isnan(p_value)
            cells = [
                format_metric_value(value, metric),
                format_metric_value(estimates[metric].to_numpy()[block, baseline], metric),
                format_metric_value(difference, metric, "+"),
                format_interval(low, high, metric, "+"),
                _format_p_value(p_value) if is_tested else "",
                _format_verdict(p_value, difference, metric) if is_tested else "",
            ]
            rows.append([*labels, format_metric_heading(metric), *cells])
    headings = ["value", "baseline", "difference", "interval", "p (Holm)", "verdict"]
    header = [*label_columns, "metric", *headings]
    footnotes = ["Holm's correction covers all rows of this table."]
    if estimates_by_metric.keys() >= ATTRIBUTION_METRICS.keys():
        footnotes.append("The differences in the seven causes sum to the difference in DER.")
    return TextTable("Differences by metric", [header], rows, footnotes, len(label_columns) + 1)


def build_rank_table(estimates: xr.Dataset, metric: str) -> TextTable | None:
    """Build the table of ranks on each corpus, or None unless two methods share all corpora."""
    block_corpora = format_corpus_labels(estimates)
    paper_headings = [block_corpora.tolist()]
    for axis in get_attribute_names(estimates):
        values = format_coordinate(estimates, axis)
        block_corpora = block_corpora + f" {axis}=" + values
        paper_headings += [[axis] * len(values), values.tolist()]
    blocks, configs = get_planned_cells(estimates)
    corpora = list(dict.fromkeys(block_corpora[blocks]))
    if len(corpora) < 2 or estimates["mean_rank"].isnull().all():
        return None
    ranks = estimates["rank"].to_numpy()[blocks, configs]
    mean_ranks = estimates["mean_rank"].to_numpy()[blocks, configs]

    # Each row is one duration and configuration, and each column is one corpus.
    durations = format_coordinate(estimates, "duration")[blocks]
    row_indices, first_cells = factorize_rows([durations, configs], len(blocks))
    corpus_indices = [corpora.index(corpus) for corpus in block_corpora[blocks]]
    rank_texts = np.full((len(corpora), len(first_cells)), "–", object)
    rank_texts[corpus_indices, row_indices] = _format_ranks(ranks, "g")
    duration_ranks = rank_coordinate(estimates, "duration")[blocks[first_cells]]
    row_order = np.lexsort([mean_ranks[first_cells], duration_ranks])
    first_cells = first_cells[row_order]

    label_columns = _build_label_columns(
        estimates, blocks[first_cells], configs[first_cells], block_axes=["duration"]
    )
    value_columns = list(zip(corpora, rank_texts[:, row_order].tolist(), strict=True))
    value_columns.append(("mean rank", _format_ranks(mean_ranks[first_cells], ".2f")))
    title = f"Ranks by {get_metric(metric).title}"
    footnote = "The mean rank includes only the methods that have a value in every column."
    table = _build_text_table(title, label_columns, value_columns, [footnote])
    column_blocks = [block_corpora.tolist().index(corpus) for corpus in corpora]
    paper_header = [
        [""] * len(label_columns) + [headings[block] for block in column_blocks] + [""]
        for headings in paper_headings
    ]
    paper_header[-1] = [*label_columns, *paper_header[-1][len(label_columns) : -1], "mean rank"]
    return replace(table, paper_header=paper_header)


def build_worst_recordings_table(
    estimates: xr.Dataset, metric: str, worst: pd.DataFrame
) -> TextTable | None:
    """Build the table of the rows from `find_worst_recordings`, or return None without any."""
    if worst.empty:
        return None
    display_order = pd.Index(pd.unique(get_planned_cells(estimates)[0]))
    block_ranks = display_order.get_indexer(pd.Index(worst["block"]))
    worst = worst.iloc[np.argsort(block_ranks, kind="stable")]
    blocks, configs = worst["block"].to_numpy(), worst["config"].to_numpy()
    label_columns = _build_label_columns(estimates, blocks, configs)
    label_columns["recording"] = worst["recording"].tolist()
    value_columns = [
        (heading, [format_metric_value(value, metric, sign) for value in worst[field]])
        for heading, field, sign in (
            (format_metric_heading(metric), metric, "-"),
            ("baseline", "baseline", "-"),
            ("difference", "difference", "+"),
        )
    ]
    title = "Recordings with the largest regression from the baseline, for each method"
    return _build_text_table(title, label_columns, value_columns)


def _build_label_columns(
    estimates: xr.Dataset,
    blocks: IndexArray,
    configs: IndexArray,
    block_axes: Sequence[str] | None = None,
) -> dict[str, list[str]]:
    """Build the columns that identify each row: the `block_axes` that vary, and the method."""
    columns = {}
    attributes = get_attribute_names(estimates)
    for axis in block_axes or [*BLOCK_AXES, *attributes]:
        texts = format_coordinate(estimates, axis)
        if len(set(texts)) > 1 or axis in attributes:
            columns[axis] = [format_axis_value(axis, text) for text in texts[blocks]]
    labels = format_config_labels(estimates)
    columns["method"] = [labels[config] for config in configs]
    return columns


def _build_text_table(
    title: str,
    label_columns: dict[str, list[str]],
    value_columns: Sequence[tuple[str, Sequence[str]]],
    footnotes: Sequence[str] = (),
) -> TextTable:
    header, columns = zip(*label_columns.items(), *value_columns, strict=True)
    rows = list(zip(*columns, strict=True))
    return TextTable(title, [header], rows, footnotes, label_column_count=len(label_columns))


def _format_verdict(p_value: float, difference: float, metric: str) -> str:
    if p_value > SIGNIFICANCE_LEVEL:
        return "not clear"
    if metric.startswith("speakers_"):
        return "more" if difference > 0 else "fewer"
    return "better" if (difference > 0) == get_metric(metric).higher_is_better else "worse"


def _format_p_value(p_value: float) -> str:
    return f"{p_value:.3f}" if p_value >= _MIN_PRINTED_P_VALUE else f"<{_MIN_PRINTED_P_VALUE}"


def _format_ranks(ranks: Iterable[float], format_spec: str) -> list[str]:
    return ["–" if np.isnan(rank) else format(rank, format_spec) for rank in ranks]

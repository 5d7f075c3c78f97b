"""Timelines of speaker turns, with one row for each speaker."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import patches, path
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.analysis.plots import style
from harness.common.errors import HarnessError
from harness.scoring.error_regions import ErrorRegions, locate_errors
from harness.scoring.protocol import Protocol, choose_protocol
from harness.store.run import Run
from harness.store.run_selection import format_column_label
from harness.store.segments import Segment
from harness_datasets.spans import Spans, as_spans, merge_spans, sum_durations
from harness_datasets.turns import Turns

_ROW_HEIGHT_INCHES = 0.2
_MAX_FIGURE_HEIGHT_INCHES = 200
_MAX_HEADING_LENGTH = 400
_MAX_SPEAKER_ROWS = 18  # for the reference and for the hypothesis


class _Row(NamedTuple):
    """One row of a timeline."""

    label: str
    spans: Spans
    color: str


class SystemOutput(NamedTuple):
    """One configuration's label, speech source and hypothesis."""

    label: str
    sad: str
    turns: Turns


_HEADING_ROW = _Row("", as_spans(), style.GREY)


def plot_speaker_timelines(recordings: Mapping[str, Turns]) -> Figure:
    """Plot the turns of each recording, keyed by recording id, as vertically stacked subplots."""
    heights = [_ROW_HEIGHT_INCHES * max(len(turns.labels), 1) for turns in recordings.values()]
    total_height = min(sum(heights) + 0.9 * len(heights), _MAX_FIGURE_HEIGHT_INCHES)
    figure = style.create_figure(10, total_height)
    subplots = figure.subplots(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    for ax, (recording_id, turns) in zip(subplots, recordings.items(), strict=True):
        style.prepare_axes(ax)
        _draw_rows(ax, _assign_colors(_group_spans_by_speaker(turns)))
        ax.set_xlim(0, turns.spans.max(initial=1))
        ax.set_title(style.escape_text(recording_id, max_length=90), loc="left", fontsize=10)
    return figure


def error_timeline(
    run: str | Path | Run,
    ax: Axes | None = None,
    *,
    segment: int | str,
    config: int | str | Sequence[int | str],
    protocol: str | Protocol = "forgiving",
    label: str = "",
) -> Axes:
    """Plot the reference of one segment, and below it each hypothesis with its scored errors.

    A hypothesis speaker has the color of the reference speaker that it is mapped to.

    Parameters
    ----------
    run : path or Run
        The run that contains the results.
    ax : Axes, optional
        The Axes to draw on. By default, a new figure is created.
    segment : str or int
        A recording id, or a segment's index from `Run.locate`.
    config : str, int or list of them
        The name, label or index of each configuration.
    protocol : str or Protocol
        The scoring protocol.
    label : str
        The name of a single configuration in the plot. By default, its label.

    Returns
    -------
    Axes
    """
    run = run if isinstance(run, Run) else Run(run)
    is_single = isinstance(config, str) or not isinstance(config, Sequence)
    configs: Any = [config] if is_single else config
    if not configs:
        raise HarnessError("config is empty: name at least one method")
    outputs = []
    for item in configs:
        row, column = run.locate(segment, item)
        name = label if label and len(configs) == 1 else format_column_label(run.index, column)
        sad = run.index.configs[column].sad
        outputs.append(SystemOutput(name, sad, run.hypothesis(row, column)))
    return plot_system_outputs(run.index.segments[row], outputs, choose_protocol(protocol), ax)


def plot_system_outputs(
    segment: Segment, outputs: Sequence[SystemOutput], protocol: Protocol, ax: Axes | None = None
) -> Axes:
    """Draw `error_timeline` for `outputs`, which may come from different runs."""
    reference, regions = segment.recording.reference, segment.regions
    reference_rows = _assign_colors(_group_spans_by_speaker(reference, regions))
    rows = [_HEADING_ROW, *_limit_rows(reference_rows)]
    headings = {0: "reference"}
    shaded_ranges = []
    for output in outputs:
        errors = locate_errors(reference, output.turns, regions, protocol)
        error_seconds = sum(errors.seconds.values())
        der = f"{error_seconds / errors.scored_seconds:.1%}" if errors.scored_seconds else "n/a"
        headings[len(rows)] = f"{output.label}: DER {der} ({output.sad} speech)"
        system_rows = _build_system_rows(reference_rows, output.turns, regions, errors)
        error_spans = merge_spans(np.vstack(list(errors.spans.values())))
        shaded_ranges.append((error_spans, len(rows) + 0.5, len(rows) + len(system_rows) + 0.5))
        rows += [_HEADING_ROW, *system_rows]

    ax = style.prepare_axes(ax, height=1.1 + _ROW_HEIGHT_INCHES * len(rows), width=12.8)
    _draw_rows(ax, rows)
    for y, heading in headings.items():
        text = style.escape_text(heading, _MAX_HEADING_LENGTH)
        transform = ax.get_yaxis_transform()
        ax.text(0.003, y + 0.1, text, transform=transform, va="center", size=9, weight="bold")
        ax.axhline(y - 0.5, color=style.GREY, linewidth=0.6)
    for spans, y_min, y_max in shaded_ranges:
        bars = patches.PathPatch(_build_bar_path(spans, y_min, y_max), color=style.RED, lw=0)
        bars.set(alpha=0.13, zorder=0, rasterized=len(spans) > style.RASTERIZE_THRESHOLD)
        ax.add_artist(bars)
    ax.set_xlim(regions.min(), regions.max())

    style.set_title(
        ax,
        f"{segment.recording.id}, {segment.start:g} to {segment.end:g} s",
        f"{segment.recording.corpus.title} · {protocol.name} protocol · "
        "shaded: scored errors · grey: unmapped speaker",
    )
    return ax


def _build_system_rows(
    reference_rows: Sequence[_Row], hypothesis: Turns, regions: Spans, errors: ErrorRegions
) -> list[_Row]:
    """Build the rows of a hypothesis and of its errors.

    Hypothesis speakers follow the order of their reference speakers; unmapped ones come last.
    """
    colors = {row.label: row.color for row in reference_rows}
    positions = {row.label: index for index, row in enumerate(reference_rows)}
    hypothesis_spans = _group_spans_by_speaker(hypothesis, regions)
    mapping = {speaker: errors.mapping.get(speaker, "") for speaker in hypothesis_spans}
    hypothesis_rows = [
        _Row(speaker, spans, colors.get(mapping[speaker], style.GREY))
        for speaker, spans in hypothesis_spans.items()
    ]
    hypothesis_rows.sort(key=lambda row: positions.get(mapping[row.label], len(positions)))
    error_rows = [
        _Row(f"{error_type} {errors.seconds[error_type]:.1f} s", spans, style.DARK_GREY)
        for error_type, spans in errors.spans.items()
    ]
    return [*_limit_rows(hypothesis_rows), *error_rows]


def _group_spans_by_speaker(turns: Turns, regions: Spans | None = None) -> dict[str, Spans]:
    """Return each speaker's spans within `regions`, in order of first appearance."""
    speaker_spans = turns.group_by_speaker(regions)
    return dict(sorted(speaker_spans.items(), key=lambda item: item[1][0, 0]))


def _assign_colors(speaker_spans: Mapping[str, Spans]) -> list[_Row]:
    return [
        _Row(speaker, spans, color)
        for (speaker, spans), color in zip(speaker_spans.items(), cycle(style.PALETTE))
    ]


def _limit_rows(rows: list[_Row]) -> list[_Row]:
    """Merge the speakers with the least speech into one row, to fit `_MAX_SPEAKER_ROWS`."""
    if len(rows) <= _MAX_SPEAKER_ROWS:
        return rows
    longest_first = np.argsort([-sum_durations(row.spans) for row in rows])
    separate_indices, merged_indices = np.split(longest_first, [_MAX_SPEAKER_ROWS - 1])
    merged_spans = merge_spans(np.vstack([rows[index].spans for index in merged_indices]))
    merged_row = _Row(f"{len(merged_indices)} more", merged_spans, style.GREY)
    return [*(rows[index] for index in sorted(separate_indices)), merged_row]


def _draw_rows(ax: Axes, rows: Sequence[_Row]) -> None:
    for y, row in enumerate(rows):
        bar_path = _build_bar_path(row.spans, y - 0.38, y + 0.38)
        bars = patches.PathPatch(bar_path, facecolor=row.color, lw=0)
        ax.add_artist(bars).set_rasterized(len(row.spans) > style.RASTERIZE_THRESHOLD)
    style.set_row_labels(ax, [style.shorten_text(row.label) for row in rows])
    ax.set_xlabel("Time (s)")


def _build_bar_path(spans: Spans, y_min: float, y_max: float) -> path.Path:
    """Build one compound path with a rectangle for each span."""
    x = spans[:, [0, 1, 1, 0]]
    y = np.broadcast_to([y_min, y_min, y_max, y_max], (len(spans), 4))
    return path.Path.make_compound_path_from_polys(np.dstack([x, y]))

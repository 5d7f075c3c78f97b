"""Selection of a run's segments and configurations by name."""

from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

from harness.common.config_selection import (
    AxisValues,
    find_matching_configs,
    parse_config_label,
    select_config,
)
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import Value, format_value
from harness.store.run_index import RunIndex
from harness_datasets.messages import format_truncated_list

_MAX_LISTED_NAMES = 8


def list_axis_values(index: RunIndex) -> list[AxisValues]:
    """List the method, the speech source and the parameters of each column."""
    return [
        {"method": config.method, "sad": config.sad, **config.parameters}
        for config in index.configs
    ]


def find_recording_rows(index: RunIndex, recording: str, dataset: str | None = None) -> list[int]:
    """Find the rows of all segments of one recording.

    Raises
    ------
    HarnessError
        If no corpus has `recording`, or if several do and `dataset` does not select one.
    """
    if dataset is not None and dataset not in index.corpora:
        raise make_unknown_name_error("dataset", dataset, index.corpora)
    recordings = {
        row: segment.recording
        for row, segment in enumerate(index.segments)
        if dataset in (None, segment.recording.corpus.label)
    }
    rows = [row for row, item in recordings.items() if item.id == recording]
    if not rows:
        known_ids = list(dict.fromkeys(item.id for item in recordings.values()))
        closest_ids = get_close_matches(recording, known_ids, n=1)
        hint = f"did you mean {closest_ids[0]!r}? The" if closest_ids else "the"
        raise HarnessError(
            f"unknown recording {recording!r}: {hint} run has "
            f"{format_truncated_list(known_ids, _MAX_LISTED_NAMES)}"
        )
    labels = list(dict.fromkeys(recordings[row].corpus.label for row in rows))
    if len(labels) > 1:
        raise HarnessError(
            f"{recording} is in several corpora: choose one with dataset "
            f"(--dataset {'|'.join(labels)})"
        )
    return rows


def select_segment(
    index: RunIndex,
    recording: str,
    dataset: str | None = None,
    duration: float | str | None = None,
    start: float | None = None,
) -> int:
    """Select the row of one segment. By default, it is the entire recording if that was scored."""
    rows = find_recording_rows(index, recording, dataset)
    if duration is not None:
        rows = select_duration(index, rows, duration)
    elif start is None:
        rows = [row for row in rows if index.segments[row].duration is None] or rows
    candidates = [
        row for row in rows if start is None or abs(index.segments[row].start - start) < 1e-3
    ]
    if len(candidates) != 1:
        segments = [index.segments[row] for row in candidates or rows]
        choices = [
            f"(duration={_format_duration(segment.duration)}, start={segment.start:g})"
            for segment in segments
        ]
        raise HarnessError(
            f"{len(candidates)} segments of {recording} match duration={duration!r} and "
            f"start={start!r}: choose from {format_truncated_list(choices, _MAX_LISTED_NAMES)}"
        )
    return candidates[0]


def select_duration(index: RunIndex, rows: Iterable[int], duration: float | str) -> list[int]:
    """Select the `rows` whose segments have `duration`, in seconds or "full"."""
    texts = {row: _format_duration(index.segments[row].duration) for row in rows}
    requested = duration.removesuffix("s") if isinstance(duration, str) else f"{duration:g}"
    requested = "full" if requested == "inf" else requested
    if requested not in texts.values():
        raise make_unknown_name_error("duration", requested, dict.fromkeys(texts.values()))
    return [row for row, text in texts.items() if text == requested]


def select_column(index: RunIndex, label: str, parameters: Mapping[str, Value]) -> int:
    """Select the one column that a method's name or label, and `parameters`, identify."""
    criteria = parse_config_label(label, index.methods) | dict(parameters)
    return select_config(list_axis_values(index), criteria)


def find_equivalent_columns(index: RunIndex, column: int) -> list[int]:
    """Find the columns that have the axis values of `column`, including itself.

    A tuned method has two: an oracle for its tuning corpora, and one for all other corpora.
    """
    configs = list_axis_values(index)
    return [other for other, config in enumerate(configs) if config == configs[column]]


def find_columns(
    index: RunIndex, labels: Sequence[str], parameters: Mapping[str, Value]
) -> list[int]:
    """Find the columns of `labels` in that order, or of every current method if there are none.

    Each of `parameters` restricts only the methods that have it.
    """
    configs = list_axis_values(index)
    columns = [] if labels else [i for i in range(len(configs)) if not index.superseded[i]]
    for label in labels:
        matches = find_matching_configs(configs, parse_config_label(label, index.methods))
        columns += matches or [select_column(index, label, {})]  # raises, and names the cause
    for axis, value in parameters.items():
        applicable = [column for column in columns if axis in configs[column]]
        if not applicable:
            axes = dict.fromkeys(name for column in columns for name in configs[column])
            raise make_unknown_name_error("parameter", axis, axes)
        rejected = set(applicable) - set(find_matching_configs(configs, {axis: value}))
        if rejected == set(applicable):
            values = dict.fromkeys(format_value(configs[column][axis]) for column in applicable)
            raise make_unknown_name_error(axis, format_value(value), values)
        columns = [column for column in columns if column not in rejected]
    return list(dict.fromkeys(columns))


def format_column_label(index: RunIndex, column: int) -> str:
    """Format a column's method, with each value that differs from its other configurations."""
    configs = list_axis_values(index)
    config = configs[column]
    siblings = [other for other in configs if other["method"] == config["method"]]
    assignments = [
        f"{axis}={format_value(value)}"
        for axis, value in config.items()
        if any(other.get(axis) != value for other in siblings)
    ]
    suffix = " (oracle)" if index.configs[column].oracle else ""
    return " ".join([index.configs[column].method, *assignments]) + suffix


def _format_duration(duration: float | None) -> str:
    return f"{duration:g}" if duration else "full"

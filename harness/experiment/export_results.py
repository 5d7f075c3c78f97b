"""Export of one configuration's output for other scorers and for annotation editors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.common.config_selection import select_config
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import Value, Values
from harness.experiment.diarize_output import resolve_format
from harness.experiment.planning.grid import parse_durations
from harness.scoring.recording_ids import filter_ids
from harness.store.run import Run
from harness.store.run_index import Cut, IndexArray, RunIndex
from harness.store.run_selection import find_equivalent_columns, list_axis_values
from harness.store.schema import DONE, UNPLANNED
from harness_datasets.files import write_atomically
from harness_datasets.formats import format_uem
from harness_datasets.formats.writers import OutputFormat

# Reference turns this close to a segment are exported, because their collars may extend into it.
REFERENCE_MARGIN_SECONDS = 10.0


@dataclass(frozen=True)
class ExportSummary:
    """The export of one corpus at one duration.

    Attributes
    ----------
    directory
        The directory that contains the files.
    segment_count
        The number of exported segments.
    missing_count
        The number of segments omitted because their result is pending or failed.
    """

    directory: Path
    segment_count: int
    missing_count: int


def export(
    run: str | Path,
    out: str | Path,
    *,
    method: str | None = None,
    parameters: Mapping[str, Value] | None = None,
    sad: str | None = None,
    durations: Values = None,
    dataset: str | None = None,
    recordings: str | Sequence[str] = (),
    format: str = "rttm",
) -> list[ExportSummary]:
    """Write `hyp.rttm`, `ref.rttm` and `all.uem`, from which md-eval computes the run's scores.

    Parameters
    ----------
    run
        The run directory.
    out
        The output directory. If there are several corpora or durations, each gets a subdirectory.
    method, parameters, sad
        Criteria that together match exactly one configuration of the run.
    durations
        The segment durations to export, in seconds or "full". Default: all.
    dataset
        The corpus to export. Default: all.
    recordings
        Ids or shell patterns of the recordings to export. Default: all.
    format
        "rttm", "json", "textgrid", "elan" or "audacity". The last three have one file for each
        segment, in the subdirectories `hyp` and `ref`.

    Returns
    -------
    list of ExportSummary
        One summary for each directory.

    Raises
    ------
    HarnessError
        If the selection is ambiguous or has no results, or if an output file exists with different
        content. Nothing is written in these cases.
    """
    output_format = resolve_format(format, out=None)
    snapshot = Run(run)
    column = _select_column(snapshot.index, method, sad, parameters or {})
    cells_by_cut = {
        cut: (rows, cut_column)
        for cut_column in find_equivalent_columns(snapshot.index, column)
        for cut, rows in _select_rows(snapshot, cut_column, dataset, durations, recordings).items()
    }
    if not cells_by_cut:
        raise HarnessError(
            f"{snapshot.index.configs[column].method} has no such results in {run} "
            f"(dataset={dataset!r}, durations={durations!r}, recordings={recordings!r})"
        )

    has_several_corpora = len({label for label, _ in cells_by_cut}) > 1
    has_several_durations = len({duration for _, duration in cells_by_cut}) > 1
    text_by_path = {}
    summaries = []
    for (label, duration), (rows, column) in cells_by_cut.items():
        directory = Path(out).expanduser()
        if has_several_corpora:
            directory /= label.replace(":", "-").replace("/", "-")
        if has_several_durations:
            directory /= f"{duration:g}" if duration else "full"
        done_rows = rows[snapshot.matrix.status[rows, column] == DONE].tolist()
        for file_name, text in _format_files(snapshot, done_rows, column, output_format).items():
            text_by_path[directory / file_name] = text
        summaries.append(ExportSummary(directory, len(done_rows), len(rows) - len(done_rows)))
    _write_files(text_by_path)
    return summaries


def _select_column(
    index: RunIndex, method: str | None, sad: str | None, parameters: Mapping[str, Value]
) -> int:
    configs = [
        config
        for config, is_superseded in zip(list_axis_values(index), index.superseded, strict=True)
        if method or not is_superseded  # superseded columns are last, so indices are unaffected
    ]
    criteria = {axis: value for axis, value in {"method": method, "sad": sad}.items() if value}
    return select_config(configs, {**criteria, **parameters})


def _select_rows(
    run: Run, column: int, dataset: str | None, durations: Values, recordings: str | Sequence[str]
) -> dict[Cut, IndexArray]:
    """Return the planned rows of each selected cut that has a result in `column`."""
    selected_durations = None if durations is None else parse_durations(durations)
    if dataset is not None and dataset not in run.index.corpora:
        raise make_unknown_name_error("dataset", dataset, run.index.corpora)
    ids = [segment.recording.id for segment in run.index.segments]
    patterns = [recordings] if isinstance(recordings, str) else recordings
    is_selected = np.isin(ids, filter_ids(list(dict.fromkeys(ids)), patterns))
    statuses = np.where(is_selected, run.matrix.status[:, column], UNPLANNED)
    rows_by_cut = {}
    start_row = 0
    for (label, duration), segments in run.index.cuts.items():
        rows = np.arange(start_row, start_row + len(segments))
        start_row += len(segments)
        matches_dataset = dataset is None or label == dataset
        matches_duration = selected_durations is None or duration in selected_durations
        if matches_dataset and matches_duration and (statuses[rows] == DONE).any():
            rows_by_cut[label, duration] = rows[statuses[rows] != UNPLANNED]
    return rows_by_cut


def _format_files(
    run: Run, rows: list[int], column: int, output_format: OutputFormat
) -> dict[str, str]:
    """Return the text of each output file by relative path."""
    hypotheses, references, regions = {}, {}, {}
    for row in rows:
        segment = run.index.segments[row]
        name = segment.name.replace(".", "_")  # md-eval ignores the UEM of an id with a dot
        if output_format.is_single_recording:
            name = name.replace("/", "_")  # the id becomes a file name
        while name in regions:
            name += "_"
        hypotheses[name] = segment.select_turns(run.hypothesis(row, column))
        references[name] = segment.select_turns(run.reference(row), margin=REFERENCE_MARGIN_SECONDS)
        regions[name] = segment.regions
    text_by_path = {"all.uem": format_uem(regions)}
    suffix, format_turns, is_single_recording = output_format
    for stem, recordings in ("hyp", hypotheses), ("ref", references):
        if is_single_recording:
            for name, turns in recordings.items():
                text_by_path[f"{stem}/{name}{suffix}"] = format_turns({name: turns})
        else:
            text_by_path[stem + suffix] = format_turns(recordings)
    return text_by_path


def _write_files(text_by_path: Mapping[Path, str]) -> None:
    """Write all files, or none if one of them exists with different content."""
    for path, text in text_by_path.items():
        if path.exists() and path.read_bytes() != text.encode():
            raise HarnessError(
                f"{path} exists with different content: choose another output directory (--out)"
            )
    for path, text in text_by_path.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(text.encode())

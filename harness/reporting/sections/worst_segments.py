"""The section with timelines of the best methods on the worst recordings."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from harness.analysis.plots.timeline import SystemOutput, plot_system_outputs
from harness.analysis.query import aggregation, coordinates
from harness.analysis.query.coordinates import BLOCK_AXES, format_coordinate
from harness.analysis.query.loading import RunSources, find_run_directories
from harness.analysis.query.run_attributes import get_protocol
from harness.analysis.statistics.estimates import compute_estimates
from harness.analysis.statistics.formatting import format_metric_heading
from harness.analysis.tables.metric_table import rank_worst_blocks
from harness.common.config_selection import find_matching_configs
from harness.reporting.audio_clip import AudioClip, encode_clip
from harness.reporting.audio_lookup import resolve_audio
from harness.reporting.html_page import Section, assign_file_stems
from harness.reporting.sections.subsets import find_leading_configs, split_results
from harness.scoring.error_regions import locate_errors
from harness.scoring.protocol import Protocol
from harness.store.run import Run
from harness.store.run_selection import list_axis_values
from harness.store.schema import DONE
from harness.store.segments import Segment
from harness_datasets.audio.reader import Audio

_MAX_STACKED_METHODS = 4
_CLIP_SECONDS = 30.0
_CLIP_LEAD_SECONDS = 5.0


def build_worst_segments_section(
    runs: RunSources, results: xr.Dataset, metric: str, max_segments: int, audio: str | Path | bool
) -> Section | None:
    """Build a section with up to `max_segments` timelines, or None if there are none to draw."""
    if not max_segments:
        return None
    open_runs = [Run(directory) for directory in find_run_directories(runs)]
    if not open_runs:
        return None
    config_labels = coordinates.format_config_labels(results)
    labels = dict(zip(results["config"].to_numpy(), config_labels, strict=True))
    protocol = get_protocol(results)
    figures, clips = [], []
    plotted_recordings = set()
    for segment_id, configs in _iter_worst_segments(results, metric):
        row = results.sel(segment=[segment_id])
        recording = format_coordinate(row, "recording")[0]
        key = coordinates.format_corpus_labels(row)[0], recording
        if key in plotted_recordings:
            continue
        outputs = []
        for config in configs:
            if location := _locate_result(open_runs, row.sel(config=[config])):
                run, segment_index, column = location
                sad, turns = run.index.configs[column].sad, run.hypothesis(segment_index, column)
                outputs.append(SystemOutput(labels[config], sad, turns))
        if not outputs:
            continue
        plotted_recordings.add(key)
        segment = run.index.segments[segment_index]
        ax = plot_system_outputs(segment, outputs, protocol)
        figures.append((f"timeline {len(plotted_recordings)} {recording}", ax))
        if recording_audio := resolve_audio(run.index, segment.recording, audio):
            clips.append(_encode_largest_error(recording_audio, segment, outputs[0], protocol))
        if len(figures) == max_segments:
            break
    if not figures:
        return None
    description = (
        f"Recordings are sorted by the mean {format_metric_heading(metric)} of the methods, worst "
        "first, as by harness table --worst. A recording that is cut shows its worst segment. "
        f"Each plot has the best configuration of up to {_MAX_STACKED_METHODS} methods. "
        "To listen to an entire recording, use harness inspect."
    )
    return Section("Worst segments", [description], figures=assign_file_stems(figures), clips=clips)


def _encode_largest_error(
    audio: Audio, segment: Segment, output: SystemOutput, protocol: Protocol
) -> tuple[str, AudioClip]:
    """Return the caption and the audio of a clip that begins just before the largest error."""
    errors = locate_errors(segment.recording.reference, output.turns, segment.regions, protocol)
    seconds = np.concatenate(list(errors.span_seconds.values()))
    starts = np.vstack(list(errors.spans.values()))[:, 0]
    error_start = starts[seconds.argmax()] if len(seconds) else segment.start
    start = max(float(error_start) - _CLIP_LEAD_SECONDS, segment.start)
    end = min(start + _CLIP_SECONDS, segment.end)
    caption = f"{segment.recording.id}, {start:.0f} to {end:.0f} s"
    if len(seconds):
        caption += f": the largest error of {output.label}"
    return caption, encode_clip(audio, start, end)


def _iter_worst_segments(results: xr.Dataset, metric: str) -> Iterator[tuple[int, list[int]]]:
    """Yield a segment's coordinate and those of the configurations to draw, worst first."""
    queues = [_rank_segments(block.results, metric) for block in split_results(results, metric)]
    # Start with the shortest and the longest duration, because they differ most.
    queues = [*queues[:1], *reversed(queues[1:])]
    for candidates in zip_longest(*queues):
        yield from filter(None, candidates)


def _rank_segments(block: xr.Dataset, metric: str) -> Iterator[tuple[int, list[int]]]:
    """Yield the worst segment of each recording that has any error, worst recording first."""
    positions = find_leading_configs(block, metric)[:_MAX_STACKED_METHODS]
    configs = block["config"].to_numpy()[positions].tolist()
    estimates = compute_estimates(block, [*BLOCK_AXES, "recording"], [])
    order = np.argsort(rank_worst_blocks(estimates, metric))

    mask = aggregation.get_common_segment_mask(block)
    values = aggregation.divide_or_nan(*aggregation.compute_metric_terms(block, metric, mask))
    costs = aggregation.convert_to_costs(pd.DataFrame(values).mean(axis=1).to_numpy(), metric)
    error_seconds, _ = aggregation.compute_metric_terms(block, "der", mask)
    is_eligible = np.isfinite(costs) & error_seconds.any(axis=1)
    recordings = format_coordinate(block, "recording")
    for recording in format_coordinate(estimates, "recording")[order]:
        candidates = np.flatnonzero(is_eligible & (recordings == recording))
        if len(candidates):
            yield int(block["segment"][candidates[costs[candidates].argmax()]]), configs


def _locate_result(runs: Sequence[Run], result: xr.Dataset) -> tuple[Run, int, int] | None:
    """Find the run that contains a single `result`, and its segment and config indices there."""
    config_axes = coordinates.get_config_axes(result)
    criteria = {axis: format_coordinate(result, axis)[0] for axis in config_axes}
    run_name = criteria.pop("run", "")
    # The runs that share a version of a method are joined by "+".
    run_paths = [Path(name).expanduser() for name in (run_name, *run_name.split("+"))]
    for run in runs:
        if run_name and run.path not in run_paths:
            continue
        segment_index = _find_segment_index(run, result)
        config_indices = find_matching_configs(list_axis_values(run.index), criteria)
        if segment_index is None:
            continue
        for config_index in config_indices:  # a tuned method has two
            if run.matrix.status[segment_index, config_index] == DONE:
                return run, segment_index, config_index
    return None


def _find_segment_index(run: Run, result: xr.Dataset) -> int | None:
    key_axes = ("dataset", "condition", "recording", "duration", "start")
    expected_key = tuple(result[axis].item() for axis in key_axes)
    for index, segment in enumerate(run.index.segments):
        corpus = segment.recording.corpus
        duration = segment.duration or np.inf
        key = (corpus.name, corpus.condition, segment.recording.id, duration, segment.start)
        if key == expected_key:
            return index
    return None

"""The data that the page's script draws. Times are in seconds from the start of the recording."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from harness.scoring.diagnostic_metrics import ATTRIBUTION_METRICS
from harness.scoring.diagnostics import DiagnosticScorer
from harness.scoring.error_regions import ErrorRegions, locate_errors
from harness.scoring.protocol import Protocol
from harness.store.run import Run
from harness.store.run_selection import format_column_label
from harness.store.schema import DONE, STATUSES
from harness_datasets.spans import (
    Spans,
    intersect_spans,
    subtract_spans,
    sum_durations,
)
from harness_datasets.turns import Turns

type JsonObject = dict[str, Any]

_TIME_DECIMALS = 3


def rank_speakers(turns: Turns, regions: Spans) -> dict[str, Spans]:
    """Return the spans of each speaker who is active in `regions`, most speech first."""
    speaker_spans = turns.group_by_speaker(regions)
    return dict(sorted(speaker_spans.items(), key=lambda item: -sum_durations(item[1])))


def build_reference_track(reference_spans: Mapping[str, Spans]) -> list[JsonObject]:
    """Describe each reference speaker."""
    return [
        {"label": label, "reference": index, "spans": round_spans(spans)}
        for index, (label, spans) in enumerate(reference_spans.items())
    ]


def build_system_track(
    run: Run, rows: Sequence[int], column: int, protocol: Protocol, reference_labels: Sequence[str]
) -> JsonObject:
    """Describe one configuration's speakers and errors on the segments `rows` of one recording.

    Each segment has its own speakers and mapping, as in the scorer.
    """
    segments, errors = [], []
    error_seconds: Counter[str] = Counter()
    cause_seconds: Counter[str] = Counter()
    scored_seconds = 0.0
    for row in rows:
        regions = run.get_regions(row)
        segment: JsonObject = {"start": regions.min(), "end": regions.max(), "speakers": []}
        segments.append(segment)
        status = run.matrix.status[row, column]
        if status != DONE:
            segment["status"] = STATUSES[status]
            continue
        reference, hypothesis = run.reference(row), run.hypothesis(row, column)
        located = locate_errors(reference, hypothesis, regions, protocol)
        segment |= _describe_speakers(reference, hypothesis, regions, located, reference_labels)
        error_seconds.update(located.seconds)
        parts = DiagnosticScorer(reference, regions, protocol).score(hypothesis)
        parts = {"false_alarm": located.seconds["false alarm"], **parts}
        cause_seconds.update(
            {cause.title: cause.sum_numerator(parts) for cause in ATTRIBUTION_METRICS.values()}
        )
        scored_seconds += located.scored_seconds
        errors += _list_errors(located)
    return {
        "label": format_column_label(run.index, column),
        "segments": segments,
        "errors": sorted(errors, key=lambda error: -error["seconds"]),
        "errorSeconds": dict(error_seconds),
        "causeSeconds": sorted(cause_seconds.items(), key=lambda item: -item[1]),
        "scoredSeconds": scored_seconds,
    }


def round_spans(spans: Spans) -> list[list[float]]:
    """Convert `spans` to lists, to the millisecond."""
    return list(spans.round(_TIME_DECIMALS).tolist())


def _list_errors(located: ErrorRegions) -> list[JsonObject]:
    return [
        {"type": error_type, "start": start, "end": end, "seconds": round(seconds, _TIME_DECIMALS)}
        for error_type, spans in located.spans.items()
        for (start, end), seconds in zip(
            round_spans(spans), located.span_seconds[error_type].tolist(), strict=True
        )
        if end > start
    ]


def _describe_speakers(
    reference: Turns,
    hypothesis: Turns,
    regions: Spans,
    located: ErrorRegions,
    reference_labels: Sequence[str],
) -> JsonObject:
    """Describe a segment's hypothesis speakers, in the order of their reference speakers.

    `matrix[i][j]` is the scored time in which reference speaker i and hypothesis speaker j are both
    active. Its last row and column are the time in which the other side has no speaker.
    """
    index_by_label = {label: index for index, label in enumerate(reference_labels)}
    mapping = {
        label: index_by_label[mapped]
        for label, mapped in located.mapping.items()
        if mapped in index_by_label
    }
    hypothesis_spans = rank_speakers(hypothesis, regions)
    labels = sorted(hypothesis_spans, key=lambda label: mapping.get(label, len(reference_labels)))

    scored_regions = located.scored_regions
    scored_reference = reference.group_by_speaker(scored_regions)
    row_spans = [scored_reference.get(label, np.empty((0, 2))) for label in reference_labels]
    row_spans.append(subtract_spans(scored_regions, reference.get_speech_spans()))
    column_spans = [hypothesis_spans[label] for label in labels]
    column_spans.append(subtract_spans(scored_regions, hypothesis.get_speech_spans()))
    matrix = np.array(
        [[sum_durations(intersect_spans(row, col)) for col in column_spans] for row in row_spans]
    )
    matrix[-1, -1] = 0  # correctly detected silence
    speakers = [
        {
            "label": label,
            "reference": mapping.get(label),
            "spans": round_spans(hypothesis_spans[label]),
        }
        for label in labels
    ]
    return {"speakers": speakers, "matrix": matrix.round(_TIME_DECIMALS).tolist()}

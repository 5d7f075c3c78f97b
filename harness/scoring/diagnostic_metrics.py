"""The metrics that are computed only on request. docs/breakdowns.md defines them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from harness.scoring.metrics import METRICS, PARTS, Metric

_MIN_ENTROPY = 1e-12  # in nats; rounding leaves less than this for a single class
_EVENT_TITLES = {"speech": "Speech", "overlap": "Overlap", "change": "Change"}


def _compute_bcubed_f1(total_time: Any, precise_time: Any, recalled_time: Any) -> Any:
    return 2 * precise_time * recalled_time / (precise_time + recalled_time) / total_time


def _compute_nmi(total_time: Any, *log_times: Any) -> Any:
    reference, hypothesis, joint = (np.log(total_time) - time / total_time for time in log_times)
    nmi = np.clip((reference + hypothesis - joint) / np.sqrt(reference * hypothesis), 0, 1)
    has_one_class = np.minimum(reference, hypothesis) < _MIN_ENTROPY
    return np.where(has_one_class, joint < _MIN_ENTROPY, nmi)[()]


DETECTION_METRICS = {
    f"{event}_{measure.lower()}": Metric(
        f"{title} {measure}",
        (f"matched_{event}_total",),
        f"{source}_{event}_total",
        higher_is_better=True,
    )
    for event, title in _EVENT_TITLES.items()
    for measure, source in [("precision", "hypothesis"), ("recall", "reference"), ("F1", "mean")]
}

CLUSTERING_METRICS = {
    "bcubed_precision": Metric(
        "B-cubed precision", ("bcubed_precise_time",), "uem_time", higher_is_better=True
    ),
    "bcubed_recall": Metric(
        "B-cubed recall", ("bcubed_recalled_time",), "uem_time", higher_is_better=True
    ),
    "bcubed_f1": Metric(
        "B-cubed F1",
        ("bcubed_precise_time", "bcubed_recalled_time"),
        "uem_time",
        higher_is_better=True,
        formula=_compute_bcubed_f1,
    ),
    "nmi": Metric(
        "NMI",
        ("reference_log_time", "hypothesis_log_time", "joint_log_time"),
        "uem_time",
        higher_is_better=True,
        formula=_compute_nmi,
    ),
}

ATTRIBUTION_METRICS = {
    "missed_speech_rate": Metric("Undetected speech", ("missed_speech",), "scored"),
    "missed_overlap_rate": Metric("Missed overlap", ("missed_overlap",), "scored"),
    "false_alarm_rate": METRICS["false_alarm_rate"],
    "merged_speaker_rate": Metric("Merged speakers", ("merged_speakers",), "scored"),
    "split_speaker_rate": Metric("Split speakers", ("split_speakers",), "scored"),
    "boundary_error_rate": Metric("Boundaries", ("boundary_confusion",), "scored"),
    "other_confusion_rate": Metric("Other confusion", ("other_confusion",), "scored"),
}
"""The causes of error, which sum to DER."""

EXACT_COUNT_PART = "exact_count"
"""1 for a segment whose part `count_error` is 0. It needs no hypothesis."""

ALL_METRICS = {
    **METRICS,
    "speaker_count_accuracy": Metric(
        "Speaker-count accuracy", (EXACT_COUNT_PART,), "count", higher_is_better=True
    ),
    **DETECTION_METRICS,
    **CLUSTERING_METRICS,
    **ATTRIBUTION_METRICS,
}

DIAGNOSTIC_PARTS = tuple(
    part
    for part in dict.fromkeys(part for metric in ALL_METRICS.values() for part in metric.parts)
    if part not in PARTS and part != EXACT_COUNT_PART
)
"""The parts that `DiagnosticScorer` computes from a hypothesis."""

ON_REQUEST_PARTS = (*DIAGNOSTIC_PARTS, EXACT_COUNT_PART)
"""The parts that a run does not store."""

METRIC_SETS = {
    "attribution": ("der", *ATTRIBUTION_METRICS),
    "detection": tuple(DETECTION_METRICS),
    "clustering": tuple(CLUSTERING_METRICS),
}


def expand_metric_sets(names: Iterable[str]) -> list[str]:
    """Replace each key of `METRIC_SETS` by its metrics, and remove duplicates."""
    return list(dict.fromkeys(item for name in names for item in METRIC_SETS.get(name, [name])))


def needs_diagnostic_parts(metrics: Iterable[str]) -> bool:
    """Return whether any of `metrics` must be computed from the hypotheses."""
    definitions = [ALL_METRICS[name] for name in metrics if name in ALL_METRICS]
    return any(part in DIAGNOSTIC_PARTS for metric in definitions for part in metric.parts)

"""Scoring of a system's annotation files against a reference: `harness.score`."""

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import parse_names
from harness.scoring.bins import DEFAULT_BINS, BinEdges, parse_bins
from harness.scoring.diagnostic_metrics import ALL_METRICS, METRIC_SETS, expand_metric_sets
from harness.scoring.protocol import choose_protocol
from harness.scoring.recording_ids import (
    filter_ids,
    format_ids,
    match_recording_ids,
    warn_about_recordings,
)
from harness.scoring.score_breakdown import ScoringCase, compute_breakdown, read_metadata
from harness.scoring.score_table import Scores
from harness_datasets.formats import read_turns, read_uem
from harness_datasets.formats.readers import read_references
from harness_datasets.formats.uem import AUDIO_SUFFIX
from harness_datasets.spans import Spans, as_spans, compute_extent
from harness_datasets.turns import Turns, as_turns

type Paths = str | PathLike[str] | Iterable[str | PathLike[str]]

SUBSETS = ("hyp", "uem")
# Up to these sizes, NumPy finishes before numba would have loaded or compiled the kernels.
MAX_RECORDINGS_WITHOUT_JIT = 5000
MAX_SPEAKERS_WITHOUT_JIT = 500

_NO_TURNS = Turns.of()


def score(
    ref: Paths | Mapping[str, Turns],
    hyp: Paths | Mapping[str, Turns],
    *,
    uem: Paths | Mapping[str, Spans] | None = None,
    protocol: str = "full",
    collar: float | None = None,
    skip_overlap: bool | None = None,
    scorer: str = "nist",
    recordings: str | Sequence[str] = (),
    subset: str | None = None,
    mapping: bool = False,
    metric: str | Sequence[str] = (),
    rows: str | Sequence[str] = (),
    bins: BinEdges = (),
    metadata: str | PathLike[str] | None = None,
) -> Scores:
    """Score a hypothesis against a reference.

    Parameters
    ----------
    ref, hyp
        Annotation files, directories of them, or a mapping from recording id to `Turns` or to a
        `pyannote.core.Annotation`. For one recording, both may be an `Annotation`.
    uem
        UEM files, directories of them, or a mapping from recording id to regions in seconds,
        shape (n_regions, 2), or to a `Timeline`. By default, a recording is scored from its first
        turn to its last in either annotation.
    protocol
        "full", "fair", "forgiving" or "overlap-only".
    collar
        Seconds not scored on each side of a reference boundary. Overrides `protocol`.
    skip_overlap
        Whether overlapped speech is excluded. Overrides `protocol`.
    scorer
        "nist" for md-eval's arithmetic, or "pyannote" for pyannote.metrics.
    recordings
        Ids or shell patterns of the recordings to score. By default, all are scored.
    subset
        "hyp" or "uem" scores only the recordings that the hypothesis or the UEM contains.
    mapping
        Whether to include each recording's speaker mapping in the result.
    metric
        The metrics to show, or the sets "attribution", "detection" and "clustering". The standard
        metrics are always computed, and the others only if listed.
    rows
        Axes to pool by: "speakers_present", "overlap_ratio", "protocol", "turn_length",
        "change_distance", or a column of `metadata`.
    bins
        The bin edges of numeric axes, such as `{"snr": [0, 10, 20]}` or `"snr=0,10,20"`.
    metadata
        A `metadata.csv`, with a column `recording`.

    Returns
    -------
    Scores
        Every metric, per recording and pooled.

    Examples
    --------
    >>> scores = score({"a": Turns.of([(0, 8, "ann")])}, {"a": Turns.of([(2, 8, "x")])})
    >>> scores.pooled["der"]
    0.25
    """
    overlap = None if skip_overlap is None else not skip_overlap
    resolved_protocol = choose_protocol(protocol, collar=collar, overlap=overlap, scorer=scorer)
    metrics, axes = expand_metric_sets(parse_names(metric)), parse_names(rows)
    bins_by_axis = DEFAULT_BINS | parse_bins(bins, axes)
    for name in metrics:
        if name not in ALL_METRICS:
            raise make_unknown_name_error("metric", name, [*ALL_METRICS, *METRIC_SETS])
    if subset is not None and subset not in SUBSETS:
        raise make_unknown_name_error("subset", subset, SUBSETS)
    if subset == "uem" and uem is None:
        raise HarnessError("subset='uem' needs a UEM, got uem=None: pass one with uem (--uem)")
    if hasattr(ref, "itertracks"):  # pyannote.core objects of a single recording
        recording_id = getattr(ref, "uri", None) or "recording"
        ref, hyp, uem = (_wrap_pyannote_object(item, recording_id) for item in (ref, hyp, uem))
    ref = ref if isinstance(ref, Mapping) else read_references(*_list_paths("ref", ref))
    hyp = hyp if isinstance(hyp, Mapping) else read_turns(*_list_paths("hyp", hyp))
    reference = {name: as_turns(turns) for name, turns in ref.items()}
    hypothesis = {name: as_turns(turns) for name, turns in hyp.items()}
    regions, uem_name = _load_regions(uem, reference, hypothesis)

    # RTTM cannot list a recording without speech, so the UEM establishes that it exists.
    known_ids = sorted({*reference, *(name for name in hypothesis if name in regions)})
    patterns = [recordings] if isinstance(recordings, str) else recordings
    selected_ids = filter_ids(known_ids, patterns)
    if subset:
        subset_ids = regions if subset == "uem" else hypothesis
        selected_ids = [name for name in selected_ids if name in subset_ids]
        if not selected_ids:
            raise HarnessError(
                f"subset={subset!r} (--subset) leaves nothing to score: "
                f"check that its ids match those of the reference ({format_ids(known_ids)})"
            )
    if ids_without_regions := [name for name in selected_ids if name not in regions]:
        raise HarnessError(
            f"{uem_name} has no region for recording {format_ids(ids_without_regions)}: add the "
            "missing lines, or score only its recordings with subset='uem' (--subset uem)"
        )
    # Rejects misnamed recordings, and warns about missing and extra ones.
    match_recording_ids(selected_ids, hypothesis, optional_ids={*known_ids} - {*selected_ids})
    if silent_ids := [name for name in selected_ids if name not in reference]:
        warn_about_recordings(silent_ids, "without reference turns, scored as false alarm")

    annotations = {
        name: (reference.get(name, _NO_TURNS), hypothesis.get(name, _NO_TURNS))
        for name in selected_ids
    }
    compiled = len(annotations) > MAX_RECORDINGS_WITHOUT_JIT or any(
        min(len(turns.labels) for turns in pair) > MAX_SPEAKERS_WITHOUT_JIT
        for pair in annotations.values()
    )
    attributes = read_metadata(Path(metadata).expanduser(), known_ids) if metadata else {}
    cases = {
        name: ScoringCase(
            *pair, regions[name], resolved_protocol, compiled, attributes.get(name, {})
        )
        for name, pair in annotations.items()
    }
    breakdown = mappings = None
    if axes:
        breakdown = compute_breakdown(list(cases.values()), metrics, axes, bins_by_axis)
    if mapping:
        mappings = {name: case.scorer.map_speakers(case.hypothesis) for name, case in cases.items()}
    parts = {name: case.compute_parts(metrics) for name, case in cases.items()}
    return Scores(resolved_protocol, parts, mappings, tuple(metrics), breakdown)


def _wrap_pyannote_object(value: Any, recording_id: str) -> Any:
    return {recording_id: value} if hasattr(value, "uri") else value


def _load_regions(
    uem: Paths | Mapping[str, Spans] | None,
    reference: Mapping[str, Turns],
    hypothesis: Mapping[str, Turns],
) -> tuple[dict[str, Spans], str]:
    """Return the regions to score by recording id, and the UEM's name for error messages."""
    uem_name = "the UEM"
    if uem is None:
        recording_ids = reference or hypothesis
        regions = {
            name: _compute_default_uem(name, reference, hypothesis) for name in recording_ids
        }
    elif isinstance(uem, Mapping):
        regions = {name: as_spans(spans) for name, spans in uem.items()}
    else:
        paths = _list_paths("uem", uem)
        # `read_uem` strips the suffix of NIST's audio files, which reference ids may include.
        full_ids = {name.removesuffix(AUDIO_SUFFIX): name for name in reference}
        regions = {full_ids.get(name, name): spans for name, spans in read_uem(*paths).items()}
        if len(paths) == 1:
            uem_name = str(paths[0])
    return regions, uem_name


def _compute_default_uem(recording_id: str, *annotations: Mapping[str, Turns]) -> Spans:
    """Return the span from a recording's first turn to its last, or none if it has no turns."""
    spans = np.concatenate([turns.get(recording_id, _NO_TURNS).spans for turns in annotations])
    return compute_extent(spans)


def _list_paths(parameter_name: str, value: Paths) -> list[Path]:
    paths = [Path(value)] if isinstance(value, str | PathLike) else list(map(Path, value))
    if not paths:
        raise HarnessError(
            f"{parameter_name} is an empty list of paths: check the pattern that produced it"
        )
    return paths

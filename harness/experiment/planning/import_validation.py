"""Checks that an imported system's output has the recordings and the time range of its corpora."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.registry.adapters.base import TIME_TOLERANCE_SECONDS
from harness.scoring.recording_ids import format_ids, warn_about_recordings
from harness.store.import_choices import REFERENCE_SPEECH_CHOICE
from harness.store.records import Corpus, StoredRecording
from harness.store.schema import IMPORTED, REFERENCE
from harness.store.stored_turns import unpack_spans
from harness_datasets.index.annotation_files import find_empty_files
from harness_datasets.index.id_matching import IdMatcher
from harness_datasets.index.validation import MAX_UNANNOTATED_SECONDS
from harness_datasets.messages import format_count
from harness_datasets.spans import intersect_spans, merge_spans
from harness_datasets.turns import Turns

_MISSING_EFFECTS = {
    "silent": "scored as entirely missed",
    "failed": "recorded as failed, and excluded for every method shown with it",
}
_OPTION_VALUES = {
    "missing": ("reject", *_MISSING_EFFECTS),
    "out_of_range": ("reject", "accept"),
    "sad": (IMPORTED, REFERENCE),
}

# Without audio, a turn may end this many times later than the annotations. A UEM can be a short
# excerpt, so its ratio detects only other units: 10 ms frames, milliseconds or samples.
_MAX_END_RATIO_WITHOUT_UEM = 1.5
_MAX_END_RATIO_WITH_UEM = 50


@dataclass(frozen=True)
class ImportOptions:
    """The user's statements about a system's output, as `harness.import_system` describes them."""

    missing: str
    out_of_range: str
    sad: str

    def __post_init__(self) -> None:
        for name, values in _OPTION_VALUES.items():
            if getattr(self, name) not in values:
                raise make_unknown_name_error(f"{name} value", getattr(self, name), values)


def match_system_ids(
    system_turns: Mapping[str, Turns], recording_ids: Collection[str], *, warn: bool
) -> dict[str, Turns]:
    """Key `system_turns` by the corpus's ids, and drop the recordings that it does not have.

    Parameters
    ----------
    system_turns
        The system's turns by its own ids, such as `EN2002a.Mix-Headset`.
    recording_ids
        The ids of the corpora.
    warn
        Whether to warn about the dropped recordings.

    Raises
    ------
    HarnessError
        If no id matches, or two inexact ids match one recording.
    """
    matcher = IdMatcher(recording_ids)
    name_by_id = {name: name for name in system_turns if name in recording_ids}
    unknown_names = []
    for name in system_turns:
        if name in recording_ids:
            continue
        recording_id = matcher.find_id(name)
        if recording_id is None or recording_id in system_turns:
            unknown_names.append(name)
        elif name_by_id.setdefault(recording_id, name) != name:
            raise HarnessError(
                f"hypothesis ids {name_by_id[recording_id]!r} and {name!r} both denote the "
                f"recording {recording_id!r}: import each under its own name (--name)"
            )
    if unknown_names and not name_by_id:
        raise HarnessError(
            f"no hypothesis id ({format_ids(unknown_names)}) matches a reference id "
            f"({format_ids(sorted(recording_ids))}): give each recording the same id in both"
        )
    if unknown_names and warn:
        warn_about_recordings(
            unknown_names, "of the hypothesis not in the reference, so not scored"
        )
    return {recording_id: system_turns[name] for recording_id, name in name_by_id.items()}


def find_empty_outputs(paths: Sequence[Path], recording_ids: Collection[str]) -> dict[str, Turns]:
    """Return no turns for each recording whose file is empty."""
    return dict.fromkeys(find_empty_files(paths, recording_ids), Turns.of())


def validate_system_output(
    corpora: Sequence[Corpus], system_turns: Mapping[str, Turns], options: ImportOptions
) -> dict[str, str]:
    """Reject each mismatch between `system_turns` and `corpora` that `options` does not resolve.

    Returns
    -------
    dict of str to str
        `Plan.choices`: the options that had an effect, each with a description of it.
    """
    choices = {}
    if options.sad == REFERENCE:
        choices[REFERENCE_SPEECH_CHOICE] = "it was given the reference's speech regions"
    recordings = [recording for corpus in corpora for recording in corpus.recordings]
    total = format_count(len(recordings), "recording")
    scope = f"of {total} of {', '.join(corpus.label for corpus in corpora)}"

    missing_ids = [recording.id for recording in recordings if is_missing(recording, system_turns)]
    if missing_ids:
        problem = f"lacks {len(missing_ids)} {scope} ({format_ids(missing_ids)})"
        if options.missing == "reject":
            raise HarnessError(
                f"the hypothesis {problem}: add them (an empty ID.rttm means no speech), select "
                "recordings with subset (--subset), or set missing (--missing) to 'silent' to "
                "score them as missed or to 'failed' to exclude them"
            )
        choices[f"missing={options.missing}"] = f"it {problem}, {_MISSING_EFFECTS[options.missing]}"

    time_errors = [
        message
        for corpus in corpora
        for recording in corpus.recordings
        if recording.id in system_turns
        if (message := _find_time_error(recording, system_turns[recording.id], corpus.open_ended))
    ]
    if time_errors:
        problem = f"times are out of range in {len(time_errors)} {scope} ({time_errors[0]})"
        if options.out_of_range == "reject":
            raise HarnessError(
                f"the hypothesis's {problem}: write times in seconds from the start of the audio, "
                "or set out_of_range (--out-of-range) to 'accept' to score them as they are"
            )
        choices["out_of_range=accept"] = f"its {problem}, and are scored as they are"
    return choices


def is_missing(recording: StoredRecording, system_turns: Mapping[str, Turns]) -> bool:
    """Return whether the output lacks `recording`. An RTTM cannot list one that has no speech."""
    return recording.id not in system_turns and bool(recording.reference.spans)


def _find_time_error(recording: StoredRecording, turns: Turns, is_open_ended: bool) -> str | None:
    """Describe why `turns` cannot be times in `recording`, or return None if they can."""
    if not len(turns):
        return None
    uem, reference = unpack_spans(recording.uem), unpack_spans(recording.reference.spans)
    start, end = turns.spans.min(), turns.spans.max()
    subject = f"the turns of {recording.id!r} span {start:g} to {end:g} s"
    if recording.seconds:
        if end > recording.seconds + TIME_TOLERANCE_SECONDS:
            return f"{subject}, but its audio ends at {recording.seconds:g} s"
    elif len(reference):
        # The UEM of an open-ended corpus includes the turns of earlier imports.
        annotation_end = max(reference.max(), 0 if is_open_ended else uem.max(initial=0))
        max_ratio = _MAX_END_RATIO_WITHOUT_UEM if is_open_ended else _MAX_END_RATIO_WITH_UEM
        if end > max_ratio * annotation_end + MAX_UNANNOTATED_SECONDS:
            return f"{subject}, but its annotations end at {annotation_end:g} s"
    has_scored_speech = not is_open_ended and len(intersect_spans(merge_spans(reference), uem))
    if has_scored_speech and (end <= uem.min() or start >= uem.max()):
        return f"{subject}, outside its UEM of {uem.min():g} to {uem.max():g} s"
    return None

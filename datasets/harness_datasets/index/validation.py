"""Conversion of a `CorpusIndex` to a `Dataset`, with every check that needs no audio decoding."""

from dataclasses import replace

from harness_datasets.audio.header import MAX_RECORDING_HOURS
from harness_datasets.audio.reader import Audio
from harness_datasets.dataset import Dataset, Recording
from harness_datasets.errors import DatasetError, RecordingTooLongError
from harness_datasets.formats.readers import (
    describe_speech_only_references,
    validate_reference_speakers,
)
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.groups import compute_groups
from harness_datasets.index.id_matching import fold_id
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import (
    Seconds,
    Spans,
    as_spans,
    intersect_spans,
    merge_spans,
    sum_durations,
)
from harness_datasets.turns import Turns

MAX_OVERRUN_SECONDS = 0.25
"""Annotations may extend this far past the end of their audio without a warning."""
MAX_LOST_SPEECH_FRACTION = 0.01
"""Audio counts as truncated if a larger fraction of the reference speech is past its end."""
MAX_LOST_SPEECH_SECONDS = 1.0
"""This much speech past the end is an imprecise last turn, however short the recording is."""
MAX_UNANNOTATED_SECONDS = 120.0
"""A longer gap at either end of a reference is ambiguous: non-speech, or unannotated audio."""


def build_dataset(index: CorpusIndex, *, need_audio: bool) -> Dataset:
    """Validate a corpus index and build its dataset.

    Parameters
    ----------
    index : CorpusIndex
        The corpus. It is modified in place, and problems are appended to `index.problems` instead
        of being raised.
    need_audio : bool
        If false, references without audio are included, and no problem of the audio is reported.

    Returns
    -------
    Dataset
        The usable recordings.
    """
    match_similar_ids(index)
    _check_unmatched_files(index)
    recording_ids = _select_recording_ids(index, need_audio)
    groups = compute_groups(index, recording_ids)
    recordings = tuple(
        _build_recording(index, recording_id, group) for recording_id, group in groups.items()
    )
    references = {recording.id: recording.reference for recording in recordings}
    if message := describe_speech_only_references(references):
        index.add_warning(message)
    if need_audio:
        index.problems += index.audio_problems
        for message in index.channel_errors:
            index.add_error(message)
    return Dataset(index.name, recordings, index.condition, index.note, index.speaker_ids)


def match_similar_ids(index: CorpusIndex) -> None:
    """Assign `Meeting.wav` to the reference `meeting`, unless references use both spellings."""
    unmatched_ids = sorted(index.references.keys() - index.audio.keys())
    if not unmatched_ids:
        return
    audio_ids_by_key = {fold_id(audio_id): audio_id for audio_id in index.audio}
    for reference_id in unmatched_ids:
        key = fold_id(reference_id)
        audio_id = audio_ids_by_key.get(key)
        if audio_id in index.references:
            index.add_error(
                f"the references spell one id as {audio_id} and as {reference_id}; choose one"
            )
        elif audio_id:
            index.audio[reference_id] = index.audio.pop(audio_id)
            audio_ids_by_key[key] = reference_id
            for regions_by_id in index.uems, index.region_limits:
                if audio_id in regions_by_id:
                    regions_by_id.setdefault(reference_id, regions_by_id.pop(audio_id))


def _check_unmatched_files(index: CorpusIndex) -> None:
    """Report audio and UEMs without a reference, and UEMs that cover only some recordings."""
    audio_ids, reference_ids = index.audio.keys(), index.references.keys()
    if not reference_ids and not any(problem.fatal for problem in index.problems):
        index.add_error(f"{index.name} has no references; it needs audio, and an RTTM for it")
    elif reference_ids and (unannotated_ids := sorted(audio_ids - reference_ids)):
        file_names = [
            path.name for audio_id in unannotated_ids for path in index.audio[audio_id].paths[:1]
        ]
        index.add_audio_problem(
            "audio without a reference is skipped: "
            f"{format_truncated_list(file_names or unannotated_ids)}; add an RTTM for it"
        )
    if unknown_ids := sorted(index.uems.keys() - reference_ids - audio_ids):
        index.add_warning(
            f"a UEM lists recordings that have no reference: {format_truncated_list(unknown_ids)}"
        )
    ids_without_uem = sorted((reference_ids & audio_ids) - index.uems.keys())
    if index.uems and ids_without_uem:
        index.add_warning(
            "other recordings have a UEM, but these have none: "
            f"{format_truncated_list(ids_without_uem)}; subset='uem' (--subset uem) excludes them"
        )


def _select_recording_ids(index: CorpusIndex, need_audio: bool) -> list[str]:
    """Return the sorted ids to evaluate, and report references without audio."""
    reference_ids = sorted(index.references)
    ids_without_audio = sorted(index.references.keys() - index.audio.keys())
    if not need_audio or not ids_without_audio:
        return reference_ids
    id_list = format_truncated_list(ids_without_audio)
    hint = index.missing_audio_hint
    if len(ids_without_audio) == len(reference_ids):
        index.add_error(f"{index.name} has no audio for any reference ({id_list}); {hint}")
        return reference_ids
    if index.is_defined_by_references:
        for recording_id in ids_without_audio:
            message = f"{index.name} has no audio for {recording_id}; {hint}"
            index.audio[recording_id] = Audio((), error_message=message)
        return reference_ids
    index.add_warning(f"references without audio are skipped: {id_list}; {hint}")
    return sorted(index.references.keys() & index.audio.keys())


def _build_recording(index: CorpusIndex, recording_id: str, group: str) -> Recording:
    audio = index.audio.get(recording_id)
    reference = index.references[recording_id]
    with index.collect_errors():
        validate_reference_speakers(recording_id, reference)
    duration = _read_duration(index, audio) if audio else None
    uem = _resolve_uem(index, recording_id, duration)
    if recording_id in index.region_limits:
        uem = intersect_spans(uem, index.region_limits[recording_id])
    if audio and duration is not None:
        audio = _mark_if_truncated(index, audio, duration, reference, uem)
    if len(uem) and uem[-1, 1] > MAX_RECORDING_HOURS * 3600:
        index.add_error(
            f"the annotations of {recording_id} end at {uem[-1, 1] / 3600:.1f} hours, and the "
            f"limit is {MAX_RECORDING_HOURS}; check that their times are in seconds"
        )
    if not len(uem):
        index.add_warning(f"{recording_id} has no time to evaluate; check its reference and UEM")
    elif len(reference) and not len(intersect_spans(reference.get_speech_spans(), uem)):
        index.add_warning(
            f"no turn of {recording_id} lies inside its UEM; "
            "check that both use the same time origin"
        )
    attributes = index.attributes.get(recording_id, {})
    return Recording(recording_id, audio, reference, uem, group, attributes)


def _read_duration(index: CorpusIndex, audio: Audio) -> Seconds | None:
    """Return the duration, or record a problem and return None if the audio is invalid."""
    try:
        return audio.get_duration()
    except RecordingTooLongError as error:
        index.add_audio_problem(str(error), fatal=True)
    except DatasetError as error:
        index.add_audio_problem(str(error))
    return None


def _resolve_uem(index: CorpusIndex, recording_id: str, duration: Seconds | None) -> Spans:
    """Determine the regions to evaluate. `duration` is None if the audio is missing or invalid."""
    turn_spans = index.references[recording_id].spans
    speech_start = turn_spans.min() if len(turn_spans) else 0.0
    speech_end = turn_spans.max() if len(turn_spans) else 0.0
    if recording_id in index.uems:
        uem = merge_spans(index.uems[recording_id])
        if duration is None or not len(uem) or uem[-1, 1] <= duration + MAX_OVERRUN_SECONDS:
            return uem
        index.add_audio_problem(
            f"the UEM of {recording_id} ends at {uem[-1, 1]:g} s, its audio at {duration:g} s"
        )
        return intersect_spans(uem, as_spans([0, max(duration, speech_end)]))
    if index.has_partial_references:
        return merge_spans(as_spans([speech_start, speech_end]))
    full_extent = merge_spans(as_spans([0, max(duration or 0, speech_end)]))
    if index.has_partial_references is None and len(turn_spans):
        regions = intersect_spans(full_extent, index.region_limits.get(recording_id, full_extent))
        leading_gap = speech_start - regions.min(initial=speech_start)
        trailing_gap = regions.max(initial=speech_end) - speech_end
        if max(leading_gap, trailing_gap) > MAX_UNANNOTATED_SECONDS:
            index.add_error(
                f"{recording_id} has no UEM, and its reference has turns only from "
                f"{speech_start:g} to {speech_end:g} s of {regions.max(initial=speech_end):g} s; "
                'add a UEM, or write reference_extent = "full" (the rest is non-speech) or '
                '"excerpt" (the rest is not evaluated) in dataset.toml'
            )
    return full_extent


def _mark_if_truncated(
    index: CorpusIndex, audio: Audio, duration: Seconds, reference: Turns, uem: Spans
) -> Audio:
    """Return `audio`, with an error message if too much reference speech is past its end.

    The missing part would otherwise be diarized as silence.
    """
    speech_end = reference.spans.max(initial=0)
    if speech_end <= duration + MAX_OVERRUN_SECONDS:
        return audio
    message = (
        f"{audio.paths[0]} ends at {duration:g} s, but its turns run past the end, to "
        f"{speech_end:g} s; check that the file is complete and that the reference belongs to it"
    )
    index.add_audio_problem(message)
    speech_spans = intersect_spans(reference.get_speech_spans(), uem)
    lost_seconds = sum_durations(intersect_spans(speech_spans, as_spans([duration, speech_end])))
    speech_seconds = sum_durations(speech_spans)
    if lost_seconds > max(MAX_LOST_SPEECH_SECONDS, MAX_LOST_SPEECH_FRACTION * speech_seconds):
        return replace(audio, error_message=message)
    return audio

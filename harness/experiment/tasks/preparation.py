"""The task that decodes a recording, caches its features and detects its speech."""

from contextlib import ExitStack
from typing import NamedTuple

from harness.cache.cached_source import open_source
from harness.dependencies.entries import Entries
from harness.experiment.tasks.detection import UserDetector, detect_speech
from harness.experiment.tasks.failures import format_error
from harness.experiment.tasks.tracked_calls import track_call
from harness.store.journal import encode_record
from harness.store.records import Detection
from harness.store.stored_turns import pack_spans
from harness_datasets.audio.reader import Audio
from harness_datasets.spans import Spans
from harness_engines.source import FeatureSpec

type RecordingKey = tuple[str, str]  # corpus label and recording id


class PreparationTask(NamedTuple):
    """The work on one recording that must precede the diarization of its segments."""

    recording_key: RecordingKey
    audio: Audio
    is_readable: bool  # on the client, so the workers are expected to read it too
    uem: Spans
    feature_specs: tuple[FeatureSpec, ...]
    detection_keys: dict[str, str]  # by detector name
    cost_category: str
    audio_seconds: float
    user_detectors: dict[str, UserDetector]  # those of `detection_keys` that are not built in


class PreparationResult(NamedTuple):
    """The encoded `Detection` records of one recording, and any error messages."""

    lines: dict[str, bytes]  # by detector name
    detector_errors: dict[str, str]  # by detector name
    entries: dict[str, Entries]  # what each of the user's detectors used
    recording_error: str = ""  # fails every result of the recording

    def get_error(self, sad: str) -> str:
        """Return the error that prevents diarization with the speech source `sad`, or ""."""
        return self.recording_error or self.detector_errors.get(sad, "")


def prepare_recording(task: PreparationTask) -> PreparationResult:
    """Run `task`. Errors are returned in the result, not raised."""
    lines = {}
    entries = {}
    detector_errors = {}
    with open_source(task.audio, task.uem) as source:
        start_frame, stop_frame = source.frame_range
        try:
            task.audio.get_duration()  # detects an unreadable file even if no features are needed
            for spec in task.feature_specs:
                # Reading one frame caches all of them.
                source.read_features(spec, start_frame, min(start_frame + 1, stop_frame))
        except Exception as error:
            return PreparationResult({}, {}, {}, format_error(error))
        for name, key in task.detection_keys.items():
            try:
                detector = task.user_detectors.get(name)
                with ExitStack() as stack:
                    if detector:
                        values = detector.parameters.values()
                        tracked_call = track_call(detector.name, detector.tracking, values)
                        entries[name] = stack.enter_context(tracked_call)
                    speech = detect_speech(detector or name, source, task.uem)
                detection = Detection(key, pack_spans(speech.spans), pack_spans(speech.overlap))
                lines[name] = encode_record(detection)
            except Exception as error:
                detector_errors[name] = format_error(error)
    return PreparationResult(lines, detector_errors, entries)

"""Speech and overlap detection with the pyannote segmentation 3.0 model, run by onnxruntime."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import SAMPLE_RATE, Floats, Spans
from harness_engines.errors import EngineError
from harness_engines.model_files import HubModel, ModelFile, create_onnx_session, identify_model
from harness_engines.source import Source
from harness_engines.speech import Detector, Speech
from harness_engines.speech.postprocessing import (
    MIN_SPEECH_SECONDS,
    concatenate_spans,
    find_true_runs,
    smooth_speech_segments,
)

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

SEGMENTATION_MODEL = HubModel(
    repository="onnx-community/pyannote-segmentation-3.0",
    file_name="onnx/model.onnx",
    revision="733a93b6473d019a773298e08cefa686894b1854",
    sha256="057ee564753071c0b09b5b611648b50ac188d50846bff5f01e9f7bbf1591ea25",
    path_variable="HARNESS_SEGMENTATION_MODEL",
)

FRAME_STEP_SAMPLES = 270
RECEPTIVE_FIELD_SAMPLES = 991  # of one frame
WINDOW_FRAMES = 589  # 10 s, the duration on which the model was trained
WINDOW_STEP_FRAMES = 500  # windows overlap by 1.5 s, because the model is least accurate at edges
SPEAKERS_PER_CLASS = np.array([0, 1, 1, 1, 2, 2, 2])  # of the model's powerset output
PROBABILITY_THRESHOLD = 0.5


def detect_speech(source: Source, regions: Spans) -> Speech:
    """Detect speech and overlapped speech, processing each region independently.

    Parameters
    ----------
    source : Source
        The recording.
    regions : ndarray of shape (n_regions, 2)
        Sorted, disjoint start and end times in seconds.

    Returns
    -------
    Speech
        The speech and the overlap inside `regions`.
    """
    session = _load_session(identify_model(SEGMENTATION_MODEL.find_path()))
    speech_by_region, overlap_by_region = [], []
    for start, end in regions:
        probabilities = _compute_frame_probabilities(
            session, source, round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        )
        is_speech, is_overlap = probabilities.T > PROBABILITY_THRESHOLD
        boundaries = _compute_frame_boundaries(len(probabilities), start, end)
        speech_spans = boundaries[find_true_runs(is_speech)]
        overlap_spans = boundaries[find_true_runs(is_overlap)]
        speech_by_region.append(smooth_speech_segments(speech_spans))
        overlap_by_region.append(
            smooth_speech_segments(overlap_spans, min_pause_seconds=MIN_SPEECH_SECONDS)
        )
    return Speech(concatenate_spans(speech_by_region), concatenate_spans(overlap_by_region))


def compute_version() -> str:
    """Return the detector's version, which includes the SHA-256 digest of the model.

    Raises
    ------
    EngineError
        If the `neural` extra is not installed, or the model is unavailable or invalid.
    """
    model = identify_model(SEGMENTATION_MODEL.find_path())
    _load_session(model)  # rejects an invalid model before any work starts
    return f"1:{model.sha256}"


def _compute_frame_probabilities(
    session: InferenceSession, source: Source, start_sample: int, stop_sample: int
) -> Floats:
    """Compute the probabilities of at least one and at least two speakers, as (n_frames, 2)."""
    frame_count = (stop_sample - start_sample - RECEPTIVE_FIELD_SAMPLES) // FRAME_STEP_SAMPLES + 1
    if frame_count < 2:  # the model normalizes over time, which needs two frames
        return np.zeros((0, 2), np.float32)

    window_frames = min(WINDOW_FRAMES, frame_count)
    window_samples = (window_frames - 1) * FRAME_STEP_SAMPLES + RECEPTIVE_FIELD_SAMPLES
    last_start_frame = frame_count - window_frames
    taper = np.hamming(window_frames)[:, None]
    class_indicators = SPEAKERS_PER_CLASS[:, None] >= [1, 2]
    weighted_sums = np.zeros((frame_count, 2), np.float32)
    total_weights = np.zeros((frame_count, 1), np.float32)
    for start_frame in [*range(0, last_start_frame, WINDOW_STEP_FRAMES), last_start_frame]:
        window = slice(start_frame, start_frame + window_frames)
        window_start = start_sample + start_frame * FRAME_STEP_SAMPLES
        samples = source.read_samples(window_start, window_start + window_samples)
        total_weights[window] += taper
        deviation = samples.std()
        if deviation == 0:
            continue
        # The model's internal normalization is ineffective on very quiet audio.
        logits = _compute_logits(session, samples / deviation)
        class_probabilities = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        weighted_sums[window] += taper * (class_probabilities @ class_indicators)
    return weighted_sums / total_weights


def _compute_logits(session: InferenceSession, samples: Floats) -> Floats:
    """Run the model on one window. The result has shape (n_frames, n_classes)."""
    logits: Floats = session.run(None, {"input_values": samples[None, None]})[0][0]
    return logits


def _compute_frame_boundaries(frame_count: int, start: float, end: float) -> NDArray[np.float64]:
    """Compute the `frame_count + 1` boundaries in seconds, the outer ones at `start` and `end`."""
    centering_samples = (RECEPTIVE_FIELD_SAMPLES - FRAME_STEP_SAMPLES) / 2
    sample_offsets = np.arange(frame_count + 1) * FRAME_STEP_SAMPLES + centering_samples
    boundaries = np.asarray(start + sample_offsets / SAMPLE_RATE)
    boundaries[[0, -1]] = start, end
    return boundaries


@cache
def _load_session(model: ModelFile) -> InferenceSession:
    """Load the model into a single-threaded session, and validate it on two frames of input."""
    invalid_model_message = (
        f"{model.path} is not the segmentation model: "
        f"replace it with {SEGMENTATION_MODEL.file_name} from {SEGMENTATION_MODEL.repository}"
    )
    two_frames = np.ones(RECEPTIVE_FIELD_SAMPLES + FRAME_STEP_SAMPLES, np.float32)
    try:
        session = create_onnx_session(model.path)
        output_shape = _compute_logits(session, two_frames).shape
    except Exception as error:  # onnxruntime's exceptions have no common base class
        raise EngineError(invalid_model_message) from error
    if output_shape != (2, len(SPEAKERS_PER_CLASS)):
        raise EngineError(invalid_model_message)
    return session


NEURAL = Detector(detect_speech, compute_version)

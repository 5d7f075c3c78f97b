"""A speech detector that adapts to each recording and needs no download.

A small speaker-independent classifier gives initial log-odds. Its most confident frames train one
GMM for the recording's speech and one for its non-speech, whose likelihood ratio corrects them.
"""

from itertools import pairwise

import numpy as np

from harness_engines.arrays import SAMPLE_RATE, Floats, Spans
from harness_engines.gmm.frames import TiledFrames, standardize_features
from harness_engines.gmm.mixture import compute_log_likelihoods, fit_gmm, initialize_gmm
from harness_engines.source import Source
from harness_engines.speech import Detector, Speech
from harness_engines.speech.features import (
    HOP_SAMPLES,
    SpeechFeatures,
    compute_cepstra,
    compute_spectrogram,
    compute_speech_features,
)
from harness_engines.speech.initial_classifier import compute_initial_log_odds
from harness_engines.speech.postprocessing import (
    concatenate_spans,
    find_true_runs,
    smooth_speech_segments,
)

VERSION = "1"

# Each section has separate GMMs, so the detector follows changing acoustic conditions.
MAX_SECTION_SAMPLES = 300 * SAMPLE_RATE
SPEECH_LOG_ODDS_THRESHOLD = 0.75
CONFIDENT_LOG_ODDS = 2.0
MAX_LOG_ODDS_CORRECTION = 4.0
CORRECTION_WINDOW_FRAMES = 51
MIN_AUDIBLE_LEVEL = 0.5  # log level above the background; below it, cepstra describe the background
MAX_GAUSSIANS = 8
FRAMES_PER_GAUSSIAN = 100
EM_ITERATIONS = 5


def detect_speech(source: Source, regions: Spans) -> Speech:
    """Detect speech, processing each region independently.

    Parameters
    ----------
    source : Source
        The recording.
    regions : ndarray of shape (n_regions, 2)
        Sorted, disjoint start and end times in seconds.

    Returns
    -------
    Speech
        The speech inside `regions`. Overlap is not detected.
    """
    spans_by_region = [_detect_in_region(source, start, end) for start, end in regions]
    return Speech(concatenate_spans(spans_by_region))


def _detect_in_region(source: Source, start: float, end: float) -> Spans:
    """Threshold the speech log-odds between `start` and `end` seconds, and smooth the result."""
    start_sample = round(start * SAMPLE_RATE)
    frame_count = (round(end * SAMPLE_RATE) - start_sample) // HOP_SAMPLES
    if frame_count < 1:
        return np.empty((0, 2))

    section_count = 1 + frame_count * HOP_SAMPLES // MAX_SECTION_SAMPLES
    boundary_frames = np.linspace(0, frame_count, section_count + 1, dtype=int)
    speech_masks = []
    for section_start, section_stop in pairwise(start_sample + HOP_SAMPLES * boundary_frames):
        log_odds = _compute_log_odds(compute_spectrogram(source, section_start, section_stop))
        speech_masks.append(log_odds > SPEECH_LOG_ODDS_THRESHOLD)

    runs = find_true_runs(np.concatenate(speech_masks))
    # Speech in the last frame extends to `end`, over the remainder that is shorter than a frame.
    spans = np.where(runs == frame_count, end, start + runs * HOP_SAMPLES / SAMPLE_RATE)
    return smooth_speech_segments(spans)


def _compute_log_odds(power: Floats) -> Floats:
    """Compute the speech log-odds of each frame of one section's power spectrogram."""
    features = compute_speech_features(power)
    initial_log_odds = compute_initial_log_odds(features)
    cepstra = standardize_features(compute_cepstra(power))
    return initial_log_odds + _compute_gmm_correction(initial_log_odds, features, cepstra)


def _compute_gmm_correction(
    initial_log_odds: Floats, features: SpeechFeatures, cepstra: Floats
) -> Floats:
    """Compute the smoothed log-likelihood ratio of a speech GMM to a non-speech GMM, per frame.

    Inaudible frames contribute 0, because a pause within a sentence resembles any other silence.
    The correction is 0 throughout if either class has too few confident frames to fit a GMM.
    """
    is_audible = features.low_band_level + features.high_band_level > MIN_AUDIBLE_LEVEL
    is_confident_speech = (initial_log_odds > CONFIDENT_LOG_ODDS) & is_audible
    is_confident_nonspeech = initial_log_odds < -CONFIDENT_LOG_ODDS

    gmms = []
    for examples in (cepstra[is_confident_speech], cepstra[is_confident_nonspeech]):
        gaussian_count = min(MAX_GAUSSIANS, len(examples) // FRAMES_PER_GAUSSIAN)
        if not gaussian_count:
            return np.zeros_like(initial_log_odds)
        initial_gmm = initialize_gmm(examples, gaussian_count)
        gmms.append(fit_gmm(initial_gmm, TiledFrames.from_features(examples), EM_ITERATIONS))

    speech_scores, nonspeech_scores = compute_log_likelihoods(
        gmms, TiledFrames.from_features(cepstra)
    )
    log_ratios = speech_scores - nonspeech_scores
    log_ratios = np.clip(log_ratios, -MAX_LOG_ODDS_CORRECTION, MAX_LOG_ODDS_CORRECTION)
    window = np.full(CORRECTION_WINDOW_FRAMES, 1 / CORRECTION_WINDOW_FRAMES, np.float32)
    return np.convolve(log_ratios * is_audible, window, "same")


BUILTIN = Detector(detect_speech, lambda: VERSION)

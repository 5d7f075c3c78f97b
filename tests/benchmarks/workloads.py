"""Inputs and points of comparison that the benchmarks of the engines share."""

import runpy
import warnings
from functools import cache, partial

import numpy as np
import soundfile

from harness_datasets import load_dataset
from harness_datasets.spans import as_spans, intersect_spans
from harness_engines.arrays import FRAME_RATE, SAMPLE_RATE
from harness_engines.excerpt import Excerpt
from harness_engines.source import Waveform
from tests.benchmarks.measurement import get_test_data_directory, measure_cpu_seconds
from tests.datasets.corpus import read_samples

SEGMENT_SECONDS = 100
BASELINE_CLUSTER_COUNT = 16
BASELINE_GAUSSIAN_COUNT = 5
MATRIX_SIZE = 1024


@cache
def load_meetings():
    """Return the recordings of `meetings-eval`."""
    return load_dataset(get_test_data_directory() / "corpora" / "meetings-eval").recordings


@cache
def load_waveform(recording):
    """Decode a recording into memory."""
    return Waveform(read_samples(recording.audio))


def make_excerpt(recording, start, end):
    """Make an excerpt with reference speech. `start` and `end` are in seconds."""
    speech = intersect_spans(recording.reference.get_speech_spans(), as_spans([start, end]))
    return Excerpt(load_waveform(recording), start, end, speech)


def list_meeting_segments():
    """List (recording, start, end) for each consecutive `SEGMENT_SECONDS` of each meeting."""
    segments = []
    for recording in load_meetings():
        uem_start, uem_end = recording.uem[0]
        # The tolerance of 1 ms includes a segment that ends exactly at `uem_end`.
        for start in np.arange(uem_start, uem_end - SEGMENT_SECONDS + 0.001, SEGMENT_SECONDS):
            segments.append((recording, start, start + SEGMENT_SECONDS))
    return segments


def prepare_baseline_implementation(excerpt):
    """Extract the baseline implementation's features, and return a function that clusters them."""
    namespace = runpy.run_path(get_test_data_directory() / "yardsticks" / "plain_gmm_bic.py")
    warnings.simplefilter("ignore", namespace["ConvergenceWarning"])
    features = namespace["features"](excerpt.samples(), SAMPLE_RATE)
    speech_features = features[excerpt.frames - round(excerpt.start * FRAME_RATE)]
    return partial(
        namespace["cluster"], speech_features, BASELINE_CLUSTER_COUNT, BASELINE_GAUSSIAN_COUNT
    )


def measure_matmul_flops():
    """Measure the floating-point operations per second of a float32 matrix product."""
    matrix = np.ones((MATRIX_SIZE, MATRIX_SIZE), np.float32)
    return 2 * MATRIX_SIZE**3 / measure_cpu_seconds(lambda: matrix @ matrix, repeats=10)


def write_repeated_audio(path, samples, repeats):
    """Write mono `samples` to `path` `repeats` times, without concatenating them in memory."""
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as file:
        for _ in range(repeats):
            file.write(samples)

"""Benchmark the speech detectors against WebRTC's, on one core.

Sub-commands: `accuracy`, `speed`. By default all are run. Requires the `bench` and `neural` extras.
"""

import tracemalloc
from functools import partial

import numpy as np
import webrtcvad

from harness.scoring.metrics import PARTS
from harness.scoring.protocol import PROTOCOLS
from harness.scoring.scorer import Scorer
from harness_datasets import load_dataset
from harness_datasets.spans import as_spans, sum_durations
from harness_datasets.turns import Turns
from harness_engines.arrays import SAMPLE_RATE
from harness_engines.source import Waveform
from harness_engines.speech.builtin import BUILTIN
from harness_engines.speech.neural import NEURAL
from harness_engines.speech.postprocessing import find_true_runs, smooth_speech_segments
from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_call,
    print_result,
    run_subcommands,
)
from tests.benchmarks.workloads import load_meetings
from tests.datasets.corpus import read_samples

CORPORA = ("meetings-eval", "shows-eval", "conversations")
BUILTIN_ERROR_TARGETS = {"meetings-eval": "at most 5", "conversations": "under WebRTC's"}
WEBRTC_FRAME_SAMPLES = 480  # the longest frame that it supports
SHORT_SECONDS, MEDIUM_SECONDS, LONG_SECONDS = 30, 1080, 10_800


def run_harness_detector(detector, samples):
    return detector.detect(Waveform(samples), as_spans([0, len(samples) / SAMPLE_RATE])).spans


def run_webrtc_detector(mode, samples):
    """Run WebRTC's detector, with the smoothing that the harness's detectors use."""
    detector = webrtcvad.Vad(mode)
    sample_count = len(samples) // WEBRTC_FRAME_SAMPLES * WEBRTC_FRAME_SAMPLES
    pcm_samples = (samples[:sample_count] * np.iinfo(np.int16).max).astype(np.int16)
    frames = pcm_samples.reshape(-1, WEBRTC_FRAME_SAMPLES)
    is_speech = np.array([detector.is_speech(frame.tobytes(), SAMPLE_RATE) for frame in frames])
    return smooth_speech_segments(find_true_runs(is_speech) * WEBRTC_FRAME_SAMPLES / SAMPLE_RATE)


DETECTORS = {
    "builtin": partial(run_harness_detector, BUILTIN),
    "neural": partial(run_harness_detector, NEURAL),
    **{f"WebRTC, mode {mode}": partial(run_webrtc_detector, mode) for mode in range(4)},
}


def make_single_speaker_turns(spans):
    return Turns(spans, np.zeros(len(spans), np.int64), ("speech",))


def benchmark_accuracy():
    for corpus in CORPORA:
        part_sums = {name: np.zeros(len(PARTS)) for name in DETECTORS}
        for recording in load_dataset(get_test_data_directory() / "corpora" / corpus).recordings:
            samples = read_samples(recording.audio)
            uem = recording.uem
            if uem is None:
                uem = as_spans([0, len(samples) / SAMPLE_RATE])
            reference = make_single_speaker_turns(recording.reference.get_speech_spans())
            scorer = Scorer(reference, uem, [PROTOCOLS["fair"]])
            for name, detect in DETECTORS.items():
                part_sums[name] += scorer.score(make_single_speaker_turns(detect(samples)))[0]
        for name, part_values in part_sums.items():
            parts = dict(zip(PARTS, part_values, strict=True))
            miss = 100 * parts["miss"] / parts["scored"]
            false_alarm = 100 * parts["false_alarm"] / parts["scored"]
            print_result(
                f"{corpus}, {name}: missed + false alarm, %",
                f"{miss:.1f} + {false_alarm:.1f} = {miss + false_alarm:.1f}",
                BUILTIN_ERROR_TARGETS.get(corpus, "") if name == "builtin" else "",
            )


def benchmark_speed():
    meeting_samples = read_samples(load_meetings()[0].audio)
    clips = {
        duration: np.resize(meeting_samples, duration * SAMPLE_RATE)
        for duration in (SHORT_SECONDS, MEDIUM_SECONDS, LONG_SECONDS)
    }
    for name, durations, target in (
        ("builtin", (SHORT_SECONDS, MEDIUM_SECONDS, LONG_SECONDS), "at least 500"),
        ("neural", (SHORT_SECONDS, MEDIUM_SECONDS), ""),
        ("WebRTC, mode 2", (SHORT_SECONDS, MEDIUM_SECONDS), ""),
    ):
        for duration in durations:
            repeats = 3 if duration == SHORT_SECONDS else 1
            seconds, spans = measure_call(
                partial(DETECTORS[name], clips[duration]), repeats=repeats
            )
            assert sum_durations(spans) > 0
            print_result(
                f"{name} on {duration} s, × real time", f"{duration / seconds:,.0f}", target
            )
    tracemalloc.start()
    DETECTORS["builtin"](clips[LONG_SECONDS])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print_result(f"builtin on {LONG_SECONDS} s, peak MB", f"{peak_bytes / 1e6:.0f}")


def main():
    subcommands = {"accuracy": benchmark_accuracy, "speed": benchmark_speed}
    run_subcommands(subcommands, single_thread=True)


if __name__ == "__main__":
    main()

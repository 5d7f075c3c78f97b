"""Benchmark the binary-key engine on one core.

Sub-commands: `scaling`, `baseline`, `theta_sweep`, `kernels`. By default all are run.
"""

import tempfile
from copy import replace
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile

from harness_datasets.formats import format_rttm, read_turns
from harness_datasets.spans import as_spans, intersect_spans
from harness_datasets.turns import Turns
from harness_engines.arrays import SAMPLE_RATE
from harness_engines.binary_key.kbm import find_top_gaussians, select_farthest_gaussians, train_kbm
from harness_engines.binary_key.methods import BINARY_KEY, BINARY_KEY_ILP, prepare_history
from harness_engines.binary_key.parameters import BinaryKey, IlpWithRule
from harness_engines.excerpt import Excerpt
from harness_engines.gmm.frames import standardize_features
from harness_engines.mfcc import Mfcc
from harness_engines.source import Waveform
from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_command,
    measure_cpu_seconds,
    print_result,
    run_subcommands,
)
from tests.benchmarks.workloads import (
    measure_matmul_flops,
    prepare_baseline_implementation,
    write_repeated_audio,
)
from tests.support import HARNESS_COMMAND

THETAS = np.arange(50, 91) / 100
KBM_SIZE = 896
SHORT_RECORDING_SECONDS = 18 * 60


@cache
def load_shows():
    """Return the samples and the speech spans of three recordings of `shows-eval`."""
    shows = []
    for path in sorted((get_test_data_directory() / "corpora" / "shows-eval").glob("*.opus"))[:3]:
        samples, _ = soundfile.read(path, dtype="float32")
        reference = read_turns(path.with_suffix(".rttm"))[path.stem]
        shows.append((samples, reference.get_speech_spans()))
    return shows


def make_show_excerpts(seconds=None):
    """Make an excerpt of each show: `seconds` from its second minute on, or by default all."""
    excerpts = []
    for samples, speech in load_shows():
        start, end = (60, 60 + seconds) if seconds else (0, len(samples) / SAMPLE_RATE)
        source = Waveform(samples[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)])
        excerpt_speech = intersect_spans(speech, as_spans([start, end])) - start
        excerpts.append(Excerpt(source, 0, end - start, excerpt_speech))
    return excerpts


def concatenate_shows(seconds):
    """Return the samples and the speech spans of the first `seconds` of the concatenated shows."""
    sample_arrays, span_arrays, offset = [], [], 0.0
    for samples, speech in load_shows():
        sample_arrays.append(samples)
        span_arrays.append(speech + offset)
        offset += len(samples) / SAMPLE_RATE
    speech = intersect_spans(np.concatenate(span_arrays), as_spans([0, seconds - 0.1]))
    return np.concatenate(sample_arrays)[: seconds * SAMPLE_RATE], speech


def diarize_wav(path, speech):
    samples, sample_rate = soundfile.read(path, dtype="float32")
    excerpt = Excerpt(Waveform(samples), 0, len(samples) / sample_rate, speech)
    return BINARY_KEY.run(excerpt, BinaryKey())


def sweep_thetas(excerpts, configs):
    for excerpt in excerpts:
        history = prepare_history(excerpt, configs[0].get_shared_parameters(0))
        for parameters in configs:
            BINARY_KEY_ILP.finish(history, parameters)


def benchmark_baseline():
    """Time the engine from a WAV file, and the baseline implementation from its features."""
    shortest_show = min(make_show_excerpts(), key=lambda excerpt: excerpt.end)
    workloads = {"100 s segments": make_show_excerpts(100), "a full show": [shortest_show]}
    for title, excerpts in workloads.items():
        seconds = baseline_seconds = 0
        for excerpt in excerpts:
            with tempfile.TemporaryDirectory() as directory:
                path = Path(directory, "clip.wav")
                soundfile.write(path, excerpt.samples(), SAMPLE_RATE)
                seconds += measure_cpu_seconds(
                    partial(diarize_wav, path, excerpt.speech), repeats=4
                )
            baseline_seconds += measure_cpu_seconds(prepare_baseline_implementation(excerpt))
        audio_seconds = sum(excerpt.end for excerpt in excerpts)
        print_result(f"WAV to labels, {title}", f"{audio_seconds / seconds:,.0f}× real time")
        print_result(
            "  speedup over the baseline implementation",
            f"{baseline_seconds / seconds:.0f}×",
            "at least 130×",
        )


def benchmark_theta_sweep():
    """Compare many values of θ with one. Features are cached, which maximizes the ratio."""
    workloads = {"100 s": make_show_excerpts(100), "full shows": make_show_excerpts()}
    for title, excerpts in workloads.items():
        for k in (25, 50):
            default = IlpWithRule(k=k)
            configs = [replace(default, theta=theta) for theta in THETAS]
            one_seconds = measure_cpu_seconds(partial(sweep_thetas, excerpts, [default]), repeats=5)
            all_seconds = measure_cpu_seconds(partial(sweep_thetas, excerpts, configs), repeats=5)
            print_result(
                f"time for {len(THETAS)} values of θ relative to one, {title}, k = {k}",
                f"{all_seconds / one_seconds:.2f}×",
                "at most 2×",
            )


def benchmark_kernels():
    """Compare with a matrix product, counting the multiplications and additions of each formula."""
    matmul_flops = measure_matmul_flops()
    print_result("float32 matrix product", f"{matmul_flops / 1e9:.0f} GFLOP/s")
    features = standardize_features(make_show_excerpts()[0].features(Mfcc()))
    kbm = train_kbm(features, size=KBM_SIZE)
    pool = train_kbm(features, size=2000)
    pool = pool[np.random.default_rng(0).permutation(len(pool))]
    kernels = {
        "Likelihoods and top 5": (
            partial(find_top_gaussians, features, kbm),
            4 * features.size * KBM_SIZE,
        ),
        "KBM selection by KL2": (
            partial(select_farthest_gaussians, pool, 0, KBM_SIZE),
            9 * pool.means.size * KBM_SIZE,
        ),
    }
    for title, (function, operation_count) in kernels.items():
        flops = operation_count / measure_cpu_seconds(function, repeats=10)
        print_result(f"{title}, fraction of that rate", f"{flops / matmul_flops:.0%}")


def benchmark_scaling():
    """Compare 18 minutes of audio with the same audio repeated ten times."""
    samples, speech = concatenate_shows(SHORT_RECORDING_SECONDS)
    usages, call_seconds = {}, {}
    with tempfile.TemporaryDirectory() as directory:
        for repeats in (1, 10):
            audio_path = Path(directory, f"x{repeats}.wav")
            rttm_path = audio_path.with_suffix(".rttm")
            write_repeated_audio(audio_path, samples, repeats)
            spans = np.vstack(
                [speech + index * SHORT_RECORDING_SECONDS for index in range(repeats)]
            )
            turns = Turns.of((start, end, "a") for start, end in spans)
            rttm_path.write_text(format_rttm({audio_path.stem: turns}))
            arguments = ["diarize", audio_path, "--method", "binary-key", "--speech", rttm_path]
            if repeats == 1:
                measure_command(*HARNESS_COMMAND, *arguments)  # compiles the kernels
            usages[repeats] = measure_command(*HARNESS_COMMAND, *arguments)
            diarize = partial(diarize_wav, audio_path, spans)
            call_seconds[repeats] = measure_cpu_seconds(diarize, repeats=3)
    print_result("harness diarize, 3 h", f"{usages[10].wall_seconds:.1f} s")
    print_result("  peak memory", f"{usages[10].peak_megabytes:.0f} MB", "under 1,000 MB")
    command_ratio = usages[10].wall_seconds / usages[1].wall_seconds
    print_result("  time relative to 18 minutes", f"{command_ratio:.1f}×", "at most 12×")
    print_result(
        "WAV to labels without startup, 3 h relative to 18 minutes",
        f"{call_seconds[10] / call_seconds[1]:.1f}×",
        "at most 12×",
    )


def main():
    subcommands = {
        "scaling": benchmark_scaling,
        "baseline": benchmark_baseline,
        "theta_sweep": benchmark_theta_sweep,
        "kernels": benchmark_kernels,
    }
    run_subcommands(subcommands, single_thread=True)


if __name__ == "__main__":
    main()

"""Benchmark `neural` on one core: against senko, over its budget, and on a long recording.

Sub-commands: `speed`, `budget`, `long`, `monologues`. By default all are run. `budget` writes
docs/images/neural-budget.png. The model is the test data's, unless HARNESS_EMBEDDING_MODEL is set.
"""

import os
import sys
from copy import replace
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import soundfile
from matplotlib.figure import Figure

import harness
from harness_datasets import load_dataset
from harness_datasets.formats import format_rttm, read_turns
from harness_datasets.turns import Turns
from harness_engines.arrays import SAMPLE_RATE
from harness_engines.neural.methods import NEURAL, Neural
from harness_engines.source import Waveform
from tests.benchmarks.auto import benchmark_monologues
from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_command,
    measure_cpu_seconds,
    print_result,
    run_subcommands,
)
from tests.benchmarks.workloads import load_waveform, make_excerpt

# Corpus, number of recordings, duration, and the target speedup over senko.
SPEED_WORKLOADS = [
    ("calls-eval", 12, "full", 3),
    ("meetings-eval", 1, 100, 6),
    ("meetings-eval", 1, "full", 12),
    ("shows-eval", 1, "full", 12),
]
BUDGETS = {"calls-eval": "0.25,0.5,1,all", "shows-eval": "0.25,0.5,1,2,all"}
PLOT_PATH = Path(__file__).parents[2] / "docs/images/neural-budget.png"
GUEST_SECONDS = 60


def load_corpus(name):
    return load_dataset(get_test_data_directory() / "corpora" / name)


def diarize_from_samples(excerpt):
    """Run `neural` on a new source, which has no cached features or embeddings."""
    return NEURAL.run(replace(excerpt, source=Waveform(excerpt.source.samples)), Neural())


def benchmark_speed(directory):
    """Compare the CPU time of `neural` from samples to labels with senko's in a sweep."""
    for name, recording_count, duration, target in SPEED_WORKLOADS:
        corpus = load_corpus(name)
        recordings = {recording.id: recording for recording in corpus.recordings[:recording_count]}
        results = harness.sweep(
            replace(corpus, recordings=tuple(recordings.values())),
            durations=duration,
            method="senko",
            out=directory / f"{name}-{duration}",
            workers=1,
            progress=False,
        )
        segments = zip(*(results[key].values for key in ("recording", "start", "end")), strict=True)
        excerpts = [make_excerpt(recordings[key], start, end) for key, start, end in segments]
        diarize_from_samples(make_excerpt(corpus.recordings[0], 0, 20))  # loads model and kernels
        seconds = sum(measure_cpu_seconds(partial(diarize_from_samples, item)) for item in excerpts)
        audio_seconds, senko_seconds = float(results["seconds"].sum()), float(results["cpu"].sum())
        print_result(
            f"{name}, {duration}: {audio_seconds / seconds:.0f}× real time, "
            f"senko {audio_seconds / senko_seconds:.0f}×",
            f"{senko_seconds / seconds:.1f}×",
            f"at least {target}×",
        )


def benchmark_budget(directory):
    """Plot the speaker error against the speed for several budgets."""
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, budgets in BUDGETS.items():
        results = harness.sweep(
            load_corpus(name),
            durations="full",
            method="neural",
            parameters={"budget": budgets},
            out=directory / name,
            workers=1,
            progress=False,
        )
        totals = results[["confusion", "scored", "cpu"]].sel(protocol="forgiving").sum("segment")
        errors = 100 * totals["confusion"].values / totals["scored"].values
        speeds = float(results["seconds"].sum()) / totals["cpu"].values
        axes.plot(speeds, errors, "o-", label=name + ("" if "calls" in name else " (composed)"))
        for budget, speed, error in zip(budgets.split(","), speeds, errors, strict=True):
            axes.annotate(budget, (speed, error), xytext=(-4, 6), textcoords="offset points")
            print_result(f"{name}, budget={budget}: {speed:.0f}× real time", f"{error:.2f} %")
    axes.set(xscale="log", xlabel="× real time on one core", ylabel="Speaker error (%)")
    axes.set(title="neural at several budgets", ylim=(0, 1.1 * axes.get_ylim()[1]))
    axes.legend()
    figure.savefig(PLOT_PATH, dpi=110)


def write_meeting_with_guest(path, repeats):
    """Write a repeated meeting in whose middle a new voice speaks once, and return its turns."""
    meeting = load_corpus("meetings-dev").recordings[-1]
    samples = load_waveform(meeting).samples
    (interview,) = [item for item in load_corpus("conversations").recordings if item.id == "abjxc"]
    guest = load_waveform(interview).samples[SAMPLE_RATE:][: GUEST_SECONDS * SAMPLE_RATE]
    rows = []
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1, "PCM_16") as file:
        for index in range(repeats):
            if index == repeats // 2:
                offset = file.frames / SAMPLE_RATE
                rows.append((offset, offset + GUEST_SECONDS, "guest"))
                file.write((guest * samples.std() / guest.std()).clip(-1, 1))
            offset = file.frames / SAMPLE_RATE
            rows += [
                (start + offset, end + offset, label) for start, end, label in meeting.reference
            ]
            file.write(samples)
    return Turns.of(rows)


def benchmark_long_recording(directory):
    """Measure time and memory at two lengths, and check that a brief speaker is found."""
    audio_path, speech_path = directory / "long.wav", directory / "long.rttm"
    for repeats in (2, 16):
        reference = write_meeting_with_guest(audio_path, repeats)
        speech_path.write_text(format_rttm({"long": reference}))
        (guest_start,) = [start for start, _, label in reference if label == "guest"]
        for method in ("auto", "neural"):
            output_path = directory / f"{method}-{repeats}.rttm"
            cache = f"HARNESS_CACHE={directory / f'cache-{method}-{repeats}'}"
            command = ["env", cache, sys.executable, "-m", "harness", "diarize", audio_path]
            options = ["--method", method, "--speech", speech_path, "--out", output_path]
            usage = measure_command(*command, *options)
            turns = read_turns(output_path)["long"]
            scores = harness.score(speech_path, output_path, protocol="forgiving").pooled
            error_rate = scores["confusion"] / scores["scored"]
            durations = np.diff(turns.spans)[:, 0]
            is_inside = abs(turns.spans.mean(axis=1) - guest_start - 30) < GUEST_SECONDS / 2
            guest = np.bincount(turns.speakers[is_inside], durations[is_inside]).argmax()
            print_result(
                f"{method}, {reference.spans.max() / 60:.0f} min: {len(turns.labels)} of "
                f"{len(reference.labels)} speakers, error {error_rate:.1%}, guest has "
                f"{durations[turns.speakers == guest].sum():.0f} of {GUEST_SECONDS} s",
                f"{usage.wall_seconds:.1f} s, {usage.peak_megabytes:.0f} MB",
                "linear, under 1,500 MB",
            )


def main():
    subcommands = {
        "speed": benchmark_speed,
        "budget": benchmark_budget,
        "long": benchmark_long_recording,
        "monologues": lambda _: benchmark_monologues(NEURAL, (20, 60), "19 in 20"),
    }
    model_path = get_test_data_directory() / "models/campplus-test-copy.onnx"
    os.environ.setdefault("HARNESS_EMBEDDING_MODEL", str(model_path))
    # Load SciPy's separate BLAS first, so that the thread limit applies to it too.
    import_module("harness_engines.neural.engine")
    run_subcommands(subcommands, pass_directory=True, single_thread=True)


if __name__ == "__main__":
    main()

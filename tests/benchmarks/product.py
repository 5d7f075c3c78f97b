"""Benchmark the commands and their Python functions, on inputs derived from the synthetic demo.

Sub-commands: `startup`, `clips`, `duration_scaling`, `file_scaling`, `overhead`. By default all are
run. `overhead` reads `meetings-dev` from the test data.
"""

import os
import resource
import shutil
import time
from functools import cache, partial
from pathlib import Path

import numpy as np
import soundfile
import soxr

import harness
from harness.experiment.planning.grid import PAPER_METHODS
from harness_datasets import check_dataset, list_datasets, load_dataset
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_command,
    print_result,
    run_subcommands,
)
from tests.datasets.corpus import SAMPLE_RATE, read_samples
from tests.support import HARNESS_COMMAND

METHODS = (*PAPER_METHODS, "gmm-bic")
DEMO_SECONDS = 1200  # clips start within this much of the concatenated demo
SHORT_RECORDING_SECONDS = 18 * 60


@cache
def load_concatenated_demo():
    """Return the samples and the (start, end, label) turns of the concatenated demo recordings."""
    sample_arrays, turns = [], []
    for recording in load_dataset("demo").recordings:
        offset = sum(map(len, sample_arrays)) / SAMPLE_RATE
        turns += [
            (start + offset, end + offset, label) for start, end, label in recording.reference
        ]
        sample_arrays.append(read_samples(recording.audio))
    return np.concatenate(sample_arrays), turns


def write_clip(name, seconds, *, offset=0, repeats=1, sample_rate=SAMPLE_RATE, channel_count=1):
    """Write `seconds` of the demo from `offset`, `repeats` times, as a WAV and an RTTM file."""
    demo_samples, demo_turns = load_concatenated_demo()
    samples = demo_samples[round(offset * SAMPLE_RATE) :][: round(seconds * SAMPLE_RATE)]
    samples = soxr.resample(samples, SAMPLE_RATE, sample_rate)
    path = Path(f"{name}.wav")
    path.parent.mkdir(exist_ok=True)
    with soundfile.SoundFile(path, "w", sample_rate, channel_count) as file:
        for _ in range(repeats):
            file.write(np.outer(samples, np.ones(channel_count, np.float32)))

    clipped_turns = [
        (max(start - offset, 0), min(end - offset, seconds), label)
        for start, end, label in demo_turns
    ]
    turns = []
    for index in range(repeats):
        shift = index * seconds
        turns += [
            (start + shift, end + shift, label)
            for start, end, label in clipped_turns
            if start < end
        ]
    path.with_suffix(".rttm").write_text(format_rttm({path.stem: Turns.of(turns)}))
    return path


def clear_feature_cache():
    shutil.rmtree(os.environ["HARNESS_CACHE"], ignore_errors=True)


def measure_uncached_command(*arguments):
    """Return the `CommandUsage` of a `harness` command, with an empty feature cache."""
    clear_feature_cache()
    return measure_command(*HARNESS_COMMAND, *arguments)


def measure_uncached_call(function):
    """Return the wall seconds of a call in this process, with an empty feature cache."""
    clear_feature_cache()
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def benchmark_command_and_call(title, arguments, function):
    """Print the times of a command and the equivalent call, and return the command's seconds."""
    seconds, megabytes = measure_uncached_command(*arguments)
    call_seconds = measure_uncached_call(function)
    print_result(title, f"{seconds:.2f} s, {megabytes:.0f} MB; call {call_seconds:.2f} s")
    return seconds


def benchmark_startup():
    help_seconds = min(measure_uncached_command("--help").wall_seconds for _ in range(5))
    print_result("--help", f"{help_seconds:.2f} s", "at most 0.3 s")
    benchmark_command_and_call("methods", ["methods"], harness.methods)
    benchmark_command_and_call("datasets list", ["datasets", "list"], list_datasets)

    kernel_directory = Path("kernels").absolute()

    def measure_wall_seconds(*arguments):
        variable = f"NUMBA_CACHE_DIR={kernel_directory}"
        return measure_command("env", variable, *HARNESS_COMMAND, *arguments).wall_seconds

    clip_path = write_clip("minute", 60)
    cold_seconds = measure_wall_seconds("diarize", clip_path)
    warm_seconds = min(measure_wall_seconds("diarize", clip_path) for _ in range(3))
    print_result("diarize one minute, with compilation", f"{cold_seconds:.1f} s", "under 30 s")
    print_result("diarize one minute", f"{warm_seconds:.2f} s", "at most 2 s")

    shutil.rmtree(kernel_directory)
    cold_seconds = measure_wall_seconds("sweep", "--dataset", "demo")
    resume_seconds = measure_wall_seconds("sweep", "--dataset", "demo")
    print_result("sweep of the demo, with compilation", f"{cold_seconds:.0f} s", "under 120 s")
    print_result("the same sweep again", f"{resume_seconds:.2f} s", "under 3 s")


def benchmark_diarize(title, path, method="auto"):
    benchmark_command_and_call(
        f"diarize {title}, {method}",
        ["diarize", path, "--method", method],
        partial(harness.diarize, path, method=method),
    )


def benchmark_clips():
    short_path = write_clip("short", 10)
    for method in METHODS:
        harness.diarize(short_path, method=method)  # loads the kernels
        benchmark_diarize("10 s", short_path, method)
    for title, sample_rate, channel_count in (
        ("16 kHz", SAMPLE_RATE, 1),
        ("8 kHz", 8000, 1),
        ("stereo, 48 kHz", 48_000, 2),
    ):
        path = write_clip("clip", 600, sample_rate=sample_rate, channel_count=channel_count)
        benchmark_diarize(f"10 minutes, {title}", path)


def benchmark_duration_scaling():
    short_path = write_clip("short", SHORT_RECORDING_SECONDS)
    long_path = write_clip("long", SHORT_RECORDING_SECONDS, repeats=10)
    for method in METHODS:
        harness.diarize(short_path, method=method)  # loads the kernels
        short_seconds = measure_uncached_call(partial(harness.diarize, short_path, method=method))
        long_seconds = measure_uncached_call(partial(harness.diarize, long_path, method=method))
        seconds, megabytes = measure_uncached_command("diarize", long_path, "--method", method)
        print_result(
            f"diarize 3 h, {method}", f"{seconds:.1f} s, {megabytes:.0f} MB", "under 1,500 MB"
        )
        print_result(
            f"  Python call ({long_seconds:.1f} s) relative to 18 minutes",
            f"{long_seconds / short_seconds:.1f}×",
            "at most 12×",
        )


def benchmark_commands_on_corpus(file_count):
    """Time each command and call on `file_count` clips of 10 s. Return seconds by command."""
    corpus, hypotheses = f"corpus{file_count}", f"hypotheses{file_count}"
    # The calls write to a separate run, because they would otherwise reuse the commands' results.
    run, call_run = f"run{file_count}", f"call-run{file_count}"
    for index in range(file_count):
        write_clip(f"{corpus}/clip{index}", 10, offset=index * DEMO_SECONDS / file_count)
    grid = {"durations": "full", "method": "aspg,auto"}
    flags = [f"--{name}={value}" for name, value in grid.items()]
    cases = {
        "datasets check": ([corpus], partial(check_dataset, corpus)),
        "diarize": (
            [corpus, "--out", hypotheses],
            partial(harness.diarize, corpus, progress=False),
        ),
        "score": (
            ["--ref", corpus, "--hyp", hypotheses],
            partial(harness.score, corpus, hypotheses),
        ),
        "sweep": (
            ["--dataset", corpus, *flags, "--out", run],
            partial(harness.sweep, corpus, **grid, out=call_run, progress=False),
        ),
        "import": (
            [run, hypotheses, "--name", "external"],
            partial(harness.import_system, call_run, hypotheses, name="external"),
        ),
        "export": (
            [run, "--method", "auto", "--out", f"{run}-rttm"],
            partial(harness.export, run, f"{call_run}-rttm", method="auto"),
        ),
        "status": ([run], partial(harness.status, run)),
        "table": ([run], partial(harness.table, run)),
        "compare": ([run], partial(harness.compare, run)),
        "report": ([run, "--out", "command.html"], partial(harness.report, run, out="call.html")),
    }
    seconds_by_command = {}
    for command, (arguments, function) in cases.items():
        seconds_by_command[command] = benchmark_command_and_call(
            f"{command}, {file_count:,} files", [*command.split(), *arguments], function
        )
    return seconds_by_command


def benchmark_file_scaling():
    small_seconds = benchmark_commands_on_corpus(200)
    large_seconds = benchmark_commands_on_corpus(2000)
    for command in small_seconds:
        ratio = large_seconds[command] / small_seconds[command]
        print_result(f"{command}, ten times the files", f"{ratio:.1f}×", "at most 12×")


def get_child_cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def decode_corpus(corpus_directory):
    for recording in load_dataset(corpus_directory).recordings:
        read_samples(recording.audio)


def sum_engine_seconds(results):
    """Sum the CPU time of `results`. Each reports shared work in full, so count that only once."""
    table = results["cpu"].to_pandas().stack().rename("cpu").reset_index()
    for name in ("used_k", "used_g"):
        table[name] = results[name].to_pandas().stack().fillna(0).to_numpy()
    return table.groupby(["segment", "used_k", "used_g"])["cpu"].max().sum()


def benchmark_overhead():
    """Compare the time of a sweep on one worker with the time of its engines and of decoding."""
    corpus_directory = get_test_data_directory() / "corpora" / "meetings-dev"
    harness.sweep("demo", durations=100, out="warm-up", progress=False)
    initial_cpu_seconds = get_child_cpu_seconds()
    wall_seconds, _ = measure_uncached_command(
        "sweep", "--dataset", corpus_directory, "--workers", 1, "--out", "run"
    )
    cpu_seconds = get_child_cpu_seconds() - initial_cpu_seconds
    decoding_seconds = measure_uncached_call(partial(decode_corpus, corpus_directory))
    engine_seconds = sum_engine_seconds(harness.open_results("run"))
    print_result(
        "default sweep of meetings-dev, one worker",
        f"{wall_seconds:.1f} s, {cpu_seconds:.1f} s of CPU",
    )
    print_result("  engines, and decoding", f"{engine_seconds:.1f} s, {decoding_seconds:.1f} s")
    print_result(
        "  time without decoding, relative to the engines",
        f"{(wall_seconds - decoding_seconds) / engine_seconds:.2f}×",
        "at most 1.15×",
    )


def main():
    subcommands = {
        "startup": benchmark_startup,
        "clips": benchmark_clips,
        "duration_scaling": benchmark_duration_scaling,
        "file_scaling": benchmark_file_scaling,
        "overhead": benchmark_overhead,
    }
    run_subcommands(subcommands, change_directory=True, single_thread=True)


if __name__ == "__main__":
    main()

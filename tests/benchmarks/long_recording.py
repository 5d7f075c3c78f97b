"""Benchmark the time and peak memory of every method on 10 hours, repeated from the synthetic demo.

Sub-commands:

- The name of a method runs `diarize` with the built-in speech detector, on 1 hour and on 10 hours.
- `options` runs `diarize` with the options that need the most memory, and the reference's speech.
- `sweep` runs all methods except `auto` and `neural` in one sweep; `sweep-auto` runs `auto`.
- `neural-detector` runs `diarize` with the neural speech detector. `sweep-neural` runs that
  detector and `neural` in a sweep.

By default all are run, except the three that use a neural model, which take many minutes each.
"""

import sys
from functools import partial

import harness
from harness_engines.registry import METHODS
from tests.benchmarks.measurement import print_result, run_subcommands
from tests.benchmarks.product import measure_uncached_command, write_clip

CLIP_SECONDS = 1200
CLIPS_PER_HOUR = 3
MEMORY_TARGET = "under 1,500 MB"
PAPER_METHODS = [name for name in METHODS if name not in ("auto", "neural")]
DIARIZE_METHODS = [name for name in METHODS if not name.endswith("-oracle")]
MEMORY_INTENSIVE_OPTIONS = (
    "--method gmm-bic --set k=64 --set g=1 --speakers 64",
    "--method binary-key --set resegment=true --set similarity=cosine",
)


def write_recording(hours):
    """Write a corpus of one recording, and return the path of its audio."""
    return write_clip(f"{hours}h/recording", CLIP_SECONDS, repeats=hours * CLIPS_PER_HOUR)


def measure_long_command(title, *arguments):
    """Print the time and memory of a command on 10 hours, and return its seconds."""
    usage = measure_uncached_command(*arguments)
    print_result(title, str(usage), MEMORY_TARGET)
    return usage.wall_seconds


def benchmark_diarize(method, sad="builtin"):
    options = "--method", method, "--sad", sad
    measure_uncached_command("diarize", write_clip("warm-up", 60), *options)  # compiles the kernels
    short_usage = measure_uncached_command("diarize", write_recording(1), *options)
    title = f"diarize 10 h, {method}, {sad} detector"
    seconds = measure_long_command(title, "diarize", write_recording(10), *options)
    ratio = seconds / short_usage.wall_seconds
    print_result(f"  relative to 1 h ({short_usage})", f"{ratio:.1f}×", "at most 12×")


def benchmark_options():
    path = write_recording(10)
    for options in MEMORY_INTENSIVE_OPTIONS:
        arguments = "diarize", path, "--speech", path.with_suffix(".rttm"), *options.split()
        measure_long_command(options, *arguments)


def benchmark_sweep(methods, sad="builtin"):
    """Use one worker, whose peak memory is then that of all the methods in succession."""
    options = ["--dataset", write_recording(10).parent, "--durations", "full", "--workers", 1]
    options += ["--method", ",".join(methods), "--sad", sad, "--out", "run"]
    names = methods[0] if len(methods) == 1 else f"{len(methods)} methods"
    measure_long_command(f"sweep 10 h, {names}, {sad} detector", "sweep", *options)
    results = harness.open_results("run")
    cpu_seconds = results["cpu"].sum("segment").to_numpy()
    for method, seconds in zip(results["method"].to_numpy(), cpu_seconds, strict=True):
        print_result(f"  CPU time of {method}", f"{seconds:.1f} s")


def main():
    subcommands = {name: partial(benchmark_diarize, name) for name in DIARIZE_METHODS} | {
        "options": benchmark_options,
        "sweep": partial(benchmark_sweep, PAPER_METHODS),
        "sweep-auto": partial(benchmark_sweep, ["auto"]),
        "sweep-neural": partial(benchmark_sweep, ["neural"], "neural"),
        "neural-detector": partial(benchmark_diarize, "cspg", "neural"),
    }
    if not sys.argv[1:]:
        subcommands = {name: value for name, value in subcommands.items() if "neural" not in name}
    run_subcommands(subcommands, change_directory=True)


if __name__ == "__main__":
    main()

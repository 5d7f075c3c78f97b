"""Benchmark cached stages. Sub-commands: `calls`, `scaling`. By default both are run.

`calls` counts the calls of a stage on `calls-dev`, as its method is edited and swept again. The
stage waits, as for a GPU. `scaling` times a stage that does not wait, on the synthetic demo.
"""

from pathlib import Path

from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_command,
    measure_function,
    print_result,
    print_scaling,
    run_subcommands,
)
from tests.support import HARNESS_COMMAND

SYSTEM_TEMPLATE = """
import time
from dataclasses import dataclass

import harness

@harness.cache_stage
def extract_levels(excerpt):
    time.sleep({stage_seconds})
    with open("calls.log", "a") as log:
        print("call", file=log)
    return abs(excerpt.samples()[::160]).take(excerpt.frames, mode="clip")

@dataclass
class Parameters:
    threshold: float = 1.0

def diarize(excerpt, parameters: Parameters):
    levels = extract_levels(excerpt)
    return excerpt.hypothesis((levels > parameters.threshold * {scale}).astype(int))
"""
STAGE_SECONDS = 1.0
# The title, the constant in the clustering code, the thresholds and the expected number of calls.
STEPS = [
    ("first sweep, 3 configurations", 0.5, "1:3", "one per recording"),
    ("after a clustering edit", 0.6, "1:3", "0"),
    ("a grid of 10", 0.6, "1:10", "0"),
]


def benchmark_calls():
    corpus = get_test_data_directory().absolute() / "corpora/calls-dev"
    print_result("recordings", str(len(list(corpus.glob("*.rttm")))))
    log_path = Path("calls.log")
    for title, scale, thresholds, target in STEPS:
        source = SYSTEM_TEMPLATE.format(stage_seconds=STAGE_SECONDS, scale=scale)
        Path("system.py").write_text(source)
        log_path.write_text("")
        arguments = ["sweep", "--dataset", corpus, "--durations", "full", "--workers", 2]
        arguments += ["--method", "system:diarize", "--set", f"threshold={thresholds}"]
        usage = measure_command(*HARNESS_COMMAND, *arguments)
        call_count = len(log_path.read_text().splitlines())
        print_result(title, f"{call_count} stage calls, {usage}", target)


def measure_staged_sweeps(duration):
    """Return the usages of sweeps that fill the cache and that read it, by title."""
    grid = {"durations": duration, "method": "system:diarize"}
    arguments = ["sweep", "--dataset", "demo", *(f"--{key}={value}" for key, value in grid.items())]
    return {
        "sweep, empty cache": measure_command(*HARNESS_COMMAND, *arguments, f"--out=a{duration}"),
        "sweep, cached": measure_command(*HARNESS_COMMAND, *arguments, f"--out=b{duration}"),
        "harness.sweep, cached": measure_function("sweep", "demo", **grid, out=f"c{duration}"),
    }


def benchmark_scaling():
    Path("system.py").write_text(SYSTEM_TEMPLATE.format(stage_seconds=0, scale=0.5))
    measure_command(
        *HARNESS_COMMAND, "sweep", "--dataset=demo", "--method=system:diarize"
    )  # warm-up
    small_usages, large_usages = map(measure_staged_sweeps, (12, 1.2))
    for title, usage in large_usages.items():
        print_scaling(f"{title}, 1,011 stage outputs", small_usages[title], usage)


def main():
    subcommands = {"calls": benchmark_calls, "scaling": benchmark_scaling}
    run_subcommands(subcommands, change_directory=True)


if __name__ == "__main__":
    main()

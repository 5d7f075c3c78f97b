"""The cost of dependency tracking: for a large checkpoint, and for each task."""

import time
from pathlib import Path

import harness
from harness.dependencies.file_digests import MIN_CACHED_AGE_SECONDS
from harness.experiment.tasks.tracked_calls import track_call
from tests.benchmarks.measurement import (
    enter_temporary_directory,
    measure_cpu_seconds,
    print_result,
    run_subcommands,
)

CHECKPOINT_BYTES = 1 << 30
TASK_COUNT = 200
MODULE = """
from dataclasses import dataclass
import numpy as np

@dataclass
class Parameters:
    checkpoint: str = "small.ckpt"

def run(excerpt, parameters: Parameters):
    open(parameters.checkpoint, "rb").close()
    return np.array([(0, 1, 0)])
"""


def benchmark_checkpoint():
    with Path("large.ckpt").open("wb") as file:
        file.truncate(CHECKPOINT_BYTES)
    time.sleep(MIN_CACHED_AGE_SECONDS)

    def measure_sweep(checkpoint):
        options = {"durations": "full", "method": "tracked:run", "workers": 1, "progress": False}
        parameters = {"checkpoint": checkpoint}
        return measure_cpu_seconds(
            lambda: harness.sweep("demo", parameters=parameters, out=f"{checkpoint}.run", **options)
        )

    measure_sweep("small.ckpt")
    small_seconds = measure_sweep("small.ckpt")
    print_result("first sweep with a 1 GiB checkpoint", f"{measure_sweep('large.ckpt'):.2f} s")
    ratio = measure_sweep("large.ckpt") / small_seconds
    print_result("unchanged sweep, 1 GiB over 1 byte", f"{ratio:.2f}×", "about 1×")


def benchmark_task():
    (system,) = harness.make_grid(method="tracked:run").systems
    tracking = system.create_tracking()

    def run_tasks():
        for _ in range(TASK_COUNT):
            with track_call(system.name, tracking, ["small.ckpt"]):
                Path("small.ckpt").read_bytes()

    milliseconds = 1000 * measure_cpu_seconds(run_tasks, repeats=3) / TASK_COUNT
    print_result("tracking one task", f"{milliseconds:.2f} ms")


def main():
    subcommands = {"checkpoint": benchmark_checkpoint, "task": benchmark_task}
    with enter_temporary_directory():
        Path("tracked.py").write_text(MODULE)
        Path("small.ckpt").write_text("1")
        run_subcommands(subcommands)


if __name__ == "__main__":
    main()

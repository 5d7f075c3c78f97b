"""Benchmark `harness tune`: its result against a full grid's, and its overhead per trial.

The sub-commands are `grid`, which takes a few CPU-minutes, `overhead`, and `commands`.
"""

import time
from dataclasses import dataclass
from unittest.mock import patch

import harness
from harness.tuning.search_loop import SearchLoop
from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_command,
    measure_function,
    print_result,
    run_subcommands,
)
from tests.support import HARNESS_COMMAND

# Only `k` changes the merge history, so the grid's 1,050 points need five of them per recording.
GRID_AXES = {"theta": "0.3:0.8:0.025", "input_factor": "0.1:1:0.1", "k": "10:30:5"}
SEED_COUNT = 5
MAX_EXCESS_POINTS = 0.3
OVERHEAD_TRIAL_COUNT = 2000
OVERHEAD_WINDOW = 400  # trials
COMMAND_TRIAL_COUNTS = 40, 400
FREE_SEARCH = dict.fromkeys(["first", "second", "third"], "0:1")
FREE_OPTIONS = {
    "dataset": "demo",
    "method": "tests.benchmarks.tune:split_excerpt",
    "durations": 150,
}


def compare_with_grid(directory):
    """Search the points of the grid, so that every trial reuses the grid's stored results."""
    arguments = {
        "dataset": get_test_data_directory() / "corpora" / "shows-dev",
        "method": "binary-key-ilp",
        "durations": "full",
        "out": directory / "run",
        "progress": False,
    }
    grid_table = harness.table(harness.sweep(parameters=GRID_AXES, **arguments), intervals=False)
    grid_values = 100 * grid_table.figures["der"].to_numpy().ravel()
    best_value = grid_values.min()
    print_result(f"best DER (%) of {len(grid_values):,} grid points (oracle)", f"{best_value:.2f}")
    close_count = (grid_values <= best_value + MAX_EXCESS_POINTS).sum()
    print_result(f"  points within {MAX_EXCESS_POINTS} of it", str(close_count))
    trial_count = len(grid_values) // 10
    for seed in range(SEED_COUNT):
        result = harness.tune_parameters(
            search=GRID_AXES, trials=trial_count, seed=seed, **arguments
        )
        segment_counts = [record["segments"] for record in result.trials.records()]
        evaluation_count = sum(segment_counts) / max(segment_counts)
        print_result(
            f"seed {seed}: excess DER after {trial_count} trials "
            f"({evaluation_count:.0f} passes over the corpus)",
            f"{100 * result.oracle_value - best_value:+.2f}",
            f"at most {MAX_EXCESS_POINTS} for four seeds",
        )


@dataclass
class Parameters:
    first: float = 0.5
    second: float = 0.5
    third: float = 0.5


def split_excerpt(excerpt, parameters: Parameters):
    """Return four turns that end at fractions of the excerpt, in negligible time."""
    duration = excerpt.end - excerpt.start
    edges = sorted([0, parameters.first, parameters.second, parameters.third, 1])
    return [(edges[i] * duration, edges[i + 1] * duration, str(i)) for i in range(4)]


def measure_overhead(directory):
    """Time all the work per trial, including dispatch and scoring, of a method that is free."""
    timestamps = []
    iter_batches = SearchLoop.iter_batches

    def iter_timed_batches(loop):
        for is_computed in iter_batches(loop):
            timestamps.append((len(loop.trials), time.perf_counter(), time.process_time()))
            yield is_computed

    with patch.object(SearchLoop, "iter_batches", iter_timed_batches):
        harness.tune_parameters(
            **FREE_OPTIONS,
            search=FREE_SEARCH,
            trials=OVERHEAD_TRIAL_COUNT,
            out=directory / "run",
            progress=False,
        )
    batches_per_window = OVERHEAD_WINDOW // timestamps[0][0]
    for index in range(0, len(timestamps), batches_per_window):
        window = timestamps[index : index + batches_per_window]
        trial_count, wall_seconds, cpu_seconds = (
            last - first for first, last in zip(window[0], window[-1], strict=True)
        )
        print_result(
            f"ms per trial up to trial {window[-1][0]:,}: wall (client CPU)",
            f"{1000 * wall_seconds / trial_count:.1f} ({1000 * cpu_seconds / trial_count:.1f})",
            "under 50, and flat",
        )


def measure_commands(directory):
    """Time whole searches of a method that is free, from the command line and from Python."""
    for trial_count in COMMAND_TRIAL_COUNTS:
        options = FREE_OPTIONS | {"trials": trial_count}
        flags = [f"--{name}={value}" for name, value in options.items()]
        flags += [f"--search={name}={values}" for name, values in FREE_SEARCH.items()]
        command = [*HARNESS_COMMAND, "tune", *flags, f"--out={directory}/run-{trial_count}"]
        target = "at most 12× the time" if trial_count == COMMAND_TRIAL_COUNTS[-1] else ""
        print_result(f"harness tune, {trial_count} trials", str(measure_command(*command)), target)
        print_result("  repeated", str(measure_command(*command)), target)
        out = f"{directory}/run-{trial_count}-python"
        usage = measure_function("tune_parameters", **options, search=FREE_SEARCH, out=out)
        print_result("  in Python", str(usage), target)


def main():
    benchmarks = {
        "grid": compare_with_grid,
        "overhead": measure_overhead,
        "commands": measure_commands,
    }
    run_subcommands(benchmarks, pass_directory=True)


if __name__ == "__main__":
    main()

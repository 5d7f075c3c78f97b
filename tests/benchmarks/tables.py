"""Benchmark `table` and `compare` on a million results, and the calibration of their statistics.

Sub-commands: `commands`, `error_rates`. By default all are run.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from harness.analysis.statistics.resampling import (
    SIGNIFICANCE_LEVEL,
    compute_bootstrap_interval,
    compute_paired_p_values,
)
from harness.store.schema import DONE, FAILED, REFERENCE
from tests.benchmarks.measurement import measure_command, print_result, run_subcommands
from tests.harness.analysis.synthetic import (
    make_config_grid,
    make_results_from_arrays,
    simulate_errors,
)
from tests.support import HARNESS_COMMAND

RESULT_SHAPES = ((100, 1000), (1000, 1000), (10_000, 10), (100_000, 10))  # segments, configurations
SEGMENTS_PER_RECORDING = 5
SEGMENT_SECONDS = 100.0
FAILURE_PROBABILITY = 1e-4
TRIAL_COUNT = 2000
SIMULATED_ERROR_RATE = 0.2  # the expected value for both systems of `simulate_errors`


def make_segment_coordinates(segment_count):
    recording_indices, positions = np.divmod(np.arange(segment_count), SEGMENTS_PER_RECORDING)
    recording_ids = np.array([f"recording{index}" for index in recording_indices], object)
    starts = positions * SEGMENT_SECONDS
    constants = {"dataset": "big", "condition": "", "note": "synthetic", "reference": "one"}
    return {
        **{name: np.full(segment_count, value, object) for name, value in constants.items()},
        "recording": recording_ids,
        "group": recording_ids,
        "start": starts,
        "end": starts + SEGMENT_SECONDS,
        "duration": np.full(segment_count, SEGMENT_SECONDS),
        "seconds": np.full(segment_count, SEGMENT_SECONDS),
    }


def write_results(path, segment_count, config_count):
    """Write a results file with random error rates and a few failed results."""
    rng = np.random.default_rng(0)
    configs = [
        {**config, "sad": REFERENCE, "oracle": False}
        for config in make_config_grid(k=range(1, config_count // 10 + 1), g=range(1, 11))
    ]
    has_failed = rng.random((segment_count, config_count)) < FAILURE_PROBABILITY
    status = np.where(has_failed, FAILED, DONE).astype(np.int8)
    error_rates = rng.uniform(0, 0.4, status.shape)
    coordinates = make_segment_coordinates(segment_count)
    protocols = ("forgiving", "fair", "full")
    results = make_results_from_arrays(coordinates, configs, error_rates, status, protocols)
    results = results.assign(dropped=("cut", [0.0])).assign_coords(
        cut_dataset=("cut", ["big"]),
        cut_condition=("cut", [""]),
        cut_duration=("cut", [SEGMENT_SECONDS]),
    )
    results.assign_attrs(journal_bytes=0).to_netcdf(path)


def benchmark_commands():
    for segment_count, config_count in RESULT_SHAPES:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "results.nc"
            # Write in a separate process, because a child inherits its parent's peak memory.
            writer_code = (
                "from tests.benchmarks.tables import write_results; "
                f"write_results({str(path)!r}, {segment_count}, {config_count})"
            )
            measure_command(sys.executable, "-c", writer_code)
            for command, target in (("table", "under 5 s"), ("compare", "")):
                seconds, megabytes = measure_command(*HARNESS_COMMAND, command, path)
                print_result(
                    f"{command}: {segment_count:,} segments × {config_count:,} configurations",
                    f"{seconds:.2f} s, {megabytes:.0f} MB",
                    target,
                )


def benchmark_error_rates():
    """Measure the type I error rate and interval coverage on two equally accurate systems."""
    for recording_count in (3, 4, 8, 16, 64):
        rng = np.random.default_rng(recording_count)
        rejection_count = rate_coverage_count = difference_coverage_count = 0
        for seed in range(TRIAL_COUNT):
            errors, sizes = simulate_errors(rng, recording_count)
            p_value = compute_paired_p_values(errors, sizes, 0, seed)[1]
            rejection_count += p_value <= SIGNIFICANCE_LEVEL
            low, high = compute_bootstrap_interval(errors, sizes, seed=seed)[:, 0]
            rate_coverage_count += low <= SIMULATED_ERROR_RATE <= high
            low, high = compute_bootstrap_interval(errors, sizes, baseline=0, seed=seed)[:, 1]
            difference_coverage_count += low <= 0 <= high
        for title, count, target in (
            ("type I error rate", rejection_count, "at most 5 %"),
            ("interval coverage of the rate", rate_coverage_count, "95 %"),
            ("interval coverage of the difference", difference_coverage_count, "95 %"),
        ):
            print_result(
                f"{recording_count} recordings: {title}", f"{count / TRIAL_COUNT:.1%}", target
            )


def main():
    subcommands = {"commands": benchmark_commands, "error_rates": benchmark_error_rates}
    run_subcommands(subcommands)


if __name__ == "__main__":
    main()

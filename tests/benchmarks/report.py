"""Benchmark `harness report` on the demo, and on 100,000 results of two kinds.

Sub-commands: `demo`, `large`. By default both are run.
"""

import math
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks.measurement import measure_command, print_result, run_subcommands
from tests.benchmarks.store import SEGMENT_COUNT, build_sweep_arguments
from tests.harness.analysis.synthetic import make_results_with_all_axes
from tests.support import HARNESS_COMMAND

JOURNAL_CONFIG_COUNT = 100


def write_results_with_all_sections(directory):
    """Write two corpora with four durations, 203 configurations and synthetic errors.

    Return the paths and the number of results.
    """
    corpora = make_results_with_all_axes(
        ks=range(1, 25),
        thetas=np.arange(40, 80) / 100,
        recordings=17,
        durations=(100, 300, 500, math.inf),
    )
    paths = [directory / f"{index}.nc" for index in range(len(corpora))]
    for results, path in zip(corpora, paths, strict=True):
        results.assign_attrs(journal_bytes=0).to_netcdf(path)
    return paths, sum(results["status"].size for results in corpora)


def write_run_with_journal(directory):
    """Run a sweep with one journal record per result, which is the slowest journal to read.

    Return the paths and the number of results.
    """
    run_directory = directory / "run"
    measure_command(*HARNESS_COMMAND, *build_sweep_arguments(run_directory, JOURNAL_CONFIG_COUNT))
    return [run_directory], SEGMENT_COUNT * JOURNAL_CONFIG_COUNT


def benchmark_demo():
    with tempfile.TemporaryDirectory() as directory:
        run, page = Path(directory, "run"), Path(directory, "report.html")
        measure_command(*HARNESS_COMMAND, "sweep", "--dataset", "demo", "--out", run)
        usages = [measure_command(*HARNESS_COMMAND, "report", run, "--out", page) for _ in range(3)]
        print_result("report on the demo", str(min(usages)))


def benchmark_large_runs():
    workloads = {
        "with every section": write_results_with_all_sections,
        "with a journal": write_run_with_journal,
    }
    for title, write_inputs in workloads.items():
        with tempfile.TemporaryDirectory() as directory:
            input_paths, result_count = write_inputs(Path(directory))
            report_path = Path(directory, "report.html")
            usage = measure_command(*HARNESS_COMMAND, "report", *input_paths, "--out", report_path)
            print_result(
                f"report on {result_count:,} results, {title}",
                f"{usage.wall_seconds:.1f} s, {report_path.stat().st_size / 1e6:.1f} MB",
                "under 20 s and 10 MB",
            )


def main():
    subcommands = {"demo": benchmark_demo, "large": benchmark_large_runs}
    run_subcommands(subcommands)


if __name__ == "__main__":
    main()

"""Benchmark fusion of three AMI systems against the dover-lap package, and the diagnostic metrics.

The package runs in an environment of its own: put its `dover-lap` command on PATH.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
from harness.fusion.dover_lap import fuse_turns
from harness_datasets.formats import format_rttm, read_turns
from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_call,
    measure_cpu_seconds,
    print_result,
    run_subcommands,
)

SYSTEMS = ("ami_test_vb/hyp.rttm", "ami_test_vb/hyp_spectral.rttm", "ami_test_rpn/hyp.rttm")


def score_ami(hypothesis, **options):
    corpus = get_test_data_directory() / "scoring/real/ami_test_vb"
    return harness.score(corpus / "ref.rttm", hypothesis, uem=corpus / "all.uem", **options)


def fuse_files(output_path, input_paths):
    systems = list(map(read_turns, input_paths))
    fused = {name: fuse_turns([system[name] for system in systems]) for name in systems[0]}
    output_path.write_text(format_rttm(fused))


def measure_command_cpu_seconds(*command):
    start = os.times()
    subprocess.run(command, capture_output=True, check=True)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def benchmark_fusion():
    """Time both implementations from RTTM files to an RTTM file, without interpreter startup."""
    input_paths = [get_test_data_directory() / "scoring/real" / name for name in SYSTEMS]
    with tempfile.TemporaryDirectory() as directory:
        output_path = Path(directory, "fused.rttm")
        seconds = measure_cpu_seconds(partial(fuse_files, output_path, input_paths), repeats=3)
        der = score_ami(output_path).pooled["der"]
        print_result(f"DER of the fusion ({seconds:.2f} s)", f"{der:.2%}", "at most 21.1 %")
        command = shutil.which("dover-lap")
        if command is None:
            print("dover-lap is not on PATH, so its speed is not measured", file=sys.stderr)
            return
        arguments = "--label-mapping", "hungarian", output_path, *input_paths
        peer_seconds = measure_command_cpu_seconds(command, *arguments)
        peer_seconds -= measure_command_cpu_seconds(command, "--help")
        peer_der = score_ami(output_path).pooled["der"]
    print_result(
        f"  speedup over dover-lap ({peer_seconds:.2f} s, DER {peer_der:.2%})",
        f"{peer_seconds / seconds:.1f}×",
        "at least 5×",
    )


def benchmark_diagnostics():
    path = get_test_data_directory() / "scoring/real" / SYSTEMS[0]
    for options in {}, {"metric": "attribution,detection,clustering"}, {"rows": "change_distance"}:
        seconds, _ = measure_call(partial(score_ami, path, **options), repeats=3)
        print_result(f"harness.score on AMI with {options}", f"{seconds * 1000:.0f} ms")


def main():
    subcommands = {"dover-lap": benchmark_fusion, "diagnostics": benchmark_diagnostics}
    run_subcommands(subcommands)


if __name__ == "__main__":
    main()

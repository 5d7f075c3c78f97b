"""Benchmark an isolated environment: its cost per task against an in-process function's.

The sub-commands are `overhead`, and `commands` for whole sweeps. The audio is synthetic noise.
"""

import statistics
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile

import harness
from harness.execution import batching
from harness.store.schema import DONE
from tests.benchmarks.measurement import (
    measure_command,
    measure_function,
    print_result,
    run_subcommands,
)
from tests.support import HARNESS_COMMAND

PARAMETER_VALUE_COUNT = 7
RECORDING_SECONDS = 60, 360, 3600
MODULE_SOURCES = {
    "in_process.py": """
from dataclasses import dataclass

@dataclass
class Parameters:
    index: int = 0

def diarize_excerpt(excerpt, parameters: Parameters):
    excerpt.samples()
    return [(start, end, 0) for start, end in excerpt.speech]
""",
    "isolated.py": """
import wave

def diarize_file(audio_path, speech_regions, index):
    with wave.open(audio_path) as audio:
        audio.readframes(audio.getnframes())
    return [(start, end, 0) for start, end in speech_regions]
""",
    "isolated.toml": 'function = "isolated:diarize_file"\nrequirements = []\nparameters.index = 0',
}


def write_modules():
    for name, source in MODULE_SOURCES.items():
        Path(name).write_text(source)


def write_corpus(seconds, suffix, sample_rate=16000):
    """Write a corpus of one recording in the working directory, and return its path."""
    directory = Path(f"{suffix}-{seconds}-{sample_rate}")
    directory.mkdir()
    samples = np.random.default_rng(0).integers(-1000, 1000, sample_rate * seconds, np.int16)
    soundfile.write(directory / f"noise.{suffix}", samples, sample_rate)
    (directory / "noise.rttm").write_text(f"SPEAKER noise 1 0 {seconds} <NA> <NA> a <NA> <NA>\n")
    return directory


def measure_task_seconds(method, corpus_directory):
    """Return the median wall time of a task on the worker, which excludes the process's start."""
    task_seconds = []
    record_finished = batching.Backlog.record_finished

    def record_and_collect(backlog, tasks, elapsed_seconds):
        pairs = zip(tasks, elapsed_seconds, strict=True)
        task_seconds.extend(seconds for task, seconds in pairs if hasattr(task, "configs"))
        record_finished(backlog, tasks, elapsed_seconds)

    with mock.patch.object(batching.Backlog, "record_finished", record_and_collect):
        results = harness.sweep(
            corpus_directory,
            durations="full",
            method=method,
            parameters={"index": range(PARAMETER_VALUE_COUNT)},
            workers=1,
            progress=False,
        )
    assert (results["status"] == DONE).all()
    return statistics.median(task_seconds)


def benchmark_overhead():
    """Compare two functions that only read their audio, so the isolated one's read is included."""
    write_modules()
    for suffix, sample_rate in ("wav", 16000), ("flac", 16000), ("wav", 8000):
        for seconds in RECORDING_SECONDS:
            corpus_directory = write_corpus(seconds, suffix, sample_rate)
            in_process_seconds, isolated_seconds = (
                measure_task_seconds(method, corpus_directory)
                for method in ("in_process:diarize_excerpt", "isolated.toml")
            )
            audio_format = f"{suffix.upper()} at {sample_rate // 1000} kHz"
            print_result(
                f"extra time of an isolated task, {seconds} s of {audio_format}",
                f"{1000 * (isolated_seconds - in_process_seconds):.1f} ms",
                "under 20 ms",
            )


def benchmark_commands():
    write_modules()
    for seconds in RECORDING_SECONDS[1:]:
        options = {"dataset": write_corpus(seconds, "wav"), "method": "isolated.toml"}
        options |= {"durations": "full", "workers": 1}
        flags = [f"--{name}={value}" for name, value in options.items()]
        usage = measure_command(
            *HARNESS_COMMAND, "sweep", *flags, "--set=index=1:20", f"--out=command-{seconds}"
        )
        target = "at most 12× the time" if seconds == RECORDING_SECONDS[-1] else ""
        print_result(f"harness sweep, 20 isolated tasks of {seconds} s", str(usage), target)
        usage = measure_function(
            "sweep", **options, parameters={"index": "1:20"}, out=f"call-{seconds}"
        )
        print_result("  in Python", str(usage), target)


def main():
    benchmarks = {"overhead": benchmark_overhead, "commands": benchmark_commands}
    run_subcommands(benchmarks, change_directory=True)


if __name__ == "__main__":
    main()

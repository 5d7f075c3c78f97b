"""Benchmark the annotation formats on one recording of 5,000 and of 50,000 random turns.

Sub-commands: `read` and `write` time the Python functions, in CPU time and allocated memory.
`score` and `export` time those commands. By default all are run.
"""

import json
import tracemalloc
from functools import partial

import numpy as np

import harness
from harness_datasets.formats import read_turns
from harness_datasets.formats.writers import OUTPUT_FORMATS
from harness_datasets.turns import Turns
from tests.benchmarks.measurement import (
    CommandUsage,
    measure_command,
    measure_cpu_seconds,
    print_scaling,
    run_subcommands,
)
from tests.support import HARNESS_COMMAND

TURN_COUNTS = 5_000, 50_000
SPEAKER_COUNT = 20
REPEAT_COUNT = 7


def make_turns(turn_count):
    """Return a recording with one turn a second, in which no speaker overlaps themselves."""
    generator = np.random.default_rng(0)
    starts = np.arange(turn_count) + generator.uniform(0, 0.5, turn_count)
    spans = np.column_stack([starts, starts + generator.uniform(0.2, 1.4, turn_count)]).round(3)
    speakers = generator.integers(1, SPEAKER_COUNT, turn_count).cumsum() % SPEAKER_COUNT
    return {"talk": Turns.from_labels(spans, [f"S{speaker}" for speaker in speakers])}


def format_stm(recordings):
    return "".join(f"talk 1 {label} {start} {end} hi\n" for start, end, label in recordings["talk"])


def format_seglst(recordings):
    segments = [
        {"session_id": "talk", "speaker": label, "start_time": start, "end_time": end}
        for start, end, label in recordings["talk"]
    ]
    return json.dumps(segments)


def format_chat(recordings):
    return "".join(
        f"*{label}:\thi . \x15{start * 1000:.0f}_{end * 1000:.0f}\x15\n"
        for start, end, label in recordings["talk"]
    )


FORMATTERS_BY_SUFFIX = {item.suffix: item.format_turns for item in OUTPUT_FORMATS.values()} | {
    ".lab": OUTPUT_FORMATS["audacity"].format_turns,
    ".stm": format_stm,
    ".seglst": format_seglst,
    ".cha": format_chat,
}


def write_annotation(directory, suffix, turn_count):
    path = directory / str(turn_count) / f"talk{suffix}"
    path.parent.mkdir(exist_ok=True)
    path.write_text(FORMATTERS_BY_SUFFIX[suffix](make_turns(turn_count)))
    return path


def measure_in_process(functions):
    """Return the minimum CPU time and the peak allocation of one function for each turn count.

    The sizes alternate, so that a change in the machine's speed affects them alike.
    """
    timings = [
        list(map(measure_batched_call, functions, TURN_COUNTS, strict=True))
        for _ in range(REPEAT_COUNT)
    ]
    peaks = map(measure_peak_megabytes, functions)
    return map(CommandUsage, np.min(timings, axis=0), peaks, strict=True)


def measure_batched_call(function, turn_count):
    """Time batches of equal work, because the minimum of shorter timings is biased low."""
    call_count = TURN_COUNTS[-1] // turn_count
    return measure_cpu_seconds(lambda: [function() for _ in range(call_count)]) / call_count


def measure_peak_megabytes(function):
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 2**20


def benchmark_read(directory):
    for suffix in FORMATTERS_BY_SUFFIX:
        paths = [write_annotation(directory, suffix, count) for count in TURN_COUNTS]
        usages = measure_in_process([partial(read_turns, path) for path in paths])
        assert len(read_turns(paths[-1])["talk"]) == TURN_COUNTS[-1]
        print_scaling(f"read_turns, {TURN_COUNTS[-1]:,} turns, {suffix}", *usages)


def benchmark_write(directory):
    for name, output_format in OUTPUT_FORMATS.items():
        calls = [partial(output_format.format_turns, make_turns(count)) for count in TURN_COUNTS]
        usages = measure_in_process(calls)
        print_scaling(f"format {TURN_COUNTS[-1]:,} turns, {name}", *usages)


def benchmark_score(directory):
    for suffix in FORMATTERS_BY_SUFFIX:
        paths = [write_annotation(directory, suffix, count) for count in TURN_COUNTS]
        usages = [
            measure_command(*HARNESS_COMMAND, "score", "--ref", path, "--hyp", path)
            for path in paths
        ]
        print_scaling(f"harness score, {TURN_COUNTS[-1]:,} turns, {suffix}", *usages)


def benchmark_export(directory):
    runs = []
    for count in TURN_COUNTS:
        path = write_annotation(directory, ".rttm", count)
        runs.append(path.with_name("run"))
        harness.import_system(runs[-1], path, name="copy", reference=path)
    for name in "rttm", "textgrid", "elan", "audacity":
        command = [*HARNESS_COMMAND, "export", "--format", name]
        usages = [measure_command(*command, run, "--out", run.with_name(name)) for run in runs]
        print_scaling(f"harness export, {TURN_COUNTS[-1]:,} turns, {name}", *usages)


def main():
    subcommands = {
        "read": benchmark_read,
        "write": benchmark_write,
        "score": benchmark_score,
        "export": benchmark_export,
    }
    run_subcommands(subcommands, pass_directory=True)


if __name__ == "__main__":
    main()

"""Benchmark large runs: the time and peak memory of each command and of its Python function.

Sub-commands: `sweep`, `reads`, `edits`, `breakdowns`, `history`, `limits`. By default all are run.
Except in `sweep`, the runs are synthetic: one computed result per segment is copied to the others.
"""

import copy
import shutil
from dataclasses import dataclass

import harness
from harness.scoring.bins import Bins
from harness.scoring.diagnostics import DiagnosticScorer
from harness.scoring.protocol import Protocol
from harness.scoring.time_breakdowns import BinnedScorer
from harness.store.journal import Journal, encode_record
from harness.store.results_file import finalize_results
from harness.store.stored_turns import StoredTurns
from harness_datasets.turns import Turns
from tests.benchmarks.measurement import (
    measure_command,
    measure_function,
    print_result,
    print_scaling,
    run_subcommands,
)
from tests.support import HARNESS_COMMAND

METHOD = "tests.benchmarks.store:return_constant_turn"
SEGMENT_SECONDS = 1.2
SEGMENT_COUNT = 1011  # of that duration in the demo corpus
CONFIG_COUNTS = (100, 1000)
SWEEP_COUNT = 500
REPEAT_COUNT = 3


@dataclass
class Parameters:
    """An unused parameter, whose values make distinct configurations."""

    variant: int = 0


def return_constant_turn(excerpt, parameters: Parameters):
    """Return one turn. Each configuration is a separate task, the worst case for the store."""
    return [(0.0, 1.0, "a")]


def build_sweep_arguments(run, config_count, duration=SEGMENT_SECONDS, first_variant=1):
    """Build the arguments of a sweep, by default with `SEGMENT_COUNT * config_count` results."""
    arguments = ["sweep", "--dataset", "demo", "--durations", duration, "--method", METHOD]
    last_variant = first_variant + config_count - 1
    return [*arguments, "--set", f"variant={first_variant}:{last_variant}", "--out", run]


def create_sweep(run, variants, duration):
    parameters = {"variant": variants}
    grid = harness.make_grid("demo", durations=duration, method=METHOD, parameters=parameters)
    return harness.Sweep(grid, run)


def shorten_turns(outcome, seconds):
    """Return `outcome` with its turns shortened by `seconds`, and its scores unchanged."""
    turns = outcome.hypotheses[0].to_turns()
    turns.spans[:, 1] -= seconds
    return copy.replace(outcome, hypotheses=[StoredTurns.from_turns(turns)])


def create_run(run, config_count, duration=SEGMENT_SECONDS, sweep_count=1, distinct=False):
    """Create the run that `sweep_count` sweeps of new configurations would leave.

    With `distinct`, the configurations have different hypotheses.
    """
    measure_command(*HARNESS_COMMAND, *build_sweep_arguments(run, 1, duration))
    journal = Journal(run)
    index = journal.read_index()
    outcomes = [outcome for _, outcome in journal.iter_results(0, index.stop_offset)]
    plan = create_sweep(run, range(1, config_count + 1), duration).plan
    keys = index.extend([plan]).config_keys
    plan = index.compact_plan(plan)
    step = config_count // sweep_count
    with journal.open_writer() as writer:
        for start in range(0, config_count, step):
            configs = plan.configs[start : start + step]
            variants = [config.parameters["variant"] for config in configs]
            grid = plan.grid | {"parameters": {"variant": variants}}
            writer.append(encode_record(copy.replace(plan, configs=configs, grid=grid)))
            writer.append(encode_record(index.provenance[-1]))
            for key in keys[max(start, 1) : start + step]:
                if distinct:
                    outcomes = [shorten_turns(outcome, 1e-3) for outcome in outcomes]
                copies = (copy.replace(outcome, configs=[key]) for outcome in outcomes)
                writer.append(b"".join(map(encode_record, copies)))
        finalize_results(journal.read_index(), journal, writer)
    return run


def measure_harness(*arguments, repeats=1):
    return min(measure_command(*HARNESS_COMMAND, *arguments) for _ in range(repeats))


def compare_sizes(measure_usages, directory, config_counts=CONFIG_COUNTS):
    """Print the usages by title of a small and a large run, and return those of the large one."""
    small_usages, large_usages = (
        measure_usages(directory / str(count), count) for count in config_counts
    )
    for title, usage in large_usages.items():
        size = f"{SEGMENT_COUNT * config_counts[1]:,} results"
        print_scaling(f"{title}, {size}", small_usages[title], usage)
    return large_usages


def benchmark_sweep(directory):
    def measure_usages(run, config_count):
        return {"sweep": measure_harness(*build_sweep_arguments(run, config_count))}

    measure_usages(directory / "warm-up", 3)  # compiles the scorer
    megabytes = compare_sizes(measure_usages, directory)["sweep"].peak_megabytes
    print_result("  peak memory of the client", f"{megabytes:.0f} MB", "under 1,000 MB")


def measure_reads(run, config_count):
    create_run(run, config_count)
    commands = {
        "table": ["table", run],
        "status": ["status", run],
        "export": ["export", run, "--set", "variant=1", "--out", f"{run}-export"],
        "unchanged sweep": build_sweep_arguments(run, config_count),
    }
    usages = {
        title: measure_harness(*arguments, repeats=REPEAT_COUNT)
        for title, arguments in commands.items()
    }
    grid = {"durations": SEGMENT_SECONDS, "parameters": {"variant": f"1:{config_count}"}}
    return usages | {
        "harness.table": measure_function("table", run),
        "harness.status": measure_function("status", run),
        "harness.export": measure_function("export", run, f"{run}-call", parameters={"variant": 1}),
        "unchanged harness.sweep": measure_function(
            "sweep", "demo", method=METHOD, out=run, **grid
        ),
    }


def benchmark_reads(directory):
    usages = compare_sizes(measure_reads, directory)
    table_seconds = usages["table"].wall_seconds
    print_result("table", f"{table_seconds:.1f} s", "under 5 s")
    for title in "status", "export", "unchanged sweep":
        ratio = usages[title].wall_seconds / table_seconds
        print_result(f"{title}, relative to table", f"{ratio:.2f}×", "at most 2×")


def measure_edits(run, config_count):
    create_run(run, config_count)
    members = [f"{METHOD} variant={variant}" for variant in (1, 2, 3)]
    return {
        "fuse": measure_harness("fuse", run, "--method", ",".join(members), "--name", "first"),
        "harness.fuse_results": measure_function("fuse_results", run, members, name="second"),
        "rename": measure_harness("rename", run, METHOD, "renamed"),
        "harness.rename_method": measure_function("rename_method", run, "renamed", METHOD),
        "remove": measure_harness("remove", run, "--method", "first"),
        "harness.remove_method": measure_function("remove_method", run, "second"),
        "sweep of one more configuration": measure_harness(
            *build_sweep_arguments(run, config_count + 1)
        ),
    }


def benchmark_edits(directory):
    usages = compare_sizes(measure_edits, directory)
    for command, function in (
        ("rename", "harness.rename_method"),
        ("remove", "harness.remove_method"),
    ):
        ratio = usages[function].wall_seconds / usages[command].wall_seconds
        print_result(f"{function}, relative to {command}", f"{ratio:.2f}×", "at most 1×")


def measure_breakdowns(run, config_count):
    create_run(run, config_count, distinct=True)  # equal hypotheses would be scored only once
    usages = {}
    for option, value in (
        ("rows", "speakers_present"),
        ("rows", "overlap_ratio"),
        ("rows", "protocol"),
        ("rows", "change_distance"),
        ("metric", "clustering"),
    ):
        usages[f"table --{option} {value}"] = measure_harness("table", run, f"--{option}", value)
        usages[f"harness.table({option}={value!r})"] = measure_function(
            "table", run, **{option: value}
        )
    return usages


def compile_breakdown_kernels():
    turns = Turns.of([(0, 1, "a")])
    arguments = turns, turns.spans, Protocol()
    DiagnosticScorer(*arguments, compiled=True).score(turns)
    BinnedScorer(*arguments, "change_distance", Bins((1,)), compiled=True).score(turns)


def benchmark_breakdowns(directory):
    """Use smaller runs, because the last two breakdowns score every stored hypothesis."""
    compile_breakdown_kernels()
    usages = compare_sizes(measure_breakdowns, directory, config_counts=(2, 20))
    for title in "table --rows change_distance", "table --metric clustering":
        print_result(title, f"{usages[title].wall_seconds:.1f} s", "under 5 s")


def benchmark_history(directory):
    """Time the sweep of one new configuration, after one sweep and after `SWEEP_COUNT`."""
    duration = 100
    seconds = []
    for config_count, sweep_count in (1, 1), (SWEEP_COUNT, 1), (SWEEP_COUNT, SWEEP_COUNT):
        run = create_run(directory / "run", config_count, duration, sweep_count)
        usage = min(
            measure_harness(*build_sweep_arguments(run, 1, duration, SWEEP_COUNT + number))
            for number in range(1, REPEAT_COUNT + 1)
        )
        print_result(
            f"next sweep, after {config_count} configurations in {sweep_count} sweeps", str(usage)
        )
        seconds.append(usage.wall_seconds)
        shutil.rmtree(run)
    print_result(
        "  relative to the same results of one sweep", f"{seconds[2] / seconds[1]:.2f}×", "1×"
    )
    print_result("  relative to one configuration", f"{seconds[2] / seconds[0]:.2f}×")


def benchmark_limits(directory):
    """Time the rejection of 58,000 durations on the recordings of a large import."""
    turns = (f"SPEAKER r{index} 1 0 3600 <NA> <NA> a <NA> <NA>\n" for index in range(2000))
    reference = directory / "reference.rttm"
    reference.write_text("".join(turns))
    options = ["--durations", "1:58000"]
    for title, arguments in {
        "sweep of the demo": [*build_sweep_arguments(directory / "run", 10_000), *options],
        "import of 2,000 hours": [
            *("import", directory / "run", reference, "--ref", reference, "--name", "system"),
            *options,
        ],
    }.items():
        usage = measure_command(*HARNESS_COMMAND, *arguments, expected_error="the limit")
        print_result(f"rejection of 58,000 durations, {title}", str(usage), "within seconds")


def main():
    subcommands = {
        "sweep": benchmark_sweep,
        "reads": benchmark_reads,
        "edits": benchmark_edits,
        "breakdowns": benchmark_breakdowns,
        "history": benchmark_history,
        "limits": benchmark_limits,
    }
    run_subcommands(subcommands, pass_directory=True)


if __name__ == "__main__":
    main()

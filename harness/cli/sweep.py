"""`harness sweep`: run a grid of configurations and print its table."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from harness.cli import analysis_options, options
from harness.cli.completion import complete_available_methods
from harness.common.limits import DEFAULT_TIME_LIMIT


def _make_axis_option(flag: str, help: str, metavar: str = "VALUES") -> Any:
    return typer.Option(flag, metavar=metavar, help=help)


RepeatedValues = list[str] | None


def run_sweep(
    dataset: Annotated[
        RepeatedValues,
        _make_axis_option("--dataset", "NAME[:CONDITION] or a path. Repeatable.", "NAME"),
    ] = None,
    subset: options.Subset = None,
    durations: Annotated[
        RepeatedValues,
        _make_axis_option(
            "--durations", "Segment durations, or full. [default: 100,300,500,full]", "SECONDS"
        ),
    ] = None,
    method: Annotated[
        RepeatedValues,
        typer.Option(
            "--method",
            metavar="NAMES",
            help="Names from `harness methods`, module:function or FILE.toml.",
            autocompletion=complete_available_methods,
        ),
    ] = None,
    k: Annotated[RepeatedValues, _make_axis_option("--k", "Number of initial clusters.")] = None,
    g: Annotated[RepeatedValues, _make_axis_option("--g", "Gaussians per initial cluster.")] = None,
    theta: Annotated[
        RepeatedValues, _make_axis_option("--theta", "The ILP's distance threshold.")
    ] = None,
    speakers: Annotated[
        RepeatedValues,
        _make_axis_option("--speakers", "A fixed speaker count, or reference (an oracle)."),
    ] = None,
    assignments: Annotated[
        RepeatedValues,
        _make_axis_option("--set", "Any other parameter. Repeatable.", "NAME=VALUES"),
    ] = None,
    sad: Annotated[
        RepeatedValues,
        _make_axis_option(
            "--sad",
            "Speech regions: reference, builtin, neural, an RTTM path, module:function or "
            "FILE.toml. [default: reference]",
            "SOURCES",
        ),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", help="Start segments at a random offset with this seed."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A TOML grid file; flags override it.")
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run directory. [default: runs/DATASET]")
    ] = None,
    dry_run: options.DryRun = False,
    metric: Annotated[
        str, typer.Option(metavar="NAME", help="The metric of the printed table.")
    ] = "der",
    protocol: analysis_options.ProtocolName = "forgiving",
    collar: analysis_options.Collar = None,
    overlap: analysis_options.Overlap = None,
    scorer: analysis_options.Scorer = "nist",
    cluster: options.Cluster = "local",
    workers: options.Workers = None,
    worker_path: options.WorkerPaths = None,
    time_limit: options.TimeLimit = DEFAULT_TIME_LIMIT,
) -> None:
    """Run a grid of methods on a corpus, and print its table.

    Values are lists (4,8,16) or inclusive ranges (3:6, 0.5:0.9:0.01). The default grid compares
    the papers' methods. Running it again computes only the missing results.

    \b
    Example:
      harness sweep --dataset demo --durations 100,full --method gmm-bic --k 4,8,16 --g 3:6
    """
    from harness.analysis.query.aggregation import validate_metric
    from harness.analysis.tables.metric_table import table
    from harness.common.errors import HarnessError
    from harness.experiment.planning.grid_builder import make_grid
    from harness.experiment.sweep import Sweep
    from harness.scoring.diagnostic_metrics import needs_diagnostic_parts
    from harness.scoring.protocol import choose_protocol
    from harness.store.run_status import status
    from harness.store.schema import FAILED

    validate_metric(metric)  # fail before the sweep, not when its table is printed
    if needs_diagnostic_parts([metric]):
        raise HarnessError(
            f"metric={metric!r} is computed on request: sweep without it, then pass it to table"
        )
    scoring_protocol = choose_protocol(protocol, collar=collar, overlap=overlap, scorer=scorer)
    shortcuts = {"k": k, "g": g, "theta": theta, "speakers": speakers}
    shortcut_assignments = [
        f"{name}={value}" for name, values in shortcuts.items() for value in values or ()
    ]
    parameters = options.parse_assignments("--set", [*shortcut_assignments, *(assignments or ())])
    grid = make_grid(
        dataset,
        subset=subset,
        durations=",".join(durations) if durations else None,
        method=method,
        sad=sad,
        parameters=parameters,
        seed=seed,
        config=config,
        time_limit=time_limit,
    )
    sweep = Sweep(grid, out, scoring_protocol, options.parse_worker_paths(worker_path))
    if dry_run:
        print(sweep.dry_run(cluster, workers=workers))
        return
    run_directory = sweep.journal.directory
    with options.print_resume_hint_on_error(run_directory, lambda: sweep.started):
        results = sweep.run(cluster, workers=workers, time_limit=time_limit)
    print(table(results, metric=metric, protocol=scoring_protocol, intervals=False).render("text"))
    table_command = shlex.join(["harness", "table", str(run_directory)])
    print(f"Saved in {run_directory}; see `{table_command}`.", file=sys.stderr)
    if (results["status"] == FAILED).any():
        sys.exit(status(run_directory).format_failures())

"""`harness table`: pooled metrics of one or more runs."""

from typing import Annotated

import typer

from harness.cli import analysis_options as options
from harness.cli.options import parse_assignments


def print_table(
    runs: options.Runs,
    metric: options.Metrics = None,
    format: options.Format = "text",
    rows: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AXES",
            help="dataset, condition, duration, group, recording, method, sad, metric, "
            f"{options.BREAKDOWN_AXES}, "
            "any parameter, or a column of metadata.csv. Other axes that vary are added.",
        ),
    ] = None,
    columns: Annotated[
        list[str] | None, typer.Option(metavar="AXES", help="Axes, as for --rows.")
    ] = None,
    bins: options.Bins = None,
    method: options.Methods = None,
    dataset: options.Datasets = None,
    durations: options.Durations = None,
    where: options.Where = None,
    pool: options.Pools = None,
    best: options.Best = None,
    best_per: options.BestPer = "dataset",
    tune_on: options.TuneOn = None,
    worst: Annotated[
        int | None, typer.Option(metavar="N", help="Show the N worst recordings.")
    ] = None,
    iterations: Annotated[
        bool, typer.Option("--iterations", help="Show each iteration, for methods that store them.")
    ] = False,
    protocol: options.ProtocolName = "forgiving",
    collar: options.Collar = None,
    overlap: options.Overlap = None,
    scorer: options.Scorer = "nist",
    ref: options.Reference = None,
    intervals: Annotated[
        bool | None, typer.Option(help="95 % bootstrap intervals. [default: shown if they fit]")
    ] = None,
    ignore_groups: options.IgnoreGroups = False,
    seed: options.Seed = 0,
    display_name: options.DisplayNames = None,
) -> None:
    """Print pooled metrics from one or more runs.

    \b
    Examples:
      harness table runs/dev
      harness table runs/dev --method gmm-bic --rows k --columns g --format latex
      harness table runs/dev runs/eval --tune-on dev
    """
    from harness.analysis.tables.metric_table import table
    from harness.common.table_formats import validate_format
    from harness.scoring.protocol import choose_protocol

    validate_format(format)
    metric_table = table(
        runs,
        metric=metric or (),
        protocol=choose_protocol(protocol, collar=collar, overlap=overlap, scorer=scorer),
        reference=ref,
        rows=rows or (),
        columns=columns or (),
        bins=bins or (),
        method=method or None,
        dataset=dataset or None,
        durations=",".join(durations) if durations else None,
        where=where or (),
        pool=pool or (),
        best=best or (),
        best_per=best_per,
        tune_on=tune_on,
        iterations=iterations,
        worst=worst,
        intervals=intervals,
        ignore_groups=ignore_groups,
        seed=seed,
        display_name=parse_assignments("--display-name", display_name),
    )
    print(metric_table.render(format))

"""`harness compare`: paired comparisons with a baseline."""

from typing import Annotated

import typer

from harness.cli import analysis_options as options
from harness.cli.options import parse_assignments


def compare_methods(
    runs: options.Runs,
    baseline: options.Baseline = None,
    metric: options.Metrics = None,
    format: options.Format = "text",
    rows: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AXES",
            help=f"Compare for each value of {options.BREAKDOWN_AXES}, or a metadata.csv column.",
        ),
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
        int,
        typer.Option(
            min=0, metavar="N", help="List each method's N largest regressions by recording."
        ),
    ] = 0,
    protocol: options.ProtocolName = "forgiving",
    collar: options.Collar = None,
    overlap: options.Overlap = None,
    scorer: options.Scorer = "nist",
    ref: options.Reference = None,
    ignore_groups: options.IgnoreGroups = False,
    seed: options.Seed = 0,
    display_name: options.DisplayNames = None,
) -> None:
    """Test methods against a baseline, and rank them.

    \b
    Examples:
      harness compare runs/dev --baseline aspg --metric attribution
      harness compare runs/rt06 runs/rt07 --pool all --durations 100 --worst 3
    """
    from harness.analysis.tables.comparison_table import compare
    from harness.common.table_formats import validate_format
    from harness.scoring.protocol import choose_protocol

    validate_format(format)
    comparison = compare(
        runs,
        baseline=baseline,
        metric=metric or (),
        protocol=choose_protocol(protocol, collar=collar, overlap=overlap, scorer=scorer),
        reference=ref,
        rows=rows or (),
        bins=bins or (),
        method=method or None,
        dataset=dataset or None,
        durations=",".join(durations) if durations else None,
        where=where or (),
        pool=pool or (),
        best=best or (),
        best_per=best_per,
        tune_on=tune_on,
        worst=worst,
        ignore_groups=ignore_groups,
        seed=seed,
        display_name=parse_assignments("--display-name", display_name),
    )
    print(comparison.render(format))

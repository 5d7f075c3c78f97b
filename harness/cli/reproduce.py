"""`harness reproduce`: repeat a paper's experiments and test its claims."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import options
from harness.cli.analysis_options import FigureFormat, Format
from harness.common.limits import DEFAULT_TIME_LIMIT


def reproduce_paper(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help="imseng2009 or delgado2014.")],
    dataset: Annotated[str, typer.Option(metavar="NAME", help="The corpus to fit or tune on.")],
    # An option takes one value, so further values of --eval arrive as positional arguments.
    extra_evaluation: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    evaluation: Annotated[
        list[str] | None, typer.Option("--eval", metavar="NAME...", help="Evaluation corpora.")
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Use a coarser grid.")] = False,
    sad: Annotated[
        str,
        typer.Option(
            metavar="SOURCE", help="Speech regions: reference, builtin, neural, or an RTTM path."
        ),
    ] = "reference",
    out: Annotated[
        Path | None, typer.Option(metavar="RUN", help="The run directory. [default: runs/PAPER]")
    ] = None,
    format: Format = "text",
    figure_format: FigureFormat = "pdf",
    dry_run: options.DryRun = False,
    cluster: options.Cluster = "local",
    workers: options.Workers = None,
    worker_path: options.WorkerPaths = None,
    time_limit: options.TimeLimit = DEFAULT_TIME_LIMIT,
) -> None:
    """Repeat a paper's experiments, and test its claims.

    Prints the tables, and saves an HTML page and the figures in the run directory. Running it
    again computes only the missing results.

    \b
    Examples:
      harness reproduce imseng2009 --dataset rt06dev --eval rt06 rt07 rt09
      harness reproduce delgado2014 --dataset demo --quick
    """
    from harness.common.errors import HarnessError
    from harness.common.table_formats import validate_format
    from harness.papers.reproduction import ReproductionRunner
    from harness.store.run_status import status
    from harness.store.schema import FAILED

    validate_format(format)
    if extra_evaluation and not evaluation:
        raise HarnessError(
            f"unexpected argument {extra_evaluation[0]!r}: evaluation corpora go after --eval"
        )
    runner = ReproductionRunner(
        paper,
        dataset,
        [*(evaluation or ()), *(extra_evaluation or ())],
        quick=quick,
        sad=sad,
        out=out,
        worker_paths=options.parse_worker_paths(worker_path),
    )
    if dry_run:
        print(*runner.dry_run(cluster, workers=workers), sep="\n\n")
        return
    with options.print_resume_hint_on_error(runner.run_directory, lambda: runner.started):
        reproduction = runner.run_sweeps(
            cluster, workers=workers, time_limit=time_limit, figure_format=figure_format
        )
    print(reproduction.render(format))
    print(f"Saved the report with the figures as {runner.page_path}.", file=sys.stderr)
    if (reproduction.results["status"] == FAILED).any():
        sys.exit(status(runner.run_directory).format_failures())

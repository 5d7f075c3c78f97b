"""`harness export`: write the hypotheses of one configuration as annotation files."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli.completion import complete_stored_methods
from harness.cli.options import (
    GShortcut,
    KShortcut,
    RunDirectory,
    SelectedParameters,
    ThetaShortcut,
    merge_parameters,
)
from harness_datasets.messages import format_count


def export_hypotheses(
    run: RunDirectory,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Output directory.")],
    method: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD",
            help="The method. Required if the run has several.",
            autocompletion=complete_stored_methods,
        ),
    ] = None,
    k: KShortcut = None,
    g: GShortcut = None,
    theta: ThetaShortcut = None,
    speakers: Annotated[
        str | None, typer.Option(metavar="VALUE", help="Short for --set speakers=VALUE.")
    ] = None,
    assignments: SelectedParameters = None,
    sad: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="The speech source. Required if the run has several."),
    ] = None,
    durations: Annotated[
        str | None, typer.Option(metavar="SECONDS", help="Only these durations.")
    ] = None,
    dataset: Annotated[str | None, typer.Option(metavar="NAME", help="Only this corpus.")] = None,
    recording: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Only this id, or this pattern such as 'ES*'. Repeatable."),
    ] = None,
    format: Annotated[
        str, typer.Option(metavar="FORMAT", help="rttm, json, textgrid, elan or audacity.")
    ] = "rttm",
) -> None:
    """Write one configuration's output as annotation files.

    The files are hyp.rttm, ref.rttm and all.uem. With several corpora or durations, each is written
    to a subdirectory.

    \b
    Example:
      harness export runs/demo --method aspg --durations full --out aspg
    """
    from harness.experiment.export_results import export

    parameters = merge_parameters(assignments, k=k, g=g, theta=theta, speakers=speakers)
    summaries = export(
        run,
        out,
        method=method,
        parameters=parameters,
        sad=sad,
        durations=durations,
        dataset=dataset,
        recordings=recording or (),
        format=format,
    )
    for summary in summaries:
        message = f"{summary.directory}: {format_count(summary.segment_count, 'segment')}"
        if summary.missing_count:
            message += f"; {summary.missing_count} more have no result"
        print(message)

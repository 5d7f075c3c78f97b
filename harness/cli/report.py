"""`harness report`: the HTML report on one or more runs."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options as options


def write_report(
    runs: options.Runs,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Output HTML file.")] = Path(
        "report.html"
    ),
    figures: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save each figure in this directory.")
    ] = None,
    figure_format: options.FigureFormat = "pdf",
    metric: Annotated[
        str, typer.Option(metavar="NAME", help=f"One of {options.METRIC_NAMES}.")
    ] = "der",
    baseline: options.Baseline = None,
    worst: Annotated[int, typer.Option(metavar="N", help="Plot the N worst segments.")] = 4,
    program_output: Annotated[
        bool, typer.Option("--program-output", help="Include what failed methods printed.")
    ] = False,
    embed_audio: Annotated[
        bool, typer.Option("--embed-audio", help="Include 30 s of each worst segment's audio.")
    ] = False,
    audio: Annotated[
        str | None,
        typer.Option(metavar="SOURCE", help="Embed the audio from this directory or corpus."),
    ] = None,
    method: options.Methods = None,
    dataset: options.Datasets = None,
    durations: options.Durations = None,
    where: options.Where = None,
    pool: options.Pools = None,
    protocol: options.ProtocolName = "forgiving",
    collar: options.Collar = None,
    overlap: options.Overlap = None,
    scorer: options.Scorer = "nist",
) -> None:
    """Write an HTML report: ranking, plots and worst segments.

    \b
    Examples:
      harness report runs/demo --out report.html
      harness report runs/dev runs/eval --figures figures --figure-format pdf
    """
    from harness.reporting.builder import report
    from harness.scoring.protocol import choose_protocol

    report(
        runs,
        out,
        metric=metric,
        baseline=baseline,
        protocol=choose_protocol(protocol, collar=collar, overlap=overlap, scorer=scorer),
        method=method or None,
        dataset=dataset or None,
        durations=",".join(durations) if durations else None,
        where=where or (),
        pool=pool or (),
        worst=worst,
        figures=figures,
        figure_format=figure_format,
        program_output=program_output,
        audio=audio or embed_audio,
    )
    outputs = f"{out} and the figures in {figures}" if figures else out
    print(f"Saved {outputs}.", file=sys.stderr)

"""`harness score`: score hypothesis files against reference files."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options as options


def score_hypotheses(
    ref: Annotated[
        list[Path],
        typer.Option(metavar="PATH", help="Reference annotation file, or a directory. Repeatable."),
    ],
    hyp: Annotated[list[Path], typer.Option(metavar="PATH", help="Hypothesis, as for --ref.")],
    uem: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PATH",
            help="The regions to score. [default: from the first turn to the last]",
        ),
    ] = None,
    protocol: options.ProtocolName = "full",
    collar: options.Collar = None,
    overlap: options.Overlap = None,
    scorer: options.Scorer = "nist",
    recording: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ID", help="Score only this id, or this pattern such as 'ES*'. Repeatable."
        ),
    ] = None,
    subset: Annotated[
        str | None,
        typer.Option(metavar="INPUT", help="hyp or uem: score only the recordings in that input."),
    ] = None,
    mapping: Annotated[
        bool,
        typer.Option("--mapping", help="Also show the hypothesis-to-reference speaker mapping."),
    ] = False,
    metric: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAMES",
            help=f"Show these metrics, such as der,nmi, or the set {options.METRIC_SET_NAMES}.",
        ),
    ] = None,
    rows: Annotated[
        list[str] | None,
        typer.Option(
            metavar="AXES", help=f"Pool by {options.BREAKDOWN_AXES}, or a column of --metadata."
        ),
    ] = None,
    bins: options.Bins = None,
    metadata: Annotated[
        Path | None, typer.Option(metavar="PATH", help="A CSV file with a recording column.")
    ] = None,
    format: options.Format = "text",
) -> None:
    """Score a system's output: DER, JER, purity and coverage.

    Prints the metrics per recording and pooled. As with md-eval, by default there is no collar
    and overlapped speech is scored.

    \b
    Example:
      harness score --ref ref.rttm --hyp output/ --uem all.uem --collar 0.25
    """
    from harness.common.table_formats import validate_format
    from harness.scoring.score_files import score

    validate_format(format)
    scores = score(
        ref,
        hyp,
        uem=uem or None,
        protocol=protocol,
        collar=collar,
        skip_overlap=None if overlap is None else not overlap,
        scorer=scorer,
        recordings=recording or (),
        subset=subset,
        mapping=mapping,
        metric=metric or (),
        rows=rows or (),
        bins=bins or (),
        metadata=metadata,
    )
    print(scores.render(format))

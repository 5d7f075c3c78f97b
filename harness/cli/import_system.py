"""`harness import`: add an external system's hypotheses to a run."""

from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options, options


def import_hypotheses(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="An existing or new run directory.")],
    hypotheses: Annotated[
        list[Path],
        typer.Argument(metavar="HYPOTHESIS", help="Annotation files, or directories."),
    ],
    name: Annotated[str, typer.Option(metavar="NAME", help="The system's name in tables.")],
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The corpus; with --ref, its name. [default: the run's]"),
    ] = None,
    ref: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Reference files, if there is no corpus.")
    ] = None,
    uem: Annotated[
        Path | None, typer.Option(metavar="PATH", help="The regions to score, with --ref.")
    ] = None,
    subset: options.Subset = None,
    durations: Annotated[
        str, typer.Option(metavar="SECONDS", help="Segment durations to score.")
    ] = "full",
    missing: Annotated[
        str,
        typer.Option(
            metavar="POLICY",
            help="Recordings that the files lack: reject the import, score them as missed "
            "(silent), or exclude them (failed).",
        ),
    ] = "reject",
    out_of_range: Annotated[
        str,
        typer.Option(metavar="POLICY", help="Times that do not fit the audio: reject or accept."),
    ] = "reject",
    sad: Annotated[
        str,
        typer.Option(
            metavar="SOURCE", help="The system's speech regions: its own (imported), or reference."
        ),
    ] = "imported",
    protocol: analysis_options.ProtocolName = "forgiving",
    collar: analysis_options.Collar = None,
    overlap: analysis_options.Overlap = None,
) -> None:
    """Add an external system's output to a run as a method.

    No audio is needed.

    \b
    Example:
      harness import runs/ami --name vbx --ref ref.rttm --uem all.uem vbx.rttm
    """
    from harness.analysis.tables.metric_table import table
    from harness.experiment.import_results import import_system
    from harness.scoring.protocol import choose_protocol

    resolved_protocol = choose_protocol(protocol, collar=collar, overlap=overlap)
    results = import_system(
        run,
        hypotheses,
        name=name,
        dataset=dataset,
        reference=ref,
        uem=uem,
        subset=subset,
        durations=durations,
        missing=missing,
        out_of_range=out_of_range,
        sad=sad,
        protocol=resolved_protocol,
    )
    print(table(results, protocol=resolved_protocol, intervals=False).render("text"))

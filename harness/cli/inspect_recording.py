"""`harness inspect`: the interactive page for one recording."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.cli import analysis_options as options
from harness.cli.options import RunDirectory, SelectedParameters, parse_assignments


def write_inspection_page(
    run: RunDirectory,
    recording: Annotated[str, typer.Option(metavar="ID", help="The recording to show.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Output HTML file. [default: ID.html]")
    ] = None,
    method: options.Methods = None,
    assignments: SelectedParameters = None,
    dataset: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The corpus. Required if several have this id."),
    ] = None,
    duration: Annotated[
        str | None, typer.Option(metavar="SECONDS", help="Segment duration. [default: the longest]")
    ] = None,
    audio: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE", help="An audio file, a directory or a corpus. [default: the run's]"
        ),
    ] = None,
    no_audio: Annotated[bool, typer.Option("--no-audio", help="Omit the audio.")] = False,
    protocol: options.ProtocolName = "forgiving",
    collar: options.Collar = None,
    overlap: options.Overlap = None,
    scorer: options.Scorer = "nist",
) -> None:
    """Write a page that plays a recording and shows its errors.

    \b
    Examples:
      harness inspect runs/ami --recording EN2002a --method vbx,pyannote --out page.html
      harness inspect runs/ami --recording EN2002a --audio /corpora/ami --protocol full
    """
    from harness.reporting.inspection.builder import inspect_recording
    from harness.scoring.protocol import choose_protocol

    out = out or Path(re.sub(r"[^\w.-]", "_", recording) + ".html")
    page = inspect_recording(
        run,
        out,
        recording=recording,
        method=method or (),
        parameters=parse_assignments("--set", assignments),
        dataset=dataset,
        duration=duration,
        audio=False if no_audio else audio or True,
        protocol=choose_protocol(protocol, collar=collar, overlap=overlap, scorer=scorer),
    )
    audio_note = ", which contains the audio" if page.has_audio else ""
    print(f"Saved {out}{audio_note}.", file=sys.stderr)

"""`harness diarize`: run one method on audio files."""

import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from harness.cli.options import (
    GShortcut,
    KShortcut,
    ParameterAssignments,
    SingleMethod,
    ThetaShortcut,
    Workers,
    merge_parameters,
)

if TYPE_CHECKING:
    from harness_datasets.turns import Turns


def diarize_audio(
    audio: Annotated[
        list[Path], typer.Argument(metavar="AUDIO", help="Audio files, or directories of them.")
    ],
    method: SingleMethod = "auto",
    speakers: Annotated[
        int | None, typer.Option(metavar="N", help="The exact number of speakers.")
    ] = None,
    k: KShortcut = None,
    g: GShortcut = None,
    theta: ThetaShortcut = None,
    assignments: ParameterAssignments = None,
    speech: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="Speech regions: an annotation file or a directory."),
    ] = None,
    sad: Annotated[
        str,
        typer.Option(
            metavar="SOURCE",
            help="Without --speech: builtin, neural, module:function or FILE.toml.",
        ),
    ] = "builtin",
    channel: Annotated[
        int | None, typer.Option(metavar="N", help="Channel number, from 1. [default: all, mixed]")
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="PATH",
            help="A file, or a directory for one file per recording. [default: standard output]",
        ),
    ] = None,
    format: Annotated[
        str | None,
        typer.Option(
            metavar="FORMAT",
            help="rttm, json, textgrid, elan or audacity. [default: from --out, or rttm]",
        ),
    ] = None,
    timeline: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also plot the turns to this PNG, SVG or PDF file."),
    ] = None,
    overwrite: Annotated[
        bool,
        typer.Option(
            "--overwrite", help="Also replace files that are not unmodified earlier output."
        ),
    ] = False,
    workers: Workers = None,
) -> None:
    """Diarize audio files: find who spoke when.

    \b
    Example:
      harness diarize meeting.wav --out meeting.rttm --timeline meeting.png
    """
    from harness.cli.diarize_timeline import prepare_timeline_path, write_timeline
    from harness.experiment.diarize_files import PartialDiarizationError, diarize
    from harness.experiment.diarize_output import resolve_format

    format_turns = resolve_format(format, out).format_turns
    if timeline:
        prepare_timeline_path(timeline, overwrite=overwrite)

    def show_turns(recordings: Mapping[str, Turns]) -> None:
        if not out:
            sys.stdout.write(format_turns(recordings))
        if timeline:
            write_timeline(timeline, recordings, overwrite=overwrite)

    try:
        turns_by_recording = diarize(
            audio,
            method=method,
            speakers=speakers,
            parameters=merge_parameters(assignments, k=k, g=g, theta=theta),
            speech=speech,
            sad=sad,
            channel=channel,
            out=out,
            format=format,
            overwrite=overwrite,
            workers=workers,
        )
    except PartialDiarizationError as error:
        if error.completed:
            show_turns(error.completed)
        raise
    show_turns(turns_by_recording)

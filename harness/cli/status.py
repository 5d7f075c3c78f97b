"""`harness status`: the progress and failures of a run."""

from typing import Annotated

import typer

from harness.cli.completion import complete_stored_methods
from harness.cli.options import RunDirectory

FORMATS = ("text", "json")


def print_status(
    run: RunDirectory,
    method: Annotated[
        str | None,
        typer.Option(
            metavar="METHOD",
            help="Show only this method, with the provenance of its results.",
            autocompletion=complete_stored_methods,
        ),
    ] = None,
    format: Annotated[str, typer.Option(metavar="FORMAT", help="text or json.")] = "text",
) -> None:
    """Show a run's progress and the causes of its failures.

    \b
    Examples:
      harness status runs/demo
      harness status runs/demo --method aspg
    """
    import dataclasses
    import json

    from harness.common.errors import make_unknown_name_error
    from harness.store.run_status import status

    if format not in FORMATS:
        raise make_unknown_name_error("format", format, FORMATS)
    run_status = status(run, method=method)
    if format == "json":
        print(json.dumps(dataclasses.asdict(run_status), default=str))
    else:
        print(run_status)

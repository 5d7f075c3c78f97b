"""`harness remove` and `harness rename`: edits to the methods of a run."""

from typing import Annotated

import typer

from harness.cli.completion import complete_stored_methods
from harness.cli.options import RunDirectory

_METHOD_HELP = "A method with all of its versions, or NAME@N for one earlier version."


def remove_results(
    run: RunDirectory,
    method: Annotated[
        str,
        typer.Option(metavar="METHOD", help=_METHOD_HELP, autocompletion=complete_stored_methods),
    ],
) -> None:
    """Remove a method's results from a run.

    \b
    Example:
      harness remove runs/demo --method mine:f@1
    """
    from harness.store.edit_methods import remove_method
    from harness_datasets.messages import format_count

    result_count = remove_method(run, method)
    print(f"Removed {method} ({format_count(result_count, 'result')}) from {run}")


def rename_results(
    run: RunDirectory,
    old: Annotated[str, typer.Argument(metavar="OLD", help=_METHOD_HELP)],
    new: Annotated[
        str, typer.Argument(metavar="NEW", help="A name that the run does not have yet.")
    ],
) -> None:
    """Rename a method in a run.

    \b
    Example:
      harness rename runs/demo mine:f@1 first-attempt
    """
    from harness.store.edit_methods import rename_method
    from harness_datasets.messages import format_count

    result_count = rename_method(run, old, new)
    print(f"Renamed {old} to {new} ({format_count(result_count, 'result')}) in {run}")

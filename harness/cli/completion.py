"""Shell completion of method names."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import typer


def complete_stored_methods(context: typer.Context, incomplete: str) -> list[str]:
    """Complete the names of the methods in the runs that the command line names."""
    from harness.common.errors import HarnessError
    from harness.store.journal import Journal

    # While an option lacks its value, the positional arguments remain unparsed in `args`.
    arguments = [*context.args, *(context.params.get("runs") or ()), context.params.get("run")]
    names: list[str] = []
    for argument in filter(None, arguments):
        with suppress(HarnessError, OSError):
            journal = Journal(Path(argument).expanduser())
            if journal.get_size():
                names += journal.read_index().methods
    return _complete_last_item(names, incomplete)


def complete_available_methods(incomplete: str) -> list[str]:
    """Complete the names of the built-in methods."""
    from harness_engines.registry import METHODS

    return _complete_last_item(METHODS, incomplete)


def _complete_last_item(names: Iterable[str], incomplete: str) -> list[str]:
    """Complete the text after the last comma, with names that do not precede it."""
    *previous_names, prefix = incomplete.split(",")
    return [
        ",".join([*previous_names, name])
        for name in dict.fromkeys(names)
        if name.startswith(prefix) and name not in previous_names
    ]

"""`harness methods`: the available methods and their parameters."""

from typing import Annotated

import typer


def print_methods(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="METHOD", help="Methods to describe in detail."),
    ] = None,
) -> None:
    """List the methods, or describe a method's parameters.

    \b
    Example:
      harness methods binary-key-ilp
    """
    from harness.registry.help_text import format_method_help, format_method_list
    from harness.registry.resolver import methods, resolve_system

    if names:
        print("\n\n".join(format_method_help(resolve_system(name)) for name in names))
    else:
        print(format_method_list(methods().values()))

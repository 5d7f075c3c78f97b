"""Help text for methods, generated from their parameter classes."""

import textwrap
from collections.abc import Iterable

from harness.common.errors import HarnessError
from harness.common.parameter_values import format_value
from harness.registry.system import System

_LINE_WIDTH = 100
_INDENT = "    "


def format_method_list(systems: Iterable[System]) -> str:
    """Format each method's summary and its parameters' defaults."""
    lines = []
    for system in systems:
        try:
            defaults = " ".join(
                f"{name}={format_value(parameter.default)}"
                for name, parameter in system.parameters.items()
            )
            lines += [f"{system.name}: {system.summary}", _wrap_indented(defaults)]
        except HarnessError as error:  # One broken package must not hide the other methods.
            lines.append(f"{system.name}: {error}")
    return "\n".join(filter(None, lines))


def format_method_help(system: System) -> str:
    """Format one method's summary, and each parameter's default, range and description."""
    lines = [f"{system.name}: {system.summary}"]
    for name, parameter in system.parameters.items():
        defaults = ",".join(map(format_value, system.presets.get(name, [parameter.default])))
        lines.append(f"  {name}={defaults} ({parameter.accepted_values})")
        lines.append(_wrap_indented(parameter.description))
    return "\n".join(filter(None, lines))


def _wrap_indented(text: str) -> str:
    return textwrap.fill(
        text, _LINE_WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT, break_on_hyphens=False
    )

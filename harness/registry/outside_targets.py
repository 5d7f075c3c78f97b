"""Construction of the methods that run in a process of their own, from their definitions."""

import keyword
import re
from collections.abc import Mapping
from pathlib import Path

from harness.common.errors import HarnessError
from harness.common.parameter_values import Value
from harness.registry.adapters.external_program import ExternalProgram
from harness.registry.adapters.isolated.environment import validate_environment_request
from harness.registry.adapters.isolated.function import DEFAULT_PYTHON_VERSION, IsolatedFunction
from harness.registry.toml_definitions import MethodDefinition

OutsideTarget = ExternalProgram | IsolatedFunction  # not a `type` statement: isinstance needs it


def define_outside_target(
    definition: MethodDefinition,
    presets: Mapping[str, list[Value]],
    directory: Path,
    time_limit: float | None,
) -> OutsideTarget:
    """Build the target of a definition that has a `command` or a `function`.

    Parameters
    ----------
    definition
        The parsed definition.
    presets
        The values of each parameter. The first is its default.
    directory
        The working directory, and the base of relative paths.
    time_limit
        Seconds after which one call is killed.
    """
    for name in presets:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise HarnessError(f"{name!r} cannot name a parameter; use letters and _")
    defaults = tuple((name, values[0]) for name, values in presets.items())
    if definition.command:
        program = ExternalProgram(
            tuple(definition.command), defaults, directory.resolve(), time_limit
        )
        program.validate_placeholders()
        return program

    if not re.fullmatch(r"[\w.]+(?<!\.py):[\w.]+", definition.function):
        raise HarnessError(f"function must be `module:function`, got {definition.function!r}")
    requirements = definition.requirements or ()
    python_version = definition.python or DEFAULT_PYTHON_VERSION
    validate_environment_request(requirements, python_version)
    return IsolatedFunction(
        definition.function,
        requirements,
        python_version,
        defaults,
        directory.resolve(),
        time_limit=time_limit,
    )

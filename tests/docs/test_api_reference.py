"""Check docs/api.md against the exported names and their signatures."""

import ast
import dataclasses
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

from tests.docs.pages import REPOSITORY_ROOT, read_code_blocks

PUBLIC_MODULES = [
    "harness",
    "harness.analysis.plots",
    "harness_datasets",
    "harness_datasets.formats",
    "harness_engines",
]
ENTRY_PATTERN = re.compile(r"^([\w.]+)(\(.*?\))?$", re.MULTILINE | re.DOTALL)


def read_documented_signatures():
    """Map each dotted name in the reference to its parameter list, or to "" if it has none."""
    signatures = {}
    for block in read_code_blocks(REPOSITORY_ROOT / "docs" / "api.md"):
        if "signature" in block.options:
            signatures.update(ENTRY_PATTERN.findall(block.content))
    return signatures


DOCUMENTED_SIGNATURES = read_documented_signatures()


def normalize_signature(parameter_list):
    """Return `parameter_list` with canonical spacing and quotes."""
    function_node = ast.parse(f"def function{parameter_list}: ...").body[0]
    return ast.unparse(function_node.args)


def format_signature(function):
    """Format the parameters as the reference does, with `...` for a default that is no literal."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name == "self":
            continue
        default = parameter.default
        if default is not parameter.empty and not isinstance(
            default, str | int | float | tuple | None
        ):
            default = ...
        parameters.append(parameter.replace(default=default, annotation=parameter.empty))
    return str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


@pytest.mark.parametrize("module_name", PUBLIC_MODULES)
def test_every_exported_name_is_documented(module_name):
    exported_names = {f"{module_name}.{name}" for name in import_module(module_name).__all__}
    assert exported_names
    assert exported_names - DOCUMENTED_SIGNATURES.keys() == set()


@pytest.mark.parametrize("dotted_name", DOCUMENTED_SIGNATURES)
def test_documented_signature_matches_code(dotted_name):
    parent_name, _, name = dotted_name.rpartition(".")
    parent = pkgutil.resolve_name(parent_name)
    documented_signature = DOCUMENTED_SIGNATURES[dotted_name]
    if dataclasses.is_dataclass(parent) and name in parent.__dataclass_fields__:
        assert not documented_signature
        return

    member = getattr(parent, name)
    is_exception = isinstance(member, type) and issubclass(member, Exception)
    if callable(member) and not is_exception:
        assert documented_signature, f"{dotted_name} is listed without its parameters"
        actual_signature = format_signature(member)
        assert normalize_signature(documented_signature) == normalize_signature(actual_signature)
    else:
        assert not documented_signature

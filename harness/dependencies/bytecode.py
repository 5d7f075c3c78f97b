"""Inspection of a function's bytecode for the globals and modules that it uses."""

import dis
from collections.abc import Iterator
from dataclasses import dataclass
from types import CodeType

from harness.dependencies.modules import list_imported_names


@dataclass(frozen=True)
class CodeReferences:
    """What a code object refers to, including its nested functions and classes.

    Attributes
    ----------
    global_paths
        Each global with the attributes that are read from it, such as `("helper", "LIMIT")`.
    imported_modules
        The modules that its `import` statements name.
    attribute_names
        The names that it reads from any object or imports from any module.
    assigns_globals
        Whether it assigns a global, or an attribute of one.
    """

    global_paths: list[tuple[str, ...]]
    imported_modules: list[str]
    attribute_names: list[str]
    assigns_globals: bool


def find_references(code: CodeType, package: str) -> CodeReferences:
    """Disassemble `code`, whose relative imports refer to `package`."""
    global_paths: list[tuple[str, ...]] = []
    imported_modules = []
    attribute_names = set()
    assigns_globals = False
    for nested_code in iter_nested_code(code):
        instructions = [
            item for item in dis.get_instructions(nested_code) if item.opname != "EXTENDED_ARG"
        ]
        is_global_on_stack = False
        for index, instruction in enumerate(instructions):
            operation, argument = instruction.opname, instruction.argval
            if operation in ("LOAD_ATTR", "IMPORT_FROM"):
                attribute_names.add(argument)
            if operation == "LOAD_ATTR" and is_global_on_stack:
                global_paths[-1] += (argument,)
                continue
            if operation == "STORE_GLOBAL" or (operation == "STORE_ATTR" and is_global_on_stack):
                assigns_globals = True
            is_global_on_stack = operation in ("LOAD_GLOBAL", "LOAD_NAME")
            if is_global_on_stack:
                global_paths.append((argument,))
            elif operation == "IMPORT_NAME":
                level, members = instructions[index - 2].argval, instructions[index - 1].argval
                members = members if isinstance(members, tuple) else ()
                imported_modules += list_imported_names(argument, level, members, package)
    return CodeReferences(
        list(dict.fromkeys(global_paths)),
        imported_modules,
        sorted(attribute_names),
        assigns_globals,
    )


def iter_nested_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and that of the functions and classes that it defines at any depth."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from iter_nested_code(constant)

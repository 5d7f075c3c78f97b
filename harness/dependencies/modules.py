"""Location of modules and of their imports, without running them."""

import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, resolve_name
from pathlib import Path

from harness.dependencies.tracing.origins import STANDARD, USER, get_origin

_UNEXECUTED_CONDITIONS = ("__name__ == '__main__'", "TYPE_CHECKING", "typing.TYPE_CHECKING")


def find_module_path(module_name: str) -> str:
    """Return the file of a module, a directory of a namespace package, or "" if there is none."""
    spec = _find_module_spec(module_name)
    if spec is None:
        return ""
    if spec.has_location:
        return str(spec.origin)
    return next(iter(spec.submodule_search_locations or ()), "")


def get_module_origin(module_name: str) -> str:
    """Classify a module as `get_origin` does. One that has no file is a notebook's or built in."""
    path = find_module_path(module_name)
    if module_name == "__main__":
        return USER
    if not path and "." in module_name:  # an extension module can create submodules
        return get_module_origin(module_name.rpartition(".")[0])
    if not path and module_name in sys.stdlib_module_names:
        return STANDARD
    return get_origin(path, module_name)


def find_import_closure(module_names: Iterable[str]) -> set[str]:
    """Return `module_names` with all that importing them imports, following only the user's."""
    closure = set()
    pending_names = list(module_names)
    while pending_names:
        name = pending_names.pop()
        if not name or name in closure or name == "__main__":
            continue
        closure.add(name)
        pending_names.append(name.rpartition(".")[0])
        path = find_module_path(name)
        if path.endswith(".py") and get_origin(path, name) == USER:
            package = name if Path(path).stem == "__init__" else name.rpartition(".")[0]
            with suppress(OSError, SyntaxError, ValueError):  # importing it reports the error
                pending_names += _iter_imports(ast.parse(Path(path).read_bytes()), package)
    return closure


def list_imported_names(module: str, level: int, members: Iterable[str], package: str) -> list[str]:
    """Return the modules that `from MODULE import MEMBERS` imports inside `package`."""
    try:
        name = resolve_name("." * level + module, package)
    except ImportError:
        return []
    return [name, *filter(find_module_path, (f"{name}.{member}" for member in members))]


def _iter_imports(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the modules that the statements under `node` import when their module is imported."""
    children: Iterable[ast.AST] = ()
    match node:
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            members = [alias.name for alias in node.names]
            yield from list_imported_names(node.module or "", node.level, members, package)
        case ast.If() if ast.unparse(node.test) in _UNEXECUTED_CONDITIONS:
            children = node.orelse
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.expr():
            pass
        case _:
            children = ast.iter_child_nodes(node)
    for child in children:
        yield from _iter_imports(child, package)


def _find_module_spec(module_name: str) -> ModuleSpec | None:
    parent_name = module_name.rpartition(".")[0]
    with suppress(ImportError, ValueError, KeyError, AttributeError):
        if module_name in sys.modules or not parent_name:
            return find_spec(module_name)
        # `find_spec` would import the parent.
        parent = _find_module_spec(parent_name)
        if parent and parent.submodule_search_locations:
            own_name = module_name.rpartition(".")[2]
            return PathFinder.find_spec(own_name, list(parent.submodule_search_locations))
    return None

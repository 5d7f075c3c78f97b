"""Hash of the source code that a compiled kernel depends on."""

import ast
import hashlib
import sys
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path

PROJECT_MODULE_PREFIX = "harness"


def compute_source_fingerprint(module_name: str) -> str:
    """Hash the source of an imported module and of its transitive imports from this project.

    Only module-level import statements are followed.
    """
    sources: dict[str, bytes] = {}
    pending_names = [module_name]
    while pending_names:
        name = pending_names.pop()
        if name not in sources and name in sys.modules:
            sources[name], project_imports = _read_module(name)
            pending_names += project_imports
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


@cache
def _read_module(module_name: str) -> tuple[bytes, list[str]]:
    """Return a module's source and the names that it imports from this project."""
    module = sys.modules[module_name]
    source = Path(module.__file__).read_bytes() if module.__file__ else b""
    imported_names = _iterate_imported_names(ast.parse(source), module.__package__)
    return source, [name for name in imported_names if name.startswith(PROJECT_MODULE_PREFIX)]


def _iterate_imported_names(tree: ast.Module, package: str | None) -> Iterator[str]:
    """Yield the absolute name of everything imported that may be a module."""
    for node in tree.body:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)

"""Agreement between a long-lived client's imported modules, their files and the workers' copies."""

import importlib
import pickle
import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import reduce
from importlib.machinery import SourceFileLoader
from inspect import getattr_static
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from harness.common.errors import HarnessError
from harness.dependencies.bytecode import iter_nested_code
from harness.dependencies.file_digests import hash_file
from harness.dependencies.modules import find_module_path
from harness.dependencies.object_graph import hash_object
from harness.dependencies.tracing.tracer import remove_racy_bytecode

MAX_ATTRIBUTE_BYTES = 1 << 22  # an attribute is sent with every batch of tasks

# By module name: its spec, which a reload replaces, and its file's hash when it was first seen.
_imported_sources: dict[str, tuple[object, str]] = {}


@dataclass(frozen=True)
class ModuleAttribute:
    """The client's value of a global. `payload` is its pickle, or empty if that is too large."""

    module_name: str
    dotted_name: str
    digest: str
    payload: bytes = field(repr=False)


# On a worker: the value to use instead of the module's own, or nothing if the two are equal.
_replacements: dict[ModuleAttribute, list[object]] = {}


def find_outdated_modules(module_names: Iterable[str]) -> list[str]:
    """Return the imported modules whose file has changed since they were imported."""
    outdated_names = []
    for name in sorted(sys.modules.keys() & set(module_names)):
        spec, digest = sys.modules[name].__spec__, hash_file(Path(find_module_path(name)))
        if name not in _imported_sources and _has_outdated_functions(sys.modules[name]):
            _imported_sources[name] = spec, ""
        if name not in _imported_sources or _imported_sources[name][0] is not spec:
            _imported_sources[name] = spec, digest
        elif _imported_sources[name][1] != digest:
            outdated_names.append(name)
    return outdated_names


def _has_outdated_functions(module: ModuleType) -> bool:
    """Return whether the file of `module` no longer defines one of its functions or methods."""
    import psutil

    loader = getattr(module.__spec__, "loader", None)
    if type(loader) is not SourceFileLoader:  # another loader may transform the code
        return False
    path = Path(loader.path)
    if path.stat().st_ctime < psutil.Process().create_time():
        return False
    try:
        module_code = compile(path.read_bytes(), loader.path, "exec", dont_inherit=True)
    except SyntaxError:
        return True
    # A reload keeps the globals that the file no longer assigns.
    values = [value for name, value in vars(module).items() if name in module_code.co_names]
    classes = [value for value in values if issubclass(type(value), type)]  # never calls a proxy
    values += [member for cls in classes for member in vars(cls).values()]
    loaded_code = [item.__code__ for item in map(_unwrap, values) if type(item) is FunctionType]
    current_keys = set(map(_get_code_key, iter_nested_code(module_code)))
    return any(
        code.co_filename == loader.path and _get_code_key(code) not in current_keys
        for code in loaded_code
    )


def _unwrap(value: object) -> object:
    """Return the function that decorators wrapped, without running any of the object's code."""
    wrapped = getattr_static(value, "__wrapped__", None)
    return value if wrapped is None else _unwrap(wrapped)


def _get_code_key(code: CodeType) -> Hashable:
    """Omit the name and the flags, which a decorator such as `types.coroutine` may replace."""
    return code.co_firstlineno, code.co_code, code.co_consts, code.co_names


def reload_modules(module_names: Iterable[str]) -> None:
    """Reload those of `module_names` that are imported, each after the modules that it imports."""
    requested_names = set(module_names)
    importlib.invalidate_caches()
    for name in [name for name in sys.modules if name in requested_names]:
        remove_racy_bytecode(find_module_path(name))
        try:
            importlib.reload(sys.modules[name])
        except Exception:
            _imported_sources[name] = sys.modules[name].__spec__, ""  # still outdated
            raise


def capture_attributes(values: Mapping[tuple[str, str], object]) -> tuple[ModuleAttribute, ...]:
    """Serialize `Fingerprint.attributes`. A worker keeps its own copy of an unpicklable value."""
    import cloudpickle

    attributes = []
    for (module_name, dotted_name), value in values.items():
        with suppress(Exception):  # pickling runs the object's own code
            payload = cloudpickle.dumps(value)
            payload = payload if len(payload) <= MAX_ATTRIBUTE_BYTES else b""
            attributes.append(
                ModuleAttribute(module_name, dotted_name, hash_object(value), payload)
            )
    return tuple(attributes)


@contextmanager
def apply_attributes(attributes: Iterable[ModuleAttribute]) -> Iterator[None]:
    """Give the modules of this process the client's values, until the block exits."""
    with ExitStack() as stack:
        for attribute in attributes:
            module_name = attribute.module_name
            if module_name not in sys.modules and not find_module_path(module_name):
                continue  # its function was pickled by value, together with its globals
            *owner_names, name = attribute.dotted_name.split(".")
            owner = reduce(getattr, owner_names, importlib.import_module(module_name))
            if attribute not in _replacements:
                _replacements[attribute] = _load_replacement(attribute, vars(owner).get(name))
            if _replacements[attribute]:
                stack.enter_context(_replace_attribute(owner, name, _replacements[attribute]))
        yield


def _load_replacement(attribute: ModuleAttribute, own_value: object) -> list[object]:
    if hash_object(own_value) == attribute.digest:
        return []
    if not attribute.payload:
        raise HarnessError(
            f"{attribute.module_name}.{attribute.dotted_name} differs from its value after a new "
            f"import, and exceeds the {MAX_ATTRIBUTE_BYTES:,} bytes that are sent to workers: "
            'load it from a file, or name the method as "module:function"'
        )
    return [pickle.loads(attribute.payload)]


@contextmanager
def _replace_attribute(owner: Any, name: str, replacement: list[object]) -> Iterator[None]:
    own_value = vars(owner).get(name)
    setattr(owner, name, replacement[0])
    try:
        yield
    finally:
        replacement[0] = vars(owner).get(name)  # the method may have assigned it
        setattr(owner, name, own_value)

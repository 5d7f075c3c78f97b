"""Traversal of the functions, classes and state that an object reaches."""

import copyreg
import hashlib
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import PurePath
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from harness.common.hashing import compute_digest
from harness.dependencies.bytecode import CodeReferences, find_references
from harness.dependencies.modules import find_module_path, get_module_origin
from harness.dependencies.tracing.origins import USER, get_origin

ROOT_NAME = ""
_MAX_STRING_COUNT = 1000
_FILE_NAME_PATTERN = re.compile(r"(?=.*[./])[^\n\0]{2,1024}")
_SCALAR_TYPES = (bool, int, float, complex, str, type(None), type(...))
_CACHING_TYPES = (type(cache(print)), cached_property)
# Derived from the other members, or dependent on the class's line number.
_SKIPPED_MEMBERS = ("_abc_impl", "__annotate_func__")
_PICKLE_PROTOCOL = 4

type _Namespace = dict[str, Any]


class ObjectGraph:
    """The digests of `root` and of every global that the user's code in it reaches.

    The user's functions and classes are hashed by their bytecode, a library's by their name, and
    other objects by the state that pickle would save.

    Parameters
    ----------
    root
        Any object.
    hash_arrays
        Whether the content of arrays counts.
    follow_globals
        Whether to visit the globals that functions refer to.

    Attributes
    ----------
    digests
        By `module.name`, the hash of each global. That of `root` is under `ROOT_NAME`.
    modules
        The modules that define what was reached.
    imported_modules
        The modules that the reached functions import.
    attributes, stateful_sites, strings, untraceable_reasons
        As in `Fingerprint` and `Scope`.
    """

    def __init__(
        self, root: object, *, hash_arrays: bool = True, follow_globals: bool = True
    ) -> None:
        self._hash_arrays = hash_arrays
        self.digests: dict[str, str] = {}
        self.modules: set[str] = set()
        self.imported_modules: set[str] = set()
        self.attributes: dict[tuple[str, str], object] = {}
        self.stateful_sites: set[str] = set()
        self.strings: set[str] = set()
        self.untraceable_reasons: set[str] = set()
        self._get_module_origin = cache(get_module_origin)
        self._queued_globals: set[tuple[int, str]] = set()
        self._queue: list[tuple[str, object, bool]] = [(ROOT_NAME, root, False)]
        for name, value, is_importable in self._queue:
            self._is_state_complete = True
            try:
                digest = self._hash_value(value, {})
            except RecursionError:
                digest, self._is_state_complete = "", False
            # An importable module creates such a value from its source and the files it reads.
            if not self._is_state_complete and not is_importable:
                self.untraceable_reasons.add(f"the state of {name or 'its object'} is unreadable")
            self.digests[name] = compute_digest(self.digests.get(name), digest)
            if not follow_globals:
                break

    def _hash_value(self, value: object, visited: dict[int, tuple[int, object]]) -> str:
        """Hash the objects under `value` depth first, without recursion."""
        digest = hashlib.sha256()
        stack = [value]
        while stack:
            item = stack.pop()
            if type(item) in _SCALAR_TYPES:
                self._add_string(item)
                digest.update(f"{item!a},".encode())
            elif type(item) in (bytes, bytearray, memoryview):
                digest.update(hashlib.sha256(item).digest())  # type: ignore[arg-type]
            elif id(item) in visited:
                digest.update(b"@%d," % visited[id(item)][0])
            else:
                # Whether equal immutable values are one object varies between processes.
                if not isinstance(item, tuple | frozenset | CodeType | PurePath | np.dtype):
                    visited[id(item)] = len(visited), item  # the reference keeps the id unique
                children = self._list_children(item, visited)
                digest.update(f"{type(item).__qualname__}({len(children)},".encode())
                stack += reversed(children)
        return digest.hexdigest()

    def _list_children(self, value: Any, visited: dict[int, tuple[int, object]]) -> list[Any]:
        value_type = type(value)
        if value_type in (list, tuple):
            return list(value)
        if value_type in (dict, MappingProxyType):
            return [*value, *value.values()]
        match value:
            case set() | frozenset():
                return sorted(self._hash_value(member, visited.copy()) for member in value)
            case PurePath():
                return [str(value)]
            case CodeType():
                signature = value.co_argcount, value.co_kwonlyargcount, value.co_varnames
                names = " ".join(value.co_names)
                return [value.co_code, value.co_exceptiontable, signature, names, value.co_consts]
            case ModuleType():
                return self._list_module_children(value)
            case FunctionType():
                return self._list_function_children(value)
            case type():
                return self._list_class_children(value)
            case MethodType():
                return [value.__func__, value.__self__]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget, value.fset]
        return self._list_instance_children(value)

    def _list_module_children(self, module: ModuleType) -> list[Any]:
        """A module that is used as a value, as in `getattr`, exposes all of its members."""
        if self._add_module(module.__name__):
            self._queue_namespace(vars(module))
        return [module.__name__]

    def _list_function_children(self, function: FunctionType) -> list[Any]:
        code, namespace = function.__code__, function.__globals__
        module_name = str(namespace.get("__name__"))
        closure = list(_iter_closure(function))
        is_user_module = self._add_module(module_name)
        if not is_user_module or get_origin(code.co_filename, module_name) != USER:
            wrapped, registry = map(vars(function).get, ("__wrapped__", "registry"))
            if type(registry) is MappingProxyType:  # all implementations of a `singledispatch`
                wrapped = registry
            return [module_name, code.co_qualname, wrapped or closure]
        references = find_references(code, namespace.get("__package__") or "")
        self.imported_modules.update(references.imported_modules)
        global_values = [self._queue_path(namespace, path) for path in references.global_paths]
        self._queue_imported_globals(references)
        if ("globals",) in references.global_paths or ("eval",) in references.global_paths:
            self._queue_namespace(namespace)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        is_nested = code.co_qualname != code.co_name  # it has an instance or a closure
        has_mutable_state = not all(map(_is_stateless, [*global_values, *defaults]))
        if is_nested or references.assigns_globals or has_mutable_state or vars(function):
            self._add_stateful_function(function)
        return [code, defaults, closure, vars(function)]

    def _list_class_children(self, cls: type) -> list[Any]:
        module_name = str(cls.__module__)
        if not self._add_module(module_name):
            return [module_name, cls.__qualname__]
        members = {
            name: member
            for name, member in vars(cls).items()
            if (callable(member) or not name.startswith("__")) and name not in _SKIPPED_MEMBERS
        }
        if _is_importable(module_name) and "<locals>" not in cls.__qualname__:
            for name, member in members.items():
                if type(member) in _SCALAR_TYPES or type(member) in (tuple, list, dict):
                    self.attributes[module_name, f"{cls.__qualname__}.{name}"] = member
        return [cls.__qualname__, cls.__bases__, members]

    def _list_instance_children(self, value: Any) -> list[Any]:
        value_type = type(value)
        is_user_type = self._add_module(str(value_type.__module__))
        try:
            wrapped = getattr(value, "__dict__", {}).get("__wrapped__")
            if isinstance(value, _CACHING_TYPES):
                wrapped = wrapped or value.func  # type: ignore[union-attr]
                self._add_stateful_function(wrapped)
            if wrapped is not None and not is_user_type:  # a library's decorator
                return [wrapped]
            if hasattr(value_type, "__dlpack__") and not self._hash_arrays:
                return []
            if hasattr(value_type, "__dlpack__") and hasattr(value_type, "detach"):
                value = np.asarray(value.detach().cpu())  # a tensor's pickle has its address
            if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
                content = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
                return [str(value.dtype), value.shape, content]
            return _reduce_instance(value)
        except Exception:  # pickling runs the object's own code, which may raise anything
            self._is_state_complete = False
            return [value_type, getattr(value, "__dict__", None) if is_user_type else None]

    def _queue_path(self, namespace: _Namespace, path: tuple[str, ...]) -> object:
        """Queue and return the global that `path` reads, following the user's modules."""
        name, *attribute_names = path
        value: Any = namespace.get(name)
        is_user_module = isinstance(value, ModuleType) and self._add_module(value.__name__)
        if is_user_module and attribute_names and attribute_names[0] in vars(value):
            self._queue.append((f"{namespace.get('__name__')}.{name}", value.__name__, True))
            return self._queue_path(vars(value), tuple(attribute_names))
        if name in namespace:
            self._queue_global(namespace, name)
        return value

    def _queue_imported_globals(self, references: CodeReferences) -> None:
        """Queue what a function reads from the user's modules that it imports itself.

        A module that is not loaded yet has the state that its source gives it.
        """
        for module_name in references.imported_modules:
            if module_name in sys.modules and self._get_module_origin(module_name) == USER:
                namespace = vars(sys.modules[module_name])
                for name in references.attribute_names:
                    if name in namespace and not name.startswith("__"):
                        self._queue_global(namespace, name)

    def _queue_namespace(self, namespace: _Namespace) -> None:
        for name in list(namespace):
            if not name.startswith("__"):
                self._queue_global(namespace, name)

    def _queue_global(self, namespace: _Namespace, name: str) -> None:
        if (id(namespace), name) in self._queued_globals:
            return
        self._queued_globals.add((id(namespace), name))
        module_name, value = str(namespace.get("__name__")), namespace[name]
        is_importable = _is_importable(module_name) and vars(sys.modules[module_name]) is namespace
        self._queue.append((f"{module_name}.{name}", value, is_importable))
        if is_importable and not name.startswith("__") and not isinstance(value, ModuleType):
            self.attributes[module_name, name] = value

    def _add_module(self, module_name: str) -> bool:
        """Register a module that was reached, and return whether it is the user's."""
        self.modules.add(module_name)
        return self._get_module_origin(module_name) == USER

    def _add_stateful_function(self, function: object) -> None:
        while function is not None:
            if isinstance(function, FunctionType):
                module_name = function.__globals__.get("__name__")
                self.stateful_sites.add(f"{module_name}:{function.__code__.co_name}")
            function = getattr(function, "__dict__", {}).get("__wrapped__")

    def _add_string(self, value: object) -> None:
        is_candidate = isinstance(value, str) and _FILE_NAME_PATTERN.fullmatch(value)
        if is_candidate and len(self.strings) < _MAX_STRING_COUNT:
            self.strings.add(str(value))


def hash_object(value: object) -> str:
    """Hash the state and code of `value`, without the globals that its functions refer to."""
    return ObjectGraph(value, follow_globals=False).digests[ROOT_NAME]


def _is_importable(module_name: str) -> bool:
    is_loaded = module_name != "__main__" and module_name in sys.modules
    return is_loaded and bool(find_module_path(module_name))


def _is_stateless(value: object) -> bool:
    """Return whether a function cannot store data in `value`, other than by assignment."""
    if isinstance(value, _CACHING_TYPES):  # the user's cached function is a site of its own
        wrapped = getattr(value, "__wrapped__", None)
        return (
            isinstance(wrapped, FunctionType) and get_origin(wrapped.__code__.co_filename) == USER
        )
    stateless_types = (*_SCALAR_TYPES, bytes, PurePath, ModuleType, FunctionType, type, type(len))
    return isinstance(value, stateless_types)


def _iter_closure(function: FunctionType) -> Iterator[object]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable is not assigned yet
            yield cell.cell_contents


def _reduce_instance(value: Any) -> list[Any]:
    """Return the constructor, arguments, state and items that pickle would save."""
    reducers: Mapping[type, Any] = copyreg.dispatch_table
    reducer = reducers.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(_PICKLE_PROTOCOL)
    if isinstance(reduced, str):  # the name of a global, such as a built-in function
        return [getattr(value, "__module__", None), reduced]
    return [type(value), *(list(part) if isinstance(part, Iterator) else part for part in reduced)]

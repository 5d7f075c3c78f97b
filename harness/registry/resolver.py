"""Resolution of a method's name, file or function to a `System`."""

import sys
from importlib.metadata import entry_points
from pathlib import Path

from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.parameter_values import Value, Values, expand_axis_values
from harness.dependencies.fingerprint import compute_fingerprint
from harness.dependencies.modules import find_module_path
from harness.registry.outside_targets import define_outside_target
from harness.registry.shipped.definitions import SHIPPED_SYSTEMS
from harness.registry.system import (
    Implementation,
    System,
    Target,
    import_target,
    list_functions,
)
from harness.registry.toml_definitions import MethodDefinition, read_toml, validate_definition_keys
from harness.registry.tracking import (
    DeclaredPaths,
    expand_input_patterns,
    reload_outdated_target,
)
from harness_engines.method import Method
from harness_engines.registry import METHODS
from harness_engines.speech import Detector

ENTRY_POINT_GROUP = "harness.methods"

type MethodName = str | Path | Implementation


def methods() -> dict[str, System]:
    """List the built-in methods, those that installed packages register, and shipped systems.

    Returns
    -------
    dict
        Each method by name, built-in ones first. A package cannot replace a built-in method.
    """
    targets: dict[str, Target] = dict(METHODS)
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        targets.setdefault(entry_point.name, entry_point.value)
    for name, target in SHIPPED_SYSTEMS.items():
        targets.setdefault(name, target)
    return {name: System(name, target) for name, target in targets.items()}


def resolve_system(
    name: MethodName, directory: Path = Path(), time_limit: float | None = None
) -> System:
    """Resolve one item of the `method` argument.

    Parameters
    ----------
    name
        A built-in or installed method's name, `module:function`, a method file, a function or a
        `Method`.
    directory
        The base of relative paths, which is also searched for modules.
    time_limit
        Seconds after which an external program is killed.
    """
    if not isinstance(name, str | Path):
        return _resolve_object(name)
    if str(name).lower().endswith(".toml"):
        path = directory / Path(name).expanduser()
        definition = read_toml(path, MethodDefinition)
        return define_system(definition.name or path.stem, definition, path.parent, time_limit)
    return _resolve_name(str(name), directory)


def define_system(
    name: str, definition: MethodDefinition, directory: Path, time_limit: float | None
) -> System:
    """Build the system that a TOML definition describes.

    Parameters
    ----------
    name
        The name that tables show.
    definition
        The parsed definition.
    directory
        The directory of the TOML file. `definition.directory`, relative to it, is the base of the
        definition's relative paths.
    time_limit
        Seconds after which an external program is killed.
    """
    if definition.directory:
        directory = (directory / Path(definition.directory).expanduser()).resolve()
    try:
        if not directory.is_dir():
            raise HarnessError(
                f"directory={definition.directory!r} is {directory}, which is missing"
            )
        if name in METHODS:
            raise HarnessError("a built-in method has this name; choose another")
        validate_definition_keys(definition)
        presets = {key: _parse_preset(key, value) for key, value in definition.parameters.items()}
        target: Target
        if definition.method:
            target = _resolve_name(definition.method, directory).target
        else:
            target = define_outside_target(definition, presets, directory, time_limit)
        revision = f"{definition.method} {definition.version}"
        if definition.gpus is not None:  # it changes the speed, and possibly the arithmetic
            revision += f" gpus={definition.gpus}"
        inputs = None
        if definition.inputs is not None:
            inputs = expand_input_patterns(definition.inputs, directory)
        declared = DeclaredPaths(inputs, definition.ignore)
        system = System(
            name,
            target,
            presets,
            revision,
            summary_override=definition.summary,
            declared=declared,
            gpus_override=definition.gpus,
            declares_own_speech=definition.detects_speech,
            tuned_on=definition.tuned_on,
            tuned_on_audio=definition.tuned_on_audio,
        )
        unknown_names = presets.keys() - system.parameters.keys()
        if unknown_names:
            raise make_unknown_name_error("parameter", min(unknown_names), system.parameters)
    except HarnessError as error:
        raise HarnessError(f"method {name}: {error}") from None
    return system


def _resolve_object(implementation: Implementation) -> System:
    """Name a function as it is defined, and a `Method` after the global that holds it."""
    functions = list_functions(import_target(implementation))
    if isinstance(implementation, Method | Detector):
        for name, target in METHODS.items():
            module_name, _, attribute = target.partition(":")
            if getattr(sys.modules.get(module_name), attribute, None) is implementation:
                return System(name, target)
        namespaces = [getattr(function, "__globals__", {}) for function in functions]
        for namespace in [*namespaces, vars(sys.modules["__main__"])]:
            for name, value in namespace.items():
                if value is implementation and not name.startswith("_"):
                    return System(name, implementation)
    return System(getattr(functions[0], "__name__", "method"), implementation)


def _resolve_name(name: str, directory: Path) -> System:
    if ":" in name:
        _import_from_directory(directory.resolve(), name)
        return System(name, name)
    if name.lower() in METHODS:
        return System(name.lower(), METHODS[name.lower()])
    systems = methods()
    if name not in systems:
        raise make_unknown_name_error("method", name, systems)
    return systems[name]


def _import_from_directory(directory: Path, target: str) -> None:
    """Import `target`, and fail if a module that it uses from `directory` is shadowed.

    All methods share one `sys.modules`, so two directories cannot each have a `utils.py`.
    """
    if str(directory) not in sys.path:
        sys.path.append(str(directory))
    reload_outdated_target(target)
    code = import_target(target)
    target_module = target.partition(":")[0]
    if _find_module_file(directory, target_module) is None:
        return
    fingerprint = compute_fingerprint(
        code, entire_modules=True, module_names=[target_module], hash_arrays=False
    )
    for module_name in [target_module, *sorted(fingerprint.scope.modules)]:
        local_path = _find_module_file(directory, module_name)
        imported_path = find_module_path(module_name)
        if local_path and not (imported_path and local_path.samefile(imported_path)):
            raise HarnessError(
                f"{local_path} is shadowed by {imported_path or 'a built-in module'}: rename it"
            )


def _find_module_file(directory: Path, module_name: str) -> Path | None:
    """Find the source file that `module_name` has under `directory`."""
    stem = directory.joinpath(*module_name.split("."))
    return next(filter(Path.is_file, [stem / "__init__.py", Path(f"{stem}.py")]), None)


def _parse_preset(name: str, values: Values) -> list[Value]:
    """Expand a definition's parameter, in which a comma is literal text and not a separator."""
    return expand_axis_values(name, [values] if isinstance(values, str) else values)

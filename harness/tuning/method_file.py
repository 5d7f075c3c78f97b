"""The winner of a search as a method of its own, and the method file that defines it."""

import copy
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
import tomli_w

from harness.common.errors import HarnessError
from harness.common.hashing import compute_digest
from harness.common.parameter_values import Value, format_value
from harness.experiment.planning.tuned_methods import list_audio_hashes
from harness.registry.resolver import MethodName, methods, resolve_system
from harness.registry.system import System
from harness.registry.toml_definitions import MethodDefinition, read_toml
from harness.store.records import Corpus
from harness_datasets.files import write_atomically

_HEADER = "# Written by `harness tune`, which replaces this file when it runs again.\n"


def get_method_file_path(run_directory: Path, name: str) -> Path:
    """Return the path of the method file of the winner `name`."""
    return run_directory / f"{name}.toml"


def validate_winner_name(name: str, system: System, run_directory: Path) -> None:
    """Reject a `name` that another method has, or whose file `save_winner` did not write."""
    if not name or not all(character.isalnum() or character in "_.+-" for character in name):
        raise HarnessError(f"name (--name) must consist of letters, digits and _.+-, got {name!r}")
    if name == system.name or name.lower() in methods():
        raise HarnessError(f"name={name!r} (--name) belongs to another method: choose another")
    path = get_method_file_path(run_directory, name)
    if path.exists() and not path.read_bytes().startswith(_HEADER.encode()):
        raise HarnessError(f"the winner would overwrite {path}: move it, or set name (--name)")


def save_winner(
    method: MethodName,
    system: System,
    parameters: Mapping[str, Value],
    path: Path,
    *,
    corpora: Sequence[Corpus],
    time_limit: float,
) -> tuple[System, Path | None]:
    """Define the winner as a method named `path.stem`, and write its method file.

    Parameters
    ----------
    method, system
        The tuned method as the user named it, and as it was resolved.
    parameters
        The values of the searched and the fixed parameters.
    path
        The method file to write.
    corpora
        The tuning corpora, on which a sweep marks the winner as an oracle.
    time_limit
        Seconds after which an external program is killed.

    Returns
    -------
    winner : System
        The method with `parameters` as its defaults.
    path : Path or None
        None if no file can refer to the method, such as a function of a notebook.
    """
    values = {name: presets[0] for name, presets in system.presets.items()} | dict(parameters)
    # Another winner is another version, so it supersedes this one in the run's tables.
    version = compute_digest(values)
    labels = [corpus.label for corpus in corpora]
    tuned_on = tuple(dict.fromkeys([*system.tuned_on, *labels]))
    tuned_on_audio = tuple(dict.fromkeys([*system.tuned_on_audio, *list_audio_hashes(corpora)]))
    source = _read_definition(method, system)
    if source is None:
        presets = {name: [value] for name, value in values.items()}
        system = copy.replace(system, name=path.stem, presets=presets, revision=version)
        return copy.replace(system, tuned_on=tuned_on, tuned_on_audio=tuned_on_audio), None
    definition, directory = source
    winner = copy.replace(
        definition,
        name=path.stem,
        summary=f"{system.name}, tuned on {', '.join(labels)}.",
        tuned_on=tuned_on,
        tuned_on_audio=tuned_on_audio,
        directory=os.path.relpath(directory.resolve(), path.parent.resolve()) if directory else "",
        version=f"{definition.version} {version}".strip(),
        parameters={
            name: format_value(value) if value is None else value for name, value in values.items()
        },
    )
    defaults = msgspec.to_builtins(MethodDefinition())
    keys = {key: item for key, item in msgspec.to_builtins(winner).items() if item != defaults[key]}
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(_HEADER + tomli_w.dumps(keys), encoding="utf-8")
    return resolve_system(path, time_limit=time_limit), path


def _read_definition(
    method: MethodName, system: System
) -> tuple[MethodDefinition, Path | None] | None:
    """Return a definition of `method` and the base of its relative paths, if it can have one."""
    if not isinstance(method, str | Path):
        return _define_importable_object(method)
    if str(method).lower().endswith(".toml"):
        path = Path(method).expanduser()
        definition = read_toml(path, MethodDefinition)
        return definition, path.parent / Path(definition.directory).expanduser()
    return MethodDefinition(method=system.name), Path() if ":" in system.name else None


def _define_importable_object(method: object) -> tuple[MethodDefinition, Path] | None:
    """Refer to a function or a `Method` by its import path, if a module's file defines it."""
    module_name = getattr(method, "prepare", method).__module__
    module = sys.modules.get(module_name)
    if module is None or module_name == "__main__" or not getattr(module, "__file__", None):
        return None
    names = [name for name, value in vars(module).items() if value is method]
    if not names:
        return None
    path = Path(str(module.__file__)).absolute()
    package_depth = module_name.count(".") + (path.stem == "__init__")
    return MethodDefinition(method=f"{module_name}:{names[0]}"), path.parents[package_depth]

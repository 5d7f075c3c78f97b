"""A method under its name, and the loading of its implementation on the client and the workers."""

import copy
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from harness.common.errors import HarnessError
from harness.common.gpus import validate_gpu_count
from harness.common.hashing import compute_digest
from harness.common.parameter_values import Value
from harness.registry.adapters.python_function import wrap_function
from harness.registry.adapters.results import (
    ConvertedFinish,
    convert_detector_result,
    wrap_detector,
)
from harness.registry.outside_targets import OutsideTarget
from harness.registry.parameter_schema import Parameter, inspect_parameters
from harness.registry.tracking import (
    DeclaredPaths,
    Tracking,
    list_parameter_code,
    track_import_path,
    track_object,
)
from harness.store.schema import REFERENCE, RESERVED_NAMES
from harness_engines.method import Method
from harness_engines.registry import METHODS
from harness_engines.speech import Detector

# Keys in format version 1 imply these feature versions, so only other versions are hashed.
_IMPLIED_FEATURE_VERSIONS = {("Mfcc", 2)}

type Implementation = Callable[..., Any] | Method[Any, Any] | Detector
type Target = str | OutsideTarget | Implementation
"""How a task identifies its method: by an import path, a program, or the object itself."""


@dataclass(frozen=True)
class System:
    """A method under the name that tables show.

    Parameters
    ----------
    name
        The value of the `method` coordinate in the results.
    target
        The implementation, in a form that can be sent to a worker.
    presets
        The parameter values that the method's definition sets.
    revision
        The definition's `method` and `version` keys, which are part of the result key.
    summary_override
        The definition's `summary`, shown instead of the implementation's.
    declared
        The definition's `inputs` and `ignore` keys.
    gpus_override
        The definition's `gpus`, used instead of the implementation's.
    declares_own_speech
        The definition's `detects_speech`.
    tuned_on, tuned_on_audio
        The labels of the corpora whose references selected `presets`, and their audio's hashes.
    """

    name: str
    target: Target
    presets: Mapping[str, list[Value]] = field(default_factory=dict)
    revision: str = ""
    summary_override: str = ""
    declared: DeclaredPaths = field(default_factory=DeclaredPaths)
    gpus_override: int | None = None
    declares_own_speech: bool = False
    tuned_on: tuple[str, ...] = ()
    tuned_on_audio: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"<System {self.name}>"

    @cached_property
    def method(self) -> Method[Any, Any]:
        """The loaded implementation."""
        return load_method(self.target)

    @property
    def module(self) -> str:
        """The module that a worker must import to run the method."""
        return self.target.partition(":")[0] if isinstance(self.target, str) else __name__

    @property
    def summary(self) -> str:
        """A one-line description."""
        return self.summary_override or self.method.summary

    @property
    def detects_speech(self) -> bool:
        """Whether the method finds the speech itself, so that no speech source applies to it."""
        is_inherent = isinstance(self.target, OutsideTarget) and self.target.detects_speech
        return self.declares_own_speech or is_inherent

    @property
    def gpu_count(self) -> int:
        """The number of GPUs that each task reserves, apart from those of its cached stages."""
        gpu_count = self.method.gpus if self.gpus_override is None else self.gpus_override
        validate_gpu_count(gpu_count)
        return gpu_count

    @cached_property
    def parameters(self) -> dict[str, Parameter]:
        """The parameters by name. A preset with a single value becomes the default."""
        parameters = inspect_parameters(self.method.parameters)
        for name, parameter in parameters.items():
            if name in RESERVED_NAMES or name.startswith(("used_", "cut_")):
                raise HarnessError(f"results already use the name {name!r}; rename the parameter")
            preset = self.presets.get(name, [])
            if len(preset) == 1 and preset[0] != REFERENCE:
                parameters[name] = parameter.with_default(preset[0])
        return parameters

    @property
    def default_values(self) -> dict[str, Value]:
        """The default value of each parameter."""
        return {name: parameter.default for name, parameter in self.parameters.items()}

    @property
    def directory(self) -> Path:
        """The directory of the implementation. For a notebook, it is the working directory."""
        if isinstance(self.target, OutsideTarget):
            return self.target.directory.absolute()
        function = list_functions(import_target(self.target))[0]
        module_name = self.module if isinstance(self.target, str) else function.__module__
        filename = getattr(sys.modules.get(module_name), "__file__", None)
        return Path(filename).absolute().parent if filename else Path.cwd()

    @property
    def version(self) -> str:
        """A hash of all that is known to determine the hypotheses before the method runs.

        For a user's method, a sweep refines it with what the method uses when it runs.
        """
        if tracking := self.create_tracking():
            return tracking.fingerprint
        version = self.method.version
        features = {(type(spec).__name__, spec.version) for spec in self.method.features}
        return compute_digest(
            version() if callable(version) else version,
            self.revision,
            *sorted(features - _IMPLIED_FEATURE_VERSIONS),
        )

    def create_tracking(self) -> Tracking | None:
        """Fingerprint a user's method as it is now. A built-in method has no tracking."""
        target, method = self.target, self.method
        if target in METHODS.values():
            return None
        if isinstance(target, OutsideTarget):
            definition_key = compute_digest(target.compute_version(), self.revision)
            return Tracking(self.declared, definition_key, self.directory, target.directory)
        version = method.version() if callable(method.version) else method.version
        import_path = target if isinstance(target, str) else ""
        definition_key = compute_digest(import_path, version, self.revision)
        untracked = Tracking(self.declared, definition_key, self.directory)
        code = [
            *list_functions(import_target(target)),
            list_parameter_code(method.parameters),
            (method.features, method.traced, method.oracle),
        ]
        if import_path:
            return track_import_path(import_path, code, untracked)
        return track_object(code, untracked)


def load_method(target: Target) -> Method[Any, Any]:
    """Import or wrap `target` as a `Method`. Both the client and the workers call this."""
    if isinstance(target, OutsideTarget):
        return target.to_method()
    imported = import_target(target)
    if isinstance(imported, Detector):
        return wrap_detector(imported)
    if not isinstance(imported, Method):
        return wrap_function(imported)
    if target in METHODS.values():
        return imported
    return copy.replace(imported, finish=ConvertedFinish(imported.finish))


def load_detector_method(target: Target) -> Method[Any, Any]:
    """Like `load_method`, for a detector, whose function need not return speaker labels."""
    if isinstance(target, str) or inspect.isfunction(target):
        imported = import_target(target)
        if inspect.isfunction(imported):
            return wrap_function(imported, convert_detector_result)
    return load_method(target)


def list_functions(implementation: Implementation) -> list[Callable[..., Any]]:
    """List the functions that `implementation` consists of, the main one first."""
    if isinstance(implementation, Method):
        return [implementation.prepare, implementation.finish, implementation.shared]
    return [implementation.detect if isinstance(implementation, Detector) else implementation]


def import_target(target: str | Implementation) -> Any:
    """Import `target` if it is an import path, and reject what cannot be a method."""
    try:
        imported = pkgutil.resolve_name(target) if isinstance(target, str) else target
    except Exception as error:
        raise HarnessError(f"cannot import {target}: {type(error).__name__}: {error}") from error
    if not isinstance(imported, Method | Detector) and not inspect.isfunction(imported):
        raise HarnessError(f"method={target!r} is neither a function nor a Method")
    return imported

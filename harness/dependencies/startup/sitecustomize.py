"""Starts the tracer in an external Python program, whose PYTHONPATH begins with this directory.

Like the `tracing` package, it must run on Python 3.8 with only the standard library.
"""

import os
import sys
from contextlib import suppress
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from typing import Any

_DIRECTORY = os.path.dirname(__file__)
# The program may import the harness itself, whose copy of the package must stay separate.
_PACKAGE_NAME = "harness.dependencies.child_tracing"


def _import_tracer() -> Any:
    """Import `tracing.tracer` without its parent packages, which need a newer Python."""
    package_path = os.path.join(os.path.dirname(_DIRECTORY), "tracing", "__init__.py")
    spec = spec_from_file_location(_PACKAGE_NAME, package_path)
    assert spec is not None
    sys.modules[_PACKAGE_NAME] = module_from_spec(spec)
    return import_module(f"{_PACKAGE_NAME}.tracer")


def _start_tracer(trace_path: str) -> None:
    tracer = _import_tracer()
    trace_fd = os.open(trace_path, os.O_WRONLY | os.O_APPEND)

    def write_access(access: Any, is_user_access: bool) -> None:
        # Unbuffered, so that the trace is complete however the program exits.
        os.write(trace_fd, (ascii(access[:3]) + "\n").encode())

    write_access(("start", os.path.basename(sys.executable), ""), True)
    tracer.install_hooks(write_access)


def _import_shadowed_module() -> None:
    """Run the interpreter's own `sitecustomize`, if it has one."""
    sys.path[:] = [entry for entry in sys.path if entry != _DIRECTORY]
    this_module = sys.modules.pop(__name__)
    with suppress(ImportError):
        import_module(__name__)
    sys.modules.setdefault(__name__, this_module)


if __name__ == "sitecustomize":
    _import_shadowed_module()
    with suppress(KeyError, OSError):  # a daemon's child may outlive the trace
        _start_tracer(os.environ["HARNESS_TRACE"])

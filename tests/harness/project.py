"""A temporary directory of a user's own code and files."""

import importlib
import sys
import textwrap
from contextlib import contextmanager
from pathlib import Path

import pytest


class Project:
    """Writes files into the working directory, and imports them."""

    def __init__(self, directory):
        self.directory = directory

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(str(content)))
        importlib.invalidate_caches()
        return path

    def import_module(self, name):
        """Import `name` as a new process would."""
        self.unload_modules()
        return importlib.import_module(name)

    def unload_modules(self):
        for name, module in list(sys.modules.items()):
            filename = vars(module).get("__file__") if hasattr(module, "__dict__") else None
            if filename and Path(filename).is_relative_to(self.directory):
                del sys.modules[name]


@contextmanager
def open_project(directory):
    directory.mkdir(exist_ok=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.syspath_prepend(directory)
        patch.setattr(sys, "dont_write_bytecode", True)
        project = Project(directory)
        try:
            yield project
        finally:
            project.unload_modules()

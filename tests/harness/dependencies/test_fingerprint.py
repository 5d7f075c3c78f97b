"""Fingerprints change with the code and state that an object reaches, and with nothing else."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest

from harness.dependencies.fingerprint import compute_fingerprint, list_scope_libraries

CELLS = [
    "LIMIT = 1\ndef inner(): return LIMIT",
    "def inner(*, limit=1): return limit",
    "inner = {'a', 'b', 1}",
    "import argparse\ninner = argparse.Namespace(limit=1)",
    "import functools\ninner = functools.partial(max, 1)",
    "import functools\n@functools.cache\ndef inner(): return 1",
    "import functools\n@functools.singledispatch\ndef inner(x): pass\n"
    "@inner.register\ndef _(x: int): return 1",
    "import contextlib\n@contextlib.contextmanager\ndef inner(): yield 1\ninner.registry = ['a']",
    "import enum\nclass inner(enum.Enum): A = 1",
    "import numpy\ninner = numpy.full((3, 3), 1.0)[:, ::2]",
    "import numpy\ninner = numpy.random.default_rng(1)",
    "from dataclasses import dataclass\n@dataclass(slots=True)\nclass C: n: int\ninner = C(1)",
    "class inner:\n  def __init__(self): self.limit = 1",
    "class C:\n  @property\n  def limit(self): return 1\nclass inner(C): pass",
    "class C:\n  @classmethod\n  def limit(cls): return 1\ninner = C.limit",
    "def decorate(f): return lambda: f()\n@decorate\ndef inner(): return 1",
    "import functools\ndef decorate(f): return functools.wraps(f)(lambda: f() + 1)\n"
    "@decorate\ndef inner(): pass",
    "from sklearn.cluster import KMeans\ninner = KMeans(n_clusters=1)",
]


def fingerprint_cell(source):
    notebook = {"__name__": "__main__"}
    exec(f"{source}\ndef system(excerpt): return inner", notebook)
    return compute_fingerprint(notebook["system"])


@pytest.mark.parametrize("source", CELLS)
def test_fingerprint_covers_reachable_state(source):
    fingerprint = fingerprint_cell(source)
    assert not fingerprint.scope.untraceable_reasons
    assert fingerprint.digest == fingerprint_cell(f"\n# moved\nunrelated = 5\n{source}").digest
    assert fingerprint.digest != fingerprint_cell(source.replace("1", "7")).digest


def test_fingerprint_is_equal_in_another_process():
    source = "\n".join(f"{cell}\nkept.append(inner)" for cell in CELLS[:-1])
    source = f"kept = []\n{source}\ninner = kept"
    code = f"from {__name__} import fingerprint_cell; print(fingerprint_cell({source!r}).digest)"
    environment = os.environ | {"PYTHONHASHSEED": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.strip() == fingerprint_cell(source).digest


def test_unreadable_state_is_untraceable():
    fingerprint = fingerprint_cell("inner = (number for number in range(3))")
    assert fingerprint.scope.untraceable_reasons == {"the state of __main__.inner is unreadable"}


def test_function_fingerprint_excludes_the_rest_of_its_modules(project):
    def compute_digests(used=1, unused=1, caller=1):
        project.write("helper.py", f"USED = {used}\nUNUSED = {unused}")
        stage = "import helper\ndef stage(): return helper.USED"
        project.write("mine.py", f"{stage}\ndef caller(): return stage() + {caller}")
        function = project.import_module("mine").stage
        return [compute_fingerprint(function, entire_modules=flag).digest for flag in (False, True)]

    function_digest, module_digest = compute_digests()
    assert compute_digests(used=2)[0] != function_digest
    for digests in (compute_digests(unused=2), compute_digests(caller=2)):
        assert digests[0] == function_digest
        assert digests[1] != module_digest


def test_sources_are_the_modules_that_would_be_imported(project):
    for name in ("package/__init__", "package/deep", "lazy", "plotting", "unrelated"):
        project.write(f"{name}.py", "")
    project.write("package/direct.py", "from . import deep")
    project.write(
        "mine.py",
        """
        import package.direct
        def run():
            import lazy
        def plot():
            import plotting
        if __name__ == "__main__":
            import unrelated
        """,
    )
    scope = compute_fingerprint(project.import_module("mine").run, entire_modules=True).scope
    assert scope.source_modules == {"mine", "package", "package.direct", "package.deep", "lazy"}


def test_libraries_include_their_requirements():
    scope = fingerprint_cell("def inner():\n  from sklearn.cluster import KMeans").scope
    libraries = list_scope_libraries(scope.libraries)
    assert libraries["library:scikit-learn"] == version("scikit-learn")
    assert libraries["library:scipy"] == version("scipy")
    assert "library:xarray" not in libraries


def test_requirements_exclude_extras_but_not_names_that_contain_extra(project, monkeypatch):
    requirements = ["extractor", 'plotter; extra == "plots"']
    metadata = "".join(f"Requires-Dist: {text}\n" for text in requirements)
    for name in ("embedder", "extractor", "plotter"):
        project.write(f"site-packages/{name}.py", "")
        project.write(f"site-packages/{name}-1.0.dist-info/RECORD", f"{name}.py,,")
        project.write(f"site-packages/{name}-1.0.dist-info/METADATA", metadata)
    monkeypatch.syspath_prepend(project.directory / "site-packages")
    assert set(list_scope_libraries(["embedder"])) == {"library:embedder", "library:extractor"}

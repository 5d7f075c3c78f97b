"""The files that must agree with each other about the Python version and the dependencies."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from harness_datasets.audio import header
from harness_engines import arrays

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
PYTHON_VERSION = (ROOT / ".python-version").read_text().strip()


def normalize_distribution_name(requirement):
    return re.sub(r"[._]", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def list_imported_packages(path):
    modules = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def test_package_and_image_follow_python_version_file():
    assert PYPROJECT["project"]["requires-python"] == f">={PYTHON_VERSION}"
    containerfile = (ROOT / "cluster/Containerfile").read_text()
    assert f"ARG PYTHON_VERSION={PYTHON_VERSION}\n" in containerfile


def test_every_imported_library_is_declared():
    project = PYPROJECT["project"]
    requirements = list(project["dependencies"])
    for extra in ("slurm", "kubernetes", "neural"):
        requirements += project["optional-dependencies"][extra]
    declared = set(map(normalize_distribution_name, requirements))

    source_directories = PYPROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    imported = set()
    for directory in source_directories:
        for path in (ROOT / directory).rglob("*.py"):
            if path.parent.name != "wrappers":  # these run in their systems' own environments
                imported |= list_imported_packages(path)
    imported -= {Path(directory).name for directory in source_directories}
    imported -= sys.stdlib_module_names

    distributions = packages_distributions()
    undeclared = [
        package
        for package in sorted(imported)
        if declared.isdisjoint(
            map(normalize_distribution_name, distributions.get(package, [package]))
        )
    ]
    assert undeclared == []


def test_datasets_and_engines_use_one_sample_rate():
    assert header.SAMPLE_RATE == arrays.SAMPLE_RATE

"""Tests of users' functions whose annotations name objects that exist only for type checkers."""

import pytest

import harness
from harness.registry.resolver import resolve_system
from harness.store.schema import DONE

SOURCE = """
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elsewhere import MissingParameters, Result
    from harness_engines.excerpt import Excerpt

@dataclass
class Parameters:
    speaker: str = "a"

def label_speech(excerpt: Excerpt, parameters: Parameters) -> list[Result]:
    return [(start, end, parameters.speaker) for start, end in excerpt.speech]

def use_missing_class(excerpt: Excerpt, parameters: MissingParameters): ...
"""


@pytest.fixture
def module_name(tmp_path, monkeypatch):
    """Write `SOURCE` to a module in the working directory, with a unique name for each test."""
    name = f"annotated_{tmp_path.name}"
    (tmp_path / f"{name}.py").write_text(SOURCE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    return name


def test_sweep_ignores_annotations_that_it_does_not_need(module_name):
    results = harness.sweep(
        "demo", durations=500, method=f"{module_name}:label_speech", workers=1, progress=False
    )
    assert (results["status"] == DONE).values.tolist() == [[True]]


def test_unavailable_parameter_class_is_named_in_the_error(module_name):
    with pytest.raises(harness.HarnessError, match=r"annotation of parameters.*MissingParameters"):
        resolve_system(f"{module_name}:use_missing_class").parameters  # noqa: B018

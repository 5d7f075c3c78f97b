"""After any sequence of edits, a run's table equals that of a fresh run."""

import random

import numpy as np
import pytest
import soundfile

import harness
from harness_engines.arrays import SAMPLE_RATE

METHOD = """
import functools
from dataclasses import dataclass
from pathlib import Path
import helper

@dataclass
class Parameters:
    checkpoint: str = "model.ckpt"
    offset: int = 0

@functools.cache
def load(name): return int(Path(name).read_text())

def run(excerpt, parameters: Parameters):
    level = round(float(excerpt.samples().max()) * 10)
    weights = [load(parameters.checkpoint), load("opened")]
    values = [{code}, helper.N, *weights, level, parameters.offset]
    return [(0, 1 + sum(value * 3**power for power, value in enumerate(values)) / 100, "a")]
"""
INPUTS = ("code", "helper", "checkpoint", "opened", "audio", "reference", "parameter")
EDITS = (*INPUTS, "unused", "undo", "undo")


def write_state(project, state, previous_state):
    """Write the files that differ. Edits keep a file's size, which bytecode caching relies on."""
    texts = {
        "code": ("mine.py", METHOD.format(code=state["code"])),
        "helper": ("helper.py", f"N = {state['helper']}"),
        "checkpoint": ("model.ckpt", state["checkpoint"]),
        "opened": ("opened", state["opened"]),
        "reference": ("clips/a.rttm", f"SPEAKER a 1 0 {10 + state['reference']} <NA> <NA> x"),
        "unused": ("unused.py", f"N = {state['unused']}"),
    }
    for name, (filename, text) in texts.items():
        if state[name] != previous_state.get(name):
            project.write(filename, text)
    if state["audio"] != previous_state.get("audio"):
        soundfile.write("clips/a.wav", np.full(15 * SAMPLE_RATE, state["audio"] / 10), SAMPLE_RATE)


def create_sweep(state, out):
    parameters = {"offset": state["parameter"]}
    grid = harness.make_grid("clips", durations="full", method="mine:run", parameters=parameters)
    return harness.Sweep(grid, out)


def compute_errors(state, out):
    results = create_sweep(state, out).run(workers=1, progress=False)
    return [record["der"] for record in harness.table(results).records()]


@pytest.mark.parametrize("seed", [0, 1])
def test_table_equals_that_of_a_fresh_run(project, monkeypatch, seed):
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    generator = random.Random(seed)
    history = [dict.fromkeys([*INPUTS, "unused"], 0)]
    state = {}
    fresh_errors = {}
    for edit in ["none", *generator.sample(EDITS, len(EDITS))]:
        if edit == "undo":
            history.append(generator.choice(history[:-1] or history))
        elif edit != "none":
            history.append(state | {edit: (state[edit] + generator.choice([1, 2])) % 3})
        previous_state, state = state, history[-1]
        write_state(project, state, previous_state)
        key = tuple(state[name] for name in INPUTS)
        if key in fresh_errors:
            assert create_sweep(state, "run").dry_run().tasks == 0, edit
        else:
            fresh_errors[key] = compute_errors(state, f"fresh{len(fresh_errors)}")
        assert compute_errors(state, "run") == fresh_errors[key], edit
    assert (
        len({errors[0] for errors in fresh_errors.values()}) == len(fresh_errors) > len(INPUTS) - 2
    )

"""Small user-defined methods, which tests name as `tests.harness.example_methods:NAME`."""

import os
import time
from dataclasses import dataclass


@dataclass
class RotationParameters:
    speakers: int = 2
    sleep_seconds: float = 0.0


def rotate_speakers(excerpt, parameters: RotationParameters):
    """Assign the speech regions to the speakers in rotation."""
    time.sleep(parameters.sleep_seconds)
    return [
        (start, end, index % parameters.speakers)
        for index, (start, end) in enumerate(excerpt.speech)
    ]


@dataclass
class FaultParameters:
    fault: str = "none"


def simulate_fault(excerpt, parameters: FaultParameters):
    """Raise, crash or return an invalid hypothesis, as `fault` selects."""
    print("loading the model")
    if parameters.fault == "raises":
        raise RuntimeError("simulated failure")
    if parameters.fault == "crashes":
        os._exit(3)
    invalid_results = {
        "nothing": None,
        "milliseconds": [(0, 20_000, "a")],
        "nan": [(0, float("nan"), "a")],
    }
    return invalid_results.get(parameters.fault, [(0, 1, "a")])


def detect_loud_seconds(excerpt):
    """Return one turn per loud second, with times relative to the first sample."""
    blocks = excerpt.samples()[: int(excerpt.end) * 16_000].reshape(-1, 16_000)
    return [(index, index + 1, "a") for index, block in enumerate(blocks) if block.std() > 0.01]

"""A method with a stage that declares a GPU. It logs the devices that each step can see."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import harness


@dataclass
class Parameters:
    threshold: int = 0


def log_step(step):
    devices = os.environ.get("CUDA_VISIBLE_DEVICES", "")  # must not become a dependency
    # The worker's name is read from a copy, so that it does not become a dependency of the stage.
    variables = os.environ.copy()
    worker_name = variables.get("SLURM_JOB_ID", variables.get("DASK_WORKER_NAME", ""))
    with Path("steps.log").open("a") as log_file:
        log_file.write(f"{step};{devices};{os.getpid()};{worker_name}\n")


def read_steps(directory, step):
    """Return the (devices, pid, job or pod) of each logged call of `step`."""
    rows = [line.split(";") for line in (directory / "steps.log").read_text().splitlines()]
    return [tuple(row[1:]) for row in rows if row[0] == step]


@harness.cache_stage(gpus=1)
def extract_durations(excerpt):
    log_step("stage")
    time.sleep(0.05)
    return np.diff(excerpt.speech).ravel()


def diarize_excerpt(excerpt, parameters: Parameters):
    is_long = extract_durations(excerpt) > parameters.threshold
    log_step("clustering")
    return [(*region, label) for region, label in zip(excerpt.speech, is_long, strict=True)]

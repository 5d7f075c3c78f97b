"""Fixtures that provide a small synthetic corpus."""

import shutil

import numpy as np
import pytest
import soundfile

from harness_datasets import load_dataset
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from harness_engines.arrays import SAMPLE_RATE
from tests.harness.project import open_project

CLIP_SECONDS = 45


@pytest.fixture(scope="session")
def clips(tmp_path_factory):
    """Create a corpus of two clips of the synthetic demo, `a` and `b`. Do not modify it."""
    directory = tmp_path_factory.mktemp("corpora") / "clips"
    directory.mkdir()
    for name, recording in zip("ab", load_dataset("demo").recordings, strict=False):
        samples = np.concatenate(list(recording.audio.read_blocks(0, CLIP_SECONDS * SAMPLE_RATE)))
        soundfile.write(directory / f"{name}.wav", samples, SAMPLE_RATE)
        turns = [
            (start, min(end, CLIP_SECONDS), label)
            for start, end, label in recording.reference
            if start < CLIP_SECONDS - 1
        ]
        (directory / f"{name}.rttm").write_text(format_rttm({name: Turns.of(turns)}))
    return directory


@pytest.fixture
def clips_copy(clips, tmp_path):
    """Create a copy of `clips` that the test may modify."""
    return shutil.copytree(clips, tmp_path / "clips")


@pytest.fixture
def project(tmp_path):
    """Make an empty, importable directory the working directory."""
    with open_project(tmp_path / "project") as opened_project:
        yield opened_project

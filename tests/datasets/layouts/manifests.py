"""Builders that describe one synthetic corpus in every supported layout."""

import json
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness_datasets import load_dataset
from tests.datasets.corpus import (
    MEETING_SUFFIXES,
    SAMPLE_RATE,
    write_audio,
    write_meetings,
    write_text,
)

PYANNOTE_DATABASE = """\
Databases:
  Toy:
    - audio/{uri}.wav
    - audio/{uri}.flac
    - audio/{uri}.sph
Protocols:
  Toy:
    SpeakerDiarization:
      all:
        development:
          uri: one.lst
          annotation: audio/{uri}.rttm
        test:
          uri: all.lst
          annotation: audio/{uri}.rttm
"""
MANIFEST_SPECS = "database.yml:Toy.SpeakerDiarization.all", "kaldi", "nemo.json", "lhotse"


class RecordingContent(NamedTuple):
    """The fields of a `Recording`, in a form that supports `==`."""

    id: str
    paths: tuple
    turns: list
    uem: list


def write_all_layouts(root):
    """Write the corpus and its four manifests, and return the five dataset specs."""
    write_meetings(root / "audio")
    for toolkit in "kaldi", "lhotse":
        shutil.copytree(Path(__file__).parent / "written_by_lhotse" / toolkit, root / toolkit)
    write_text(root / "database.yml", PYANNOTE_DATABASE)
    write_text(root / "all.lst", "\n".join(MEETING_SUFFIXES))
    write_text(root / "one.lst", "first")
    nemo_entries = [
        {
            "audio_filepath": f"audio/{name}{suffix}",
            "offset": 0,
            "duration": None,
            "rttm_filepath": f"audio/{name}.rttm",
            "uem_filepath": None,
        }
        for name, suffix in MEETING_SUFFIXES.items()
    ]
    write_nemo_manifest(root, *nemo_entries)
    return [f"{root}/{spec}" for spec in ("audio", *MANIFEST_SPECS)]


def write_nemo_manifest(root, *entries):
    """Write `entries` to `root/nemo.json`, and return its path."""
    return write_text(root / "nemo.json", "\n".join(map(json.dumps, entries)))


def load_contents(spec):
    """Load a dataset as a list of `RecordingContent`."""
    return [
        RecordingContent(
            recording.id, recording.audio.paths, sorted(recording.reference), recording.uem.tolist()
        )
        for recording in load_dataset(spec).recordings
    ]


def write_multichannel_audio(path, channel_count, seconds=10):
    """Write silent audio with `channel_count` channels, and return its path."""
    return write_audio(path, np.zeros((seconds * SAMPLE_RATE, channel_count), np.float32))

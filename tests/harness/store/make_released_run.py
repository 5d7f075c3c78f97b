"""Create `released/N`, the stored run of the present format version, before it is released.

Run `python -m tests.harness.store.make_released_run` in the root of the checkout.
"""

import contextlib
import copy
import os
import shutil
import tempfile
from pathlib import Path

import msgspec
import numpy as np
import soundfile

import harness
from harness.store.journal import Journal, encode_record
from harness.store.records import Outcome, Provenance, Record
from harness.store.schema import FORMAT_VERSION
from harness_datasets import load_dataset
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from harness_engines.arrays import SAMPLE_RATE

RELEASED_DIRECTORY = Path(__file__).resolve().with_name("released")
CLIP_SECONDS = 25
BUILTIN_GRID = {
    "durations": "12,full",
    "method": "aspg,binary-key,binary-key-ilp-oracle",
    "sad": "reference,builtin",
    "parameters": {"k": 3, "theta": "0.5,0.7"},
}
_HOST = "host"
_FILES = {
    "mine.py": "def f(excerpt):\n    return [(0, float(open('end.txt').read()), 'a')]\n",
    "broken.toml": 'command = ["false", "{rttm}"]\ninputs = []\n',
    "clips/metadata.csv": "recording,domain\na,first\nb,second\n",
}


def write_clips(directory):
    """Write the corpus of the stored runs: the start of two recordings of the synthetic demo."""
    directory.mkdir()
    for name, recording in zip("ab", load_dataset("demo").recordings, strict=False):
        samples = np.concatenate(list(recording.audio.read_blocks(0, CLIP_SECONDS * SAMPLE_RATE)))
        soundfile.write(directory / f"{name}.wav", samples, SAMPLE_RATE)
        turns = [
            (start, min(end, CLIP_SECONDS), label)
            for start, end, label in recording.reference
            if start < CLIP_SECONDS
        ]
        (directory / f"{name}.rttm").write_text(format_rttm({name: Turns.of(turns)}))
    (directory / "dataset.toml").write_text('note = "synthetic"\n')
    return directory


def write_run(run):
    """Write a run that has every type of record, two versions of a method, and failures."""
    write_clips(Path("clips"))
    for name, text in _FILES.items():
        Path(name).write_text(text)
    options = {"out": run, "workers": 1, "progress": False}
    harness.sweep("clips", **BUILTIN_GRID, **options)
    harness.sweep("clips", durations="full", method="broken.toml", **options)
    for end in ("10", "20"):
        Path("end.txt").write_text(end)
        harness.sweep("clips", durations="full", method="mine:f", **options)
    harness.tune_parameters("clips", method="gmm-bic", search={"k": "2:4"}, trials=2, **options)
    for name in ("draft", "removed"):
        harness.import_system(run, "clips", name=name)
    harness.rename_method(run, "draft", "theirs")
    harness.remove_method(run, "removed")


def anonymize_record(record):
    """Replace the host name and the paths of the machine that created `record`."""
    if isinstance(record, Outcome) and record.host:
        return copy.replace(record, host=_HOST)
    if isinstance(record, Provenance):
        code = {name: copy.replace(item, directory="/code") for name, item in record.code.items()}
        return copy.replace(record, host=_HOST, command=f"python -m {__spec__.name}", code=code)
    return record


def main():
    output_directory = RELEASED_DIRECTORY / str(FORMAT_VERSION)
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        os.environ["HARNESS_CACHE"] = str(Path(directory, "cache"))
        write_run("run")
        lines = Journal(Path("run")).path.read_bytes().splitlines()
    records = [msgspec.json.decode(line.partition(b" ")[2], type=Record) for line in lines]
    shutil.rmtree(output_directory, ignore_errors=True)
    output_directory.mkdir()
    journal = Journal(output_directory)
    journal.path.write_bytes(b"".join(encode_record(anonymize_record(item)) for item in records))
    harness.open_results(output_directory).to_netcdf(journal.results_path, engine="netcdf4")


if __name__ == "__main__":
    main()

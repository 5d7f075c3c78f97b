"""Run the examples of every page and check their sample output.

docs/development.md describes the info strings that mark the code blocks.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
import soundfile

from harness_datasets import load_dataset
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.docs.pages import PAGE_PATHS, read_code_blocks

INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
KNOWN_OPTIONS = {"file", "output", "requires", "signature"}
TIMEOUT_SECONDS = 600
MEETING_SECONDS = 60
CLIP_SECONDS = 15


def is_runnable(block):
    return block.language in INTERPRETERS and "file" not in block.options


def has_examples(path):
    return any(map(is_runnable, read_code_blocks(path)))


def normalize_output(text, *, approximate):
    """Remove column alignment from `text` and, if `approximate`, the values of numbers."""
    text = re.sub(r"-{2,}", "--", text)
    if approximate:
        text = re.sub(r"[-+]?\d+(\.\d+)?", "0", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def matches_sample(stdout, sample, *, approximate):
    """Return whether `stdout` matches `sample`, in which a line `...` matches any lines."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else re.escape(line) + r"\n"
        for line in normalize_output(sample, approximate=approximate)
    )
    actual_lines = normalize_output(stdout, approximate=approximate)
    return re.fullmatch(pattern, "".join(f"{line}\n" for line in actual_lines)) is not None


def run_block(block, directory):
    """Run `block` in `directory` and return its standard output."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    process = subprocess.run(
        [*INTERPRETERS[block.language], block.content],
        cwd=directory,
        env=os.environ | {"PATH": search_path, "HARNESS_HOME": str(directory / ".home")},
        capture_output=True,
        text=True,
        timeout=TIMEOUT_SECONDS,
    )
    assert process.returncode == 0, f"{block.location} failed:\n{block.content}\n{process.stderr}"
    return process.stdout


def write_example_inputs(directory):
    """Write the files that examples use in place of a reader's own audio."""
    recording = load_dataset("demo").recordings[0]
    with soundfile.SoundFile(recording.audio.paths[0]) as audio_file:
        sample_rate = audio_file.samplerate
        samples = audio_file.read(MEETING_SECONDS * sample_rate)
    soundfile.write(directory / "meeting.wav", samples, sample_rate)

    reference = Turns.of(
        (start, min(end, MEETING_SECONDS), speaker)
        for start, end, speaker in recording.reference
        if start < MEETING_SECONDS
    )
    (directory / "reference.rttm").write_text(format_rttm({"meeting": reference}))

    (directory / "recordings").mkdir()
    clip_length = CLIP_SECONDS * sample_rate
    soundfile.write(directory / "recordings/first.wav", samples[:clip_length], sample_rate)
    soundfile.write(directory / "recordings/second.wav", samples[-clip_length:], sample_rate)


@pytest.fixture(scope="module")
def example_inputs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("example_inputs")
    write_example_inputs(directory)
    return directory


@pytest.mark.parametrize("path", list(filter(has_examples, PAGE_PATHS)), ids=lambda path: path.stem)
def test_examples_run_and_match_sample_output(path, example_inputs, tmp_path):
    shutil.copytree(example_inputs, tmp_path, dirs_exist_ok=True)
    missing_modules = []
    stdout = ""  # None after a skipped block
    for block in read_code_blocks(path):
        required_module = block.options.get("requires")
        if required_module and find_spec(required_module) is None:
            missing_modules.append(required_module)
            stdout = None
        elif "file" in block.options:
            (tmp_path / block.options["file"]).write_text(block.content, encoding="utf-8")
        elif is_runnable(block):
            stdout = run_block(block, tmp_path)
        elif "output" in block.options and stdout is not None:
            approximate = block.options["output"] == "approximate"
            assert matches_sample(stdout, block.content, approximate=approximate), (
                f"The sample output at {block.location} differs from the actual output:\n{stdout}"
            )
    if missing_modules:
        pytest.skip(f"the other examples passed, but some require {', '.join(missing_modules)}")


@pytest.mark.parametrize("path", PAGE_PATHS, ids=lambda path: path.stem)
def test_code_blocks_have_valid_info_strings(path):
    """A block with a mistyped info string would silently go untested."""
    for block in read_code_blocks(path):
        assert block.language in {*INTERPRETERS, "text", "toml", "yaml", "mermaid"}, block.location
        assert block.options.keys() <= KNOWN_OPTIONS, block.location
        assert "output" not in block.options or has_examples(path), block.location


@pytest.mark.parametrize(
    ("sample", "approximate", "expected"),
    [
        ("method DER\n--- ---\naspg 3.03", False, True),
        ("method DER\n...", False, True),
        ("method DER", False, False),
        ("...\naspg 13.5", False, False),
        ("...\naspg 13.5", True, True),
        ("...\nauto 3.03", True, False),
    ],
)
def test_matches_sample(sample, approximate, expected):
    stdout = "method   DER\n------  ----\naspg    3.03\n"
    assert matches_sample(stdout, sample, approximate=approximate) == expected

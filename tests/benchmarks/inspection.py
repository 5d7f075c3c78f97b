"""Benchmark `harness inspect` on up to an hour of composed audio, 15 speakers and 4 systems."""

import tempfile
from pathlib import Path

import numpy as np
import soundfile

import harness
from harness_datasets import load_dataset
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.benchmarks.measurement import (
    measure_command,
    measure_function,
    print_result,
    print_scaling,
)
from tests.browser import launch_chromium
from tests.support import HARNESS_COMMAND

SECONDS_PER_TURN = 3
SPEAKER_COUNT = 15
SYSTEM_COUNT = 4
REDRAW_SCRIPT = """async () => {
  const durations = [];
  for (const key of "+++---nnn0ssss".repeat(3)) {
    const start = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    await new Promise(requestAnimationFrame);
    durations.push(performance.now() - start);
  }
  return durations;
}"""


def write_run(directory, seconds):
    """Import systems with random errors on the demo audio, repeated, with random turns."""
    generator = np.random.default_rng(0)
    corpus = directory / "corpus"
    corpus.mkdir(parents=True)
    audio = load_dataset("demo").recordings[0].audio
    samples = np.concatenate(list(audio.read_blocks(0, 120 * 16000)))
    soundfile.write(corpus / "talk.wav", np.resize(samples, seconds * 16000), 16000)
    starts = np.sort(generator.uniform(1, seconds - 10, seconds // SECONDS_PER_TURN))
    spans = np.column_stack([starts, starts + generator.uniform(0.5, 6, len(starts))])
    speakers = generator.integers(SPEAKER_COUNT, size=len(starts))

    def write_turns(path, spans, labels):
        path.write_text(format_rttm({"talk": Turns.from_labels(spans, labels)}))
        return path

    write_turns(corpus / "talk.rttm", spans, [f"person{index}" for index in speakers])
    for system in range(SYSTEM_COUNT):
        is_confused = generator.random(len(starts)) < 0.05 * (system + 1)
        clusters = np.where(is_confused, generator.integers(17, size=len(starts)), speakers)
        shifted_spans = spans + generator.uniform(-0.5, 0.5, (len(spans), 1))
        path = write_turns(directory / "hyp.rttm", shifted_spans, [f"c{i}" for i in clusters])
        harness.import_system(directory / "run", path, name=f"system{system}", dataset=corpus)
    return directory / "run", corpus


def measure_inspection(directory, seconds, path):
    """Write the page to `path`, and return the usage of the command and of the Python call."""
    run, corpus = write_run(directory, seconds)
    options = ["--recording", "talk", "--audio", corpus, "--out", path]
    return (
        measure_command(*HARNESS_COMMAND, "inspect", run, *options),
        measure_function("inspect_recording", run, path, recording="talk", audio=corpus),
    )


def main():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "page.html")
        short_command, short_call = measure_inspection(Path(directory, "short"), 360, path)
        command, call = measure_inspection(Path(directory, "long"), 3600, path)
        print_result(
            "page for one hour: time and file size",
            f"{command.wall_seconds:.1f} s, {path.stat().st_size / 1e6:.1f} MB",
            "under 20 s and 20 MB",
        )
        print_scaling("harness inspect, one hour", short_command, command)
        print_scaling("harness.inspect_recording, one hour", short_call, call)
        with launch_chromium() as browser:
            page = browser.new_page(viewport={"width": 1400, "height": 900})
            page.goto(path.as_uri())
            milliseconds = np.median(page.evaluate(REDRAW_SCRIPT))
        print_result("median time from key to frame", f"{milliseconds:.0f} ms", "under 100 ms")


if __name__ == "__main__":
    main()

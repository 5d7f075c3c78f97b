"""End-to-end tests of corpora and audio formats through the command line."""

import json
from collections import defaultdict

import numpy as np
import pytest
import soxr

from harness_datasets import load_dataset
from harness_datasets.formats import format_rttm, read_turns
from harness_datasets.turns import Turns
from tests.datasets.corpora.rt_corpus import write_rt_corpus
from tests.datasets.corpus import (
    SAMPLE_RATE,
    make_turns,
    read_samples,
    write_audio,
    write_meetings,
    write_recording,
    write_text,
)
from tests.datasets.layouts.manifests import write_all_layouts
from tests.support import run_cli, run_cli_expecting_error


@pytest.fixture(autouse=True)
def isolated_working_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)


def read_table_rows(run_directory):
    return json.loads(run_cli("table", run_directory, "--format", "json").stdout)


def run_sweep(*datasets, method="aspg", durations="full", check=True):
    """Run a sweep into `run/`. Return the completed process and the rows of its table."""
    arguments = ["--method", method, "--durations", durations, "--out", "run", "--workers", 1]
    for dataset in datasets:
        arguments += ["--dataset", dataset]
    process = run_cli("sweep", *arguments, check=check)
    return process, read_table_rows("run")


def test_rt06dev_is_rejected_until_registered_and_then_needs_no_other_flag(tmp_path):
    message = run_cli_expecting_error("sweep", "--dataset", "rt06dev")
    for text in "licensed", "harness datasets add rt06dev PATH", "HARNESS_DATA", "ami-dev", "demo":
        assert text in message
    rt_directory = write_rt_corpus(tmp_path / "LDC", start=150, end=255)
    assert "2 recordings" in run_cli("datasets", "add", "rt06dev", rt_directory).stdout
    assert str(rt_directory) in run_cli("datasets", "list").stdout

    assert "rt06dev" in run_cli("sweep", "--dataset", "rt06dev").stdout
    [run_directory] = (tmp_path / "runs").iterdir()
    rows = read_table_rows(run_directory)
    error_rates = {(row["method"], row["duration"]): row["der"] for row in rows}
    assert error_rates["single-speaker", 100] > 0.5
    assert error_rates["baseline", 100] < 0.05

    _, [row] = run_sweep("rt06dev:mdm", method="baseline")
    assert row["condition"] == "mdm"
    assert row["der"] < 0.05


def test_all_layouts_produce_identical_tables(tmp_path):
    specs = write_all_layouts(tmp_path)
    _, rows = run_sweep(*specs, method="aspg,single-speaker", durations="10,full")
    rows_by_dataset = defaultdict(list)
    for row in rows:
        dataset = row.pop("dataset")
        del row["condition"], row["speed"]
        rows_by_dataset[dataset].append(row)
    first_table, *other_tables = rows_by_dataset.values()
    assert len(first_table) == 4
    assert other_tables == [first_table] * 4


def test_der_is_similar_across_audio_formats(tmp_path):
    recording = load_dataset("demo").recordings[0]
    waveform = read_samples(recording.audio, 0, 100 * SAMPLE_RATE)
    reference = Turns.of(turn for turn in recording.reference if turn[1] < 100)
    stereo_waveform = np.outer(soxr.resample(waveform, SAMPLE_RATE, 44_100), [1, 0.8])
    variants = {
        "pcm16/talk.wav": (waveform, SAMPLE_RATE, "PCM_16"),
        "stereo/my talk.MP3": (stereo_waveform, 44_100, None),
        "float/talk.v1.2.WAV": (soxr.resample(waveform, SAMPLE_RATE, 48_000), 48_000, "FLOAT"),
        "pcm24/réunion.flac": (waveform, SAMPLE_RATE, "PCM_24"),
        "quiet/talk.wav": (waveform * 10 ** (-30 / 20), SAMPLE_RATE, "PCM_16"),
    }
    for name, (samples, sample_rate, subtype) in variants.items():
        path = write_audio(tmp_path / name, samples, sample_rate, subtype=subtype)
        write_text(path.with_suffix(".rttm"), format_rttm({path.stem: reference}))
    _, rows = run_sweep(*(name.partition("/")[0] for name in variants))
    error_rates = [row["der"] for row in rows]
    assert len(error_rates) == 5
    assert max(error_rates) - min(error_rates) < 0.03, error_rates

    run_cli("export", "run", "--method", "aspg", "--out", "exported")
    exported_ids = set()
    for path in tmp_path.glob("exported/**/*.rttm"):
        exported_ids.update(read_turns(path))
    assert exported_ids == {"talk", "my_talk", "talk_v1_2", "réunion"}


def test_invalid_audio_files_are_reported_and_others_complete(tmp_path):
    directory = write_meetings(tmp_path / "meetings")
    invalid_files = {
        "empty.wav": b"",
        "text.mp3": b"not audio",
        "truncated.wav": (directory / "first.wav").read_bytes()[:99_999],
    }
    for name, content in invalid_files.items():
        write_recording(directory / name).write_bytes(content)
    process, [row] = run_sweep(directory, method="single-speaker", check=False)
    assert all(name in process.stderr for name in invalid_files)
    assert (row["segments"], row["failed"]) == (3, 3)


def test_check_reports_all_problems_together(tmp_path):
    directory = write_meetings(tmp_path / "meetings")
    assert "No problems" in run_cli("datasets", "check", directory).stdout
    write_audio(directory / "no_reference.wav", np.zeros(100))
    write_text(directory / "no_audio.rttm", format_rttm({"no_audio": make_turns()}))
    write_text(directory / "third.rttm", format_rttm({"third": make_turns(end=50)}))
    write_audio(directory / "copy" / "first.wav", np.zeros(100))
    write_recording(directory / "text.wav").write_text("not audio")
    flac_path = directory / "second.flac"
    flac_content = flac_path.read_bytes()
    flac_path.write_bytes(flac_content[:100_000] + bytes(50_000) + flac_content[150_000:])
    process = run_cli("datasets", "check", directory, check=False)
    assert process.returncode == 1
    for text in (
        "6 problems",
        "duplicate id first",
        "without a reference is skipped: no_reference.wav",
        "without audio are skipped: no_audio",
        "third.sph ends at 32 s",
        "text.wav is not audio",
        "second.flac is truncated or damaged",
    ):
        assert text in process.stdout
    process = run_cli("datasets", "check", directory, "--quick", "--format", "json", check=False)
    report = json.loads(process.stdout)
    assert (len(report["recordings"]), len(report["problems"])) == (4, 5)

"""Tests of `harness diarize` and `harness.diarize`."""

import json
import shutil

import numpy as np
import pytest
import soundfile

import harness
from harness_datasets.formats import format_rttm, read_turns
from tests.support import run_cli, run_cli_expecting_error


def test_diarize_matches_sweep(clips, tmp_path):
    harness.sweep(clips, durations="full", method="aspg", out=tmp_path / "run")
    harness.export(tmp_path / "run", tmp_path / "export")
    output_path = tmp_path / "new directory" / "hyp.rttm"
    options = ["--method", "aspg", "--speech", clips, "--out", output_path, "--workers", 2]
    run_cli("diarize", clips, *options)
    expected, actual = read_turns(tmp_path / "export/hyp.rttm"), read_turns(output_path)
    assert actual.keys() == expected.keys()
    for recording_id, turns in actual.items():
        np.testing.assert_array_equal(turns.spans, expected[recording_id].spans)


def test_unusual_file_name_and_silent_file(clips, tmp_path):
    shutil.copy(clips / "a.wav", tmp_path / "réunion 1.final.WAV")
    soundfile.write(tmp_path / "silent.flac", np.zeros(80_000), 16_000)
    run_cli("diarize", tmp_path, "--out", tmp_path / "out")
    assert list(read_turns(tmp_path / "out")) == ["réunion_1.final"]
    assert (tmp_path / "out/silent.rttm").read_text() == ""


def test_json_and_timeline_outputs(clips, tmp_path):
    options = ["--out", tmp_path / "a.json", "--timeline", tmp_path / "a.svg"]
    run_cli("diarize", clips / "a.wav", "--speakers", 2, *options)
    turns = json.loads((tmp_path / "a.json").read_text())["a"]
    assert list(dict.fromkeys(turn["speaker"] for turn in turns)) == ["speaker1", "speaker2"]
    assert "<svg" in (tmp_path / "a.svg").read_text()


def test_invalid_file_is_reported_and_other_files_complete(clips, tmp_path):
    (tmp_path / "empty.wav").touch()
    process = run_cli("diarize", tmp_path / "empty.wav", clips / "a.wav", check=False)
    assert process.returncode == 1
    assert "empty.wav" in process.stderr
    assert process.stdout == format_rttm(harness.diarize(clips / "a.wav"))


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"method": "binary-key-oracle"}, "method='binary-key-oracle' .* needs a reference"),
        ({"speakers": "reference"}, "speakers='reference' .* needs a reference"),
        ({"method": "aspg,ccr"}, "one method .* method='aspg,ccr'"),
        ({"speakers": 0}, "speakers must be"),
        ({"sad": "reference"}, "sad='reference' .*--speech"),
    ],
)
def test_invalid_options_are_rejected(clips, options, expected_message):
    with pytest.raises(harness.HarnessError, match=expected_message):
        harness.diarize(clips / "a.wav", **options)


@pytest.mark.parametrize(
    ("speech_path", "output_path"),
    [("a.rttm", "a.rttm"), (".", "."), ("a.rttm", "."), (".", "a.rttm")],
)
def test_output_does_not_overwrite_speech_input(clips_copy, speech_path, output_path):
    options = ["--speech", speech_path, "--out", output_path]
    assert "would replace" in run_cli_expecting_error("diarize", "a.wav", *options, cwd=clips_copy)


def test_output_overwrites_previous_output_but_not_reference(clips_copy):
    for output_path in ["hyp.rttm", "hyp.json", "hyp.v2/"] * 2:
        options = ["--method", "single-speaker", "--out", output_path]
        run_cli("diarize", "a.wav", *options, cwd=clips_copy)
    assert (clips_copy / "hyp.v2/a.rttm").read_text() == (clips_copy / "hyp.rttm").read_text()
    stderr = run_cli_expecting_error("diarize", "a.wav", "--out", "a.rttm", cwd=clips_copy)
    assert "would replace" in stderr


@pytest.mark.parametrize(
    ("fault_statement", "output_path"),
    [
        ("os.abort()", "out.rttm"),
        ("os.kill(os.getppid(), signal.SIGTERM); time.sleep(60)", "out.rttm"),
        ("os.kill(os.getppid(), signal.SIGKILL)", "out"),
    ],
)
def test_crash_or_signal_preserves_completed_files(clips, tmp_path, fault_statement, output_path):
    soundfile.write(tmp_path / "short.wav", np.zeros(16_000), 16_000)
    (tmp_path / "user_method.py").write_text(
        "import os, signal, time\n"
        "def run(excerpt):\n"
        f"    if excerpt.end < 2: time.sleep(0.5); {fault_statement}\n"
        "    return [(0, 1, 'a')]\n"
    )
    options = ["--method", "user_method:run", "--workers", 1, "--out", output_path]
    run_cli_expecting_error("diarize", clips / "a.wav", "short.wav", *options, cwd=tmp_path)
    assert list(read_turns(tmp_path / output_path)) == ["a"]


def test_duplicate_stems_are_rejected(clips, clips_copy):
    with pytest.raises(harness.HarnessError, match="both be named 'a'"):
        harness.diarize([clips / "a.wav", clips_copy / "a.wav"])

"""What a sweep stores about a method besides its turns: its time, and its output on failure."""

import sys

import pytest

import harness
from tests.harness.project import open_project

WAIT_SECONDS = 0.3
ENVIRONMENT_SECRET = "made-up-secret-value"

GRID = f"""
durations = ["full"]
method = ["waiting:diarize_excerpt", "failing"]

[methods.failing]
command = ["{sys.executable}", "failing.py", "--token=hf_madeUp123", "{{rttm}}"]
"""
WAITING_METHOD = f"""
import time

def diarize_excerpt(excerpt):
    time.sleep({WAIT_SECONDS})
    return [(0, 1, "a")]
"""
FAILING_PROGRAM = """
import os, sys
print("private transcript", os.environ["SERVICE_TOKEN"], sys.argv[1])
sys.exit(3)
"""


@pytest.fixture(scope="module")
def run_directory(clips, tmp_path_factory):
    with (
        open_project(tmp_path_factory.mktemp("project")) as project,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("SERVICE_TOKEN", ENVIRONMENT_SECRET)
        project.write("waiting.py", WAITING_METHOD)
        project.write("failing.py", FAILING_PROGRAM)
        harness.sweep(clips, config=project.write("grid.toml", GRID), out="run", workers=1)
    return project.directory / "run"


def test_speed_counts_waiting(run_directory):
    results = harness.open_results(run_directory)
    where = {"method": "waiting:diarize_excerpt"}
    (record,) = harness.table(results, metric="speed", where=where).records()
    assert 0 < record["speed"] <= float(results["seconds"].max()) / WAIT_SECONDS


def test_secrets_are_not_stored(run_directory):
    assert "private transcript *** --token=***" in str(harness.status(run_directory))
    for path in run_directory.iterdir():
        assert ENVIRONMENT_SECRET.encode() not in path.read_bytes()
        assert b"madeUp123" not in path.read_bytes()


@pytest.mark.parametrize("program_output", [False, True])
def test_report_has_program_output_only_on_request(run_directory, program_output):
    page = harness.report(run_directory, worst=0, program_output=program_output)
    (section,) = [section for section in page.sections if section.title == "Failures"]
    assert "exited with status 3" in section.preformatted_text
    assert ("private transcript" in section.preformatted_text) == program_output


def test_secret_in_parameter_is_rejected(project, clips, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", ENVIRONMENT_SECRET)
    definition = f"""
    command = ["true", "{{login}}", "{{rttm}}"]
    parameters = {{ login = "{ENVIRONMENT_SECRET}" }}
    """
    with pytest.raises(harness.HarnessError, match="parameter login contains") as raised:
        harness.sweep(
            clips, durations="full", method=str(project.write("p.toml", definition)), out="run"
        )
    assert ENVIRONMENT_SECRET not in str(raised.value)
    assert not (project.directory / "run").exists()

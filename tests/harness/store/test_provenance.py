"""Tests that each result keeps the provenance of the process that computed it."""

import json
import platform
import subprocess
import sys
from datetime import UTC, datetime

import harness
from harness.experiment.planning import provenance
from harness.registry.resolver import resolve_system
from harness.scoring.protocol import Protocol
from tests.support import require_program, run_cli


def test_results_keep_the_libraries_that_computed_them(clips, tmp_path, monkeypatch):
    def run_sweep(numba_version, **options):
        monkeypatch.setattr(provenance, "get_library_versions", lambda: {"numba": numba_version})
        results = harness.sweep(clips, method="single-speaker", out=tmp_path, workers=1, **options)
        return json.loads(results.attrs["versions"])["numba"]

    monkeypatch.setattr(sys, "argv", ["/bin/harness", "sweep", "--token", "abcdef123456", "a b"])
    start_time = datetime.now(UTC).replace(microsecond=0)
    assert run_sweep("1.0", durations="full") == "1.0"
    assert run_sweep("2.0", durations="full") == "1.0"
    # The new protocol also makes this sweep rescore the first one's results.
    assert run_sweep("3.0", durations="20,full", protocol=Protocol(0.1, True)) == "1.0, 3.0"

    first, second = harness.status(tmp_path, method="single-speaker").provenance
    assert (first.results, first.libraries) == (2, {"numba": "1.0"})
    assert (second.results, second.libraries) == (4, {"numba": "3.0"})
    assert first.host == platform.node()
    assert start_time <= datetime.fromisoformat(first.date) <= datetime.now(UTC)
    assert first.command.startswith("harness sweep --token ")
    assert first.command.endswith(" 'a b'")
    assert b"abcdef123456" not in (tmp_path / "journal").read_bytes()

    output = run_cli("status", tmp_path, "--method", "single-speaker").stdout
    harness.report(tmp_path, tmp_path / "report.html", worst=0)
    for text in (output, (tmp_path / "report.html").read_text()):
        assert all(item in text for item in ("numba 1.0", "numba 3.0", first.date, first.code))
        assert "numba 2.0" not in text


def test_git_state_is_recorded(project):
    def run_git(*arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        command = [require_program("git"), *identity, *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()

    def get_git_state(target="mine:f"):
        code = provenance.build_provenance([resolve_system(target)]).code[target]
        return code.commit, code.modified

    source = "def f(excerpt): return []\n"
    project.write("mine.py", source)
    assert get_git_state() == ("", False)
    project.write(".gitignore", "installed/\n")
    run_git("init")
    run_git("add", ".")
    run_git("commit", "-m", "Add a method")
    commit = run_git("rev-parse", "HEAD")
    project.write("notes.txt", "")
    assert get_git_state() == (commit, False)

    project.write("installed/other.py", source)
    assert get_git_state("installed.other:f") == ("", False)
    helper_path = project.write("helper.py", "")
    assert get_git_state() == (commit, True)
    helper_path.unlink()
    project.write("mine.py", source + "# edited\n")
    assert get_git_state() == (commit, True)


def test_isolated_function_is_recorded_by_its_import_path(project):
    path = project.write("mine.toml", 'function = "mine:diarize_file"\nrequirements = []\n')
    code = provenance.build_provenance([resolve_system(path)]).code["mine"]
    assert code.target == "mine:diarize_file"

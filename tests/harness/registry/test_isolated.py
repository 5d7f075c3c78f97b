"""Functions in isolated environments. The requirements are local wheels, so no index is used."""

import sys
import zipfile

import numpy as np
import pytest
import soundfile

import harness
from harness.common.errors import HarnessError
from harness.experiment.planning.grid_builder import make_grid
from harness.store.schema import DONE

MODULE_SOURCE = """
import os, pathlib, sys, time, wave
import helper, toy_library

with open("imports.log", "a") as log:
    print(sys.prefix, file=log)


def diarize_file(audio_path, speech_regions, mode):
    print("running in mode", mode)
    with wave.open(audio_path) as audio:
        assert speech_regions[-1][1] <= audio.getnframes() / audio.getframerate()
    if mode == "crash":
        os._exit(7)
    if mode == "hang":
        time.sleep(600)
    if mode == "import":
        import numpy
    if mode == "invalid":
        return 5
    start_time = time.process_time()
    while mode == "compute" and time.process_time() - start_time < 0.2:
        pass
    count = toy_library.SPEAKER_COUNT * helper.FACTOR
    return [(start, end, i % count) for i, (start, end) in enumerate(speech_regions)]
"""


def write_wheel(directory, version, speaker_count):
    directory.mkdir(exist_ok=True)
    files = {
        "METADATA": f"Metadata-Version: 2.1\nName: toy-library\nVersion: {version}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(directory / f"toy_library-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("toy_library.py", f"SPEAKER_COUNT = {speaker_count}\n")
        for name, text in files.items():
            wheel.writestr(f"toy_library-{version}.dist-info/{name}", text)


def write_definition(requirement="toy-library", extra_lines=""):
    with open("mine.toml", "w") as file:  # noqa: PTH123
        file.write(
            f'function = "mine:diarize_file"\nrequirements = ["{requirement}"]\n'
            f'parameters.mode = "plain"\n{extra_lines}'
        )


def run_sweep(**options):
    return harness.sweep(
        "corpus", durations="full", method="mine.toml", workers=1, progress=False, **options
    )


def plan_dry_run(method="mine.toml"):
    return harness.Sweep(make_grid("corpus", durations="full", method=method)).dry_run()


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Two recordings with two speakers each, and a method whose library assumes one speaker."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    (tmp_path / "corpus").mkdir()
    for seed, name in enumerate("ab"):
        samples = np.random.default_rng(seed).uniform(-0.1, 0.1, 8 * 16000)
        soundfile.write(tmp_path / f"corpus/{name}.wav", samples, 16000)
        lines = [f"SPEAKER {name} 1 {4 * i} 3 <NA> <NA> s{i} <NA> <NA>\n" for i in range(2)]
        (tmp_path / f"corpus/{name}.rttm").write_text("".join(lines))
    write_wheel(tmp_path / "wheels", "1.0", speaker_count=1)
    (tmp_path / "uv.toml").write_text(
        'no-index = true\nfind-links = ["wheels"]\ncache-dir = "cache/uv"\n'
    )
    (tmp_path / "mine.py").write_text(MODULE_SOURCE)
    (tmp_path / "helper.py").write_text("FACTOR = 1\n")
    write_definition()
    return tmp_path


def test_one_process_serves_all_tasks_and_edits_are_detected(project):
    assert "mine: its environment (Python 3." in str(plan_dry_run())
    assert not list(project.glob("cache/environments/*/"))

    results = run_sweep(parameters={"mode": ["plain", "compute"]})
    assert (results["confusion"] > 0).all()
    assert (results["cpu"].values[:, results["mode"].values == "compute"] >= 0.2).all()
    (prefix,) = (project / "imports.log").read_text().splitlines()
    assert prefix != sys.prefix
    dry_run = plan_dry_run()
    assert (dry_run.tasks, dry_run.missing_software) == (0, ())

    (project / "helper.py").write_text("FACTOR = 2\n")
    assert "helper.py changed" in str(plan_dry_run())
    assert (run_sweep()["confusion"] == 0).all()


def test_resolved_versions_are_part_of_the_key(project):
    assert (run_sweep()["confusion"] > 0).all()
    write_wheel(project / "wheels", "2.0", speaker_count=2)
    assert plan_dry_run().tasks == 0  # the stored resolution is kept
    write_definition("toy-library==1.0")
    assert plan_dry_run().tasks == 0

    write_definition()
    for resolution_path in project.glob("cache/environments/*.txt"):
        resolution_path.unlink()
    assert (run_sweep()["confusion"] == 0).all()


def test_rebuilt_local_wheel_is_installed_again(project):
    write_definition("wheels/toy_library-1.0-py3-none-any.whl")
    assert (
        len(harness.diarize("corpus/a.wav", method="mine.toml", speech="corpus")["a"].labels) == 1
    )
    write_wheel(project / "wheels", "1.0", speaker_count=2)
    assert (
        len(harness.diarize("corpus/a.wav", method="mine.toml", speech="corpus")["a"].labels) == 2
    )


def test_diarize_runs_the_current_code(project):
    for factor in 1, 2:
        (project / "helper.py").write_text(f"FACTOR = {factor}\n")
        turns = harness.diarize("corpus/a.wav", method="mine.toml", speech="corpus")["a"]
        assert len(turns.labels) == factor


def test_failures_are_recorded_and_do_not_affect_other_tasks(project):
    (project / "corpus/b.wav").unlink()
    (project / "corpus/b.rttm").unlink()
    modes = ["crash", "hang", "import", "invalid", "plain"]
    results = run_sweep(parameters={"mode": modes}, time_limit=3)
    assert results["mode"].values[results["status"].values[0] == DONE].tolist() == ["plain"]
    status = str(harness.status("runs/corpus"))
    for cause in [
        "exited with status 7",
        "running in mode crash",
        "stopped at the time limit of 3 s",
        "No module named 'numpy'",
        "returned 5, not (start, end, speaker) triples",
    ]:
        assert cause in status
    assert "\\x00" not in status  # a gap in the output file, as `status` escapes it


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('function = "mine:run"', "needs `requirements`"),
        ('method = "auto"\nrequirements = []', "apply only to a `function`"),
        ('function = "mine.py:run"\nrequirements = []', "must be `module:function`"),
        ('function = "mine:run"\npython = "2.7"', 'python must be a version from "3.8"'),
        ('function = "mine:run"\nrequirements = ["-r a.txt"]', "one package or path"),
        ('function = "mine:run"\nrequirements = ["./absent"]', "absent does not exist"),
        ('function = "mine:run"\nrequirements = ["toy-library>5"]', "cannot resolve.*toy-library"),
    ],
)
def test_invalid_definition_is_rejected(project, text, message):
    (project / "mine.toml").write_text(text)
    with pytest.raises(HarnessError, match=message):
        plan_dry_run()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ('"absent-program"', "mine: its program absent-program is missing"),
        ('"./helper.py"', "mine: its program ./helper.py is missing or not executable"),
        ('"{python}", "absent.py"', "mine: its script absent.py is not in"),
    ],
)
def test_dry_run_reports_missing_program(project, arguments, message):
    (project / "mine.toml").write_text(f'command = [{arguments}, "{{speech}}", "{{rttm}}"]')
    assert message in str(plan_dry_run())


def test_system_that_detects_speech_is_labelled_and_gets_no_reference_speech(project):
    write_definition(extra_lines="detects_speech = true")
    (project / "program.toml").write_text('command = ["touch", "{rttm}"]')
    results = harness.sweep(
        "corpus",
        durations="full",
        method="mine.toml,program.toml,single-speaker",
        sad=["reference", project / "corpus"],
        workers=1,
        progress=False,
    )
    assert results["sad"].values.tolist() == ["own", "own", "reference", str(project / "corpus")]
    assert (results["status"] == DONE).all()
    assert (results["false_alarm"].isel(config=0) > 0).all()
    assert "Not comparable" in str(harness.compare("runs/corpus", baseline="mine"))


def test_function_may_return_an_annotation_and_use_temporary_files(project):
    (project / "mine.py").write_text(
        """
import tempfile, types

def diarize_file(audio_path, speech_regions, mode):
    with tempfile.TemporaryDirectory() as directory:
        open(directory + "/scratch", "w").close()
        open(directory + "/scratch").close()
    open(audio_path, "rb").close()
    tracks = [(types.SimpleNamespace(start=a, end=b), "_", a) for a, b in speech_regions]
    return types.SimpleNamespace(itertracks=lambda yield_label: iter(tracks))
"""
    )
    assert (run_sweep()["confusion"] == 0).all()
    assert plan_dry_run().tasks == 0

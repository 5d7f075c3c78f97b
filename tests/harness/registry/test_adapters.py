import os
import subprocess
import sys
import zipfile
from dataclasses import dataclass, make_dataclass

import numpy as np
import psutil
import pytest
import soundfile

import harness
from harness.registry.resolver import resolve_system
from harness.store.run import Run
from harness.store.schema import DONE, FAILED
from tests.support import run_cli, run_cli_expecting_error

PROGRAM = """
import os, subprocess, sys, time
audio, speech, rttm, mode = sys.argv[1:]
print("mode", mode, flush=True)
if mode == "crash":
    sys.exit(3)
if mode == "hang":
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"])
    open("child", "w").write(str(child.pid))
    time.sleep(100)
if mode != "silent":
    open(rttm, "w").write("SPEAKER x 1 oops" if mode == "garbage" else open(speech).read())
"""


def write_program_grid(directory, modes):
    (directory / "system.py").write_text(PROGRAM)
    (directory / "grid.toml").write_text(
        f"""
        [methods.mine]
        command = ["{{python}}", "system.py", "{{audio}}", "{{speech}}", "{{rttm}}", "{{mode}}"]
        parameters.mode = {modes!r}
        """
    )
    return directory / "grid.toml"


def read_failure_messages(run_directory):
    run = Run(run_directory)
    values = [next(iter(config.parameters.values())) for config in run.index.configs]
    return {values[failure.config]: failure.message for failure in run.failures()}


def test_function_times_are_relative_to_the_segment(tmp_path):
    samples = np.zeros(40 * 16_000)
    samples[25 * 16_000 : 28 * 16_000] = np.random.default_rng(0).normal(0, 0.1, 3 * 16_000)
    soundfile.write(tmp_path / "r.wav", samples, 16_000)
    (tmp_path / "r.rttm").write_text("SPEAKER r 1 25 3 <NA> <NA> a <NA> <NA>\n")
    results = harness.sweep(
        tmp_path,
        durations=20,
        method="tests.harness.example_methods:detect_loud_seconds",
        out=tmp_path / ".run",
    )
    assert Run(tmp_path / ".run").hypothesis(1, 0).get_speech_spans().tolist() == [[25, 28]]
    assert (results["miss"] + results["false_alarm"]).sum() == 0


def test_sweep_accepts_a_local_function(clips, tmp_path):
    @dataclass
    class Length:
        length: float = 1.0

    def label_first_seconds(excerpt, parameters: Length):
        return [(0, parameters.length, "a")]

    results = harness.sweep(
        clips,
        durations="full",
        method=label_first_seconds,
        parameters={"length": "2:3"},
        out=tmp_path,
    )
    assert results["hypothesis_time"].sel(protocol="full").values.tolist() == [[2, 3], [2, 3]]


def test_function_failures_are_recorded_with_output(clips, tmp_path):
    faults = {"fault": "none,raises,nothing,milliseconds,nan,crashes"}
    method = "tests.harness.example_methods:simulate_fault"
    results = harness.sweep(clips, durations="full", method=method, parameters=faults, out=tmp_path)
    assert results["status"].values.tolist() == [[DONE, *[FAILED] * 5]] * 2
    messages = read_failure_messages(tmp_path)
    assert "exit status 3" in messages["crashes"]
    assert "RuntimeError: simulated failure" in messages["raises"]
    assert "returned None" in messages["nothing"]
    assert "does not fit audio of 45 s" in messages["milliseconds"]
    assert all("| loading the model" in message for message in messages.values())


def test_program_arguments_are_not_shell_expanded(clips, tmp_path):
    grid = write_program_grid(tmp_path, ["a b; touch injected $(touch injected) {audio}"])
    results = harness.sweep(
        clips, durations=20, method="mine,single-speaker", config=grid, out=tmp_path / "run"
    )
    np.testing.assert_allclose(
        results["confusion"][..., 0], results["confusion"][..., 1], atol=1e-4
    )
    assert not (tmp_path / "injected").exists()


def test_program_failures_are_recorded_with_output(clips, tmp_path):
    grid = write_program_grid(tmp_path, ["crash", "hang", "silent", "garbage"])
    harness.sweep(clips, durations="full", config=grid, time_limit=2, out=tmp_path / "run")
    messages = read_failure_messages(tmp_path / "run")
    assert "status 3" in messages["crash"]
    assert "time limit of 2 s" in messages["hang"]
    assert "no RTTM" in messages["silent"]
    assert "segment.rttm, line 1" in messages["garbage"]
    assert all(message.endswith(f"| mode {mode}") for mode, message in messages.items())
    child = int((tmp_path / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie"


def test_parameter_file_invalidates_only_its_configuration(clips, tmp_path):
    grid = write_program_grid(tmp_path, ["a.cfg", "b.cfg", "run.log"])
    for name in ("a.cfg", "b.cfg", "run.log"):
        (tmp_path / name).write_text("first")
    harness.sweep(clips, durations="full", config=grid, out=tmp_path / "run")
    for name in ("a.cfg", "run.log"):
        (tmp_path / name).write_text("second")
    sweep = harness.Sweep(harness.make_grid(clips, durations="full", config=grid), tmp_path / "run")
    assert (sweep.dry_run().done, sweep.dry_run().tasks) == (4, 2)
    sweep.run()
    results = harness.open_results(tmp_path / "run")
    assert (results["status"] == DONE).all()
    assert results["mode"][results["superseded"].astype(bool)].values.tolist() == ["a.cfg"]


def test_shadowed_module_is_rejected(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "twin.py").write_text("def run(excerpt): return []")
        (tmp_path / name / f"{name}.toml").write_text('method = "twin:run"')
    command = ["sweep", "--dataset", "demo", "--method", "a/a.toml,b/b.toml", "--dry-run"]
    assert "b/twin.py is shadowed by" in run_cli_expecting_error(*command, cwd=tmp_path)


@pytest.mark.parametrize(
    "signature",
    [
        "(excerpt: 'NotImported', settings: 'Settings')",
        "(excerpt: NotImported, settings: Settings) -> list[not_imported.Turn]",
    ],
)
def test_annotations_may_use_type_checking_imports(signature):
    notebook = {"__name__": "__main__", "Settings": make_dataclass("Settings", [("n", int, 2)])}
    exec(f"def system{signature}: return []", notebook)
    system = resolve_system(notebook["system"])
    assert list(system.parameters) == ["n"]
    assert system.version


def test_unresolvable_parameter_class_is_rejected():
    notebook = {"__name__": "__main__"}
    exec("def system(excerpt, settings: NotImported): return []", notebook)
    with pytest.raises(harness.HarnessError, match=r"annotation of settings.*NotImported"):
        harness.make_grid(method=notebook["system"])


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ('command = ["x", "{audoi}", "{rttm}"]', "did you mean 'audio'"),
        ('command = ["x", "{min-dur}", "{rttm}"]', "unknown placeholder 'min-dur'"),
        ('command = ["x", "{audio}"]', "never uses {rttm}"),
        ('command = ["x", "{rttm}"]\nparameters.beam = 1', "never uses {beam}"),
        ('command = "x {audio} {rttm}"', "Expected `array`"),
        ('method = "aspg"\nparameters.slop = 1', "did you mean 'slope'"),
        ('method = "no_such_module:f"', "cannot import no_such_module:f"),
        (
            'command = ["x", "{rttm}", "{start}"]\nparameters.start = 1',
            "^method mine: results already use the name",
        ),
        ('name = "aspg"\nmethod = "aspg"', "built-in method has this name"),
        ("", "either `method` or `command`"),
    ],
)
def test_invalid_method_file_is_rejected(tmp_path, definition, cause):
    (tmp_path / "mine.toml").write_text(definition)
    with pytest.raises(harness.HarnessError, match=cause):
        harness.make_grid(method=tmp_path / "mine.toml")


def test_entry_point_registers_a_method(clips, tmp_path):
    wheel, info = tmp_path / "tiny-1.0-py3-none-any.whl", "tiny-1.0.dist-info"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("tiny.py", "def one(excerpt): return [(*s, 0) for s in excerpt.speech]")
        archive.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1.0\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/entry_points.txt", "[harness.methods]\ntiny = tiny:one\n")
        archive.writestr(f"{info}/RECORD", "")
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index"]
    subprocess.run([*pip, "--target", tmp_path / "site", wheel], check=True)
    options = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "cwd": tmp_path}
    assert "tiny: " in run_cli("methods", **options).stdout
    sweep = ["sweep", "--dataset", clips, "--durations", "full", "--method", "tiny,single-speaker"]
    run_cli(*sweep, **options)
    confusion = harness.open_results(tmp_path / "runs/clips")["confusion"]
    np.testing.assert_array_equal(confusion[..., 0], confusion[..., 1])


def test_repr_of_methods_has_only_their_names():
    assert all(repr(system) == f"<System {name}>" for name, system in harness.methods().items())

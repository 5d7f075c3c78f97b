"""A sweep never reuses or stores a result of other code or files than those that it names."""

import base64
import hashlib
import importlib
import shutil
import socket

import pytest

import harness
from harness.common.errors import HarnessError, HarnessWarning
from harness.store.schema import DONE, FAILED
from harness_engines.mfcc import Mfcc
from tests.harness.execution.clusters.test_existing import open_user_client, start_external_worker

# Every method outputs one turn from 0 to N seconds, so its results show which N it used.
MODULE = """
import decorators, helper
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method, NoParameters
import numpy as np

def make_turns(seconds): return [(0, float(seconds), "a")]
def use_helper(excerpt): return make_turns(helper.N)

@decorators.without_wraps
def use_decorator(excerpt): return make_turns(helper.N)

def prepare(excerpt, parameters): return Hypothesis(np.array([[0.0, helper.N]]), np.zeros(1, int))
METHOD = Method("", NoParameters, prepare)
"""
READERS = """
import functools, os
from dataclasses import dataclass
from pathlib import Path

@dataclass
class Parameters:
    checkpoint: str = "model.ckpt"

@functools.cache
def load(name): return [(0, float(Path(name).read_text()), "a")]
@functools.cache
def load_shared(): return [(0, float(Path("sha" + str("red")).read_text()), "a")]

def use_checkpoint(excerpt, parameters: Parameters): return load(parameters.checkpoint)
def use_shared(excerpt): return load_shared()
def use_shared_too(excerpt): return load_shared()
def use_variable(excerpt): return [(0, float(os.environ["MY_SECONDS"]), "a")]
def write_log(excerpt):
    with open("progress.txt", "a") as file:
        file.write("called")
    return [(0, 1, "a")]
"""
PROGRAM = """
import sys
N = {}
seconds = open(sys.argv[2] + "/weights").read() if sys.argv[2:] else N
open("program.out", "a").write("called")
open(sys.argv[1], "w").write(f"SPEAKER x 1 0 {{seconds}} <NA> <NA> a <NA> <NA>")
"""
SHELL_SCRIPT = 'echo "SPEAKER x 1 0 $(cat seconds) <NA> <NA> a <NA> <NA>" > "$1"'
GRID = """
[methods.dash-m]
command = ["{python}", "-m", "package.run", "{rttm}"]
[methods.model-directory]
command = ["{python}", "fixed.py", "{rttm}", "model"]
[methods.shell]
command = ["sh", "run.sh", "{rttm}"]
[methods.declared-shell]
command = ["sh", "run.sh", "{rttm}"]
inputs = ["sec*"]
"""


def sweep_seconds(clips, **options):
    """Return the N that each configuration used, which must be the same for both clips."""
    results = harness.sweep(clips, durations="full", out="run", workers=1, **options)
    assert (results["status"] == DONE).all(), harness.Run("run").failures()
    first, second = results["hypothesis_time"].sel(protocol="full").values.round(3).tolist()
    assert first == second
    return first


def plan_sweep(clips, **options):
    return harness.Sweep(harness.make_grid(clips, durations="full", **options), "run").dry_run()


def test_edits_recompute_and_undo_restores(clips, project, monkeypatch, capsys):
    def write_inputs(seconds):
        project.write("helper.py", f"N = {seconds}")
        project.write("package/run.py", PROGRAM.format(seconds))
        for name in ("model.ckpt", "model/weights", "shared", "seconds"):
            project.write(name, seconds)
        monkeypatch.setenv("MY_SECONDS", str(seconds))

    project.write("decorators.py", "def without_wraps(f): return lambda excerpt: f(excerpt)")
    project.write("mine.py", MODULE)
    project.write("readers.py", READERS)
    project.write("fixed.py", PROGRAM.format(0))
    project.write("run.sh", SHELL_SCRIPT)
    expected_causes = {
        "mine:use_helper": "helper.py",
        "mine:use_decorator": "helper.py",
        "mine:METHOD": "helper.py",
        "readers:use_checkpoint": "model.ckpt",
        "readers:use_shared": "shared",
        "readers:use_shared_too": "shared",
        "readers:use_variable": "the environment variable MY_SECONDS",
        "dash-m": "package/run.py",
        "model-directory": "model, model/weights",
        "declared-shell": "seconds",
    }
    methods = [*expected_causes, "readers:write_log"]
    options = {"method": methods, "config": project.write("grid.toml", GRID)}
    write_inputs(1)
    assert sweep_seconds(clips, **options) == [1] * 11

    for name in ("notes.txt", "unused.py", "package/other.py", "progress.txt", "program.out"):
        project.write(name, "edited = True")
    assert plan_sweep(clips, **options).tasks == 0

    write_inputs(4)
    assert sweep_seconds(clips, **options) == [4] * 10 + [1]
    messages = capsys.readouterr().err.splitlines()
    assert "Reusing 2 of 22 results." in messages
    for method, cause in expected_causes.items():
        assert f"Recomputing 2 results of {method}: {cause} changed." in messages

    write_inputs(1)
    assert plan_sweep(clips, **options).tasks == 0
    assert sweep_seconds(clips, **options) == [1] * 11


def test_checkpoint_edit_recomputes_only_its_configuration(clips, project):
    project.write("readers.py", READERS)
    for name in "ab":
        project.write(f"{name}.ckpt", 1)
    options = {"method": "readers:use_checkpoint", "parameters": {"checkpoint": "a.ckpt,b.ckpt"}}
    sweep_seconds(clips, **options)
    for name in "ab":
        project.write(f"{name}.ckpt", 2)
        dry_run = plan_sweep(clips, **options)
        assert (dry_run.done, dry_run.tasks) == (2, 2)
        assert f"{name}.ckpt changed" in str(dry_run)
        project.write(f"{name}.ckpt", 1)


def test_runs_with_different_opened_files_are_different_versions(clips, project):
    project.write("readers.py", READERS)
    for run, seconds in (("first", 1), ("second", 2)):
        project.write("shared", seconds)
        harness.sweep(clips, durations="full", method="readers:use_shared", out=run, workers=1)
    table = harness.table(["first", "second"])
    assert "has different versions in first and second" in table.render("text")
    assert len({record["der"] for record in table.records()}) == 2


def test_table_notes_methods_that_ran_different_versions_of_a_module(clips, project):
    source = "import helper\ndef run(excerpt): return [(0, helper.N, 'a')]"
    for name in "first", "second":
        project.write(f"{name}.py", source)
    project.write("helper.py", "N = 1")
    assert sweep_seconds(clips, method=["first:run", "second:run"]) == [1, 1]
    project.write("helper.py", "N = 2.0")
    assert sweep_seconds(clips, method="second:run") == [2]
    # A program in another directory has an unrelated module of the same name.
    project.write("other/helper.py", "N = 3")
    project.write("other/main.py", "import helper, sys\nopen(sys.argv[2], 'w')")
    command = 'command = ["{python}", "main.py", "{audio}", "{rttm}", "{speech}"]'
    sweep_seconds(clips, method=project.write("other/other.toml", command))

    expected = "first:run, second:run ran different versions of the module helper. Sweep"
    assert expected in harness.table("run").render()
    assert "different versions" not in harness.table("run", method="second:run,other").render()
    earlier_table = harness.table("run", method="second:run,second:run@1")
    assert "different versions" not in earlier_table.render()
    assert sweep_seconds(clips, method="first:run") == [2]
    assert "different versions" not in harness.table("run").render()


@pytest.mark.parametrize(
    "source",
    [
        "import helper\ndef run(excerpt): return [(0, helper.N, 'a')]",
        "def run(excerpt):\n    import helper\n    return [(0, helper.N, 'a')]",
    ],
    ids=["module-level", "function-level"],
)
def test_method_cannot_import_the_module_of_another_directory(clips, project, source):
    for seconds, name in enumerate(["first", "second"], 1):
        project.write(f"{name}/{name}_system.py", source)
        project.write(f"{name}/helper.py", f"N = {seconds}")
        project.write(f"{name}/{name}.toml", f'method = "{name}_system:run"')
    with pytest.raises(HarnessError, match=r"second/helper.py is shadowed by .*first/helper.py"):
        plan_sweep(clips, method=["first/first.toml", "second/second.toml"])


def test_untraceable_program_is_always_recomputed(clips, project, capsys):
    project.write("run.sh", SHELL_SCRIPT)
    project.write("seconds", 1)
    options = {"method": "shell", "config": project.write("grid.toml", GRID)}
    sweep_seconds(clips, **options)
    assert "next sweep will recompute shell: it runs sh" in capsys.readouterr().err
    dry_run = plan_sweep(clips, **options)
    assert dry_run.tasks == 2
    assert "list them as `inputs`" in str(dry_run)


def test_state_of_a_script_is_used_and_tracked(clips, project):
    project.write("mine.py", "N = 1\nclass C: N = 0\ndef run(excerpt): return [(0, N + C.N, 0)]")
    mine = project.import_module("mine")
    notebook = {"__name__": "__main__"}
    exec("from sklearn.dummy import DummyRegressor as Model\nmodel = Model(constant=1)", notebook)
    exec("def use_model(excerpt): return [(0, model.constant, 0)]", notebook)
    methods = [mine.run, notebook["use_model"], "mine:run"]
    assert sweep_seconds(clips, method=methods) == [1, 1, 1]
    assert plan_sweep(clips, method=methods).tasks == 0
    mine.N, mine.C.N = 3, 1
    notebook["model"].set_params(constant=5)
    assert sweep_seconds(clips, method=methods) == [4, 5, 1]


def test_cached_loader_of_a_notebook_is_tracked(clips, project):
    source = """
import functools, pathlib
@functools.cache
def load(): return float(pathlib.Path("model" + str("")).read_text())
def run(excerpt): return [(0, load(), 0)]
"""
    notebook = {"__name__": "__main__"}
    exec(source, notebook)
    project.write("model", 2)
    assert sweep_seconds(clips, method=notebook["run"]) == [2]
    assert plan_sweep(clips, method=notebook["run"]).tasks == 0
    project.write("model", 3)
    assert "model changed" in str(plan_sweep(clips, method=notebook["run"]))


def test_damaged_dependency_record_prevents_reuse(clips, project):
    project.write("readers.py", READERS)
    project.write("shared", 1)
    sweep_seconds(clips, method="readers:use_shared")
    journal_path = project.directory / "run" / "journal"
    journal_path.write_bytes(journal_path.read_bytes().replace(b"file:shared", b"file:shaved"))
    project.write("shared", 2)
    with pytest.warns(HarnessWarning, match="damaged"):
        assert sweep_seconds(clips, method="readers:use_shared") == [2]
    assert plan_sweep(clips, method="readers:use_shared").tasks == 0


def test_function_of_an_edited_module_is_rejected_until_reloaded(clips, project):
    project.write("mine.py", "def run(excerpt): return []")
    mine = project.import_module("mine")
    plan_sweep(clips, method=mine.run)
    project.write("mine.py", "def run(excerpt): return [(0, 1, 0)]")
    with pytest.raises(harness.HarnessError, match=r"mine.py has changed.*reload\(mine\)"):
        plan_sweep(clips, method=mine.run)
    assert plan_sweep(clips, method=importlib.reload(mine).run).tasks == 2


def test_module_edited_before_its_first_sweep_is_rejected(clips, project):
    project.write("unswept.py", "N = 1\ndef run(excerpt): return [(0, N, 0)]")
    module = project.import_module("unswept")
    project.write("unswept.py", "N = 2\ndef run(excerpt): return [(0, 2 * N, 0)]")
    with pytest.raises(harness.HarnessError, match=r"unswept.py has changed"):
        plan_sweep(clips, method=module.run)
    assert plan_sweep(clips, method=importlib.reload(module).run).tasks == 2


def test_module_reloaded_before_its_first_sweep_is_accepted(clips, project):
    source = "def {0}(): return {1}\ndef run(excerpt): return [(0, {0}(), 0)]"
    project.write("reloaded.py", source.format("get_end", 1))
    module = project.import_module("reloaded")
    project.write("reloaded.py", source.format("compute_end", 2))
    assert plan_sweep(clips, method=importlib.reload(module).run).tasks == 2


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("replaced_code", "import types\n@types.coroutine\ndef wait(): yield"),
        ("lazy_proxy", "class Proxy: __class__ = property(lambda _: 1 / 0)\nmodel = Proxy()"),
    ],
)
def test_unedited_module_is_accepted(clips, project, name, source):
    project.write(f"{name}.py", f"{source}\ndef run(excerpt): return []")
    assert plan_sweep(clips, method=project.import_module(name).run).tasks == 2


def test_hidden_file_in_a_parameter_directory_counts(clips, project):
    reader = """
def use_hidden(excerpt, parameters: Parameters): return load(parameters.checkpoint + "/.weights")
"""
    project.write("readers.py", READERS + reader)
    options = {"method": "readers:use_hidden", "parameters": {"checkpoint": "model"}}
    project.write("model/.weights", 1)
    assert sweep_seconds(clips, **options) == [1]
    assert plan_sweep(clips, **options).tasks == 0
    project.write("model/.weights", 2)
    assert plan_sweep(clips, **options).tasks == 2


def test_edit_during_a_sweep_is_not_stored_under_the_old_version(clips, project):
    # The first call finishes unchanged. The second edits the script after Python has read it.
    edit = """
import os
if os.path.getsize("program.out") > len("called"):
    os.spawnlp(os.P_WAIT, "sed", "sed", "-i", "s/^N = 1/N = 4/", "run.py")
"""
    source = PROGRAM.format(1) + edit
    project.write("run.py", source)
    definition = 'command = ["{python}", "run.py", "{rttm}"]\ninputs = []'
    options = {"durations": 20, "method": project.write("p.toml", definition), "workers": 1}
    results = harness.sweep(clips, out="run", **options)
    assert results["status"].values.ravel().tolist().count(FAILED) == 3
    assert all("run.py changed during" in item.message for item in harness.Run("run").failures())
    assert results["hypothesis_time"].sel(protocol="full").max() == pytest.approx(1)
    project.write("run.py", source)
    grid = harness.make_grid(clips, durations=20, method=options["method"])
    assert harness.Sweep(grid, "run").dry_run().done == 1


def test_worker_with_another_helper_is_rejected(clips, project):
    for directory, seconds in ((".", 4), ("old", 1)):
        project.write(f"{directory}/helper.py", f"N = {seconds}")
        source = "import helper\ndef run(excerpt): return [(0, helper.N, 0)]"
        project.write(f"{directory}/mine.py", source)
    with (
        open_user_client() as client,
        start_external_worker(client, project.directory / "old"),
        pytest.raises(harness.HarnessError, match=r"another copy of helper\.py"),
    ):
        harness.sweep(clips, durations="full", method="mine:run", out="run", client=client)
    assert plan_sweep(clips, method="mine:run").done == 0


def test_redirected_link_that_method_resolves_recomputes(clips, project):
    project.write("epoch1/weights", 1)
    project.write("epoch2/weights", 2)
    link_path = project.directory / "latest"
    link_path.symlink_to("epoch1")
    source = """
        from pathlib import Path
        def run(excerpt):
            return [(0, int((Path("latest").resolve() / "weights").read_text()), 0)]
    """
    project.write("mine.py", source)
    sweep_seconds(clips, method="mine:run")
    assert plan_sweep(clips, method="mine:run").tasks == 0
    link_path.unlink()
    link_path.symlink_to("epoch2")
    assert "latest changed" in str(plan_sweep(clips, method="mine:run"))


def test_library_upgrade_recomputes(clips, project, monkeypatch):
    site_directory = project.write("site-packages/tiny.py", "N = 1").parent
    project.write("site-packages/tiny_dist-1.0.dist-info/RECORD", "tiny.py,,")
    monkeypatch.syspath_prepend(site_directory)
    project.write("mine.py", "def run(excerpt):\n  import tiny\n  return [(0, tiny.N, 0)]")
    sweep_seconds(clips, method="mine:run")
    assert plan_sweep(clips, method="mine:run").tasks == 0
    shutil.move(
        site_directory / "tiny_dist-1.0.dist-info", site_directory / "tiny_dist-2.dist-info"
    )
    assert "the version of tiny-dist changed" in str(plan_sweep(clips, method="mine:run"))


def test_edit_inside_site_packages_recomputes(clips, project, monkeypatch):
    site_directory = project.write("site-packages/tiny.py", "N = 1").parent
    digest = base64.urlsafe_b64encode(hashlib.sha256(b"N = 1").digest()).decode().rstrip("=")
    project.write("site-packages/tiny-1.0.dist-info/RECORD", f"tiny.py,sha256={digest},5")
    project.write("site-packages/copied.py", "N = 1")
    monkeypatch.syspath_prepend(site_directory)
    source = "def run(excerpt):\n  import copied, tiny\n  return [(0, copied.N + tiny.N, 0)]"
    project.write("mine.py", source)
    sweep_seconds(clips, method="mine:run")
    for name in ("tiny", "copied"):
        project.write(f"site-packages/{name}.py", "N = 2")
        assert f"the version of {name} changed" in str(plan_sweep(clips, method="mine:run"))
        project.write(f"site-packages/{name}.py", "N = 1")
        assert plan_sweep(clips, method="mine:run").tasks == 0


def test_global_of_a_module_that_a_function_imports_is_used_and_tracked(clips, project):
    project.write("helper.py", "N = 1")
    project.write("mine.py", "def run(excerpt):\n  from helper import N\n  return [(0, N, 0)]")
    mine, helper = project.import_module("mine"), importlib.import_module("helper")
    helper.N = 4
    assert sweep_seconds(clips, method=mine.run) == [4]
    assert plan_sweep(clips, method=mine.run).tasks == 0
    helper.N = 5
    assert "helper.N changed" in str(plan_sweep(clips, method=mine.run))


def test_network_client_is_recomputed_unless_it_declares_inputs(clips, project):
    source = """
        import harness, numpy, socket
        def run(excerpt):
            socket.create_connection({}).close()
            return numpy.array([[0, 1, 0]])
        stage = harness.cache_stage(run, inputs=["served.ckpt"])
        def use_stage(excerpt): return stage(excerpt)
    """
    project.write("served.ckpt", 1)
    project.write("declared.toml", 'method = "mine:run"\ninputs = []')
    methods = ["mine:run", "declared.toml", "mine:use_stage"]
    with socket.create_server(("127.0.0.1", 0)) as server:
        project.write("mine.py", source.format(server.getsockname()))
        sweep_seconds(clips, method=methods)
    dry_run = plan_sweep(clips, method=methods)
    assert dry_run.tasks == 2
    assert "2 results of mine:run: it uses a network service" in str(dry_run)
    project.write("served.ckpt", 2)
    assert "mine:use_stage: served.ckpt changed" in str(plan_sweep(clips, method=methods))


def test_feature_version_is_part_of_a_builtin_version(monkeypatch):
    (system,) = harness.make_grid(method="aspg").systems
    version = system.version
    monkeypatch.setattr(Mfcc, "version", Mfcc.version + 1)
    assert system.version != version


def test_input_pattern_without_a_match_is_rejected(project):
    path = project.write("p.toml", 'command = ["x", "{rttm}"]\ninputs = ["modles"]')
    with pytest.raises(harness.HarnessError, match="'modles', which matches nothing"):
        harness.make_grid(method=path)

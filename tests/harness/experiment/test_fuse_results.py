"""Fusions as methods of a run."""

import numpy as np
import pytest

import harness
from harness.store import results_file
from harness.store.schema import DONE
from tests.harness.store.imported_runs import get_ders, import_with_der, write_turns
from tests.support import run_cli


@pytest.fixture
def run(tmp_path):
    """A run whose fusion has the median of its members' DERs."""
    run = tmp_path / "run"
    for name, der in {"a": 10, "b": 20, "c": 30}.items():
        import_with_der(run, name, der)
    harness.fuse_results(run, "a,b,c")
    return run


def test_fusion_is_a_method_and_is_not_repeated(run):
    results = harness.fuse_results(run, ["c", "b", "a"])
    assert results["method"].to_numpy().tolist() == ["a", "b", "c", "fused"]
    assert get_ders(run) == {"a": 10, "b": 20, "c": 30, "fused": 20}
    assert harness.status(run, method="fused").state == "finished"


def test_fusion_follows_a_changed_and_renamed_member(run):
    import_with_der(run, "b", 25)
    assert get_ders(run)["fused"] == 25
    harness.rename_method(run, "b", "second")
    import_with_der(run, "b", 12)
    assert get_ders(run)["fused"] == 25
    import_with_der(run, "second", 15)
    assert get_ders(run)["fused"] == 15


def test_stale_fusion_is_pending_if_the_writer_stopped(run, monkeypatch):
    monkeypatch.setattr(results_file, "iter_fused_outcomes", lambda matrix: [])
    import_with_der(run, "b", 25)
    (progress,) = harness.status(run, method="fused").progress
    assert (progress.done, progress.pending) == (0, 2)


def test_fusion_extends_to_a_corpus_once_all_members_have_it(run):
    for name in "abc":
        assert len(harness.status(run, method="fused").progress) == 1
        import_with_der(run, name, 5, corpus="shows", recordings=("s",))
    assert get_ders(run, where="dataset=shows")["fused"] == 5


def test_command_prints_only_the_fused_corpora(run):
    import_with_der(run, "a", 5, corpus="shows", recordings=("s",))
    stdout = run_cli("fuse", run, "--method", "a,b,c").stdout
    assert stdout.startswith("DER (%) on calls, full recordings")


def test_fusion_of_other_members_is_a_new_version(run):
    import_with_der(run, "d", 40)
    harness.fuse_results(run, "b,c,d")
    assert get_ders(run, where="method=fused,fused@1") == {"fused": 30, "fused@1": 20}


def test_member_is_removed_only_after_its_fusion(run):
    with pytest.raises(harness.HarnessError, match="member of the fusion fused"):
        harness.remove_method(run, "a")
    harness.remove_method(run, "fused")
    assert harness.remove_method(run, "a") == 2


@pytest.mark.parametrize(
    ("method", "name", "message"),
    [
        ("a,a", "new", "two or more"),
        ("a,typo", "new", "typo"),
        ("a,fused", "new", "is a fusion"),
        ("a,b", "c", "taken"),
        ("a,b", "x,y", "commas"),
    ],
)
def test_invalid_fusion_changes_nothing(run, method, name, message):
    size = harness.Run(run).journal.get_size()
    with pytest.raises(harness.HarnessError, match=message):
        harness.fuse_results(run, method, name=name)
    assert harness.Run(run).journal.get_size() == size


def test_fusion_of_swept_methods_inherits_oracle_and_speech_source(tmp_path):
    run = tmp_path / "run"
    methods = ["single-speaker", "binary-key-oracle"]
    harness.sweep("demo", method=methods, durations=300, out=run, workers=1, progress=False)
    fused = harness.fuse_results(run, methods).isel(config=-1)
    assert (fused["oracle"].item(), fused["sad"].item()) == (True, "reference")
    assert (fused["cpu"] > 0).all()


def test_sweep_extends_a_fusion(tmp_path):
    run = tmp_path / "run"
    options = {"out": run, "workers": 1, "progress": False}
    faulty = "tests.harness.example_methods:simulate_fault"
    harness.sweep("demo", method=["single-speaker", faulty], durations=300, **options)
    harness.fuse_results(run, ["single-speaker", faulty])
    harness.sweep("demo", method=["single-speaker", faulty], durations="full", **options)
    results = harness.open_results(run)
    assert (results["status"] == DONE).all()
    assert results.sizes["config"] == 3
    assert len(np.unique(results["duration"])) == 2


def test_fusion_fails_where_a_member_failed(run):
    hypotheses = write_turns(run.parent / "partial.rttm", 6, recordings=("a",))
    harness.import_system(run, hypotheses, name="c", missing="failed")
    (progress,) = harness.status(run, method="fused").progress
    assert (progress.done, progress.failed, progress.pending) == (1, 1, 0)


def test_table_explains_a_fusion_whose_member_awaits_a_changed_detector(clips, project):
    options = {"durations": "full", "sad": "speech:detect", "out": "run", "workers": 1}
    project.write("speech.py", "def detect(excerpt): return [(0, 5)]")
    project.write("mine.py", "def run(excerpt): return [(0, 5, 0)]")
    harness.sweep(clips, method=["single-speaker", "mine:run"], **options)
    harness.fuse_results("run", ["single-speaker", "mine:run"])
    assert "has no results" not in harness.table("run").render()
    project.write("speech.py", "def detect(excerpt): return [(0, 10)]")
    harness.sweep(clips, method="single-speaker", **options)
    assert "fused has no results, because a member" in harness.table("run").render()

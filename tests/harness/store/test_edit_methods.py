"""Tests of removing and renaming methods, and of the numbering of their versions."""

import pytest

import harness
from harness.scoring.protocol import Protocol
from harness.store.journal import Journal
from tests.harness.store.imported_runs import get_ders, import_with_der
from tests.support import run_cli


@pytest.fixture
def run(tmp_path):
    """Create a run with `other` (DER 5), `mine@1` (10), `mine@2` (20) and `mine` (30)."""
    path = tmp_path / "run"
    for name, der in [("other", 5), ("mine", 10), ("mine", 20), ("mine", 30)]:
        import_with_der(path, name, der)
    return path


def get_all_ders(run):
    return get_ders(run, where={"method": list(harness.Run(run).index.methods)})


def test_changed_import_becomes_a_new_version(run):
    import_with_der(run, "mine", 30)
    assert get_ders(run) == {"other": 5, "mine": 30}
    assert get_all_ders(run) == {"other": 5, "mine": 30, "mine@1": 10, "mine@2": 20}
    with pytest.raises(harness.HarnessError, match=r"unknown method 'mine@7'.*mine@1, mine@2"):
        get_ders(run, where={"method": "mine@7"})


def test_import_on_another_corpus_is_the_same_version(run):
    import_with_der(run, "mine", 10, corpus="shows", recordings=("c", "d"))
    assert get_ders(run, pool="all", where={"method": "mine"}) == {"mine": 20}


def test_removal_appends_to_the_journal(run):
    original_bytes = Journal(run).path.read_bytes()
    assert harness.remove_method(run, "mine@1") == 2
    assert get_all_ders(run) == {"other": 5, "mine": 30, "mine@2": 20}
    assert harness.remove_method(run, "mine") == 4
    assert get_all_ders(run) == {"other": 5}
    assert Journal(run).path.read_bytes().startswith(original_bytes)
    assert set(harness.open_results(run / "results.nc")["method"].values) == {"other"}

    import_with_der(run, "mine", 40)
    assert get_all_ders(run) == {"other": 5, "mine": 40}


def test_removal_drops_a_corpus_that_only_the_method_used(run):
    import_with_der(run, "third", 10, corpus="shows", recordings=("c",))
    harness.remove_method(run, "third")
    assert list(harness.Run(run).index.corpora) == ["calls"]


def test_rename_moves_all_versions_and_frees_the_name(run):
    assert harness.rename_method(run, "mine", "new") == 6
    import_with_der(run, "mine", 40)
    assert get_all_ders(run) == {"other": 5, "new": 30, "new@1": 10, "new@2": 20, "mine": 40}


def test_renamed_version_keeps_its_hypotheses_and_provenance(run):
    harness.rename_method(run, "mine@1", "first")
    assert get_ders(run) == {"other": 5, "first": 10, "mine": 30}
    snapshot = harness.Run(run)
    (column,) = snapshot.index.find_method_columns("first")
    assert snapshot.hypothesis(0, column).spans.tolist() == [[0, 6], [6, 10]]
    assert [item.results for item in harness.status(run, method="first").provenance] == [2]
    rescored = harness.table(run, protocol=Protocol(0.5, True), where={"method": "first"})
    assert rescored.records()[0]["der"] == pytest.approx(0.5 / 8)


def test_swapped_names_keep_their_results(run):
    for old, new in [("mine", "temporary"), ("other", "mine"), ("temporary", "other")]:
        harness.rename_method(run, old, new)
    assert get_all_ders(run) == {"mine": 5, "other": 30, "other@1": 10, "other@2": 20}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min", "x", "did you mean 'mine'"),
        ("mine", "other", "already has a method named 'other'"),
        ("mine@1", "mine", "already has a method named 'mine'"),
        ("mine", "aspg", "built-in"),
        ("mine", "x@2", "form of a version"),
        ("mine", "", "printable"),
        ("mine", "a,b", "commas"),
    ],
)
def test_invalid_rename_changes_nothing(run, old, new, message):
    size = Journal(run).get_size()
    with pytest.raises(harness.HarnessError, match=message):
        harness.rename_method(run, old, new)
    assert Journal(run).get_size() == size


def test_removal_rejects_the_last_method_and_a_missing_or_locked_run(run, tmp_path):
    with Journal(run).open_writer(), pytest.raises(harness.HarnessError, match="is writing"):
        harness.remove_method(run, "mine")
    harness.remove_method(run, "mine")
    with pytest.raises(harness.HarnessError, match="delete the directory"):
        harness.remove_method(run, "other")
    with pytest.raises(harness.HarnessError, match="not a run"):
        harness.remove_method(tmp_path / "absent", "mine")
    assert not (tmp_path / "absent").exists()


def test_commands_edit_the_run(run):
    assert "(2 results)" in run_cli("rename", run, "mine@2", "second").stdout
    assert "(4 results)" in run_cli("remove", run, "--method", "mine").stdout
    assert get_all_ders(run) == {"other": 5, "second": 20}

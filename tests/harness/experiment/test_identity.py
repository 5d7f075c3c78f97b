"""Tests that two versions, two systems or two corpora with one name are never mixed."""

import shutil

import numpy as np
import pytest
import soundfile

import harness
from harness.analysis.query.coordinates import format_config_labels
from harness.analysis.query.loading import load_results
from harness.store.journal import Journal
from tests.harness.project import open_project
from tests.harness.store.imported_runs import get_ders

METHOD_SOURCE = """
from dataclasses import dataclass

@dataclass
class Parameters:
    speakers: int = 2

def f(excerpt, parameters: Parameters):
    speech = enumerate(excerpt.speech)
    return [(start, end, i // {run_length} % parameters.speakers) for i, (start, end) in speech]
"""


def run_sweep(dataset, method, out, **options):
    options = {"durations": "full", "workers": 1, "progress": False} | options
    return harness.sweep(dataset, method=method, out=out, **options)


def count_tasks(dataset, method, out, **options):
    grid = harness.make_grid(dataset, durations="full", method=method, **options)
    return harness.Sweep(grid, out).dry_run().tasks


def copy_recording(clips, recording, directory):
    directory.mkdir(parents=True)
    for path in clips.glob(f"{recording}.*"):
        shutil.copy(path, directory)
    return directory


def add_noise(directory):
    for path in directory.glob("*.wav"):
        samples, rate = soundfile.read(path)
        soundfile.write(
            path, samples + np.random.default_rng(0).normal(0, 0.01, len(samples)), rate
        )


class TestVersions:
    @pytest.fixture(scope="class")
    @classmethod
    def project(cls, clips, tmp_path_factory):
        """Sweep version 1 into `first` and `both`, then version 2 into `both` and `second`."""
        with open_project(tmp_path_factory.mktemp("versions")) as project:
            copy_recording(clips, "a", project.directory / "dev")
            copy_recording(clips, "b", project.directory / "test")
            project.write("mine.py", METHOD_SOURCE.format(run_length=1))
            run_sweep(["dev", "test"], "mine:f", "first", parameters={"speakers": "2,3"})
            shutil.copytree("first", "both")
            project.write("mine.py", METHOD_SOURCE.format(run_length=100))
            project.unload_modules()
            run_sweep("test", "mine:f", "both", parameters={"speakers": "2,3"})
            run_sweep("test", "mine:f", "second", parameters={"speakers": "2,3"})
            yield project

    def test_default_table_equals_a_fresh_run(self, project):
        table = harness.table("both")
        assert str(table).split("Protocol")[0] == str(harness.table("second")).split("Protocol")[0]
        assert any("appear if selected: mine:f@1" in note for note in table.notes)
        assert harness.status("both").state == "finished"

    def test_earlier_version_stays_comparable(self, project):
        where = {"dataset": "test", "speakers": 2}
        old, new = (get_ders(run, where=where)["mine:f"] for run in ("first", "second"))
        assert old != new
        comparison = harness.compare("both", baseline="mine:f@1", where=where, protocol="full")
        (row,) = [row for row in comparison.records() if row["method"] == "mine:f"]
        assert 100 * row["difference"] == pytest.approx(new - old, abs=0.01)
        np.testing.assert_array_equal(
            harness.cube("both", "mine:f@1")["der"], harness.cube("first", "mine:f")["der"]
        )
        (summary,) = harness.export("both", "exported", parameters={"speakers": 2})
        assert summary.segment_count == 1

    def test_versions_in_two_runs_are_neither_pooled_nor_tuned_across(self, project):
        first = harness.open_results("first")
        runs = [first.isel(segment=first["dataset"] == "dev"), "second"]
        with pytest.raises(harness.HarnessError, match=r"mine:f has different versions"):
            harness.table(runs, pool="all")
        with pytest.raises(harness.HarnessError, match="the version of mine:f in second has no"):
            harness.table(runs, tune_on="dev")
        with pytest.raises(harness.HarnessError, match="mine:f has no results on the tuning"):
            harness.table("both", tune_on="dev", where={"method": "mine:f,mine:f@1"})

    def test_only_equal_versions_are_joined(self, project):
        merged = load_results(["first", "both", "second"])
        labels = format_config_labels(merged.isel(config=merged["speakers"] == 2))
        assert labels == ["mine:f run=first", "mine:f run=both+second"]

    def test_removal_and_rename_free_the_name(self, project):
        options = {"parameters": {"speakers": "2,3"}}
        assert count_tasks("test", "mine:f", "both", **options) == 0
        harness.rename_method(shutil.copytree("both", "renamed"), "mine:f", "old")
        assert count_tasks("test", "mine:f", "renamed", **options) == 2
        harness.rename_method("renamed", "old", "mine:f")
        assert count_tasks("test", "mine:f", "renamed", **options) == 0
        harness.import_system("renamed", "test", name="truth", dataset="test")
        harness.remove_method("renamed", "mine:f")
        assert count_tasks("test", "mine:f", "renamed", **options) == 2


def test_sweep_rejects_the_name_of_an_import_or_of_a_builtin(clips, tmp_path):
    def vbx(excerpt):
        return [(0, 1, "a")]

    def baseline(excerpt):
        return [(0, 1, "a")]

    run = tmp_path / "run"
    harness.import_system(run, clips, name="vbx", dataset=clips)
    with pytest.raises(harness.HarnessError, match="'vbx' is already the name of an imported"):
        run_sweep(clips, vbx, run)
    run_sweep(clips, baseline, run)
    size = Journal(run).get_size()
    with pytest.raises(harness.HarnessError, match="'baseline' is already the name of a user-def"):
        run_sweep(clips, "baseline", run)
    with pytest.raises(harness.HarnessError, match="NAME@N denotes an earlier version"):
        harness.import_system(run, clips, name="vbx@1")
    assert Journal(run).get_size() == size


def test_corpora_with_one_name_and_different_audio_are_rejected(clips, tmp_path):
    clean, noisy, moved = (
        shutil.copytree(clips, tmp_path / name / "dev") for name in ("clean", "noisy", "moved")
    )
    add_noise(noisy)
    clean_run, noisy_run = tmp_path / "A", tmp_path / "B"
    harness.import_system(clean_run, clips, name="x", dataset=clean)
    harness.import_system(noisy_run, clips, name="y", dataset=noisy)
    with pytest.raises(harness.HarnessError, match=r"other audio under the name 'dev' \(a, b\)"):
        run_sweep(noisy, "single-speaker", clean_run)
    with pytest.raises(harness.HarnessError, match="other audio under the name 'dev'"):
        harness.import_system(clean_run, clips, name="y", dataset=noisy)
    with pytest.raises(harness.HarnessError, match="B have different audio under the name dev"):
        harness.compare([clean_run, noisy_run])

    assert count_tasks(moved, "single-speaker", clean_run) == 2
    add_noise(clean)  # an edit in place
    assert count_tasks(clean, "single-speaker", clean_run) == 2


def test_disjoint_corpora_with_one_name_are_not_joined(clips, tmp_path):
    for recording in "ab":
        directory = copy_recording(clips, recording, tmp_path / recording / "dev")
        harness.import_system(tmp_path / f"run-{recording}", directory, name="x", dataset=directory)
    with pytest.raises(harness.HarnessError, match="no recording in common"):
        harness.table([tmp_path / "run-a", tmp_path / "run-b"])


def test_shared_audio_is_recognized_by_content(clips, tmp_path):
    dev = copy_recording(clips, "a", tmp_path / "dev")
    unrelated = copy_recording(clips, "b", tmp_path / "unrelated")
    # Each copy has another id and another reference, and one has another container.
    for corpus, suffix in [("copy", "wav"), ("transcoded", "flac")]:
        directory = tmp_path / corpus
        directory.mkdir()
        soundfile.write(
            directory / f"{corpus}.{suffix}", *soundfile.read(dev / "a.wav", dtype="int16")
        )
        turn = f"SPEAKER {corpus} 1 0 {30 + len(corpus)} <NA> <NA> x <NA> <NA>\n"
        (directory / f"{corpus}.rttm").write_text(turn)
    corpora = [dev, unrelated, tmp_path / "copy", tmp_path / "transcoded"]
    method = "tests.harness.example_methods:rotate_speakers"
    results = run_sweep(corpora, method, tmp_path / "run", parameters={"speakers": "1,2"})

    for corpus, expected in [("unrelated", False), ("copy", True), ("transcoded", True)]:
        (record,) = harness.table(results, tune_on="dev", where={"dataset": corpus}).records()
        assert record["oracle"] == expected
    pooled = harness.table(results, pool="all", where={"speakers": 1})
    assert any("4 recordings. These form 2 resampling groups" in note for note in pooled.notes)

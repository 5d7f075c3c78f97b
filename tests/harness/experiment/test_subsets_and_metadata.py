"""Subsets, attributes and groups of a corpus, from a sweep or an import to its tables."""

import json

import pytest

import harness
from harness import HarnessError
from harness_datasets import DatasetError
from tests.harness.experiment.test_import_export import write_rttm
from tests.support import run_cli

IDS = [f"r{index}" for index in range(6)]


def write_system(path, get_end, label="x"):
    return write_rttm(path, *((name, 0, get_end(index), label) for index, name in enumerate(IDS)))


@pytest.fixture
def reference(tmp_path):
    """Create references of 10 s with one recurring speaker id, and their attributes."""
    directory = tmp_path / "calls"
    directory.mkdir()
    (directory / "metadata.csv").write_text(
        "recording,Domain,source,k\n"
        "r0,court,007,1\nr1,court,007,1\nr2,web,008,2\nr3,web,008,2\nr4,web,008,3\nr5,,008,3\n"
    )
    return write_system(directory / "ref.rttm", lambda index: 10, "Ann")


@pytest.fixture
def run(tmp_path, reference):
    """Import a perfect system, and one that misses i seconds of recording i."""
    harness.import_system(tmp_path / "run", reference, name="exact", reference=reference)
    hypothesis = write_system(tmp_path / "short.rttm", lambda index: 10 - index)
    harness.import_system(tmp_path / "run", hypothesis, name="short")
    return tmp_path / "run"


def get_ders(result, axis):
    records = result.records()
    return {record[axis]: record["der"] for record in records if record["method"] == "short"}


def test_attribute_is_an_axis_of_table_and_compare(run):
    expected = pytest.approx({"court": 0.05, "web": 0.3, None: 0.5})
    table = harness.table(run, columns="domain", protocol="full")
    assert get_ders(table, "domain") == expected
    assert all(f"domain={value}" in table.render() for value in ("court", "web", "(none)"))
    comparison = harness.compare(run, rows="domain", protocol="full", worst=1)
    assert get_ders(comparison, "domain") == expected
    [web] = (row for row in comparison.records() if row["domain"] == "web" and row["p"])
    assert (web["groups"], web["p"], web["worst"][0]["recording"]) == (3, 0.25, "r4")
    assert "calls domain=web" in comparison.render()
    assert len(harness.table(run).records()) == 2
    with pytest.raises(HarnessError, match="did you mean 'domain'"):
        harness.compare(run, rows="domian")


def test_attribute_filters_and_reserved_names(run):
    table = harness.table(run, where=["domain!=court", "k<3"], protocol="full")
    assert get_ders(table, "dataset") == pytest.approx({"calls": 0.25})
    assert "Only recordings with domain!=court and k<3." in table.render()
    options = ["--rows", "recording_source", "--where", "domain=court", "--format", "json"]
    records = json.loads(run_cli("compare", run, *options).stdout)
    assert [record["recording_source"] for record in records] == ["007", "007"]


def test_attributes_are_merged_across_runs(run, reference, tmp_path):
    metadata_path = reference.with_name("metadata.csv")
    metadata_path.unlink()
    other_run = tmp_path / "other"
    harness.import_system(other_run, reference, name="other", reference=reference)
    table = harness.table([other_run, run], rows="domain", protocol="full")
    assert get_ders(table, "domain") == pytest.approx({"court": 0.05, "web": 0.3, None: 0.5})
    metadata_path.write_text("recording,domain\n" + "".join(f"{name},web\n" for name in IDS))
    harness.import_system(other_run, reference, name="other", reference=reference)
    with pytest.raises(HarnessError, match="r0 of calls has domain=web in one run"):
        harness.table([other_run, run])


@pytest.mark.parametrize("axis", ["group", "recording"])
def test_table_explains_absent_intervals(run, axis):
    assert (
        f"No intervals: with {axis} as an axis"
        in harness.table(run, rows=axis, intervals=True).render()
    )


@pytest.mark.parametrize(("scope", "group_count"), [("global", 1), ("local", 6)])
def test_compare_asks_for_scope_of_recurring_speaker_ids(run, reference, scope, group_count):
    assert "('Ann' in calls)" in harness.compare(run).render()
    reference.with_name("dataset.toml").write_text(f'speaker_ids = "{scope}"')
    harness.import_system(run, reference, name="exact", reference=reference)
    comparison = harness.compare(run)
    assert "speaker_ids" not in comparison.render()
    assert {record["groups"] for record in comparison.records()} == {group_count}


@pytest.mark.parametrize(("setting", "is_reported"), [("", True), ('speaker_ids = "local"', False)])
def test_table_reports_speakers_that_recur_across_groups(run, reference, setting, is_reported):
    reference.with_name("dataset.toml").write_text(f'{setting}\n[groups]\nfirst = ["r0", "r1"]')
    harness.import_system(run, reference, name="exact", reference=reference)
    notes = " ".join(harness.table(run).notes)
    assert "5 resampling groups" in notes
    assert ("recur across groups" in notes) == is_reported


def test_import_groups_ami_meetings_by_speaker(tmp_path):
    turns = [(name, 0, 10, f"FEE00{index // 3}") for index, name in enumerate(IDS)]
    reference = write_rttm(tmp_path / "ami.rttm", *turns)
    results = harness.import_system(tmp_path / "run", reference, name="x", reference=reference)
    assert results["group"].values.tolist() == ["r0"] * 3 + ["r3"] * 3


def test_import_selects_subset(run, reference, tmp_path):
    uem = tmp_path / "core.uem"
    uem.write_text("r4 1 0 8\n")
    hypothesis = tmp_path / "short.rttm"
    for name, options in {
        "stored": {"subset": uem},
        "repeated": {"subset": uem},
        "files": {"subset": uem, "reference": reference},
    }.items():
        results = harness.import_system(run, hypothesis, name=name, **options)
        [record] = harness.table(results, protocol="full").records()
        assert (record["condition"], record["der"]) == ("core", pytest.approx(0.25))
    options = {"name": "x", "reference": reference, "uem": uem}
    with pytest.raises(DatasetError, match="--subset uem"):
        harness.import_system(tmp_path / "new", hypothesis, **options)
    results = harness.import_system(tmp_path / "new", hypothesis, subset="uem", **options)
    assert results["recording"].values.tolist() == ["r4"]


def test_sweep_selects_subset_and_stores_attributes(clips_copy, tmp_path):
    (clips_copy / "metadata.csv").write_text("recording,domain\na,court\nb,web\n")
    (tmp_path / "core.uem").write_text("b 1 5 25\n")
    grid = tmp_path / "grid.toml"
    grid.write_text('dataset = "clips"\nsubset = "core.uem"\nmethod = "single-speaker"\n')
    results = harness.sweep(config=grid, durations="full", out=tmp_path / "run", workers=1)
    names = ("recording", "condition", "domain", "seconds")
    assert [results[name].item() for name in names] == ["b", "core", "web", 20]
    options = ["--subset", "a", "--durations", "full", "--dry-run"]
    assert "Segments:     1 " in run_cli("sweep", "--config", grid, *options, cwd=tmp_path).stdout

"""`harness table` and `harness compare` on runs of imported systems."""

import csv
import io
import json

import pytest

from harness.experiment.import_results import import_system
from tests.support import run_cli, run_cli_expecting_error


def write_rttm(path, change_time, recording_count=8):
    """Write recordings of 100 s in which the second speaker starts at `change_time`."""
    turns = [("a", 0, change_time), ("b", change_time, 100 - change_time)]
    path.write_text(
        "".join(
            f"SPEAKER r{index} 1 {start} {duration} <NA> <NA> {speaker} <NA> <NA>\n"
            for index in range(recording_count)
            for speaker, start, duration in turns
        )
    )
    return path


def import_hypothesis(run_directory, name, reference, change_time):
    hypothesis = write_rttm(run_directory.parent / "hyp.rttm", change_time)
    import_system(run_directory, hypothesis, name=name, reference=reference)


def run_cli_as_json(*arguments):
    return json.loads(run_cli(*arguments, "--format", "json").stdout)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus")
    reference = write_rttm(directory / "ref.rttm", 50)
    import_hypothesis(directory / "run", "near", reference, 55)
    import_hypothesis(directory / "run", "far", reference, 70)
    return directory / "run"


def test_table_rescores_with_another_collar_or_reference(run_directory):
    records = run_cli_as_json("table", run_directory)
    assert [record["der"] for record in records] == pytest.approx([4.75 / 99, 19.75 / 99])

    options = ["--collar", "1", "--method", "far", "--durations", "full"]
    (record,) = run_cli_as_json("table", run_directory, *options)
    assert (record["der"], record["collar"], record["segments"]) == (pytest.approx(19 / 96), 1, 8)

    other_reference = write_rttm(run_directory.parent / "other.rttm", 70)
    options = ["--protocol", "full", "--ref", other_reference, "--format", "csv"]
    rows = csv.DictReader(io.StringIO(run_cli("table", run_directory, *options).stdout))
    assert [float(row["der"]) for row in rows] == pytest.approx([0.15, 0])


def test_compare_prints_verdict(run_directory):
    options = ["--baseline", "far", "--method", "near", "--protocol", "full"]
    text = run_cli("compare", run_directory, *options).stdout
    assert "near 5.00 [5.00, 5.00] -15.00 [-15.00, -15.00] 0.008 better" in " ".join(text.split())


def test_runs_with_different_references_require_common_reference(run_directory):
    reference, second_run = run_directory.parent / "ref.rttm", run_directory.parent / "second"
    import_hypothesis(second_run, "third", write_rttm(reference, 60), 60)
    assert "different references" in run_cli_expecting_error("compare", run_directory, second_run)
    options = ["--ref", reference, "--protocol", "full"]
    records = run_cli_as_json("table", run_directory, second_run, *options)
    assert [record["der"] for record in records] == pytest.approx([0.05, 0.1, 0])


def test_ami_difference_is_significant_only_if_groups_are_ignored(test_data, tmp_path):
    directory = test_data / "scoring" / "real" / "ami_test_vb"
    options = ["--ref", directory / "ref.rttm", "--uem", directory / "all.uem"]
    for name in ("hyp", "hyp_spectral"):
        run_cli("import", tmp_path / "run", "--name", name, *options, directory / f"{name}.rttm")
    command = ["compare", tmp_path / "run", "--protocol", "full"]
    _, grouped = run_cli_as_json(*command)
    assert (grouped["groups"], grouped["p"], grouped["significant"]) == (4, 0.25, False)
    vb, spectral = run_cli_as_json(*command, "--ignore-groups")
    assert vb["der"] == pytest.approx(0.223606, abs=1e-6)
    assert vb["der_low"] < spectral["der"] < vb["der_high"]
    interval = spectral["difference_low"], spectral["difference_high"]
    assert interval == pytest.approx((0.007, 0.023), abs=0.002)
    assert spectral["significant"]

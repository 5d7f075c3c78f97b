"""Tests of importing other systems' output into a run, and of exporting a run's output."""

import numpy as np
import pytest

import harness
from harness.scoring.protocol import PROTOCOLS
from tests.harness.scoring.reference_scorers import DER_PARTS, run_md_eval
from tests.support import run_cli


@pytest.fixture(scope="module")
def run_directory(clips, tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    harness.sweep(clips, durations="15,full", method="gmm-bic,single-speaker", k="3,4", out=path)
    return path


def write_rttm(path, *turns):
    lines = (
        f"SPEAKER {recording_id} 1 {start} {end - start} <NA> <NA> {speaker} <NA> <NA>\n"
        for recording_id, start, end, speaker in turns
    )
    path.write_text("".join(lines))
    return path


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_md_eval_on_export_matches_run_scores(run_directory, tmp_path, protocol):
    run_cli("export", run_directory, "--method", "gmm-bic", "--k", 4, "--out", tmp_path)
    results = harness.open_results(run_directory).sel(protocol=protocol, config=1)
    for subdirectory, duration in (("15", 15), ("full", np.inf)):
        paths = [tmp_path / subdirectory / name for name in ("ref.rttm", "hyp.rttm", "all.uem")]
        selected = results.isel(segment=results["duration"] == duration)
        expected = [selected[part].sum() for part in DER_PARTS]
        actual = run_md_eval(*paths, PROTOCOLS[protocol])["ALL"]
        np.testing.assert_allclose(actual, expected, atol=0.011)


@pytest.mark.parametrize("format_name", ["json", "textgrid", "elan", "audacity"])
def test_export_scores_equally_in_every_format(run_directory, tmp_path, format_name):
    error_rates = []
    for name in "rttm", format_name:
        out = tmp_path / name
        harness.export(run_directory, out, method="single-speaker", durations=15, format=name)
        scores = harness.score(out.glob("ref*"), out.glob("hyp*"), uem=out / "all.uem")
        error_rates.append(scores.pooled["der"])
    assert error_rates[1] == pytest.approx(error_rates[0], abs=1e-4)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({}, r"--method gmm-bic\|single-speaker"),
        ({"method": "gmm-bic"}, r"--set k=3\|4"),
        ({"method": "gmm-bic", "parameters": {"k": 5}}, "choose from 3, 4"),
        ({"method": "single-speaker", "durations": 99}, "no such results .*durations=99"),
    ],
)
def test_export_requires_exactly_one_config(run_directory, tmp_path, options, expected_message):
    with pytest.raises(harness.HarnessError, match=expected_message):
        harness.export(run_directory, tmp_path, **options)


def test_export_does_not_overwrite_different_content(run_directory, tmp_path):
    (tmp_path / "ref.rttm").write_text("user content")
    with pytest.raises(harness.HarnessError, match="exists with different content"):
        harness.export(run_directory, tmp_path, method="single-speaker", durations="full")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user content"]


def test_export_import_round_trip_preserves_scores(run_directory, tmp_path):
    (tmp_path / "journal").write_bytes((run_directory / "journal").read_bytes())
    harness.export(run_directory, tmp_path, method="gmm-bic", parameters={"k": 3}, durations="full")
    assert "=1+1" in run_cli("import", tmp_path, "--name", "=1+1", tmp_path / "hyp.rttm").stdout
    parts = harness.open_results(tmp_path)[list(DER_PARTS)].isel(segment=[-2, -1]).to_dataarray()
    assert parts["method"][-1] == "=1+1"
    np.testing.assert_allclose(parts[..., -1], parts[..., 0], atol=1e-4)
    with pytest.raises(harness.HarnessError, match="name='gmm-bic' is empty or taken"):
        harness.import_system(tmp_path, tmp_path / "hyp.rttm", name="gmm-bic")


def test_import_without_audio_or_uem(tmp_path):
    run = tmp_path / "run"
    reference = write_rttm(tmp_path / "calls.rttm", ("r", 2, 10, "a"), ("s", 0, 4, "a"))
    incomplete_hypothesis = write_rttm(tmp_path / "x.rttm", ("r", 2, 9, "x"))
    harness.import_system(
        run, incomplete_hypothesis, name="x", reference=reference, missing="silent"
    )
    longer_hypothesis = write_rttm(tmp_path / "y.rttm", ("r", 0, 15, "y"), ("s", 0, 4, "y"))
    harness.import_system(run, longer_hypothesis, name="y")
    totals = harness.open_results(run).sel(protocol="full").sum("segment")
    assert totals["miss"].values.tolist() == [5, 0]
    assert totals["false_alarm"].values.tolist() == [0, 7]

    harness.import_system(run, reference, name="x")
    results = harness.open_results(run)
    assert results["miss"].sel(config=~results["superseded"]).sum() == 0
    with pytest.raises(harness.HarnessError, match="other references"):
        harness.import_system(
            run, longer_hypothesis, name="z", reference=longer_hypothesis, dataset="calls"
        )


def test_rejected_import_creates_no_run(clips, tmp_path):
    hypothesis = write_rttm(tmp_path / "x.rttm", ("other.wav", 0, 1, "x"))
    with pytest.raises(ValueError, match=r"other\.wav"):
        harness.import_system(tmp_path / "run", hypothesis, name="x", dataset=clips)
    assert not (tmp_path / "run").exists()


def test_import_scores_only_recordings_in_reference(tmp_path):
    reference = write_rttm(tmp_path / "ref.rttm", ("a", 0, 5, "x"))
    uem = tmp_path / "all.uem"
    uem.write_text("a 1 0 9\nb 1 0 9\n")
    results = harness.import_system(
        tmp_path / "run", reference, name="s", reference=reference, uem=uem
    )
    assert list(results["recording"].values) == ["a"]


def test_replacement_reference_omits_uncovered_corpora(tmp_path):
    for name in "ab":
        reference = write_rttm(tmp_path / f"{name}.rttm", (name, 0, 5, "x"))
        harness.import_system(tmp_path / "run", reference, name="s", reference=reference)
    replacement = write_rttm(tmp_path / "other.rttm", ("b", 0, 4, "x"), ("b", 4, 5, "y"))
    [row] = harness.table(tmp_path / "run", reference=replacement, protocol="full").records()
    assert (row["dataset"], row["der"]) == ("b", pytest.approx(0.2))

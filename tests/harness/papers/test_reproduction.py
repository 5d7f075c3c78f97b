"""Both reproductions: verdicts on synthetic results, and end-to-end runs on the demo corpus."""

import json
import math
import shutil
from types import SimpleNamespace

import pytest

import harness
from harness.analysis.query.loading import load_results
from harness.papers import imseng2009
from harness.papers.claims import PooledMetric, evaluate_less_than_claim
from harness.papers.imseng2009_claims import (
    PAPER_METHODS,
    evaluate_generalization_claims,
    evaluate_optimal_range_claim,
)
from harness.papers.imseng2009_tables import TABLES_III_IV
from tests.harness.analysis.synthetic import make_results
from tests.support import run_cli, run_cli_expecting_error

METHODS = (*PAPER_METHODS, "aspg-fitted")


def compute_verdicts(error_table):
    """Evaluate the claims on errors in percent, laid out like the paper's Table III."""
    durations = (100, 300, 500, math.inf)

    def get_error(segment, config):
        row = error_table[durations.index(segment["duration"])]
        method = "aspg" if config["method"] == "aspg-fitted" else config["method"]
        return row[PAPER_METHODS.index(method)] / 100

    results = load_results(make_results(METHODS, durations=durations, error=get_error))
    claims = evaluate_generalization_claims("dev", results)
    assert all(type(claim.holds) is bool for claim in claims)  # JSON cannot encode a NumPy bool
    return [claim.verdict for claim in claims]


def test_claims_hold_on_published_table_and_fail_on_permuted_table():
    published = TABLES_III_IV["RT-06 and RT-07 MDM"]
    assert set(compute_verdicts(published)) == {"holds"}
    permuted = [(aspg, baseline + 5, cspg, ccr) for baseline, aspg, ccr, cspg in published[:3]]
    assert set(compute_verdicts([*permuted, (10, 20, 15, 12)])) == {"does not hold"}


@pytest.mark.parametrize(("scale", "expected"), [(1, True), (0.75, False), (2, False)])
def test_optimal_range_claim_accepts_equation_1_and_rejects_other_optima(scale, expected):
    durations = (50, 100, 150, 200, 250, 300, 400, 500, 650)
    optima = [
        SimpleNamespace(
            mean_speech_seconds=speech, seconds_per_gaussian=scale * (0.01 * speech + 2.6)
        )
        for speech in (0.8 * duration for duration in durations)
    ]
    assert evaluate_optimal_range_claim(optima, "dev").holds is expected
    assert evaluate_optimal_range_claim(optima[:5], "dev").verdict == "not tested"


def test_verdict_reports_insignificant_difference_and_missing_results():
    results = load_results(make_results(recordings=12))
    aspg = PooledMetric.from_results(results, "der", method="aspg", duration=100)
    baseline = PooledMetric.from_results(results, "der", method="baseline", duration=100)
    missing = PooledMetric.from_results(results, "der", method="ccr")
    assert evaluate_less_than_claim("", "", "", aspg, baseline).verdict.endswith(
        "(not significant)"
    )
    assert evaluate_less_than_claim("", "", "", aspg, missing).verdict == "not tested"


def test_imseng2009_fits_on_one_corpus_and_evaluates_on_another(clips, tmp_path, monkeypatch):
    factors = {"em_iterations": "1,2", "min_duration": "2,3", "k": "2,3", "g": "1,2"}
    settings = imseng2009.GridSettings("100,full", {"k": "2,6", "g": "2,3"}, factors)
    monkeypatch.setattr(imseng2009, "QUICK_SETTINGS", settings)
    with pytest.warns(UserWarning, match="no recording has 100 s"):
        reproduction = harness.reproduce(
            "imseng2009", "demo", clips, quick=True, out=tmp_path, workers=1
        )

    records = harness.table(tmp_path, metric="speaker_error", where={"duration": 100}).records()
    errors = {record["method"]: f"{100 * record['speaker_error']:.2f}" for record in records}
    expected_evidence = f"{errors['single-speaker']} vs. {errors['baseline']}"
    assert reproduction.claims[1].here.startswith(expected_evidence)
    verdicts_by_prefix = {
        claim.claim[:8]: claim.verdict for claim in reproduction.claims if claim.corpus == "clips"
    }
    assert verdicts_by_prefix["At 100 s"] == "not tested"
    assert verdicts_by_prefix["On full "] != "not tested"
    text = reproduction.render()
    for expected in (
        "aspg-fitted (oracle)",
        "paper: RT-06 SDM",
        "Departure. Frame subsampling",
        "Departure. Beamforming",
    ):
        assert expected in text
    assert json.loads(reproduction.render("json")) == reproduction.records()
    assert {"figure-2", "figure-3-k", "figure-4", "figure-5"} < set(reproduction.page.figures)
    assert (tmp_path / "imseng2009" / "figure-4.pdf").is_file()
    assert (tmp_path / "aspg-fitted.toml").is_file()

    with pytest.warns(UserWarning, match="no recording has 100 s"):
        resumed = harness.reproduce("imseng2009", "demo", clips, quick=True, out=tmp_path)
    assert resumed.render() == text


def test_delgado2014_matches_table_command_and_resumes(clips, tmp_path):
    command = ["reproduce", "delgado2014", "--dataset", clips, "--quick", "--out", tmp_path]
    assert "Already done: 0" in run_cli(*command, "--dry-run").stdout
    claims = json.loads(run_cli(*command, "--workers", 1, "--format", "json").stdout)
    assert "Tasks to run: 0" in run_cli(*command, "--dry-run").stdout
    per_show_table = harness.table(
        tmp_path, where=["method=binary-key-ilp-oracle", "k=25"], best="theta", best_per="recording"
    )
    (claim,) = (claim for claim in claims if claim["claim"].startswith("With each show's best θ"))
    assert claim["here"].startswith(f"{100 * per_show_table.records()[0]['der']:.2f} vs.")
    assert "(oracle)" in claims[-1]["claim"]
    page = (tmp_path / "delgado2014.html").read_text()
    for expected in ("Table 2.", "26 mel bands", "at most 2,000 segments"):
        assert expected in page


def test_delgado2014_tunes_on_dataset_even_if_the_run_has_another_corpus_first(clips, tmp_path):
    for name in "ab":
        shutil.copytree(clips, tmp_path / name, ignore=shutil.ignore_patterns(f"[!{name}].*"))
    options = {"out": tmp_path / "run", "workers": 1, "progress": False}
    harness.sweep(tmp_path / "a", durations="full", method="single-speaker", **options)
    reproduction = harness.reproduce(
        "delgado2014", tmp_path / "b", tmp_path / "a", quick=True, **options
    )
    tuned_claims = {
        claim.corpus: claim.claim for claim in reproduction.claims if "θ from" in claim.claim
    }
    assert "θ from b (oracle)," in tuned_claims["b"]
    assert "θ from b," in tuned_claims["a"]


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["imseng"], "did you mean 'imseng2009'"),
        (["imseng2009", "--eval", "demo", "nonexistent"], "nonexistent"),
        (["imseng2009", "demo"], "go after --eval"),
        (["delgado2014", "--sad", "reference,builtin"], "takes one speech source"),
        (["delgado2014", "--figure-format", "gif"], "unknown figure format"),
    ],
)
def test_invalid_arguments_are_rejected_before_writing(tmp_path, arguments, expected_message):
    stderr = run_cli_expecting_error("reproduce", *arguments, "--dataset", "demo", cwd=tmp_path)
    assert expected_message in stderr
    assert not list(tmp_path.iterdir())

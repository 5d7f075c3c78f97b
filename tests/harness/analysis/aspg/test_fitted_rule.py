"""The ASPG fit, on synthetic results with a known optimum."""

import itertools
import json
import math

import numpy as np
import pytest
from scipy.stats import linregress

import harness
from harness.analysis.statistics import resampling
from harness.common.errors import HarnessError
from harness.store.schema import DONE, FAILED, FORMAT_VERSION
from tests.harness.analysis.synthetic import (
    make_aspg_error_function,
    make_config_grid,
    make_results,
)
from tests.support import run_cli

DURATIONS = (100, 200, 400, math.inf)


@pytest.fixture(scope="module")
def noisy_results():
    """Results with unequal fractions of speech, and enough noise to change the best k and g."""
    configs = make_config_grid(k=(2, 4, 8), g=(3, 4))
    error = make_aspg_error_function(0.02, 8, 4, 0.4)
    results = make_results(configs, recordings=9, durations=DURATIONS, error=error)
    speech_fractions = np.random.default_rng(0).uniform(0.5, 1, (results.sizes["segment"], 1))
    return results.assign(speech=results["speech"] * speech_fractions)


def convert_to_dataframe(results):
    frame = results.isel(protocol=0)[["confusion", "scored", "speech"]].to_dataframe()
    return frame.assign(gaussians=frame["k"] * frame["g"])


def fit_with_scipy(frame):
    """Return slope, intercept and r by Section V of the paper, in pandas and SciPy."""
    sums = frame.groupby(["duration", "k", "g"])[["confusion", "scored"]].sum()
    optima = (sums["confusion"] / sums["scored"]).groupby("duration").idxmin().tolist()
    best = frame[frame.set_index(["duration", "k", "g"]).index.isin(optima)]
    line = linregress(best["speech"], best["speech"] / best["gaussians"])
    return line.slope, line.intercept, line.rvalue


@pytest.mark.parametrize(("slope", "intercept", "g"), [(0.01, 2.6, 4), (0.004, 1.5, 3), (0, 3, 5)])
def test_known_line_is_recovered(slope, intercept, g):
    configs = make_config_grid(k=range(1, 45), g=(3, 4, 5))
    error = make_aspg_error_function(slope, intercept, g)
    results = make_results(configs, durations=(150, 300, 450, 600), error=error)
    regression = harness.fit(results).regression
    assert regression.slope.value == pytest.approx(slope, abs=0.0006)
    assert regression.intercept.value == pytest.approx(intercept, abs=0.2)
    assert (regression.g.value, regression.g.low, regression.g.high) == (g, g, g)


def test_fit_matches_scipy(noisy_results):
    regression = harness.fit(noisy_results).regression
    actual = regression.slope.value, regression.intercept.value, regression.r.value
    assert actual == pytest.approx(fit_with_scipy(convert_to_dataframe(noisy_results)))


def test_bootstrap_selects_the_optima_again_in_each_resample(noisy_results, monkeypatch):
    monkeypatch.setattr(resampling, "RESAMPLE_COUNT", 60)
    frame = convert_to_dataframe(noisy_results)
    slope = harness.fit(noisy_results, seed=3).regression.slope
    recording_indices = frame["recording"].str.removeprefix("dev").astype(int)
    resampled_slopes = []
    for weights in resampling.draw_bootstrap_weights(9, seed=3):
        rows = np.repeat(np.arange(len(frame)), weights[recording_indices].astype(int))
        resampled_slopes.append(fit_with_scipy(frame.iloc[rows])[0])
    group_sizes = frame.xs(0, level="config").groupby("recording")[["speech"]].sum().to_numpy()
    expected = resampling.compute_percentile_interval(
        np.array([slope.value]), np.array(resampled_slopes)[:, None], group_sizes
    )
    assert (slope.low, slope.high) == pytest.approx(expected.ravel())


def test_null_distribution_matches_exhaustive_enumeration(noisy_results):
    segments = convert_to_dataframe(noisy_results).xs(0, level="config")
    speech, duration_codes = segments["speech"], segments["duration"].factorize()[0]
    gaussian_counts = (noisy_results["k"] * noisy_results["g"]).to_numpy()
    correlations = [
        np.corrcoef(speech, speech / np.array(counts)[duration_codes])[0, 1]
        for counts in itertools.product(gaussian_counts, repeat=len(DURATIONS))
    ]
    regression = harness.fit(noisy_results).regression
    expected_median = np.median(correlations)
    expected_fraction = np.mean(np.array(correlations) >= regression.r.value)
    assert np.median(regression.null_correlations) == pytest.approx(expected_median, abs=0.02)
    assert regression.null_exceedance_fraction == pytest.approx(expected_fraction, abs=0.03)


def test_failed_segment_is_excluded_for_all_configs_and_reported(noisy_results):
    results = noisy_results.copy(deep=True)
    results["status"][0, 1] = FAILED
    rule = harness.fit(results)
    remaining = convert_to_dataframe(noisy_results.isel(segment=slice(1, None)))
    assert rule.regression.slope.value == pytest.approx(fit_with_scipy(remaining)[0])
    assert "Failed (*): gmm-bic k=2 g=4 on 1 segment" in rule.render()


def test_one_recording_gives_a_line_without_intervals(noisy_results):
    rule = harness.fit(noisy_results, where={"recording": "dev8"})
    assert json.loads(rule.render("json"))["slope_low"] is None
    assert "No intervals" in rule.render()


@pytest.mark.parametrize(
    ("configs", "options"),
    [
        (make_config_grid(k=(2, 4), g=(3, 4)), {"durations": [100]}),
        (make_config_grid(k=[16], g=[5]), {}),
        (["aspg"], {}),
        (
            make_config_grid(k=(2, 4), g=[3]),
            {"status": lambda segment, _: FAILED if segment["duration"] == 100 else DONE},
        ),
    ],
)
def test_insufficient_results_are_rejected_with_a_sweep_hint(configs, options):
    with pytest.raises(HarnessError, match=r"sweep with --method gmm-bic --durations .* --k "):
        harness.fit(make_results(configs, **options))


def test_other_parameters_must_be_constant_and_are_saved(tmp_path):
    results = make_results(make_config_grid(k=(2, 4), g=(3, 4), min_duration=(1.0, 2.0)))
    with pytest.raises(HarnessError, match="--where min_duration=1"):
        harness.fit(results)
    rule = harness.fit(results, where="min_duration=2")
    path = rule.save(tmp_path / "rule.toml", 'my "rule" \\ é')
    (config,) = harness.make_grid("demo", method=path).iter_configs()
    assert (config.method, config.parameters["min_duration"]) == ('my "rule" \\ é', 2)
    assert config.parameters["slope"] == pytest.approx(rule.regression.slope.value, rel=1e-3)
    assert config.parameters["gaussians"] == rule.regression.g.value


def test_save_replaces_only_a_saved_rule(noisy_results, tmp_path):
    rule = harness.fit(noisy_results)
    unrelated_path = tmp_path / "grid.toml"
    unrelated_path.write_text("k = 4")
    with pytest.raises(HarnessError, match="not a rule"):
        rule.save(unrelated_path)
    assert unrelated_path.read_text() == "k = 4"
    rule_path = rule.save(tmp_path / "rule.toml")
    assert rule.save(rule_path).is_file()


def test_fit_command_saves_a_rule_that_diarize_accepts(noisy_results, clips, tmp_path):
    attributes = {"journal_bytes": 0, "format_version": FORMAT_VERSION}
    noisy_results.assign_attrs(attributes).to_netcdf(tmp_path / "results.nc")
    record = json.loads(run_cli("fit", tmp_path, "--format", "json").stdout)
    assert record["slope"] == pytest.approx(fit_with_scipy(convert_to_dataframe(noisy_results))[0])
    assert (record["paper_slope"], record["paper_r"]) == (0.01, 0.68)
    rule_path = tmp_path / "aspg-fitted.toml"
    process = run_cli(
        "diarize", clips / "a.wav", "--method", rule_path, "--speech", clips / "a.rttm"
    )
    assert process.stdout.startswith("SPEAKER a ")


def test_fit_divides_by_the_k_that_was_used(noisy_results):
    used_k = np.minimum(noisy_results["k"], noisy_results["speech"] // 40 + 1)
    results = noisy_results.assign(used_k=used_k.transpose("segment", "config"))
    frame = convert_to_dataframe(results)
    frame["gaussians"] = np.minimum(frame["k"], frame["speech"] // 40 + 1) * frame["g"]
    regression = harness.fit(results).regression
    actual = regression.slope.value, regression.intercept.value, regression.r.value
    assert actual == pytest.approx(fit_with_scipy(frame))
    assert actual != pytest.approx(fit_with_scipy(convert_to_dataframe(noisy_results)))

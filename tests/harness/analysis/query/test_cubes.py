"""`harness.cube` and `harness.iterations` on synthetic results."""

import math

import pytest

from harness.analysis.query.cubes import cube, iterations
from harness.analysis.tables.metric_table import table
from tests.harness.analysis.synthetic import add_trace, make_config_grid, make_results


def test_cube_has_one_cell_for_each_configuration():
    configs = [
        *make_config_grid("ilp", theta=[0.5, 0.6]),
        *make_config_grid(k=[16, 4], g=[5, 3])[:3],
        "aspg",
    ]
    results = make_results(
        configs, error=lambda _, config: (config.get("k", 0) + config.get("g", 0) / 10) / 100
    )
    der = cube(results, "gmm-bic")["der"]
    assert der.dims == ("duration", "k", "g")
    assert der["duration"].to_numpy().tolist() == [100, math.inf]
    expected = [math.nan, 0.045, 0.163, 0.165]
    assert der.sel(duration=100).to_numpy().ravel() == pytest.approx(expected, nan_ok=True)
    assert cube(results, "aspg")["der"].dims == ("duration",)


def test_all_iterations_pool_the_same_segments():
    results = add_trace(make_results(recordings=2, durations=[math.inf]), [3, 5])
    expected = [0.2, 0.1, 0, 0.1 * 250 / 400, 0.2 * 250 / 400]
    for runs in (results, [make_results(["ccr"], dataset="other"), results]):
        metrics = iterations(runs, "baseline").squeeze()
        assert metrics["der"].to_numpy() == pytest.approx(expected)
        assert metrics["speakers_found"].to_numpy().tolist() == [4, 3, 2, 1.5, 1]
    records = table(results, iterations=True).records()
    assert [record["der"] for record in records] == pytest.approx(expected)
    (best,) = table(results, best="iteration").records()
    assert (best["iteration"], best["der"], best["oracle"]) == (2, 0, True)

"""The syntax of `where` filters."""

import math

import numpy as np
import pytest

from harness.analysis.tables.metric_table import table
from tests.harness.analysis.synthetic import make_config_grid, make_results


def get_selected_values(results, axis, where):
    return [record[axis] for record in table(results, where=where).records()]


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("k=4,16", [None, 4, 16]),
        ("k = 8.0", [None, 8]),
        ("k!=8", [None, 4, 16]),
        ("k>=8", [None, 8, 16]),
        ("k=4:8", [None, 4, 8]),
        ("k=4:16:12", [None, 4, 16]),
        ("method!=aspg", [4, 8, 16]),
        ({"k": np.array([4]), "method": "gmm-bic"}, [4]),
    ],
)
def test_parameter_filter_does_not_apply_to_methods_without_the_parameter(where, expected):
    results = make_results(["aspg", *make_config_grid(k=[4, 8, 16])], durations=[math.inf])
    assert get_selected_values(results, "k", where) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("theta=0.6:0.7", [0.6, 0.65, 0.7]),
        ("theta=0.5:0.9:0.1", [0.6, 0.7, 0.9]),
        ({"theta": 0.5700000000000001}, [0.57]),
    ],
)
def test_filter_on_decimal_values(where, expected):
    configs = make_config_grid(theta=[0.57, 0.6, 0.65, 0.7, 0.9])
    results = make_results(configs, durations=[math.inf])
    assert get_selected_values(results, "theta", where) == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("duration=100s,full", [100, "full"]),
        ("duration=100s:200s", [100, 200]),
        ("duration=200:full", [200, "full"]),
        ("duration<full", [100, 200]),
        ({"duration": math.inf}, ["full"]),
    ],
)
def test_filter_on_durations(where, expected):
    results = make_results(["aspg"], durations=[100, 200, math.inf])
    assert get_selected_values(results, "duration", where) == expected

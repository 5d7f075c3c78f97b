"""Metric definitions, and their computation from each container of parts."""

import doctest

import numpy as np
import pytest
import xarray as xr

from harness.scoring import metrics
from harness.scoring.metrics import METRICS, PARTS

pytestmark = pytest.mark.filterwarnings("error")

DER = METRICS["der"]
# The three cases: a regular one, errors with no scored time, and a missing result.
PARTS_BY_NAME = {
    "scored": np.array([16.0, 0.0, np.nan]),
    "miss": np.array([2.0, 0.0, np.nan]),
    "false_alarm": np.array([1.0, 3.0, np.nan]),
    "confusion": np.array([5.0, 0.0, np.nan]),
}
EXPECTED_DER = [0.5, np.nan, np.nan]


def test_metrics_use_exactly_the_defined_parts():
    used_parts = set()
    for metric in METRICS.values():
        used_parts.update(metric.numerator, [metric.denominator])
    assert used_parts == set(PARTS)


def test_compute_from_array_reads_parts_from_last_axis():
    parts = np.column_stack([PARTS_BY_NAME.get(name, np.ones(3)) for name in PARTS])
    np.testing.assert_array_equal(DER.compute_from_parts(parts), EXPECTED_DER, strict=True)
    np.testing.assert_array_equal(DER.sum_numerator(parts), [8, 3, np.nan])
    assert DER.compute_from_parts(parts[0]) == 0.5


def test_compute_from_mapping_of_arrays():
    np.testing.assert_array_equal(DER.compute_from_parts(PARTS_BY_NAME), EXPECTED_DER, strict=True)


@pytest.mark.parametrize("index", range(3))
def test_compute_from_mapping_of_floats(index):
    parts = {name: float(values[index]) for name, values in PARTS_BY_NAME.items()}
    value = DER.compute_from_parts(parts)
    assert type(value) is float
    np.testing.assert_equal(value, EXPECTED_DER[index])


def test_compute_from_dataset_preserves_coordinates():
    coordinates = {"segment": ["a", "b", "c"]}
    variables = {name: ("segment", values) for name, values in PARTS_BY_NAME.items()}
    parts = xr.Dataset(variables, coordinates)
    expected = xr.DataArray(EXPECTED_DER, coordinates)
    xr.testing.assert_equal(DER.compute_from_parts(parts), expected)
    xr.testing.assert_equal(DER.compute_from_parts(parts.isel(segment=0)), expected[0])


def test_docstring_example():
    assert doctest.testmod(metrics) == (0, 1)

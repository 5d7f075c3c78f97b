"""Tests of parsing and formatting parameter values and ranges."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.common.errors import HarnessError
from harness.common.parameter_values import (
    expand_axis_values,
    format_value,
    parse_range,
    parse_value,
)
from harness.registry.resolver import methods, resolve_system
from tests.support import run_cli


def convert_axis(method, name, specification):
    parameter = resolve_system(method).parameters[name]
    return [parameter.convert_value(value) for value in expand_axis_values(name, specification)]


@pytest.mark.parametrize(
    ("specification", "expected"),
    [
        ("4,8,16", [4, 8, 16]),
        (" 4, 8, ", [4, 8]),
        ("3:6", [3, 4, 5, 6]),
        ("2:9:3,20", [2, 5, 8, 20]),
        (4.0, [4]),
        (range(2, 4), [2, 3]),
        (np.array([2, 3]), [2, 3]),
        ([2, "4:5"], [2, 4, 5]),
    ],
)
def test_lists_and_ranges(specification, expected):
    values = convert_axis("gmm-bic", "k", specification)
    assert values == expected
    assert {type(value) for value in values} == {int}


@pytest.mark.parametrize("specification", ["0.5:0.9:0.01", np.arange(0.5, 0.905, 0.01)])
def test_decimal_ranges_are_exact(specification):
    assert convert_axis("gmm-bic", "min_duration", specification) == [
        n / 100 for n in range(50, 91)
    ]


def test_axis_mixes_keywords_and_numbers():
    assert convert_axis("aspg", "shortlist", "3,ALL") == [3, "all"]
    assert convert_axis("aspg", "speakers", "none,2") == [None, 2]


@pytest.mark.parametrize(
    ("specification", "cause"),
    [
        ("0", "k must be an integer from 1"),
        ("2.5", "an integer"),
        ("many", "not 'many'"),
        ("6:3", "is not increasing"),
        ("1:5:0", "is not increasing"),
        ("0.5:0.9", "write 0.5:0.9:STEP"),
        ("1:1e30", "more than 100,000 values"),
        ("", "no values"),
        ([[1]], "not a number"),
    ],
)
def test_invalid_values_are_rejected(specification, cause):
    with pytest.raises(HarnessError, match=cause):
        convert_axis("gmm-bic", "k", specification)


TOKENS = [*"019:::,.-+e \0é٣", "0.5", "1e99", "1e-99", "9" * 400, "nan", "inf", "none", "true"]


@settings(max_examples=500)
@given(st.sampled_from(["k", "min_duration"]), st.lists(st.sampled_from(TOKENS), max_size=8))
def test_arbitrary_text_is_converted_or_rejected_by_axis_name(axis, tokens):
    try:
        values = convert_axis("gmm-bic", axis, "".join(tokens))
    except HarnessError as error:
        message = str(error)
    else:
        assert values
        assert all(type(value) in (int, float) and 0 <= value < math.inf for value in values)
        return
    assert axis in message


def test_every_built_in_parameter_has_a_description():
    parameters = [p for system in methods().values() for p in system.parameters.values()]
    assert [p.name for p in parameters if not p.description] == []


def test_methods_command():
    assert "aspg: " in run_cli("methods").stdout
    assert "slope=0.01 (a number" in run_cli("methods", "aspg").stdout


@pytest.mark.parametrize("text", ["3:6", "2:9:3", "0.5:0.9:0.01"])
def test_range_contains_the_values_that_it_expands_to(text):
    value_range = parse_range(text)
    assert all(float(value) in value_range for value in expand_axis_values("x", text))
    assert float(value_range.stop) + 1 not in value_range


def test_range_without_a_step_is_an_interval():
    assert 0.65 in parse_range("0.6:0.7")
    assert 0.65 not in parse_range("0.6:0.7:0.1")


@pytest.mark.parametrize("value", [None, True, 3, 0.57, 1e-7, "all", np.float64(4), np.False_])
def test_formatted_value_parses_back(value):
    assert parse_value(format_value(value)) == value

"""Selection of a configuration by the values of its axes."""

import pytest

from harness.common.config_selection import (
    AmbiguousConfigError,
    find_matching_configs,
    select_config,
)
from harness.common.errors import HarnessError

CONFIGS = [
    {"method": "single-speaker"},
    {"method": "gmm-bic", "k": 3, "speakers": None},
    {"method": "gmm-bic", "k": 4, "speakers": None},
    {"method": "gmm-bic", "k": 4, "speakers": 2},
    {"method": "007", "model": "1.0"},
]


@pytest.mark.parametrize(
    ("criteria", "expected"),
    [
        ({"method": "single-speaker"}, 0),
        ({"k": 3}, 1),
        ({"k": "3.0"}, 1),
        ({"k": 4, "speakers": "none"}, 2),
        ({"method": "007", "model": "1.0"}, 4),
    ],
)
def test_select_config_matches_values_and_their_text(criteria, expected):
    assert select_config(CONFIGS, criteria) == expected


@pytest.mark.parametrize(
    ("criteria", "message"),
    [
        ({"method": "gmm-bik"}, "did you mean 'gmm-bic'"),
        ({"method": "gmm-bic", "k": 5}, "unknown k '5': choose from 3, 4"),
        ({"method": "single-speaker", "k": 3}, "unknown parameter 'k'"),
    ],
)
def test_select_config_rejects_unknown_axes_and_values(criteria, message):
    with pytest.raises(HarnessError, match=message):
        select_config(CONFIGS, criteria)


def test_ambiguity_error_names_the_first_varying_axis():
    with pytest.raises(AmbiguousConfigError, match=r"parameters\['k'\] \(--set k=3\|4\)") as raised:
        select_config(CONFIGS, {"method": "gmm-bic"})
    assert raised.value.indices == [1, 2, 3]


def test_find_matching_configs_treats_absent_empty_and_none_as_equal():
    assert find_matching_configs(CONFIGS, {"k": "", "model": ""}) == [0]
    assert find_matching_configs(CONFIGS, {"method": "gmm-bic", "speakers": ""}) == [1, 2]
    assert find_matching_configs(CONFIGS, {"k": 5}) == []

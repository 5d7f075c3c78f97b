"""Parsing of search ranges, and the values that the sampler proposes within them."""

import pytest

from harness.common.errors import HarnessError
from harness.registry.resolver import resolve_system
from harness.scoring.protocol import PROTOCOLS
from harness.store.search_records import Search, SearchAxis, Trial
from harness.tuning.sampler import MAX_RECENT_TRIALS, propose_points
from harness.tuning.search_space import contains_value, parse_search_space

SYSTEM = resolve_system("binary-key-ilp")


def make_search(axes, metric="der"):
    protocol = PROTOCOLS["forgiving"]
    return Search("key", "name", "method", (), None, "reference", 1, metric, protocol, axes, 0, 1)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("theta", "0:1", SearchAxis(0.0, 1.0)),
        ("theta", " .3 : .8 : 0.2", SearchAxis(0.3, 0.7, 0.2)),
        ("input-factor", "1e-2:10:LOG", SearchAxis(0.01, 10.0, is_logarithmic=True)),
        ("k", "10:31:5", SearchAxis(10, 30, 5)),
        ("speakers", "2:8", SearchAxis(2, 8)),
        ("speakers", "none,2:3", SearchAxis(choices=(None, 2, 3))),
        ("resegment", [True, "false"], SearchAxis(choices=(True, False))),
        ("similarity", "jaccard, cosine", SearchAxis(choices=("jaccard", "cosine"))),
    ],
)
def test_axis_is_parsed_with_the_type_of_its_parameter(name, values, expected):
    (axis,) = parse_search_space(SYSTEM, {name: values}).values()
    assert repr(axis) == repr(expected)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ({}, "search is empty"),
        ({"thta": "0:1"}, "theta"),
        ({"theta": "0.8:0.4"}, "LOW must be less than HIGH"),
        ({"theta": "0:2"}, "up to 1"),
        ({"theta": "0:1:log"}, "LOW above 0"),
        ({"theta": "0:1:2"}, "STEP must be"),
        ({"theta": "0.4-0.8"}, "write LOW:HIGH"),
        ({"theta": 0.5}, "use --set"),
        ({"theta": (0.4, 0.8)}, '"0.4:0.8" for a range'),
        ({"k": "1.5:9"}, "must be an integer"),
        ({"k": "2:9:0.5"}, "must be an integer"),
        ({"similarity": "0:1"}, "similarity must be"),
    ],
)
def test_invalid_search_is_rejected(search, message):
    with pytest.raises(HarnessError, match=message):
        parse_search_space(SYSTEM, search)


def test_proposals_are_distinct_repeatable_and_within_the_axes():
    ranges = {"theta": "0.3:0.8:0.025", "input_factor": "0.01:10:log", "key_share": "0.1:0.5"}
    axes = parse_search_space(SYSTEM, ranges | {"k": "2:100:log", "speakers": "none,2"})
    search = make_search(axes)
    history = []
    for _ in range(4):
        points = propose_points(search, history, (), 8)
        assert len(set(points)) == 8
        assert propose_points(search, history, (), 3) == points[:3]
        for point in points:
            parameters = dict(zip(axes, point, strict=True))
            assert all(contains_value(axes[name], value) for name, value in parameters.items())
            assert all(len(str(value)) <= 7 for value in point)
            history.append(Trial("key", len(history) + 1, parameters, "complete", 1, point[0]))


@pytest.mark.parametrize(("metric", "sign"), [("der", 1), ("purity", -1)])
def test_sampler_remembers_an_optimum_that_precedes_the_recent_trials(metric, sign):
    values = [0.2 + i / 1000 for i in range(25)] + [0.5 + i / 400 for i in range(MAX_RECENT_TRIALS)]
    history = [
        Trial("key", number, {"theta": value}, "complete", 1, sign * abs(value - 0.2))
        for number, value in enumerate(values, 1)
    ]
    points = propose_points(make_search({"theta": SearchAxis(0.0, 1.0)}, metric), history, (), 4)
    assert all(abs(theta - 0.2) < 0.1 for (theta,) in points)

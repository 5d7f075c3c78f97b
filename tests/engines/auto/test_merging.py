"""Selection of a level of the cluster hierarchy."""

import numpy as np
import pytest

from harness_engines.auto.merging import Level, select_level

MERGE_LOG_ODDS = [0, 2, -1, 3, -2, 1]
HIERARCHY = [Level(np.arange(6 - index), {"x": odds}) for index, odds in enumerate(MERGE_LOG_ODDS)]


@pytest.mark.parametrize(("max_count", "expected_count"), [(6, 3), (3, 3), (2, 1)])
def test_best_allowed_level_is_selected_past_an_unlikely_merge(max_count, expected_count):
    level = select_level(HIERARCHY, {"x": 1}, range(1, max_count + 1))
    assert len(level.labels) == expected_count

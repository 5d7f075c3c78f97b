"""The amount of audio in a set of tasks, from which a pool estimates the remaining time."""

from collections import defaultdict
from collections.abc import Iterable

from harness.execution.batching import Task


def sum_seconds_by_category(tasks: Iterable[Task]) -> dict[str, float]:
    """Return the total `audio_seconds` of `tasks` for each `cost_category`."""
    seconds = defaultdict[str, float](float)
    for task in tasks:
        seconds[task.cost_category] += task.audio_seconds
    return seconds

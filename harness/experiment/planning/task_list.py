"""A sweep's diarization tasks, stored by segment and expanded on iteration."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched, zip_longest
from typing import NamedTuple

from harness.experiment.tasks.diarization import DiarizationTask, SegmentContext, TaskConfig

MAX_SEGMENTS_PER_ROUND = 512  # bounds the memory for tasks that are expanded but not yet yielded


class SegmentTasks(NamedTuple):
    """The tasks of one segment and speech source: one for each of `config_groups`."""

    context: SegmentContext
    config_groups: list[list[TaskConfig]]  # shared by the segments that have the same groups
    audio_seconds: float
    locality_key: str

    def expand_tasks(self) -> list[DiarizationTask]:
        """Create the tasks."""
        context, config_groups, audio_seconds, locality_key = self
        return [
            DiarizationTask(context, configs, configs[0].method_name, audio_seconds, locality_key)
            for configs in config_groups
        ]


@dataclass(frozen=True)
class TaskList:
    """Yields the tasks of `segments` in order, any number of times.

    Tasks with a locality key, which have cached stages, follow in rounds of one per segment.
    Consecutive ones would otherwise need the same stage, and one worker would compute it while the
    others wait.
    """

    segments: list[SegmentTasks]

    def __iter__(self) -> Iterator[DiarizationTask]:
        for segment in self.segments:
            if not segment.locality_key:
                yield from segment.expand_tasks()
        staged_segments = (segment for segment in self.segments if segment.locality_key)
        for segments in batched(staged_segments, MAX_SEGMENTS_PER_ROUND, strict=False):
            for round_tasks in zip_longest(*map(SegmentTasks.expand_tasks, segments)):
                yield from filter(None, round_tasks)

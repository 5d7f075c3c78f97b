"""The summary of a sweep that is planned but not run."""

from dataclasses import dataclass
from pathlib import Path

from harness_datasets.messages import format_count


@dataclass(frozen=True)
class DryRun:
    """A summary of the work that a sweep would do.

    Attributes
    ----------
    run
        The run directory.
    segments, configurations, result_count
        The size of the grid.
    done
        The number of the grid's results that the run already has.
    tasks
        The number of tasks to run.
    audio_hours, task_hours
        Hours of audio in the segments, and summed over the tasks.
    script
        The Slurm job script or the Kubernetes manifest; empty for other clusters.
    reasons
        One sentence for each cause of computing a stored result again.
    missing_software
        One sentence for each program or isolated environment that this machine lacks.
    """

    run: Path
    segments: int
    configurations: int
    result_count: int
    done: int
    tasks: int
    audio_hours: float
    task_hours: float
    script: str
    reasons: tuple[str, ...] = ()
    missing_software: tuple[str, ...] = ()

    def __str__(self) -> str:
        lines = [
            f"Run:          {self.run}",
            f"Segments:     {self.segments:,} ({self.audio_hours:.2f} hours of audio)",
            f"Results:      {self.result_count:,} "
            f"({format_count(self.configurations, 'configuration')})",
            f"Already done: {self.done:,}",
            f"Tasks to run: {self.tasks:,} ({self.task_hours:.2f} hours of audio)",
        ]
        return "\n".join([*lines, *self.reasons, *self.missing_software, "", self.script]).rstrip()

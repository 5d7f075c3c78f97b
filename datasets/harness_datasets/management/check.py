"""`check_dataset`: the statistics and problems of a corpus."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness_datasets.audio.header import SAMPLE_RATE
from harness_datasets.audio.reader import Audio
from harness_datasets.dataset import Recording
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.index.corpus_index import Problem
from harness_datasets.index.validation import build_dataset
from harness_datasets.management.locations import read_corpus_index
from harness_datasets.spans import Seconds, as_spans, merge_spans, sum_durations


@dataclass(frozen=True)
class RecordingSummary:
    """Statistics of one recording inside its UEM. The names are also JSON and CSV fields.

    Attributes
    ----------
    recording : str
        Recording id.
    group : str
        Resampling group.
    seconds : float
        Evaluated duration.
    speech : float
        Seconds with at least one active speaker.
    overlap : float
        Seconds with at least two active speakers.
    speakers : int
        Number of speakers.
    """

    recording: str
    group: str
    seconds: Seconds
    speech: Seconds
    overlap: Seconds
    speakers: int


@dataclass(frozen=True)
class DatasetReport:
    """The result of `check_dataset`.

    Attributes
    ----------
    name, condition, note : str
        As in `Dataset`.
    recordings : tuple of RecordingSummary
        Statistics of each recording, sorted by id.
    problems : tuple of Problem
        Errors, followed by warnings.
    """

    name: str
    condition: str
    note: str
    recordings: tuple[RecordingSummary, ...]
    problems: tuple[Problem, ...]

    @property
    def hours(self) -> float:
        """Total evaluated duration in hours."""
        return sum(summary.seconds for summary in self.recordings) / 3600


def check_dataset(spec: str | Path, *, decode: bool = True) -> DatasetReport:
    """Run the checks of `load_dataset`, and return the problems instead of raising them.

    Parameters
    ----------
    spec : str or Path
        `NAME[:CONDITION]` or `PATH[:OPTION]...`, as for `load_dataset`.
    decode : bool, default True
        Also decode the evaluated audio, which detects corrupt or silent files.

    Returns
    -------
    DatasetReport
        Statistics of each recording, and all problems.
    """
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always", DatasetWarning)
        index = read_corpus_index(spec)
        dataset = build_dataset(index, need_audio=True)
    problems = index.problems + [Problem(str(warning.message)) for warning in caught_warnings]
    if decode:
        for recording in dataset.recordings:
            problems += _find_audio_problems(recording)
    problems_by_message: dict[str, Problem] = {}
    for problem in sorted(problems, key=lambda problem: not problem.fatal):
        problems_by_message.setdefault(problem.message, problem)
    return DatasetReport(
        dataset.name,
        dataset.condition,
        dataset.note,
        recordings=tuple(map(_summarize_recording, dataset.recordings)),
        problems=tuple(problems_by_message.values()),
    )


def _summarize_recording(recording: Recording) -> RecordingSummary:
    spans_by_speaker = recording.reference.group_by_speaker(recording.uem)
    spans = np.concatenate([as_spans(), *spans_by_speaker.values()])
    # With starts and ends sorted independently, a start before the previous end is an overlap.
    starts, ends = np.sort(spans, axis=0).T
    overlap_spans = merge_spans(np.column_stack([starts[1:], ends[:-1]]))
    return RecordingSummary(
        recording.id,
        recording.group,
        seconds=sum_durations(recording.uem),
        speech=sum_durations(merge_spans(spans)),
        overlap=sum_durations(overlap_spans),
        speakers=len(spans_by_speaker),
    )


def _find_audio_problems(recording: Recording) -> list[Problem]:
    if recording.audio is None or recording.audio.error_message or not len(recording.uem):
        return []
    start_sample = round(recording.uem.min() * SAMPLE_RATE)
    stop_sample = round(recording.uem.max() * SAMPLE_RATE)
    messages = []
    for path in recording.audio.paths:
        try:
            blocks = Audio((path,), recording.audio.channel).read_blocks(start_sample, stop_sample)
            # any() would stop at the first nonzero block and miss later corruption.
            nonzero_block_count = sum(bool(block.any()) for block in blocks)
        except DatasetError as error:
            messages.append(str(error))
            continue
        if nonzero_block_count == 0 and len(recording.reference):
            messages.append(f"{path} is silent, but its reference has speech; check the file")
    return [Problem(message) for message in messages]

"""The task that diarizes one audio file, without a reference."""

from typing import NamedTuple

import numpy as np

from harness.cache.cached_source import open_source
from harness.common.gpus import require_gpus
from harness.common.parameter_values import Value
from harness.dependencies.module_state import ModuleAttribute, apply_attributes
from harness.experiment.tasks.detection import UserDetector, detect_speech
from harness.experiment.tasks.failures import format_error
from harness.registry.system import Target, load_method
from harness.store.stored_turns import StoredTurns
from harness_datasets.audio.reader import Audio
from harness_datasets.spans import Spans, as_spans, intersect_spans
from harness_datasets.turns import Turns
from harness_engines.excerpt import Excerpt
from harness_engines.speech import Speech

type SpeechInput = Spans | str | UserDetector  # speech regions, or the detector to run


class FileTask(NamedTuple):
    """One audio file, with its speech and the method in a form that a worker can load."""

    recording_id: str
    audio: Audio
    speech: SpeechInput
    target: Target
    attributes: tuple[ModuleAttribute, ...]
    parameters: dict[str, Value]
    gpu_count: int
    cost_category: str
    audio_seconds: float


def diarize_file(task: FileTask) -> Turns | str:
    """Return the turns of one file, or an error message."""
    require_gpus(task.gpu_count)
    regions = as_spans([0, task.audio_seconds])
    try:
        with open_source(task.audio, regions) as source:
            if isinstance(task.speech, np.ndarray):
                speech = Speech(intersect_spans(regions, task.speech))
            else:
                attributes = () if isinstance(task.speech, str) else task.speech.tracking.attributes
                with apply_attributes(attributes):
                    speech = detect_speech(task.speech, source, regions)
            method = load_method(task.target)
            excerpt = Excerpt(source, 0.0, task.audio_seconds, speech.spans, speech.overlap)
            with apply_attributes(task.attributes):
                hypothesis = method.run(excerpt, method.parameters(**task.parameters))
            # The same validation and labels as in a sweep.
            turns = StoredTurns.from_hypothesis(hypothesis).to_turns()
            return _sort_and_renumber_turns(turns)
    except Exception as error:
        return format_error(error)


def _sort_and_renumber_turns(turns: Turns) -> Turns:
    """Sort `turns` by start time, and number the speakers in order of first appearance."""
    order = np.argsort(turns.spans[:, 0], kind="stable")
    _, first_turn_indices, speakers = np.unique(
        turns.speakers[order], return_index=True, return_inverse=True
    )
    speaker_ranks = first_turn_indices.argsort().argsort()
    return Turns(turns.spans[order], speaker_ranks[speakers], turns.labels[: len(speaker_ranks)])

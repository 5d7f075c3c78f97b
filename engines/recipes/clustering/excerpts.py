"""The excerpts on which the clustering weights are fitted, and the error of a labeling."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from compose_corpora import get_call_fold

from harness.scoring.metrics import PARTS
from harness.scoring.protocol import PROTOCOLS
from harness.scoring.scorer import Scorer
from harness_datasets.audio.reader import Audio
from harness_datasets.formats import read_turns
from harness_datasets.spans import (
    as_spans,
    intersect_spans,
    merge_spans,
    subtract_spans,
    sum_durations,
)
from harness_datasets.turns import Turns
from harness_engines.arrays import SAMPLE_RATE, Labels, Spans
from harness_engines.auto.engine import MIN_FRAMES_TO_COUNT_SPEAKERS
from harness_engines.excerpt import Excerpt
from harness_engines.source import Waveform

# The development corpora, and the durations in seconds of the segments cut from each.
SEGMENT_SECONDS_BY_CORPUS = {
    "meetings-dev": (30, 100, 300),
    "shows-dev": (30, 100),
    "calls-dev": (),
}
# The error of these categories is the fraction of excerpts with more than one cluster.
MONOLOGUE_CATEGORIES = ("meetings-dev solo", "shows-dev solo", "calls-dev solo", "monologue")
MIN_SOLO_SECONDS = {"meetings-dev": 40, "shows-dev": 40, "calls-dev": 10}


@dataclass(frozen=True)
class TrainingExcerpt:
    """An excerpt with its reference. `fold` is empty unless all its voices are in one fold."""

    category: str
    fold: str
    excerpt: Excerpt
    reference: Turns

    @property
    def is_monologue(self) -> bool:
        return self.category in MONOLOGUE_CATEGORIES

    def measure_error(self, frame_labels: Labels) -> tuple[float, float]:
        """Return the seconds of confusion and the scored seconds, or 0 or 1 of 1 in a monologue."""
        if self.is_monologue:
            return float(np.ptp(frame_labels) > 0), 1.0
        hypothesis = self.excerpt.hypothesis(frame_labels)
        turns = Turns.from_labels(hypothesis.spans, list(map(str, hypothesis.speakers)))
        scorer = Scorer(self.reference, self.excerpt.speech, [PROTOCOLS["forgiving"]])
        parts = dict(zip(PARTS, scorer.score(turns)[0], strict=True))
        return parts["confusion"], parts["scored"]


def generate_excerpts(audio_path: Path) -> Iterator[TrainingExcerpt]:
    """Yield the excerpts of one recording, whose RTTM file is next to `audio_path`."""
    corpus = audio_path.parent.name
    reference = read_turns(audio_path.with_suffix(".rttm"))[audio_path.stem]
    category, fold = (corpus, "") if corpus in SEGMENT_SECONDS_BY_CORPUS else corpus.split("-")
    if corpus == "calls-dev":
        fold = get_call_fold(reference)
    audio = Audio((audio_path,))
    seconds = audio.get_duration()
    source = Waveform(np.concatenate(list(audio.read_blocks(0, round(seconds * SAMPLE_RATE)))))
    for excerpt_category, speech in _generate_speech_spans(category, reference, seconds):
        excerpt = Excerpt(source, 0, max(seconds, speech.max(initial=0)), speech)
        if len(excerpt.frames) >= MIN_FRAMES_TO_COUNT_SPEAKERS:
            yield TrainingExcerpt(excerpt_category, fold, excerpt, reference)


def _generate_speech_spans(
    category: str, reference: Turns, seconds: float
) -> Iterator[tuple[str, Spans]]:
    """Yield the category and the speech of each excerpt of a recording.

    The first is the full recording. A development corpus also yields fixed-length segments, and
    the non-overlapped speech of each main speaker, truncated at random.
    """
    speech = reference.get_speech_spans()
    yield category, speech
    if category not in SEGMENT_SECONDS_BY_CORPUS:
        return
    for duration in SEGMENT_SECONDS_BY_CORPUS[category]:
        for start in range(0, int(seconds) - duration + 1, max(duration, 100)):
            segment = as_spans([(start, start + duration)])
            yield f"{category} {duration}", intersect_spans(speech, segment)
    rng = np.random.default_rng(int(seconds))
    for speaker_index in range(len(reference.labels)):
        is_speaker = reference.speakers == speaker_index
        solo_spans = subtract_spans(
            merge_spans(reference.spans[is_speaker]), merge_spans(reference.spans[~is_speaker])
        )
        solo_seconds = sum_durations(solo_spans)
        if solo_seconds > MIN_SOLO_SECONDS[category]:
            duration = np.exp(rng.uniform(np.log(10), np.log(solo_seconds)))
            last_index = np.searchsorted(np.diff(solo_spans).cumsum(), duration)
            yield f"{category} solo", solo_spans[: last_index + 1]

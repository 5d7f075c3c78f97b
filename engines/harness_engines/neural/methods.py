"""The parameters and the `Method` definition of `neural`."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from msgspec import Meta

from harness_engines.auto.features import FEATURES
from harness_engines.auto.methods import AUTO
from harness_engines.auto.overlap import assign_overlap_speakers
from harness_engines.auto.parameters import SpeakerCount
from harness_engines.auto.sections import read_section_features, split_into_sections
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method

if TYPE_CHECKING:
    from harness_engines.neural.engine import EmbeddedSection

VERSION = "1"
MIN_FRAMES_TO_COUNT_SPEAKERS = 150

type State = tuple[Excerpt, list[EmbeddedSection]]  # no section if the speech is too short to embed


@dataclass(frozen=True, kw_only=True)
class Neural(SpeakerCount):
    """Parameters of the `neural` method."""

    budget: Annotated[
        Annotated[float, Meta(ge=0.1, le=1000)] | Literal["all"],
        Meta(description="Seconds of speech to embed, relative to the default"),
    ] = 1.0


def embed_excerpt(excerpt: Excerpt, budget: float) -> State:
    """Embed part of the speech of `excerpt`, as the relative `budget` allows."""
    # numba and SciPy are slow to import.
    from harness_engines.auto.engine import can_separate_speakers
    from harness_engines.neural.embedder import load_embedder
    from harness_engines.neural.engine import EmbeddedSection

    sections = split_into_sections(len(excerpt.frames))
    any_count = SpeakerCount().allowed_counts
    embedded_sections = []
    for section in sections:
        features = read_section_features(excerpt, section)
        if len(sections) > 1 or can_separate_speakers(
            features, any_count, MIN_FRAMES_TO_COUNT_SPEAKERS
        ):
            embedded_sections.append(
                EmbeddedSection.from_excerpt(excerpt, section, features, load_embedder(), budget)
            )
    return excerpt, embedded_sections


def label_speakers(state: State, parameters: Neural) -> Hypothesis:
    """Find the speakers among the embedded windows, and assign all speech and overlap to them."""
    from harness_engines.neural.embedder import load_embedder
    from harness_engines.neural.engine import find_speakers, label_frames, score_spans

    excerpt, sections = state
    allowed_counts = parameters.allowed_counts
    embedded_seconds = sum(
        float(section.seeds.seconds.sum() + section.probes.seconds.sum()) for section in sections
    )
    if sum(len(section.seeds) for section in sections) < allowed_counts.start:
        hypothesis = AUTO.run(excerpt, parameters)  # it can split speech more finely than windows
        return replace(hypothesis, used={"embedded_seconds": embedded_seconds})
    speakers = find_speakers(sections, allowed_counts)
    labels = label_frames(sections, speakers.labels)
    hypothesis = excerpt.hypothesis(labels, embedded_seconds=embedded_seconds)
    embedder = load_embedder().apply_gain(min(section.gain for section in sections))
    score_overlap = partial(score_spans, excerpt, embedder, speakers)
    return assign_overlap_speakers(hypothesis, excerpt.overlap, score_overlap)


def compute_version() -> str:
    """Return the method's version, which includes the SHA-256 digest of the model."""
    from harness_engines.neural.embedder import load_embedder

    return f"{VERSION}:{AUTO.version}:{load_embedder().model.sha256}"


def _get_budget(parameters: Neural, speech_seconds: float) -> float:
    return math.inf if parameters.budget == "all" else parameters.budget


NEURAL: Method[Neural, State] = Method(
    "Clusters speaker embeddings of part of the speech, with nothing to tune.",
    Neural,
    embed_excerpt,
    label_speakers,
    shared=_get_budget,
    version=compute_version,
    features=(FEATURES,),
    has_stages=True,
    modules=("harness_engines.neural.engine", "harness_engines.neural.embedder"),
)

"""The `Method` definition of `auto`."""

from functools import partial

from harness_engines.auto.features import FEATURES
from harness_engines.auto.overlap import assign_overlap_speakers
from harness_engines.auto.parameters import SpeakerCount
from harness_engines.auto.sections import read_section_features
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method


def diarize_excerpt(excerpt: Excerpt, parameters: SpeakerCount) -> Hypothesis:
    """Cluster the speech frames of `excerpt`, and add a second speaker in detected overlap."""
    from harness_engines.auto.engine import cluster_speech  # numba is slow to import

    read_features = partial(read_section_features, excerpt)
    labels = cluster_speech(read_features, excerpt.frames, parameters.allowed_counts)
    return assign_overlap_speakers(excerpt.hypothesis(labels), excerpt.overlap)


AUTO: Method[SpeakerCount, Hypothesis] = Method(
    "Finds the speakers and their number, with nothing to tune.",
    SpeakerCount,
    diarize_excerpt,
    version="4",
    features=(FEATURES,),
    modules=("harness_engines.auto.engine",),
)

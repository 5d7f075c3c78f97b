"""The trivial baseline method, which assigns all speech to one speaker."""

import numpy as np

from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.method import Method, NoParameters


def assign_single_speaker(excerpt: Excerpt, parameters: NoParameters) -> Hypothesis:
    """Label every speech region of `excerpt` as speaker 0."""
    return Hypothesis(excerpt.speech, np.zeros(len(excerpt.speech), np.int64))


SINGLE_SPEAKER = Method("All speech is one speaker.", NoParameters, assign_single_speaker)

"""Sections of at most 20 minutes of speech, in which a long recording is processed.

They bound the memory, keep the time linear, and keep the learned models within their training
range.
"""

import math
from itertools import pairwise

from harness_engines.arrays import FRAME_RATE, Floats
from harness_engines.auto.features import FEATURES
from harness_engines.excerpt import Excerpt

MAX_SECTION_FRAMES = 20 * 60 * FRAME_RATE


def split_into_sections(frame_count: int) -> list[slice]:
    """Divide `frame_count` speech frames into the fewest sections of equal length."""
    section_count = max(math.ceil(frame_count / MAX_SECTION_FRAMES), 1)
    bounds = [frame_count * index // section_count for index in range(section_count + 1)]
    return [slice(start, stop) for start, stop in pairwise(bounds)]


def read_section_features(excerpt: Excerpt, section: slice) -> Floats:
    """Read `auto`'s features for one section of an excerpt's speech frames."""
    frames = excerpt.frames[section]
    if len(frames) == len(excerpt.frames):
        return excerpt.features(FEATURES)
    start_frame, stop_frame = int(frames[0]), int(frames[-1]) + 1
    return excerpt.source.read_features(FEATURES, start_frame, stop_frame, frames - start_frame)

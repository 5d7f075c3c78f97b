"""Array type aliases, and the sample rate and frame rate that all engines use."""

import numpy as np
from numpy.typing import NDArray

SAMPLE_RATE = 16_000  # samples per second
FRAME_RATE = 100  # frames per second; frame i covers i / 100 to (i + 1) / 100 seconds
HOP_SAMPLES = SAMPLE_RATE // FRAME_RATE

type Floats = NDArray[np.float32]
type Indices = NDArray[np.int64]  # array indices or counts
type Labels = NDArray[np.int64]  # non-negative cluster or speaker labels
type Spans = NDArray[np.float64]  # (n_spans, 2): start and end in seconds of the recording

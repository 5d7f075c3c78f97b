"""Resemblyzer's speaker embeddings with spectral clustering, as a method for `harness sweep`.

docs/methods.md explains how to install and run it.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from resemblyzer import VoiceEncoder
from scipy.sparse.csgraph import laplacian
from sklearn.cluster import spectral_clustering

from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis

SAMPLES_PER_FRAME = 160
MIN_SPEECH_FRAMES = 500  # shorter speech is labeled as one speaker
MIN_NEIGHBOR_COUNT = 6
TARGET_RMS = 10 ** (-30 / 20)  # −30 dBFS, the level at which the encoder was trained


@dataclass
class Parameters:
    """Parameters of the method. Each field can be swept with `--set`."""

    windows_per_second: float = 2.0
    neighbours: float = 0.1  # fraction of the windows to which each window is connected
    max_speakers: int = 20  # upper bound on the estimated number of speakers


@cache  # each worker loads the model once
def load_encoder() -> VoiceEncoder:
    """Load the pretrained speaker encoder."""
    return VoiceEncoder("cpu", verbose=False)


def spectral(excerpt: Excerpt, parameters: Parameters) -> Hypothesis:
    """Resemblyzer d-vectors, clustered spectrally."""
    frame_indices = excerpt.frames
    if len(frame_indices) < MIN_SPEECH_FRAMES:
        return excerpt.hypothesis(np.zeros(len(frame_indices), int))

    # Concatenate the speech, normalize its level, and embed sliding windows.
    samples = np.pad(excerpt.samples(), (0, SAMPLES_PER_FRAME))
    speech = samples[frame_indices[:, None] * SAMPLES_PER_FRAME + np.arange(SAMPLES_PER_FRAME)]
    speech = speech.ravel() * (TARGET_RMS / (speech.std() + 1e-9))
    _, embeddings, windows = load_encoder().embed_utterance(
        speech, return_partials=True, rate=parameters.windows_per_second
    )

    # Build a nearest-neighbor graph. Its largest eigengap gives the number of speakers.
    similarity = embeddings @ embeddings.T
    neighbor_fraction = max(parameters.neighbours, MIN_NEIGHBOR_COUNT / len(embeddings))
    thresholds = np.quantile(similarity, 1 - neighbor_fraction, axis=1, keepdims=True)
    adjacency = (similarity >= thresholds).astype(float)
    affinity = (adjacency + adjacency.T) / 2 + 1e-4  # the offset keeps the graph connected
    eigenvalues = np.linalg.eigvalsh(laplacian(affinity, normed=True))
    speaker_count = np.diff(eigenvalues[: parameters.max_speakers + 1]).argmax() + 1
    window_labels = spectral_clustering(affinity, n_clusters=speaker_count, random_state=0)

    # Label each frame like the window with the nearest center.
    centers = np.array([(window.start + window.stop) / 2 / SAMPLES_PER_FRAME for window in windows])
    boundaries = (centers[1:] + centers[:-1]) / 2
    nearest_windows = np.searchsorted(boundaries, np.arange(len(frame_indices)))
    return excerpt.hypothesis(window_labels[nearest_windows])

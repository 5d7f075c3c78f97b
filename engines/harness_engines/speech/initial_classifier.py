"""The initial speech classifier: one hidden layer over the features around each frame.

`engines/recipes/speech/train.py` fits its weights.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from harness_engines.arrays import Floats
from harness_engines.speech.features import SpeechFeatures

WEIGHTS_PATH = Path(__file__).with_name("initial_classifier.txt")
# Each feature is averaged over these ranges of frame offsets: the central 0.2 s, and 1 s each way.
CONTEXT_WINDOWS = ((-50, -20), (-20, -5), (-5, 5), (5, 20), (20, 50))


class _Network(NamedTuple):
    hidden_weights: Floats  # (n_inputs, n_units)
    hidden_biases: Floats  # (n_units,)
    output_weights: Floats  # (n_units,)
    output_bias: np.float32


def compute_initial_log_odds(features: SpeechFeatures) -> Floats:
    """Compute the speech log-odds per frame. Returns a float32 array of shape (n_frames,)."""
    network = _load_network()
    inputs = build_network_inputs(features)
    activations = np.maximum(inputs @ network.hidden_weights + network.hidden_biases, 0)
    return activations @ network.output_weights + network.output_bias


def build_network_inputs(features: SpeechFeatures) -> Floats:
    """Clip the features and average them over each of the `CONTEXT_WINDOWS`.

    Clipping prevents one extreme sound from dominating the output.

    Parameters
    ----------
    features : SpeechFeatures
        Features of consecutive frames.

    Returns
    -------
    ndarray of shape (n_frames, n_inputs)
    """
    voicing = np.clip(features.voicing - 2.5, 0, 3)
    voiced_log_energy = np.average(features.log_energy, weights=voicing**2 + 1e-6)
    level = features.low_band_level + features.high_band_level
    level_change = abs(np.diff(level, prepend=level[0]))
    columns = [
        voicing,
        np.clip(features.transient_voicing - 2, 0, 3),
        features.ripple_depth,
        features.stationarity_60ms,
        features.stationarity_140ms,
        np.minimum(features.low_band_level, 0.6),
        np.minimum(features.high_band_level, 0.6),
        np.minimum(features.bass_level, 3),
        np.minimum(features.low_band_level, 3),
        np.minimum(features.high_band_level, 3),
        np.minimum(features.spectral_flux, 2),
        np.minimum(level_change, 2),
        np.clip(features.log_energy - voiced_log_energy, -7, 0),
    ]
    return _average_context_windows(np.column_stack(columns))


def _average_context_windows(frames: Floats) -> Floats:
    """Map shape (n_frames, n_columns) to (n_frames, len(CONTEXT_WINDOWS) * n_columns)."""
    radius = CONTEXT_WINDOWS[-1][1]
    padded = np.pad(frames, ((radius + 1, radius), (0, 0)), "symmetric")
    cumulative_sums = padded.cumsum(axis=0, dtype=float)
    means = []
    for start, stop in CONTEXT_WINDOWS:
        sums_to_start = cumulative_sums[radius + start :][: len(frames)]
        sums_to_stop = cumulative_sums[radius + stop :][: len(frames)]
        means.append((sums_to_stop - sums_to_start) / (stop - start))
    return np.concatenate(means, axis=1, dtype=np.float32)


@cache
def _load_network() -> _Network:
    """Load the weights file, which has a column per hidden unit.

    The rows follow the fields of `_Network`. The last row is the output bias, padded with zeros.
    """
    rows = np.loadtxt(WEIGHTS_PATH, np.float32)
    return _Network(rows[:-3], rows[-3], rows[-2], rows[-1].sum())

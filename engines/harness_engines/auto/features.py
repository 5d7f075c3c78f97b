"""The frame features of `auto`: MFCCs and the frame's level."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from harness_engines.arrays import HOP_SAMPLES, Floats
from harness_engines.mfcc import Mfcc
from harness_engines.source import Signal

CEPSTRA = Mfcc(coefficients=35, bands=52)
# The level follows the coefficients that the GMM features use, and precedes the last ones that
# enter the second moments.
LEVEL_COLUMN = 19
BATCH_FRAMES = 4096
POWER_FLOOR = 1e-20


@dataclass(frozen=True)
class MfccWithLevel:
    """35 MFCCs, with the log energy of the differentiated signal in column `LEVEL_COLUMN`."""

    version: ClassVar[int] = 100 * CEPSTRA.version + 1

    def extract(self, signal: Signal, start_frame: int, stop_frame: int, /) -> Floats:
        """Compute the features of a range of frames, of shape (n_frames, 36)."""
        features = np.empty((stop_frame - start_frame, CEPSTRA.coefficients + 1), np.float32)
        for start in range(start_frame, stop_frame, BATCH_FRAMES):
            stop = min(start + BATCH_FRAMES, stop_frame)
            cepstra = CEPSTRA.extract(signal, start, stop)
            levels = _compute_levels(signal, start, stop)
            rows = slice(start - start_frame, stop - start_frame)
            features[rows] = np.insert(cepstra, LEVEL_COLUMN, levels, axis=1)
        return features


def _compute_levels(signal: Signal, start_frame: int, stop_frame: int) -> Floats:
    """Compute the log energy of each frame, with half weight on the two adjacent frames."""
    first_sample = (start_frame - 1) * HOP_SAMPLES - 1
    samples = signal.read_samples(first_sample, (stop_frame + 1) * HOP_SAMPLES)
    hops = np.diff(samples).reshape(-1, HOP_SAMPLES)
    energies = np.vecdot(hops, hops)
    smoothed = energies[1:-1] + (energies[:-2] + energies[2:]) / 2
    return np.asarray(np.log(smoothed + POWER_FLOOR))


FEATURES = MfccWithLevel()

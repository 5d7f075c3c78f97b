"""The binary key background model (KBM): single Gaussians that cover a recording's speakers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Indices, Labels
from harness_engines.binary_key import kbm_kernels
from harness_engines.clustering.sampling import sample_indices_evenly
from harness_engines.gmm.frames import TiledFrames
from harness_engines.gmm.mixture import VARIANCE_FLOOR
from harness_engines.jit.simd import LANE_COUNT, allocate_aligned

BLOCKS_PER_BATCH = 1024  # the costs of one batch fit in the CPU cache


@dataclass(frozen=True, eq=False)
class Gaussians:
    """A sequence of Gaussians with diagonal covariances.

    Attributes
    ----------
    means, variances : ndarray of shape (n_gaussians, n_features)
    """

    means: NDArray[np.float64]
    variances: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, indices: slice | Indices) -> Self:
        return type(self)(self.means[indices], self.variances[indices])


def train_kbm(
    features: Floats, *, size: int = 896, pool_size: int = 2000, window_frames: int = 200
) -> Gaussians:
    """Fit a pool of Gaussians to evenly spaced windows, and select the most dissimilar ones.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
        Standardized features.
    size : int
        Number of Gaussians to select.
    pool_size : int
        Number of windows. If there are too few frames, the pool and the KBM shrink in proportion.
    window_frames : int
        Number of frames per window.

    Returns
    -------
    Gaussians
        The KBM in order of selection, starting with the Gaussian that fits its window best.
    """
    window_frames = min(window_frames, len(features))
    starts = sample_indices_evenly(len(features) - window_frames + 1, pool_size)
    moments = kbm_kernels.sum_windows(features, starts, window_frames) / window_frames
    means, mean_squares = np.hsplit(moments, 2)
    sample_variances = mean_squares - means**2
    pool = Gaussians(means, np.maximum(sample_variances, VARIANCE_FLOOR))
    # −2 × the mean log-likelihood of each window under its Gaussian, up to a constant.
    costs = (np.log(pool.variances) + sample_variances / pool.variances).sum(axis=1)
    count = max(1, round(size * len(pool) / pool_size))
    indices, _ = select_farthest_gaussians(pool, int(costs.argmin()), count)
    return pool[indices]


def select_farthest_gaussians(
    pool: Gaussians, first_index: int, count: int
) -> tuple[Indices, Floats]:
    """Repeatedly select the Gaussian that is farthest from its nearest selected one.

    The distance is the symmetric Kullback-Leibler divergence (KL2).

    Parameters
    ----------
    pool : Gaussians
    first_index : int
        Index in `pool` of the first Gaussian to select.
    count : int
        Number of Gaussians to select, at most `len(pool)`.

    Returns
    -------
    indices : ndarray of shape (count,)
        Indices in `pool`, in order of selection.
    distances : ndarray of shape (count,)
        Distance of each to its nearest predecessor; infinity for the first.
    """
    terms = np.hstack([pool.means, pool.variances, 1 / pool.variances], dtype=np.float32)
    tiles = TiledFrames.from_features(terms).tiles
    min_distances = allocate_aligned(len(tiles), 1, LANE_COUNT)
    min_distances.flat[: len(pool)] = np.inf
    min_distances.flat[len(pool) :] = -np.inf  # padding lanes are never selected
    indices, distances = np.full(count, first_index), np.full(count, np.inf, np.float32)
    kbm_kernels.select_farthest_points(terms, tiles, min_distances, indices, distances)
    return indices, distances


def find_top_gaussians(features: Floats, kbm: Gaussians, count: int = 5) -> NDArray[np.int16]:
    """Find the most likely Gaussians of each frame.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
    kbm : Gaussians
    count : int
        Number of Gaussians per frame. It is reduced to `len(kbm)` if it is larger.

    Returns
    -------
    ndarray of shape (count, n_frames)
        Indices in `kbm`, with the most likely in the first row.
    """
    scales = 1 / np.sqrt(kbm.variances)
    offsets = np.log(kbm.variances).sum(axis=1, keepdims=True)
    terms = np.hstack([scales, -scales * kbm.means, offsets], dtype=np.float32)
    top_gaussians = np.empty((min(count, len(kbm)), len(features)), np.int16)
    kbm_kernels.rank_gaussians(TiledFrames.from_features(features).tiles, terms, top_gaussians)
    return top_gaussians


def assign_blocks(features: Floats, gaussians: Gaussians, block_frames: int) -> Labels:
    """Assign each block of consecutive frames to its most likely Gaussian.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
    gaussians : Gaussians
    block_frames : int
        Number of frames per block. The last block may be shorter.

    Returns
    -------
    ndarray of shape (n_frames,)
        Index in `gaussians` for each frame.
    """
    starts = np.arange(0, len(features), block_frames)
    # −2 × the log-likelihood of a frame x is coefficients · [x, x²] + offset, up to a constant.
    precisions = 1 / gaussians.variances
    coefficients = np.hstack([-2 * gaussians.means * precisions, precisions])
    offsets = (gaussians.means**2 * precisions + np.log(gaussians.variances)).sum(axis=1)
    block_labels = []
    for batch_starts in np.array_split(starts, 1 + len(starts) // BLOCKS_PER_BATCH):
        block_sizes = np.minimum(len(features) - batch_starts, block_frames)
        costs = kbm_kernels.sum_windows(features, batch_starts, block_frames) @ coefficients.T
        costs += np.outer(block_sizes, offsets)
        block_labels.append(costs.argmin(axis=1))
    return np.concatenate(block_labels).repeat(block_frames)[: len(features)]

"""Initialization, training and scoring of diagonal-covariance GMMs on standardized features."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from harness_engines.arrays import Floats
from harness_engines.gmm import kernels
from harness_engines.gmm.frames import TiledFrames

VARIANCE_FLOOR = 0.01  # added to every variance
SPLIT_OFFSET = 0.2  # standard deviations by which a split moves each of the two means
EM_ITERATIONS_PER_DOUBLING = 3


class Gmm(NamedTuple):
    """A Gaussian mixture model with diagonal covariances.

    Attributes
    ----------
    weights : ndarray of shape (n_gaussians,)
    means, variances : ndarray of shape (n_gaussians, n_features)
    """

    weights: Floats
    means: Floats
    variances: Floats


def initialize_gmm(features: Floats, gaussian_count: int) -> Gmm:
    """Initialize a GMM deterministically, with one Gaussian per equal chunk of the frames.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
        At least one frame.
    gaussian_count : int
        Number of Gaussians. It is reduced to `n_frames` if it is larger.

    Returns
    -------
    Gmm
    """
    chunks = np.array_split(features, min(gaussian_count, len(features)))
    return Gmm(
        np.full(len(chunks), 1 / len(chunks), np.float32),
        np.array([chunk.mean(axis=0) for chunk in chunks], np.float32),
        np.array([chunk.var(axis=0) + VARIANCE_FLOOR for chunk in chunks], np.float32),
    )


def split_heaviest_gaussian(gmm: Gmm) -> Gmm:
    """Return a copy of `gmm` in which the Gaussian with the largest weight is split in two."""
    heaviest = int(gmm.weights.argmax())
    weights, means, variances = (np.concatenate([array, array[heaviest, None]]) for array in gmm)
    offset = SPLIT_OFFSET * np.sqrt(variances[heaviest])
    weights[[heaviest, -1]] /= 2
    means[heaviest] -= offset
    means[-1] += offset
    return Gmm(weights, means, variances)


def compute_sufficient_statistics(gmm: Gmm, frames: TiledFrames) -> Floats:
    """Compute the sufficient statistics of EM (the E step).

    Parameters
    ----------
    gmm : Gmm
        The model that determines the responsibilities.
    frames : TiledFrames
        The frames x to sum over.

    Returns
    -------
    ndarray of shape (n_gaussians, 2 * n_features + 1)
        The sums of [x, x², 1], weighted by each Gaussian's responsibility.
    """
    return kernels.run_e_step(frames.tiles, frames.tile_sizes, *gmm)


def fit_gmm(initial_gmm: Gmm, frames: TiledFrames, iteration_count: int) -> Gmm:
    """Train a GMM by expectation-maximization (EM).

    Parameters
    ----------
    initial_gmm : Gmm
        The starting point. It is not modified.
    frames : TiledFrames
        The training frames.
    iteration_count : int
        Exact number of EM iterations; there is no convergence test.

    Returns
    -------
    Gmm
    """
    gmm = Gmm(*(array.copy() for array in initial_gmm))
    for _ in range(iteration_count):
        statistics = compute_sufficient_statistics(gmm, frames)
        kernels.run_m_step(statistics, VARIANCE_FLOOR, *gmm)
    return gmm


def fit_gmm_by_splitting(features: Floats, gaussian_count: int) -> Gmm:
    """Train a GMM from a single Gaussian, alternately doubling its size and running EM.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)
        The training frames.
    gaussian_count : int
        Final number of Gaussians.

    Returns
    -------
    Gmm
    """
    frames = TiledFrames.from_features(features)
    # A single Gaussian converges in one iteration from any initialization.
    gmm = fit_gmm(initialize_gmm(features[:1], 1), frames, 1)
    while len(gmm.weights) < gaussian_count:
        split_count = min(len(gmm.weights), gaussian_count - len(gmm.weights))
        for _ in range(split_count):
            gmm = split_heaviest_gaussian(gmm)
        gmm = fit_gmm(gmm, frames, EM_ITERATIONS_PER_DOUBLING)
    return gmm


def fit_merged_gmm(
    gmms: Sequence[Gmm], frames: Sequence[TiledFrames], iteration_count: int
) -> tuple[Gmm, float]:
    """Train one GMM, initialized with the Gaussians of two, on the frames of both.

    Parameters
    ----------
    gmms : sequence of two Gmm
        The models to merge. Each is weighted by its fraction of the frames.
    frames : sequence of two TiledFrames
        The frames of each model.
    iteration_count : int
        Number of EM iterations.

    Returns
    -------
    gmm : Gmm
        The merged model.
    log_likelihood : float
        Total log-likelihood of all frames under `gmm`, in nats.
    """
    first, second = gmms
    pooled_frames = frames[0] + frames[1]
    first_fraction = frames[0].frame_count / pooled_frames.frame_count
    weights = [first.weights * first_fraction, second.weights * (1 - first_fraction)]
    initial_gmm = Gmm(
        np.concatenate(weights, dtype=np.float32),
        np.concatenate([first.means, second.means]),
        np.concatenate([first.variances, second.variances]),
    )
    gmm = fit_gmm(initial_gmm, pooled_frames, iteration_count)
    return gmm, float(compute_log_likelihoods([gmm], pooled_frames).sum(dtype=float))


def compute_log_likelihoods(gmms: Sequence[Gmm], frames: TiledFrames) -> Floats:
    """Compute the log-likelihood of each frame under each GMM.

    Parameters
    ----------
    gmms : sequence of Gmm
    frames : TiledFrames

    Returns
    -------
    ndarray of shape (n_gmms, n_frames)
        Log-likelihoods in nats.
    """
    log_likelihoods = np.empty((len(gmms), frames.frame_count), np.float32)
    for gmm, row in zip(gmms, log_likelihoods, strict=True):
        kernels.score_frames(frames.tiles, frames.tile_sizes, *gmm, row)
    return log_likelihoods


@dataclass(frozen=True, eq=False)
class LazyLogLikelihoods:
    """The result of `compute_log_likelihoods`, of which only the requested slices are computed.

    The complete matrix of 64 GMMs and 10 hours would take 0.9 GB.

    Attributes
    ----------
    gmms : sequence of Gmm
    features : ndarray of shape (n_frames, n_features)
    """

    gmms: Sequence[Gmm]
    features: Floats

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of GMMs and frames."""
        return len(self.gmms), len(self.features)

    def __getitem__(self, key: tuple[slice, slice], /) -> Floats:
        gmm_slice, frame_slice = key
        frames = TiledFrames.from_features(self.features[frame_slice])
        return compute_log_likelihoods(self.gmms[gmm_slice], frames)

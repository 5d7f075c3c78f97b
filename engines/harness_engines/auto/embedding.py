"""A speaker embedding for each block of 0.25 s, learned from the recording itself.

Phonetic content changes within a second and the speaker does not. Whitening by the covariance of
neighboring blocks therefore suppresses the content, and leaves mostly the speaker.
"""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.ndimage import uniform_filter1d

from harness_engines.arrays import Floats
from harness_engines.gmm.frames import TiledFrames, standardize_features
from harness_engines.gmm.mixture import Gmm, compute_log_likelihoods, fit_gmm_by_splitting

FRAMES_PER_BLOCK = 25
COVARIANCE_COEFFICIENTS = 30  # leading coefficients that enter the second moments
EPSILON = np.float32(1e-12)

PHONETIC_CLASS_COUNT = 8
CLASS_COEFFICIENTS = 8  # leading coefficients from which the classes are learned
CLASS_NORMALIZATION_FRAMES = 400  # window of the moving average subtracted from them
MAX_CLASS_TRAINING_FRAMES = 20_000
POSTERIOR_TEMPERATURE = 5  # softens the posteriors, because a block has few frames
OCCUPANCY_FLOOR = np.float32(1e-3)
CLASS_VARIANCE_FLOOR = np.float32(0.01)

NEIGHBORHOOD_BLOCKS = 15  # this many consecutive blocks usually have one speaker
MIN_SHRINKAGE = 0.1  # as a fraction of the mean variance


def compute_embeddings(features: Floats) -> Floats:
    """Compute one embedding per block.

    Parameters
    ----------
    features : ndarray of shape (n_blocks * FRAMES_PER_BLOCK, n_coefficients)
        Standardized features.

    Returns
    -------
    ndarray of shape (n_blocks, n_dimensions)
        Embeddings with zero mean and a mean squared norm of 1.
    """
    unit_frames = split_into_blocks(normalize_rows(features))
    statistics = [
        unit_frames.sum(axis=1),
        _compute_second_moments(unit_frames[..., :COVARIANCE_COEFFICIENTS]),
        _compute_class_offsets(features),
    ]
    embeddings = normalize_rows(np.hstack([_center_and_scale(rows) for rows in statistics]))
    del statistics  # lowers the peak memory
    return _center_and_scale(_whiten_local_variation(embeddings))


def split_into_blocks(frames: Floats) -> Floats:
    """Reshape (n_frames, n_columns) to (n_blocks, FRAMES_PER_BLOCK, n_columns)."""
    return frames.reshape(-1, FRAMES_PER_BLOCK, frames.shape[1])


def normalize_rows(rows: Floats) -> Floats:
    """Scale each row to unit Euclidean norm."""
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows) + EPSILON)[:, None])


def _center_and_scale(rows: Floats) -> Floats:
    """Give `rows` zero mean and a mean squared norm of 1, in place, and return them."""
    rows -= rows.mean(axis=0)
    rows /= np.sqrt(np.vecdot(rows, rows).mean() + EPSILON)
    return rows


def _compute_second_moments(block_frames: Floats) -> Floats:
    """Compute the upper triangle of each block's second-moment matrix, one row per block."""
    rows, columns = np.triu_indices(block_frames.shape[2])
    moments: Floats = (block_frames.mT @ block_frames)[:, rows, columns]
    moments[:, rows == columns] *= np.sqrt(0.5)  # a square has twice the variance of a product
    return moments


def _compute_class_offsets(features: Floats) -> Floats:
    """Compute each block's offset from the recording's mean of each phonetic class.

    The result has shape (n_blocks, PHONETIC_CLASS_COUNT * n_coefficients).
    """
    posteriors = _compute_class_posteriors(features)
    occupancies = posteriors.sum(axis=0)[:, None] + OCCUPANCY_FLOOR
    means = posteriors.T @ features / occupancies
    mean_squares = posteriors.T @ features**2 / occupancies
    variances = np.maximum(mean_squares - means**2, 0) + CLASS_VARIANCE_FLOOR

    block_posteriors = split_into_blocks(posteriors)
    offsets: Floats = block_posteriors.mT @ split_into_blocks(features)
    offsets -= block_posteriors.sum(axis=1)[..., None] * means
    offsets /= np.sqrt(variances * occupancies)
    return offsets.reshape(len(offsets), -1)


def _compute_class_posteriors(features: Floats) -> Floats:
    """Compute the posteriors of broad phonetic classes, of shape (n_frames, n_classes).

    Subtracting a moving average from the spectral envelope keeps the speaker out of the classes.
    """
    envelope = features[:, :CLASS_COEFFICIENTS]
    moving_average = uniform_filter1d(envelope, CLASS_NORMALIZATION_FRAMES, axis=0)
    envelope = standardize_features(envelope - moving_average)
    stride = 1 + len(envelope) // MAX_CLASS_TRAINING_FRAMES
    gmm = fit_gmm_by_splitting(envelope[::stride], PHONETIC_CLASS_COUNT)
    class_models = [
        Gmm(gmm.weights[index, None], gmm.means[index, None], gmm.variances[index, None])
        for index in range(PHONETIC_CLASS_COUNT)
    ]
    log_likelihoods = compute_log_likelihoods(class_models, TiledFrames.from_features(envelope))
    likelihoods = np.exp((log_likelihoods - log_likelihoods.max(axis=0)) / POSTERIOR_TEMPERATURE)
    return np.ascontiguousarray((likelihoods / likelihoods.sum(axis=0)).T)


def _whiten_local_variation(embeddings: Floats) -> Floats:
    """Whiten by the scatter of the embeddings around their moving average. Overwrites the input."""
    residuals = uniform_filter1d(embeddings, NEIGHBORHOOD_BLOCKS, axis=0)
    residuals -= embeddings
    scatter = residuals.T @ residuals
    del residuals  # lowers the peak memory

    # The fewer blocks per dimension, the noisier the scatter and the stronger the shrinkage.
    block_count, dimension_count = embeddings.shape
    shrinkage = dimension_count / block_count + MIN_SHRINKAGE
    ridge = shrinkage * scatter.trace() / dimension_count
    scatter[np.diag_indices(dimension_count)] += ridge + EPSILON
    factor = cholesky(scatter.T, lower=True, overwrite_a=True, check_finite=False)
    whitened = solve_triangular(
        factor, embeddings.T, lower=True, overwrite_b=True, check_finite=False
    )
    return np.asarray(whitened.T)

"""Standardization of feature frames, and their memory layout for the SIMD kernels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harness_engines.arrays import Floats, Indices
from harness_engines.gmm.kernels import gather_tiles
from harness_engines.jit.simd import LANE_COUNT, allocate_aligned

MIN_STANDARD_DEVIATION = 1e-3  # smaller variation is rounding noise and must not be amplified


def standardize_features(features: Floats) -> Floats:
    """Scale each dimension to zero mean and unit variance.

    Parameters
    ----------
    features : ndarray of shape (n_frames, n_features)

    Returns
    -------
    ndarray of shape (n_frames, n_features)
        A new array, in which a constant dimension is zero.
    """
    frame_count = max(len(features), 1)
    means = (features.sum(axis=0, dtype=float) / frame_count).astype(np.float32)
    centered: Floats = features - means
    deviations = np.sqrt(np.einsum("fd,fd->d", centered, centered, dtype=float) / frame_count)
    centered /= np.maximum(deviations, MIN_STANDARD_DEVIATION).astype(np.float32)
    return centered


@dataclass(frozen=True, eq=False)
class TiledFrames:
    """Feature frames in tiles of 64, with one frame per SIMD lane.

    Attributes
    ----------
    tiles : ndarray of shape (n_tiles, n_features, 64)
        The features. Unused lanes are zero.
    tile_sizes : ndarray of shape (n_tiles,)
        Number of lanes in use in each tile.
    frame_count : int
        Total number of frames.
    """

    tiles: Floats
    tile_sizes: Indices
    frame_count: int

    @classmethod
    def from_features(cls, features: Floats, row_indices: Indices | None = None) -> Self:
        """Copy frames into tiles.

        Parameters
        ----------
        features : ndarray of shape (n_frames, n_features)
        row_indices : ndarray of shape (n_selected,), optional
            The rows of `features` to copy. By default, all rows are copied.

        Returns
        -------
        TiledFrames
        """
        if row_indices is None:
            row_indices = np.arange(len(features))
        tile_sizes = np.minimum(np.arange(len(row_indices), 0, -LANE_COUNT), LANE_COUNT)
        tiles = allocate_aligned(len(tile_sizes), features.shape[1], LANE_COUNT)
        # numba compiles a separate kernel for each dtype, memory order and writability.
        features = np.require(features, np.float32, ["C", "W"])
        gather_tiles(features, np.ascontiguousarray(row_indices), tiles)
        return cls(tiles, tile_sizes, len(row_indices))

    def __add__(self, other: TiledFrames) -> TiledFrames:
        """Concatenate two sets of frames without repacking their tiles."""
        tile_sizes = np.concatenate([self.tile_sizes, other.tile_sizes])
        tiles = allocate_aligned(len(tile_sizes), self.tiles.shape[1], LANE_COUNT)
        np.concatenate([self.tiles, other.tiles], out=tiles)
        return TiledFrames(tiles, tile_sizes, self.frame_count + other.frame_count)

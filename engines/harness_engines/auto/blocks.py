"""The units that `auto` clusters: blocks of 0.25 s, grouped into chunks of 1 s."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import FRAME_RATE, Floats, Indices
from harness_engines.auto.embedding import FRAMES_PER_BLOCK, compute_embeddings, split_into_blocks
from harness_engines.auto.features import LEVEL_COLUMN
from harness_engines.gmm.frames import standardize_features

# A chunk is held out as a unit, because adjacent blocks have correlated phonetic content.
BLOCKS_PER_CHUNK = 4
MIN_PAUSE_SECONDS = 0.1  # no block spans a longer pause, except between fragments
MAX_FRAGMENT_FRAMES = 20
MAX_IGNORED_PAUSE_SECONDS = 0.5
LEVEL_RANGE = 14.0  # in nats below the 95th percentile, about 60 dB; bounds digital silence


@dataclass(frozen=True, eq=False)
class FrameGrid:
    """The division of speech frames into blocks.

    Each stretch between pauses is resampled to an integer number of blocks, because the speaker
    often changes at a pause.

    Attributes
    ----------
    block_frames : ndarray of shape (n_blocks, FRAMES_PER_BLOCK)
        Indices of the speech frames that represent each block.
    frame_blocks : ndarray of shape (n_frames,)
        Index of the block that contains each speech frame.
    pause_seconds : ndarray of shape (n_frames,)
        Duration of the pause before each speech frame.
    """

    block_frames: Indices
    frame_blocks: Indices
    pause_seconds: Floats

    @classmethod
    def from_frame_indices(cls, frame_indices: Indices) -> Self:
        """Divide the speech frames that have the positions `frame_indices` in the recording."""
        frame_count = len(frame_indices)
        pause_seconds = _compute_pause_seconds(frame_indices)
        frame_bounds = np.r_[0, np.flatnonzero(pause_seconds > MIN_PAUSE_SECONDS), frame_count]
        block_counts = np.rint(np.diff(frame_bounds) / FRAMES_PER_BLOCK).clip(min=1).astype(int)
        block_bounds = np.r_[0, block_counts.cumsum()]

        positions = (np.arange(block_bounds[-1] * FRAMES_PER_BLOCK) + 0.5) / FRAMES_PER_BLOCK
        block_frames = np.interp(positions, block_bounds, frame_bounds).astype(np.int64)
        frame_blocks = np.interp(np.arange(frame_count) + 0.5, frame_bounds, block_bounds)
        return cls(
            block_frames.reshape(-1, FRAMES_PER_BLOCK), frame_blocks.astype(np.int64), pause_seconds
        )

    @property
    def center_frames(self) -> Indices:
        """Index of the speech frame in the middle of each block."""
        return self.block_frames[:, FRAMES_PER_BLOCK // 2]

    @property
    def block_starts(self) -> Indices:
        """Index of the first speech frame of each block."""
        return np.searchsorted(self.frame_blocks, np.arange(len(self.block_frames)))


@dataclass(frozen=True, eq=False)
class Blocks:
    """Concatenated speech, divided into blocks.

    Attributes
    ----------
    frames : ndarray of shape (n_blocks, FRAMES_PER_BLOCK, n_coefficients)
        Standardized features.
    embeddings : ndarray of shape (n_blocks, n_dimensions)
        Speaker embedding of each block.
    pause_seconds : ndarray of shape (n_blocks,)
        Duration of the pause before each block.
    """

    frames: Floats
    embeddings: Floats
    pause_seconds: Floats

    @classmethod
    def from_features(cls, features: Floats, grid: FrameGrid) -> Self:
        """Standardize the frames, divide them into blocks and embed the blocks.

        Parameters
        ----------
        features : ndarray of shape (n_frames, 36)
            `MfccWithLevel` features of the speech frames.
        grid : FrameGrid
            The division of these frames.

        Returns
        -------
        Blocks
        """
        features = features[grid.block_frames.ravel()]
        levels = features[:, LEVEL_COLUMN]
        np.maximum(levels, np.percentile(levels, 95) - LEVEL_RANGE, out=levels)
        features = standardize_features(features)
        pause_seconds = grid.pause_seconds[grid.block_starts]
        return cls(split_into_blocks(features), compute_embeddings(features), pause_seconds)

    @property
    def seconds(self) -> float:
        """Duration of the speech."""
        return len(self) * FRAMES_PER_BLOCK / FRAME_RATE

    @property
    def follows_pause(self) -> NDArray[np.bool_]:
        """Whether each block is the first after a pause, of shape (n_blocks,)."""
        return self.pause_seconds > MIN_PAUSE_SECONDS

    def __len__(self) -> int:
        return len(self.embeddings)

    @cached_property
    def chunk_gram_matrices(self) -> Floats:
        """Dot products within each chunk: (n_chunks, BLOCKS_PER_CHUNK, BLOCKS_PER_CHUNK)."""
        chunks = split_into_chunks(self.embeddings)
        return chunks @ chunks.mT


def _compute_pause_seconds(frame_indices: Indices) -> Floats:
    """Compute the pause before each frame, ignoring short ones between fragments of speech.

    A fragment is a stretch shorter than a block, as from an unsmoothed detector. A block of one
    fragment has a single phoneme, and such blocks would form clusters of their own.
    """
    skipped_frames = np.diff(frame_indices, prepend=frame_indices[0] - 1) - 1
    pause_seconds: Floats = (skipped_frames / FRAME_RATE).astype(np.float32)
    pause_indices = np.flatnonzero(pause_seconds > MIN_PAUSE_SECONDS)
    is_fragment = np.diff(np.r_[0, pause_indices, len(frame_indices)]) <= MAX_FRAGMENT_FRAMES
    is_short = pause_seconds[pause_indices] < MAX_IGNORED_PAUSE_SECONDS
    pause_seconds[pause_indices[is_short & is_fragment[:-1] & is_fragment[1:]]] = 0
    return pause_seconds


def split_into_chunks(rows: Floats) -> Floats:
    """Reshape (n_blocks, n_columns) to (n_chunks, BLOCKS_PER_CHUNK, n_columns), zero-padded."""
    padding = np.zeros((-len(rows) % BLOCKS_PER_CHUNK, rows.shape[1]), np.float32)
    return np.concatenate([rows, padding]).reshape(-1, BLOCKS_PER_CHUNK, rows.shape[1])

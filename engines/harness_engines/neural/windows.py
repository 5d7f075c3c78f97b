"""The windows that may be embedded: stretches of up to 2 s that are likely to have one speaker."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from harness_engines.arrays import FRAME_RATE, Floats, Indices
from harness_engines.auto.blocks import Blocks
from harness_engines.auto.embedding import FRAMES_PER_BLOCK

MAX_WINDOW_BLOCKS = 8
MIN_RELIABLE_BLOCKS = 3
WINDOW_PENALTY = 1.6  # a window of noise gains 1, so a cut must be worth more than that
SHORT_WINDOW_PENALTY = 1.0  # added below MIN_RELIABLE_BLOCKS
MIN_EMBEDDED_BLOCKS = 2  # a shorter window is extended with the audio around it


@dataclass(frozen=True, eq=False)
class Windows:
    """A division of the blocks into consecutive windows.

    Attributes
    ----------
    block_bounds : ndarray of shape (n_windows + 1,)
        Index of the first block of each window, followed by the number of blocks.
    """

    block_bounds: Indices

    @classmethod
    def from_blocks(cls, blocks: Blocks) -> Self:
        """Cut at pauses, and where `auto`'s embeddings change, by dynamic programming."""
        gains = _compute_window_gains(blocks).tolist()
        best_totals, best_lengths = [0.0], [0]
        for stop in range(1, len(blocks) + 1):
            total, length = max(
                (best_totals[stop - length] + gains[stop - length][length - 1], length)
                for length in range(1, min(MAX_WINDOW_BLOCKS, stop) + 1)
            )
            best_totals.append(total)
            best_lengths.append(length)
        bounds = [len(blocks)]
        while bounds[-1]:
            bounds.append(bounds[-1] - best_lengths[bounds[-1]])
        return cls(np.array(bounds[::-1]))

    def __len__(self) -> int:
        return len(self.block_bounds) - 1

    @property
    def block_counts(self) -> Indices:
        """Number of blocks in each window."""
        return np.diff(self.block_bounds)

    @property
    def seconds(self) -> Floats:
        """Duration of each window."""
        return (self.block_counts * FRAMES_PER_BLOCK / FRAME_RATE).astype(np.float32)

    def sum_blocks(self, rows: Floats) -> Floats:
        """Sum (n_blocks, n_columns) rows over each window, to (n_windows, n_columns)."""
        return np.add.reduceat(rows, self.block_bounds[:-1])

    def repeat_for_blocks(self, window_indices: Indices, rows: Floats) -> Floats:
        """Give each block the row of its window, or zeros if that is not in `window_indices`."""
        all_rows = np.zeros((len(self), rows.shape[1]), np.float32)
        all_rows[window_indices] = rows
        return all_rows.repeat(self.block_counts, axis=0)


def center_windows(frame_bounds: Indices) -> Indices:
    """Round (n, 2) start and stop frames to a whole number of blocks, keeping their centers.

    With few distinct lengths, the network runs on batches.
    """
    block_counts = np.rint((frame_bounds[:, 1] - frame_bounds[:, 0]) / FRAMES_PER_BLOCK)
    block_counts = block_counts.clip(MIN_EMBEDDED_BLOCKS, MAX_WINDOW_BLOCKS).astype(np.int64)
    lengths = block_counts * FRAMES_PER_BLOCK
    starts = (frame_bounds.sum(axis=1) - lengths) // 2
    return np.column_stack([starts, starts + lengths])


def _compute_window_gains(blocks: Blocks) -> Floats:
    """Compute the variance that each window's mean explains, less the penalties.

    The result is indexed by the first block and the length minus 1. It is -inf for a window that
    spans a pause or exceeds the blocks.
    """
    embeddings, block_count = blocks.embeddings, len(blocks)
    stretch_indices = blocks.follows_pause.cumsum()
    gains = np.full((block_count, MAX_WINDOW_BLOCKS), -np.inf, np.float32)
    squared_norms = np.zeros(block_count, np.float32)  # of each window's sum
    last_block_dots = np.zeros(block_count + 1, np.float32)  # with the sum of the earlier blocks
    for lag in range(min(MAX_WINDOW_BLOCKS, block_count)):
        count, length = block_count - lag, lag + 1
        last_blocks = embeddings[lag:]
        last_block_dots = last_block_dots[1:]
        if lag:
            last_block_dots = last_block_dots + np.vecdot(embeddings[:count], last_blocks)
        squared_norms = squared_norms[:count] + 2 * last_block_dots
        squared_norms += np.vecdot(last_blocks, last_blocks)

        penalty = WINDOW_PENALTY + (SHORT_WINDOW_PENALTY if length < MIN_RELIABLE_BLOCKS else 0)
        is_continuous = stretch_indices[lag:] == stretch_indices[:count]
        gains[:count, lag] = np.where(is_continuous, squared_norms / length - penalty, -np.inf)
    return gains

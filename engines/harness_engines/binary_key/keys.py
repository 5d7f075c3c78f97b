"""Binary keys and cumulative vectors, which represent a set of frames by its hit counts.

A hit is an occurrence of a KBM Gaussian among a frame's most likely Gaussians.
"""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Indices, Labels
from harness_engines.jit.kernel_cache import jit_kernel

type Counts = NDArray[np.int32]  # hit counts, of shape (n_frame_sets, kbm_size)
type Keys = NDArray[np.uint64]  # packed bits, of shape (n_frame_sets, n_words)

WORD_BITS = 64


class Representation(Protocol):
    """An encoding of hit counts as vectors, with a similarity measure."""

    def encode_counts(self, counts: Counts) -> NDArray[Any]:
        """Return one vector (row) for each row of `counts`."""

    def compute_similarity(self, a: NDArray[Any], b: NDArray[Any]) -> Floats:
        """Return the similarities from 0 to 1 between vectors, of shape (len(a), len(b))."""


@dataclass(frozen=True)
class BinaryKeys:
    """One bit per Gaussian, set for the most frequently hit ones.

    Attributes
    ----------
    bit_fraction : float
        Fraction of the bits that a key sets.
    """

    bit_fraction: float = 0.2

    def encode_counts(self, counts: Counts) -> Keys:
        """Return the binary key of each row of `counts`."""
        return _pack_top_bits(counts, max(1, round(self.bit_fraction * counts.shape[1])))

    def compute_similarity(self, a: Keys, b: Keys) -> Floats:
        """Return the Jaccard similarities (the paper's Equation 1)."""
        return _compute_jaccard(a, np.ascontiguousarray(b.T))


@dataclass(frozen=True)
class CumulativeVectors:
    """The hit counts themselves, normalized to unit length."""

    def encode_counts(self, counts: Counts) -> Floats:
        """Return the normalized rows of `counts`."""
        vectors = counts.astype(np.float32)
        vectors /= np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]
        return vectors

    def compute_similarity(self, a: Floats, b: Floats) -> Floats:
        """Return the cosine similarities."""
        return a @ b.T


@jit_kernel
def count_hits_by_window(
    top_gaussians: NDArray[np.int16], starts: Indices, stops: Indices, kbm_size: int
) -> Counts:
    """Count the hits in `top_gaussians[:, start:stop]` for each window of frames."""
    counts = np.zeros((len(starts), kbm_size), np.int32)
    for window in range(len(starts)):
        for rank in range(len(top_gaussians)):
            for gaussian in top_gaussians[rank, starts[window] : stops[window]]:
                counts[window, gaussian] += 1
    return counts


def count_hits_by_label(top_gaussians: NDArray[np.int16], labels: Labels, kbm_size: int) -> Counts:
    """Count the hits in `top_gaussians[:, labels == label]` for each frame label."""
    flat_size = (int(labels.max()) + 1) * kbm_size
    row_offsets = labels * kbm_size
    rank_counts = [np.bincount(row_offsets + hits, minlength=flat_size) for hits in top_gaussians]
    return np.reshape(np.sum(rank_counts, axis=0), (-1, kbm_size)).astype(np.int32)


@jit_kernel
def sum_counts_by_label(counts: Counts, labels: Labels, label_count: int) -> Counts:
    """Sum the rows of `counts` that have the same label, giving `label_count` rows."""
    sums = np.zeros((label_count, counts.shape[1]), np.int32)
    for row in range(len(counts)):
        source, target = counts[row], sums[labels[row]]
        for gaussian in range(len(source)):
            target[gaussian] += source[gaussian]
    return sums


@jit_kernel
def _pack_top_bits(counts: Counts, bit_count: int) -> Keys:
    """Set the bits of the `bit_count` largest counts of each row.

    Ties go to the lower index, and the bit of a zero count is never set.
    """
    kbm_size = counts.shape[1]
    keys = np.zeros((len(counts), (kbm_size + WORD_BITS - 1) // WORD_BITS), np.uint64)
    for row in range(len(counts)):
        hits = counts[row]
        # Bisect for the lowest cutoff that at most `bit_count` counts exceed.
        low, cutoff, above_cutoff_count = -1, 0, 0
        for gaussian in range(kbm_size):
            cutoff = max(cutoff, hits[gaussian])
        while cutoff - low > 1:
            middle = np.int32((low + cutoff) // 2)
            above_middle_count = 0
            for gaussian in range(kbm_size):
                above_middle_count += hits[gaussian] > middle
            if above_middle_count > bit_count:
                low = int(middle)
            else:
                cutoff, above_cutoff_count = int(middle), above_middle_count
        remaining_bits = bit_count - above_cutoff_count if cutoff else 0
        for word in range(keys.shape[1]):
            word_hits = hits[WORD_BITS * word : WORD_BITS * (word + 1)]
            key = ties = np.uint64(0)
            for bit in range(len(word_hits)):
                key |= np.uint64(word_hits[bit] > cutoff) << np.uint64(bit)
                ties |= np.uint64(word_hits[bit] == cutoff) << np.uint64(bit)
            while ties and remaining_bits:
                higher_ties = ties & (ties - np.uint64(1))  # clears the lowest set bit
                key |= ties ^ higher_ties
                ties, remaining_bits = higher_ties, remaining_bits - 1
            keys[row, word] = key
    return keys


@jit_kernel
def _compute_jaccard(keys: Keys, transposed_keys: Keys) -> Floats:
    """Return intersection over union for each row of `keys` and column of `transposed_keys`."""
    column_count = transposed_keys.shape[1]
    similarity = np.empty((len(keys), column_count), np.float32)
    intersections, unions = np.empty(column_count, np.uint64), np.empty(column_count, np.uint64)
    for row in range(len(keys)):
        for column in range(column_count):
            intersections[column] = unions[column] = 0
        for word in range(len(transposed_keys)):
            row_word, column_words = keys[row, word], transposed_keys[word]
            for column in range(column_count):
                intersections[column] += _count_set_bits(row_word & column_words[column])
                unions[column] += _count_set_bits(row_word | column_words[column])
        for column in range(column_count):
            similarity[row, column] = intersections[column] / unions[column]
    return similarity


@jit_kernel
def _count_set_bits(word: np.uint64) -> np.uint64:
    """Count the set bits. LLVM recognizes this idiom and emits a population count instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555555555555555)
    pair_mask = np.uint64(0x3333333333333333)
    word = (word & pair_mask) + ((word >> np.uint64(2)) & pair_mask)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F0F0F0F0F0F0F)
    return (word * np.uint64(0x0101010101010101)) >> np.uint64(56)

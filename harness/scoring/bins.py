"""Division of a numeric axis into ranges."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from harness.common.errors import HarnessError
from harness.common.parameter_values import expand_axis_values, format_value
from harness.scoring.assignment import Integers

type BinEdges = Mapping[str, Sequence[float] | str] | Sequence[str] | str
"""`{"snr": [0, 10, 20]}`, or the same as text: `snr=0,10,20` or `snr=0:20:10`."""

MAX_EDGES = 100

UNSET_ATTRIBUTE = "(none)"
"""The label of the recordings that have no value on an axis."""


@dataclass(frozen=True)
class Bins:
    """The ranges below, between and above the increasing `edges`. Each includes its lower edge."""

    edges: tuple[float, ...]

    @property
    def labels(self) -> list[str]:
        """The label of each range, such as `<1`, `1–2` and `2+`."""
        texts = list(map(format_value, self.edges))
        separator = " to " if self.edges[0] < 0 else "–"
        return [f"<{texts[0]}", *map(separator.join, pairwise(texts)), f"{texts[-1]}+"]

    def find_indices(self, values: ArrayLike) -> Integers:
        """Return the index into `labels` of each value."""
        return np.searchsorted(self.edges, np.asarray(values), side="right")


DEFAULT_BINS = {
    "overlap_ratio": Bins((0.05, 0.1, 0.2, 0.3)),
    "turn_length": Bins((0.5, 1, 2, 5, 10)),
    "change_distance": Bins((0.25, 0.5, 1, 2, 5)),
}


def parse_bins(bins: BinEdges, axes: Sequence[str]) -> dict[str, Bins]:
    """Parse the requested edges by axis. Each axis must be one of `axes`."""
    if isinstance(bins, Mapping):
        edges_by_axis = dict(bins)
    else:
        items = [text.partition("=") for text in ([bins] if isinstance(bins, str) else bins)]
        edges_by_axis = {axis.strip().replace("-", "_"): edges for axis, _, edges in items}
    parsed = {axis: _parse_edges(axis, edges) for axis, edges in edges_by_axis.items()}
    if unused_axes := [axis for axis in parsed if axis not in axes]:
        raise HarnessError(
            f"bins (--bins) has edges for {unused_axes[0]!r}, which is not a requested axis of "
            f"the recordings: add it to rows (--rows {unused_axes[0]})"
        )
    return parsed


def parse_axis_numbers(axis: str, texts: Sequence[str]) -> list[float]:
    """Parse the values of a metadata column that is to be binned. Empty text becomes NaN."""
    try:
        return [float(text or "nan") for text in texts]
    except ValueError as error:
        raise HarnessError(f"bins (--bins) needs numbers on the axis {axis!r}: {error}") from None


def _parse_edges(axis: str, values: Sequence[float] | str) -> Bins:
    error = HarnessError(
        f"bins (--bins) for {axis!r} must be 1 to {MAX_EDGES} increasing, finite numbers, got "
        f"{values!r}: write AXIS=EDGES, as in snr=0,10,20"
    )
    try:
        edges = tuple(float(str(item)) for item in expand_axis_values(axis, values))
    except HarnessError, TypeError, ValueError:
        raise error from None
    is_increasing = all(low < high for low, high in pairwise([-math.inf, *edges, math.inf]))
    if not is_increasing or not 0 < len(edges) <= MAX_EDGES:
        raise error
    return Bins(edges)

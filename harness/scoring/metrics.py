"""Metric definitions. Each is a ratio of additive parts, so pooling sums first and divides last."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

# The keys are stored in runs, and their order is the column order of `Scorer.score`.
PARTS = {
    "scored": "seconds of reference speaker time that are scored",
    "miss": "seconds missed",
    "false_alarm": "seconds of false alarm",
    "confusion": "seconds given to the wrong speaker",
    "jaccard_error": "Jaccard errors, summed over the reference's speakers",
    "reference_speakers": "speakers in the reference",
    "hypothesis_speakers": "speakers in the hypothesis",
    "count_error": "absolute difference of the two speaker counts",
    "pure": "seconds of each cluster's main speaker, summed",
    "hypothesis_time": "seconds of hypothesis speaker time",
    "covered": "seconds of each speaker's main cluster, summed",
    "reference_time": "seconds of reference speaker time",
    "count": "segments scored",
}
DER_PARTS = ("scored", "miss", "false_alarm", "confusion")
_PART_INDICES = {name: index for index, name in enumerate(PARTS)}


@dataclass(frozen=True)
class Metric:
    """A sum of parts divided by another part.

    Attributes
    ----------
    title
        Name shown in tables and plots.
    numerator
        Keys of `PARTS` whose sum is the numerator.
    denominator
        Key of `PARTS` that is the denominator.
    higher_is_better
        Whether a higher value is a better result.
    percent
        Whether the value is a fraction that is displayed as a percentage.
    formula
        For a metric that is not a ratio of sums: a function of the `denominator` part followed by
        each `numerator` part, which replaces the division.
    """

    title: str
    numerator: tuple[str, ...]
    denominator: str
    higher_is_better: bool = False
    percent: bool = True
    formula: Callable[..., Any] | None = None

    @property
    def parts(self) -> tuple[str, ...]:
        """The names of the parts that the metric uses, starting with the denominator."""
        return self.denominator, *self.numerator

    @property
    def display_scale(self) -> int:
        """The factor by which tables and plots multiply a value."""
        return 100 if self.percent else 1

    @overload
    def compute_from_parts(self, parts: NDArray[np.float64]) -> NDArray[np.float64]: ...
    @overload
    def compute_from_parts[T](self, parts: Mapping[Any, T]) -> T: ...
    def compute_from_parts(self, parts: Any) -> Any:
        """Compute the metric from its parts.

        Parameters
        ----------
        parts
            An array of shape (..., len(PARTS)), an `xarray.Dataset` with one variable per part,
            or a mapping from part name to a number or an array.

        Returns
        -------
        ndarray, xarray.DataArray or float
            The metric, with the type and shape of one part. Rates are fractions. The value is
            NaN where the denominator is 0 or NaN.

        Examples
        --------
        >>> METRICS["miss_rate"].compute_from_parts({"miss": 2.0, "scored": 8.0})
        0.25
        """
        if self.formula is not None:
            with np.errstate(divide="ignore", invalid="ignore"):
                return self.formula(*(np.float64(1) * parts[name] for name in self.parts))
        numerator = self.sum_numerator(parts)
        denominator = _get_part(parts, self.denominator)
        if isinstance(denominator, int | float):
            return numerator / denominator if denominator > 0 else math.nan
        # Masking by multiplication preserves a DataArray's labels, which np.where would drop.
        return numerator / (denominator * np.where(denominator > 0, 1.0, np.nan))

    @overload
    def sum_numerator(self, parts: NDArray[np.float64]) -> NDArray[np.float64]: ...
    @overload
    def sum_numerator[T](self, parts: Mapping[Any, T]) -> T: ...
    def sum_numerator(self, parts: Any) -> Any:
        """Sum the parts of the numerator, with the types and shapes of `compute_from_parts`."""
        return sum(_get_part(parts, name) for name in self.numerator)


def _get_part(parts: Any, name: str) -> Any:
    if isinstance(parts, np.ndarray):
        return parts[..., _PART_INDICES[name]]
    return parts[name]


METRICS = {
    "der": Metric("DER", ("miss", "false_alarm", "confusion"), "scored"),
    "speaker_error": Metric("Speaker error", ("confusion",), "scored"),
    "miss_rate": Metric("Missed speech", ("miss",), "scored"),
    "false_alarm_rate": Metric("False alarm", ("false_alarm",), "scored"),
    "jer": Metric("JER", ("jaccard_error",), "reference_speakers"),
    "purity": Metric("Purity", ("pure",), "hypothesis_time", higher_is_better=True),
    "coverage": Metric("Coverage", ("covered",), "reference_time", higher_is_better=True),
    "speaker_count_error": Metric("Speaker-count error", ("count_error",), "count", percent=False),
    "speakers_found": Metric("Speakers found", ("hypothesis_speakers",), "count", percent=False),
}
DER_METRICS = ("der", "miss_rate", "false_alarm_rate", "speaker_error")

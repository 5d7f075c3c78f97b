"""Interfaces through which engines read a recording's samples and features."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Indices

type StageArrays = dict[str, NDArray[Any]]
type StageCheck = Callable[[StageArrays], bool]


class Signal(Protocol):
    """Mono audio at 16 kHz."""

    def read_samples(self, start_sample: int, stop_sample: int, /) -> Floats:
        """Read a range of samples.

        Parameters
        ----------
        start_sample, stop_sample : int
            The range of samples; `stop_sample` is exclusive. It may extend beyond the audio.

        Returns
        -------
        ndarray of shape (stop_sample - start_sample,)
            The samples, with zeros before the start and after the end of the audio.
        """


class FeatureSpec(Protocol):
    """A specification of frame-level features: a frozen dataclass whose repr is its cache key."""

    @property
    def version(self) -> int:
        """A number to increment whenever the output of `extract` changes."""

    def extract(self, signal: Signal, start_frame: int, stop_frame: int, /) -> Floats:
        """Compute the features of a range of frames.

        Parameters
        ----------
        signal : Signal
            The audio. Read it in blocks, because a recording can be hours long.
        start_frame, stop_frame : int
            The range of 10 ms frames; `stop_frame` is exclusive.

        Returns
        -------
        ndarray of shape (stop_frame - start_frame, n_features)
        """


class Source(Signal, Protocol):
    """A signal that caches its features, and the arrays of slow stages."""

    def read_features(
        self, spec: FeatureSpec, start_frame: int, stop_frame: int, /, rows: Indices | None = None
    ) -> Floats:
        """Read the features of a range of frames, extracting them if they are not cached.

        Parameters
        ----------
        spec : FeatureSpec
            The features to read.
        start_frame, stop_frame : int
            The range of 10 ms frames; `stop_frame` is exclusive.
        rows : ndarray of shape (n_rows,), optional
            Indices of the frames to return, relative to `start_frame`. Default: all.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The caller may modify the array only if `rows` is given.
        """

    def read_stage(
        self, key: str, compute: Callable[[], StageArrays], *, is_current: StageCheck | None = None
    ) -> StageArrays:
        """Read the arrays of a slow computation on this audio, computing them if not cached.

        A cached result counts the time of its original computation in the method's speed.

        Parameters
        ----------
        key : str
            Identifies all inputs of `compute` other than the audio: the time range, parameters,
            model and code version. The source adds the audio's content and its own time offset.
        compute : callable
            Returns the arrays by name. They may have any shape, and any dtype except `object`.
        is_current : callable, optional
            Returns whether cached arrays may be used, for inputs that only `compute` discovers.

        Returns
        -------
        dict of ndarray
            The caller may modify the arrays.
        """


@dataclass(frozen=True, eq=False)
class Waveform:
    """An in-memory `Source`.

    Attributes
    ----------
    samples : ndarray of shape (n_samples,)
        Mono float32 samples at 16 kHz.
    """

    samples: Floats
    _feature_cache: dict[tuple[FeatureSpec, int, int], Floats] = field(
        default_factory=dict, repr=False
    )
    _stage_cache: dict[str, StageArrays] = field(default_factory=dict, repr=False)

    def read_samples(self, start_sample: int, stop_sample: int, /) -> Floats:
        """Copy a range of samples, with zeros outside the audio."""
        block = np.zeros(stop_sample - start_sample, np.float32)
        available = self.samples[max(start_sample, 0) : max(stop_sample, 0)]
        offset = max(-start_sample, 0)
        block[offset : offset + len(available)] = available
        return block

    def read_features(
        self, spec: FeatureSpec, start_frame: int, stop_frame: int, /, rows: Indices | None = None
    ) -> Floats:
        """Return the features of a range of frames, extracting each distinct range once."""
        key = spec, start_frame, stop_frame
        if key not in self._feature_cache:
            self._feature_cache[key] = spec.extract(self, start_frame, stop_frame)
        features = self._feature_cache[key]
        return features if rows is None else features[rows]

    def read_stage(
        self, key: str, compute: Callable[[], StageArrays], *, is_current: StageCheck | None = None
    ) -> StageArrays:
        """Return copies of the arrays of `compute`, which is called once for each `key`."""
        arrays = self._stage_cache.get(key)
        if arrays is None or (is_current and not is_current(arrays)):
            arrays = self._stage_cache[key] = compute()
        return {name: array.copy() for name, array in arrays.items()}

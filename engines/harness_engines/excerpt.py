"""The input of a diarization method."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import FRAME_RATE, SAMPLE_RATE, Floats, Indices, Labels, Spans
from harness_engines.hypothesis import Hypothesis
from harness_engines.source import FeatureSpec, Source


@dataclass(frozen=True, eq=False)
class Excerpt:
    """A time interval of a recording and its speech regions.

    All times are in seconds from the start of `source`.

    Attributes
    ----------
    source : Source
        The recording's samples and features.
    start, end : float
        Bounds of the interval.
    speech : ndarray of shape (n_regions, 2)
        Speech regions: sorted, disjoint and between `start` and `end`.
    overlap : ndarray of shape (n_overlaps, 2)
        Regions in which a speech detector found two simultaneous speakers. They never come from
        the reference.
    """

    source: Source
    start: float
    end: float
    speech: Spans
    overlap: Spans = field(default_factory=lambda: np.empty((0, 2)))

    def samples(self) -> Floats:
        """Read the audio from `start` to `end`, including non-speech.

        Returns
        -------
        ndarray of shape (n_samples,)
            Mono float32 samples at 16 kHz.
        """
        start_sample, stop_sample = round(self.start * SAMPLE_RATE), round(self.end * SAMPLE_RATE)
        return self.source.read_samples(start_sample, stop_sample)

    def features(self, spec: FeatureSpec) -> Floats:
        """Read the features of the speech frames.

        Parameters
        ----------
        spec : FeatureSpec
            The features to extract, such as `Mfcc()`.

        Returns
        -------
        ndarray of shape (n_speech_frames, n_features)
            The frames of all speech regions, concatenated. The caller may modify the array.
        """
        start_frame, stop_frame = round(self.start * FRAME_RATE), round(self.end * FRAME_RATE)
        return self.source.read_features(spec, start_frame, stop_frame, self.frames - start_frame)

    @cached_property
    def frames(self) -> Indices:
        """Index in the recording of each speech frame, of shape (n_speech_frames,)."""
        starts, stops = self._region_frame_bounds.T
        non_speech_counts = np.repeat(starts - self._region_offsets[:-1], stops - starts)
        return np.asarray(np.arange(len(non_speech_counts)) + non_speech_counts)

    @property
    def times(self) -> NDArray[np.float64]:
        """Center of each speech frame in seconds, of shape (n_speech_frames,)."""
        return (self.frames + 0.5) / FRAME_RATE

    def hypothesis(self, labels: Labels, **used: float) -> Hypothesis:
        """Convert frame labels to speaker turns.

        Parameters
        ----------
        labels : ndarray of shape (n_speech_frames,)
            Speaker label of each speech frame.
        **used : float
            Parameter values that the method selected; see `Hypothesis.used`.

        Returns
        -------
        Hypothesis
            Turns that cover `speech` exactly, with speakers renumbered from 0.
        """
        if not len(labels):
            return Hypothesis(self.speech, np.zeros(len(self.speech), np.int64), used)
        offsets = self._region_offsets
        change_indices = np.flatnonzero(labels[1:] != labels[:-1]) + 1
        is_inside_region = offsets[np.searchsorted(offsets, change_indices)] != change_indices
        change_indices = change_indices[is_inside_region]
        change_times = self.frames[change_indices] / FRAME_RATE
        starts = np.concatenate([self.speech[:, 0], change_times])
        ends = np.concatenate([self.speech[:, 1], change_times])
        # A region shorter than one frame takes the label of the next speech frame.
        first_frames = np.concatenate([np.minimum(offsets[:-1], len(labels) - 1), change_indices])
        order = np.argsort(starts)
        _, speakers = np.unique(labels[first_frames[order]], return_inverse=True)
        return Hypothesis(np.column_stack([starts[order], np.sort(ends)]), speakers, used)

    @cached_property
    def _region_frame_bounds(self) -> Indices:
        """Start and stop frame of each speech region, of shape (n_regions, 2)."""
        return np.rint(self.speech * FRAME_RATE).astype(np.int64)

    @cached_property
    def _region_offsets(self) -> Indices:
        """Offset of each region in the concatenated speech frames, then their total count."""
        starts, stops = self._region_frame_bounds.T
        return np.append(0, np.cumsum(stops - starts))

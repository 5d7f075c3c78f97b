"""What the adapters share: times relative to the excerpt, and validation of the hypothesis."""

import math
import wave
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from harness.common.errors import HarnessError, format_failure
from harness.common.parameter_values import Value
from harness.common.timing import METHOD_CLOCK
from harness_datasets.turns import Turns
from harness_engines.arrays import FRAME_RATE, SAMPLE_RATE, Floats, Indices
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.source import FeatureSpec, Source, StageArrays, StageCheck

type _PcmBlocks = Iterator[NDArray[np.int16]]

_PCM_SCALE = 1 << 15
_READ_BLOCK_SAMPLES = 1 << 20
_CONVERSION_BLOCK_SAMPLES = 1 << 17  # fits in the processor's cache

TIME_TOLERANCE_SECONDS = 5.0
"""How far a turn may extend beyond the audio, as a system's last analysis window often does."""


class ExternalSystemError(HarnessError):
    """A user's system crashed, timed out or returned an invalid hypothesis.

    The message ends with the last lines that the system printed.
    """

    def __init__(self, cause: str, output: str = "") -> None:
        super().__init__(format_failure(cause, output))


@runtime_checkable
class _PcmSource(Protocol):
    """A source that can return a range as stored 16-bit samples, or else returns None."""

    def read_pcm_blocks(self, start_sample: int, stop_sample: int) -> _PcmBlocks | None: ...


@dataclass(frozen=True)
class _OffsetSource:
    """A view of `source` that starts at `frame_offset`."""

    source: Source
    frame_offset: int

    def read_samples(self, start_sample: int, stop_sample: int) -> Floats:
        offset = self.frame_offset * SAMPLE_RATE // FRAME_RATE
        return self.source.read_samples(start_sample + offset, stop_sample + offset)

    def read_pcm_blocks(self, start_sample: int, stop_sample: int) -> _PcmBlocks | None:
        offset = self.frame_offset * SAMPLE_RATE // FRAME_RATE
        return _read_stored_blocks(self.source, start_sample + offset, stop_sample + offset)

    def read_features(
        self, spec: FeatureSpec, start_frame: int, stop_frame: int, rows: Indices | None = None
    ) -> Floats:
        offset = self.frame_offset
        return self.source.read_features(spec, start_frame + offset, stop_frame + offset, rows)

    def read_stage(
        self, key: str, compute: Callable[[], StageArrays], *, is_current: StageCheck | None = None
    ) -> StageArrays:
        return self.source.read_stage(f"{key}+{self.frame_offset}", compute, is_current=is_current)


def run_with_relative_times(
    diarize_excerpt: Callable[[Excerpt], Hypothesis], excerpt: Excerpt
) -> Hypothesis:
    """Run a system as if `excerpt` were a complete recording.

    Parameters
    ----------
    diarize_excerpt
        Receives an excerpt that starts within one frame of time zero.
    excerpt
        The excerpt, in the recording's time base.

    Returns
    -------
    Hypothesis
        The system's turns, shifted back to the recording's time base.
    """
    frame_offset = math.floor(excerpt.start * FRAME_RATE + 1e-6)
    offset = frame_offset / FRAME_RATE
    start = max(excerpt.start - offset, 0.0)
    end = excerpt.end - offset
    speech = (excerpt.speech - offset).clip(start, end)
    overlap = (excerpt.overlap - offset).clip(start, end)
    source = _OffsetSource(excerpt.source, frame_offset)
    hypothesis = diarize_excerpt(Excerpt(source, start, end, speech, overlap))
    return Hypothesis(hypothesis.spans + offset, hypothesis.speakers, hypothesis.used)


def make_parameter_class(defaults: Iterable[tuple[str, Value]]) -> type:
    """Build a parameter class from names and default values. A number may be of either type."""
    fields = [
        (name, int | float if type(value) in (int, float) else type(value), value)
        for name, value in defaults
    ]
    return make_dataclass("Parameters", fields)


@METHOD_CLOCK.pause()
def write_excerpt_audio(excerpt: Excerpt, path: Path) -> None:
    """Write the samples of `excerpt` as a mono, 16-bit WAV file, in constant memory."""
    start, stop = round(excerpt.start * SAMPLE_RATE), round(excerpt.end * SAMPLE_RATE)
    source = excerpt.source
    blocks = _read_stored_blocks(source, start, stop) or _quantize_samples(source, start, stop)
    # soundfile converts more slowly, and waits for the disk when it closes a file.
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, stop - start, "NONE", ""))
        for block in blocks:
            file.writeframesraw(block.data)


def _read_stored_blocks(source: Source, start_sample: int, stop_sample: int) -> _PcmBlocks | None:
    if isinstance(source, _PcmSource):
        return source.read_pcm_blocks(start_sample, stop_sample)
    return None


def _quantize_samples(source: Source, start_sample: int, stop_sample: int) -> _PcmBlocks:
    for read_start in range(start_sample, stop_sample, _READ_BLOCK_SAMPLES):
        samples = source.read_samples(
            read_start, min(read_start + _READ_BLOCK_SAMPLES, stop_sample)
        )
        for start in range(0, len(samples), _CONVERSION_BLOCK_SAMPLES):
            block = samples[start : start + _CONVERSION_BLOCK_SAMPLES] * _PCM_SCALE
            np.rint(block.clip(-_PCM_SCALE, _PCM_SCALE - 1, out=block), out=block)
            yield block.astype(np.int16)


def convert_turns_to_hypothesis(turns: Turns) -> Hypothesis:
    """Convert labelled turns to a hypothesis, which identifies speakers by index."""
    return Hypothesis(turns.spans, turns.speakers)


def validate_turn_times(hypothesis: Hypothesis, excerpt: Excerpt) -> None:
    """Raise `HarnessError` if a turn is reversed or lies outside `excerpt`."""
    starts, ends = hypothesis.spans.T
    earliest = excerpt.start - TIME_TOLERANCE_SECONDS
    latest = excerpt.end + TIME_TOLERANCE_SECONDS
    is_valid = (earliest <= starts) & (starts <= ends) & (ends <= latest)
    if not is_valid.all():
        start, end = hypothesis.spans[is_valid.argmin()]
        raise HarnessError(
            f"a turn from {start:g} to {end:g} does not fit audio of {excerpt.end:g} s; "
            "give its start and end in seconds"
        )

"""A source of samples, features and stages' arrays, each of which is computed only once."""

import io
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from harness.cache.array_cache import (
    FEATURES_SUFFIX,
    SAMPLES_SUFFIX,
    STAGE_SUFFIX,
    AppendContent,
    CacheEntry,
)
from harness.cache.entry_file import EntryMetadata, EntryReader
from harness.cache.tracked_call import TrackedCall
from harness.common.hashing import compute_digest, compute_file_stamp
from harness.common.timing import METHOD_CLOCK, Timing
from harness.dependencies.entries import find_changed_entries
from harness.dependencies.file_digests import hash_file
from harness.dependencies.recorder import report_dependencies
from harness_datasets.audio.frames import BLOCK_LENGTH, INT16_FULL_SCALE
from harness_datasets.audio.reader import Audio
from harness_datasets.spans import Spans, merge_spans
from harness_engines.arrays import FRAME_RATE, SAMPLE_RATE, Floats, Indices
from harness_engines.source import FeatureSpec, StageArrays, StageCheck

# Audio read on both sides of a region, so that the frames at its edges are not zero-padded.
MARGIN_SECONDS = 0.5
# Part of every key, so that releases with different entry formats can share a cache.
_FORMAT_VERSION = 2
_STORED_DTYPE = np.dtype("<f4")
_PCM_DTYPE = np.dtype("<i2")
_ROWS_PER_BATCH = 1 << 14


class CachedSource:
    """A `harness_engines.source.Source` backed by the array cache. `open_source` creates one.

    Whether or not they are cached, samples and built-in features take no time on `METHOD_CLOCK`,
    and stages and users' features take the time of their original computation.
    """

    def __init__(self, audio: Audio, regions: Spans, exit_stack: ExitStack) -> None:
        self._audio = audio
        self._regions = regions
        self._exit_stack = exit_stack
        self._open_entries: dict[str, CacheEntry] = {}

    @property
    def frame_range(self) -> tuple[int, int]:
        """The start and stop frames of the cached features, which span all regions."""
        start, end = self._regions[0, 0], self._regions[-1, 1]
        return round(start * FRAME_RATE), round(end * FRAME_RATE)

    @METHOD_CLOCK.pause()
    def read_samples(self, start_sample: int, stop_sample: int, /) -> Floats:
        """Return float32 samples of shape (stop_sample - start_sample,)."""
        samples = np.zeros(stop_sample - start_sample, np.float32)
        for region_start, region_stop in self._sample_ranges:
            start, stop = max(start_sample, region_start), min(stop_sample, region_stop)
            if start >= stop:
                continue
            if self._is_fast_to_read:
                offset = start - start_sample
                for block in self._audio.read_blocks(start, stop):
                    samples[offset : offset + len(block)] = block
                    offset += len(block)
            else:
                stored_samples = self._read_stored_samples((region_start, region_stop), start, stop)
                output = samples[start - start_sample : stop - start_sample]
                np.divide(stored_samples, self._full_scale, out=output)
        return samples

    def read_pcm_blocks(
        self, start_sample: int, stop_sample: int
    ) -> Iterator[NDArray[np.int16]] | None:
        """Return blocks of stored 16-bit samples, or None unless one region has them all."""
        for region_start, region_stop in self._sample_ranges:
            if self._is_pcm_16 and region_start <= start_sample and stop_sample <= region_stop:
                if self._is_fast_to_read:
                    return self._audio.read_pcm_blocks(start_sample, stop_sample)
                read = partial(self._read_stored_samples, (region_start, region_stop))
                return (
                    read(start, min(start + BLOCK_LENGTH, stop_sample))
                    for start in range(start_sample, stop_sample, BLOCK_LENGTH)
                )
        return None

    def read_features(
        self, spec: FeatureSpec, start_frame: int, stop_frame: int, /, rows: Indices | None = None
    ) -> Floats:
        """Return float32 features of shape (n_rows, n_features), by default of all frames."""
        cached_start, cached_stop = self.frame_range
        if not cached_start <= start_frame < stop_frame <= cached_stop:
            features = spec.extract(self, start_frame, stop_frame)
            return features if rows is None else features[rows]
        with METHOD_CLOCK.pause():
            is_built_in = type(spec).__module__.partition(".")[0] == "harness_engines"
            call = None if is_built_in else TrackedCall(type(spec), {"spec": spec})
            spec_id = call.key if call else f"{type(spec).__module__}.{spec!r}"
            key = compute_digest(self._stamp, self._regions, spec_id, spec.version)
            entry = self._get_entry(
                key + FEATURES_SUFFIX, partial(self._write_features, spec, call)
            )
            if rows is None:
                decode = partial(_decode_rows, self.frame_range, start_frame, stop_frame)
            else:
                frames = np.arange(start_frame, stop_frame)[rows]
                decode = partial(_gather_rows, self.frame_range, frames)
            features, metadata = entry.read(decode)
        if call:
            report_dependencies(metadata.dependencies)
            fraction = (stop_frame - start_frame) / (cached_stop - cached_start)
            METHOD_CLOCK.advance(metadata.timing * fraction)
        return features

    def read_stage(
        self, key: str, compute: Callable[[], StageArrays], *, is_current: StageCheck | None = None
    ) -> StageArrays:
        """Return the arrays of `compute`, from the cache if this audio has them under `key`."""

        def check_entry(entry_reader: EntryReader) -> bool:
            return is_current is None or is_current(_decode_arrays(entry_reader)[0])

        with METHOD_CLOCK.pause():
            name = compute_digest(self._content_key, self._regions, key) + STAGE_SUFFIX
            with closing(CacheEntry(name, partial(_write_arrays, compute), check_entry)) as entry:
                arrays, timing = entry.read(_decode_arrays)
        METHOD_CLOCK.advance(timing)
        return arrays

    def _get_entry(
        self, name: str, compute_content: Callable[[AppendContent], EntryMetadata]
    ) -> CacheEntry:
        entry = CacheEntry(name, compute_content, _has_current_dependencies)
        if self._open_entries.setdefault(name, entry) is entry:
            self._exit_stack.callback(entry.close)
        return self._open_entries[name]

    def _read_stored_samples(
        self, region: tuple[int, int], start_sample: int, stop_sample: int
    ) -> NDArray[Any]:
        """Read a range within `region` from the region's entry, in `_sample_dtype`."""
        dtype = self._sample_dtype
        name = compute_digest(self._stamp, *region, dtype.str) + SAMPLES_SUFFIX
        entry = self._get_entry(name, partial(self._write_samples, *region))
        start_byte = (start_sample - region[0]) * dtype.itemsize
        stop_byte = (stop_sample - region[0]) * dtype.itemsize
        return np.frombuffer(entry.read(lambda reader: reader.read(start_byte, stop_byte)), dtype)

    def _write_samples(
        self, start_sample: int, stop_sample: int, append: AppendContent
    ) -> EntryMetadata:
        for block in self._audio.read_blocks(start_sample, stop_sample):
            append((block * self._full_scale).astype(self._sample_dtype, copy=False).data)
        return EntryMetadata()

    def _write_features(
        self, spec: FeatureSpec, call: TrackedCall | None, append: AppendContent
    ) -> EntryMetadata:
        extract = partial(spec.extract, self, *self.frame_range)
        if call:
            (features, dependencies), timing = METHOD_CLOCK.measure_call(
                partial(call.run_with_tracing, extract)
            )
            metadata = EntryMetadata(timing, dependencies)
        else:
            features, metadata = extract(), EntryMetadata()
        append(np.ascontiguousarray(features, _STORED_DTYPE).data)
        return metadata

    @cached_property
    def _sample_ranges(self) -> list[list[int]]:
        """The start and stop samples of the regions with their margins."""
        padded = (self._regions + np.array([-MARGIN_SECONDS, MARGIN_SECONDS])).clip(min=0)
        return list(np.rint(merge_spans(padded) * SAMPLE_RATE).astype(int).tolist())

    @cached_property
    def _is_fast_to_read(self) -> bool:
        return self._audio.is_fast_to_read

    @cached_property
    def _is_pcm_16(self) -> bool:
        return self._audio.is_pcm_16

    @property
    def _sample_dtype(self) -> np.dtype[Any]:
        return _PCM_DTYPE if self._is_pcm_16 else _STORED_DTYPE

    @property
    def _full_scale(self) -> np.float32:
        """The stored value of a sample of 1."""
        return INT16_FULL_SCALE if self._is_pcm_16 else np.float32(1)

    @cached_property
    def _stamp(self) -> str:
        return compute_digest(compute_audio_stamp(self._audio), _FORMAT_VERSION)

    @cached_property
    def _content_key(self) -> str:
        """A key that, unlike `_stamp`, is the same for a copy of the audio."""
        self._audio.get_duration()  # raises an error if a file is unreadable
        digests = [hash_file(path) for path in self._audio.paths]
        return compute_digest(
            digests, self._audio.channel, self._audio.get_decoder_version(), _FORMAT_VERSION
        )


@contextmanager
def open_source(audio: Audio, regions: Spans) -> Iterator[CachedSource]:
    """Open a recording through the cache.

    Parameters
    ----------
    audio
        The recording.
    regions
        The regions to read in seconds, of shape (n_regions, 2). Samples more than
        `MARGIN_SECONDS` outside them are zero.

    Yields
    ------
    CachedSource
        The source. Its cache entries are closed when the context exits.
    """
    with ExitStack() as exit_stack:
        yield CachedSource(audio, regions, exit_stack)


def compute_audio_stamp(audio: Audio) -> str:
    """Return a key that changes whenever the samples may have, without reading them all."""
    file_stamps = [compute_file_stamp(path) for path in audio.paths]
    return compute_digest(file_stamps, audio.channel, audio.get_decoder_version())


def _has_current_dependencies(entry_reader: EntryReader) -> bool:
    return not find_changed_entries(entry_reader.metadata.dependencies)


def _decode_rows(
    stored_range: tuple[int, int], start_row: int, stop_row: int, entry_reader: EntryReader
) -> tuple[Floats, EntryMetadata]:
    """Read rows of an entry that has the rows in `stored_range`."""
    stored_start, stored_stop = stored_range
    row_bytes = entry_reader.size // (stored_stop - stored_start)
    data = entry_reader.read(
        row_bytes * (start_row - stored_start), row_bytes * (stop_row - stored_start)
    )
    rows = np.frombuffer(data, _STORED_DTYPE).reshape(stop_row - start_row, -1)
    return rows, entry_reader.metadata


def _gather_rows(
    stored_range: tuple[int, int], row_indices: Indices, entry_reader: EntryReader
) -> tuple[Floats, EntryMetadata]:
    """Read `row_indices` in batches, so that a long entry is not in memory twice."""
    stored_start, stored_stop = stored_range
    column_count = entry_reader.size // (stored_stop - stored_start) // _STORED_DTYPE.itemsize
    gathered = np.empty((len(row_indices), column_count), _STORED_DTYPE)
    for offset in range(0, len(row_indices), _ROWS_PER_BATCH):
        batch = slice(offset, offset + _ROWS_PER_BATCH)
        first_row, last_row = int(row_indices[batch].min()), int(row_indices[batch].max())
        rows, _ = _decode_rows(stored_range, first_row, last_row + 1, entry_reader)
        gathered[batch] = rows[row_indices[batch] - first_row]
    return gathered, entry_reader.metadata


def _write_arrays(compute: Callable[[], StageArrays], append: AppendContent) -> EntryMetadata:
    arrays, timing = METHOD_CLOCK.measure_call(compute)
    for array in arrays.values():
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        append(buffer.getbuffer())
    return EntryMetadata(timing, array_names=list(arrays))


def _decode_arrays(entry_reader: EntryReader) -> tuple[StageArrays, Timing]:
    buffer = io.BytesIO(entry_reader.read(0, entry_reader.size))
    metadata = entry_reader.metadata
    return {name: np.load(buffer) for name in metadata.array_names}, metadata.timing

"""The `Audio` type, which reads one recording as mono samples at 16 kHz."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness_datasets.audio.beamforming import beamform_microphones
from harness_datasets.audio.decoding import decode_blocks
from harness_datasets.audio.frames import read_libsndfile_blocks
from harness_datasets.audio.header import SAMPLE_RATE, AudioHeader, Samples, read_header
from harness_datasets.audio.polarity import find_inverted_channels
from harness_datasets.errors import DatasetError
from harness_datasets.spans import Seconds

VERSION = 1
"""Part of cache and result keys. Increment it whenever all files decode to other samples."""

AUDIO_SUFFIXES = frozenset(
    {".aac", ".aif", ".aifc", ".aiff", ".au", ".caf", ".flac", ".m4a", ".mp3", ".mp4", ".nist"}
    | {".oga", ".ogg", ".opus", ".rf64", ".sph", ".w64", ".wav", ".wave", ".webm", ".wma"}
)
"""The common suffixes of audio files. `discovery` finds video and other formats too."""


@dataclass(frozen=True)
class Audio:
    """The audio of one recording. Files are not opened until it is read.

    Attributes
    ----------
    paths : tuple of Path
        One file, or one file per microphone to beamform into a single channel.
    channel : int, tuple of int or None
        Channel number, starting at 1 as in RTTM, or several to average. None averages each file's
        channels. The channels of a file with several audio tracks are numbered across the tracks.
    error_message : str
        If not empty, every read raises `DatasetError` with this message. It marks audio that is
        unusable in its corpus even if the files can be opened.
    """

    paths: tuple[Path, ...]
    channel: int | tuple[int, ...] | None = None
    error_message: str = ""

    def get_duration(self) -> Seconds:
        """Return the longest file's duration in seconds. Raise `DatasetError` if one is invalid."""
        return max(header.duration for header in self._read_headers())

    def get_decoder_version(self) -> int | list[object]:
        """Return the part of cache and result keys that identifies how the files are decoded.

        It is `VERSION`, followed by any corrections of timing, tracks or polarity that the files
        need. Results of other files therefore remain valid when such a correction changes.
        """
        try:
            corrections = [
                (
                    _list_timing_corrections(header),
                    find_inverted_channels(header, self._list_channels(header)),
                )
                for header in self._read_headers()
            ]
        except DatasetError:
            return VERSION  # Reading the samples reports the cause.
        return [VERSION, corrections] if any(map(any, corrections)) else VERSION

    @property
    def is_fast_to_read(self) -> bool:
        """Whether this is one uncompressed 16 kHz file, which a cache would not speed up."""
        header, *other_headers = self._read_headers()
        return not other_headers and header.is_uncompressed and header.sample_rate == SAMPLE_RATE

    @property
    def is_pcm_16(self) -> bool:
        """Whether this is one mono, 16 kHz, 16-bit file, whose samples int16 holds exactly."""
        header, *other_headers = self._read_headers()
        is_mono = not other_headers and header.channel_count == 1
        return is_mono and header.is_pcm_16 and header.sample_rate == SAMPLE_RATE

    def read_blocks(self, start_sample: int, stop_sample: int) -> Iterator[Samples]:
        """Read a range of the recording as mono samples at 16 kHz.

        Parameters
        ----------
        start_sample, stop_sample : int
            Half-open range at 16 kHz. Samples outside the recording are zero.

        Returns
        -------
        iterator of ndarray of shape (block_length,)
            Consecutive float32 blocks, with `stop_sample - start_sample` samples in total.

        Raises
        ------
        DatasetError
            If a file is invalid. Corrupt data is detected during iteration.
        """
        readers = [
            partial(decode_blocks, header, self._list_channels(header))
            for header in self._read_headers()
        ]
        if len(readers) == 1:
            return readers[0](start_sample, stop_sample)
        sample_count = round(self.get_duration() * SAMPLE_RATE)
        return beamform_microphones(readers, sample_count, start_sample, stop_sample)

    def read_pcm_blocks(
        self, start_sample: int, stop_sample: int
    ) -> Iterator[NDArray[np.int16]] | None:
        """Read a range as it is stored, in blocks of shape (block_length, 1).

        Return None unless the range lies within one uncompressed, mono, 16 kHz, 16-bit file.
        """
        header = self._read_headers()[0]
        is_within_file = start_sample >= 0 and stop_sample <= header.frame_count
        if not (self.is_fast_to_read and self.is_pcm_16 and is_within_file):
            return None
        return read_libsndfile_blocks(header, start_sample, stop_sample, np.int16)

    def _list_channels(self, header: AudioHeader) -> tuple[int, ...]:
        if self.channel is None:
            return tuple(range(1, header.channel_count + 1))
        if isinstance(self.channel, tuple):
            return tuple(sorted(set(self.channel)))
        return (self.channel,)

    def _read_headers(self) -> list[AudioHeader]:
        if self.error_message:
            raise DatasetError(self.error_message)
        headers = [read_header(path) for path in self.paths]
        for header in headers:
            for channel in self._list_channels(header):
                if not 1 <= channel <= header.channel_count:
                    raise DatasetError(
                        f"{header.path} has no channel {channel}; "
                        f"choose one from 1 to {header.channel_count}"
                    )
        return headers


def _list_timing_corrections(header: AudioHeader) -> list[object]:
    if header.is_plain:
        return []
    tracks = [(item.stream_index, item.channel_count, item.start_seconds) for item in header.tracks]
    return [header.frame_count, *tracks]

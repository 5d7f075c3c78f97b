"""FFmpeg backend: commands and decoding for the formats that libsndfile cannot read."""

import fcntl
import io
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from harness_datasets.errors import DatasetError
from harness_datasets.spans import Seconds

type FrameBlocks = Iterator[NDArray[np.float32]]

# These demuxers open other files or URLs, whose content the key of the audio would not cover.
PLAYLIST_DEMUXERS = frozenset(
    {"concat", "dash", "hls", "imf", "lavfi", "rtp", "rtsp", "sap", "sdp", "webm_dash_manifest"}
)
# Recognizing the common containers by their first bytes saves the process that lists all demuxers.
DEMUXER_SIGNATURES = {
    "asf": rb"\x30\x26\xb2\x75",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "mov": rb"....ftyp",
    "nistsphere": rb"NIST_1A",
}
SIGNATURE_BYTES = 8
FRAMES_PER_BLOCK = 1 << 17
PIPE_BYTES = 1 << 20
# Joins decoded packets, for each of which FFmpeg has an overhead. A change of format within the
# stream would restart this filter and lose its samples.
BATCH_FILTER = "asetnsamples=n=16384:p=0"
OUTPUT_DTYPE = np.dtype("<f4")
MAX_CLOCK_ERROR_SECONDS = 0.05


@dataclass(frozen=True)
class Track:
    """One audio stream of a container.

    Attributes
    ----------
    stream_index : int
        Index among all streams of the container.
    channel_count : int
        Number of channels.
    start_seconds : float or None
        If not None, the track starts at this time and its samples are aligned with its timestamps.
        Otherwise they are contiguous from time 0.
    has_fixed_format : bool
        Whether the sample rate and the channels are known not to change within the stream.
    """

    stream_index: int
    channel_count: int
    start_seconds: Seconds | None = None
    has_fixed_format: bool = False


def is_installed() -> bool:
    """Check whether ffmpeg and ffprobe are on the PATH."""
    return bool(shutil.which("ffmpeg") and shutil.which("ffprobe"))


def require_ffmpeg(path: Path) -> None:
    """Raise a `DatasetError` that names `path` unless ffmpeg and ffprobe are installed."""
    if not is_installed():
        raise DatasetError(
            f"{path} is not audio that can be read without FFmpeg; "
            "for video, M4A or shortened SPHERE, install ffmpeg or convert the file to WAV"
        )


def make_truncated_file_error(path: Path) -> DatasetError:
    """Create the error for an audio file that cannot be decoded to its declared end."""
    return DatasetError(f"{path} is truncated or damaged; copy or download it again")


def build_input_arguments(path: Path) -> list[str]:
    """Return the arguments that make ffmpeg or ffprobe read `path` and nothing else."""
    restrictions = ["-protocol_whitelist", "file", "-format_whitelist", _select_demuxers(path)]
    return [*restrictions, "-i", f"file:{path.absolute()}"]


def _select_demuxers(path: Path) -> str:
    with suppress(OSError), path.open("rb") as file:  # FFmpeg's caller reports an unreadable file
        leading_bytes = file.read(SIGNATURE_BYTES)
        for demuxer, signature in DEMUXER_SIGNATURES.items():
            if re.match(signature, leading_bytes, re.DOTALL):
                return demuxer
    return _list_demuxers()


@cache
def _list_demuxers() -> str:
    """List all demuxers except playlists, because FFmpeg has an allowlist but no denylist."""
    command = ["ffprobe", "-loglevel", "quiet", "-demuxers"]
    table = subprocess.run(command, capture_output=True, text=True).stdout.partition("--\n")[2]
    # FFmpeg 7 marks devices with `d` in a second column of flags.
    names = [line.split()[1] for line in table.splitlines() if line.strip()]
    return ",".join(name for name in names if name != "d" and name not in PLAYLIST_DEMUXERS)


def count_frames(path: Path, sample_rate: int) -> int:
    """Count frames by decoding the entire file, for a header that has no length."""
    return sum(map(len, read_frame_blocks(path, sample_rate, [Track(0, channel_count=1)])))


def read_frame_blocks(path: Path, sample_rate: int, tracks: Sequence[Track]) -> FrameBlocks:
    """Yield blocks of shape (n_frames, n_channels), with the channels of all `tracks` in order.

    Decoding always starts at the beginning of the file, because FFmpeg's seeks are not exact.
    """
    streams = []
    for track in tracks:
        arguments = [*build_input_arguments(path), "-map", f"0:{track.stream_index}"]
        filters = []
        if track.start_seconds is not None:
            filters.append(f"asetpts=PTS-STARTPTS+{track.start_seconds:f}/TB")
            filters.append(f"aresample=async=1:first_pts=0:min_hard_comp={MAX_CLOCK_ERROR_SECONDS}")
        if track.has_fixed_format:
            filters.append(BATCH_FILTER)
        if filters:
            arguments += ["-af", ",".join(filters)]
        streams.append(_decode_track(arguments, sample_rate, track))
    return _stack_tracks(streams, tracks)


def read_excerpts(
    path: Path,
    sample_rate: int,
    tracks: Sequence[Track],
    start_times: Sequence[Seconds],
    duration: Seconds,
) -> FrameBlocks:
    """Yield concatenated excerpts like `read_frame_blocks`. Their start times are approximate."""
    inputs = []
    for start in start_times:
        inputs += ["-ss", f"{start:f}", "-t", f"{duration:f}", *build_input_arguments(path)]
    streams = []
    for track in tracks:
        labels = "".join(f"[{index}:{track.stream_index}]" for index in range(len(start_times)))
        graph = f"{labels}concat=n={len(start_times)}:v=0:a=1"
        streams.append(_decode_track([*inputs, "-filter_complex", graph], sample_rate, track))
    return _stack_tracks(streams, tracks)


def _decode_track(arguments: Sequence[str], sample_rate: int, track: Track) -> FrameBlocks:
    command = ["ffmpeg", "-loglevel", "quiet", *arguments, "-vn", "-ar", str(sample_rate)]
    command += ["-ac", str(track.channel_count), "-f", "f32le", "-flush_packets", "0", "pipe:1"]
    return read_program_output(command, OUTPUT_DTYPE, track.channel_count)


def read_program_output(
    command: Sequence[str], dtype: np.dtype[np.generic], channel_count: int
) -> FrameBlocks:
    """Run a decoder, and yield its interleaved output as blocks of shape (n_frames, n_channels)."""
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert isinstance(process.stdout, io.BufferedReader)
        if sys.platform == "linux":
            # A larger pipe needs fewer context switches. It is denied above the user's quota.
            with suppress(PermissionError):
                fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        try:
            while True:
                block = np.empty((FRAMES_PER_BLOCK, channel_count), dtype)
                frame_count = process.stdout.readinto(block.data) // block[0].nbytes
                if not frame_count:
                    return
                yield block[:frame_count].astype(np.float32, copy=False)
        finally:
            process.kill()


def _stack_tracks(streams: Sequence[FrameBlocks], tracks: Sequence[Track]) -> FrameBlocks:
    """Join the tracks' channels, and pad the tracks that end early with zeros."""
    if len(streams) == 1:
        yield from streams[0]
        return
    offsets = np.cumsum([0, *(track.channel_count for track in tracks)])
    for blocks in zip_longest(*streams, fillvalue=np.zeros((0, 1), np.float32)):
        stacked = np.zeros((max(map(len, blocks)), offsets[-1]), np.float32)
        for block, start, stop in zip(blocks, offsets, offsets[1:], strict=False):
            stacked[: len(block), start:stop] = block
        yield stacked

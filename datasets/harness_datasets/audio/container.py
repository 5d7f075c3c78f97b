"""The audio tracks of a container and their times, measured without decoding."""

import json
import math
import subprocess
import warnings
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from harness_datasets.audio import ffmpeg, matroska
from harness_datasets.audio.ffmpeg import MAX_CLOCK_ERROR_SECONDS, Track
from harness_datasets.audio.packets import (
    AAC_PACKET_FRAMES,
    DAMAGE_PATTERN,
    list_exact_durations,
    measure_probed_packets,
    scan_packets,
)
from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.spans import Seconds

# A declared duration that is this close to the measured one is used, since it omits codec padding.
MAX_DURATION_ERROR_SECONDS = 0.1
DEFAULT_OPUS_PACKET_SECONDS = 0.02
# ffprobe lists packets more slowly than ffmpeg, but below this size a second process costs more.
MAX_PROBED_PACKET_BYTES = 1 << 21


class ContainerAudio(NamedTuple):
    """The audio of a container. `is_plain` means one contiguous track of the declared duration."""

    sample_rate: int
    duration: Seconds
    tracks: tuple[Track, ...]
    is_plain: bool


class _Probe(NamedTuple):
    """ffprobe's properties of the audio streams, the container and, if requested, the packets."""

    streams: list[dict[str, Any]]
    container: dict[str, Any]
    packets: list[dict[str, Any]]


def has_audio_track(path: Path) -> bool:
    """Check whether FFmpeg is installed and finds audio in `path`."""
    try:
        return bool(_probe_streams(path).streams)
    except DatasetError:
        return False


def measure_container(path: Path) -> ContainerAudio:
    """Find a file's audio tracks, and measure them without decoding.

    Raises
    ------
    DatasetError
        If FFmpeg is missing, or the file is truncated or has no decodable audio.
    """
    is_small = path.stat().st_size <= MAX_PROBED_PACKET_BYTES
    all_streams, container, packets = _probe_streams(path, include_packets=is_small)
    streams = [stream for stream in all_streams if _is_decodable(stream)]
    if not streams:
        cause = "no audio track that FFmpeg can decode" if all_streams else "no audio track"
        raise DatasetError(f"{path} has {cause}; replace or remove it")
    if len(streams) < len(all_streams):
        message = f"{path}: ignored an audio track that FFmpeg cannot decode"
        warnings.warn(message, DatasetWarning, stacklevel=2)

    sample_rate = max(int(stream["sample_rate"]) for stream in streams)
    if len(streams) == 1 and _is_known_to_be_plain(path, streams[0], container):
        duration = float(streams[0].get("duration") or container["duration"])
        return ContainerAudio(sample_rate, duration, (_make_track(streams[0], container),), True)

    origin = float(container.get("start_time", 0))
    clocks = measure_probed_packets(packets, streams, origin) or scan_packets(path, streams)
    tracks = []
    duration = 0.0
    for stream, clock in zip(streams, clocks, strict=True):
        start = max(float(stream.get("start_time", origin)) - origin, 0)
        is_contiguous = start <= MAX_CLOCK_ERROR_SECONDS and not clock.has_discontinuity
        tracks.append(_make_track(stream, container, None if is_contiguous else start))
        duration = max(duration, clock.duration + (0 if is_contiguous else start))
    declared_duration = float(streams[0].get("duration", container.get("duration", duration)))
    is_plain = (
        len(tracks) == 1
        and tracks[0].start_seconds is None
        and abs(declared_duration - duration) <= MAX_DURATION_ERROR_SECONDS
    )
    duration = declared_duration if is_plain else duration
    return ContainerAudio(sample_rate, duration, tuple(tracks), is_plain)


def _make_track(
    stream: dict[str, Any], container: dict[str, Any], start_seconds: Seconds | None = None
) -> Track:
    is_fixed = stream.get("codec_name") == "opus" and "matroska" in container["format_name"]
    return Track(stream["index"], stream["channels"], start_seconds, is_fixed)


def _is_known_to_be_plain(path: Path, stream: dict[str, Any], container: dict[str, Any]) -> bool:
    """Recognize a regular track of a common format, which saves a scan by FFmpeg."""
    start = float(stream.get("start_time", math.inf)) - float(container.get("start_time", 0))
    if start > MAX_CLOCK_ERROR_SECONDS:
        return False
    codec, format_name = stream.get("codec_name"), container["format_name"]
    if "matroska" in format_name and codec in ("aac", "opus") and "duration" in container:
        return _has_regular_blocks(path, stream, float(container["duration"]))
    return "mp4" in format_name and codec == "aac" and _is_contiguous_by_index(stream)


def _has_regular_blocks(path: Path, stream: dict[str, Any], declared_duration: Seconds) -> bool:
    """Check whether a Matroska track has evenly spaced packets up to `declared_duration`.

    The tolerances are halved, so that a scan decides every borderline case.
    """
    packet_seconds, *_ = list_exact_durations(stream) or [DEFAULT_OPUS_PACKET_SECONDS]
    time_base = float(Fraction(stream["time_base"]))
    content_seconds = 0.0
    for timestamp, packet_count in matroska.iter_block_timestamps(path, stream["index"]):
        if abs(timestamp * time_base - content_seconds) > MAX_CLOCK_ERROR_SECONDS / 2:
            return False
        content_seconds += packet_count * packet_seconds
    return abs(declared_duration - content_seconds) <= MAX_DURATION_ERROR_SECONDS / 2


def _is_contiguous_by_index(stream: dict[str, Any]) -> bool:
    """Check whether an MP4's index accounts for the whole AAC track."""
    if not {"nb_frames", "duration"} <= stream.keys():
        return False
    content_seconds = int(stream["nb_frames"]) * AAC_PACKET_FRAMES / int(stream["sample_rate"])
    return abs(content_seconds - float(stream["duration"])) <= MAX_DURATION_ERROR_SECONDS


def _is_decodable(stream: dict[str, Any]) -> bool:
    return bool(
        stream.get("sample_fmt") and stream.get("channels") and int(stream.get("sample_rate", 0))
    )


def _probe_streams(path: Path, *, include_packets: bool = False) -> _Probe:
    ffmpeg.require_ffmpeg(path)
    entries = (
        "stream=index,codec_name,sample_fmt,sample_rate,channels,start_time,duration,nb_frames"
    )
    entries += ",time_base:format=format_name,start_time,duration"
    if include_packets:
        entries += ":packet=stream_index,pts,duration:packet_side_data=discard_padding"
    command = ["ffprobe", "-loglevel", "error", *ffmpeg.build_input_arguments(path)]
    command += ["-select_streams", "a", "-show_entries", entries]
    result = subprocess.run([*command, "-of", "json"], capture_output=True)
    if DAMAGE_PATTERN.search(result.stderr):
        raise ffmpeg.make_truncated_file_error(path)
    if result.returncode:
        raise DatasetError(
            f"{path} is not audio in a format that FFmpeg reads; replace or remove it"
        )
    properties = json.loads(result.stdout)
    return _Probe(properties["streams"], properties["format"], properties.get("packets", []))

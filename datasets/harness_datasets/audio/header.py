"""Reading and validation of audio file headers, including detection of truncated files."""

import mmap
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from harness_datasets.audio import ffmpeg
from harness_datasets.audio.concatenation import is_concatenated
from harness_datasets.audio.container import measure_container
from harness_datasets.audio.ffmpeg import Track, make_truncated_file_error
from harness_datasets.audio.mp3_tag import read_length_tag
from harness_datasets.errors import DatasetError, RecordingTooLongError
from harness_datasets.spans import Seconds

type Samples = NDArray[np.float32]

SAMPLE_RATE = 16_000
MAX_RECORDING_HOURS = 24
SUPPORTED_SAMPLE_RATES = range(8_000, 384_001)
UNKNOWN_FRAME_COUNT = 2**63 - 1  # libsndfile's value for a header without a length.
SPHERE_HEADER_BYTES = 1024
MP3_TRAILER_BYTES = 2048  # Larger than a final MP3 frame plus a tag.
MP3_PADDING_FRAMES = 4608  # Larger than the encoder's delay plus its padding.
# Sizes that programs write to a WAV or AIFF header when the output is a pipe.
PLACEHOLDER_SIZE_RANGES = range(0x7F000000, 0x80000001), range(0xFFFF0000, 0x100000000)

_SIZE_MISMATCH_PATTERN = r"(?:data|SSND|Data Size|Riff size|riff) *: (\d+) \(should be (\d+)\)"


@dataclass(frozen=True)
class AudioHeader:
    """Format of an audio file.

    It is decoded by libsndfile if `uses_libsndfile` is set, by FFmpeg if it has `tracks`, and
    otherwise by sph2pipe. `is_plain` is false unless it is one contiguous track that starts at time
    0 and has the duration that its container declares.
    """

    path: Path
    sample_rate: int
    frame_count: int
    channel_count: int
    uses_libsndfile: bool = False
    is_uncompressed: bool = False
    tracks: tuple[Track, ...] = ()
    is_plain: bool = True
    # Makes the header a valid cache key for values that are derived from the samples.
    file_stamp: tuple[int, int] = (0, 0)
    is_pcm_16: bool = False

    @property
    def duration(self) -> Seconds:
        """Duration in seconds."""
        return self.frame_count / self.sample_rate


class SequentialSoundFile(soundfile.SoundFile):  # type: ignore[misc]
    """A `SoundFile` that reports itself as not seekable.

    soundfile seeks after every read of a seekable file, which causes clicks in decoded MP3.
    """

    def seekable(self) -> bool:
        return False


def read_header(path: Path) -> AudioHeader:
    """Read and validate the header of an audio file.

    Parameters
    ----------
    path : Path
        The audio file.

    Returns
    -------
    AudioHeader
        The header. It is cached until the file's size or modification time changes.

    Raises
    ------
    DatasetError
        If the file is missing, empty, truncated, not audio, or too long, or if its sample rate is
        unsupported.
    """
    try:
        file_status = path.stat()
        return _read_validated_header(path, file_status.st_size, file_status.st_mtime_ns)
    except soundfile.SoundFileError:
        raise make_truncated_file_error(path) from None
    except OSError as error:
        raise DatasetError(f"{path} cannot be read ({error.strerror}); check the path") from None


@lru_cache(maxsize=4096)
def _read_validated_header(path: Path, file_size: int, modification_time_ns: int) -> AudioHeader:
    """Read and validate a header. It is cached under all three arguments."""
    if is_concatenated(path):
        raise DatasetError(
            f"{path} consists of several files that were concatenated byte by byte; "
            "join them with FFmpeg's concat demuxer instead"
        )
    header = _parse_header(path) if file_size else None
    if header is None or header.frame_count <= 0 or header.channel_count <= 0:
        raise DatasetError(f"{path} is empty; copy or download it again")
    if header.sample_rate not in SUPPORTED_SAMPLE_RATES:
        raise DatasetError(
            f"{path} is sampled at {header.sample_rate} Hz; use audio of "
            f"{SUPPORTED_SAMPLE_RATES[0]} to {SUPPORTED_SAMPLE_RATES[-1]} Hz"
        )
    if header.duration > MAX_RECORDING_HOURS * 3600:
        raise RecordingTooLongError(
            f"{path} lasts {header.duration / 3600:.1f} hours; "
            f"split it into recordings of at most {MAX_RECORDING_HOURS} hours"
        )
    return replace(header, file_stamp=(file_size, modification_time_ns))


def _parse_header(path: Path) -> AudioHeader:
    with path.open("rb") as file:
        leading_bytes = file.read(SPHERE_HEADER_BYTES)
    sphere_fields = _parse_sphere_fields(leading_bytes)
    has_all_sphere_fields = len(sphere_fields) == 3
    if b"shorten" in leading_bytes and has_all_sphere_fields:
        return _make_shortened_sphere_header(path, sphere_fields, leading_bytes)
    if header := _measure_concatenated_mp3(path):
        return header
    try:
        sound_file = soundfile.SoundFile(bytes(path))
    except soundfile.SoundFileError, TypeError:
        return _measure_container(path)
    with sound_file:
        # libsndfile misjudges the length of ALAC that other programs wrote.
        if sound_file.subtype.startswith("ALAC") and not _is_complete(sound_file):
            return _measure_container(path)
        if sound_file.frames == UNKNOWN_FRAME_COUNT:
            return _measure_with_ffmpeg(path, sound_file)
        if sound_file.format == "MP3" and read_length_tag(path) is None:
            return _measure_mp3(path)
        if sound_file.frames < sphere_fields.get("sample_count", 0) or not _is_complete(sound_file):
            raise make_truncated_file_error(path)
        return AudioHeader(
            path,
            sound_file.samplerate,
            sound_file.frames,
            sound_file.channels,
            uses_libsndfile=True,
            is_uncompressed=sound_file.format not in ("FLAC", "OGG", "MP3"),
            is_pcm_16=sound_file.subtype == "PCM_16",
        )


def _measure_container(path: Path) -> AudioHeader:
    sample_rate, duration, tracks, is_plain = measure_container(path)
    channel_count = sum(track.channel_count for track in tracks)
    frame_count = round(duration * sample_rate)
    return AudioHeader(
        path, sample_rate, frame_count, channel_count, tracks=tracks, is_plain=is_plain
    )


def _make_shortened_sphere_header(
    path: Path, fields: dict[str, int], leading_bytes: bytes
) -> AudioHeader:
    header = AudioHeader(
        path, fields["sample_rate"], fields["sample_count"], fields["channel_count"]
    )
    if not re.search(rb"sample_coding -s\d+ (?:u|mu|a)-?law", leading_bytes):
        ffmpeg.require_ffmpeg(path)
        return replace(header, tracks=(Track(0, header.channel_count),))
    if not shutil.which("sph2pipe"):
        raise DatasetError(
            f"{path} is Shorten-compressed μ-law or A-law SPHERE, which only sph2pipe decodes; "
            "put sph2pipe on the PATH"
        )
    return header


def _parse_sphere_fields(leading_bytes: bytes) -> dict[str, int]:
    if not leading_bytes.startswith(b"NIST_1A"):
        return {}
    fields = re.findall(rb"(sample_rate|sample_count|channel_count) -[ir] (\d+)", leading_bytes)
    return {name.decode(): int(value) for name, value in fields}


def _measure_concatenated_mp3(path: Path) -> AudioHeader | None:
    """Measure MP3 files that were concatenated into one, or return None for any other file.

    The length tag describes only the first part. libsndfile opens that part alone, because its
    decoder prints a warning if the file is longer.
    """
    tag = read_length_tag(path)
    if tag is None or tag.unlisted_byte_count <= MP3_TRAILER_BYTES:
        return None
    with (
        suppress(soundfile.SoundFileError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), tag.stop_offset, access=mmap.ACCESS_READ) as first_part,
        soundfile.SoundFile(first_part) as sound_file,
    ):
        if sound_file.format == "MP3":
            header = _measure_with_ffmpeg(path, sound_file)
            # The unlisted bytes could instead be a large tag.
            if header.frame_count > sound_file.frames + MP3_PADDING_FRAMES:
                return replace(header, is_plain=False)
    return None


def _measure_mp3(path: Path) -> AudioHeader:
    """Measure an MP3 without a length tag by decoding it.

    libsndfile estimates the length from the first frame's bit rate and never reads past that
    estimate, so a file with data left after it needs FFmpeg.
    """
    with path.open("rb") as file, SequentialSoundFile(file) as sound_file:
        frame_count = 0
        while block_length := len(sound_file.read(ffmpeg.FRAMES_PER_BLOCK, dtype="float32")):
            frame_count += block_length
        has_unread_audio = len(file.read(MP3_TRAILER_BYTES)) == MP3_TRAILER_BYTES
        if frame_count == sound_file.frames and has_unread_audio:
            return _measure_with_ffmpeg(path, sound_file)
        return AudioHeader(
            path, sound_file.samplerate, frame_count, sound_file.channels, uses_libsndfile=True
        )


def _measure_with_ffmpeg(path: Path, sound_file: soundfile.SoundFile) -> AudioHeader:
    ffmpeg.require_ffmpeg(path)
    frame_count = ffmpeg.count_frames(path, sound_file.samplerate)
    tracks = (Track(0, sound_file.channels),)
    return AudioHeader(path, sound_file.samplerate, frame_count, sound_file.channels, tracks=tracks)


def _is_complete(sound_file: soundfile.SoundFile) -> bool:
    """Check for truncation, which libsndfile reports only in its log, if at all."""
    log = sound_file.extra_info
    if match := re.search(_SIZE_MISMATCH_PATTERN, log):
        declared_size, actual_size = map(int, match.groups())
        is_placeholder = any(declared_size in sizes for sizes in PLACEHOLDER_SIZE_RANGES)
        return declared_size <= actual_size + 1 or is_placeholder
    if sound_file.format in ("FLAC", "MP3") and sound_file.frames:
        try:
            sound_file.seek(sound_file.frames - 1)
            return len(sound_file.read(1)) == 1
        except soundfile.SoundFileError:
            return False
    return not re.search("lacks an end-of-stream|Junk after the last page", log)

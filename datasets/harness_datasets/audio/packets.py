"""The times of a track, measured from the timestamps of its packets."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from harness_datasets.audio import ffmpeg
from harness_datasets.audio.ffmpeg import MAX_CLOCK_ERROR_SECONDS
from harness_datasets.spans import Seconds

# MP4 stores a gap as the duration of the preceding packet, which then exceeds its neighbor's.
MAX_PACKET_DURATION_RATIO = 8
AAC_PACKET_FRAMES = 1024
# FFmpeg logs these errors but succeeds. After an invalid Matroska element, it skips to a valid one.
DAMAGE_PATTERN = re.compile(
    rb"partial file|ended prematurely|moov atom not found|EBML number|exceeds containing master"
    rb"|Invalid length 0x|Invalid track number|considered as invalid data|unknown length, yet"
)
# In a line of framecrc, the side data that trims a packet is identified by its size in bytes.
_TRIM_SIDE_DATA_PATTERN = re.compile(rb"S=.* 10\b")


@dataclass
class PacketClock:
    """Timestamps of one track's packets so far, in seconds.

    `exact_durations` are the packet durations of the codec. A container rounds them to its
    `time_base`, and the sum of rounded durations would drift from the timestamps.

    The decoder trims the last packet of each clip that was joined by a stream copy, so the decoded
    audio can be shorter than `content_seconds` by up to `trimmed_packet_seconds`.
    """

    time_base: float
    exact_durations: tuple[Seconds, ...]
    first_time: Seconds | None = None
    previous_time: Seconds = 0
    content_seconds: Seconds = 0
    trimmed_packet_seconds: Seconds = 0
    previous_duration: Seconds = 0
    has_discontinuity: bool = False

    def add_packet(self, timestamp: int, tick_count: int, *, is_trimmed: bool) -> None:
        time, duration = timestamp * self.time_base, tick_count * self.time_base
        if self.first_time is None:
            self.first_time = time
            is_trimmed = False  # The timestamps account for the encoder's delay.
        elif not tick_count:  # CAF gives no durations, so the preceding packet's is assumed.
            duration = time - self.previous_time
        is_stretched = 0 < self.previous_duration * MAX_PACKET_DURATION_RATIO < duration
        clock_error = abs(time - self.first_time - self.content_seconds)
        if is_stretched or clock_error + self.trimmed_packet_seconds > MAX_CLOCK_ERROR_SECONDS:
            self.has_discontinuity = True
        if is_trimmed:
            self.trimmed_packet_seconds += duration
        matches = [item for item in self.exact_durations if abs(item - duration) < self.time_base]
        self.content_seconds += matches[0] if matches else duration
        self.previous_duration = duration
        self.previous_time = time

    @property
    def duration(self) -> Seconds:
        """The time that the packets span. Those before time 0 only prime the decoder."""
        return self.previous_time + self.previous_duration - max(self.first_time or 0, 0)


def list_exact_durations(stream: dict[str, Any]) -> tuple[Seconds, ...]:
    if stream.get("codec_name") != "aac":
        return ()
    duration = AAC_PACKET_FRAMES / int(stream["sample_rate"])
    return duration, 2 * duration  # HE-AAC doubles the frames of a packet.


def measure_probed_packets(
    packets: list[dict[str, Any]], streams: list[dict[str, Any]], origin: Seconds
) -> list[PacketClock] | None:
    """Return the clocks of `streams`, with time 0 at `origin`.

    Return None if timestamps are missing or discontinuous, because ffmpeg corrects some of those.
    """
    if not packets or not all("pts" in packet and "duration" in packet for packet in packets):
        return None
    clocks = []
    for stream in streams:
        clock = PacketClock(float(Fraction(stream["time_base"])), list_exact_durations(stream))
        origin_timestamp = round(origin / clock.time_base)
        for packet in packets:
            if packet["stream_index"] == stream["index"]:
                is_trimmed = any(packet.get("side_data_list", ()))
                timestamp = packet["pts"] - origin_timestamp
                clock.add_packet(timestamp, packet["duration"], is_trimmed=is_trimmed)
        if clock.has_discontinuity:
            return None
        clocks.append(clock)
    return clocks


def scan_packets(path: Path, streams: list[dict[str, Any]]) -> list[PacketClock]:
    """Read the timestamps of all packets of `streams`, in constant memory."""
    command = ["ffmpeg", "-loglevel", "error", *ffmpeg.build_input_arguments(path)]
    for stream in streams:
        command += ["-map", f"0:{stream['index']}"]
    command += ["-c", "copy", "-f", "framecrc", "-flush_packets", "0", "pipe:1"]
    clocks: list[PacketClock] = []
    with tempfile.TemporaryFile() as log:
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log
        ) as process:
            assert process.stdout
            for line in process.stdout:
                if line.startswith(b"#tb"):
                    numerator, denominator = line.split()[-1].split(b"/")
                    exact_durations = list_exact_durations(streams[len(clocks)])
                    clocks.append(PacketClock(int(numerator) / int(denominator), exact_durations))
                elif not line.startswith(b"#"):
                    track_index, _, timestamp, tick_count, details = line.split(b",", 4)
                    is_trimmed = bool(_TRIM_SIDE_DATA_PATTERN.search(details))
                    clock = clocks[int(track_index)]
                    clock.add_packet(int(timestamp), int(tick_count), is_trimmed=is_trimmed)
        log.seek(0)
        is_damaged = any(map(DAMAGE_PATTERN.search, log))
    if is_damaged or process.returncode:
        raise ffmpeg.make_truncated_file_error(path)
    return clocks

"""Tests of containers, tracks, timestamps and polarity, and of the keys that depend on them."""

import os
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pytest

from harness.cache.cached_source import compute_audio_stamp
from harness.common.hashing import compute_digest, compute_file_stamp
from harness_datasets.audio import container, ffmpeg, frames, matroska
from harness_datasets.audio.discovery import filter_audio_files
from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError, DatasetWarning
from tests.datasets.audio.test_reader import convert_with_ffmpeg, estimate_lag, generate_chirp
from tests.datasets.corpus import SAMPLE_RATE, read_samples, write_audio
from tests.support import require_program

CHIRP = generate_chirp(seconds=6)
VIDEO_INPUT = "-f", "lavfi", "-i", "color=s=32x32:r=25:d=9"


@pytest.fixture
def source_path(tmp_path):
    return write_audio(tmp_path / "source.wav", CHIRP)


def has_uncorrected_key(audio):
    stamps = [compute_file_stamp(path) for path in audio.paths]
    return compute_audio_stamp(audio) == compute_digest(stamps, audio.channel, 1)


def assert_chirp_starts_at(samples, seconds):
    assert estimate_lag(samples, CHIRP) == pytest.approx(
        seconds * SAMPLE_RATE, abs=0.1 * SAMPLE_RATE
    )


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.aac", "aac"),
        ("a.ac3", "ac3"),
        ("a.avi", "pcm_s16le"),
        ("a.caf", "alac"),
        ("a.flv", "aac"),
        ("a.mkv", "flac"),
        ("a.mov", "alac"),
        ("a.mpg", "mp2"),
        ("a.ts", "aac"),
        ("a.webm", "libopus"),
        ("a.wma", "wmav2"),
    ],
)
def test_container_is_decoded_completely(source_path, name, codec):
    path = convert_with_ffmpeg(
        source_path, source_path.with_name(name), "-c:a", codec, "-ar", "48k"
    )
    audio = Audio((path,))
    assert 5.99 < audio.get_duration() < 6.1
    assert_chirp_starts_at(read_samples(audio), 0)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_audio_that_starts_late_and_ends_early_is_on_the_video_clock(source_path, name):
    path = source_path.with_name(name)
    command = [require_program("ffmpeg"), "-v", "error", *VIDEO_INPUT, "-itsoffset", "2"]
    command += ["-i", source_path, "-c:v", "mpeg4", "-c:a", "aac", "-ar", "48k", path]
    subprocess.run(command, check=True)
    audio = Audio((path,))
    assert audio.get_duration() == pytest.approx(8, abs=0.1)
    assert_chirp_starts_at(read_samples(audio), 2)
    assert not has_uncorrected_key(audio)


@pytest.mark.parametrize("max_probed_bytes", [0, 1 << 21])
def test_rounded_aac_durations_are_not_a_discontinuity(source_path, monkeypatch, max_probed_bytes):
    monkeypatch.setattr(container, "MAX_PROBED_PACKET_BYTES", max_probed_bytes)
    monkeypatch.setattr(container, "_is_known_to_be_plain", Mock(return_value=False))
    options = "-c:a", "aac", "-ar", "48k"  # 21.33 ms a packet, stored as 21 ms
    path = convert_with_ffmpeg(source_path, source_path.with_name("a.mkv"), *options)
    assert has_uncorrected_key(Audio((path,)))


@pytest.mark.parametrize("name", ["a.webm", "a.m4a"])
def test_gap_in_timestamps_is_silence(source_path, name):
    options = "-af", "aselect='not(between(t,1,3))'"
    samples = read_samples(
        Audio((convert_with_ffmpeg(source_path, source_path.with_name(name), *options),))
    )
    assert_chirp_starts_at(samples, 0)
    assert not samples[24_000:44_000].any()


@pytest.mark.parametrize("max_probed_bytes", [0, 1 << 21])
def test_stream_copied_opus_clips_follow_their_timestamps(tmp_path, monkeypatch, max_probed_bytes):
    monkeypatch.setattr(container, "MAX_PROBED_PACKET_BYTES", max_probed_bytes)
    clip_count, clip_seconds = 100, 0.2
    samples = np.zeros(round(0.19 * SAMPLE_RATE))  # The rest of the last packet is trimmed.
    samples[1600:1760] = 0.9 * np.hanning(160) * np.sin(np.arange(160) / 2)
    convert_with_ffmpeg(write_audio(tmp_path / "a.wav", samples), tmp_path / "clip.webm")
    list_path, path = tmp_path / "clips.txt", tmp_path / "joined.webm"
    list_path.write_text(f"file clip.webm\nduration {clip_seconds}\n" * clip_count)
    command = ["ffmpeg", "-v", "error", "-f", "concat", "-i", list_path, "-c", "copy", path]
    subprocess.run(command, check=True)
    pulse_times = np.flatnonzero(abs(read_samples(Audio((path,)))) > 0.4) / SAMPLE_RATE
    onsets = pulse_times[np.diff(pulse_times, prepend=-1) > 0.05]
    np.testing.assert_allclose(onsets, 0.1 + clip_seconds * np.arange(clip_count), atol=0.06)

    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DatasetError, match="truncated"):
        read_samples(Audio((path,)))


@pytest.mark.parametrize("max_probed_bytes", [0, 1 << 21])
@pytest.mark.parametrize("replacement", [b"", bytes(5000)], ids=["removed", "zeroed"])
def test_damage_within_matroska_is_not_a_gap(
    source_path, monkeypatch, max_probed_bytes, replacement
):
    monkeypatch.setattr(container, "MAX_PROBED_PACKET_BYTES", max_probed_bytes)
    path = convert_with_ffmpeg(source_path, source_path.with_name("a.webm"))
    content = path.read_bytes()
    path.write_bytes(content[:10_000] + replacement + content[15_000:])
    with pytest.raises(DatasetError, match="damaged"):
        read_samples(Audio((path,)))


@pytest.mark.parametrize("audio_filter", ["anull", "aselect='not(between(t,1,3))'"])
def test_batching_of_opus_packets_keeps_every_sample(source_path, monkeypatch, audio_filter):
    path = convert_with_ffmpeg(source_path, source_path.with_name("a.webm"), "-af", audio_filter)
    assert container.measure_container(path).tracks[0].has_fixed_format
    batched_samples = read_samples(Audio((path,)))
    monkeypatch.setattr(ffmpeg, "BATCH_FILTER", "anull")
    np.testing.assert_array_equal(batched_samples, read_samples(Audio((path,))))


def test_tracks_are_channels(source_path):
    options = ["-filter_complex", "[0]asplit[a][b];[a]atrim=0:2[c]", "-map", "[c]", "-map", "[b]"]
    path = convert_with_ffmpeg(source_path, source_path.with_name("a.mka"), *options, "-c", "flac")
    first_track = np.where(np.arange(len(CHIRP)) < 2 * SAMPLE_RATE, CHIRP, 0)
    for channel, expected in (1, first_track), (2, CHIRP), (None, (first_track + CHIRP) / 2):
        np.testing.assert_allclose(read_samples(Audio((path,), channel)), expected, atol=1e-4)
    assert not has_uncorrected_key(Audio((path,)))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.wav", ()),
        ("a.m4a", ()),
        ("a.m4a", ("-movflags", "empty_moov", "-frag_duration", "1000000")),
        ("a.webm", ()),
        ("a.webm", ("-live", "1")),
    ],
)
def test_files_joined_byte_by_byte_are_rejected(source_path, name, options):
    path = convert_with_ffmpeg(source_path, source_path.with_name(name), *options)
    assert_chirp_starts_at(read_samples(Audio((path,))), 0)
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(DatasetError, match="concatenated byte by byte"):
        read_samples(Audio((path,)))


@pytest.mark.parametrize("name", ["a.m4a", "a.mkv"])
def test_truncated_container_is_rejected(source_path, name):
    path = convert_with_ffmpeg(source_path, source_path.with_name(name), "-movflags", "faststart")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(DatasetError, match="truncated"):
        read_samples(Audio((path,)))


@pytest.mark.parametrize("name", ["a.flac", "a.m4a"])
@pytest.mark.parametrize("gain", [-0.9, 0.9])
def test_only_an_inverted_channel_changes_the_mix_and_the_key(tmp_path, monkeypatch, name, gain):
    monkeypatch.setattr(frames, "MAX_BUFFERED_VALUES", 0)
    signal = np.tile(CHIRP, 3)
    source_path = write_audio(tmp_path / "a.wav", np.outer(signal, [1, gain]))
    audio = Audio((convert_with_ffmpeg(source_path, tmp_path / name),))
    assert np.std(read_samples(audio, 0, len(signal)) - 0.95 * signal) < 0.02
    assert has_uncorrected_key(audio) == (gain > 0)


def test_short_stereo_file_needs_one_probe_and_one_decoder(tmp_path, monkeypatch):
    signal = np.tile(CHIRP, 3)
    source_path = write_audio(tmp_path / "a.wav", np.outer(signal, [1, -0.9]))
    audio = Audio((convert_with_ffmpeg(source_path, tmp_path / "a.mka", "-c", "flac"),))
    ffmpeg._list_demuxers.cache_clear()
    commands = []
    start_process = subprocess.Popen

    def record_process(command, **options):
        commands.append(command)
        return start_process(command, **options)

    monkeypatch.setattr(subprocess, "Popen", record_process)
    np.testing.assert_allclose(read_samples(audio), 0.95 * signal, atol=1e-4)
    assert [command[0] for command in commands] == ["ffprobe", "ffmpeg"]


@pytest.mark.parametrize("name", ["a.aac", "a.ts", "a.webm", "a.wma"])
def test_probed_and_scanned_packets_give_the_same_measurement(source_path, monkeypatch, name):
    path = convert_with_ffmpeg(source_path, source_path.with_name(name))
    probed_audio = container.measure_container(path)
    monkeypatch.setattr(container, "MAX_PROBED_PACKET_BYTES", 0)
    monkeypatch.setattr(container, "_is_known_to_be_plain", Mock(return_value=False))
    scanned_audio = container.measure_container(path)
    assert probed_audio.duration == pytest.approx(scanned_audio.duration, abs=1e-3)
    assert probed_audio.tracks == scanned_audio.tracks


@pytest.mark.parametrize("codec", ["aac", "libopus"])
def test_regular_matroska_needs_no_scan(source_path, monkeypatch, codec):
    options = *VIDEO_INPUT, "-t", "6", "-c:v", "mpeg4", "-c:a", codec, "-ar", "48k"
    path = convert_with_ffmpeg(source_path, source_path.with_name("a.mkv"), *options)
    scan_packets = Mock(wraps=container.scan_packets)
    monkeypatch.setattr(container, "scan_packets", scan_packets)
    monkeypatch.setattr(container, "MAX_PROBED_PACKET_BYTES", 0)
    audio = container.measure_container(path)
    scan_packets.assert_not_called()
    monkeypatch.setattr(container, "_is_known_to_be_plain", Mock(return_value=False))
    assert audio == container.measure_container(path)


def test_laced_matroska_block_has_several_packets(tmp_path):
    track_entry = "ae 83 d7 81 02"  # track number 2
    cluster = "1f43b675 ff e7 82 03e8"  # unknown size, timestamp 1000
    laced_block = "a3 88 82 fff6 84 02 000000"  # offset -10, three packets of one byte
    other_track_block = "a3 85 81 0000 80 00"
    path = tmp_path / "a.mkv"
    path.write_bytes(bytes.fromhex(track_entry + cluster + laced_block + other_track_block))
    assert list(matroska.iter_block_timestamps(path, 0)) == [(990, 3)]


@pytest.mark.parametrize("copy_count", [1, 2])
def test_mp3_is_read_past_the_length_in_its_tag(source_path, copy_count):
    path = convert_with_ffmpeg(source_path, source_path.with_name("a.mp3"))
    path.write_bytes(path.read_bytes() * copy_count + bytes(5000))
    audio = Audio((path,))
    assert audio.get_duration() == pytest.approx(6 * copy_count, abs=0.3)
    assert np.std(read_samples(audio)[-len(CHIRP) :]) > 0.9 * np.std(CHIRP)
    assert has_uncorrected_key(audio) == (copy_count == 1)


def test_concatenated_mp3_prints_no_warning(source_path, capfd):
    path = convert_with_ffmpeg(source_path, source_path.with_name("a.mp3"))
    path.write_bytes(path.read_bytes() * 2)
    assert len(read_samples(Audio((path,)))) > 1.9 * len(CHIRP)
    assert capfd.readouterr().err == ""


def test_video_with_the_stem_of_audio_in_another_directory_is_reported(tmp_path):
    paths = [tmp_path / "day1/talk.wav", tmp_path / "day2/talk.mkv"]
    with pytest.warns(DatasetWarning, match="skipped .*talk.mkv"):
        assert filter_audio_files(paths) == paths[:1]


def test_set_of_channels_is_averaged(tmp_path):
    waveform = np.random.default_rng(0).uniform(-1, 1, (SAMPLE_RATE, 3)).astype(np.float32)
    audio = Audio((write_audio(tmp_path / "a.wav", waveform, subtype="FLOAT"),), channel=(1, 3))
    np.testing.assert_allclose(read_samples(audio), waveform[:, ::2].mean(axis=1), atol=1e-6)


def test_directory_listing_has_every_recording_once(source_path, tmp_path):
    unusual_path = convert_with_ffmpeg(source_path, tmp_path / "b.dat", "-f", "nut")
    for name in "c.MKV", "source.mov", "d.bin":
        (tmp_path / name).write_bytes(bytes(100))
    (tmp_path / "script.ts").write_text("let a = 1")
    expected = [unusual_path, tmp_path / "c.MKV", source_path]
    assert filter_audio_files(sorted(tmp_path.iterdir())) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="the mock is a shell script")
def test_shortened_mu_law_sphere_needs_sph2pipe(tmp_path, monkeypatch):
    path = tmp_path / "a.sph"
    header = (
        "NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i 2\nsample_rate -i 16000\n"
        "sample_coding -s27 ulaw,embedded-shorten-v2.00\nend_head\n"
    )
    path.write_text(header.ljust(1024))
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    with pytest.raises(DatasetError, match="put sph2pipe on the PATH"):
        Audio((path,)).get_duration()
    mock_path = tmp_path / "sph2pipe"
    mock_path.write_text("#!/bin/sh\nprintf '\\000\\100\\000\\300'\n")
    mock_path.chmod(0o755)
    assert read_samples(Audio((path,))).tolist() == [0.5, -0.5]

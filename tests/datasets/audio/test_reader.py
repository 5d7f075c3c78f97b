"""Tests of header validation, decoding and resampling through `Audio`."""

import pickle
import subprocess
import tracemalloc

import numpy as np
import pytest
import soundfile
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import correlate

from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError
from tests.datasets.corpus import SAMPLE_RATE, read_samples, write_audio
from tests.support import require_program

DURATION_SECONDS = 12


def generate_chirp(sample_rate=SAMPLE_RATE, seconds=DURATION_SECONDS):
    """Sample the same analytic signal at any rate, without a resampler."""
    times = np.arange(round(seconds * sample_rate)) / sample_rate
    chirp = np.sin(2 * np.pi * (200 * times + 100 * times**2)) * (1.2 + np.sin(9 * times))
    return (0.2 * chirp).astype(np.float32)


def estimate_lag(samples, expected):
    return int(correlate(samples, expected, method="fft").argmax()) - len(expected) + 1


def convert_with_ffmpeg(source_path, target_path, *options):
    command = [require_program("ffmpeg"), "-v", "error", "-i", source_path]
    subprocess.run([*command, *options, f"file:{target_path}"], check=True)
    return target_path


def encode_rice(value, low_bit_count):
    """Return the Rice code of a non-negative integer as a string of bits."""
    unary_part = "0" * (value >> low_bit_count) + "1"
    if not low_bit_count:
        return unary_part
    return f"{unary_part}{value % 2**low_bit_count:0{low_bit_count}b}"


def write_shortened_sphere(path, samples):
    """Write a Shorten-compressed SPHERE file: Rice-coded first differences in blocks of 256."""
    codes = []
    for parameter in 5, 1, 256, 0, 0, 0:
        bit_count = parameter.bit_length()
        codes += [encode_rice(bit_count, 2), encode_rice(parameter, bit_count)]
    for block in np.diff(samples.astype(int), prepend=0).reshape(-1, 256).tolist():
        codes += [encode_rice(1, 2), encode_rice(10, 3)]
        for difference in block:
            zigzag_value = ~(2 * difference) if difference < 0 else 2 * difference
            codes.append(encode_rice(zigzag_value, 11))
    bits = "".join(codes) + encode_rice(4, 2)
    bits += "0" * (-len(bits) % 32)
    header = (
        f"NIST_1A\n   1024\nchannel_count -i 1\nsample_count -i {len(samples)}\n"
        "sample_rate -i 16000\nsample_n_bytes -i 2\nsample_byte_format -s2 01\n"
        "sample_coding -s26 pcm,embedded-shorten-v2.00\nend_head\n"
    )
    body = b"ajkg\2" + int(bits, 2).to_bytes(len(bits) // 8, "big")
    path.write_bytes(header.ljust(1024).encode() + body)
    return path


@pytest.mark.parametrize(
    ("name", "sample_rate", "subtype", "max_error"),
    [
        ("a.wav", 8_000, "PCM_16", 1e-3),
        ("a.wav", 11_025, "PCM_16", 1e-3),
        ("a.wav", 16_000, "FLOAT", 1e-9),
        ("a.WAV", 48_000, "FLOAT", 1e-3),
        ("a.flac", 96_000, "PCM_24", 1e-3),
        ("a.sph", 8_000, "ULAW", 1e-2),
        ("a.mp3", 44_100, None, 1e-2),
        ("a.ogg", 22_050, "VORBIS", 2e-2),
        ("a.opus", 48_000, "OPUS", 2e-2),
    ],
)
def test_format_decodes_without_time_offset(tmp_path, name, sample_rate, subtype, max_error):
    path = write_audio(tmp_path / name, generate_chirp(sample_rate), sample_rate, subtype=subtype)
    audio = Audio((path,))
    samples = read_samples(audio)
    assert audio.get_duration() == DURATION_SECONDS
    assert audio.is_fast_to_read == (sample_rate == SAMPLE_RATE)
    assert samples.dtype == np.float32
    assert estimate_lag(samples, generate_chirp()) == 0
    assert np.std(samples - generate_chirp()) < max_error
    tolerance = 2e-3 if subtype == "OPUS" else 1e-5
    for start, stop in (1, 2), (77_777, 150_001), (190_000, 192_000):
        np.testing.assert_allclose(
            read_samples(audio, start, stop), samples[start:stop], atol=tolerance
        )


def test_any_range_matches_resampled_and_zero_padded_file(tmp_path):
    waveform = np.random.default_rng(0).normal(0, 0.1, 10 * 44_100).astype(np.float32)
    audio = Audio((write_audio(tmp_path / "a.wav", waveform, 44_100, subtype="FLOAT"),))
    padding = 400_000
    padded_samples = np.pad(soxr.resample(waveform, 44_100, SAMPLE_RATE), padding)

    @settings(max_examples=60)
    @given(st.integers(-200_000, 200_000), st.integers(0, 200_000))
    def check_range(start, length):
        expected = padded_samples[padding + start :][:length]
        np.testing.assert_allclose(read_samples(audio, start, start + length), expected, atol=1e-5)

    check_range()


def test_channels_are_averaged_or_selected(tmp_path):
    waveform = np.random.default_rng(0).uniform(-1, 1, (SAMPLE_RATE, 3)).astype(np.float32)
    path = write_audio(tmp_path / "a.wav", waveform, subtype="FLOAT")
    np.testing.assert_allclose(read_samples(Audio((path,))), waveform.mean(axis=1), atol=1e-6)
    unpickled_audio = pickle.loads(pickle.dumps(Audio((path,), channel=3)))
    np.testing.assert_array_equal(read_samples(unpickled_audio), waveform[:, 2])
    with pytest.raises(DatasetError, match="no channel 4; choose one from 1 to 3"):
        read_samples(Audio((path,), channel=4))


@pytest.mark.parametrize("sample_rate", [SAMPLE_RATE, 44_100])
def test_channels_that_cancel_in_part_of_a_file_are_rejected(tmp_path, sample_rate):
    chirp = generate_chirp(sample_rate)
    waveform = np.vstack([np.outer(chirp, [1, -1])] * 2 + [np.outer(chirp, [2, 2])])
    path = write_audio(tmp_path / "a.wav", waveform, sample_rate)
    with pytest.raises(DatasetError, match=r"a\.wav cancel when mixed"):
        read_samples(Audio((path,)))
    assert estimate_lag(read_samples(Audio((path,), channel=1), 0, 192_000), generate_chirp()) == 0


def test_opposite_dc_offsets_in_silence_are_accepted(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.tile(np.int16([2, -2]), (SAMPLE_RATE, 1)))
    assert not read_samples(Audio((path,))).any()


def test_memory_does_not_grow_with_duration(tmp_path):
    audio = Audio((write_audio(tmp_path / "a.wav", np.zeros(8000 * 1200, np.int16), 8000),))
    tracemalloc.start()
    assert sum(map(len, audio.read_blocks(0, 1200 * SAMPLE_RATE))) == 1200 * SAMPLE_RATE
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 8e6


def test_shortened_sphere_is_decoded_exactly(tmp_path, monkeypatch):
    require_program("ffmpeg")
    samples = (generate_chirp(seconds=1.6) * 2**15).astype(np.int16)
    path = write_shortened_sphere(tmp_path / "a.sph", samples)
    with pytest.raises(soundfile.SoundFileError):
        soundfile.read(path)
    np.testing.assert_array_equal(read_samples(Audio((path,)), 1000) * 2**15, samples[1000:])
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(DatasetError, match="truncated"):
        read_samples(Audio((path,)))
    monkeypatch.setenv("PATH", "")
    with pytest.raises(DatasetError, match=r"b\.sph .*install ffmpeg"):
        read_samples(Audio((write_shortened_sphere(tmp_path / "b.sph", samples),)))


@pytest.mark.parametrize("name", ["-i.m4a", "concat:a|b %d.M4A"])
def test_m4a_name_is_not_interpreted_by_ffmpeg(tmp_path, monkeypatch, name):
    source_path = write_audio(tmp_path / "a.wav", generate_chirp(44_100), 44_100)
    monkeypatch.chdir(tmp_path)
    audio = Audio((convert_with_ffmpeg(source_path, tmp_path / name).relative_to(tmp_path),))
    assert audio.get_duration() == pytest.approx(DURATION_SECONDS, abs=0.03)
    assert estimate_lag(read_samples(audio, 50_000, 90_000), generate_chirp()[50_000:90_000]) == 0


def test_playlist_is_not_followed(tmp_path):
    write_audio(tmp_path / "other.wav", generate_chirp())
    (tmp_path / "a.m4a").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(DatasetError, match="not audio"):
        read_samples(Audio((tmp_path / "a.m4a",)))


@pytest.mark.parametrize("noisy_range", [slice(0, SAMPLE_RATE), slice(SAMPLE_RATE, None)])
@pytest.mark.parametrize("quality", [("-q:a", "4"), ("-b:a", "64k")])
def test_mp3_without_length_tag_is_read_completely(tmp_path, noisy_range, quality):
    waveform = generate_chirp() / 10
    waveform[noisy_range] += np.random.default_rng(0).normal(0, 0.2, len(waveform[noisy_range]))
    source_path = write_audio(tmp_path / "a.wav", waveform)
    path = convert_with_ffmpeg(source_path, tmp_path / "a.mp3", *quality, "-write_xing", "0")
    audio = Audio((path,))
    assert audio.get_duration() == pytest.approx(DURATION_SECONDS, abs=0.15)
    assert read_samples(audio, 11 * SAMPLE_RATE, 12 * SAMPLE_RATE).std() > 0.01


@pytest.mark.parametrize("extension", ["wav", "flac"])
def test_file_written_to_pipe_is_not_reported_as_truncated(tmp_path, extension):
    source_path = write_audio(tmp_path / "a.wav", generate_chirp())
    command = [require_program("ffmpeg"), "-v", "error", "-i", source_path, "-f", extension, "-"]
    path = tmp_path / f"piped.{extension}"
    path.write_bytes(subprocess.check_output(command))
    np.testing.assert_array_equal(read_samples(Audio((path,))), read_samples(Audio((source_path,))))


@pytest.mark.parametrize(
    "extension", ["wav", "flac", "mp3", "ogg", "opus", "sph", "aiff", "rf64", "w64"]
)
@pytest.mark.parametrize(("size_fraction", "cause"), [(0, "empty"), (0.6, "truncated")])
def test_empty_or_truncated_file_is_rejected_before_decoding(
    tmp_path, extension, size_fraction, cause
):
    subtype = "OPUS" if extension == "opus" else None
    path = write_audio(tmp_path / f"broken.{extension}", generate_chirp(), subtype=subtype)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * size_fraction)])
    with pytest.raises(DatasetError, match=rf"broken\.{extension} is {cause}"):
        Audio((path,)).get_duration()


def test_nan_samples_are_rejected(tmp_path):
    path = write_audio(tmp_path / "a.wav", np.array([0, np.nan, 0]), subtype="FLOAT")
    with pytest.raises(DatasetError, match="NaN or infinite samples"):
        read_samples(Audio((path,)))

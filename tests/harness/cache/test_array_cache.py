"""Tests of the array cache, through the source that uses it."""

import random
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from harness.cache import cached_source
from harness.cache.array_cache import get_cache_directory, validate_cache_settings
from harness.cache.cached_source import open_source
from harness.common.errors import HarnessError
from harness_datasets.audio.reader import Audio
from harness_datasets.spans import as_spans
from harness_engines.mfcc import Mfcc
from harness_engines.source import Waveform
from tests.support import limit_file_size


@pytest.fixture(autouse=True)
def use_empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))


def write_noise(path, seed=0):
    soundfile.write(path, np.random.default_rng(seed).normal(0, 0.1, 160_000), 16_000)
    return path


def read_cached_features(path):
    with open_source(Audio((path,)), as_spans([2, 9])) as source:
        return source.read_features(Mfcc(), 200, 900)


def assert_cached_features_are_correct(path):
    waveform = Waveform(soundfile.read(path, dtype="float32")[0])
    expected = waveform.read_features(Mfcc(), 200, 900)
    np.testing.assert_array_equal(read_cached_features(path), expected)


@pytest.mark.parametrize("file_name", ["a.wav", "a.flac"])
def test_cached_features_equal_uncached_features(tmp_path, file_name):
    path = write_noise(tmp_path / file_name)
    for _ in range(2):  # a cache miss, then a hit
        assert_cached_features_are_correct(path)
    assert get_cache_directory().stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(("subtype", "bytes_per_sample"), [("PCM_16", 2), ("PCM_24", 4)])
def test_flac_is_cached_exactly_in_the_smallest_type(tmp_path, subtype, bytes_per_sample):
    path = tmp_path / "a.flac"
    soundfile.write(path, np.linspace(-1, 1, 160_000), 16_000, subtype)
    with open_source(Audio((path,)), as_spans([0, 10])) as source:
        samples = source.read_samples(0, 160_000)
    np.testing.assert_array_equal(samples, soundfile.read(path, dtype="float32")[0], strict=True)
    [entry_path] = get_cache_directory().glob("*.samples")
    assert entry_path.stat().st_size == pytest.approx(168_000 * bytes_per_sample, rel=0.01)


@pytest.mark.parametrize("rows", [np.r_[0:90, 300:301, 450:600], np.r_[5, 3, 599], np.arange(0)])
def test_selected_rows_equal_rows_of_all_features(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(cached_source, "_ROWS_PER_BATCH", 64)
    with open_source(Audio((write_noise(tmp_path / "a.wav"),)), as_spans([2, 9])) as source:
        expected = source.read_features(Mfcc(), 300, 900)[rows]
        np.testing.assert_array_equal(source.read_features(Mfcc(), 300, 900, rows), expected)


def test_entries_are_recomputed_after_audio_change(tmp_path):
    path = write_noise(tmp_path / "a.flac")
    read_cached_features(path)
    write_noise(path, seed=1)
    assert_cached_features_are_correct(path)


def flip_random_bit(content, generator):
    content[generator.choice([generator.randrange(len(content)), -generator.randint(1, 200)])] ^= 1


def zero_second_half(content, generator):
    content[len(content) // 2 :] = bytes(len(content) - len(content) // 2)


def truncate_content(content, generator):
    del content[generator.choice([0, 3, generator.randrange(len(content))]) :]


@pytest.mark.parametrize("damage", [flip_random_bit, zero_second_half, truncate_content])
def test_damaged_entries_are_repaired(tmp_path, damage):
    path = write_noise(tmp_path / "a.flac")
    read_cached_features(path)
    contents = {entry: entry.read_bytes() for entry in get_cache_directory().iterdir()}
    assert len(contents) == 2  # samples and features
    generator = random.Random(0)
    for _ in range(8):
        for entry, content in contents.items():
            damaged_content = bytearray(content)
            damage(damaged_content, generator)
            entry.write_bytes(damaged_content)
        assert_cached_features_are_correct(path)
        (features_entry,) = get_cache_directory().glob("*.features")
        assert features_entry.read_bytes() == contents[features_entry]


def test_entry_under_another_name_is_not_used(tmp_path):
    paths = [write_noise(tmp_path / f"{seed}.wav", seed) for seed in range(2)]
    for path in paths:
        read_cached_features(path)
    first_entry, second_entry = get_cache_directory().iterdir()
    first_entry.copy(second_entry)
    for path in paths:
        assert_cached_features_are_correct(path)


@pytest.mark.parametrize("max_bytes", [1000, 150_000])
def test_full_disk_gives_correct_features_and_leaves_no_partial_file(tmp_path, max_bytes):
    path = write_noise(tmp_path / "a.flac")
    with limit_file_size(max_bytes), pytest.warns(UserWarning, match="cache in .*HARNESS_CACHE"):
        assert_cached_features_are_correct(path)
    assert {entry.suffix for entry in get_cache_directory().iterdir()} <= {".features"}


def test_unwritable_cache_gives_correct_features(tmp_path):
    (tmp_path / "cache").write_text("not a directory")
    with pytest.warns(UserWarning, match="cannot write to the cache"):
        assert_cached_features_are_correct(write_noise(tmp_path / "a.flac"))


def test_files_of_killed_writer_are_removed(tmp_path):
    script = (
        "import os; from harness.cache.array_cache import CacheEntry;"
        "CacheEntry('a.samples', lambda append: os._exit(0)).read(print)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    assert {path.suffix for path in get_cache_directory().iterdir()} == {".lock", ".partial"}
    read_cached_features(write_noise(tmp_path / "a.wav"))
    assert [path.suffix for path in get_cache_directory().iterdir()] == [".features"]


@pytest.mark.parametrize("value", ["-1", "nan", "inf", "1e300", "10GB"])
def test_invalid_size_limit_is_rejected(monkeypatch, value):
    monkeypatch.setenv("HARNESS_CACHE_GB", value)
    with pytest.raises(HarnessError, match=f"HARNESS_CACHE_GB .* got '{value}'"):
        validate_cache_settings()


@pytest.mark.parametrize("max_bytes", [1_000, 300_000])
def test_cache_stays_within_size_limit(tmp_path, monkeypatch, max_bytes):
    monkeypatch.setenv("HARNESS_CACHE_GB", str(max_bytes / 1e9))
    for seed in range(8):
        assert_cached_features_are_correct(write_noise(tmp_path / f"{seed}.flac", seed))
        assert sum(entry.stat().st_size for entry in get_cache_directory().iterdir()) <= max_bytes

"""Tests of cached stages and users' features: when they are reused, and how they are timed."""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

import harness
from harness.cache.array_cache import get_cache_directory
from harness.cache.cached_source import open_source
from harness.common import timing
from harness.common.timing import METHOD_CLOCK
from harness.dependencies.fingerprint import Scope
from harness.dependencies.recorder import record_dependencies
from harness.registry.adapters.base import run_with_relative_times
from harness_datasets.audio.reader import Audio
from harness_datasets.spans import as_spans
from harness_engines.excerpt import Excerpt
from harness_engines.mfcc import Mfcc
from harness_engines.source import Waveform

# A stage's second value is random, so it is equal in two results only if one was reused.
SYSTEM = """
import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import harness

OFFSET = 0

@functools.cache
def load_gain():
    return float(Path("gain" + ".ckpt").read_text())

def scale(value):
    return value * load_gain()

@harness.cache_stage
def embed(excerpt, window=1):
    return np.array([scale(excerpt.samples().std()) + OFFSET, np.random.default_rng().random()])

@dataclass(frozen=True)
class Gain:
    version = 1

    def extract(self, signal, start_frame, stop_frame):
        return np.full((stop_frame - start_frame, 2), [scale(1), np.random.default_rng().random()])

def cluster(excerpt):
    return embed(excerpt) > 0.5
"""


@pytest.fixture(autouse=True)
def write_inputs(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HARNESS_CACHE", str(tmp_path / "cache"))
    project.write("system.py", SYSTEM)
    project.write("gain.ckpt", 1)
    for seed, name in enumerate(["a.flac", "b.flac"]):
        soundfile.write(name, np.random.default_rng(seed).normal(0, 0.1, 64_000), 16_000)


@contextmanager
def open_excerpt(name="a.flac", start=0.0, end=2.0, speech=(0.5, 1.5)):
    with open_source(Audio((Path(name).absolute(),)), as_spans([0, 4])) as source:
        yield Excerpt(source, start, end, as_spans(speech))


def run_stage(system, *arguments, **excerpt_options):
    with open_excerpt(**excerpt_options) as excerpt:
        return system.embed(excerpt, *arguments).tolist()


def read_user_features(system):
    with open_excerpt() as excerpt:
        return excerpt.features(system.Gain())[0].tolist()


@pytest.mark.parametrize("read_result", [run_stage, read_user_features])
@pytest.mark.parametrize(
    ("file_name", "content", "is_reused"),
    [
        ("system.py", "# A comment.\n" + SYSTEM.replace("> 0.5", "> 0.7"), True),
        ("system.py", SYSTEM.replace("value * load", "2 * value * load"), False),
        ("gain.ckpt", "2", False),
        ("notes.txt", "2", True),
    ],
    ids=["clustering", "helper", "checkpoint", "unrelated"],
)
def test_only_relevant_edits_invalidate_entry(project, read_result, file_name, content, is_reused):
    first_result = read_result(project.import_module("system"))
    project.write(file_name, content)
    result = read_result(project.import_module("system"))
    assert (result == first_result) == is_reused
    assert result[0] == pytest.approx(first_result[0] * (1 if is_reused else 2))


def test_checkpoint_loaded_by_earlier_call_is_dependency(project):
    system = project.import_module("system")
    run_stage(system, name="b.flac")
    first_result = run_stage(system)
    project.write("gain.ckpt", 2)
    assert run_stage(project.import_module("system"))[0] == pytest.approx(2 * first_result[0])


@pytest.mark.parametrize("read_result", [run_stage, read_user_features])
def test_checkpoint_of_installed_code_is_dependency(project, monkeypatch, read_result):
    monkeypatch.syspath_prepend(project.write("site-packages/installed.py", SYSTEM).parent)
    system = project.import_module("installed")
    if read_result is run_stage:
        run_stage(system, name="b.flac")  # the next call does not open the checkpoint
    first_result = read_result(system)
    assert read_result(project.import_module("installed")) == first_result
    project.write("gain.ckpt", 2)
    assert read_result(project.import_module("installed"))[0] == pytest.approx(2 * first_result[0])


def test_reused_stage_reports_its_checkpoint_to_calling_method(project):
    run_stage(project.import_module("system"))
    system = project.import_module("system")
    with record_dependencies(Scope()) as recording:
        run_stage(system)
    assert [key for key in recording.entries if key.startswith("file:")] == ["file:gain.ckpt"]


def test_key_covers_audio_content_region_speech_and_arguments(project):
    system = project.import_module("system")
    first_result = run_stage(system)
    (project.directory / "a.flac").copy("copy.flac")
    assert run_stage(system, name="copy.flac") == first_result
    assert run_stage(system, 1) == first_result  # the default value
    assert run_stage(system, 2) != first_result
    for options in [{"name": "b.flac"}, {"end": 3.0}, {"speech": (0.5, 1.0)}]:
        assert run_stage(system, **options) != first_result


def test_segments_with_equal_relative_times_have_separate_entries(project):
    system = project.import_module("system")
    deviations = []

    def diarize_excerpt(excerpt):
        deviations.append(system.embed(excerpt)[0])
        assert deviations[-1] == excerpt.samples().std()
        return excerpt.hypothesis([])

    for start in (0.0, 2.0):
        with open_excerpt(start=start, end=start + 2, speech=(start, start + 2)) as excerpt:
            run_with_relative_times(diarize_excerpt, excerpt)
    assert deviations[0] != deviations[1]


def test_global_assigned_by_caller_is_part_of_key(project):
    system = project.import_module("system")
    first_result = run_stage(system)
    system.OFFSET = 5
    assert run_stage(system)[0] == pytest.approx(first_result[0] + 5)
    system.OFFSET = 0
    assert run_stage(system) == first_result


def test_global_assigned_by_stage_is_not_part_of_key(project):
    lazy_system = SYSTEM.replace(
        "window=1):", "window=1):\n    global OFFSET\n    OFFSET = OFFSET or 1"
    )
    project.write("system.py", lazy_system)
    system = project.import_module("system")
    run_stage(system, name="b.flac")
    first_result = run_stage(system)
    assert run_stage(project.import_module("system")) == first_result


def test_damaged_stage_is_recomputed(project):
    system = project.import_module("system")
    first_result = run_stage(system)
    (path,) = get_cache_directory().glob("*.stage")
    path.write_bytes(path.read_bytes().replace(np.float64(first_result[0]).tobytes(), bytes(8)))
    result = run_stage(system)
    assert result[0] == first_result[0]
    assert result[1] != first_result[1]


@harness.cache_stage
def return_argument(excerpt, value):
    return value


@pytest.mark.parametrize("is_in_memory", [False, True])
def test_dict_of_arrays_is_restored_as_writable_copy(is_in_memory):
    expected = {
        "array": np.arange(6, dtype=np.float16).reshape(2, 3).T,
        "dependencies": np.array(["a", "bc"]),
        "empty": np.empty((0, 3), bool),
    }
    with open_excerpt() as excerpt:
        if is_in_memory:
            excerpt = Excerpt(Waveform(excerpt.samples()), 0, 2, excerpt.speech)
        for _ in range(2):
            arrays = return_argument(excerpt, expected)
            assert list(arrays) == list(expected)
            for name, array in arrays.items():
                np.testing.assert_array_equal(array, expected[name], strict=True)
            arrays["array"] += 1


@pytest.mark.parametrize("value", [None, [1.0], {"a": "b"}, {1: np.ones(1)}, np.array([None])])
def test_invalid_result_is_rejected(value):
    with open_excerpt() as excerpt, pytest.raises(harness.HarnessError, match="must return"):
        return_argument(excerpt, value)
    assert not list(get_cache_directory().iterdir())


def test_first_argument_must_be_excerpt():
    with pytest.raises(harness.HarnessError, match="must be the excerpt, got str"):
        return_argument("a.flac", 1)


def test_concurrent_readers_compute_entry_once():
    reader_count = 4
    barrier = threading.Barrier(reader_count)
    results = []

    def compute():
        time.sleep(0.2)
        results.append(os.urandom(8))
        return {"value": np.array(results[-1])}

    def read_stage(_):
        with open_excerpt() as excerpt:
            barrier.wait()
            return excerpt.source.read_stage("key", compute)

    with ThreadPoolExecutor(reader_count) as executor:
        assert len(list(executor.map(read_stage, range(reader_count)))) == reader_count
    assert len(results) == 1


@pytest.fixture
def advance_time(monkeypatch):
    """Replace the system's clocks, and return a function that advances the wall time."""
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(timing, "_read_system_clocks", lambda: timing.Timing(0, clock.seconds))
    return lambda seconds: setattr(clock, "seconds", clock.seconds + seconds)


def test_time_is_equal_with_cold_and_warm_cache(advance_time, monkeypatch):
    extract_mfcc = Mfcc.extract
    monkeypatch.setattr(Mfcc, "extract", lambda *args: advance_time(100) or extract_mfcc(*args))

    def run_inner_stage():
        advance_time(3)
        return {}

    def run_outer_stage():
        excerpt.features(Mfcc())
        advance_time(2)
        return excerpt.source.read_stage("inner", run_inner_stage)

    for _ in range(2):
        with open_excerpt() as excerpt:
            start = METHOD_CLOCK.read()
            excerpt.source.read_stage("outer", run_outer_stage)
            assert (METHOD_CLOCK.read() - start).wall == pytest.approx(5)

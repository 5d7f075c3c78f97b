"""The WAV file that a program or an isolated function receives."""

import numpy as np
import pytest
import soundfile

from harness.cache.cached_source import open_source
from harness.registry.adapters.base import run_with_relative_times, write_excerpt_audio
from harness_datasets.audio.reader import Audio
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis

SAMPLES = np.random.default_rng(0).integers(-(2**15), 2**15, 70 * 16000, np.int16)


@pytest.mark.parametrize("name", ["a.wav", "a.flac"])
@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24"])
@pytest.mark.parametrize("regions", [[[1.5, 69]], [[1.5, 10], [20, 69]], [[1.5, 71]]])
def test_file_has_the_samples_of_the_regions(tmp_path, name, subtype, regions):
    soundfile.write(tmp_path / name, SAMPLES, 16000, subtype)
    regions, output_path = np.array(regions), tmp_path / "segment.wav"
    start, end = regions[0, 0], regions[-1, 1]
    expected = np.pad(SAMPLES, (0, 16000))
    if len(regions) > 1:
        expected[int(10.5 * 16000) : int(19.5 * 16000)] = 0

    def write_audio(excerpt):
        write_excerpt_audio(excerpt, output_path)
        return Hypothesis(regions[:0], np.zeros(0, int))

    with open_source(Audio((tmp_path / name,)), regions) as source:
        run_with_relative_times(write_audio, Excerpt(source, start, end, regions, regions[:0]))
    samples, _ = soundfile.read(output_path, dtype="int16")
    np.testing.assert_array_equal(samples, expected[int(start * 16000) : int(end * 16000)])

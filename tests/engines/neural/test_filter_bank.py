"""The filter bank, compared with kaldi-native-fbank."""

import kaldi_native_fbank
import numpy as np
import pytest
import soxr

from harness_engines.neural.embedder import FRONT_ENDS
from harness_engines.neural.filter_bank import detect_narrowband
from harness_engines.source import Waveform
from tests.engines.auto.test_method import load_demo_recordings


@pytest.mark.parametrize("front_end", FRONT_ENDS.values())
def test_filter_bank_matches_kaldi(front_end):
    samples = load_demo_recordings()[0][0].samples[:64_000]
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.window_type = front_end.window
    options.mel_opts.num_bins = 80
    extractor = kaldi_native_fbank.OnlineFbank(options)
    first_sample = 100 * 160 - 120  # Kaldi's first window starts at its first sample
    extractor.accept_waveform(16_000, (front_end.sample_scale * samples[first_sample:]).tolist())
    expected = [extractor.get_frame(index) for index in range(200)]

    np.testing.assert_allclose(front_end.extract(Waveform(samples), 100, 300), expected, atol=0.01)


@pytest.mark.parametrize(("sample_rate", "expected"), [(8_000, True), (16_000, False)])
def test_telephone_bandwidth_is_detected(sample_rate, expected):
    samples = load_demo_recordings()[0][0].samples[:160_000]
    samples = soxr.resample(soxr.resample(samples, 16_000, sample_rate), sample_rate, 16_000)
    assert detect_narrowband(Waveform(samples), np.array([[0, 1000]])) == expected

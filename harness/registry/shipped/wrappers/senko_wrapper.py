"""senko on the CPU, with the given speech regions. This module runs in senko's environment."""

# mypy: allow-subclassing-any, disable-error-code="import-not-found,import-untyped"

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from operator import itemgetter
from typing import Any
from unittest import mock

import kaldi_native_fbank
import numpy as np
import senko
import soundfile

SAMPLE_RATE = 16000
FRAME_SAMPLES = 400
MEL_BIN_COUNT = 80

type Regions = list[tuple[float, float]]


class _Diarizer(senko.Diarizer):
    """senko's pipeline, without its native filterbank.

    That library crashes on processors that lack the instructions it was compiled for.
    """

    use_gpu_fbank = True  # keeps the constructor from loading the library

    def _set_torch_num_threads(self, num: int | None = None) -> None:
        """Keep the worker's thread limit. senko would use every core in each worker."""


_diarizer: _Diarizer


def _slice_window(samples: Any, start: np.float32, end: np.float32) -> Any:
    """Select the samples from `start` to `end` seconds, with the library's float32 rounding."""
    start_sample = int(start * SAMPLE_RATE)
    stop_sample = start_sample + int((end - start) * SAMPLE_RATE)
    # A negative start is undefined behavior in the library.
    return samples[max(0, start_sample) : stop_sample]


def _compute_filterbank(samples: Any) -> Any:
    """Compute Kaldi's log mel filterbank minus its mean, of shape (n_frames, MEL_BIN_COUNT)."""
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = MEL_BIN_COUNT
    filterbank = kaldi_native_fbank.OnlineFbank(options)
    padded_samples = np.pad(samples, (0, max(0, FRAME_SAMPLES - len(samples))))
    filterbank.accept_waveform(SAMPLE_RATE, padded_samples.tolist())
    filterbank.input_finished()
    frames = np.array([filterbank.get_frame(i) for i in range(filterbank.num_frames_ready)])
    return (frames - frames.mean(axis=0)).astype(np.float32)


def load_model() -> None:
    """Load the embedding network and the clustering."""
    global _diarizer
    # The constructor always loads Silero's detector, which fails under PyTorch 2.16.
    sys.modules["silero_vad"] = mock.Mock()
    _diarizer = _Diarizer(device="cpu", warmup=False)
    _diarizer._timing_stats = {}  # `diarize` would create it


def extract_embeddings(
    audio_path: str, speech_regions: Regions, *, accurate: bool
) -> dict[str, Any]:
    """Embed senko's windows of the speech regions of a WAV file."""
    windows = _diarizer._generate_subsegments(speech_regions, accurate)
    if not windows:
        return {"windows": np.empty((0, 2))}
    samples, _ = soundfile.read(audio_path, dtype="float32")
    features = [
        _compute_filterbank(_slice_window(samples, start, end))
        for start, end in np.array(windows, np.float32)
    ]
    frame_counts = np.array([len(frames) for frames in features])
    offsets = (np.cumsum(frame_counts) - frame_counts) * MEL_BIN_COUNT
    embeddings = _diarizer._generate_embeddings(
        np.concatenate(features).ravel(), frame_counts, offsets.tolist(), MEL_BIN_COUNT
    )
    return {"windows": np.array(windows), "embeddings": embeddings}


def cluster_embeddings(
    arrays_path: str,
    speech_regions: Regions,
    *,
    merge_cosine: float,
    neighbor_fraction: float,
    max_speakers: int,
) -> Iterator[tuple[float, float, str]]:
    """Yield the turns for the arrays of `extract_embeddings`. See `SenkoParameters`."""
    _diarizer.spectral_cluster.mer_cos = _diarizer.umap_hdbscan_cluster.mer_cos = merge_cosine
    _diarizer.spectral_cluster.cluster.pval = neighbor_fraction
    _diarizer.spectral_cluster.cluster.max_num_spks = max_speakers
    with np.load(arrays_path) as arrays:
        if not (windows := arrays["windows"].tolist()):
            return
        # The merged segments are for display: they bridge pauses of 4 s, and omit short turns.
        raw_segments, _, _ = _diarizer._perform_clustering(arrays["embeddings"], windows)
    # The window of a short region starts before the region, so segments are clipped to the speech.
    for start, end, speaker in map(itemgetter("start", "end", "speaker"), raw_segments):
        start_index = bisect_right(speech_regions, start, key=itemgetter(1))
        stop_index = bisect_left(speech_regions, end, key=itemgetter(0))
        for region_start, region_end in speech_regions[start_index:stop_index]:
            if start < end:
                yield max(start, region_start), min(end, region_end), speaker

"""Benchmark decoding, beamforming and corpus loading, on audio derived from the synthetic demo."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import soxr

from harness_datasets import load_dataset
from harness_datasets.audio.reader import Audio
from tests.benchmarks.measurement import measure_cpu_seconds, print_result
from tests.datasets.corpus import SAMPLE_RATE, read_samples, write_audio, write_recording

AUDIO_SECONDS = 300
FORMATS = (
    ("WAV, 16 kHz", "a.wav", 16_000, 1),
    ("WAV, 8 kHz", "b.wav", 8_000, 1),
    ("WAV, 48 kHz stereo", "c.wav", 48_000, 2),
    ("FLAC, 16 kHz", "d.flac", 16_000, 1),
    ("MP3, 44.1 kHz stereo", "e.mp3", 44_100, 2),
)
MICROPHONE_DELAY_SAMPLES = 11  # between consecutive microphones


def measure_read_seconds(audio):
    def read_all_blocks():
        return sum(map(len, audio.read_blocks(0, AUDIO_SECONDS * SAMPLE_RATE)))

    return measure_cpu_seconds(read_all_blocks, repeats=3)


def benchmark_decoding(directory, samples):
    for title, file_name, sample_rate, channel_count in FORMATS:
        resampled = soxr.resample(samples, SAMPLE_RATE, sample_rate)
        channels = np.outer(resampled, np.ones(channel_count, np.float32))
        path = write_audio(directory / file_name, channels, sample_rate)
        seconds = measure_read_seconds(Audio((path,)))
        librosa_seconds = measure_cpu_seconds(
            partial(librosa.load, path, sr=SAMPLE_RATE), repeats=3
        )
        print_result(
            f"decode {title}",
            f"{AUDIO_SECONDS / seconds:,.0f}× real time",
            f"{librosa_seconds / seconds:.1f}× librosa",
        )


def benchmark_beamforming(directory, samples):
    noise = np.random.default_rng(0).normal(0, samples.std(), (8, len(samples))).astype(np.float32)
    delayed = [np.roll(samples, MICROPHONE_DELAY_SAMPLES * index) for index in range(len(noise))]
    paths = [
        write_audio(directory / f"{index}.wav", speech + noise[index], subtype="FLOAT")
        for index, speech in enumerate(delayed)
    ]
    for microphone_count in 4, 8:
        audio = Audio(tuple(paths[:microphone_count]))
        speed = AUDIO_SECONDS / measure_read_seconds(audio)
        print_result(f"beamform {microphone_count} microphones", f"{speed:,.0f}× real time")
        # The output is aligned with one of the microphones.
        output = read_samples(audio)
        correlation = max(
            np.corrcoef(output, speech)[0, 1] for speech in delayed[:microphone_count]
        )
        snr_db = 10 * np.log10(correlation**2 / (1 - correlation**2))
        print_result(
            "  SNR gain, speech in white noise at 0 dB",
            f"{snr_db:.1f} dB",
            f"{10 * np.log10(microphone_count):.1f} in theory",
        )


def benchmark_loading(directory):
    template_path = write_recording(directory / "template.wav", 5)
    for file_count in 200, 2000:
        corpus_directory = directory / str(file_count)
        corpus_directory.mkdir()
        for index in range(file_count):
            (corpus_directory / f"{index}.wav").hardlink_to(template_path)
            shutil.copy(template_path.with_suffix(".rttm"), corpus_directory / f"{index}.rttm")
        seconds = measure_cpu_seconds(partial(load_dataset, corpus_directory))
        print_result(f"load and validate a directory of {file_count} files", f"{seconds:.3f} s")


def main():
    audio = load_dataset("demo").recordings[0].audio
    samples = read_samples(audio, 0, AUDIO_SECONDS * SAMPLE_RATE)
    with tempfile.TemporaryDirectory() as directory:
        benchmark_decoding(Path(directory), samples)
        benchmark_beamforming(Path(directory), samples)
        benchmark_loading(Path(directory))


if __name__ == "__main__":
    main()

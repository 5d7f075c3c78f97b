"""Benchmark videos with 48 kHz stereo audio from the synthetic demo.

Sub-commands:

- `decode` compares the CPU time of a first read with that of a minimal FFmpeg pipeline.
- `diarize` times the command and the Python call on 1 and on 10 minutes.
- `memory` decodes 18 minutes and 3 hours of MP4.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import soxr

from harness_datasets import load_dataset
from harness_datasets.audio.header import SAMPLE_RATE
from harness_datasets.audio.reader import Audio
from tests.benchmarks.measurement import (
    measure_command,
    measure_function,
    print_result,
    print_scaling,
    run_subcommands,
)
from tests.benchmarks.product import clear_feature_cache, measure_uncached_command

SOURCE_RATE = 48_000
AAC_OPTIONS = "-c:v", "mpeg4", "-c:a", "aac", "-aac_coder", "fast"
OPUS_OPTIONS = "-c:v", "libvpx", "-c:a", "libopus", "-compression_level", 0
DECODE_SCRIPT = """
import pathlib, sys
from harness_datasets.audio.reader import Audio
audio = Audio((pathlib.Path(sys.argv[1]),))
sum(map(len, audio.read_blocks(0, round(audio.get_duration() * 16000))))
"""


def run_ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", *map(str, arguments)], check=True)


def encode_video(path, seconds, codec_options):
    [source_path] = load_dataset("demo").recordings[0].audio.paths
    inputs = "-f", "lavfi", "-i", "color=s=64x64:r=5", "-stream_loop", -1, "-i", source_path
    resampling = "-af", "asetpts=N/SR/TB", "-ac", 2, "-ar", SOURCE_RATE
    run_ffmpeg(*inputs, "-t", seconds, *codec_options, *resampling, path)
    return Path(path).absolute()


def write_videos(seconds):
    """Return the paths of an MP4, an MKV, an MPEG-TS and a WebM file."""
    mp4_path = encode_video(f"{seconds}.mp4", seconds, AAC_OPTIONS)
    copy_paths = [mp4_path.with_suffix(suffix) for suffix in (".mkv", ".ts")]
    for path in copy_paths:
        run_ffmpeg("-i", mp4_path, "-c", "copy", path)
    return [mp4_path, *copy_paths, encode_video(f"{seconds}.webm", seconds, OPUS_OPTIONS)]


def measure_total_cpu_seconds(function, path):
    """Return the CPU time of `function(path)` with its subprocesses."""
    start_seconds = sum(os.times()[:4])
    function(path)
    return sum(os.times()[:4]) - start_seconds


def decode_audio(path):
    audio = Audio((path,))
    sum(map(len, audio.read_blocks(0, round(audio.get_duration() * SAMPLE_RATE))))


def decode_with_minimal_pipeline(path):
    """Probe, decode, downmix and resample, without checking timestamps or polarity."""
    subprocess.run(["ffprobe", "-v", "quiet", path], check=True)
    resampler = soxr.ResampleStream(SOURCE_RATE, SAMPLE_RATE, 1)
    command = ["ffmpeg", "-v", "quiet", "-i", path, "-map", "0:a:0", "-f", "f32le", "pipe:1"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        while data := process.stdout.read(1 << 20):
            frames = np.frombuffer(data, np.float32).reshape(-1, 2)
            resampler.resample_chunk(frames @ np.float32([0.5, 0.5]))


def benchmark_decode():
    for path in write_videos(600):
        timings = []
        for index in range(5):
            copy_path = shutil.copy(path, path.with_stem(f"copy{index}"))  # has no cached header
            functions = decode_audio, decode_with_minimal_pipeline
            timings.append([measure_total_cpu_seconds(item, copy_path) for item in functions])
        seconds, minimal_seconds = np.transpose(timings)
        title = f"decode 10 minutes of {path.suffix} ({np.median(seconds):.2f} s)"
        print_result(
            f"{title}, relative to a minimal pipeline",
            f"{np.median(seconds / minimal_seconds):.2f}×",
            "at most 1×",
        )


def measure_diarize_call(path):
    clear_feature_cache()
    return measure_function("diarize", path, method="single-speaker")


def benchmark_diarize():
    path_pairs = list(zip(write_videos(60), write_videos(600), strict=True))
    measure_diarize_call(path_pairs[0][0])  # compiles the kernels
    for paths in path_pairs:
        title = f"10 minutes of {paths[0].suffix}, single-speaker"
        usages = [
            measure_uncached_command("diarize", path, "--method", "single-speaker")
            for path in paths
        ]
        print_scaling(f"harness diarize, {title}", *usages)
        print_scaling(f"harness.diarize, {title}", *map(measure_diarize_call, paths))


def benchmark_memory():
    clip_path = encode_video("clip.mp4", 60, AAC_OPTIONS)
    usages = []
    for minutes in 18, 180:
        run_ffmpeg("-stream_loop", minutes - 1, "-i", clip_path, "-c", "copy", f"{minutes}.mp4")
        usages.append(measure_command(sys.executable, "-c", DECODE_SCRIPT, f"{minutes}.mp4"))
    print_scaling("decode 3 hours of .mp4", *usages)


def main():
    subcommands = {
        "decode": benchmark_decode,
        "diarize": benchmark_diarize,
        "memory": benchmark_memory,
    }
    run_subcommands(subcommands, change_directory=True)


if __name__ == "__main__":
    main()

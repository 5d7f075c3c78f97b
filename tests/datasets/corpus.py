"""Builders of small synthetic corpora. Each speaker is noise with a distinct spectrum."""

import numpy as np
import soundfile

from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns

SAMPLE_RATE = 16_000
MEETING_SUFFIXES = {"first": ".wav", "second": ".flac", "third": ".sph"}
DEFAULT_SECONDS = 30


def make_turns(start=0.0, end=DEFAULT_SECONDS):
    """Make 3.2 s turns that rotate among three speakers, with pauses and one overlap."""
    onsets = np.arange(start + 0.5, end - 3.3, 3.6).round(3).tolist()
    rows = [(onset, round(onset + 3.2, 3), "ABC"[index % 3]) for index, onset in enumerate(onsets)]
    return Turns.of([*rows, (start + 1.0, start + 1.75, "B")])


def synthesize_speech(reference, seconds, seed=0):
    """Synthesize float32 audio for `reference`, whose labels must be single characters."""
    rng = np.random.default_rng(seed)
    waveform = rng.normal(0, 1e-3, round(seconds * SAMPLE_RATE))
    for start, end, label in reference:
        start_sample, stop_sample = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        speaker_filter = np.random.default_rng(ord(label)).normal(size=12)
        noise = rng.normal(size=stop_sample - start_sample)
        waveform[start_sample:stop_sample] += 0.02 * np.convolve(noise, speaker_filter, "same")
    return waveform.astype(np.float32)


def write_audio(path, waveform, sample_rate=SAMPLE_RATE, **options):
    """Write an audio file in the format that its suffix implies, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file_format = {".sph": "NIST", ".opus": "OGG"}.get(path.suffix.lower(), path.suffix[1:].upper())
    soundfile.write(path, waveform, sample_rate, format=file_format, **options)
    return path


def write_text(path, text):
    """Write a UTF-8 file, creating its directory, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_recording(path, seconds=DEFAULT_SECONDS, seed=0):
    """Write synthetic audio and an RTTM with the same stem, and return the audio path."""
    reference = make_turns(end=seconds)
    write_text(path.with_suffix(".rttm"), format_rttm({path.stem: reference}))
    return write_audio(path, synthesize_speech(reference, seconds, seed))


def write_meetings(directory):
    """Write the recordings that the manifests in layouts/written_by_lhotse/ describe."""
    for seed, (name, suffix) in enumerate(MEETING_SUFFIXES.items()):
        write_recording(directory / f"{name}{suffix}", DEFAULT_SECONDS + seed, seed)
    return directory


def read_samples(audio, start_sample=0, stop_sample=None):
    """Read a range of `audio`, by default all of it, into one array."""
    if stop_sample is None:
        stop_sample = round(audio.get_duration() * SAMPLE_RATE)
    return np.concatenate([np.zeros(0, np.float32), *audio.read_blocks(start_sample, stop_sample)])

"""Generate the synthetic `demo` corpus from the scripts in this directory.

It needs packages that the product does not, and downloads six voices (about 430 MB):

    python -m venv /tmp/recipe && /tmp/recipe/bin/pip install piper-tts huggingface-hub scipy \
        soundfile soxr lazy-loader
    PYTHONPATH=datasets /tmp/recipe/bin/python datasets/recipes/demo/make.py CACHE_DIRECTORY

Each sentence is synthesized once and stored in CACHE_DIRECTORY. A script has one `voice: text`
line per utterance. The prefix `>` interrupts the previous turn; `~` is a backchannel during it.
"""

import hashlib
import json
import re
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from piper import PiperConfig, PiperVoice
from scipy.signal import lfilter, oaconvolve

from harness_datasets.formats import format_rttm, format_uem
from harness_datasets.spans import Spans, as_spans, merge_spans
from harness_datasets.turns import Turns

type Waveform = NDArray[np.float64]

SCRIPT_DIRECTORY = Path(__file__).parent
OUTPUT_DIRECTORY = SCRIPT_DIRECTORY.parents[1] / "harness_datasets" / "demo"
SECONDS_BY_SCRIPT = {"garden": 305, "museum": 405, "festival": 505}
VOICE_REPOSITORY = "rhasspy/piper-voices"
VOICE_MODELS = {
    "bryce": "en_US-bryce-medium",
    "cori": "en_GB-cori-high",
    "john": "en_US-john-medium",
    "kristin": "en_US-kristin-medium",
    "ljspeech": "en_US-ljspeech-medium",
    "norman": "en_US-norman-medium",
}
INTERRUPTION_PREFIX = ">"
BACKCHANNEL_PREFIX = "~"
SEED = 2009
SAMPLE_RATE = 16_000
FRAMES_PER_SECOND = 100
SPEECH_RMS = 0.035
BACKCHANNEL_GAIN = 0.7
NOISE_DB = -30
REVERBERATION_DB = -15
REVERBERATION_SECONDS = 0.3
MIN_PAUSE_SECONDS = 0.3  # As in NIST's references, a shorter pause does not end a turn.
OPUS_COMPRESSION_LEVEL = 0.928  # About 24 kbit/s.


@dataclass(frozen=True)
class Utterance:
    """One synthesized line of a script."""

    prefix: str
    voice: str
    waveform: Waveform

    @property
    def duration(self) -> float:
        """Duration in seconds."""
        return len(self.waveform) / SAMPLE_RATE


@cache
def load_voice(voice: str) -> PiperVoice:
    """Download a Piper voice and load it with a fixed seed."""
    model_name = VOICE_MODELS[voice]
    file_name = f"en/{model_name.replace('-', '/')}/{model_name}.onnx"
    model_path = hf_hub_download(VOICE_REPOSITORY, file_name)
    config_path = hf_hub_download(VOICE_REPOSITORY, f"{file_name}.json")
    onnxruntime.set_seed(SEED)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return PiperVoice(
        session=onnxruntime.InferenceSession(model_path, options),
        config=PiperConfig.from_dict(json.loads(Path(config_path).read_bytes())),
    )


def detect_speech(waveform: Waveform) -> Spans:
    """Find the spans in which a dry signal is within 35 dB of its 95th percentile of power."""
    frame_length = SAMPLE_RATE // FRAMES_PER_SECOND
    frames = waveform[: len(waveform) // frame_length * frame_length].reshape(-1, frame_length)
    power = np.square(frames).mean(axis=1)
    starts = np.flatnonzero(power > np.percentile(power, 95) * 10**-3.5) / FRAMES_PER_SECOND
    return fill_short_pauses(np.column_stack([starts, starts + 1 / FRAMES_PER_SECOND]))


def fill_short_pauses(spans: Spans) -> Spans:
    """Merge spans that are at most `MIN_PAUSE_SECONDS` apart."""
    padding = np.array([0, MIN_PAUSE_SECONDS])
    return np.asarray(merge_spans(spans + padding) - padding)


def synthesize_sentence(voice: str, sentence: str, cache_directory: Path) -> Waveform:
    """Synthesize a sentence, trim the surrounding silence, and normalize it to unit variance."""
    digest = hashlib.sha256(sentence.encode()).hexdigest()[:16]
    cache_path = cache_directory / f"{voice}-{digest}.wav"
    if not cache_path.exists():
        chunks = list(load_voice(voice).synthesize(sentence))
        samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
        samples = soxr.resample(samples, chunks[0].sample_rate, SAMPLE_RATE)
        soundfile.write(cache_path, samples, SAMPLE_RATE, "FLOAT")
    waveform, _ = soundfile.read(cache_path)
    speech_spans = detect_speech(waveform)
    start_sample = round(speech_spans[0, 0] * SAMPLE_RATE)
    stop_sample = round(speech_spans[-1, 1] * SAMPLE_RATE)
    trimmed_waveform = waveform[start_sample:stop_sample]
    return np.asarray(trimmed_waveform / trimmed_waveform.std())


def synthesize_script(
    name: str, cache_directory: Path, rng: np.random.Generator
) -> list[Utterance]:
    """Synthesize each line of a script, with a random gain and pause for each sentence."""
    utterances = []
    script = (SCRIPT_DIRECTORY / f"{name}.txt").read_text()
    for prefix, voice, text in re.findall(r"^([>~]?)(\w+): (.+)$", script, re.MULTILINE):
        parts = []
        for sentence in re.split(r"(?<=[.?]) ", text):
            gain = 10 ** (rng.normal(0, 1) / 20)
            parts.append(synthesize_sentence(voice, sentence, cache_directory) * gain)
            parts.append(np.zeros(round(rng.uniform(0.15, 0.6) * SAMPLE_RATE)))
        waveform = np.concatenate(parts[:-1])
        if prefix == BACKCHANNEL_PREFIX:
            waveform *= BACKCHANNEL_GAIN
        utterances.append(Utterance(prefix, voice, waveform))
    return utterances


def schedule_utterances(
    utterances: list[Utterance], total_seconds: float, rng: np.random.Generator
) -> list[float]:
    """Return each utterance's start in seconds. Pauses are scaled to fill `total_seconds`."""
    turns = [utterance for utterance in utterances if utterance.prefix != BACKCHANNEL_PREFIX]
    durations = np.array([turn.duration for turn in turns])
    is_interruption = np.array([turn.prefix == INTERRUPTION_PREFIX for turn in turns])
    max_overlaps = 0.4 * np.minimum(durations, np.roll(durations, 1))
    overlaps = is_interruption * np.minimum(rng.uniform(0.4, 1.4, len(turns)), max_overlaps)
    pause_weights = ~is_interruption * rng.lognormal(0, 0.7, len(turns))
    pause_seconds = total_seconds - 1 - durations.sum() + overlaps.sum()
    if pause_seconds < 0:
        sys.exit(f"the script is {-pause_seconds:.0f} s too long for {total_seconds} s")
    pauses = pause_weights * pause_seconds / pause_weights.sum()
    turn_starts = iter(np.cumsum(pauses - overlaps + durations) - durations)
    starts = []
    backchannel_range = np.zeros(2)
    for utterance in utterances:
        if utterance.prefix == BACKCHANNEL_PREFIX:
            starts.append(rng.uniform(*backchannel_range))
        else:
            starts.append(next(turn_starts))
            backchannel_range = starts[-1] + utterance.duration * np.array([0.4, 0.9])
    return [round(start, 2) for start in starts]


def generate_impulse_response(rng: np.random.Generator) -> Waveform:
    """Generate one speaker's room response: the direct path, and a tail that decays by 60 dB."""
    times = np.arange(round(REVERBERATION_SECONDS * SAMPLE_RATE)) / SAMPLE_RATE
    envelope = 10 ** (-3 * times / REVERBERATION_SECONDS)
    response = rng.normal(size=len(times)) * envelope * (times > 0.005)
    response *= 10 ** (REVERBERATION_DB / 20) / np.linalg.norm(response)
    response[0] = 1
    return response * 10 ** (rng.uniform(-3, 3) / 20)


def compose_recording(
    name: str, cache_directory: Path, rng: np.random.Generator
) -> tuple[Waveform, Turns]:
    """Mix a script's voices with reverberation and noise. Return the audio and its reference."""
    utterances = synthesize_script(name, cache_directory, rng)
    starts = schedule_utterances(utterances, SECONDS_BY_SCRIPT[name], rng)
    mixture = lfilter([1], [1, -0.95], rng.normal(size=SECONDS_BY_SCRIPT[name] * SAMPLE_RATE))
    mixture *= 10 ** (NOISE_DB / 20) / mixture.std()
    turns = []
    for voice in sorted({utterance.voice for utterance in utterances}):
        track = np.zeros(len(mixture))
        speech_spans = []
        for utterance, start in zip(utterances, starts, strict=True):
            if utterance.voice == voice:
                start_sample = round(start * SAMPLE_RATE)
                track[start_sample : start_sample + len(utterance.waveform)] += utterance.waveform
                speech_spans.append(detect_speech(utterance.waveform) + start)
        mixture += oaconvolve(track, generate_impulse_response(rng))[: len(mixture)]
        turns += [(start, end, voice) for start, end in fill_short_pauses(np.vstack(speech_spans))]
    return mixture * SPEECH_RMS, Turns.of(sorted(turns))


def write_corpus(cache_directory: Path) -> None:
    """Write the audio, RTTM and UEM of every script to `OUTPUT_DIRECTORY`."""
    cache_directory.mkdir(parents=True, exist_ok=True)
    for index, (name, seconds) in enumerate(SECONDS_BY_SCRIPT.items()):
        rng = np.random.default_rng([SEED, index])
        waveform, turns = compose_recording(name, cache_directory, rng)
        recording_id = f"synthetic-{name}"
        path = OUTPUT_DIRECTORY / f"{recording_id}.opus"
        soundfile.write(
            path,
            waveform,
            SAMPLE_RATE,
            "OPUS",
            format="OGG",
            compression_level=OPUS_COMPRESSION_LEVEL,
        )
        path.with_suffix(".rttm").write_text(format_rttm({recording_id: turns}))
        path.with_suffix(".uem").write_text(format_uem({recording_id: as_spans([0, seconds])}))


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]))

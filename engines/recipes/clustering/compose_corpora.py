"""Compose difficult training corpora from the voices of annotated, non-reverberant recordings.

    python engines/recipes/clustering/compose_corpora.py CORPORA OUTPUT [SEED]

CORPORA contains `meetings-dev`, `shows-dev` and `calls-dev`. OUTPUT receives a corpus per scenario
and fold.

Read speech is unrealistically easy to diarize: each voice has a distinct channel and varies
little. In most scenarios the channel is therefore equalized, the vocal effort varies between
phrases, and the speakers share a room or a telephone line. The voices are split into two disjoint
folds, `a` and `b`, so that weights fitted on one can be evaluated on the other.
"""

import sys
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from augmentation import (
    FREQUENCIES,
    Samples,
    apply_equalizer,
    draw_frequency_response,
    draw_impulse_response,
    estimate_channel_response,
    generate_music,
    generate_noise,
    generate_phrases,
)
from numpy.random import Generator
from scipy.signal import oaconvolve

from harness_datasets.formats import format_rttm, read_turns
from harness_datasets.spans import merge_spans, subtract_spans
from harness_datasets.turns import Turns
from harness_engines.arrays import SAMPLE_RATE

MIN_VOICE_SECONDS = 50  # of non-overlapped speech in one recording
# Played at least 12 % faster or slower, a voice counts as a different speaker.
VOICE_SPEEDS = (1, 0.88, 1.13, 1.27)
REVERBERATION_PROBABILITY = 0.6
SAME_SPEAKER_WEIGHT = 0.2  # scales the probability that a speaker also takes the next turn


@dataclass(frozen=True)
class Scenario:
    """The distribution from which the recordings of one corpus are drawn."""

    recording_count: int  # per fold
    seconds_range: tuple[float, float]
    speaker_count_range: tuple[int, int]  # inclusive
    telephone_probability: float = 0.0
    condition_change_probability: float = 0.0  # level, channel and noise change mid-recording
    music_probability: float = 0.0
    unmodified_voices: bool = False  # voices keep their channel and intonation


class ComposedTurn(NamedTuple):
    """One turn of a composed recording."""

    start_sample: int
    speaker_index: int
    samples: Samples

    @property
    def stop_sample(self) -> int:
        return self.start_sample + len(self.samples)


SCENARIOS = {
    "short": Scenario(16, (10, 35), (2, 3)),
    "clip": Scenario(20, (18, 30), (3, 6), music_probability=0.3, unmodified_voices=True),
    "room": Scenario(8, (50, 200), (2, 6), condition_change_probability=0.25),
    "call": Scenario(3, (60, 150), (2, 2), telephone_probability=1.0),
    "crowd": Scenario(1, (600, 700), (10, 20)),
    "monologue": Scenario(
        14,
        (10, 150),
        (1, 1),
        telephone_probability=0.15,
        condition_change_probability=0.5,
        music_probability=0.2,
    ),
    "talk": Scenario(10, (60, 200), (2, 5), music_probability=0.3, unmodified_voices=True),
    "meeting": Scenario(4, (700, 1200), (3, 6), unmodified_voices=True),
}
JOINED_CALL_RECORDINGS = 10  # per fold


def read_close_talk_recordings(corpora_directory: Path) -> Iterator[tuple[Samples, Turns]]:
    """Yield the samples and reference of each development recording that is not far-field."""
    for directory in (corpora_directory / "meetings-dev", corpora_directory / "shows-dev"):
        for recording_id, reference in sorted(read_turns(directory).items()):
            if "far" not in recording_id:
                samples, _ = soundfile.read(directory / f"{recording_id}.opus", dtype="float32")
                yield samples, reference


def collect_voices(recordings: Iterable[tuple[Samples, Turns]]) -> dict[str, Samples]:
    """Concatenate each speaker's non-overlapped speech, by speaker label.

    Only the recording with the most speech of a speaker is used, so no utterance occurs twice.
    """
    voices: dict[str, Samples] = {}
    for samples, reference in recordings:
        for speaker_index, label in enumerate(reference.labels):
            is_speaker = reference.speakers == speaker_index
            solo_spans = subtract_spans(
                merge_spans(reference.spans[is_speaker]), merge_spans(reference.spans[~is_speaker])
            )
            bounds = np.rint(solo_spans * SAMPLE_RATE).astype(int)
            utterances = [
                samples[start:stop] for start, stop in bounds if stop - start > SAMPLE_RATE
            ]
            required_length = max(MIN_VOICE_SECONDS * SAMPLE_RATE, len(voices.get(label, ())))
            if sum(map(len, utterances)) > required_length:
                voices[label] = np.concatenate(utterances)
    return dict(sorted(voices.items()))


def equalize_channels(voices: dict[str, Samples]) -> dict[str, Samples]:
    """Filter each voice so that its channel response becomes the mean over all voices."""
    responses = {label: estimate_channel_response(voice) for label, voice in voices.items()}
    mean_response = np.mean(list(responses.values()), axis=0)
    return {
        label: apply_equalizer(voice, mean_response - responses[label])
        for label, voice in voices.items()
    }


def generate_turns(
    phrase_streams: list[Iterator[Samples]], seconds: float, rng: Generator
) -> Iterator[ComposedTurn]:
    """Yield turns until `seconds` have passed or half of the `phrase_streams` are exhausted."""
    speaker_count = len(phrase_streams)
    speaker_weights = rng.dirichlet(np.full(speaker_count, 2.0))
    median_turn_seconds = rng.uniform(1.5, np.clip(seconds / speaker_count / 4, 2, 8))
    buffers = [np.empty(0, np.float32) for _ in phrase_streams]
    position, previous_speaker = 0, -1
    while (
        position < seconds * SAMPLE_RATE and 2 * np.count_nonzero(speaker_weights) > speaker_count
    ):
        is_previous = np.arange(speaker_count) == previous_speaker
        weights = speaker_weights * np.where(is_previous, SAME_SPEAKER_WEIGHT, 1)
        speaker = int(rng.choice(speaker_count, p=weights / weights.sum()))
        turn_seconds = np.clip(median_turn_seconds * rng.lognormal(0, 0.9), 0.3, seconds / 3)
        length = int(turn_seconds * SAMPLE_RATE)
        while len(buffers[speaker]) < length:
            phrase = next(phrase_streams[speaker], None)
            if phrase is None:
                speaker_weights[speaker] = 0
                break
            buffers[speaker] = np.append(buffers[speaker], phrase)
        if not speaker_weights[speaker]:
            continue
        # A negative gap overlaps the previous turn, by at most half of this one.
        gap_seconds = rng.uniform(0.2, 1) if speaker == previous_speaker else rng.normal(0.15, 0.4)
        start_sample = max(position + max(int(gap_seconds * SAMPLE_RATE), -length // 2), 0)
        yield ComposedTurn(start_sample, speaker, buffers[speaker][:length])
        buffers[speaker] = buffers[speaker][length:]
        position, previous_speaker = start_sample + length, speaker


def degrade_recording(samples: Samples, scenario: Scenario, rng: Generator) -> Samples:
    """Add noise, apply the scenario's channel effects, and normalize the peak level."""
    samples = samples / samples.std() + generate_noise(len(samples), rng, (12, 35))
    if rng.random() < scenario.music_probability:
        music_start = int(rng.uniform(0, 0.5) * len(samples))
        samples[music_start:] += generate_music(len(samples) - music_start, rng, (6, 20))
    if rng.random() < scenario.condition_change_probability:
        change_sample = int(rng.uniform(0.2, 0.7) * len(samples))
        gains_db = draw_frequency_response(rng, 3) + rng.uniform(-8, 8)
        tail = apply_equalizer(samples[change_sample:], gains_db)
        samples[change_sample:] = tail + tail.std() * generate_noise(len(tail), rng, (10, 30))
    if rng.random() < scenario.telephone_probability:
        in_passband = (FREQUENCIES > 300) & (FREQUENCIES < 3400)
        samples = apply_equalizer(samples, np.where(in_passband, 0.0, -70.0))
    return np.asarray(0.9 * samples / np.abs(samples).max())


def compose_recording(
    scenario: Scenario, voices: dict[str, Samples], rng: Generator
) -> tuple[Samples, Turns]:
    """Draw one recording of `scenario`, and return its samples and reference."""
    min_speakers, max_speakers = scenario.speaker_count_range
    speaker_count = int(rng.integers(min_speakers, max_speakers + 1))
    # Speeds other than 1 are drawn only if there are more speakers than voices.
    candidates = [(label, speed) for speed in VOICE_SPEEDS for label in voices]
    candidate_indices = rng.permutation(max(speaker_count, len(voices)))[:speaker_count]
    speakers = [candidates[index] for index in candidate_indices]

    variability = rng.uniform(0.3, 1.5)
    if scenario.unmodified_voices:
        variability = 0.0
    phrase_streams = [
        generate_phrases(voices[label], speed, variability, rng) for label, speed in speakers
    ]
    rt60_seconds = rng.uniform(0.2, 0.7)
    impulse_responses = []
    if rng.random() < REVERBERATION_PROBABILITY:
        impulse_responses = [draw_impulse_response(rng, rt60_seconds) for _ in speakers]
    seconds = np.exp(rng.uniform(*np.log(scenario.seconds_range)))
    turns = list(generate_turns(phrase_streams, seconds, rng))

    mixture = np.zeros(turns[-1].stop_sample + SAMPLE_RATE, np.float32)
    for start_sample, speaker_index, samples in turns:
        if impulse_responses:
            samples = oaconvolve(samples, impulse_responses[speaker_index])
        mixture[start_sample : start_sample + len(samples)] += samples

    labels = [f"{label}x{speed}" for label, speed in speakers]
    reference = Turns.of(
        (
            turn.start_sample / SAMPLE_RATE,
            turn.stop_sample / SAMPLE_RATE,
            labels[turn.speaker_index],
        )
        for turn in turns
    )
    return degrade_recording(mixture, scenario, rng), reference


def write_corpora(output_directory: Path, voices: dict[str, Samples], seed: int) -> None:
    """Write the WAV and RTTM files of each scenario and fold to `SCENARIO-FOLD` directories."""
    equalized_voices = equalize_channels(voices)
    rng = np.random.default_rng(seed)
    for fold_index, fold in enumerate("ab"):
        for scenario_name, scenario in SCENARIOS.items():
            scenario_voices = voices if scenario.unmodified_voices else equalized_voices
            fold_voices = dict(list(scenario_voices.items())[fold_index::2])
            directory = output_directory / f"{scenario_name}-{fold}"
            directory.mkdir(parents=True, exist_ok=True)
            for index in range(scenario.recording_count):
                recording_id = f"{directory.name}{index:02}"
                samples, reference = compose_recording(scenario, fold_voices, rng)
                write_recording(directory / f"{recording_id}.wav", samples, SAMPLE_RATE, reference)


def write_joined_calls(output_directory: Path, calls_directory: Path, seed: int) -> None:
    """Concatenate two or three real calls, so that telephone speech does not imply two speakers."""
    references = read_turns(calls_directory)
    rng = np.random.default_rng(seed)
    for fold in "ab":
        call_ids = [name for name in sorted(references) if get_call_fold(references[name]) == fold]
        directory = output_directory / f"joined-{fold}"
        directory.mkdir(parents=True, exist_ok=True)
        for index in range(JOINED_CALL_RECORDINGS):
            parts, rows, offset = [], [], 0.0
            for call_id in rng.permutation(call_ids):
                reference = references[call_id]
                # A voice that returns on another line would be an ambiguous speaker.
                if any(label in reference.labels for _, _, label in rows):
                    continue
                samples, sample_rate = soundfile.read(calls_directory / f"{call_id}.flac")
                rows += [(start + offset, end + offset, label) for start, end, label in reference]
                parts.append(samples)
                offset += len(samples) / sample_rate
                if len(parts) == 2 + index % 2:
                    break
            path = directory / f"{directory.name}{index:02}.wav"
            write_recording(path, np.concatenate(parts), sample_rate, Turns.of(rows))


def get_call_fold(reference: Turns) -> str:
    """Return the fold that has all of a call's speakers, or "" if they are in different folds."""
    folds = {"ab"[zlib.crc32(label.encode()) % 2] for label in reference.labels}
    return folds.pop() if len(folds) == 1 else ""


def write_recording(path: Path, samples: Samples, sample_rate: int, reference: Turns) -> None:
    """Write the audio file `path`, and the RTTM file next to it."""
    soundfile.write(path, samples, sample_rate)
    path.with_suffix(".rttm").write_text(format_rttm({path.stem: reference}))


def main(corpora_directory: str, output_directory: str, seed: str = "0") -> None:
    voices = collect_voices(read_close_talk_recordings(Path(corpora_directory)))
    write_corpora(Path(output_directory), voices, int(seed))
    write_joined_calls(Path(output_directory), Path(corpora_directory, "calls-dev"), int(seed))


if __name__ == "__main__":
    main(*sys.argv[1:])

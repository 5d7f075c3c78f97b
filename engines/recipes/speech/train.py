"""Fit the initial classifier of the built-in speech detector. This takes a few minutes.

    apt-get install asterisk-moh-opsound-wav bucklespring-data ffmpeg minetest-data scratch
    python engines/recipes/speech/train.py CORPORA /usr/share

CORPORA contains `meetings-dev` and `shows-dev`. The Debian packages supply recorded sound effects
and music. Afterwards, increment the version in harness_engines/speech/builtin.py.
"""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scenes import SCENE_SAMPLES, Samples, SceneGenerator, SpeechRecording
from sklearn.neural_network import MLPClassifier

from harness_datasets.formats import read_turns
from harness_engines.arrays import SAMPLE_RATE, Floats
from harness_engines.source import Waveform
from harness_engines.speech.features import (
    HOP_SAMPLES,
    compute_spectrogram,
    compute_speech_features,
)
from harness_engines.speech.initial_classifier import WEIGHTS_PATH, build_network_inputs

SCENE_COUNT = 1500
FRAME_STRIDE = 9  # between training examples
HIDDEN_UNIT_COUNT = 24
SLOW_TEMPO = 0.6
CLOSE_TALK_REPEATS = 4  # close-talk recordings are drawn this many times as often as the others
SOUND_EFFECT_PATTERNS = (
    "buckle/wav/0[1-9]-0.wav",
    "games/minetest/games/minetest_game/mods/[c-x]*/sounds/[c-fr-x]*.ogg",
    "scratch/Media/Sounds/Effects/*",
    "scratch/Media/Sounds/Electronic/Computer*",
    "scratch/Media/Sounds/Human/[CF]*",
    "scratch/Media/Sounds/Human/S[ln]*",
    "scratch/Media/Sounds/Percussion/*",
)
# A repeated pattern is drawn more often.
MUSIC_PATTERNS = ("asterisk/moh/*.wav",) * 4 + ("scratch/Media/Sounds/Music Loops/[!H]*",)


def decode_audio(path: Path, tempo: float = 1) -> Samples:
    """Decode a file to mono at 16 kHz, changing its tempo but not its pitch."""
    command = ["ffmpeg", "-v", "fatal", "-i", str(path), "-af", f"atempo={tempo}"]
    command += ["-ac", "1", "-ar", str(SAMPLE_RATE), "-f", "f32le", "-"]
    return np.frombuffer(subprocess.check_output(command), np.float32)


def decode_matching_files(directory: Path, patterns: Iterable[str]) -> list[Samples]:
    """Decode the files in `directory` that match each of the glob `patterns`."""
    return [decode_audio(path) for pattern in patterns for path in sorted(directory.glob(pattern))]


def load_speech_recordings(corpora_directory: Path) -> list[SpeechRecording]:
    """Load the development corpora.

    Every third recording is slowed down, because spontaneous speech prolongs words and read
    speech does not.
    """
    recordings = []
    for directory in (corpora_directory / "meetings-dev", corpora_directory / "shows-dev"):
        for index, (recording_id, reference) in enumerate(sorted(read_turns(directory).items())):
            tempo = SLOW_TEMPO if index % 3 == 0 else 1
            samples = decode_audio(directory / f"{recording_id}.opus", tempo)
            speech = reference.get_speech_spans() / tempo
            is_close_talk = "near" in recording_id
            recording = SpeechRecording(samples / samples.std(), speech, is_close_talk)
            recordings += [recording] * (CLOSE_TALK_REPEATS if is_close_talk else 1)
    return recordings


def build_training_set(generator: SceneGenerator) -> tuple[Floats, NDArray[np.bool_]]:
    """Return network inputs of shape (n_examples, n_inputs), and whether each is speech."""
    inputs, targets = [], []
    for _ in range(SCENE_COUNT):
        samples, speech = generator.generate_scene()
        power = compute_spectrogram(Waveform(samples), 0, SCENE_SAMPLES)
        scene_inputs = build_network_inputs(compute_speech_features(power))
        frame_times = (np.arange(len(scene_inputs)) + 0.5) * HOP_SAMPLES / SAMPLE_RATE
        inputs.append(scene_inputs[::FRAME_STRIDE].copy())  # a view would keep all frames in memory
        targets.append(np.searchsorted(speech.ravel(), frame_times[::FRAME_STRIDE]) % 2 == 1)
    return np.concatenate(inputs), np.concatenate(targets)


def fit_network(inputs: Floats, targets: NDArray[np.bool_]) -> NDArray[np.floating]:
    """Fit the network, and return the rows of its weights file."""
    mean, deviation = inputs.mean(axis=0), inputs.std(axis=0)
    network = MLPClassifier(
        (HIDDEN_UNIT_COUNT,),
        alpha=0.1,
        batch_size=512,
        learning_rate_init=0.002,
        tol=3e-4,
        random_state=0,
    )
    network.fit((inputs - mean) / deviation, targets)
    # Fold the standardization of the inputs into the hidden layer.
    hidden_weights = network.coefs_[0] / deviation[:, None]
    hidden_biases = network.intercepts_[0] - mean @ hidden_weights
    output_bias = np.pad(network.intercepts_[1], (0, HIDDEN_UNIT_COUNT - 1))
    return np.vstack([hidden_weights, hidden_biases, network.coefs_[1].T, output_bias])


def main(corpora_directory: Path, sounds_directory: Path) -> None:
    generator = SceneGenerator(
        recordings=load_speech_recordings(corpora_directory),
        sound_effects=decode_matching_files(sounds_directory, SOUND_EFFECT_PATTERNS),
        music_tracks=decode_matching_files(sounds_directory, MUSIC_PATTERNS),
        rng=np.random.default_rng(0),
    )
    inputs, targets = build_training_set(generator)
    rows = fit_network(inputs, targets)
    np.savetxt(WEIGHTS_PATH, rows, "%.4f", header="By engines/recipes/speech/train.py")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

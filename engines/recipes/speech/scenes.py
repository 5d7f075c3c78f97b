"""Seeded training scenes of 30 s: annotated speech with random rooms, noise, music and channels."""

from dataclasses import dataclass

import numpy as np
import soxr
from numpy.typing import NDArray
from scipy.signal import butter, istft, oaconvolve, sosfilt, stft

from harness_datasets.spans import Spans, as_spans, intersect_spans, merge_spans
from harness_engines.arrays import FRAME_RATE, SAMPLE_RATE

type Samples = NDArray[np.floating]

SCENE_SECONDS = 30
SCENE_SAMPLES = SCENE_SECONDS * SAMPLE_RATE
SAMPLE_TIMES = np.arange(SCENE_SAMPLES) / SAMPLE_RATE
SAMPLES_PER_FRAME = SAMPLE_RATE // FRAME_RATE
BOUNDARY_SEARCH_FRAMES = 40  # a phrase ends at the quietest frame in a range of this length
LEVEL_WINDOW_SAMPLES = 1600  # over which the peak level of a sound event is measured
OUTPUT_GAIN = 0.03


@dataclass(frozen=True)
class SpeechRecording:
    """A recording at unit RMS level, with its reference speech spans."""

    samples: Samples
    speech: Spans
    is_close_talk: bool  # only such a recording can be cut into phrases or reverberated


@dataclass(frozen=True)
class SceneGenerator:
    """Mixes speech with non-speech sounds and music. All audio is mono at 16 kHz."""

    recordings: list[SpeechRecording]
    sound_effects: list[Samples]
    music_tracks: list[Samples]
    rng: np.random.Generator

    def generate_scene(self) -> tuple[Samples, Spans]:
        """Return the `SCENE_SAMPLES` samples of a random scene, and its speech spans in seconds."""
        recording = self._draw_item(self.recordings)
        samples, speech = self._draw_excerpt(recording)
        if self._draw_bernoulli(0.3):
            samples = self._add_hoarseness(samples)
        if recording.is_close_talk and self._draw_bernoulli(0.75):
            samples, speech = self._subsample_phrases(samples, speech)
        if recording.is_close_talk and self._draw_bernoulli(0.65):
            samples = self._add_reverberation(samples)
        if self._draw_bernoulli(0.9):
            max_noise_db = -3 if recording.is_close_talk else -15
            samples += self._generate_noise() * self._draw_gain(-50, max_noise_db)
        if self._draw_bernoulli(0.6):
            events = self._add_reverberation(self._generate_sound_events())
            samples += events * self._draw_gain(-22, 3)
        if self._draw_bernoulli(0.2):
            samples += self._draw_music() * self._draw_gain(-28, -3)
        return (self._apply_channel(samples) * OUTPUT_GAIN).astype(np.float32), speech

    def _draw_excerpt(self, recording: SpeechRecording) -> tuple[Samples, Spans]:
        """Cut a random excerpt, and perturb its speed to simulate more voices."""
        speed = self.rng.integers(80, 125) / 100
        latest_start = len(recording.samples) / SAMPLE_RATE - SCENE_SECONDS * speed - 1
        start = self.rng.uniform(0, latest_start)
        start_sample = round(start * SAMPLE_RATE)
        stop_sample = start_sample + round(SCENE_SAMPLES * speed) + 100  # a margin for rounding
        samples = recording.samples[start_sample:stop_sample]
        samples = soxr.resample(samples, SAMPLE_RATE * speed, SAMPLE_RATE)[:SCENE_SAMPLES]
        speech = intersect_spans((recording.speech - start) / speed, as_spans([0, SCENE_SECONDS]))
        return samples, speech

    def _add_hoarseness(self, samples: Samples) -> Samples:
        """Add breathiness and pitch jitter, which conversation has and read speech lacks."""
        spectra = stft(samples, nperseg=128)[2]
        random_phases = 1j ** self.rng.integers(4, size=spectra.shape)
        whisper = istft(abs(spectra) * random_phases)[1][:SCENE_SAMPLES]
        max_whisper_fraction = self._draw_item([0.3, 0.6])
        whisper_fraction = _interpolate_curve(self.rng.uniform(0, max_whisper_fraction, 60))
        samples = samples * (1 - whisper_fraction) + whisper * whisper_fraction * 1.5
        jitter_seconds = self._draw_item([0, 1e-4, 3e-4])
        time_offsets = _interpolate_curve(self.rng.normal(0, jitter_seconds, 3000))
        return np.interp(SAMPLE_TIMES + time_offsets, SAMPLE_TIMES, samples)

    def _subsample_phrases(self, samples: Samples, speech: Spans) -> tuple[Samples, Spans]:
        """Split the speech at quiet frames, and keep a random subset at random levels."""
        keep_probability = self._draw_item([0, 0.1, 0.3, 0.5, 0.7, 0.9])
        level_range_db = self._draw_item([3, 10, 22])
        frame_power = np.square(samples).reshape(-1, SAMPLES_PER_FRAME).mean(axis=1)
        frame_power = np.convolve(frame_power, np.ones(5), "same")
        gains = np.zeros(len(frame_power))
        phrase_spans = []
        for start, span_stop in np.rint(speech * FRAME_RATE).astype(int):
            while start < span_stop:
                stop = start + self._draw_item([30, 60, 120, 250, 500])
                if stop + BOUNDARY_SEARCH_FRAMES >= span_stop:
                    stop = span_stop
                else:
                    stop += frame_power[stop : stop + BOUNDARY_SEARCH_FRAMES].argmin()
                if self._draw_bernoulli(keep_probability):
                    gains[start:stop] = self._draw_gain(-level_range_db, 0)
                    phrase_spans.append((start / FRAME_RATE, stop / FRAME_RATE))
                start = stop
        smoothed_gains = np.convolve(gains, np.ones(3) / 3, "same")
        samples = samples * np.repeat(smoothed_gains, SAMPLES_PER_FRAME)
        return samples, merge_spans(as_spans(phrase_spans))

    def _add_reverberation(self, samples: Samples) -> Samples:
        """Convolve with a random, exponentially decaying impulse response."""
        rt60_seconds = self.rng.uniform(0.15, 0.8)
        times = SAMPLE_TIMES[rt60_seconds > SAMPLE_TIMES]
        response = self.rng.normal(size=len(times)) * 10 ** (-3 * times / rt60_seconds)
        response *= self._draw_gain(-15, 8) / np.linalg.norm(response)
        response[0] = 1
        return np.asarray(oaconvolve(samples, response / np.linalg.norm(response))[:SCENE_SAMPLES])

    def _generate_noise(self) -> Samples:
        """Generate colored noise at unit level, sometimes with a modulated component or hum."""
        white_noise = self.rng.normal(size=SCENE_SAMPLES)
        noise = self._apply_coloration(white_noise, slope_db=self.rng.uniform(-8, 0))
        if self._draw_bernoulli(0.5):
            deviation_db = self.rng.uniform(2, 8)
            gains_db = self.rng.normal(0, deviation_db, self._draw_item([15, 60, 200]))
            white_noise = self.rng.normal(size=SCENE_SAMPLES)
            component = self._apply_coloration(white_noise, slope_db=-6, ripple_db=10)
            noise += component * _interpolate_curve(10 ** (gains_db / 20)) / 2
        if self._draw_bernoulli(0.3):
            period = self.rng.integers(70, 321)  # samples
            hum_cycle = sum(
                np.sin(2 * np.pi * harmonic * np.arange(period) / period) * self._draw_gain(-30, 0)
                for harmonic in range(1, 12)
            )
            noise += np.resize(hum_cycle, SCENE_SAMPLES)
        return np.asarray(noise / noise.std())

    def _generate_sound_events(self) -> Samples:
        """Mix short non-speech sounds at random times and levels."""
        samples = np.zeros(SCENE_SAMPLES)
        level_window = np.ones(LEVEL_WINDOW_SAMPLES) / LEVEL_WINDOW_SAMPLES
        for _ in range(self._draw_item([5, 12, 30])):
            event = self._draw_sound_event()
            peak_level = np.sqrt(oaconvolve(event**2, level_window).max())
            start_sample = self.rng.integers(SCENE_SAMPLES)
            destination = samples[start_sample : start_sample + len(event)]
            destination += event[: len(destination)] / peak_level * self._draw_gain(-18, 0)
        return samples

    def _draw_sound_event(self) -> Samples:
        """Draw a breath-like noise burst, a beep or a recorded sound effect."""
        length = self.rng.integers(8, 64) * 256
        if self._draw_bernoulli(0.3):
            slope_db = self.rng.uniform(-12, 2)
            burst = self._apply_coloration(self.rng.normal(size=length), slope_db, ripple_db=8)
            return burst * np.hanning(length)
        if self._draw_bernoulli(0.06):
            phase = 2 * np.pi * self.rng.uniform(150, 1500) * SAMPLE_TIMES[:length]
            return np.asarray(np.tanh(np.sin(phase) * self._draw_item([0.1, 3])))
        playback_rate = SAMPLE_RATE * self.rng.uniform(0.6, 1.3)
        effect = self._draw_item(self.sound_effects)[: 4 * SAMPLE_RATE]
        return np.asarray(soxr.resample(effect, playback_rate, SAMPLE_RATE))

    def _draw_music(self) -> Samples:
        """Loop a random track from a random offset, at unit level."""
        track = self._draw_item(self.music_tracks)
        samples = np.resize(np.roll(track, self.rng.integers(len(track))), SCENE_SAMPLES)
        return np.asarray(samples / samples.std())

    def _apply_channel(self, samples: Samples) -> Samples:
        """Apply a random frequency response, and sometimes a telephone band or soft clipping."""
        samples = self._apply_coloration(samples, slope_db=self.rng.uniform(-2, 2))
        if self._draw_bernoulli(0.1):
            telephone_filter = butter(6, [300, 3400], "band", fs=SAMPLE_RATE, output="sos")
            samples = sosfilt(telephone_filter, samples)
        return np.tanh(samples / 2) if self._draw_bernoulli(0.1) else samples

    def _apply_coloration(self, samples: Samples, slope_db: float, ripple_db: float = 3) -> Samples:
        """Filter by `slope_db` per octave plus random ripple, and normalize to unit level."""
        octaves = np.log2(np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE) / 60 + 1)
        ripple = np.interp(octaves, np.linspace(0, 7, 15), self.rng.normal(0, ripple_db, 15))
        samples = np.fft.irfft(np.fft.rfft(samples) * 10 ** ((ripple + slope_db * octaves) / 20))
        return np.asarray(samples / (samples.std() or 1))

    def _draw_gain(self, min_db: float, max_db: float) -> float:
        return 10 ** (self.rng.uniform(min_db, max_db) / 20)

    def _draw_bernoulli(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _draw_item[T](self, items: list[T]) -> T:
        return items[self.rng.integers(len(items))]


def _interpolate_curve(control_points: NDArray[np.floating]) -> Samples:
    """Interpolate evenly spaced control points to one value per sample of a scene."""
    control_times = np.linspace(0, SCENE_SECONDS, len(control_points))
    return np.asarray(np.interp(SAMPLE_TIMES, control_times, control_points))

"""Benchmark `auto` on one core: its speed, and how often it finds one speaker in a monologue.

Sub-commands: `speed`, `monologues`. By default all are run.
"""

from copy import replace
from functools import partial
from importlib import import_module

import numpy as np

from harness_datasets.spans import merge_spans, subtract_spans, sum_durations
from harness_engines.auto.methods import AUTO
from harness_engines.source import Waveform
from tests.benchmarks.measurement import measure_cpu_seconds, print_result, run_subcommands
from tests.benchmarks.workloads import (
    SEGMENT_SECONDS,
    list_meeting_segments,
    load_meetings,
    make_excerpt,
    prepare_baseline_implementation,
)


def diarize_from_samples(excerpt):
    """Run `auto` on a new source, which has no cached features."""
    return AUTO.run(replace(excerpt, source=Waveform(excerpt.source.samples)), AUTO.parameters())


def benchmark_speed():
    """Time `auto` from the samples, and the baseline implementation from its features."""
    segments = [make_excerpt(*segment) for segment in list_meeting_segments()[::24]]
    baseline_seconds = sum(
        measure_cpu_seconds(prepare_baseline_implementation(excerpt)) for excerpt in segments
    )
    baseline_speed = SEGMENT_SECONDS * len(segments) / baseline_seconds
    meetings = [make_excerpt(recording, *recording.uem[0]) for recording in load_meetings()[:3]]
    for title, excerpts in (("100 s segments", segments), ("full meetings", meetings)):
        seconds = sum(
            measure_cpu_seconds(partial(diarize_from_samples, excerpt), repeats=2)
            for excerpt in excerpts
        )
        speed = sum(excerpt.end - excerpt.start for excerpt in excerpts) / seconds
        print_result(title, f"{speed:,.0f}× real time", "at least 1,000× on segments")
        print_result(
            "  speedup over the baseline implementation on 100 s segments",
            f"{speed / baseline_speed:.0f}×",
            "at least 45×",
        )


def benchmark_monologues(method=AUTO, durations=(20, 60, np.inf), target="9 in 10"):
    """Count speakers in each speaker's non-overlapped speech: the first 20 s, 60 s, and all."""
    speaker_counts = {seconds: [] for seconds in durations}
    for recording in load_meetings():
        reference = recording.reference
        meeting = make_excerpt(recording, *recording.uem[0])
        for speaker_index in range(len(reference.labels)):
            is_speaker = reference.speakers == speaker_index
            solo_spans = subtract_spans(
                merge_spans(reference.spans[is_speaker]), merge_spans(reference.spans[~is_speaker])
            )
            for seconds, counts in speaker_counts.items():
                if sum_durations(solo_spans) < min(seconds, 60):
                    continue
                span_count = np.searchsorted(np.diff(solo_spans).cumsum(), seconds) + 1
                hypothesis = method.run(
                    replace(meeting, speech=solo_spans[:span_count]), method.parameters()
                )
                counts.append(len(set(hypothesis.speakers)))
    for seconds, counts in speaker_counts.items():
        print_result(
            f"one speaker detected in monologues of up to {seconds} s",
            f"{counts.count(1)} of {len(counts)}",
            target,
        )


def main():
    subcommands = {"speed": benchmark_speed, "monologues": benchmark_monologues}
    # Load SciPy's separate BLAS first, so that the thread limit applies to it too.
    import_module("harness_engines.auto.engine")
    run_subcommands(subcommands, single_thread=True)


if __name__ == "__main__":
    main()

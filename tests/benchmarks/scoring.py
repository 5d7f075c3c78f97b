"""Benchmark the scorer against spy-der, pyannote.metrics and md-eval, and measure its scaling."""

import shutil
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from harness.scoring.metrics import METRICS
from harness.scoring.protocol import PROTOCOLS
from harness.scoring.scorer import Scorer
from harness_datasets.formats import format_rttm, read_turns, read_uem
from harness_datasets.spans import as_spans
from harness_datasets.turns import Turns
from tests.benchmarks.measurement import (
    get_test_data_directory,
    measure_call,
    measure_command,
    measure_cpu_seconds,
    print_result,
)
from tests.support import HARNESS_COMMAND

SCORE_COMMAND = (*HARNESS_COMMAND, "score")
# A small and a large input for each dimension: (recordings, turns per recording, speakers).
SCALING_SIZES = {
    "recordings": [(200, 20, 4), (2000, 20, 4)],
    "turns": [(1, 20_000, 8), (1, 200_000, 8)],
    "speakers and turns": [(1, 2000, 500), (1, 20_000, 5000)],
}


def read_cases(directory):
    """Read the (reference, hypothesis, uem) of each recording of a scoring set."""
    references = read_turns(directory / "ref.rttm")
    hypotheses = read_turns(directory / "hyp.rttm")
    uems = read_uem(directory / "all.uem")
    return [(references[name], hypotheses[name], uems[name]) for name in references]


def crop_turns(turns, start, end):
    spans = turns.spans.clip(start, end)
    is_nonempty = spans[:, 1] > spans[:, 0]
    return Turns(spans[is_nonempty], turns.speakers[is_nonempty], turns.labels)


def sample_segment_cases(recording_cases, segment_count=1000, seconds=100):
    """Draw segments in which both sides have speech. Cropping in advance favors the peers."""
    rng = np.random.default_rng(0)
    cases = []
    while len(cases) < segment_count:
        reference, hypothesis, uem = recording_cases[rng.integers(len(recording_cases))]
        start = float(rng.integers(uem[-1, 1] - seconds))
        window = start, start + seconds
        reference, hypothesis = crop_turns(reference, *window), crop_turns(hypothesis, *window)
        if len(reference) and len(hypothesis):
            cases.append((reference, hypothesis, as_spans(window)))
    return cases


def generate_turns(rng, turn_count, speaker_count):
    starts = np.cumsum(rng.exponential(2, turn_count))
    spans = np.column_stack([starts, starts + rng.exponential(2, turn_count) + 0.01])
    return Turns.from_labels(spans, list(map(str, rng.integers(speaker_count, size=turn_count))))


def compute_harness_der(cases):
    parts = sum(
        Scorer(reference, uem, [PROTOCOLS["full"]]).score(hypothesis)[0]
        for reference, hypothesis, uem in cases
    )
    return float(METRICS["der"].compute_from_parts(parts))


def prepare_spyder(cases):
    """Convert `cases` to spy-der's input, and return a function that computes their DER."""
    import spyder

    def convert_turns(turns):
        return [(label, start, end) for start, end, label in turns]

    inputs = [
        (convert_turns(reference), convert_turns(hypothesis), list(map(tuple, uem.tolist())))
        for reference, hypothesis, uem in cases
    ]

    def compute_der():
        results = [
            spyder.DER(reference, hypothesis, uem=uem) for reference, hypothesis, uem in inputs
        ]
        durations = [result.duration for result in results]
        return np.average([result.der for result in results], weights=durations)

    return compute_der


def prepare_pyannote(cases):
    """Convert `cases` to pyannote's input, and return a function that computes their DER."""
    from pyannote.core import Annotation, Segment, Timeline
    from pyannote.metrics.diarization import DiarizationErrorRate

    def convert_turns(turns):
        return Annotation.from_records(
            (Segment(start, end), track, label) for track, (start, end, label) in enumerate(turns)
        )

    def convert_uem(uem):
        return Timeline([Segment(*span) for span in uem.tolist()])

    inputs = [
        (convert_turns(reference), convert_turns(hypothesis), convert_uem(uem))
        for reference, hypothesis, uem in cases
    ]

    def compute_der():
        metric = DiarizationErrorRate()
        for reference, hypothesis, uem in inputs:
            metric(reference, hypothesis, uem=uem)
        return abs(metric)

    return compute_der


def benchmark_against_peers(title, cases):
    """Time each scorer on its native input types. The harness also computes other metrics."""
    seconds, der = measure_call(partial(compute_harness_der, cases), repeats=5)
    print_result(f"{title}: harness (DER {der:.2%})", f"{seconds * 1000:.1f} ms")
    for name, prepare_peer, repeats, target in (
        ("spy-der", prepare_spyder, 3, "at least 2×"),
        ("pyannote.metrics", prepare_pyannote, 1, "at least 50×"),
    ):
        peer_seconds, peer_der = measure_call(prepare_peer(cases), repeats=repeats)
        print_result(
            f"  speedup over {name} ({peer_seconds:.2f} s, DER {peer_der:.2%})",
            f"{peer_seconds / seconds:.0f}×",
            target,
        )


def measure_min_wall_seconds(*command):
    return min(measure_command(*command).wall_seconds for _ in range(3))


def benchmark_against_md_eval(directory):
    reference, hypothesis, uem = (directory / name for name in ("ref.rttm", "hyp.rttm", "all.uem"))
    seconds = measure_min_wall_seconds(
        *SCORE_COMMAND, "--ref", reference, "--hyp", hypothesis, "--uem", uem
    )
    md_eval_seconds = measure_min_wall_seconds(
        shutil.which("sctk"), "md-eval", "-r", reference, "-s", hypothesis, "-u", uem
    )
    print_result(
        f"harness score on AMI ({seconds:.2f} s): speedup over md-eval ({md_eval_seconds:.2f} s)",
        f"{md_eval_seconds / seconds:.1f}×",
        "over 1×",
    )


def benchmark_sweep_calls(call_count=2000):
    """Time the two calls that a sweep makes: constructing a scorer, and scoring a hypothesis."""

    def call_repeatedly(function):
        for _ in range(call_count):
            function()

    rng = np.random.default_rng(0)
    reference = generate_turns(rng, 5400, 6)
    hypothesis = crop_turns(generate_turns(rng, 5400, 6), 5000, 5100)
    make_scorer = partial(Scorer, reference, as_spans([5000, 5100]), list(PROTOCOLS.values()))
    for title, function in (
        ("construct a Scorer for 100 s of a 3 h reference, three protocols", make_scorer),
        ("score one hypothesis with it", partial(make_scorer().score, hypothesis)),
    ):
        seconds = measure_cpu_seconds(partial(call_repeatedly, function), repeats=3)
        print_result(title, f"{seconds / call_count * 1e6:.0f} µs")


def benchmark_scaling(directory):
    rng = np.random.default_rng(0)
    reference_path, hypothesis_path = directory / "ref", directory / "hyp"
    for dimension, sizes in SCALING_SIZES.items():
        timings = []
        for recording_count, turn_count, speaker_count in sizes:
            for path in (reference_path, hypothesis_path):
                turns_by_id = {
                    f"r{index}": generate_turns(rng, turn_count, speaker_count)
                    for index in range(recording_count)
                }
                path.write_text(format_rttm(turns_by_id))
            usage = measure_command(
                *SCORE_COMMAND, "--ref", reference_path, "--hyp", hypothesis_path
            )
            timings.append(usage.wall_seconds)
        small_seconds, large_seconds = timings
        print_result(
            f"harness score, 10× the {dimension} ({large_seconds:.2f} s)",
            f"{large_seconds / small_seconds:.1f}×",
            "at most 12×",
        )


def main():
    ami_directory = get_test_data_directory() / "scoring" / "real" / "ami_test_vb"
    recording_cases = read_cases(ami_directory)
    benchmark_against_peers("1,000 segments of 100 s", sample_segment_cases(recording_cases))
    benchmark_against_peers("AMI test set", recording_cases)
    benchmark_sweep_calls()
    benchmark_against_md_eval(ami_directory)
    with tempfile.TemporaryDirectory() as directory:
        benchmark_scaling(Path(directory))


if __name__ == "__main__":
    main()

"""Benchmark the GMM/BIC engine on one core.

Sub-commands: `scaling`, `kernels`, `segments`, `recording`, `accuracy`. By default all are run.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from harness.scoring.metrics import METRICS
from harness.scoring.protocol import Protocol
from harness.scoring.scorer import Scorer
from harness_datasets.formats import format_rttm
from harness_datasets.spans import as_spans, sum_durations
from harness_datasets.turns import Turns
from harness_engines.arrays import FRAME_RATE
from harness_engines.gmm.frames import TiledFrames, standardize_features
from harness_engines.gmm.mixture import (
    compute_log_likelihoods,
    compute_sufficient_statistics,
    initialize_gmm,
)
from harness_engines.gmm.viterbi import decode_viterbi
from harness_engines.gmm_bic.engine import cluster_frames
from harness_engines.gmm_bic.methods import FEATURES
from harness_engines.gmm_bic.parameters import Aspg, Baseline, Ccr, Cspg, GmmBic
from tests.benchmarks.measurement import (
    measure_command,
    measure_cpu_seconds,
    print_result,
    run_subcommands,
)
from tests.benchmarks.workloads import (
    list_meeting_segments,
    load_meetings,
    make_excerpt,
    measure_matmul_flops,
    prepare_baseline_implementation,
    write_repeated_audio,
)
from tests.support import HARNESS_COMMAND

INITIALIZATION_RULES = {"baseline": Baseline(), "aspg": Aspg(), "ccr": Ccr(), "cspg": Cspg()}
TARGET_SPEEDUP_BY_SHORTLIST = {3: 30, "all": 12}
KERNEL_AUDIO_SECONDS = 300
SHORT_RECORDING_SECONDS = 18 * 60


def compare_with_baseline(title, excerpts):
    """Time the engine and the baseline implementation, each from its features to its labels."""
    audio_seconds = sum(excerpt.end - excerpt.start for excerpt in excerpts)
    feature_arrays = [excerpt.features(FEATURES) for excerpt in excerpts]
    baseline_seconds = sum(
        measure_cpu_seconds(prepare_baseline_implementation(excerpt)) for excerpt in excerpts
    )
    baseline_speed = audio_seconds / baseline_seconds
    print_result(f"Baseline implementation, {title}", f"{baseline_speed:.1f}× real time")
    for shortlist, target in TARGET_SPEEDUP_BY_SHORTLIST.items():
        parameters = GmmBic(shortlist=shortlist)
        seconds = sum(
            measure_cpu_seconds(partial(cluster_frames, features, parameters), repeats=2)
            for features in feature_arrays
        )
        print_result(
            f"  engine, shortlist {shortlist}", f"{audio_seconds / seconds:,.0f}× real time"
        )
        print_result("    speedup", f"{baseline_seconds / seconds:.0f}×", f"at least {target}×")


def benchmark_segments():
    excerpts = [make_excerpt(*segment) for segment in list_meeting_segments()[::24]]
    compare_with_baseline("100 s segments", excerpts)


def benchmark_recording():
    shortest = min(load_meetings(), key=lambda recording: sum_durations(recording.uem))
    compare_with_baseline("a full meeting", [make_excerpt(shortest, *shortest.uem[0])])


def score_labels(scorer, excerpt, labels):
    """Return the metric parts for one label per speech frame."""
    hypothesis = excerpt.hypothesis(labels)
    return scorer.score(Turns.from_labels(hypothesis.spans, hypothesis.speakers.astype(str)))[0]


def benchmark_accuracy():
    segments = list_meeting_segments()[::3]
    baseline_parts = engine_parts = 0
    for recording, start, end in segments:
        excerpt = make_excerpt(recording, start, end)
        scorer = Scorer(recording.reference, as_spans([start, end]), [Protocol()])
        run_baseline = prepare_baseline_implementation(excerpt)
        baseline_parts += score_labels(scorer, excerpt, run_baseline())
        labels, _ = cluster_frames(excerpt.features(FEATURES), GmmBic(shortlist="all"))
        engine_parts += score_labels(scorer, excerpt, labels)
    for title, parts, target in (
        ("Baseline implementation", baseline_parts, ""),
        ("Engine, all pairs", engine_parts, "at most 1.5 points more"),
    ):
        error = float(METRICS["speaker_error"].compute_from_parts(parts))
        description = f"{title}: speaker error on {len(segments)} segments of 100 s"
        print_result(description, f"{error:.1%}", target)


def benchmark_kernels():
    """Compare with a matrix product, counting the products with [x, x², 1] but no exponentials."""
    matmul_flops = measure_matmul_flops()
    print_result("float32 matrix product", f"{matmul_flops / 1e9:.0f} GFLOP/s")
    excerpt = make_excerpt(load_meetings()[0], 0, KERNEL_AUDIO_SECONDS)
    features = standardize_features(excerpt.features(FEATURES))
    frames = TiledFrames.from_features(features)
    for gaussian_count in (5, 20):
        gmm = initialize_gmm(features, gaussian_count)
        product_operations = 2 * (2 * features.shape[1] + 1) * len(features) * gaussian_count
        for title, function, product_count in (
            ("Log-likelihoods", partial(compute_log_likelihoods, [gmm], frames), 1),
            ("EM statistics", partial(compute_sufficient_statistics, gmm, frames), 2),
        ):
            flops = product_count * product_operations / measure_cpu_seconds(function, repeats=20)
            print_result(
                f"  {title}, {gaussian_count} Gaussians, fraction of that rate",
                f"{flops / matmul_flops:.0%}",
            )

    gmms = [initialize_gmm(chunk, 5) for chunk in np.array_split(features, 16)]
    scores = compute_log_likelihoods(gmms, frames)
    seconds = measure_cpu_seconds(partial(decode_viterbi, scores, min_frames=250), repeats=20)
    print_result("Viterbi, per frame and model", f"{seconds / scores.size * 1e9:.1f} ns")
    extract = partial(FEATURES.extract, excerpt.source, 0, KERNEL_AUDIO_SECONDS * FRAME_RATE)
    seconds = measure_cpu_seconds(extract, repeats=5)
    print_result("MFCC", f"{KERNEL_AUDIO_SECONDS / seconds:,.0f}× real time")


def measure_rule_seconds(rule, features, repeats):
    parameters = rule.to_gmm_bic(len(features) / FRAME_RATE)
    return measure_cpu_seconds(partial(cluster_frames, features, parameters), repeats=repeats)


def benchmark_scaling():
    """Compare 18 minutes from two meetings with the same audio repeated ten times."""
    half_seconds = SHORT_RECORDING_SECONDS // 2
    first, second = (make_excerpt(recording, 0, half_seconds) for recording in load_meetings()[:2])
    features = np.concatenate([first.features(FEATURES), second.features(FEATURES)])
    for name, rule in INITIALIZATION_RULES.items():
        short_seconds = measure_rule_seconds(rule, features, repeats=2)
        long_seconds = measure_rule_seconds(rule, np.tile(features, (10, 1)), repeats=1)
        print_result(
            f"{name}: 3 h ({long_seconds:.1f} s) relative to 18 minutes ({short_seconds:.2f} s)",
            f"{long_seconds / short_seconds:.1f}×",
            "at most 12×",
        )

    speech = np.concatenate([first.speech, second.speech + half_seconds])
    spans = np.vstack([speech + index * SHORT_RECORDING_SECONDS for index in range(10)])
    turns = Turns.of((start, end, "a") for start, end in spans)
    with tempfile.TemporaryDirectory() as directory:
        audio_path, rttm_path = Path(directory, "long.wav"), Path(directory, "long.rttm")
        write_repeated_audio(audio_path, np.concatenate([first.samples(), second.samples()]), 10)
        rttm_path.write_text(format_rttm({"long": turns}))
        usage = measure_command(
            *HARNESS_COMMAND, "diarize", audio_path, "--speech", rttm_path, "--method", "cspg"
        )
    print_result(
        f"harness diarize --method cspg, 3 h ({usage.wall_seconds:.1f} s)",
        f"{usage.peak_megabytes:.0f} MB",
        "under 1,500",
    )


def main():
    subcommands = {
        "scaling": benchmark_scaling,
        "kernels": benchmark_kernels,
        "segments": benchmark_segments,
        "recording": benchmark_recording,
        "accuracy": benchmark_accuracy,
    }
    run_subcommands(subcommands, single_thread=True)


if __name__ == "__main__":
    main()

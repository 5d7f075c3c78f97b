"""Independent scorer implementations, and random recordings to compare them on."""

import re
import subprocess
from itertools import permutations

import numpy as np

from harness.scoring.protocol import Protocol
from harness_datasets.turns import Turns
from tests.support import require_program

TEST_PROTOCOLS = [Protocol(collar, overlap) for collar in (0, 0.25) for overlap in (True, False)]
DER_PARTS = ("scored", "miss", "false_alarm", "confusion")
MD_EVAL_TOLERANCE = 0.0051  # md-eval prints seconds with two decimals.
FRAME_SECONDS = 0.01
FRAME_CENTERS = (np.arange(4000) + 0.5) * FRAME_SECONDS


def run_md_eval(reference_path, hypothesis_path, uem_path, protocol):
    """Return md-eval's `DER_PARTS` in seconds by recording id, with the total under "ALL"."""
    command = [require_program("sctk"), "md-eval", "-af", "-c", str(protocol.collar)]
    command += ["-r", reference_path, "-s", hypothesis_path, "-u", uem_path]
    if not protocol.overlap:
        command.append("-1")
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    _, *sections = re.split(r"Speaker Diarization for (?:f=)?(\S+) \*", report)
    labels = ("SCORED SPEAKER", "MISSED SPEAKER", "FALARM SPEAKER", "SPEAKER ERROR")
    return {
        recording_id: [float(re.search(rf"{label} TIME = *([\d.]+)", text)[1]) for label in labels]
        for recording_id, text in zip(sections[::2], sections[1::2], strict=True)
    }


def make_random_turns(rng, label_prefix, *, step=0.1):
    """Generate up to four speakers in 30 s, on a coarse grid so that boundaries often coincide."""
    turns = []
    for speaker in range(rng.integers(1, 5)):
        edges = np.sort(rng.choice(int(30 / step), rng.integers(2, 12), replace=False)) * step
        turns += [
            (edges[i], edges[i + 1], f"{label_prefix}{speaker}")
            for i in range(len(edges) - 1)
            if i == 0 or rng.random() < 0.4
        ]
    return Turns.of(turns[i] for i in rng.permutation(len(turns)))


def make_random_uem(rng):
    """Generate up to three regions, whose edges are off the grid of the turns."""
    edges = np.sort(rng.choice(300, 2 * rng.integers(1, 4), replace=False))
    return (edges * 0.1 + 0.03).reshape(-1, 2)


def make_frame_mask(spans):
    mask = np.zeros(len(FRAME_CENTERS), bool)
    for start, end in spans:
        mask |= (start < FRAME_CENTERS) & (end > FRAME_CENTERS)
    return mask


def compute_activity(turns, uem_mask):
    """Return a 0/1 matrix of shape (n_speakers, n_frames), for the speakers active in the UEM."""
    rows = [
        make_frame_mask(turns.spans[turns.speakers == speaker]) & uem_mask
        for speaker in range(len(turns.labels))
    ]
    return np.array([row for row in rows if row.any()], dtype=int).reshape(-1, len(FRAME_CENTERS))


def find_boundaries(turns):
    """List the turn boundaries that are not strictly inside a turn of the same speaker."""
    boundaries = []
    for start, end, label in turns:
        if end <= start:
            continue
        speaker_spans = [(a, b) for a, b, other_label in turns if other_label == label]
        for time in start, end:
            if not any(a + 1e-9 < time < b - 1e-9 for a, b in speaker_spans):
                boundaries.append(time)
    return boundaries


def sum_under_each_mapping(weights):
    """Return the total of a (n_speakers, n_clusters) matrix under every one-to-one mapping."""
    speaker_count, cluster_count = weights.shape
    totals = []
    for clusters in permutations(range(max(weights.shape))):
        pairs = enumerate(clusters[:speaker_count])
        totals.append(sum(weights[s, c] for s, c in pairs if c < cluster_count))
    return np.array(totals)


def score_by_brute_force(reference, hypothesis, uem, protocol):
    """Compute every part by counting 10 ms frames and trying every mapping.

    The extra key `tied_confusions` lists the confusion under each optimal mapping.
    """
    uem_mask = make_frame_mask(uem) & ~make_frame_mask(reference.excluded)
    reference_activity = compute_activity(reference, uem_mask)
    hypothesis_activity = compute_activity(hypothesis, uem_mask)
    speaker_count, cluster_count = len(reference_activity), len(hypothesis_activity)
    reference_counts = reference_activity.sum(axis=0)
    hypothesis_counts = hypothesis_activity.sum(axis=0)

    collar_mask = make_frame_mask(
        (time - protocol.collar, time + protocol.collar) for time in find_boundaries(reference)
    )
    scored_mask = uem_mask & ~collar_mask & ~make_frame_mask(reference.unscored)
    if not protocol.overlap:
        scored_mask &= reference_counts < 2

    intersection = reference_activity @ hypothesis_activity.T
    scored_intersection = (reference_activity * scored_mask) @ hypothesis_activity.T
    union = reference_activity.sum(axis=1)[:, None] + hypothesis_activity.sum(axis=1) - intersection
    mapped_frames = sum_under_each_mapping(intersection)
    is_optimal = mapped_frames == mapped_frames.max()
    correct_frames = sum_under_each_mapping(scored_intersection)[is_optimal]
    detected_frames = np.minimum(reference_counts, hypothesis_counts) @ scored_mask
    tied_confusions = FRAME_SECONDS * (detected_frames - correct_frames)
    count_difference = reference_counts - hypothesis_counts
    return {
        "scored": FRAME_SECONDS * reference_counts @ scored_mask,
        "miss": FRAME_SECONDS * count_difference.clip(min=0) @ scored_mask,
        "false_alarm": FRAME_SECONDS * (-count_difference).clip(min=0) @ scored_mask,
        "confusion": tied_confusions.min(),
        "tied_confusions": tied_confusions,
        "jaccard_error": speaker_count - sum_under_each_mapping(intersection / union).max(),
        "reference_speakers": speaker_count,
        "hypothesis_speakers": cluster_count,
        "count_error": abs(speaker_count - cluster_count),
        "pure": FRAME_SECONDS * intersection.max(axis=0, initial=0).sum(),
        "hypothesis_time": FRAME_SECONDS * hypothesis_activity.sum(),
        "covered": FRAME_SECONDS * intersection.max(axis=1, initial=0).sum(),
        "reference_time": FRAME_SECONDS * reference_activity.sum(),
        "count": 1,
    }

"""The diagnostic metrics, against pyannote.metrics, scikit-learn and frame-by-frame counts."""

from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.detection import DetectionPrecisionRecallFMeasure
from pyannote.metrics.diarization import DiarizationErrorRate
from pyannote.metrics.segmentation import SegmentationPrecision, SegmentationRecall
from sklearn.metrics import normalized_mutual_info_score

import harness
from harness.scoring.bins import DEFAULT_BINS
from harness.scoring.diagnostic_metrics import ALL_METRICS, ATTRIBUTION_METRICS
from harness.scoring.diagnostics import DiagnosticScorer
from harness.scoring.protocol import PRESETS
from harness.scoring.time_breakdowns import TIME_AXES, BinnedScorer
from harness_datasets.formats import read_turns, read_uem
from harness_datasets.turns import Turns
from tests.harness.scoring.reference_scorers import make_random_turns, make_random_uem

STEP = 0.01
CAUSES = list(ATTRIBUTION_METRICS)


def make_case(seed):
    rng = np.random.default_rng(seed)
    return make_random_turns(rng, "r"), make_random_turns(rng, "h"), make_random_uem(rng)


def read_real_case(directory):
    """Read the first five minutes of the second recording, with its times rounded to frames."""
    uems = read_uem(directory / "all.uem")
    name = sorted(uems)[1]
    annotations = [read_turns(directory / f"{kind}.rttm")[name] for kind in ("ref", "hyp")]
    reference, hypothesis = (
        Turns.of(
            (round(start, 2), round(end, 2), label) for start, end, label in turns if end < 300
        )
        for turns in annotations
    )
    return reference.merge_self_overlaps(), hypothesis.merge_self_overlaps(), np.array([[0, 300.0]])


@pytest.fixture(params=[*range(12), "ami_test_vb", "ami_test_rpn", "voxconverse_dev_perturbed"])
def case(request):
    if isinstance(request.param, int):
        return make_case(request.param)
    return read_real_case(request.getfixturevalue("test_data") / "scoring/real" / request.param)


def score_case(case, **options):
    reference, hypothesis, uem = case
    return harness.score({"a": reference}, {"a": hypothesis}, uem={"a": uem}, **options)


def convert_to_frames(start, end):
    return range(round(start / STEP), round(end / STEP))


def list_frame_sets(turns, frame_count=31_000):
    sets = [frozenset()] * frame_count
    for start, end, label in turns:
        for frame in convert_to_frames(start, end):
            sets[frame] |= {label}
    return sets


def list_uem_frames(uem):
    return [frame for span in uem for frame in convert_to_frames(*span)]


def list_change_frames(turns, uem):
    sets = list_frame_sets(turns)
    frames = [frame for frame in list_uem_frames(uem) if sets[frame]]
    return [b for a, b in pairwise(frames) if sets[a] != sets[b]]


def build_annotation(turns):
    return Annotation.from_records(
        (Segment(start, end), track, label) for track, (start, end, label) in enumerate(turns)
    )


def build_timeline(spans):
    return Timeline([Segment(start, end) for start, end in spans])


@pytest.mark.parametrize("event", ["speech", "overlap"])
def test_detection_matches_pyannote(case, event):
    annotations = list(map(build_annotation, case[:2]))
    if event == "overlap":
        annotations = [annotation.get_overlap().to_annotation() for annotation in annotations]
    metric = DetectionPrecisionRecallFMeasure()
    details = metric.compute_components(*annotations, uem=build_timeline(case[2]))
    values = score_case(case, metric="detection").pooled
    for measure, expected, is_defined in zip(
        ("precision", "recall", "f1"),
        metric.compute_metrics(details),
        (details["retrieved"], details["relevant"], details["retrieved"] + details["relevant"]),
        strict=True,
    ):
        assert values[f"{event}_{measure}"] == (pytest.approx(expected) if is_defined else None)


def test_change_detection_matches_pyannote(case):
    changes = [list_change_frames(turns, case[2]) for turns in case[:2]]
    timelines = [
        build_timeline(zip([-1, *frames], [*frames, 10**6], strict=True)) for frames in changes
    ]
    precision = SegmentationPrecision(tolerance=25)(*timelines) if changes[1] else None
    recall = SegmentationRecall(tolerance=25)(*timelines) if changes[0] else None
    values = score_case(case, metric="detection").pooled
    assert [values["change_precision"], values["change_recall"]] == pytest.approx(
        [precision, recall]
    )
    if precision and recall:
        assert values["change_f1"] == pytest.approx(2 / (1 / precision + 1 / recall))


def compute_clustering_metrics(cases):
    """Compute B-cubed F1 and NMI from frames. As in dscore, recordings share no class."""
    labels = [[], []]
    for index, (*annotations, uem) in enumerate(cases):
        for frame_labels, turns in zip(labels, annotations, strict=True):
            sets = list_frame_sets(turns)
            frame_labels += [f"{index}{sorted(sets[frame])}" for frame in list_uem_frames(uem)]
    pairs = list(zip(*labels, strict=True))
    pair_counts, (row_counts, column_counts) = Counter(pairs), map(Counter, labels)
    precision = np.mean([pair_counts[pair] / column_counts[pair[1]] for pair in pairs])
    recall = np.mean([pair_counts[pair] / row_counts[pair[0]] for pair in pairs])
    nmi = normalized_mutual_info_score(*labels, average_method="geometric")
    return {"bcubed_f1": 2 / (1 / precision + 1 / recall), "nmi": nmi}


def test_clustering_metrics_match_frames(case):
    values = score_case(case, metric="bcubed_f1,nmi").pooled
    for name, expected in compute_clustering_metrics([case]).items():
        assert values[name] == pytest.approx(expected, abs=1e-9)


def test_pooled_clustering_metrics_use_one_contingency_table():
    cases = list(map(make_case, range(3)))
    reference, hypothesis, uem = (
        dict(zip("abc", items, strict=True)) for items in zip(*cases, strict=True)
    )
    values = harness.score(reference, hypothesis, uem=uem, metric="clustering").pooled
    for name, expected in compute_clustering_metrics(cases).items():
        assert values[name] == pytest.approx(expected)


def iter_frame_errors(case):
    """Yield each frame of the UEM with its speakers, wrong speakers and wrong clusters."""
    mapping = score_case(case, mapping=True).mappings["a"]
    reference, hypothesis = map(list_frame_sets, case[:2])
    for frame in list_uem_frames(case[2]):
        speakers, clusters = reference[frame], hypothesis[frame]
        wrong_speakers = speakers - {mapping.get(cluster) for cluster in clusters}
        wrong_clusters = {cluster for cluster in clusters if mapping.get(cluster) not in speakers}
        yield frame, speakers, wrong_speakers, wrong_clusters


def test_attribution_matches_frames(case):
    mapping = score_case(case, mapping=True).mappings["a"]
    reference, hypothesis = map(list_frame_sets, case[:2])
    shared = Counter(
        (speaker, cluster)
        for frame in list_uem_frames(case[2])
        for speaker in reference[frame]
        for cluster in hypothesis[frame]
    )

    def classify_confusion(frame, speaker, cluster):
        for side, label, cause in (0, speaker, CAUSES[3]), (1, cluster, CAUSES[4]):
            if shared[speaker, cluster] == max(
                n for key, n in shared.items() if key[side] == label
            ):
                return cause
        nearby = frozenset().union(*reference[max(frame - 50, 0) : frame + 51])
        return CAUSES[5] if mapping.get(cluster) in nearby else CAUSES[6]

    counts = Counter()
    for frame, speakers, wrong_speakers, wrong_clusters in iter_frame_errors(case):
        is_undetected = bool(speakers) and not hypothesis[frame]
        surplus = len(wrong_clusters) - len(wrong_speakers)
        counts[CAUSES[0]] += is_undetected
        counts[CAUSES[1]] += max(-surplus, 0) - is_undetected
        counts[CAUSES[2]] += max(surplus, 0)
        for speaker in wrong_speakers:
            for cluster in wrong_clusters:
                weight = 1 / max(len(wrong_speakers), len(wrong_clusters))
                counts[classify_confusion(frame, speaker, cluster)] += weight
    parts = score_case(case, metric="attribution").parts["a"]
    for cause in CAUSES:
        assert ALL_METRICS[cause].sum_numerator(parts) == pytest.approx(STEP * counts[cause]), cause


@pytest.mark.parametrize("protocol", PRESETS)
def test_causes_sum_to_der(case, protocol):
    parts = score_case(case, metric="attribution", protocol=protocol).parts["a"]
    seconds = sum(ALL_METRICS[cause].sum_numerator(parts) for cause in CAUSES)
    assert seconds == pytest.approx(ALL_METRICS["der"].sum_numerator(parts))


@pytest.mark.parametrize(
    ("turns", "cause"),
    [
        ([(0, 20, "x"), (20, 30, "z")], "merged_speaker_rate"),
        ([(0, 7, "x"), (7, 10, "w"), (10, 20, "y"), (20, 30, "z")], "split_speaker_rate"),
        ([(0, 10.4, "x"), (10.4, 20, "y"), (20, 30, "z")], "boundary_error_rate"),
        ([(0, 2, "z"), (2, 10, "x"), (10, 20, "y"), (20, 30, "z")], "other_confusion_rate"),
        ([], "missed_speech_rate"),
    ],
)
def test_each_cause_has_its_typical_error(turns, cause):
    reference = Turns.of([(0, 10, "a"), (10, 20, "b"), (20, 30, "c")])
    values = score_case((reference, Turns.of(turns), [(0, 30)]), metric="attribution").pooled
    assert values[cause] == pytest.approx(values["der"])
    assert values["der"] > 0


def sum_row_errors(scores, axis):
    return {
        row["labels"][axis]: (row["scored"], row["miss"] + row["confusion"], row["false_alarm"])
        for row in scores.rows
    }


def assert_bins_match(actual, frame_counts):
    assert actual.keys() == {label for label, counts in frame_counts.items() if counts.any()}
    for label, seconds in actual.items():
        assert seconds == pytest.approx(STEP * frame_counts[label], abs=1e-5)


def test_turn_length_matches_frames(case):
    labels = {
        (frame, speaker): "3+" if round(end - start, 6) >= 3 else "<3"
        for start, end, speaker in case[0]
        for frame in convert_to_frames(start, end)
    }
    counts = {"<3": np.zeros(3), "3+": np.zeros(3)}
    for frame, speakers, wrong_speakers, wrong_clusters in iter_frame_errors(case):
        surplus = max(len(wrong_clusters) - len(wrong_speakers), 0)
        for speaker in speakers:
            counts[labels[frame, speaker]] += 1, speaker in wrong_speakers, surplus / len(speakers)
    scores = score_case(case, rows="turn_length", bins="turn_length=3")
    assert_bins_match(sum_row_errors(scores, "turn_length"), counts)


def test_change_distance_matches_frames(case):
    changes = np.array(list_change_frames(case[0], case[2]))
    counts = {"<0.25": np.zeros(3), "0.25–1": np.zeros(3), "1+": np.zeros(3)}
    for frame, speakers, wrong_speakers, wrong_clusters in iter_frame_errors(case):
        distance = np.abs(frame + 0.5 - changes).min(initial=np.inf)
        label = "<0.25" if distance < 25 else "0.25–1" if distance < 100 else "1+"
        surplus = max(len(wrong_clusters) - len(wrong_speakers), 0)
        counts[label] += len(speakers), len(wrong_speakers), surplus
    scores = score_case(case, rows="change_distance", bins={"change_distance": [0.25, 1]})
    assert_bins_match(sum_row_errors(scores, "change_distance"), counts)


def test_overlap_only_matches_frames(case):
    counts = np.zeros(2)
    for _, speakers, wrong_speakers, wrong_clusters in iter_frame_errors(case):
        if len(speakers) > 1:
            counts += len(speakers), max(len(wrong_speakers), len(wrong_clusters))
    parts = score_case(case, protocol="overlap-only").parts["a"]
    seconds = parts["scored"], ALL_METRICS["der"].sum_numerator(parts)
    assert seconds == pytest.approx(STEP * counts)


def test_overlap_only_with_pyannote_scores_the_overlap(case):
    reference, hypothesis = map(build_annotation, case[:2])
    uem = reference.get_overlap().crop(build_timeline(case[2]))
    expected = DiarizationErrorRate().compute_components(reference, hypothesis, uem=uem)
    parts = score_case(case, protocol="overlap-only", scorer="pyannote").parts["a"]
    assert parts["confusion"] == pytest.approx(expected["confusion"])
    assert parts["scored"] == pytest.approx(
        score_case(case, protocol="overlap-only").pooled["scored"], abs=1e-5
    )


@pytest.mark.parametrize("rows", ["turn_length", "change_distance", "overlap_ratio"])
def test_empty_annotations_have_no_rates(rows):
    empty = Turns.of(), Turns.of(), np.empty((0, 2))
    values = score_case(empty, metric="attribution,detection,clustering").pooled
    assert {values[name] for name in ("nmi", "bcubed_f1", "change_f1", *CAUSES)} == {None}
    assert all(row["der"] is None for row in score_case(empty, rows=rows).rows)


@pytest.mark.parametrize("axis", [None, *TIME_AXES])
def test_compiled_kernels_match_numpy(axis):
    def compute_parts(reference, hypothesis, uem, compiled):
        arguments = reference, uem, PRESETS["fair"]
        if axis is None:
            return DiagnosticScorer(*arguments, compiled=compiled).score(hypothesis)
        scorer = BinnedScorer(*arguments, axis, DEFAULT_BINS[axis], compiled=compiled)
        return scorer.score(hypothesis)

    cases = list(map(make_case, range(20)))
    cases += product(*zip(cases[0], (Turns.of(), Turns.of(), np.empty((0, 2))), strict=True))
    for case in cases:
        assert compute_parts(*case, True) == pytest.approx(compute_parts(*case, False), rel=1e-12)


def test_turn_length_includes_self_overlaps_outside_the_uem():
    reference = Turns.of([(0, 4, "a"), (3, 7, "a"), (6, 10.5, "a")])
    scores = score_case((reference, reference, [(0, 1)]), rows="turn_length")
    assert [row["labels"]["turn_length"] for row in scores.rows] == ["10+"]


def test_score_pools_by_metadata_and_speaker_count(tmp_path):
    two_speakers = Turns.of([(0, 6, "x"), (6, 10, "y")])
    one_speaker = Turns.of([(0, 10, "x")])
    (tmp_path / "metadata.csv").write_text("Recording;SNR\na;25\nb;5\n")
    scores = harness.score(
        {"a": two_speakers, "b": two_speakers, "c": one_speaker},
        {"a": two_speakers, "b": one_speaker, "c": one_speaker},
        metric="der,speaker_count_accuracy",
        rows="snr,speakers_present",
        bins="snr=0:20:10",
        metadata=tmp_path / "metadata.csv",
    )
    assert [(*row["labels"].values(), row["der"]) for row in scores.rows] == [
        ("0–10", "2", 0.4),
        ("20+", "2", 0.0),
        ("(none)", "1", 0.0),
    ]
    assert scores.pooled["speaker_count_accuracy"] == pytest.approx(2 / 3)
    assert "Speaker-count accuracy %" in scores.render()


def test_score_matches_metadata_ids_as_a_corpus_does(tmp_path):
    turns = dict.fromkeys(["EN2002a", "IS1009a"], Turns.of([(0, 10, "x")]))
    (tmp_path / "metadata.csv").write_text("recording,site\nen2002a,E\naudio/IS1009a.wav,I\n")
    scores = harness.score(turns, turns, rows="site", metadata=tmp_path / "metadata.csv")
    assert [row["labels"]["site"] for row in scores.rows] == ["E", "I"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": "turn_length", "metric": "jer"}, "cannot be divided by turn_length"),
        ({"rows": "turn_length,change_distance"}, "cannot be combined"),
        ({"rows": "turn_length", "bins": "turn_length=2,1"}, "increasing"),
        ({"rows": "turn_length", "bins": "turn_length"}, "AXIS=EDGES"),
        ({"bins": "turn_length=1"}, "add it to rows"),
        ({"rows": "domain"}, "domain"),
        ({"metric": "nmii"}, "nmi"),
    ],
)
def test_score_rejects_invalid_breakdowns(options, message):
    with pytest.raises(harness.HarnessError, match=message):
        score_case(make_case(0), **options)

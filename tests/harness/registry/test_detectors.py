"""Users' speech detectors, `Method` objects, and results in pyannote's types."""

from pathlib import Path

import numpy as np
import pytest
from pyannote.core import Annotation, Segment, Timeline

import harness
from harness.experiment.tasks.detection import UserDetector, detect_speech
from harness.scoring.protocol import Protocol
from harness.store.schema import DONE, FAILED
from harness_datasets.spans import as_spans
from harness_engines.method import Method, NoParameters
from harness_engines.single_speaker import SINGLE_SPEAKER
from harness_engines.source import Waveform
from harness_engines.speech import Detector, Speech
from tests.support import run_cli

MODULE = """
from dataclasses import dataclass
from pathlib import Path

@dataclass
class Parameters:
    onset: float = 0.0

def detect(excerpt, parameters: Parameters):
    return [(parameters.onset, float(Path("model" + str("")).read_text()))]

def fail(excerpt): raise RuntimeError("no model")
"""
PROGRAM = 'import sys\nopen(sys.argv[1], "w").write("SPEAKER x 1 1 2 <NA> <NA> a <NA> <NA>")'
GRID = """
durations = "full"
method = "single-speaker"
[detectors.mine]
method = "vad:detect"
parameters.onset = [1, 2]
[detectors.program]
command = ["{python}", "program.py", "{rttm}"]
"""


def make_annotation(excerpt, parameters=None):
    annotation = Annotation()
    annotation[Segment(1, 4)] = "a"
    annotation[Segment(3, 6)] = "b"
    return annotation


def annotate_excerpt(excerpt):
    return make_annotation(excerpt)


ANNOTATING_METHOD = Method("", NoParameters, make_annotation)


def get_speech_seconds(results):
    return dict(zip(results["sad"].values, results["speech"].values[0].round(3), strict=True))


@pytest.mark.parametrize(
    ("detector", "expected_spans", "expected_overlap"),
    [
        (lambda excerpt: [(3, 6), (1, 4)], [[11, 15]], []),
        (lambda excerpt: np.array([[1.0, 2.0]]), [[11, 12]], []),
        (lambda excerpt: (span for span in excerpt.speech), [[10, 15], [17, 20]], []),
        (lambda excerpt: [], [], []),
        (lambda excerpt: Timeline([Segment(1, 2)]), [[11, 12]], []),
        (annotate_excerpt, [[11, 15]], [[13, 14]]),
        (lambda excerpt: Speech(as_spans([1, 4]), as_spans([2, 3])), [[11, 14]], [[12, 13]]),
        (Detector(lambda source, regions: Speech(regions[:1]), lambda: "1"), [[10, 15]], []),
    ],
)
def test_detector_output_is_shifted_merged_and_clipped(detector, expected_spans, expected_overlap):
    (system,) = harness.make_grid(method="single-speaker", sad=detector).detectors.values()
    user_detector = UserDetector.from_system(system, system.create_tracking())
    source = Waveform(np.zeros(1, np.float32))
    speech = detect_speech(user_detector, source, as_spans([[10, 15], [17, 20]]))
    assert (speech.spans.tolist(), speech.overlap.tolist()) == (expected_spans, expected_overlap)


def test_detectors_are_swept_and_tracked(clips, project, capsys):
    project.write("vad.py", MODULE)
    project.write("program.py", PROGRAM)
    project.write("model", 10)
    options = {"config": project.write("grid.toml", GRID), "out": "run", "workers": 1}
    expected = {"mine onset=1": 9, "mine onset=2": 8, "program": 2}
    first_results = harness.sweep(clips, **options)
    assert get_speech_seconds(first_results) == expected

    project.write("model", 20)
    results = harness.sweep(clips, **options)
    assert get_speech_seconds(results) == {"mine onset=1": 19, "mine onset=2": 18, "program": 2}
    assert (results["status"] == DONE).all()
    messages = capsys.readouterr().err
    assert "Reusing 2 of 6 results." in messages
    assert "for the detector mine onset=1, model changed." in messages

    fresh_keys = harness.sweep(clips, **options | {"out": "fresh"})["method_inputs"].values
    assert (fresh_keys == results["method_inputs"].values).all()
    assert (fresh_keys == first_results["method_inputs"].values).tolist() == [False, False, True]

    project.write("model", 10)
    grid = harness.make_grid(clips, config=options["config"])
    assert harness.Sweep(grid, "run").dry_run().tasks == 0


def test_results_of_earlier_detector_version_stay_readable(clips, project):
    def list_methods():
        return {row.method: (row.done, row.pending) for row in harness.status("run").progress}

    def get_miss_rate(method):
        protocol = Protocol(0.1, True)  # not stored, so the hypotheses are rescored
        table = harness.table("run", where=f"method={method}", protocol=protocol)
        (record,) = table.records()
        return record["miss_rate"]

    project.write("vad.py", MODULE)
    project.write("model", 10)
    options = {"durations": "full", "sad": "vad:detect", "out": "run", "workers": 1}
    methods = {"swept": SINGLE_SPEAKER, "unswept": SINGLE_SPEAKER}
    harness.sweep(clips, method=methods, **options)
    first_miss_rate = get_miss_rate("swept")

    project.write("model", 20)
    harness.sweep(clips, method={"swept": SINGLE_SPEAKER}, **options)
    assert list_methods() == dict.fromkeys(["swept", "swept@1", "unswept@1"], (2, 0))
    assert get_miss_rate("swept") < first_miss_rate == get_miss_rate("swept@1")
    assert get_speech_seconds(harness.open_results("run")) == {"vad:detect": 20, "vad:detect@1": 10}
    for provenance in harness.status("run", method="swept").provenance:
        (code,) = provenance.detectors.values()
        assert (code.target, code.directory) == ("vad:detect", str(Path.cwd()))

    harness.sweep(clips, method={"unswept": SINGLE_SPEAKER}, **options | {"sad": "reference"})
    assert "appear if selected: unswept@1." in str(harness.table("run"))

    harness.remove_method("run", "unswept@1")
    assert list_methods().keys() == {"swept", "swept@1", "unswept"}
    harness.remove_method("run", "unswept")
    harness.rename_method("run", "swept", "renamed")
    assert list_methods() == dict.fromkeys(["renamed", "renamed@1"], (2, 0))
    project.write("model", 10)
    grid = harness.make_grid(
        clips, method={"renamed": SINGLE_SPEAKER}, durations="full", sad="vad:detect"
    )
    assert harness.Sweep(grid, "run").dry_run().tasks == 0


def test_detector_failure_fails_only_its_results(clips, project):
    project.write("vad.py", MODULE)
    options = {"durations": "full", "method": "single-speaker", "out": "run", "workers": 1}
    results = harness.sweep(clips, sad="vad:fail,reference", **options)
    assert results["status"].values.tolist() == [[FAILED, DONE]] * 2
    assert "RuntimeError: no model" in harness.Run("run").failures()[0].message


def test_diarize_accepts_a_detector(clips, project):
    project.write("vad.py", MODULE)
    project.write("model", 10)
    arguments = ["--method", "single-speaker", "--sad", "vad:detect"]
    assert run_cli("diarize", clips / "a.wav", *arguments).stdout.split()[3:5] == [
        "0.000",
        "10.000",
    ]


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ('method = "aspg"', "built-in method, not a speech detector"),
        ('name = "builtin"\nmethod = "vad:detect"', "built-in speech source is named 'builtin'"),
        ('method = "vad:detect"\nparameters.onset = "soon"', "onset must be a number"),
        ('method = "vad:detect"\nparameters.onset = [1, "soon"]', "onset must be a number"),
    ],
)
def test_invalid_detector_is_rejected(project, definition, cause):
    project.write("vad.py", MODULE)
    with pytest.raises(harness.HarnessError, match=cause):
        harness.make_grid(sad=project.write("mine.toml", definition))


def test_sweep_accepts_method_objects_and_annotations(clips, tmp_path):
    methods = [ANNOTATING_METHOD, annotate_excerpt, SINGLE_SPEAKER]
    results = harness.sweep(clips, durations="full", method=methods, out=tmp_path, workers=1)
    expected_names = ["ANNOTATING_METHOD", "annotate_excerpt", "single-speaker"]
    assert results["method"].values.tolist() == expected_names
    for config in (0, 1):
        assert harness.Run(tmp_path).hypothesis(0, config).spans.tolist() == [[1, 4], [3, 6]]


def test_dictionary_names_methods():
    def make_method(seconds):
        return lambda excerpt: [(0, seconds, "a")]

    short, long = harness.make_grid(
        method={"short": make_method(1), "long": make_method(4)}
    ).systems
    assert (short.name, long.name) == ("short", "long")
    assert short.version != long.version

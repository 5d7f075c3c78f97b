"""The Python interface as a notebook uses it, and tables for papers."""

import subprocess

import matplotlib.pyplot as plt
import numpy as np
import pytest
import soundfile
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from typer.testing import CliRunner

import harness
from harness.analysis import plots
from harness.cli import build_app
from harness.common.errors import HarnessError
from harness_datasets.formats import format_rttm, format_uem, read_turns
from harness_datasets.turns import Turns
from tests.support import require_program

REFERENCES = {
    "call1": Turns.of([(0, 5, "x"), (5, 10, "y")]),
    "call2": Turns.of([(0, 5, "x"), (5, 10, "y")]),
    "talk": Turns.of([(0, 4, "x"), (4, 7, "y"), (7, 10, "z")]),
}
HYPOTHESES = {
    "two": Turns.of([(0, 6, "a"), (6, 10, "b")]),  # DER: 10 % on the calls, 30 % on the talk
    "<i>three": Turns.of([(0, 4, "a"), (4, 7, "b"), (7, 10, "c")]),  # 30 % and 0 %
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("notebook")
    reference = directory / "corpus.rttm"
    reference.write_text(format_rttm(REFERENCES))
    for name, turns in HYPOTHESES.items():
        annotations = {recording: turns.to_annotation() for recording in REFERENCES}
        harness.import_system(directory / "run", annotations, name=name, reference=reference)
    return directory / "run"


@pytest.mark.parametrize("command", ["table", "compare"])
def test_keywords_match_command_options(run, command):
    options = {"method": "two", "dataset": "corpus", "durations": "full", "collar": 0.5}
    options |= {"baseline": "<i>three"} if command == "compare" else {}
    flags = [f"--{name}={value}" for name, value in options.items()]
    result = CliRunner().invoke(build_app(), [command, str(run), *flags, "--score-overlap"])
    rendered = getattr(harness, command)(run, skip_overlap=False, **options).render()
    assert result.stdout == f"{rendered}\n"
    assert "collar 0.5 s, overlap scored" in rendered


def test_results_convert_to_html_and_pandas(run):
    table = harness.table(run, protocol="full")
    assert table.to_pandas().set_index("method")["der"]["two"] == pytest.approx(0.5 / 3)
    assert "<b>16.67" in table._repr_html_()
    for result in (table, harness.compare(run)):
        assert "&lt;i&gt;three" in result._repr_html_()
        assert "<i>" not in result._repr_html_()


def test_status_and_run_display_as_readable_text(run):
    assert (
        repr(harness.status(run)) + "\n"
        == CliRunner().invoke(build_app(), ["status", str(run)]).stdout
    )
    assert repr(harness.Run(run)) == f"Run('{run}')"


def test_pyplot_displays_a_plot_but_not_the_figures_of_a_report(run):
    plt.close("all")
    assert harness.report(run, worst=0).figures
    assert not plt.get_fignums()
    assert plots.ranking(run).figure is plt.gcf()
    plt.close("all")


def test_recording_frame_has_rates_and_patterns_select_rows(run):
    frame = harness.tabulate_recordings(run, protocol="full", metric="attribution")
    rates = frame.set_index(["method", "recording"])
    assert rates["der"]["two"].to_dict() == pytest.approx({"call1": 0.1, "call2": 0.1, "talk": 0.3})
    assert rates["split_speaker_rate"]["<i>three", "call1"] > 0
    assert set(harness.tabulate_recordings(run, where="recording!=call*")["recording"]) == {"talk"}


def test_selection_applies_or_raises(run):
    selection = harness.load_selection(run, method="two", recording="call?", protocol="full")
    assert selection["status"].shape == (2, 1)
    assert harness.table(selection).records()[0]["der"] == pytest.approx(0.1)
    for criteria in ({"method": "tow"}, {"methods": "two"}, {"recording": "x*"}):
        with pytest.raises(HarnessError, match="unknown"):
            harness.load_selection(run, **criteria)


def test_run_reads_turns_by_name(run):
    snapshot = harness.Run(run)
    assert list(snapshot.hypothesis("talk", "two")) == list(HYPOTHESES["two"])
    assert list(snapshot.reference("talk")) == list(REFERENCES["talk"])
    with pytest.raises(HarnessError, match="did you mean 'two'"):
        snapshot.hypothesis("talk", "tw")


def test_pyannote_objects_score_as_in_pyannote():
    reference, hypothesis = REFERENCES["talk"].to_annotation("talk"), Annotation()
    hypothesis[Segment(1, 6), "a"] = 0
    hypothesis[Segment(1, 6), "b"] = 1
    uem = Timeline([Segment(0, 3), Segment(5, 9)])
    scores = harness.score(reference, hypothesis, uem=uem)
    expected = DiarizationErrorRate()(reference, hypothesis, uem=uem)
    assert scores.to_pandas()["der"].tolist() == pytest.approx([expected, expected])
    assert len(Turns.of(hypothesis).to_annotation().labels()) == 2
    assert format_rttm({"talk": reference}) == format_rttm({"talk": REFERENCES["talk"]})
    assert len(format_uem({"talk": uem}).splitlines()) == 2


def test_export_selects_recordings(run, tmp_path):
    arguments = ["export", str(run), "--method", "two", "--recording", "call*", "--out", tmp_path]
    assert CliRunner().invoke(build_app(), list(map(str, arguments))).exit_code == 0
    assert list(read_turns(tmp_path / "hyp.rttm")) == ["call1", "call2"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("table {run} --method t", "two"),
        ("inspect {run} --method x,t", "x,two"),
        ("sweep --method gmm-b", "gmm-bic"),
    ],
)
def test_shell_completes_method_names(run, words, expected):
    line = f"harness {words.format(run=run)}"
    environment = {
        "_HARNESS_COMPLETE": "complete_bash",
        "COMP_WORDS": line,
        "COMP_CWORD": str(line.count(" ")),
    }
    result = CliRunner().invoke(build_app(), env=environment, prog_name="harness")
    assert expected in result.stdout.split()


def test_latex_table_is_ready_for_a_paper(run, tmp_path):
    names = {"two": "Two & Co.", "corpus": "Calls"}
    options = {"rows": "method", "columns": "speakers_present", "display_name": names}
    latex = harness.table(run, protocol="full", intervals=False, **options).render("latex")
    lines = [" ".join(line.split()) for line in latex.splitlines()]
    assert r"& \multicolumn{2}{c}{Reference speakers} \\ \cline{2-3}" in lines
    assert r"Method & 2 & 3 \\" in lines
    assert r"Two \& Co. & \textbf{10.00} & 30.00 \\" in lines
    assert r"\textless{}i\textgreater{}three & 30.00 & \textbf{0.00} \\" in lines
    assert "on Calls" in latex

    wide_table = harness.table(
        run, metric="attribution", rows="speakers_present", columns="method,metric"
    )
    assert "--intervals" in wide_table.render()
    assert "intervals" not in wide_table.render("latex")
    body = latex + wide_table.render("latex") + harness.compare(run).render("latex")
    assert "Pool corpora" not in body
    document = rf"\documentclass{{article}}\begin{{document}}{body}\end{{document}}"
    (tmp_path / "paper.tex").write_text(document)
    command = [require_program("pdflatex"), "-interaction=nonstopmode", "paper.tex"]
    subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)


def test_unknown_display_name_is_rejected(run):
    with pytest.raises(HarnessError, match="unknown label 'tow'"):
        harness.table(run, display_name={"tow": "Two"}).render()


def test_diarize_accepts_timeline_as_speech(tmp_path):
    path = tmp_path / "clip.wav"
    soundfile.write(path, np.random.default_rng(0).normal(0, 0.1, 48000), 16000)
    speech = {"clip": Timeline([Segment(1, 2)])}
    turns = harness.diarize(path, method="single-speaker", speech=speech, workers=1)["clip"]
    assert turns.spans.tolist() == [[1, 2]]
    with pytest.raises(HarnessError, match="no regions for the recording 'clip'"):
        harness.diarize(path, method="single-speaker", speech={})

"""The `harness score` command and the `harness.score` function."""

import csv
import doctest
import json
import subprocess
import sys

import pytest

from harness.common.errors import HarnessError, HarnessWarning
from harness.scoring import score_files
from harness.scoring.score_files import score
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.harness.scoring.reference_scorers import DER_PARTS
from tests.support import run_cli, run_cli_expecting_error

REFERENCE = {
    "talk": Turns.of([(0, 6, "ann"), (4, 12, "bob")]),
    "chat": Turns.of([(1, 3, "cy")]),
}
HYPOTHESIS = {
    "talk": Turns.of([(0, 8, "x"), (8, 13, "y")]),
    "chat": Turns.of([(1, 3, "x")]),
}


@pytest.fixture
def input_arguments(tmp_path):
    """The --ref and --hyp arguments: one reference file, and a directory of hypothesis files."""
    (tmp_path / "hyp").mkdir()
    (tmp_path / "ref.rttm").write_text(format_rttm(REFERENCE))
    for name, turns in HYPOTHESIS.items():
        (tmp_path / "hyp" / f"{name}.rttm").write_text(format_rttm({name: turns}))
    return "--ref", tmp_path / "ref.rttm", "--hyp", tmp_path / "hyp"


@pytest.mark.parametrize(
    ("options", "expected_protocol", "expected_seconds"),
    [
        ("", "full", [16, 2, 1, 2]),
        ("--collar 0", "full", [16, 2, 1, 2]),
        ("--collar 0.25", "fair", [13.5, 1.5, 0.75, 1.75]),
        ("--skip-overlap", "collar0-no-overlap", [12, 0, 1, 2]),
        ("--collar 0.25 --skip-overlap", "forgiving", [10.5, 0, 0.75, 1.75]),
        ("--protocol forgiving", "forgiving", [10.5, 0, 0.75, 1.75]),
        ("--recording t*", "full", [14, 2, 1, 2]),
        ("--collar 0.25 --scorer pyannote", "fair-pyannote", [13.5, 1.5, 0.75, 1.75]),
    ],
)
def test_options_select_protocol_and_recordings(
    input_arguments, options, expected_protocol, expected_seconds
):
    process = run_cli("score", *input_arguments, *options.split(), "--format", "json")
    result = json.loads(process.stdout)
    assert (result["protocol"]["name"], process.stderr) == (expected_protocol, "")
    assert [result[part] for part in DER_PARTS] == expected_seconds
    assert result["der"] == pytest.approx(sum(expected_seconds[1:]) / expected_seconds[0])


def test_text_output_includes_protocol_and_mapping(input_arguments):
    stdout = run_cli("score", *input_arguments, "--mapping").stdout
    lines = [" ".join(line.split()) for line in stdout.splitlines()]
    assert lines[0] == "Protocol: full (no collar, overlap scored)"
    assert "all (pooled) 16.00 12.50 6.25 12.50 31.25 26.85 80.00 75.00 0.00" in lines
    assert lines[-3:] == ["chat x cy", "talk x ann", "talk y bob"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--collar -1", "collar must be 0 or more"),
        ("--protocol fare", "did you mean 'fair'"),
        ("--format xml", "unknown format"),
        ("--uem nowhere.uem", "nowhere.uem does not exist"),
    ],
)
def test_invalid_option_prints_one_line_error(input_arguments, options, message):
    (line,) = run_cli_expecting_error("score", *input_arguments, *options.split()).splitlines()
    assert message in line


def test_score_imports_no_heavy_library(input_arguments):
    code = "import sys, harness; harness.score(*sys.argv[1:]).render(); print(*sys.modules)"
    paths = input_arguments[1::2]
    module_names = subprocess.check_output([sys.executable, "-c", code, *paths], text=True).split()
    assert not {"numba", "scipy", "pandas", "xarray", "pyannote"} & set(module_names)


def test_missing_recording_counts_as_missed_unless_subset_excludes_it():
    partial_hypothesis = {"chat": HYPOTHESIS["chat"]}
    with pytest.warns(HarnessWarning, match="missing from the hypothesis.*'talk'"):
        scores = score(REFERENCE, partial_hypothesis)
    talk = scores.files["talk"]
    assert (talk["der"], talk["jer"], talk["purity"], talk["coverage"]) == (1, 1, None, None)
    assert scores.pooled["coverage"] == 2 / 16
    assert score(REFERENCE, partial_hypothesis, subset="hyp").pooled["der"] == 0


def test_uem_must_cover_every_selected_recording():
    uem = {"chat": [(0, 2)], "other": [(0, 5)]}
    with pytest.raises(HarnessError, match="no region for recording 'talk'"):
        score(REFERENCE, HYPOTHESIS, uem=uem)
    for selection in ({"subset": "uem"}, {"recordings": "chat"}):
        scores = score(REFERENCE, HYPOTHESIS, uem=uem, **selection)
        assert (list(scores.files), scores.pooled["scored"]) == (["chat"], 1)


def test_recording_without_reference_is_scored_only_if_in_uem():
    hypothesis = {**HYPOTHESIS, "silent": Turns.of([(0, 5, "x")])}
    with pytest.warns(HarnessWarning, match="not scored: 'silent'"):
        assert score(REFERENCE, hypothesis).pooled["false_alarm"] == 1
    with pytest.warns(HarnessWarning, match="scored as false alarm: 'silent'"):
        scores = score(REFERENCE, hypothesis, uem=dict.fromkeys(hypothesis, ((0, 20),)))
    assert (scores.pooled["false_alarm"], scores.files["silent"]["der"]) == (6, None)


@pytest.mark.parametrize("names", [["one", "two"], ["Talk", "chat"], ["audio/talk.WAV", "chat"]])
def test_mismatched_recording_ids_are_rejected(names):
    with pytest.raises(HarnessError, match=f"hypothesis id '{names[0]}' do not match"):
        score(REFERENCE, dict(zip(names, HYPOTHESIS.values(), strict=True)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recordings": "tlak"}, "no recording matches 'tlak'"),
        ({"subset": "uem"}, "needs a UEM"),
        ({"subset": "ref"}, "unknown subset"),
        ({"subset": "uem", "uem": {"else": [(0, 1)]}}, "leaves nothing"),
        ({"uem": []}, "uem is an empty list"),
    ],
)
def test_invalid_or_empty_selection_is_rejected(options, message):
    with pytest.raises(HarnessError, match=message):
        score(REFERENCE, HYPOTHESIS, **options)


@pytest.mark.parametrize("recording_id", ["a", "a.sph"])
def test_uem_id_may_have_sph_suffix(tmp_path, recording_id):
    (tmp_path / "all.uem").write_text("a.sph 1 0 2\n")
    turns = {recording_id: REFERENCE["talk"]}
    assert score(turns, turns, uem=tmp_path).pooled["scored"] == 2


def test_empty_input_has_null_rates():
    result = json.loads(score({}, {}).render("json"))
    assert (result["scored"], result["der"], result["jer"], result["files"]) == (0, None, None, {})


def test_ids_and_labels_are_escaped_for_each_format():
    turns = {"=1+1": Turns.of([(0, 1, "a_b%")])}
    scores = score(turns, turns, mapping=True)
    row, _ = csv.DictReader(scores.render("csv").splitlines())
    assert (row["recording"], row["protocol"]) == ("'=1+1", "full")
    assert r"a\_b\%" in scores.render("latex")
    assert json.loads(scores.render("json"))["files"]["=1+1"]["mapping"] == {"a_b%": "a_b%"}


def test_docstring_example():
    assert doctest.testmod(score_files) == (0, 2)

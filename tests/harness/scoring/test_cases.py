"""Edge cases and full corpora with known scores. The data is not shipped with the project."""

import json

import pytest

from harness.common.errors import HarnessError
from harness.scoring.protocol import PROTOCOLS
from harness.scoring.score_files import score
from harness_datasets.errors import DatasetError
from harness_datasets.formats import format_rttm, read_turns
from harness_datasets.turns import Turns
from tests.harness.scoring.reference_scorers import DER_PARTS, MD_EVAL_TOLERANCE, run_md_eval

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def score_case(directory, collar=0, skip_overlap=False):
    uem_path = directory / "all.uem"
    return score(
        directory / "ref.rttm",
        directory / "hyp.rttm",
        uem=uem_path if uem_path.exists() else None,
        collar=collar,
        skip_overlap=skip_overlap,
    )


def assert_case_matches_expected(directory):
    expected = json.loads((directory / "expected.json").read_text())
    if "error" in expected:
        with pytest.raises((HarnessError, DatasetError)) as exception_info:
            score_case(directory)
        assert expected["error"] in str(exception_info.value)
        return
    for setting in expected["settings"]:
        scores = score_case(directory, setting["collar"], setting["skip_overlap"])
        for name in (*DER_PARTS, "der"):
            assert scores.pooled[name] == pytest.approx(setting[name], abs=2e-6), (directory, name)
        if "jer" in expected:
            assert scores.pooled["jer"] == pytest.approx(expected["jer"], abs=1e-4), directory
        files = scores.files
        for recording_id, expected_seconds in setting.get("per_file", {}).items():
            actual_seconds = [files[recording_id][name] for name in DER_PARTS]
            assert actual_seconds == pytest.approx(expected_seconds, abs=2e-6)


def shift_turns(turns, offset_seconds):
    return Turns(turns.spans + offset_seconds, turns.speakers, turns.labels)


@pytest.mark.parametrize(("suite", "case_count"), [("cases", 39), ("real", 3)])
def test_scores_match_expected_values(test_data, suite, case_count):
    directories = sorted((test_data / "scoring" / suite).iterdir())
    assert len(directories) == case_count
    for directory in directories:
        assert_case_matches_expected(directory)


@pytest.mark.filterwarnings("ignore")
def test_repere_reference_matches_md_eval(test_data, tmp_path):
    """REPERE's times have six digits, so a speaker's adjacent turns overlap by milliseconds."""
    mdtm_path = test_data / "formats" / "repere-phase1-test.mdtm"
    uem_path = mdtm_path.with_suffix(".uem")
    reference = read_turns(mdtm_path)
    assert len(reference) == 28
    hypothesis = {name: shift_turns(turns, 0.4) for name, turns in reference.items()}
    reference_path, hypothesis_path = tmp_path / "ref", tmp_path / "hyp"
    reference_path.write_text(format_rttm(reference))
    hypothesis_path.write_text(format_rttm(hypothesis))
    for name, protocol in PROTOCOLS.items():
        pooled = score(mdtm_path, hypothesis_path, uem=uem_path, protocol=name).pooled
        actual = [pooled[part] for part in DER_PARTS]
        expected = run_md_eval(reference_path, hypothesis_path, uem_path, protocol)["ALL"]
        assert actual == pytest.approx(expected, abs=MD_EVAL_TOLERANCE)


def test_nist_rt_reference_matches_md_eval(test_data, tmp_path):
    reference_path = test_data / "formats" / "AMI_20050204-1206.rttm"
    ((recording_id, turns),) = read_turns(reference_path).items()
    hypothesis_path, uem_path = tmp_path / "hyp.rttm", tmp_path / "all.uem"
    hypothesis_path.write_text(format_rttm({recording_id: shift_turns(turns, 1)}))
    uem_path.write_text(f"{recording_id}.sph 1 1300.0005 1900.0005\n")
    for name, protocol in PROTOCOLS.items():
        pooled = score(reference_path, hypothesis_path, uem=uem_path, protocol=name).pooled
        actual = [pooled[part] for part in DER_PARTS]
        expected = run_md_eval(reference_path, hypothesis_path, uem_path, protocol)["ALL"]
        assert actual == pytest.approx(expected, abs=MD_EVAL_TOLERANCE)

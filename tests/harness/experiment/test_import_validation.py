"""Imports whose recordings, times, ids or speech source differ from those of the corpus."""

import numpy as np
import pytest

import harness
from harness import HarnessError
from harness_datasets import DatasetError
from tests.datasets.corpus import write_audio
from tests.harness.experiment.test_import_export import write_rttm
from tests.support import run_cli

IDS = [f"r{index}" for index in range(8)]


def write_turns(path, ids=IDS, scale=1, offset=0, end=20):
    """Write two turns for each recording, with speaker labels that are unique to it."""
    turns = [(2, 10, "a"), (10, end, "b")]
    rows = [
        (name, start * scale + offset, stop * scale + offset, f"{name}{label}")
        for name in ids
        for start, stop, label in turns
    ]
    return write_rttm(path, *rows)


def get_records(result):
    return {record["method"]: record for record in result.records()}


@pytest.fixture
def reference(tmp_path):
    return write_turns(tmp_path / "calls.rttm")


@pytest.fixture
def run(tmp_path, reference):
    harness.import_system(tmp_path / "run", reference, name="exact", reference=reference)
    return tmp_path / "run"


def test_missing_recordings_are_rejected_by_default(run, tmp_path):
    journal = (run / "journal").read_bytes()
    with pytest.raises(HarnessError, match=r"lacks 6 of 8 recordings of calls \('r2'.*--missing"):
        harness.import_system(run, write_turns(tmp_path / "x.rttm", IDS[:2]), name="partial")
    with pytest.raises(HarnessError, match="unknown missing value 'skip'"):
        harness.import_system(run, tmp_path / "x.rttm", name="partial", missing="skip")
    assert (run / "journal").read_bytes() == journal


@pytest.mark.parametrize(("missing", "der", "segments"), [("silent", 0.75, 8), ("failed", 0, 2)])
def test_missing_choice_is_in_every_table(run, reference, tmp_path, missing, der, segments):
    hypothesis = write_turns(tmp_path / "x.rttm", IDS[:2])
    harness.import_system(run, hypothesis, name="partial", missing=missing)
    other_run = tmp_path / "other"
    harness.import_system(other_run, reference, name="other", reference=reference)
    for result in harness.table(run), harness.compare([other_run, run], baseline="partial"):
        records = get_records(result)
        assert records["partial"]["der"] == pytest.approx(der)
        assert records["exact"]["segments"] == segments
        assert f"partial missing={missing}" in result.render("csv")
        assert f"partial, missing={missing}: it lacks 6 of 8 recordings" in result.render()

    harness.import_system(run, reference, name="partial")
    assert "missing" not in harness.table(run).render()
    harness.import_system(run, hypothesis, name="partial", missing=missing)
    assert get_records(harness.table(run))["partial"]["segments"] == segments


def test_recording_without_reference_speech_may_be_absent(clips_copy, tmp_path):
    (clips_copy / "b.rttm").write_text("")
    results = harness.import_system(
        tmp_path / "run", clips_copy / "a.rttm", name="x", dataset=clips_copy
    )
    [record] = harness.table(results).records()
    assert (record["label"], record["segments"], record["der"]) == ("x", 2, 0)


def test_empty_file_states_that_no_speech_was_found(run, tmp_path):
    (tmp_path / "output").mkdir()
    write_turns(tmp_path / "output" / "others.rttm", IDS[1:])
    (tmp_path / "output" / "r0.rttm").touch()
    [record] = harness.table(harness.import_system(run, tmp_path / "output", name="x")).records()
    assert (record["label"], record["der"]) == ("x", pytest.approx(1 / 8))


def test_false_alarm_in_long_gap_is_scored_once_declared(tmp_path):
    corpus = tmp_path / "corpus"
    write_audio(corpus / "a.wav", np.zeros(8000 * 150, np.int16), 8000)
    write_rttm(corpus / "a.rttm", ("a", 130, 150, "x"))
    hypothesis = write_rttm(tmp_path / "h.rttm", ("a", 0, 150, "y"))
    with pytest.raises(DatasetError, match="reference_extent"):
        harness.import_system(tmp_path / "run", hypothesis, name="x", dataset=corpus)
    for extent, expected_der in ("full", 6.5), ("excerpt", 0):
        (corpus / "dataset.toml").write_text(f'reference_extent = "{extent}"')
        for option in "dataset", "reference":
            run = tmp_path / f"{extent}-{option}"
            harness.import_system(run, hypothesis, name="x", **{option: corpus})
            assert harness.table(run, protocol="full").records()[0]["der"] == expected_der


@pytest.mark.parametrize("scale", [3, 1000])
def test_times_past_the_audio_are_rejected_or_labelled(clips, tmp_path, scale):
    hypothesis = write_turns(tmp_path / "x.rttm", "ab", scale=scale)
    with pytest.raises(HarnessError, match=r"in 2 of 2 .*audio ends at 45 s.*--out-of-range"):
        harness.import_system(tmp_path / "run", hypothesis, name="x", dataset=clips)
    assert not (tmp_path / "run").exists()
    harness.import_system(
        tmp_path / "run", hypothesis, name="x", dataset=clips, out_of_range="accept"
    )
    assert harness.table(tmp_path / "run").records()[0]["label"] == "x out_of_range=accept"
    with pytest.raises(HarnessError, match="audio ends at 45 s"):
        harness.import_system(tmp_path / "run", hypothesis, name="y")
    harness.import_system(tmp_path / "run", write_turns(hypothesis, "ab", end=48), name="y")


def test_times_are_checked_without_audio(run, tmp_path):
    with pytest.raises(HarnessError, match="annotations end at 20 s"):
        harness.import_system(run, write_turns(tmp_path / "x.rttm", scale=1000), name="ms")
    reference = write_turns(tmp_path / "late.rttm", ["r0"], offset=600)
    (tmp_path / "late.uem").write_text("r0 1 600 630\n")
    options = {"name": "x", "reference": reference, "uem": tmp_path / "late.uem"}
    with pytest.raises(HarnessError, match="outside its UEM of 600 to 630 s"):
        harness.import_system(run, write_turns(tmp_path / "x.rttm", ["r0"]), **options)
    harness.import_system(run, write_turns(tmp_path / "x.rttm", ["r0"], end=3600), **options)


def test_ids_match_with_microphone_suffix(run, tmp_path):
    ids = [f"{name.upper()}.Mix-Headset" for name in IDS]
    results = harness.import_system(run, write_turns(tmp_path / "x.rttm", ids), name="x")
    assert harness.table(results).records()[0]["der"] == 0
    with pytest.raises(HarnessError, match="both denote the recording 'r0'"):
        harness.import_system(run, write_turns(tmp_path / "x.rttm", [*ids, "r0.Array1"]), name="y")


def test_runs_imported_without_uem_are_comparable(run, reference, tmp_path):
    hypothesis = write_turns(tmp_path / "x.rttm", end=29)
    harness.import_system(tmp_path / "other", hypothesis, name="longer", reference=reference)
    separate = get_records(harness.compare([run, tmp_path / "other"], protocol="full"))
    harness.import_system(run, hypothesis, name="longer")
    assert separate == get_records(harness.compare(run, protocol="full"))
    assert separate["longer"]["difference"] == pytest.approx(0.5)

    uem = tmp_path / "all.uem"
    uem.write_text("".join(f"{name} 1 0 15\n" for name in IDS))
    harness.import_system(tmp_path / "third", hypothesis, name="z", reference=reference, uem=uem)
    with pytest.raises(HarnessError, match="different UEMs"):
        harness.compare([run, tmp_path / "third"])


def test_reference_speech_gets_no_verdict_against_detected_speech(run, tmp_path):
    hypothesis = write_turns(tmp_path / "x.rttm", end=29)
    harness.import_system(run, hypothesis, name="detected")
    output = run_cli("import", run, hypothesis, "--name", "given", "--sad", "reference").stdout
    assert "Speech regions: reference" in output
    comparison = harness.compare(run, baseline="exact")
    records = get_records(comparison)
    assert records["detected"]["significant"]
    assert records["detected"]["p_holm"] == records["detected"]["p"]
    given = records["given"]
    assert (given["comparable"], given["p"], given["difference_low"]) == (False, None, None)
    lines = comparison.render().splitlines()
    assert any(
        line.startswith("given sad=reference") and "not comparable" in line for line in lines
    )
    assert any(line.startswith("detected sad=imported") and "worse" in line for line in lines)


def test_swept_method_with_reference_speech_is_not_tested_against_import(clips, tmp_path):
    run = tmp_path / "run"
    sad = ["reference", clips]
    harness.sweep(clips, durations="full", method="single-speaker", sad=sad, out=run, workers=1)
    harness.import_system(run, clips, name="external")
    records = harness.compare(run, baseline="external").records()
    assert [record["comparable"] for record in records] == [True, False, False]
    assert [record["p"] for record in records] == [None] * 3
    assert all(f"sad={record['sad']}" in record["label"] for record in records)

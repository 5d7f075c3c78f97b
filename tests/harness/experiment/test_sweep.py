"""Tests of a sweep's results, and of which results it recomputes."""

import json

import numpy as np
import pytest
import soundfile
import xarray as xr

import harness
from harness.scoring.metrics import PARTS
from harness.scoring.protocol import PROTOCOLS, Protocol
from harness.scoring.scorer import Scorer
from harness.store.journal import Journal
from harness.store.schema import DONE, FAILED, UNPLANNED
from harness.store.score_matrix import ScoreMatrix
from harness_datasets.formats import read_turns
from harness_datasets.spans import as_spans, intersect_spans
from harness_datasets.turns import Turns
from harness_engines.excerpt import Excerpt
from harness_engines.gmm_bic.methods import ASPG
from harness_engines.method import Method, NoParameters
from harness_engines.source import Waveform
from tests.support import run_cli

GRID = {"durations": "20,full", "method": "aspg,binary-key,binary-key-oracle"}


@pytest.fixture(scope="module")
def run_directory(clips, tmp_path_factory):
    path = tmp_path_factory.mktemp("run")
    harness.sweep(clips, out=path, workers=2, **GRID)
    return path


def count_missing_work(dataset, out, parameters=None, **options):
    """Return the number of results and the number of tasks that a sweep would compute."""
    grid = harness.make_grid(dataset, parameters=parameters, **options)
    summary = harness.Sweep(grid, out).dry_run()
    return summary.segments * summary.configurations - summary.done, summary.tasks


def snapshot_run_files(directory):
    paths = [directory / "journal", directory / "results.nc"]
    return [(path.read_bytes(), path.stat().st_mtime_ns) for path in paths]


def test_result_matches_engine_scored_against_unclipped_reference(clips, run_directory):
    reference, regions = read_turns(clips / "b.rttm")["b"], as_spans([20, 40])
    waveform = Waveform(soundfile.read(clips / "b.wav", dtype="float32")[0])
    excerpt = Excerpt(waveform, 20, 40, intersect_spans(regions, reference.get_speech_spans()))
    hypothesis = ASPG.run(excerpt, ASPG.parameters())
    turns = Turns(hypothesis.spans, hypothesis.speakers, tuple("0123456789"))
    expected = Scorer(reference, regions, list(PROTOCOLS.values()), compiled=False).score(turns)
    with xr.open_dataset(run_directory / "results.nc") as results:
        cell = results.sel(segment=3, config=0)
        assert (cell["recording"], cell["start"], cell["method"]) == ("b", 20, "aspg")
        np.testing.assert_allclose(cell[list(PARTS)].to_dataarray().T, expected)
        assert (cell["used_k"], cell["used_g"]) == (hypothesis.used["k"], 4)
        assert 0 < cell["cpu"] < 5
        assert results["dropped"].values.tolist() == [10, 0]
        assert json.loads(results.attrs["grids"])[0]["durations"] == [20, "full"]


def test_method_modules_are_imported_before_prepare(clips, tmp_path):
    def prepare(excerpt, shared_value):
        import sys

        assert "colorsys" in sys.modules
        return excerpt.hypothesis(np.zeros(len(excerpt.frames), int))

    method = Method("One speaker.", NoParameters, prepare, modules=("colorsys",))
    results = harness.sweep(
        clips, durations="full", method={"one": method}, out=tmp_path, workers=1
    )
    assert (results["status"] == DONE).all()


def test_oracle_selects_best_iteration(run_directory):
    results = harness.open_results(run_directory).sel(protocol="forgiving")
    min_confusion = results["trace"].sel(traced=1, part="confusion").min("iteration")
    np.testing.assert_allclose(results["confusion"].sel(config=2), min_confusion)
    assert results["oracle"].values.tolist() == [False, False, True]


def test_results_are_independent_of_worker_count(clips, run_directory, tmp_path):
    actual = harness.sweep(clips, out=tmp_path, workers=1, **GRID)
    expected = harness.open_results(run_directory)
    xr.testing.assert_equal(actual.drop_vars(["cpu", "wall"]), expected.drop_vars(["cpu", "wall"]))


def test_repeated_sweep_modifies_no_files(clips, run_directory):
    expected = snapshot_run_files(run_directory)
    results = harness.sweep(clips, out=run_directory, **GRID)
    xr.testing.assert_equal(results, harness.open_results(run_directory))
    assert snapshot_run_files(run_directory) == expected


def test_journal_reproduces_results_file(run_directory, tmp_path):
    (tmp_path / "journal").write_bytes((run_directory / "journal").read_bytes())
    xr.testing.assert_identical(harness.open_results(tmp_path), harness.open_results(run_directory))


@pytest.mark.parametrize(
    ("method", "parameters", "result_count"),
    [
        ("binary-key,binary-key-ilp", {"theta": "0.5:0.9:0.01"}, 84),
        ("baseline,gmm-bic", {"k": 16, "g": 5}, 4),
    ],
)
def test_configs_with_equal_state_share_tasks(clips, tmp_path, method, parameters, result_count):
    counts = count_missing_work(
        clips, tmp_path / "run", parameters, method=method, durations="full"
    )
    assert counts == (result_count, 2)
    assert not (tmp_path / "run").exists()


def test_larger_grid_extends_run(clips, tmp_path):
    harness.sweep(clips, durations="full", method="gmm-bic", k="2,3", out=tmp_path)
    options = {"durations": "40,full", "method": "gmm-bic"}
    assert count_missing_work(clips, tmp_path, {"k": "3,4"}, **options) == (6, 6)
    assert harness.sweep(clips, k="3,4", out=tmp_path, **options)["k"].values.tolist() == [3, 4]
    statuses = harness.open_results(tmp_path)["status"].values.tolist()
    assert statuses == [[UNPLANNED, DONE, DONE]] * 2 + [[DONE] * 3] * 2
    with pytest.raises(harness.HarnessError, match=r"seed=1 does not match .* cut with no --seed"):
        harness.sweep(clips, seed=1, out=tmp_path, **options)


def test_changed_input_invalidates_only_dependent_results(clips_copy, tmp_path):
    run = tmp_path / "run"
    harness.sweep(clips_copy, out=run, **GRID)
    audio_path, rttm_path = clips_copy / "a.wav", clips_copy / "b.rttm"
    original_audio = audio_path.read_bytes()
    first_turn, *other_turns = (line.split() for line in rttm_path.read_text().splitlines())

    def count_missing_results(parameters=None):
        return count_missing_work(clips_copy, run, parameters, **GRID)[0]

    def replace_first_turn(fields):
        rttm_path.write_text("\n".join(map(" ".join, [fields, *other_turns])))

    audio_path.write_bytes(original_audio[:-2] + b"\1\2")
    assert count_missing_results() == 3 * 3  # every result of that recording
    audio_path.write_bytes(original_audio)
    assert count_missing_results() == 0
    assert count_missing_results({"min_duration": 2}) == 6  # only the results of ASPG

    replace_first_turn([*first_turn[:3], "0", "19", *first_turn[5:]])
    assert count_missing_results() == 2 * 3  # the two segments whose speech changed
    replace_first_turn([*first_turn[:7], "new", *first_turn[8:]])
    assert count_missing_results() == 2  # the speech is unchanged, so only their oracles

    resumed = harness.sweep(clips_copy, out=run, **GRID)
    expected = harness.sweep(clips_copy, out=tmp_path / "new_run", **GRID)
    xr.testing.assert_equal(resumed.drop_vars(["cpu", "wall"]), expected.drop_vars(["cpu", "wall"]))
    snapshot = harness.Run(run)
    matrix = ScoreMatrix(snapshot.index, snapshot.journal)
    matrix.read_journal(snapshot.index.stop_offset)
    assert not matrix.stale.any()


def test_rescoring_does_not_write_to_journal(run_directory, tmp_path):
    journal_size = Journal(run_directory).get_size()
    results = harness.open_results(run_directory, protocol=Protocol(1.0))
    scored = results.sum(["segment", "config"])["scored"]
    assert scored.sel(protocol="collar1-no-overlap") < scored.sel(protocol="forgiving")

    harness.export(run_directory, tmp_path, method="aspg", durations="full")
    self_scored = harness.open_results(run_directory, reference=tmp_path / "hyp.rttm")
    assert self_scored["confusion"].sel(config=0, segment=[4, 5]).sum() == 0
    assert Journal(run_directory).get_size() == journal_size


def test_sweep_over_speech_sources(clips, tmp_path):
    speech_path = tmp_path / "sad"
    speech_path.mkdir()
    (speech_path / "a.rttm").write_text("SPEAKER a 1 5 10 <NA> <NA> speech <NA> <NA>\n")
    options = {"durations": "full", "method": "single-speaker", "out": tmp_path / "run"}
    with pytest.raises(harness.HarnessError, match=r"no turns for 'b'.*empty ID\.rttm"):
        harness.sweep(clips, sad=speech_path, **options)
    (speech_path / "b.rttm").touch()
    results = harness.sweep(clips, sad=["reference", "builtin", speech_path], **options)
    reference_seconds, detected_seconds, file_seconds = results["speech"].values.T
    np.testing.assert_allclose(detected_seconds, reference_seconds, rtol=0.2)
    assert file_seconds.tolist() == [10, 0]
    assert count_missing_work(clips, sad="builtin", **options) == (0, 0)


def test_corrupt_audio_fails_only_its_results_and_is_retried(clips_copy, tmp_path):
    run, audio_path = tmp_path / "run", clips_copy / "a.wav"
    original_audio = audio_path.read_bytes()
    audio_path.write_text("not audio")
    arguments = ["sweep", "--dataset", clips_copy, "--durations", "full", "--method", "aspg"]
    process = run_cli(*arguments, "--out", run, check=False)
    assert process.returncode == 1
    assert "Failed (*): aspg on 1 segment" in process.stdout
    assert "a.wav" in run_cli("status", run).stdout
    assert harness.open_results(run)["status"].values.tolist() == [[FAILED], [DONE]]
    audio_path.write_bytes(original_audio)
    run_cli(*arguments, "--out", run)
    assert harness.status(run).state == "finished"


def test_different_corpus_with_same_name_is_rejected(clips, clips_copy, tmp_path):
    options = {"durations": "full", "method": "single-speaker", "out": tmp_path / "run"}
    assert clips_copy.name == clips.name
    results = harness.sweep(clips, **options)
    for path in list(clips_copy.glob(f"{results['recording'][0].item()}.*")):
        path.unlink()
    with pytest.raises(harness.HarnessError, match="contains other recordings"):
        harness.sweep(clips_copy, **options)
    assert harness.open_results(options["out"]).sizes["segment"] == results.sizes["segment"]


def test_removed_recordings_are_reported(clips_copy, tmp_path):
    options = {"durations": "full", "method": "single-speaker", "out": tmp_path / "run"}
    removed_id, *remaining_ids = harness.sweep(clips_copy, **options)["recording"].values
    for path in list(clips_copy.glob(f"{removed_id}.*")):
        path.unlink()
    with pytest.warns(UserWarning, match=f"no longer has {removed_id}"):
        assert list(harness.sweep(clips_copy, **options)["recording"].values) == remaining_ids

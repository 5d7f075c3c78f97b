"""Searches from end to end, on a method whose error is a known function of its parameters."""

import shutil
import sys
import textwrap
import tomllib
from dataclasses import dataclass

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

import harness
from harness.cli import build_app
from harness.common.errors import HarnessError, HarnessWarning
from harness.experiment import sweep as sweep_module
from harness.store.journal import Journal
from harness.tuning import search_loop
from harness_datasets import load_dataset
from tests.harness.project import open_project

RECORDING_SECONDS = 10
BOUNDARY_SECONDS = 3
METHOD_SOURCE = """
    from dataclasses import dataclass

    @dataclass
    class Parameters:
        boundary: float = 5.0
        mode: str = "split"
        unused: int | None = 1

        def __post_init__(self):
            if self.mode == "invalid":
                raise ValueError("mode is invalid")

    def split(excerpt, parameters: Parameters):
        if parameters.mode == "crash":
            raise RuntimeError("mode is crash")
        second_speaker = "b" if parameters.mode == "split" else "a"
        return [(0, parameters.boundary, "a"), (parameters.boundary, 10, second_speaker)]
"""
OPTIONS = {
    "method": "splitter:split",
    "search": {"boundary": "1:7", "mode": "split,merge"},
    "protocol": "full",
    "trials": 28,
    "name": "winner",
    "workers": 1,
    "progress": False,
}


def write_corpus(directory, seed):
    """Write eight recordings in which the speaker changes at `BOUNDARY_SECONDS`."""
    directory.mkdir()
    rng = np.random.default_rng(seed)
    for index in range(8):
        name = f"{directory.name}{index}"
        samples = rng.normal(0, 0.1, RECORDING_SECONDS * 16000)
        soundfile.write(directory / f"{name}.wav", samples, 16000)
        turns = [(0, BOUNDARY_SECONDS, "x"), (BOUNDARY_SECONDS, 7, "y")]
        lines = [
            f"SPEAKER {name} 1 {start} {duration} <NA> <NA> {speaker} <NA> <NA>\n"
            for start, duration, speaker in turns
        ]
        (directory / f"{name}.rttm").write_text("".join(lines))


def count_outcomes(run_directory):
    return Journal(run_directory).path.read_bytes().count(b'{"type":"outcome"')


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    with open_project(tmp_path_factory.mktemp("tune")) as project:
        project.write("splitter.py", METHOD_SOURCE)
        write_corpus(project.directory / "dev", seed=0)
        write_corpus(project.directory / "test", seed=1)
        yield project.directory


@pytest.fixture(scope="module")
def result(directory):
    """Run one search into `runs/one`, on a single pool. Do not modify the run."""
    clusters = []
    open_pool = sweep_module.open_pool

    def open_counted_pool(cluster, **options):
        clusters.append(cluster)
        return open_pool(cluster, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sweep_module, "open_pool", open_counted_pool)
        tuning_result = harness.tune_parameters("dev", eval="test", out="runs/one", **OPTIONS)
    assert clusters == ["local"]
    return tuning_result


@pytest.fixture
def run_copy(directory, result, request):
    return shutil.copytree("runs/one", directory / "runs" / request.node.name)


def test_search_finds_the_optimum_and_prunes_poor_trials(result):
    assert result.parameters["mode"] == "split"
    error_seconds = abs(result.parameters["boundary"] - BOUNDARY_SECONDS)
    assert error_seconds < 0.3
    assert result.oracle_value == pytest.approx(error_seconds / RECORDING_SECONDS)
    records = result.trials.records()
    assert [record["trial"] for record in records] == list(range(1, 29))
    assert (records[0]["parameter_boundary"], records[0]["der"]) == (5, pytest.approx(0.2))
    outcomes = {(record["status"], record["segments"]) for record in records}
    assert outcomes == {("complete", 8), ("pruned", 4)}
    # The first trial is the defaults. The winner runs on both corpora, and the defaults on `test`.
    assert count_outcomes(result.method_file.parent) == sum(r["segments"] for r in records) + 3 * 8


def test_winner_is_tested_against_the_defaults(result):
    winner, defaults = result.comparison.records()
    assert (winner["method"], winner["dataset"], winner["oracle"]) == ("winner", "test", False)
    assert defaults["method"] == "splitter:split"
    assert winner["difference"] == pytest.approx(result.oracle_value - 0.2)
    assert winner["p"] == pytest.approx(2 / 2**8)  # a win on all eight recordings
    assert result.comparison.render().count("the best of 28 trials") == 1


def test_winner_is_read_and_exported_on_both_corpora(run_copy, tmp_path):
    run = harness.Run(run_copy)
    for dataset, is_oracle in ("dev", True), ("test", False):
        recording_id = run.index.corpora[dataset].recordings[0].id
        row, column = run.locate(recording_id, "winner", dataset=dataset)
        assert run.index.configs[column].oracle == is_oracle
        assert len(run.hypothesis(row, column)) == 2
    summaries = harness.export(run_copy, tmp_path, method="winner")
    assert {item.directory.name: item.segment_count for item in summaries} == {"dev": 8, "test": 8}


def test_winner_is_fused_on_held_out_results_if_the_members_share_any(run_copy):
    harness.fuse_results(run_copy, ["winner", "splitter:split"])
    turns = {recording.id: recording.reference for recording in load_dataset("dev").recordings}
    harness.import_system(run_copy, turns, name="dev-only", dataset="dev")
    harness.fuse_results(run_copy, ["winner", "dev-only"], name="fused-dev")
    records = harness.table(run_copy, method="fused,fused-dev").records()
    cells = {(record["method"], record["dataset"], record["oracle"]) for record in records}
    assert cells == {("fused", "test", False), ("fused-dev", "dev", True)}


def test_report_plots_the_winner_on_its_worst_held_out_segment(run_copy):
    page = harness.report(run_copy, dataset="test", worst=1)
    (timeline,) = (figure.axes[0] for name, figure in page.figures.items() if "timeline" in name)
    assert any(text.get_text().startswith("winner: DER") for text in timeline.texts)


def test_ranks_need_two_methods_on_every_corpus(run_copy):
    comparison = harness.compare(run_copy, baseline="splitter:split")
    assert comparison.figures["mean_rank"].isnull().all()
    assert "mean rank" not in comparison.render()


def test_result_displays_both_tables_as_html(result):
    assert result.trials._repr_html_() in result._repr_html_()
    assert result.comparison._repr_html_() in result._repr_html_()


def test_table_has_no_trials_as_rows_and_marks_the_tuning_corpus_as_oracle(result):
    table = harness.table("runs/one")
    cells = {(r["dataset"], r["method"], r["oracle"], r["segments"]) for r in table.records()}
    assert cells == {
        ("dev", "splitter:split", False, 8),
        ("dev", "winner", True, 8),
        ("test", "splitter:split", False, 8),
        ("test", "winner", False, 8),
    }
    assert result.trials.render() in table.render()
    held_out_text = harness.table("runs/one", tune_on="dev").render()
    assert "the best of 28 trials on dev" in held_out_text
    assert "oracle" not in held_out_text


def test_edited_winner_is_not_described_as_the_best_trial(result, run_copy):
    method_file = run_copy / "winner.toml"
    method_file.write_text(method_file.read_text().replace('"split"', '"merge"'))
    options = {"durations": "full", "workers": 1, "progress": False}
    results = harness.sweep("test", method=method_file, out=run_copy, **options)
    assert "the best of 28 trials" not in harness.table(results).render()


def test_report_shows_the_search(result):
    page = harness.report("runs/one", worst=0, where="dataset=dev")
    assert {"search-winner", "search-winner-boundary", "search-winner-mode"} <= page.figures.keys()
    best_line = page.figures["search-winner"].axes[0].lines[0]
    assert best_line.get_ydata()[-1] == pytest.approx(100 * result.oracle_value)


def test_method_file_resolves_from_another_directory(directory, result, tmp_path, monkeypatch):
    assert tomllib.loads(result.method_file.read_text())["parameters"] == result.parameters
    method_file = result.method_file.absolute()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry != str(directory)])
    monkeypatch.delitem(sys.modules, "splitter")
    (config,) = harness.make_grid(directory / "test", method=method_file).iter_configs()
    assert (config.method, config.parameters) == ("winner", result.parameters | {"unused": 1})


@pytest.mark.parametrize(
    ("dataset", "subset", "is_oracle"),
    [("dev", None, True), ("dev", "dev0", True), ("test", None, False)],
)
def test_winner_is_an_oracle_on_its_tuning_corpus_in_any_run(result, dataset, subset, is_oracle):
    grid = harness.make_grid(dataset, subset=subset, durations="full", method=result.method_file)
    (config,) = harness.Sweep(grid, "runs/other").plan.configs
    assert config.oracle == is_oracle


def test_one_sweep_marks_the_winner_as_an_oracle_only_on_its_tuning_corpus(result, tmp_path):
    grid = harness.make_grid(["dev", "test"], durations="full", method=result.method_file)
    sweep = harness.Sweep(grid, tmp_path / "run")
    dry_run = sweep.dry_run()
    assert (dry_run.result_count, dry_run.done, dry_run.tasks) == (16, 0, 16)
    records = harness.table(sweep.run(workers=1, progress=False)).records()
    cells = [(record["dataset"], record["oracle"], record["segments"]) for record in records]
    assert cells == [("dev", True, 8), ("test", False, 8)]
    assert harness.Sweep(grid, tmp_path / "run").dry_run().done == 16


def test_winner_is_an_oracle_on_a_renamed_and_transcoded_tuning_recording(result, tmp_path):
    corpus_directory = shutil.copytree("test", tmp_path / "mixed")
    samples, sample_rate = soundfile.read("dev/dev3.wav", dtype="int16")
    (corpus_directory / "test0.wav").unlink()
    soundfile.write(corpus_directory / "test0.flac", samples, sample_rate)
    grid = harness.make_grid(corpus_directory, durations="full", method=result.method_file)
    (config,) = harness.Sweep(grid, "runs/other").plan.configs
    assert config.oracle


def test_repeated_command_computes_nothing(result, run_copy):
    arguments = "tune --dataset dev --eval test --method splitter:split --protocol full --trials 28"
    arguments += f" --search mode=split,merge --search boundary=1:7 --name winner --out {run_copy}"
    outcome_count = count_outcomes(run_copy)
    output = CliRunner().invoke(build_app(), arguments.split(), catch_exceptions=False).stdout
    assert output.startswith(result.trials.render())
    assert count_outcomes(run_copy) == outcome_count
    output = CliRunner().invoke(build_app(), ["trials", str(run_copy), "--format", "csv"]).stdout
    assert len(output.strip().splitlines()) == 1 + 28


def test_search_resumes_from_a_journal_cut_within_a_batch(result, run_copy):
    path = Journal(run_copy).path
    content, outcome_count = path.read_bytes(), count_outcomes(run_copy)
    path.write_bytes(content[: content.index(b'"number":17,') - 5000])
    Journal(run_copy).results_path.unlink()
    assert "Unfinished: 16 of 28 trials" in harness.table(run_copy).render()
    assert harness.status(run_copy).state.startswith("stopped in the search for winner")
    # Stop once more within a batch, and then extend the search with another number of workers.
    harness.tune_parameters("dev", out=run_copy, **OPTIONS | {"trials": 19, "name": "early"})
    resumed = harness.tune_parameters("dev", eval="test", out=run_copy, **OPTIONS | {"workers": 2})
    assert resumed.trials.records() == result.trials.records()
    # Nothing ran twice. The additions are the winner `early` and the line that was cut.
    assert count_outcomes(run_copy) <= outcome_count + 8 + 1
    footnote = "has not run on test"
    assert footnote in harness.table(run_copy, tune_on="dev").render()


def test_search_follows_a_rename_and_a_removal(result, run_copy):
    harness.rename_method(run_copy, "winner", "final")
    assert harness.tabulate_trials(run_copy, name="final").render() == result.trials.render()
    harness.remove_method(run_copy, "final")
    with pytest.raises(HarnessError, match="no search"):
        harness.tabulate_trials(run_copy)


def test_failed_and_rejected_trials_cannot_win(directory):
    options = OPTIONS | {"search": {"mode": "crash,invalid,merge"}, "trials": 10}
    with pytest.warns(HarnessWarning, match="mode is invalid"):
        result = harness.tune_parameters(
            "dev", out="runs/failures", parameters={"unused": None}, **options
        )
    states = {(record["parameter_mode"], record["status"]) for record in result.trials.records()}
    assert states == {("crash", "failed"), ("invalid", "rejected"), ("merge", "complete")}
    (config,) = harness.make_grid("dev", method=result.method_file).iter_configs()
    assert config.parameters == {"boundary": 5, "mode": "merge", "unused": None}
    assert harness.status("runs/failures").state == "finished"


def test_search_stops_if_every_trial_fails(directory):
    options = OPTIONS | {"search": {"boundary": "1:7"}, "parameters": {"mode": "crash"}}
    with pytest.raises(HarnessError, match=r"no trial has succeeded.*mode is crash"):
        harness.tune_parameters("dev", out="runs/crash", **options)


def test_failed_trial_is_retried_on_resume_and_can_win(directory):
    source = METHOD_SOURCE.replace('mode == "crash"', 'boundary == 3 and os.path.exists("x.log")')
    source = source.replace('raise RuntimeError("mode is crash")', "os._exit(1)")
    (directory / "flaky.py").write_text("import os\n" + textwrap.dedent(source))
    (directory / "x.log").touch()  # not a dependency, because of its suffix
    options = OPTIONS | {"method": "flaky:split", "search": {"boundary": [3, 5]}, "trials": 2}
    options |= {"subset": "dev0", "out": "runs/flaky"}
    with pytest.warns(HarnessWarning, match="1 trial failed.*process died"):
        assert harness.tune_parameters("dev", **options).parameters == {"boundary": 5}
    (directory / "x.log").unlink()
    result = harness.tune_parameters("dev", **options)
    assert result.parameters == {"boundary": 3}
    assert [record["status"] for record in result.trials.records()] == ["complete"] * 2
    assert Journal(directory / "runs/flaky").path.read_bytes().count(b'{"type":"trial"') == 3


@pytest.mark.parametrize(
    ("edited_name", "is_deleted"),
    [("offset.txt", False), ("offset.txt", True), ("shifter.py", False)],
)
def test_edit_during_a_search_stops_it_until_undone(
    directory, monkeypatch, edited_name, is_deleted
):
    source = METHOD_SOURCE.replace("[(0, ", '[(float(open("offset.txt").read()), ')
    (directory / "shifter.py").write_text(textwrap.dedent(source))
    (directory / "offset.txt").write_text("0")
    edited_path = directory / edited_name
    original_text = edited_path.read_text()
    propose_points = search_loop.propose_points

    def edit_before_second_batch(search, history, *arguments):
        if history and is_deleted:
            edited_path.unlink()
        elif history:
            edited_path.write_text(original_text + "0")
        return propose_points(search, history, *arguments)

    options = OPTIONS | {"method": "shifter:split", "trials": 4, "batch_size": 2, "subset": "dev0"}
    run_directory = directory / "runs" / f"{edited_path.stem}-{is_deleted}"
    with monkeypatch.context() as patch:
        patch.setattr(search_loop, "propose_points", edit_before_second_batch)
        with pytest.raises(HarnessError, match=f"{edited_name} changed during the search"):
            harness.tune_parameters("dev", out=run_directory, **options)
    assert not (run_directory / "winner.toml").exists()
    edited_path.write_text(original_text)
    result = harness.tune_parameters("dev", out=run_directory, **options)
    assert [record["status"] for record in result.trials.records()] == ["complete"] * 4


def test_winner_of_a_program_keeps_its_command(directory):
    (directory / "tool").mkdir()
    (directory / "tool/split.sh").write_text(
        'echo "SPEAKER segment 1 0 $1 <NA> <NA> a <NA> <NA>" > "$2"\n'
    )
    (directory / "tool/program.toml").write_text(
        'command = ["sh", "split.sh", "{length}", "{rttm}"]\ninputs = []\nparameters.length = 2\n'
    )
    options = OPTIONS | {"method": "tool/program.toml", "search": {"length": "2:3"}, "trials": 2}
    result = harness.tune_parameters("dev", subset="dev0", out="runs/program", **options)
    assert result.parameters == {"length": 3}
    records = harness.table("runs/program", protocol="full", where="method=winner").records()
    assert records[0]["der"] == pytest.approx(0.7)


def test_local_function_is_tuned_without_a_method_file(directory):
    @dataclass
    class Parameters:
        length: int = 2

    def label_start(excerpt, parameters: Parameters):
        return [(0, parameters.length, "a")]

    options = OPTIONS | {"method": label_start, "search": {"length": [2, 3]}, "trials": 2}
    (directory / "held-out.txt").write_text("dev1\n")
    result = harness.tune_parameters(
        "dev", subset="dev0", eval_subset="held-out.txt", out="runs/local", **options
    )
    assert (result.parameters, result.method_file) == ({"length": 3}, None)
    assert result.comparison.records()[0]["difference"] == pytest.approx(-0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"eval": "dev"}, "has audio of the tuning corpus"),
        ({"subset": "dev0,dev1", "eval_subset": "dev1,dev2"}, r"tuning corpus \(dev1\)"),
        ({"trials": 0}, "trials"),
        ({"metric": "speakers_found"}, "metric to optimize"),
        ({"durations": "5,full"}, "one value of durations"),
        ({"parameters": {"mode": "split"}}, "both searched"),
        ({"parameters": {"unused": "1,2"}}, "unused has 2 values"),
        ({"name": "../winner"}, "must consist of"),
        ({"name": "aspg"}, "belongs to another method"),
    ],
)
def test_invalid_request_writes_nothing(directory, options, message):
    with pytest.raises(HarnessError, match=message):
        harness.tune_parameters("dev", out="runs/invalid", **OPTIONS | options)
    assert not (directory / "runs/invalid").exists()


def test_file_of_the_user_is_not_overwritten(run_copy):
    (run_copy / "winner.toml").write_text('method = "aspg"')
    with pytest.raises(HarnessError, match="would overwrite"):
        harness.tune_parameters("dev", out=run_copy, **OPTIONS)


def test_renamed_lossy_copy_is_recognized_by_its_reference(directory, tmp_path):
    samples, sample_rate = soundfile.read("dev/dev0.wav")
    for name, suffix in {"original": "wav", "copy": "ogg"}.items():
        (tmp_path / name).mkdir()
        soundfile.write(tmp_path / name / f"{name}.{suffix}", samples, sample_rate)
        lines = [f"SPEAKER {name} 1 {i} 0.9 <NA> <NA> {i % 2} <NA> <NA>\n" for i in range(10)]
        (tmp_path / name / f"{name}.rttm").write_text("".join(lines))
    original, copy, run = (tmp_path / name for name in ("original", "copy", "run"))
    with pytest.raises(HarnessError, match="has audio of the tuning corpus"):
        harness.tune_parameters(original, eval=copy, out=run, **OPTIONS)
    for corpus in (original, copy):
        harness.import_system(run, corpus, name="mine", dataset=corpus)
    assert harness.table(run, pool="all").records()[0]["groups"] == 1

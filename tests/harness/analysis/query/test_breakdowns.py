"""Derived axes and metrics in tables and comparisons, against `harness.score` on the same files."""

import numpy as np
import pytest

import harness
from harness.analysis.plots.plot_data import PlotData
from harness.scoring.diagnostic_metrics import ATTRIBUTION_METRICS, METRIC_SETS
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.harness.analysis.synthetic import make_results
from tests.harness.scoring.reference_scorers import make_random_turns
from tests.harness.store.imported_runs import import_with_der

RECORDINGS = [f"r{index}" for index in range(10)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A corpus with metadata, and the runs `both`, `first` and `second` of two random systems."""
    directory = tmp_path_factory.mktemp("breakdowns")
    rng = np.random.default_rng(0)
    corpus = directory / "corpus"
    corpus.mkdir()
    for path in (corpus / "ref.rttm", *(directory / f"{name}.rttm" for name in ("a", "b", "alt"))):
        path.write_text(format_rttm({name: make_random_turns(rng, name) for name in RECORDINGS}))
    (corpus / "all.uem").write_text("".join(f"{name} 1 0 30\n" for name in RECORDINGS))
    rows = [f"{name},{3 * index}\n" for index, name in enumerate(RECORDINGS[:-1])]
    (corpus / "metadata.csv").write_text("".join(["recording,snr\nr9,\n", *reversed(rows)]))
    for run, name in ("both", "a"), ("both", "b"), ("first", "a"), ("second", "b"):
        harness.import_system(
            directory / run, directory / f"{name}.rttm", name=name, dataset=corpus
        )
    return directory


def score_system(directory, name, reference="corpus/ref.rttm", **options):
    return harness.score(
        directory / reference,
        directory / f"{name}.rttm",
        uem=directory / "corpus/all.uem",
        metadata=directory / "corpus/metadata.csv",
        **{"protocol": "fair", **options},
    )


@pytest.mark.parametrize(
    "options",
    [
        {"rows": "speakers_present"},
        {"rows": "overlap_ratio"},
        {"rows": "protocol"},
        {"rows": "turn_length"},
        {"rows": "change_distance", "bins": "change_distance=0.5,1"},
        {"rows": "snr", "bins": {"snr": [10, 20]}},
        {"rows": "protocol,turn_length"},
        {"rows": "protocol", "metric": "boundary_error_rate"},
        {"rows": "speakers_present", "metric": "nmi"},
    ],
    ids=str,
)
def test_table_rows_match_score(directory, options):
    metric, axes = options.get("metric", "der"), options["rows"].split(",")
    runs = [directory / "first", directory / "second"]
    table = harness.table(runs, protocol="fair", intervals=True, **options)
    records = [record for record in table.records() if record["method"] == "b"]
    expected_rows = score_system(directory, "b", **options).rows
    assert [[str(record[axis] or "(none)") for axis in axes] for record in records] == [
        list(row["labels"].values()) for row in expected_rows
    ]
    assert [item[metric] for item in records] == pytest.approx(
        [row[metric] for row in expected_rows]
    )
    assert any(record[f"{metric}_low"] is not None for record in records)
    assert axes[0] in table.render()


@pytest.mark.parametrize("protocol", ["forgiving", "overlap-only"])
def test_metrics_match_score_with_another_reference(directory, protocol):
    metrics = [*METRIC_SETS, "speaker_count_accuracy"]
    options = {"metric": metrics, "protocol": protocol}
    table = harness.table(directory / "both", reference=directory / "alt.rttm", **options)
    record = table.records()[0]
    expected = score_system(directory, "a", "alt.rttm", **options).pooled
    assert record["protocol"] == protocol
    for metric in table.metrics:
        assert record[metric] == pytest.approx(expected[metric])
        assert record[f"{metric}_low"] <= record[metric] + 1e-9
        assert record[f"{metric}_high"] >= record[metric] - 1e-9


def test_interval_of_nmi_matches_a_direct_bootstrap(directory):
    (record, _) = harness.table(directory / "both", metric="nmi").records()
    scores = score_system(directory, "a", metric="nmi")
    parts = list(scores.parts.values())
    draws = np.random.default_rng(0).integers(len(parts), size=(400, len(parts)))
    values = [
        type(scores)(
            scores.protocol, dict(enumerate(parts[i] for i in draw)), None, ("nmi",)
        ).pooled
        for draw in draws
    ]
    low, high = np.percentile([item["nmi"] for item in values], [2.5, 97.5])
    # The table widens its intervals by a factor of 1.22 for ten groups.
    assert record["nmi_high"] - record["nmi_low"] == pytest.approx(1.22 * (high - low), rel=0.15)


def test_derived_axes_can_be_filtered(directory):
    rows = score_system(directory, "a", rows="speakers_present").rows
    where = ["method=a", f"speakers_present={rows[0]['labels']['speakers_present']}"]
    (record,) = harness.table(directory / "both", protocol="fair", where=where).records()
    assert record["der"] == pytest.approx(rows[0]["der"])


def test_compare_divides_the_difference_among_causes(directory):
    comparison = harness.compare(directory / "both", metric="attribution", protocol="full")
    records = {item["metric"]: item for item in comparison.records() if item["method"] == "b"}
    total = sum(records[cause]["difference"] for cause in ATTRIBUTION_METRICS)
    assert total == pytest.approx(records["der"]["difference"])
    assert all(item["p"] <= item["p_holm"] for item in records.values())
    assert "Merged speakers (%)" in comparison.render()


def test_compare_tests_each_protocol_as_it_would_alone(directory):
    records = harness.compare(directory / "both", rows="protocol").records()
    for protocol in ("forgiving", "full"):
        separate_records = harness.compare(directory / "both", protocol=protocol).records()
        assert [(item["der"], item["p"]) for item in records if item["protocol"] == protocol] == [
            (item["der"], item["p"]) for item in separate_records
        ]


def test_best_method_per_recording_is_an_oracle(directory):
    table = harness.table(directory / "both", protocol="fair", best="method", best_per="recording")
    record = table.records()[-1]
    files = [score_system(directory, name).files for name in "ab"]
    best = [min((item[name] for item in files), key=lambda row: row["der"]) for name in RECORDINGS]
    expected = np.average([row["der"] for row in best], weights=[row["scored"] for row in best])
    assert record["label"] == "best-per-recording (oracle)"
    assert record["der"] == pytest.approx(expected)


@pytest.mark.parametrize("is_consistent", [True, False])
def test_table_notes_a_significant_reversal_under_another_protocol(tmp_path, is_consistent):
    systems = {
        "ref": [(0, 12, "a"), (8, 20, "b")],
        "plain": [(0, 10, "a"), (10, 20, "b")],
        "aware": [(0, 12, "a"), (7, 20, "b")],
    }
    for name, turns in systems.items():
        other_turns = turns if is_consistent else systems["ref"]
        recordings = {"r": Turns.of(turns), "s": Turns.of(turns), "t": Turns.of(other_turns)}
        (tmp_path / f"{name}.rttm").write_text(format_rttm(recordings))
    for name in ("plain", "aware"):
        harness.import_system(
            tmp_path / "run",
            tmp_path / f"{name}.rttm",
            name=name,
            reference=tmp_path / "ref.rttm",
            protocol="overlap-only",
        )
    expected = (
        "The ranking depends on the protocol: plain leads aware by 5.00 points under forgiving, "
        "but trails it by 50.00 under overlap-only."
    )
    notes = [note for note in harness.table(tmp_path / "run").notes if "ranking" in note]
    assert notes == ([expected] if is_consistent else [])


def test_table_has_no_note_on_a_stable_ranking(tmp_path):
    import_with_der(tmp_path / "run", "a", 10)
    import_with_der(tmp_path / "run", "b", 20)
    assert "ranking" not in harness.table(tmp_path / "run").render()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": "turn_length", "metric": "jer"}, "cannot be divided"),
        ({"rows": "speaker_present"}, "speakers_present"),
        ({"rows": "method", "bins": "method=1"}, "cannot divide"),
        ({"rows": "speakers_present", "metric": "speakers_present"}, "both"),
    ],
)
def test_table_rejects_invalid_breakdowns(directory, options, message):
    with pytest.raises(harness.HarnessError, match=message):
        harness.table(directory / "both", **options)


def test_diagnostic_metric_rejects_a_dataset(directory):
    with pytest.raises(harness.HarnessError, match="pass the run directory"):
        harness.table(harness.open_results(directory / "both"), metric="nmi")


@pytest.mark.parametrize("options", [{"method": "a"}, {"rows": "method,metric"}], ids=str)
def test_metrics_on_rows_share_one_value_column(directory, options):
    table = harness.table(directory / "both", metric="attribution", intervals=False, **options)
    (text_table,) = table.build_text_tables()
    assert text_table.header[-1][text_table.label_column_count :] == ["value"]
    expected_der = score_system(directory, "a", protocol="forgiving").pooled["der"]
    assert float(text_table.rows[0][-1]) == pytest.approx(100 * expected_der, abs=0.005)


def test_latex_comparison_has_minus_signs_and_grouped_rank_headings(directory):
    comparison = harness.compare(directory / "both", rows="snr", bins="snr=10")
    latex = comparison.render("latex")
    assert "{[}$-$" in latex
    assert r"\multicolumn{3}{c}{snr}" in latex
    assert "snr=" not in latex
    assert r"\char34" not in latex


@pytest.mark.parametrize("axis", ["protocol", "turn_length"])
def test_worst_recordings_are_ranked_for_each_axis_value(directory, axis):
    frame = harness.table(directory / "first", rows=[axis, "recording"]).to_pandas()
    worst_frame = harness.table(directory / "first", rows=axis, worst=1).to_pandas()
    expected_ders = frame.groupby(axis)["der"].max().dropna().to_dict()
    assert len(expected_ders) > 1
    assert worst_frame.set_index(axis)["der"].dropna().to_dict() == expected_ders


def test_plot_computes_on_request_metric(directory):
    data = PlotData.from_runs(directory / "both", "nmi", {"method": "b"})
    expected_nmi = score_system(directory, "b", metric="nmi").pooled["nmi"]
    assert data.get_values().item() == pytest.approx(100 * expected_nmi)


def test_latex_omits_advice_on_recurring_speakers(tmp_path):
    turns = {name: Turns.of([(0, 5, "ann"), (5, 9, "bob")]) for name in RECORDINGS[:3]}
    path = tmp_path / "ref.rttm"
    path.write_text(format_rttm(turns))
    for name in "a", "b":
        harness.import_system(tmp_path / "run", path, name=name, dataset=tmp_path)
    comparison = harness.compare(tmp_path / "run")
    assert "dataset.toml" in comparison.render()
    assert "overstate significance." in comparison.render("latex")
    assert "dataset.toml" not in comparison.render("latex")


def test_grouped_corpus_gets_no_advice_to_declare_global_speakers(tmp_path):
    turns = {name: Turns.of([(0, 5, "ann"), (5, 9, "bob")]) for name in "abc"}
    path = tmp_path / "ref.rttm"
    path.write_text(format_rttm(turns))
    (tmp_path / "dataset.toml").write_text('[groups]\npair = ["a", "b"]')
    for name in "a", "b":
        harness.import_system(tmp_path / "run", path, name=name, dataset=tmp_path)
    text = harness.compare(tmp_path / "run").render()
    assert "overstate significance." in text
    assert "global" not in text


def test_parameter_with_the_name_of_a_diagnostic_part_is_an_ordinary_axis():
    coordinate = "config", [0.0, 1.0], {"parameter": 1}
    results = make_results(durations=[100]).assign_coords(split_speakers=coordinate)
    records = harness.table(results, rows="protocol").records()
    assert {record["split_speakers"] for record in records} == {0, 1}
    with pytest.raises(harness.HarnessError, match="'split_speakers', which is also a parameter"):
        harness.table(results, metric="attribution")

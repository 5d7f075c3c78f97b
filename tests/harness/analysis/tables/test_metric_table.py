"""`harness.table` on synthetic results."""

import json
import math

import pytest

from harness.analysis.tables.metric_table import table
from harness.common.errors import HarnessError
from harness.common.table_formats import FORMATS
from harness.store.schema import DONE, FAILED, PENDING, UNPLANNED
from tests.harness.analysis.synthetic import make_config_grid, make_results

FULL = [math.inf]
CONFIGS = ["aspg", *make_config_grid(k=[4, 8, 16], g=[4, 5])]


def get_json_records(runs, **options):
    return json.loads(table(runs, **options).render("json"))


def get_json_field(name, runs, **options):
    return [record[name] for record in get_json_records(runs, **options)]


def build_text_table(runs, intervals=False, **options):
    return table(runs, intervals=intervals, **options).build_text_tables()[0]


def get_recording_error(segment, config):
    """Return the error (i + 1) / 10 for recording i."""
    return (int(segment["recording"][-1]) + 1) / 10


def test_default_table_is_duration_by_method_and_pools_seconds():
    results = make_results(recordings=2, error=get_recording_error, note="synthetic")
    text_table = build_text_table(results)
    assert text_table.title == "DER (%) on dev (synthetic)"
    assert text_table.header == [["duration", "baseline", "aspg"]]
    assert text_table.rows == [["100 s", "16.67", "16.67"], ["full", "16.25", "16.25"]]
    assert text_table.notes == [
        "Protocol: forgiving (collar 0.25 s, overlap not scored). Speech regions: reference.",
        "Pooled over 5 segments of 2 recordings.",
        "Audio of dev dropped by cutting: 100 s for 100 s segments.",
    ]


def test_json_has_axes_fractions_and_counts():
    results = make_results(make_config_grid(theta=[0.57]), recordings=2, error=get_recording_error)
    first, last = get_json_records(results, protocol="fair")
    expected = {"dataset": "dev", "method": "gmm-bic", "duration": "full", "theta": 0.57}
    expected |= {"der": 0.1725, "speaker_error": 0.1625, "purity": 1 - 0.1625 / 2, "jer": 0.15}
    expected |= {"speed": 200, "segments": 2, "failed": 0, "protocol": "fair", "oracle": False}
    assert {name: last[name] for name in expected} == pytest.approx(expected)
    assert first["duration"] == 100


def test_custom_rows_and_columns_do_not_merge_cells():
    results = make_results(
        CONFIGS, error=lambda _, config: config.get("k", 0) / 100 + config.get("g", 0) / 1e3
    )
    where = {"method": "gmm-bic", "duration": 100}
    text_table = build_text_table(results, rows="k", columns="g", where=where)
    assert text_table.header == [["k", "g=4", "g=5"]]
    assert text_table.rows == [
        ["4", "4.40", "4.50"],
        ["8", "8.40", "8.50"],
        ["16", "16.40", "16.50"],
    ]
    text_table = build_text_table(results, columns="g")
    assert text_table.header[0][:2] == ["duration", "method"]
    assert sum(cell != "–" for row in text_table.rows for cell in row[2:]) == 2 * len(CONFIGS)


@pytest.mark.parametrize("other_methods", [[], ["aspg"]])
def test_200_configurations_fit_the_table_width(other_methods):
    configs = [*other_methods, *make_config_grid(k=range(1, 21), g=range(1, 11))]
    body = table(make_results(configs, recordings=3)).render().split("\n\n")[1]
    assert max(map(len, body.splitlines())) <= 110


def test_only_common_segments_are_pooled():
    def get_status(segment, config):
        statuses = {("aspg", "dev1"): FAILED, ("ccr", "dev2"): PENDING}
        return statuses.get((config["method"], segment["recording"]), DONE)

    results = make_results(
        ["baseline", "aspg", "ccr"],
        recordings=3,
        durations=FULL,
        error=get_recording_error,
        status=get_status,
    )
    counts = [
        (record["segments"], record["failed"], record["pending"], record["left_out"])
        for record in get_json_records(results)
    ]
    assert counts == [(1, 0, 0, 2), (1, 1, 0, 1), (1, 0, 1, 1)]
    assert build_text_table(results).rows == [["full", "10.00", "*10.00", "10.00"]]
    for expected in ("Excluded 2 segments", "Failed (*): aspg on 1 segment", "Pending: ccr on 1"):
        assert expected in table(results).render()


@pytest.mark.parametrize(
    ("status", "expected_cell"), [(FAILED, "*failed"), (PENDING, "pending"), (UNPLANNED, "–")]
)
def test_method_without_results_does_not_affect_other_methods(status, expected_cell):
    def get_status(segment, config):
        return status if config["method"] == "aspg" and segment["duration"] == 100 else DONE

    text_table = build_text_table(make_results(error=lambda *_: 0.1, status=get_status))
    assert text_table.rows == [["100 s", "10.00", expected_cell], ["full", "10.00", "10.00"]]
    assert "Excluded" not in str(text_table.notes)
    assert ("Failed" in str(text_table.notes)) == (status == FAILED)


def test_methods_without_common_segments():
    def get_status(segment, config):
        return DONE if (config["method"] == "aspg") == (segment["recording"] == "dev0") else PENDING

    results = make_results(durations=FULL, status=get_status)
    assert get_json_field("segments", results) == [5, 0]
    assert (
        "Omitted where results for the common segments are missing: aspg." in table(results).notes
    )


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("options", [{}, {"worst": 2}, {"best": "all"}, {"pool": "all"}])
def test_run_with_only_failures(format, options):
    metric_table = table(make_results(CONFIGS, status=lambda *_: FAILED), **options)
    assert "failed" in metric_table.render(format)
    assert {record["der"] for record in metric_table.records()} == {None}


def test_zero_denominator_gives_no_value():
    results = make_results(durations=FULL)
    results["scored"] = results["scored"] * 0
    assert get_json_field("der", results) == [None, None]
    assert build_text_table(results, intervals=True).rows == [["full", "n/a", "n/a"]]


def test_numeric_identifiers_stay_strings():
    results = make_results(["1e3"], recordings=["007", "7", "a,b"], durations=FULL)
    for recording in ("007", "7", "a,b"):
        (record,) = get_json_records(results, rows="recording", where=f"recording={recording}")
        assert (record["recording"], record["method"]) == (recording, "1e3")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metric": "purty"}, "did you mean 'purity'"),
        ({"where": "methd=aspg"}, "did you mean 'method'"),
        ({"where": "method=apsg"}, "did you mean 'aspg'"),
        ({"where": "k=5"}, "from 4, 8, 16"),
        ({"where": "k"}, "AXIS=VALUES"),
        ({"where": "k>few"}, "needs a number"),
        ({"where": ["method=gmm-bic", "k>99"]}, "no result has"),
        ({"rows": "k", "columns": "k"}, "'k' is in both rows and columns"),
        ({"rows": "speaker"}, "unknown axis"),
        ({"pool": "dev,other"}, "unknown dataset"),
        ({"best": "theta"}, "unknown parameter"),
        ({"best": "k", "where": "k=4"}, "best='k' has nothing to choose"),
        ({"best_per": "recording"}, "best_per='recording' .* requires best .--best"),
        ({"tune_on": "dev"}, "no corpus is left .* tune_on='dev'"),
        ({"iterations": True}, "records its iterations"),
        ({"worst": 0}, "1 or more recordings, got 0"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(HarnessError, match=message):
        table(make_results(CONFIGS), **options)


@pytest.mark.parametrize("metric", ["der", "purity"])
def test_worst_recordings_are_listed_first(metric):
    text_table = build_text_table(make_results(error=get_recording_error), worst=2, metric=metric)
    assert [row[:2] for row in text_table.rows] == [
        ["100 s", "dev5"],
        ["100 s", "dev4"],
        ["full", "dev5"],
        ["full", "dev4"],
    ]


def test_intervals_resample_declared_groups_and_depend_on_the_seed():
    def compute_error(segment, config):
        return get_recording_error(segment, config) / 2

    def measure_interval(**options):
        results = make_results(
            ["a"], recordings=40, durations=[100], error=compute_error, **options
        )
        (record,) = get_json_records(results)
        assert get_json_records(results) == [record]
        assert get_json_records(results, seed=1) != [record]
        return record["groups"], record["der_high"] - record["der_low"]

    recording_count, ungrouped_width = measure_interval()
    group_count, grouped_width = measure_interval(group=lambda recording: recording[-1])
    assert (recording_count, group_count) == (40, 10)
    assert grouped_width > 1.5 * ungrouped_width
    assert "No intervals" in table(make_results(group=lambda _: "one")).render()
    assert "approximate" in table(make_results(recordings=4)).render()


def test_pooled_corpora_sum_seconds_and_separate_conditions():
    def make_corpus(name, condition, error_rate, recording_count, configs=("a",)):
        return make_results(
            configs,
            dataset=name,
            condition=condition,
            recordings=recording_count,
            durations=FULL,
            error=lambda *_: error_rate,
        )

    runs = [
        make_corpus("rt06", "mdm", 0.1, 1, ["a", "b"]),
        make_corpus("rt07", "mdm", 0.2, 2),
        make_corpus("rt07", "sdm", 0.3, 2),
        make_corpus("rt09", "mdm", 0.4, 2),
    ]
    actual = [
        (record["dataset"], record["condition"], record["method"], record["der"])
        for record in get_json_records(runs, pool="rt06,rt07")
    ]
    assert actual == [
        ("rt06+rt07", "mdm", "a", pytest.approx((15 + 80) / 550)),
        ("rt06+rt07", "mdm", "b", None),
        ("rt07", "sdm", "a", pytest.approx(0.3)),
        ("rt09", "mdm", "a", pytest.approx(0.4)),
    ]
    assert get_json_field("der", runs, where="dataset=rt07:sdm") == [pytest.approx(0.3)]


def test_duplicate_ids_in_pooled_corpora_stay_distinct_recordings():
    runs = [
        make_results(["a"], dataset=name, recordings=["r"], durations=FULL, reference=name)
        for name in ("x", "y")
    ]
    assert get_json_field("recording", runs, pool="all", rows="recording") == ["x/r", "y/r"]
    assert get_json_field("groups", runs, pool="all") == [2]

"""Tests of building and validating grids from arguments and TOML files."""

from collections import Counter

import pytest

import harness
from tests.support import run_cli_expecting_error

GRID_TOML = """
dataset = "clips"
durations = [20, "full"]
method = ["aspg", "gmm-bic"]
k = "4:8:4"

[parameters]
min_duration = [1.5, 2.5]
"""


def count_configs_by_method(**options):
    return Counter(config.method for config in harness.make_grid(**options).iter_configs())


def test_axis_multiplies_only_methods_that_have_it():
    counts = count_configs_by_method(
        method="aspg,gmm-bic,binary-key,binary-key-ilp",
        parameters={"k": "4,8", "g": "3:5", "theta": "0.5:0.9:0.1"},
    )
    assert counts == {"aspg": 1, "gmm-bic": 6, "binary-key": 2, "binary-key-ilp": 10}


def test_default_grid_is_paper_comparison():
    assert harness.make_grid().durations == [100, 300, 500, None]
    assert list(count_configs_by_method()) == [
        "single-speaker",
        "baseline",
        "aspg",
        "ccr",
        "cspg",
        "binary-key",
        "binary-key-ilp",
        "auto",
    ]


def test_axes_select_default_methods():
    assert count_configs_by_method(parameters={"k": "4,8", "g": 3}) == {"gmm-bic": 2}


def test_equivalent_values_are_deduplicated():
    counts = count_configs_by_method(method="ASPG,aspg", parameters={"min-duration": "2,2.0,2e0"})
    assert counts == {"aspg": 1}


def test_reference_speaker_count_is_oracle():
    grid = harness.make_grid(method="aspg", parameters={"speakers": "3,reference"})
    assert [config.oracle for config in grid.iter_configs()] == [False, True]


@pytest.mark.parametrize("text", [GRID_TOML, "\ufeff" + GRID_TOML.replace("\n", "\r\n")])
def test_grid_file_resolves_paths_and_arguments_override_it(clips_copy, text):
    path = clips_copy.parent / "grid.toml"
    path.write_bytes(text.encode())
    grid = harness.make_grid(config=path)
    assert (grid.datasets, grid.durations) == ([str(clips_copy)], [20, None])
    assert count_configs_by_method(config=path) == {"aspg": 2, "gmm-bic": 4}
    overridden_counts = count_configs_by_method(config=path, method="gmm-bic", parameters={"k": 3})
    assert overridden_counts == {"gmm-bic": 2}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("duratoins = [100]", "did you mean 'durations'"),
        ("k = [4,", "grid.toml"),
        ("k = {}", "^k has no values$"),
        ("k = 4\n[parameters]\nk = 8", "keep one"),
        ("[parameters]\ndurations = 100", "belongs above"),
        ("methods = ['aspg']", "write `method = "),
        ("dataset = ''", r"grid\.toml: .* length >= 1 .*\$\.dataset"),
    ],
)
def test_invalid_grid_file_is_rejected(tmp_path, text, expected_message):
    (tmp_path / "grid.toml").write_text(text)
    with pytest.raises(harness.HarnessError, match=expected_message):
        harness.make_grid(config=tmp_path / "grid.toml")


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"method": "apsg"}, "did you mean 'aspg'"),
        ({"method": "gmm-bic", "k": 0}, "k must be an integer from 1"),
        ({"method": "aspg", "theta": 0.6}, "add --method binary-key-ilp"),
        ({"method": "aspg", "parameters": {"min_duraton": 2}}, "did you mean 'min_duration'"),
        ({"durations": "0"}, "durations must be 1 or more seconds"),
        ({"durations": "100"}, "no recording has 100 s"),
        ({"sad": "nueral"}, "did you mean 'neural'"),
        ({"protocol": "fiar"}, "did you mean 'fair'"),
        (
            {"k": "1:100", "g": "1:50", "parameters": {"min_duration": "1:3:0.01"}},
            "1,005,000 configurations, and the limit is 100,000",
        ),
        ({"k": "1:100", "g": "1:10", "durations": "1:5:0.01"}, "past the limit"),
    ],
)
def test_invalid_grid_is_rejected_before_creating_run(clips, tmp_path, options, expected_message):
    with pytest.raises(harness.HarnessError, match=expected_message):
        harness.sweep(clips, out=tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_cli_error_is_one_line():
    stderr = run_cli_expecting_error("sweep", "--dataset", "demo", "--method", "apsg")
    assert stderr.count("\n") == 1

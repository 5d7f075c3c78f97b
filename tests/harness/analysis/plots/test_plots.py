"""The content of the plots, read back from their Axes."""

import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure

from harness.analysis import plots
from harness.analysis.plots import style
from harness.common.errors import HarnessError
from harness.scoring.error_regions import locate_errors
from harness.scoring.protocol import PROTOCOLS
from harness.scoring.scorer import Scorer
from harness.store.schema import DONE, FAILED
from harness_datasets.spans import as_spans
from harness_datasets.turns import Turns
from tests.harness.analysis.synthetic import (
    add_trace,
    make_config_grid,
    make_results,
    make_results_with_all_axes,
)

RESULT_PLOTS = [getattr(plots, name) for name in plots.__all__ if name != "error_timeline"]


def get_legend_handles(ax):
    labels = (text.get_text() for text in ax.get_legend().get_texts())
    return dict(zip(labels, ax.get_legend().legend_handles, strict=True))


def get_line_points(ax):
    return [line.get_xydata().round(6).tolist() for line in ax.lines]


def get_row_labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


@pytest.fixture(scope="module")
def large_results():
    return make_results_with_all_axes(ks=range(1, 25), thetas=np.arange(40, 80) / 100)


@pytest.mark.parametrize("plot", RESULT_PLOTS)
def test_plot_of_200_configurations_is_labelled_and_fits_figure(large_results, plot):
    ax = plot(large_results)
    ax.figure.draw_without_rendering()
    assert ax.get_xlabel()
    assert ax.get_ylabel() or all(get_row_labels(ax))
    assert any("forgiving protocol · reference speech" in text.get_text() for text in ax.texts)
    content_box, figure_box = ax.get_tightbbox(), ax.figure.bbox.padded(1)
    assert all(figure_box.contains(*corner) for corner in content_box.corners())
    assert ax.bbox.width * ax.bbox.height > 0.3 * figure_box.width * figure_box.height


def test_plot_draws_on_axes_argument():
    left, right = Figure().subplots(1, 2)
    assert plots.ranking(make_results(), right) is right
    assert right.lines
    assert not left.lines


def test_truncated_ranking_includes_best_of_each_method():
    configs = [*make_config_grid(k=range(1, 31)), "aspg"]
    ax = plots.ranking(make_results(configs, error=lambda _, config: config.get("k", 50) / 100))
    labels = get_row_labels(ax)
    assert labels[:2] + labels[-1:] == ["1. gmm-bic k=1", "2. gmm-bic k=2", "31. aspg"]
    assert [[50, 11]] in get_line_points(ax)


def test_grid_is_plotted_as_one_oracle_line():
    def compute_error(segment, config):
        best_k = 3 if segment["duration"] == 100 else 9
        return abs(config["k"] - best_k) / 100 + 0.01

    ax = plots.error_by_duration(make_results(make_config_grid(k=range(1, 8)), error=compute_error))
    assert list(get_legend_handles(ax)) == ["gmm-bic, best of 7 (oracle)"]
    assert get_line_points(ax) == [[[0, 1], [1, 3]]]


def test_corpora_plot_distinguishes_configurations_of_one_method():
    handles = get_legend_handles(plots.corpora(make_results(make_config_grid(k=(4, 8)))))
    assert len({handle.get_fillstyle() for handle in handles.values()}) == len(handles) == 2


def test_cells_and_points_are_positioned_by_parameter_value():
    results = make_results(
        make_config_grid(k=(16, 4), g=(5, 3)),
        error=lambda _, config: (config["k"] + config["g"] / 10) / 100,
    )
    ax = plots.heat_map(results)
    assert get_row_labels(ax) == ["4", "16"]
    np.testing.assert_allclose(ax.collections[0].get_array(), [[4.3, 4.5], [16.3, 16.5]])
    assert [[4, 4.5], [16, 16.5]] in get_line_points(plots.parameter_curves(results, axis="k"))
    ax = plots.error_by_seconds_per_gaussian(results, where={"duration": 100})
    assert [80 / (4 * 5), 4.5] in get_line_points(ax)[0]


def test_purity_plot_matches_trace():
    results = make_results(["binary-key"], durations=[math.inf], error=lambda *_: 0.1)
    ax = plots.purity_by_iteration(add_trace(results, [4] * 6))
    purity_points, error_points = get_line_points(ax)
    assert [y for _, y in purity_points] == [95] * 4
    assert [y for _, y in error_points] == [20, 10, 0, 10]


def test_speaker_counts_show_percentage_of_segments():
    ax = plots.speaker_counts(make_results(["aspg"]))
    assert [text.get_position() for text in ax.texts if text.get_text() == "100"] == [(-1, 0)]


def test_method_color_is_independent_of_other_plotted_methods():
    results = make_results(["custom-a", "aspg", "custom-b", "ccr"])
    all_handles = get_legend_handles(plots.error_by_duration(results))
    assert len({line.get_color() for line in all_handles.values()}) == 4
    filtered_plot = plots.accuracy_against_speed(results, where={"method": "custom-b"})
    filtered_handles = get_legend_handles(filtered_plot)
    assert filtered_handles["custom-b"].get_color() == all_handles["custom-b"].get_color()
    other_run_handles = get_legend_handles(plots.error_by_duration(make_results(["ccr"])))
    assert other_run_handles["ccr"].get_color() == all_handles["ccr"].get_color()


@pytest.mark.parametrize("name", ["$x_{$", r"a\$b$", "_hidden"])
def test_user_text_is_drawn_verbatim(name):
    ax = plots.error_by_duration(make_results([name], dataset=name))
    svg = io.StringIO()
    style.save_figure(ax.figure, svg, "svg")
    assert f">{name}</text>" in svg.getvalue()
    assert f">DER on {name}</text>" in svg.getvalue()


def test_subtitle_counts_failed_results():
    results = make_results(
        status=lambda segment, _: FAILED if segment["recording"] == "dev0" else DONE
    )
    assert any("2 failed" in text.get_text() for text in plots.ranking(results).texts)


def test_error_names_missing_parameter():
    with pytest.raises(HarnessError, match="no selected method has the parameter 'theta'"):
        plots.parameter_curves(make_results())


def convert_deciseconds_to_turns(rows):
    return Turns.of(
        (start / 10, (start + duration) / 10, speaker) for start, duration, speaker in rows
    )


TURNS = st.lists(
    st.tuples(st.integers(0, 200), st.integers(1, 60), st.sampled_from("abc")), max_size=10
).map(convert_deciseconds_to_turns)


@given(TURNS, TURNS, st.sampled_from(list(PROTOCOLS.values())))
def test_timeline_errors_match_scorer(reference, hypothesis, protocol):
    uem = as_spans([(1, 9), (12, 24)])
    parts = Scorer(reference, uem, [protocol], compiled=False).score(hypothesis)[0]
    errors = locate_errors(reference, hypothesis, uem, protocol)
    seconds = [errors.seconds[error_type] for error_type in ("miss", "false alarm", "confusion")]
    assert [errors.scored_seconds, *seconds] == pytest.approx(parts[:4], abs=1e-5)

"""The report, including how a browser without network access renders it."""

import html
import json
import os
import re
import subprocess

import pytest

import harness
from harness.analysis import plots
from harness.common.errors import HarnessError
from harness.store.schema import DONE, FAILED, PENDING
from harness_datasets.formats import format_rttm
from harness_datasets.turns import Turns
from tests.browser import CHROMIUM_FLAGS
from tests.harness.analysis.synthetic import make_results, make_results_with_all_axes
from tests.harness.store.imported_runs import import_with_der
from tests.support import limit_file_size, require_program, run_cli

INJECTED_SCRIPT = "<script>document.title='run'</script>"
INSPECTION_SCRIPT = """<script>addEventListener("load", () => {
  const mapElements = (selector, read) => [...document.querySelectorAll(selector)].map(read);
  const getLink = (element) => element.src ?? element.href.baseVal ?? element.getAttribute("href");
  const navigationTargets = mapElements("nav a", (anchor) => document.querySelector(anchor.hash));
  document.body.textContent = JSON.stringify({
    title: document.title,
    script_count: document.scripts.length,
    sections: mapElements("h2", (heading) => heading.textContent),
    figure_widths: mapElements("figure svg", (svg) => svg.getBoundingClientRect().width),
    figure_texts: mapElements("svg text", (text) => text.textContent),
    cells: mapElements("td", (cell) => cell.textContent),
    links: mapElements("[src], [*|href]", getLink),
    broken_link_count: navigationTargets.filter((target) => !target).length,
    overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
  });
})</script>"""


def inspect_in_browser(page_path, width=1280):
    """Load the page in Chromium and return the values that `INSPECTION_SCRIPT` collects.

    The content security policy is removed, so that an injected script would run.
    """
    policy_pattern = '<meta http-equiv="Content-Security-Policy".*?>'
    text, policy_count = re.subn(policy_pattern, "", page_path.read_text())
    assert policy_count == 1
    instrumented_path = page_path.with_name("instrumented.html")
    instrumented_path.write_text(text + INSPECTION_SCRIPT)
    profile_directory = page_path.parent / "profile"
    command = [require_program("chromium"), *CHROMIUM_FLAGS, f"--user-data-dir={profile_directory}"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    command += [f"--window-size={width},900", "--dump-dom", instrumented_path.as_uri()]
    process = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    body = re.search("<body>(.*)</body>", process.stdout, re.DOTALL)[1]
    return json.loads(html.unescape(body))


def get_section_titles(page):
    return [section.title for section in page.sections]


def write_rttm(path, change_time):
    """Write two recordings. The second has markup in its names and a speaker change."""
    turns = [
        ("plain", "a", 0, 100),
        ("<script>", "$a$", 0, change_time),
        ("<script>", INJECTED_SCRIPT, change_time, 100),
    ]
    path.write_text(
        "".join(
            f"SPEAKER {recording} 1 {start} {end - start} <NA> <NA> {speaker} <NA> <NA>\n"
            for recording, speaker, start, end in turns
        )
    )
    return path


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    """A run of two imported systems. The better one has 10 s of confusion in one recording."""
    directory = tmp_path_factory.mktemp("report")
    reference = write_rttm(directory / "ref.rttm", 50)
    for name, change_time in (("worse", 70), (f"</svg>{INJECTED_SCRIPT}", 60)):
        hypothesis = write_rttm(directory / "hyp.rttm", change_time)
        harness.import_system(directory / "run", hypothesis, name=name, reference=reference)
    return directory / "run"


def test_all_sections_render_without_network(tmp_path):
    page = harness.report(make_results_with_all_axes(), tmp_path / "report.html")
    rendered = inspect_in_browser(tmp_path / "report.html", width=600)
    assert rendered["sections"] == [
        *("Ranking", "Breakdowns", "Duration", "k × g", "Seconds per Gaussian", "ASPG fit"),
        *("θ and other parameters", "Purity", "Speaker counts", "Speed", "Corpora"),
        *("Failures", "Provenance"),
    ]
    assert len(rendered["figure_widths"]) == len(page.figures)
    assert min(rendered["figure_widths"]) > 400
    assert all(link.startswith(("#", "data:")) for link in rendered["links"])
    assert (rendered["broken_link_count"], rendered["overflow"]) == (0, 0)


def test_names_are_escaped_and_worst_segment_is_plotted(run_directory, tmp_path):
    options = ["--protocol", "full", "--figures", tmp_path / "figures"]
    run_cli("report", run_directory, "--out", tmp_path / "report.html", *options)
    rendered = inspect_in_browser(tmp_path / "report.html")
    assert rendered["script_count"] == 1
    assert rendered["title"].startswith("Speaker diarization on")
    figure_texts = set(rendered["figure_texts"])
    assert {INJECTED_SCRIPT, "$a$", "confusion 10.0 s", "miss 0.0 s"} <= figure_texts
    assert f"</svg>{INJECTED_SCRIPT}: DER 10.0% (imported speech)" in figure_texts
    assert {"<script>, 0 to 100 s", "worse: DER 20.0% (imported speech)"} <= figure_texts
    assert "Breakdowns" in rendered["sections"]
    best_method, der, _, second_method = rendered["cells"][2:6]
    assert (best_method, der, second_method) == (f"</svg>{INJECTED_SCRIPT}", "5.00", "worse")
    assert (tmp_path / "figures" / "timeline-1-script.pdf").read_bytes().startswith(b"%PDF")


@pytest.mark.parametrize(("format", "signature"), [("png", b"\x89PNG"), ("SVG", b"<?xml")])
def test_figures_are_saved_in_requested_format(tmp_path, format, signature):
    page = harness.report(make_results(durations=[100]), figures=tmp_path, figure_format=format)
    expected_titles = ["Ranking", "Breakdowns", "Speaker counts", "Speed", "Failures", "Provenance"]
    assert get_section_titles(page) == expected_titles
    assert [path.read_bytes().startswith(signature) for path in tmp_path.iterdir()] == [True] * 3


def test_full_disk_keeps_previous_figures(tmp_path):
    page = harness.report(make_results(durations=[100]))
    page.save_figures(tmp_path, "svg")
    contents = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with limit_file_size(100), pytest.raises(OSError, match=r"\.svg"):
        page.save_figures(tmp_path, "svg")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == contents


def test_header_lists_failures_and_section_lists_causes(clips, tmp_path):
    methods = ["tests.harness.example_methods:simulate_fault", "single-speaker"]
    parameters = {"fault": "none,raises"}
    harness.sweep(
        clips, durations="full", method=methods, parameters=parameters, out=tmp_path, workers=1
    )
    header, body = harness.report(tmp_path).render_html().split("<main>")
    assert "fault=raises on 2 segments" in header
    assert "simulated failure" in body.split("<h2>Failures")[1]
    assert "numpy" in body.split("<h2>Provenance")[1]


@pytest.mark.parametrize("status", [FAILED, PENDING])
def test_report_supports_unfinished_runs(status):
    empty_page = harness.report(make_results(status=lambda *_: status))
    assert get_section_titles(empty_page) == ["Failures", "Provenance"]
    partial_results = make_results_with_all_axes(
        names=["dev"], status=lambda _, config: DONE if config["method"] == "aspg" else status
    )
    assert "1. aspg" in harness.report(partial_results).render_html()


def test_worst_segments_and_breakdowns_match_table(tmp_path):
    """The short recording has the higher DER, and the long one more seconds of error."""
    ends = {"long": 100, "short": 10}
    reference = {name: Turns.of([(0, end, "a")]) for name, end in ends.items()}
    (tmp_path / "ref.rttm").write_text(format_rttm(reference))
    long_names = [f"{'x' * 30} threshold={value} {'y' * 30}" for value in (1, 2)]
    for name, start in zip(long_names, (4, 5), strict=True):
        turns = {"long": Turns.of([(2 * start, 100, "s")]), "short": Turns.of([(start, 10, "s")])}
        harness.import_system(tmp_path / "run", turns, name=name, reference=tmp_path / "ref.rttm")
    page = harness.report(tmp_path / "run", protocol="full", worst=1)
    assert harness.table(tmp_path / "run", worst=1).records()[0]["recording"] == "short"
    assert [name for name in page.figures if "timeline" in name] == ["timeline-1-short"]

    ranking_ax = page.sections[0].figures.popitem()[1]
    labels = [" ".join(label.get_text().split()) for label in ranking_ax.get_yticklabels()]
    assert labels == [f"1. {long_names[0]}", f"2. {long_names[1]}"]
    causes = page.sections[1].tables[0]
    assert list(causes.header[0]) == ["metric", *long_names]
    assert ["Undetected speech (%)", "10.91", "13.64"] in causes.rows
    ax = plots.error_timeline(tmp_path / "run", segment="long", config=long_names, protocol="full")
    assert f"{long_names[1]}: DER 10.0% (imported speech)" in [text.get_text() for text in ax.texts]


@pytest.mark.parametrize("metric", ["nmi", "speaker_count_accuracy"])
def test_report_ranks_by_metric_computed_on_request(run_directory, metric):
    page = harness.report(run_directory, metric=metric, worst=1)
    expected = harness.table(run_directory, metric=metric).to_pandas()[metric].max()
    assert page.sections[0].summary_tables[0].rows[0][3] == f"{100 * expected:.2f}"


def test_report_rejects_non_html_output_path(run_directory):
    with pytest.raises(HarnessError, match="one HTML file"):
        harness.report(run_directory, run_directory / "journal")


def test_breakdowns_pool_corpora(tmp_path):
    import_with_der(tmp_path / "run", "mine", 10, corpus="calls")
    import_with_der(tmp_path / "run", "mine", 30, corpus="shows")
    page = harness.report(tmp_path / "run", pool="all", protocol="full", worst=0)
    (table,) = next(section.tables for section in page.sections if section.title == "Breakdowns")
    assert "calls+shows" in table.title
    assert table.rows[0] == ["DER (%)", "20.00"]


def test_report_takes_the_selection_and_scoring_keywords_of_table(tmp_path):
    import_with_der(tmp_path / "run", "mine", 10, corpus="calls")
    import_with_der(tmp_path / "run", "other", 20, corpus="calls")
    import_with_der(tmp_path / "run", "mine", 30, corpus="shows")
    page = harness.report(
        tmp_path / "run", method="mine", dataset="calls", durations="full", collar=0.5, worst=0
    )
    (table,) = next(section.tables for section in page.sections if section.title == "Breakdowns")
    # The collars leave 8 s of each recording, and 0.5 s of its 1 s of confusion.
    assert table.rows[0] == ["DER (%)", "6.25"]

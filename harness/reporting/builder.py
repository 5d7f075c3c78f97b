"""`harness report`: assemble the sections that the results support into a page."""

from pathlib import Path

from harness.analysis.plots.plot_data import attach_method_names
from harness.analysis.plots.style import disable_pyplot
from harness.analysis.query import footnotes
from harness.analysis.query.aggregation import validate_metric
from harness.analysis.query.breakdown_inputs import BreakdownInputs
from harness.analysis.query.breakdowns import BreakdownQuery
from harness.analysis.query.corpus_pooling import pool_corpora
from harness.analysis.query.filters import (
    Names,
    Where,
    combine_filters,
    list_requested_methods,
    select_results,
)
from harness.analysis.query.loading import RunSources, load_results
from harness.common.errors import HarnessError
from harness.common.parameter_values import Values
from harness.reporting.html_files import validate_page_path
from harness.reporting.html_page import (
    Page,
    format_page_title,
    validate_figure_format,
)
from harness.reporting.sections.breakdowns import build_breakdowns_section
from harness.reporting.sections.provenance import build_failures_section, build_provenance_section
from harness.reporting.sections.results import build_result_sections
from harness.reporting.sections.searches import build_search_sections
from harness.reporting.sections.worst_segments import build_worst_segments_section
from harness.scoring.metrics import PARTS
from harness.scoring.protocol import Protocol, resolve_protocol


@disable_pyplot()
def report(
    runs: RunSources,
    out: str | Path | None = None,
    *,
    metric: str = "der",
    baseline: str | None = None,
    protocol: str | Protocol | None = None,
    collar: float | None = None,
    skip_overlap: bool | None = None,
    scorer: str | None = None,
    method: Names | None = None,
    dataset: Names | None = None,
    durations: Values = None,
    where: Where = (),
    pool: Names = (),
    worst: int = 4,
    figures: str | Path | None = None,
    figure_format: str = "pdf",
    program_output: bool = False,
    audio: str | Path | bool = False,
) -> Page:
    """Build a self-contained HTML report on one or more runs.

    Parameters
    ----------
    runs : Dataset, path or list of them
        Results or run directories. The runs may be unfinished.
    out : path, optional
        The HTML file to write. By default, the page is only returned.
    metric : str
        The metric to rank and plot.
    baseline : str, optional
        The configuration that paired differences refer to, as in `harness.compare`.
    protocol, collar, skip_overlap, scorer
        The scoring protocol, as in `harness.table`.
    method, dataset, durations, where
        Filters, as in `harness.table`.
    pool : str or list of str
        Corpora to pool, as in `harness.table`.
    worst : int
        The number of worst segments to draw as timelines. These require run directories.
    figures : path, optional
        A directory in which to save each figure as a file.
    figure_format : {"pdf", "svg", "png"}
        The format of the files in `figures`.
    program_output : bool
        Whether to include the last lines that each failed method printed, which may be private.
    audio : path, str or bool
        Whether to embed 30 s of each worst segment, or the directory or corpus that has the audio.

    Returns
    -------
    Page
        The report, with `save(path)` and the matplotlib `figures` by name.
    """
    validate_metric(metric)
    validate_figure_format(figure_format)
    if out is not None:
        validate_page_path(Path(out).expanduser())
    if worst < 0:
        raise HarnessError(f"worst (--worst) must be a number of segments, 0 or more, got {worst}")
    protocol = resolve_protocol(protocol, collar, skip_overlap, scorer)
    where = combine_filters(where, method=method, dataset=dataset, duration=durations)
    methods = list_requested_methods(where, baseline)
    inputs = BreakdownInputs(PARTS, f"metric={metric!r}", reference=None)
    loaded = load_results(runs, protocol=protocol, methods=methods, extend_run=inputs.register_run)
    loaded = select_results(attach_method_names(loaded), where)
    loaded = BreakdownQuery([metric], inputs=inputs).add_ranking_parts(loaded)
    unpooled_results = inputs.drop_variables(loaded)
    results = pool_corpora(unpooled_results, pool)
    ranking_section, *other_sections = build_result_sections(results, metric, baseline)
    sections = [
        ranking_section,
        build_breakdowns_section(runs, loaded, inputs, metric, pool),
        *other_sections,
        *build_search_sections(unpooled_results),
        build_worst_segments_section(runs, unpooled_results, metric, worst, audio),
        build_failures_section(runs, unpooled_results, program_output=program_output),
        build_provenance_section(runs, unpooled_results),
    ]
    page = Page(
        title=format_page_title("Speaker diarization", results),
        notes=[
            " ".join(footnotes.describe_scoring_setup(results)),
            " ".join(footnotes.describe_coverage(results)),
        ],
        alerts=footnotes.describe_unfinished(results),
        sections=[section for section in sections if section is not None],
    )
    if out is not None:
        page.save(out)
    if figures is not None:
        page.save_figures(figures, figure_format)
    return page

"""Imseng and Friedland (2009): Figures 2 to 5, the fit of Section V, and Tables I to IV."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from harness.analysis import plots
from harness.analysis.aspg.fitted_rule import DEFAULT_RULE_NAME, Fit
from harness.analysis.aspg.fitting import fit
from harness.analysis.query.loading import load_results
from harness.analysis.query.parameter_selection import have_common_recordings
from harness.analysis.tables.metric_table import table
from harness.experiment.planning.grid import PAPER_DURATIONS, DatasetName, Grid
from harness.papers.imseng2009_claims import (
    METRIC,
    PAPER_METHODS,
    evaluate_development_claims,
    evaluate_generalization_claims,
)
from harness.papers.imseng2009_tables import build_tables_section
from harness.papers.study import GridRunner, Study, StudyReport, split_by_corpus
from harness.reporting.html_page import Section, assign_file_stems
from harness.reporting.sections.results import build_fit_section
from harness_engines.gmm_bic.methods import FEATURES
from harness_engines.gmm_bic.parameters import GmmBic

TITLE = "Imseng and Friedland (2009)"


class GridSettings(NamedTuple):
    """The durations and parameter values of the search grid, and the values for Figure 3."""

    durations: str
    search_parameters: dict[str, str]
    factor_parameters: dict[str, str]


FULL_SETTINGS = GridSettings(
    "50,100,150,200,250,300,400,500,full",
    {"k": "2,3,4,6,8,12,16,24", "g": "2:6"},
    {"em_iterations": "3,5,7", "min_duration": "1.5,2.5,3.5", "k": "4,8,16", "g": "2,4,6"},
)
QUICK_SETTINGS = GridSettings(
    "50,100,300,500,full",
    {"k": "2,4,8,16", "g": "2,4,6"},
    {"em_iterations": "3,7", "min_duration": "1.5,3.5", "k": "4,16", "g": "2,6"},
)


def build_grids(study: Study) -> dict[str, Grid]:
    """Build the grids that do not depend on the fitted rule, by name."""
    durations, search_parameters, factor_parameters = _get_grid_settings(study)
    datasets = [study.development_dataset]
    methods = ["single-speaker", "baseline", "aspg", "gmm-bic"]
    grids = {
        "search": study.make_grid(datasets, durations, methods, search_parameters),
        "factors": study.make_grid(datasets, "100", ["gmm-bic"], factor_parameters),
    }
    if study.evaluation_datasets:
        grids["evaluation"] = study.make_grid(
            study.evaluation_datasets, PAPER_DURATIONS, PAPER_METHODS
        )
    return grids


def analyze_results(
    study: Study, results: Mapping[str, xr.Dataset], run_grid: GridRunner
) -> StudyReport:
    """Fit the ASPG rule, sweep it, and build the paper's figures, tables and claims.

    Parameters
    ----------
    study : Study
        The user's settings.
    results : mapping of str to Dataset
        The results of each grid from `build_grids`.
    run_grid : callable
        Sweeps an additional grid and returns its results.

    Returns
    -------
    StudyReport
    """
    search_results = results["search"]
    rule = fit(search_results)
    rule_path = rule.save(study.run_directory / f"{DEFAULT_RULE_NAME}.toml")

    def run_fitted_rule(datasets: Sequence[DatasetName], durations: str) -> xr.Dataset:
        rule_results = run_grid(study.make_grid(datasets, durations, [rule_path]))
        # The rule is an oracle on the recordings that it was fitted on.
        is_oracle = have_common_recordings(rule_results, search_results)
        oracle_mask = np.full(rule_results.sizes["config"], is_oracle)
        return rule_results.assign_coords(oracle=("config", oracle_mask))

    rule_results = run_fitted_rule([study.development_dataset], _get_grid_settings(study).durations)
    development_results = load_results([search_results, rule_results])
    sections = _build_figure_sections(study, results, development_results, rule)
    claims = evaluate_development_claims(development_results, results["factors"], rule)
    if study.evaluation_datasets:
        rule_results = run_fitted_rule(study.evaluation_datasets, PAPER_DURATIONS)
        results_by_corpus = split_by_corpus(load_results([results["evaluation"], rule_results]))
        for corpus, corpus_results in results_by_corpus.items():
            claims += evaluate_generalization_claims(corpus, corpus_results)
        sections.append(build_tables_section(results_by_corpus, rule))
    return StudyReport(claims, sections, _describe_departures(study))


def _get_grid_settings(study: Study) -> GridSettings:
    return QUICK_SETTINGS if study.quick else FULL_SETTINGS


def _build_figure_sections(
    study: Study, results: Mapping[str, xr.Dataset], development_results: xr.Dataset, rule: Fit
) -> list[Section]:
    def plot_by_duration(*methods: str) -> Axes:
        where = {"method": methods}
        return plots.error_by_duration(development_results, metric=METRIC, where=where)

    box_plots = [
        (f"figure 3 {parameter}", plots.box_plot(results["factors"], axis=parameter, metric=METRIC))
        for parameter in _get_grid_settings(study).factor_parameters
    ]
    scatter_plot = plots.error_by_seconds_per_gaussian(results["search"], metric=METRIC)
    error_table = table(
        development_results,
        metric=METRIC,
        where={"method": ["single-speaker", "baseline", "aspg", DEFAULT_RULE_NAME]},
        intervals=False,
    )
    return [
        Section(
            "Figure 2",
            ["The baseline on short segments, compared with assigning all speech to one speaker."],
            figures={"figure-2": plot_by_duration("baseline", "single-speaker")},
        ),
        Section(
            "Figure 3",
            ["The results of one grid, grouped by each parameter in turn."],
            figures=assign_file_stems(box_plots),
        ),
        Section(
            "Figure 4", ["Every k and g at every duration."], figures={"figure-4": scatter_plot}
        ),
        build_fit_section(rule),
        Section(
            "Figure 5",
            ["Both rules on the development corpus, where the fitted rule is an oracle."],
            figures={"figure-5": plot_by_duration("baseline", "aspg", DEFAULT_RULE_NAME)},
            tables=error_table.build_text_tables(),
        ),
    ]


def _format_parameters(parameters: Mapping[str, str]) -> str:
    return "; ".join(f"{name} {values}" for name, values in parameters.items())


def _describe_departures(study: Study) -> list[str]:
    durations, search_parameters, factor_parameters = _get_grid_settings(study)
    corpora_note = (
        "Corpora: the paper tunes on the RT-06 development set, and evaluates on RT-06, RT-07 and "
        "RT-09."
    )
    if not study.evaluation_datasets:
        corpora_note += " No --eval was given, so Tables I to IV are omitted."
    segments_note = (
        f"Segments: consecutive cuts of {durations} s, without the remainder. The paper cuts at "
        "random."
    )
    if study.quick:
        segments_note += " --quick omits four of its durations."
    return [
        corpora_note,
        f"Speech regions: {study.sad}. The paper uses ICSI's own detector.",
        "Scoring: a collar of 0.25 s, without overlapped speech. The paper states no protocol.",
        segments_note,
        f"Grids: {_format_parameters(search_parameters)} for the fit, and "
        f"{_format_parameters(factor_parameters)} for Figure 3. The paper's text does not list "
        "its values.",
        "Engine: reimplemented from the description. It tests a shortlist of 3 pairs before a "
        "merge, initializes its mixtures by splitting, and ends with a minimum duration of 1.5 s. "
        "Rules round k to the nearest integer from 1 to 64, and k is limited to the number of "
        "minimum-duration turns that fit in the speech.",
        f"Features: {FEATURES.coefficients} MFCCs from {FEATURES.bands} mel bands, normalized in "
        "each segment. The paper does not specify them.",
        f"Frame subsampling: with more than {GmmBic().search_seconds:g} s of speech, clustering "
        "uses every n-th frame. The paper uses all frames.",
        "Beamforming: the mdm condition uses a GCC-PHAT delay-and-sum beamformer written for this "
        "project. The paper uses the enhanced channel of ICSI's front end.",
        "Fit: seconds per Gaussian are computed from the k that the engine used. The fit's g has "
        "the lowest regret over the durations; the paper selects g from box plots. The intervals "
        "and the null distribution of r are additions.",
    ]

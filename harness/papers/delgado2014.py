"""Delgado and others (2014): Tables 1 and 2, Figure 1, and the paper's claims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import xarray as xr

from harness.analysis import plots
from harness.analysis.query import aggregation, footnotes
from harness.analysis.query.coordinates import BLOCK_AXES, format_coordinate
from harness.analysis.query.cubes import expand_iterations
from harness.analysis.query.filters import select_results
from harness.analysis.query.parameter_selection import (
    have_common_recordings,
    select_best_parameters,
    select_tuned_parameters,
)
from harness.analysis.statistics.formatting import format_metric_value
from harness.common.parameter_values import Values
from harness.common.table_formats import TextTable
from harness.experiment.planning.grid import Grid
from harness.papers.claims import Claim, PooledMetric, evaluate_less_than_claim
from harness.papers.study import GridRunner, Study, StudyReport, split_by_corpus
from harness.reporting.html_page import Section, assign_file_stems
from harness_engines.mfcc import Mfcc

TITLE = "Delgado and others (2014)"

K_VALUES = SMALL_K, LARGE_K = 25, 50
"""The numbers of initial clusters, which the paper calls N_init."""

T_TEST_METHOD = "binary-key"
BEST_ITERATION_METHOD = "binary-key-oracle"
ILP_METHOD = "binary-key-ilp"
PUREST_ILP_METHOD = "binary-key-ilp-oracle"

# A system is a method combined with a way to select its iteration or θ.
SYSTEM_DESCRIPTIONS = {
    "t_test": "T-test stop",
    "best_iteration": "Best iteration of each show (oracle)",
    "ilp_best_theta": "ILP on the purest iteration, best θ (oracle)",
    "ilp_theta_per_show": "ILP on the purest iteration, each show's best θ (oracle)",
    "ilp_tuned_theta": "ILP on an iteration chosen by rule, θ tuned on {tuning_corpus}",
}
# In percent, by system and k.
PUBLISHED_DER = {
    ("t_test", SMALL_K): "about 21",
    ("best_iteration", SMALL_K): "9.47",
    ("best_iteration", LARGE_K): "10.60",
    ("ilp_best_theta", SMALL_K): "15.10 (θ=0.63)",
    ("ilp_best_theta", LARGE_K): "16.26 (θ=0.66)",
    ("ilp_theta_per_show", SMALL_K): "9.57",
    ("ilp_theta_per_show", LARGE_K): "10.20",
}
_COLUMN_HEADINGS = {"theta": "θ", "speakers_found": "clusters", "purity": "purity", "der": "DER"}


@dataclass(frozen=True)
class _CorpusResults:
    """The results on one corpus. Each entry of `systems` has one configuration for each k."""

    name: str
    results: xr.Dataset
    systems: Mapping[str, xr.Dataset]
    tuning_corpus: str

    def pool_metric(self, system: str, k: int = SMALL_K, metric: str = "der") -> PooledMetric:
        return PooledMetric.from_results(self.systems[system], metric, k=k)

    def get_selected_thetas(self, system: str, k: int) -> list[str]:
        """Return the θ that `system` selected for each show."""
        results = self.systems[system]
        config_mask = format_coordinate(results, "k") == str(k)
        return list(results["chosen_theta"].to_numpy()[:, config_mask].ravel())

    def build_footnotes(self) -> list[str]:
        return [
            *footnotes.describe_scoring_setup(self.results),
            *footnotes.describe_coverage(self.results),
            *footnotes.describe_unfinished(self.results),
        ]


class _ColumnGroup(NamedTuple):
    """Adjacent columns of a per-show table. `quantities` are metric names or "theta"."""

    heading: str
    system: str
    k: int
    quantities: Sequence[str]


def build_grids(study: Study) -> dict[str, Grid]:
    """Build the paper's single grid, which covers all corpora."""
    datasets = [study.development_dataset, *study.evaluation_datasets]
    methods = [T_TEST_METHOD, BEST_ITERATION_METHOD, ILP_METHOD, PUREST_ILP_METHOD]
    parameters: dict[str, Values] = {"k": K_VALUES, "theta": _get_theta_range(study)}
    return {"all": study.make_grid(datasets, "full", methods, parameters)}


def analyze_results(
    study: Study, results: Mapping[str, xr.Dataset], run_grid: GridRunner
) -> StudyReport:
    """Build the paper's figure, tables and claims for each corpus, tuning θ on the first.

    Parameters
    ----------
    study : Study
        The user's settings.
    results : mapping of str to Dataset
        The results of each grid from `build_grids`.
    run_grid : callable
        Unused, because this paper needs no additional grid.

    Returns
    -------
    StudyReport
    """
    results_by_corpus = split_by_corpus(results["all"], first_label=study.development_label)
    tuning_results = next(iter(results_by_corpus.values()))
    corpora = [
        _select_systems(name, corpus_results, tuning_results)
        for name, corpus_results in results_by_corpus.items()
    ]
    plotted_methods = {"method": [T_TEST_METHOD, BEST_ITERATION_METHOD, PUREST_ILP_METHOD]}
    theta_plots = assign_file_stems(
        (f"figure 1 {corpus.name}", plots.parameter_curves(corpus.results, where=plotted_methods))
        for corpus in corpora
    )
    purity_plots = assign_file_stems(
        (f"purity {corpus.name}", plots.purity_by_iteration(corpus.results)) for corpus in corpora
    )
    sections = [
        Section("Figure 1", figures=theta_plots, tables=list(map(_build_summary_table, corpora))),
        Section("Table 1", figures=purity_plots, tables=list(map(_build_table_1, corpora))),
        Section("Table 2", tables=list(map(_build_table_2, corpora))),
    ]
    claims = [claim for corpus in corpora for claim in _evaluate_claims(corpus)]
    return StudyReport(claims, sections, _describe_departures(study))


def _get_theta_range(study: Study) -> str:
    return "0.4:0.9:0.05" if study.quick else "0.4:0.9:0.01"


def _select_systems(name: str, results: xr.Dataset, tuning_results: xr.Dataset) -> _CorpusResults:
    # All systems are scored on the same shows, even if one method failed on a show.
    common_results = results.isel(segment=aggregation.get_common_segment_mask(results).any(axis=1))
    t_test_results = select_results(common_results, {"method": T_TEST_METHOD})
    purest_ilp_results = select_results(common_results, {"method": PUREST_ILP_METHOD})
    systems = {
        "t_test": t_test_results,
        "best_iteration": select_results(common_results, {"method": BEST_ITERATION_METHOD}),
        "purest_iteration": select_best_parameters(
            expand_iterations(t_test_results), ["iteration"], "purity", scope="recording"
        ),
        "ilp_best_theta": select_best_parameters(purest_ilp_results, ["theta"]),
        "ilp_theta_per_show": select_best_parameters(
            purest_ilp_results, ["theta"], scope="recording"
        ),
        "ilp_tuned_theta": select_tuned_parameters(
            select_results(common_results, {"method": ILP_METHOD}),
            select_results(tuning_results, {"method": ILP_METHOD}),
            ["theta"],
        ),
    }
    tuning_corpus = format_coordinate(tuning_results, "dataset")[0]
    if have_common_recordings(results, tuning_results):
        tuning_corpus += " (oracle)"
    return _CorpusResults(name, results, systems, tuning_corpus)


def _build_summary_table(corpus: _CorpusResults) -> TextTable:
    def format_der(system: str, k: int) -> str:
        der = str(corpus.pool_metric(system, k))
        if system in ("ilp_best_theta", "ilp_tuned_theta"):
            return f"{der} (θ={corpus.get_selected_thetas(system, k)[0]})"
        return der

    rows = []
    for system, description in SYSTEM_DESCRIPTIONS.items():
        measured = [format_der(system, k) for k in K_VALUES]
        published = [PUBLISHED_DER.get((system, k), "") for k in K_VALUES]
        rows.append([description.format(tuning_corpus=corpus.tuning_corpus), *measured, *published])
    header = ["", *(f"k={k}" for k in K_VALUES), *(f"paper, k={k}" for k in K_VALUES)]
    notes = [
        "The published values are from another corpus, REPERE. Its N_init is k.",
        *corpus.build_footnotes(),
    ]
    return TextTable(f"DER (%) on {corpus.name}", [header], rows, notes)


def _build_table_1(corpus: _CorpusResults) -> TextTable:
    column_groups = [
        _ColumnGroup(f"k={k} {name}", system, k, ("speakers_found", "purity", "der"))
        for k in K_VALUES
        for name, system in (("purest", "purest_iteration"), ("best", "best_iteration"))
    ]
    title = "Table 1. Each show's purest iteration, and its best by DER (oracles)"
    return _build_per_show_table(corpus, title, column_groups)


def _build_table_2(corpus: _CorpusResults) -> TextTable:
    column_groups = [
        _ColumnGroup(f"k={k}", "ilp_theta_per_show", k, ("theta", "speakers_found", "der"))
        for k in K_VALUES
    ]
    title = "Table 2. The ILP on the purest iteration, at each show's best θ (oracle)"
    return _build_per_show_table(corpus, title, column_groups)


def _build_per_show_table(
    corpus: _CorpusResults, title: str, column_groups: Sequence[_ColumnGroup]
) -> TextTable:
    """Build a table with two header rows, a row per show, the pooled row and the published row."""
    shows = format_coordinate(corpus.systems["t_test"], "recording")
    speaker_counts = _format_column(corpus, "t_test", SMALL_K, "speakers_present")
    columns = [
        ["", "show", *shows, "overall", "paper, overall"],
        ["", "speakers", *speaker_counts, ""],
    ]
    for heading, system, k, quantities in column_groups:
        for index, quantity in enumerate(quantities):
            headings = [heading if index == 0 else "", _COLUMN_HEADINGS[quantity]]
            published = PUBLISHED_DER.get((system, k), "") if quantity == "der" else ""
            columns.append([*headings, *_format_column(corpus, system, k, quantity), published])
    rows = list(zip(*columns, strict=True))
    notes = [
        "Rates are in percent. The published values are from another corpus.",
        *corpus.build_footnotes(),
    ]
    return TextTable(f"{title}, on {corpus.name}", rows[:2], rows[2:], notes)


def _format_column(corpus: _CorpusResults, system: str, k: int, quantity: str) -> list[str]:
    """Format `quantity` for each show, followed by its pooled value if it is a rate."""
    if quantity == "theta":
        return [*corpus.get_selected_thetas(system, k), ""]
    results = corpus.systems[system]
    pooled_by_show = aggregation.pool_segments(results, [*BLOCK_AXES, "recording"])
    all_values = aggregation.compute_metric(pooled_by_show, quantity).to_numpy()
    values = all_values[:, format_coordinate(results, "k") == str(k)].ravel()
    if quantity.startswith("speakers"):
        return [*(f"{value:.0f}" for value in values), ""]
    pooled_value = str(corpus.pool_metric(system, k, quantity))
    return [*(format_metric_value(value, quantity) for value in values), pooled_value]


def _evaluate_claims(corpus: _CorpusResults) -> list[Claim]:
    def evaluate_claim(
        claim: str, paper: str, left: PooledMetric, right: PooledMetric, margin: float = 0
    ) -> Claim:
        return evaluate_less_than_claim(claim, paper, corpus.name, left, right, margin)

    return [
        evaluate_claim(
            "The best iteration has fewer clusters than the purest",
            "in 27 of 28 shows",
            corpus.pool_metric("best_iteration", metric="speakers_found"),
            corpus.pool_metric("purest_iteration", metric="speakers_found"),
        ),
        evaluate_claim(
            "The highest purity is lower with k=25 than with k=50",
            "Table 1",
            corpus.pool_metric("purest_iteration", SMALL_K, "purity"),
            corpus.pool_metric("purest_iteration", LARGE_K, "purity"),
        ),
        evaluate_claim(
            "The best iteration's DER is lower with k=25 than with k=50",
            "9.47 vs. 10.60",
            corpus.pool_metric("best_iteration", SMALL_K),
            corpus.pool_metric("best_iteration", LARGE_K),
        ),
        evaluate_claim(
            "The ILP's DER is lower with k=25 than with k=50",
            "15.10 vs. 16.26",
            corpus.pool_metric("ilp_best_theta", SMALL_K),
            corpus.pool_metric("ilp_best_theta", LARGE_K),
        ),
        evaluate_claim(
            "The ILP (oracle) outperforms the T-test",
            "by about 6",
            corpus.pool_metric("ilp_best_theta"),
            corpus.pool_metric("t_test"),
        ),
        evaluate_claim(
            "The best iteration outperforms the ILP at one θ",
            "9.47 vs. 15.10",
            corpus.pool_metric("best_iteration"),
            corpus.pool_metric("ilp_best_theta"),
        ),
        evaluate_claim(
            "The best θ depends on the show: per-show selection lowers DER by over 1 point",
            "9.57 vs. 15.10",
            corpus.pool_metric("ilp_theta_per_show"),
            corpus.pool_metric("ilp_best_theta"),
            margin=-0.01,
        ),
        evaluate_claim(
            "With each show's best θ, the ILP's DER exceeds the best iteration's by under 1 point",
            "9.57 vs. 9.47",
            corpus.pool_metric("ilp_theta_per_show"),
            corpus.pool_metric("best_iteration"),
            margin=0.01,
        ),
        evaluate_claim(
            f"The ILP by rule, θ from {corpus.tuning_corpus}, outperforms the T-test",
            "not evaluated",
            corpus.pool_metric("ilp_tuned_theta"),
            corpus.pool_metric("t_test"),
        ),
    ]


def _describe_departures(study: Study) -> list[str]:
    from harness_engines.binary_key.stopping import MAX_T_TEST_SEGMENTS  # numba imports slowly

    return [
        "Corpus: the paper uses the 28 shows of REPERE's phase 1 test set.",
        f"Speech regions: {study.sad}. The paper takes them from the reference.",
        "Scoring: without overlapped speech, as in the paper, and with a collar of 0.25 s, which "
        "it does not state.",
        "Purity is the sum of the clusters' time-weighted purities; the paper says their average.",
        "The ILP adds the dispersion term, which Equation 3 subtracts, and assigns clusters only "
        "to centers. As printed, every cluster would be assigned to its farthest neighbor.",
        "Engine: reimplemented from the description. Features are normalized in each show, and "
        "neither a 1 s segment nor its context crosses a pause.",
        f"Features: the MFCCs are computed from {Mfcc.bands} mel bands. The paper does not specify "
        "the filterbank.",
        f"T-test: it uses an evenly spaced sample of at most {MAX_T_TEST_SEGMENTS:,} segments. The "
        "paper describes no sampling.",
        f"θ takes the values {_get_theta_range(study)}; ties are resolved to the lowest.",
        "The paper gives its T-test DER only in a plot, and as about 6 points above the ILP's.",
        "The ILP on an iteration chosen by rule is an addition: it needs no reference. "
        "Claims that name no k are tested with k=25.",
    ]

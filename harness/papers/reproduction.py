"""`harness reproduce`: sweep a paper's grids into one run, and compare with its results."""

import copy
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import xarray as xr

from harness.analysis.plots.style import disable_pyplot
from harness.analysis.query import footnotes
from harness.analysis.query.aggregation import get_common_segment_mask, sum_by_group
from harness.analysis.query.coordinates import factorize_coordinates
from harness.analysis.query.loading import load_results
from harness.common.errors import HarnessError, make_unknown_name_error
from harness.common.limits import DEFAULT_TIME_LIMIT
from harness.common.table_display import TabularResult
from harness.common.table_formats import Record, TextTable
from harness.experiment.planning.dry_run import DryRun
from harness.experiment.planning.grid import DatasetName, Grid, ensure_list
from harness.experiment.planning.plan_builder import load_datasets
from harness.experiment.sweep import Sweep
from harness.papers import delgado2014, imseng2009
from harness.papers.claims import Claim, build_claims_table
from harness.papers.study import Study, StudyReport
from harness.reporting.html_page import Page, Section, format_page_title, validate_figure_format
from harness.reporting.sections.provenance import build_failures_section, build_provenance_section
from harness.reporting.sections.subsets import CORPUS_AXES
from harness.store.run_status import status
from harness.store.schema import REFERENCE

if TYPE_CHECKING:
    from distributed import Client

PAPERS = {"imseng2009": imseng2009, "delgado2014": delgado2014}


@dataclass(frozen=True, repr=False)
class Reproduction(TabularResult):
    """The outcome of reproducing a paper.

    Attributes
    ----------
    run_directory : Path
        The run that stores the results, the page and the figures.
    results : Dataset
        The results of all sweeps.
    claims : list of Claim
        The paper's claims with their verdicts.
    departures : list of str
        The differences from the paper's setup.
    page : Page
        The report with the tables and figures.
    """

    run_directory: Path
    results: xr.Dataset
    claims: list[Claim]
    departures: list[str]
    page: Page

    def build_text_tables(self) -> list[TextTable]:
        """Build the paper's tables, followed by the claims with the departures as footnotes."""
        sections = self.page.sections[:-1]  # the last is the provenance
        claims_table, *tables = (table for section in sections for table in section.tables)
        departure_notes = [f"Departure. {departure}" for departure in self.departures]
        return [*tables, copy.replace(claims_table, notes=[*claims_table.notes, *departure_notes])]

    def records(self) -> list[Record]:
        """Return one dictionary for each claim."""
        return [asdict(claim) | {"verdict": claim.verdict} for claim in self.claims]


def reproduce(
    paper: str,
    dataset: DatasetName,
    evaluation: DatasetName | Iterable[DatasetName] = (),
    *,
    quick: bool = False,
    sad: str | Path = REFERENCE,
    out: str | Path | None = None,
    figure_format: str = "pdf",
    cluster: str = "local",
    client: "Client | None" = None,  # noqa: UP037 (inspect.signature must work)
    workers: int | None = None,
    worker_paths: Mapping[Path, Path] | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
    progress: bool = True,
) -> Reproduction:
    """Repeat a paper's experiments on other corpora, and evaluate its claims.

    Parameters
    ----------
    paper : {"imseng2009", "delgado2014"}
        The paper to reproduce.
    dataset : Dataset, str or path
        The development corpus, on which parameters are fitted or tuned.
    evaluation : Dataset, str, path or iterable of them
        The evaluation corpora.
    quick : bool
        Use a coarser grid.
    sad : str or path
        The source of speech regions: "reference", "builtin", "neural" or a path to RTTM files.
    out : path, optional
        The run directory, by default `runs/PAPER`. It also receives the page `PAPER.html` and
        the figure directory `PAPER`. Results that it already contains are reused.
    figure_format : {"pdf", "svg", "png"}
        The format of the figure files.
    cluster, client, workers, worker_paths, time_limit, progress
        As in `harness.sweep`.

    Returns
    -------
    Reproduction
    """
    runner = ReproductionRunner(
        paper, dataset, evaluation, quick=quick, sad=sad, out=out, worker_paths=worker_paths
    )
    return runner.run_sweeps(
        client or cluster,
        workers=workers,
        time_limit=time_limit,
        progress=progress,
        figure_format=figure_format,
    )


class ReproductionRunner:
    """The sweeps of one paper. The constructor validates its arguments and writes nothing.

    The parameters of the constructor and the methods are those of `reproduce`.
    """

    def __init__(
        self,
        paper: str,
        dataset: DatasetName,
        evaluation: DatasetName | Iterable[DatasetName] = (),
        *,
        quick: bool = False,
        sad: str | Path = REFERENCE,
        out: str | Path | None = None,
        worker_paths: Mapping[Path, Path] | None = None,
    ) -> None:
        paper_name = paper.strip().lower()
        if paper_name not in PAPERS:
            raise make_unknown_name_error("paper", paper, PAPERS)
        self._paper = PAPERS[paper_name]
        self._worker_paths = worker_paths
        self.run_directory = Path(out or Path("runs", paper_name)).expanduser()
        self.page_path = self.run_directory / f"{paper_name}.html"

        evaluation_names = ensure_list(evaluation)
        labels, datasets = zip(*load_datasets([dataset, *evaluation_names]).items(), strict=True)
        evaluation_datasets = datasets if dataset in evaluation_names else datasets[1:]
        self._study = Study(
            datasets[0], labels[0], evaluation_datasets, sad, quick, self.run_directory
        )
        grids = self._paper.build_grids(self._study)
        self._sweeps = {name: self._create_sweep(grid) for name, grid in grids.items()}

    @property
    def started(self) -> bool:
        """Whether any sweep has started."""
        return any(sweep.started for sweep in self._sweeps.values())

    def dry_run(self, cluster: str = "local", *, workers: int | None = None) -> list[DryRun]:
        """Describe the work of each sweep, except those that depend on a rule yet to be fitted."""
        return [sweep.dry_run(cluster, workers=workers) for sweep in self._sweeps.values()]

    def run_sweeps(
        self,
        cluster: "str | Client" = "local",  # noqa: UP037 (inspect.signature must work)
        *,
        workers: int | None = None,
        time_limit: float = DEFAULT_TIME_LIMIT,
        progress: bool = True,
        figure_format: str = "pdf",
    ) -> Reproduction:
        """Run all sweeps, analyze their results, and save the page and its figures."""
        validate_figure_format(figure_format)
        sweep_results: list[xr.Dataset] = []

        def run_sweep(sweep: Sweep) -> xr.Dataset:
            results = sweep.run(cluster, workers=workers, time_limit=time_limit, progress=progress)
            results = load_results(results, protocol="forgiving")
            _validate_coverage(results, self.run_directory)
            sweep_results.append(results)
            return results

        def run_grid(grid: Grid) -> xr.Dataset:
            return run_sweep(self._create_sweep(grid))

        results_by_grid = {name: run_sweep(sweep) for name, sweep in self._sweeps.items()}
        with disable_pyplot():
            report = self._paper.analyze_results(self._study, results_by_grid, run_grid)
        all_results = load_results(sweep_results)
        page = self._build_page(report, all_results, latest_results=sweep_results[-1])
        page.save(self.page_path)
        page.save_figures(self.page_path.with_suffix(""), figure_format)
        return Reproduction(self.run_directory, all_results, report.claims, report.departures, page)

    def _create_sweep(self, grid: Grid) -> Sweep:
        return Sweep(grid, self.run_directory, worker_paths=self._worker_paths)

    def _build_page(
        self, report: StudyReport, all_results: xr.Dataset, latest_results: xr.Dataset
    ) -> Page:
        setup_note = " ".join(footnotes.describe_scoring_setup(all_results))
        if self._study.quick:
            setup_note += " Grid: coarse (--quick)."
        return Page(
            title=format_page_title(self._paper.TITLE, all_results),
            notes=[setup_note],
            alerts=footnotes.describe_unfinished(all_results),
            sections=[
                Section("Claims", tables=[build_claims_table(report.claims)]),
                *report.sections,
                Section("Departures", report.departures),
                build_failures_section(self.run_directory, all_results),
                build_provenance_section(self.run_directory, latest_results),
            ],
        )


def _validate_coverage(results: xr.Dataset, run_directory: Path) -> None:
    """Require a comparable result for each configuration on each corpus, as the tables do.

    Individual failures are allowed, and are reported in the tables' footnotes.
    """
    corpus_codes, _ = factorize_coordinates(results, "segment", CORPUS_AXES)
    if not sum_by_group(get_common_segment_mask(results), corpus_codes).all():
        raise HarnessError(
            f"cannot evaluate the claims, because a configuration in {run_directory} has no "
            f"comparable result on one of the corpora: {status(run_directory).format_failures()}"
        )

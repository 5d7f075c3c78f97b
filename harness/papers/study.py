"""The interface between `harness reproduce` and the module of a paper.

A paper's module defines `TITLE`, `build_grids(study)` and
`analyze_results(study, results, run_grid)`, which returns a `StudyReport`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import xarray as xr

from harness.analysis.query.coordinates import format_corpus_labels
from harness.analysis.query.filters import select_results
from harness.analysis.query.footnotes import format_corpus_names
from harness.common.errors import HarnessError
from harness.common.parameter_values import Values
from harness.experiment.planning.grid import DatasetName, Grid
from harness.experiment.planning.grid_builder import make_grid
from harness.papers.claims import Claim
from harness.registry.resolver import MethodName
from harness.reporting.html_page import Section

type GridRunner = Callable[[Grid], xr.Dataset]
"""Sweeps an additional grid into the study's run and returns its results."""


@dataclass(frozen=True)
class Study:
    """The user's settings for one reproduction.

    Attributes
    ----------
    development_dataset : Dataset, str or path
        The corpus to fit or tune on.
    development_label : str
        Its label in the results.
    evaluation_datasets : sequence of Dataset, str or path
        The corpora to evaluate on. May be empty.
    sad : str or path
        The source of speech regions.
    quick : bool
        Whether to use a coarser grid.
    run_directory : Path
        The run that stores all sweeps.
    """

    development_dataset: DatasetName
    development_label: str
    evaluation_datasets: Sequence[DatasetName]
    sad: str | Path
    quick: bool
    run_directory: Path

    def make_grid(
        self,
        datasets: Sequence[DatasetName],
        durations: str,
        methods: Sequence[MethodName],
        parameters: Mapping[str, Values] | None = None,
    ) -> Grid:
        """Make a grid that uses the study's source of speech regions."""
        grid = make_grid(
            datasets, durations=durations, method=methods, sad=self.sad, parameters=parameters
        )
        if len(grid.sads) > 1:
            raise HarnessError(
                f"a reproduction takes one speech source, got {', '.join(grid.sads)}: "
                "set sad (--sad) to one of them"
            )
        return grid


@dataclass(frozen=True)
class StudyReport:
    """A paper's evaluated claims, its page sections, and the departures from its setup."""

    claims: list[Claim]
    sections: list[Section]
    departures: list[str]


def split_by_corpus(results: xr.Dataset, first_label: str = "") -> dict[str, xr.Dataset]:
    """Split `results` by corpus, keyed by display name, in the run's order after `first_label`."""
    labels = format_corpus_labels(results)
    results_by_corpus = {}
    for label in sorted(dict.fromkeys(labels), key=lambda label: label != first_label):
        corpus_results = select_results(results.isel(segment=labels == label))
        results_by_corpus[format_corpus_names(corpus_results)[0]] = corpus_results
    return results_by_corpus

"""The section on each search: its best trials, its progress and each parameter's effect."""

import xarray as xr

from harness.analysis.plots.searches import plot_parameter_effect, plot_search_progress
from harness.analysis.query.searches import select_searches
from harness.analysis.tables.trial_table import build_trial_table
from harness.reporting.html_page import Section, assign_file_stems
from harness.store.searches import SearchResult


def build_search_sections(results: xr.Dataset) -> list[Section]:
    """Build a section for each search whose method and tuning corpus are in `results`."""
    return [_build_search_section(results, result) for result in select_searches(results)]


def _build_search_section(results: xr.Dataset, result: SearchResult) -> Section:
    name = result.search.name
    best_trials_table, *other_tables = build_trial_table(results, [result]).build_text_tables()
    plots = []
    if result.find_best_trial():
        plots.append((f"search {name}", plot_search_progress(results, result)))
        plots += [
            (f"search {name} {parameter}", plot_parameter_effect(results, result, parameter))
            for parameter in result.search.axes
        ]
    return Section(
        f"Search for {name}",
        [
            "Trials concentrate near good values, so each parameter's plot also reflects the "
            "values of the others. Evaluate the winner on another corpus."
        ],
        figures=assign_file_stems(plots),
        summary_tables=[best_trials_table],
        collapsed_tables=other_tables,
    )

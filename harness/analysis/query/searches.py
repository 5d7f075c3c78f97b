"""The searches that a results dataset holds, and the text that describes them."""

from collections.abc import Mapping

import msgspec
import numpy as np
import xarray as xr

from harness.analysis.query.coordinates import (
    format_coordinate,
    format_corpus_labels,
    get_parameter_defaults,
)
from harness.analysis.query.footnotes import format_corpus_names
from harness.common.parameter_values import Value, format_value
from harness.store.search_records import Search
from harness.store.searches import SearchResult
from harness_datasets.messages import format_count


def list_searches(results: xr.Dataset) -> list[SearchResult]:
    """List the searches of the runs that `results` came from."""
    return msgspec.json.decode(results.attrs.get("searches", "[]"), type=list[SearchResult])


def select_searches(results: xr.Dataset) -> list[SearchResult]:
    """List the searches whose method or winner is in `results`, with its tuning corpus."""
    methods = set(format_coordinate(results, "method"))
    corpora = set(format_corpus_labels(results))
    return [
        result
        for result in list_searches(results)
        if {result.search.name, result.search.method} & methods
        and not corpora.isdisjoint(result.search.corpora)
    ]


def format_parameters(parameters: Mapping[str, Value]) -> str:
    """Format parameter values as in "theta=0.61 k=25"."""
    return " ".join(f"{name}={format_value(value)}" for name, value in parameters.items())


def format_tuning_corpora(results: xr.Dataset, search: Search) -> str:
    """Format the tuning corpora of `search`, with the notes that `results` have on them."""
    labels = format_corpus_labels(results)
    names = []
    for label in search.corpora:
        corpus_results = results.isel(segment=np.flatnonzero(labels == label))
        names += format_corpus_names(corpus_results) or [label]
    return ", ".join(names)


def describe_winners(results: xr.Dataset) -> list[str]:
    """Return a footnote on each method of `results` that is the winner of a search."""
    methods = set(format_coordinate(results, "method"))
    footnotes = []
    for result in list_searches(results):
        search, best_trial = result.search, result.find_best_trial()
        # The winner of an unfinished search is not yet the method that has its name.
        if search.name not in methods or not best_trial or len(result.trials) < search.trial_count:
            continue
        # The user may have edited the values in the method file since the search.
        if _has_defaults(results, search.name, best_trial.parameters):
            values = format_parameters(best_trial.parameters)
            footnotes.append(
                f"{search.name} is {search.method} with {values}, "
                f"the best of {format_count(search.trial_count, 'trial')} on "
                f"{', '.join(search.corpora)}."
            )
    return footnotes


def _has_defaults(results: xr.Dataset, method: str, parameters: Mapping[str, Value]) -> bool:
    """Return whether `parameters` are the defaults of `method` in `results`."""
    return all(
        name in results.coords and get_parameter_defaults(results, name).get(method) == value
        for name, value in parameters.items()
    )

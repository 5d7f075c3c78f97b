"""The searches of a run, replayed from its journal.

A trial's configuration is in no plan, so it is not a column of the results.
"""

import copy
from collections import defaultdict

import msgspec

from harness.store.records import MethodEdit
from harness.store.search_records import Search, Trial


class SearchResult(msgspec.Struct, frozen=True):
    """A search and its finished trials, in order of their numbers."""

    search: Search
    trials: list[Trial]

    def find_best_trial(self) -> Trial | None:
        """Find the first best of the complete trials."""
        return min(self.list_complete_trials(), key=self.search.get_cost, default=None)

    def list_complete_trials(self) -> list[Trial]:
        """List the trials that were evaluated on every segment."""
        return [trial for trial in self.trials if trial.state == "complete"]


class SearchHistory:
    """The searches and trials of a run. Apply its records in journal order.

    Attributes
    ----------
    searches
        The last search of each name.
    trials
        By search key, the trials by number.
    edit_offsets
        By method name, the byte offset of its last removal or renaming.
    """

    def __init__(self) -> None:
        self.searches: dict[str, Search] = {}
        self.trials: dict[str, dict[int, Trial]] = defaultdict(dict)
        self.edit_offsets: dict[str, int] = {}

    def apply_record(self, record: Search | Trial) -> None:
        """Add a search or a trial."""
        if isinstance(record, Search):
            self.searches[record.name] = record
        else:
            self.trials[record.search][record.number] = record

    def apply_edit(self, offset: int, edit: MethodEdit) -> None:
        """Rename or remove the search whose winner is `edit.method`, and follow other renames."""
        self.edit_offsets[edit.method] = offset
        if search := self.searches.pop(edit.method, None):
            if edit.new_name:
                self.searches[edit.new_name] = copy.replace(search, name=edit.new_name)
            elif all(other.key != search.key for other in self.searches.values()):
                self.trials.pop(search.key, None)
        for name, search in self.searches.items():
            if edit.new_name and search.method == edit.method:
                self.searches[name] = copy.replace(search, method=edit.new_name)

    def list_results(self) -> list[SearchResult]:
        """List each search with those of its requested trials that have finished."""
        results = []
        for search in self.searches.values():
            trials = self.trials[search.key]
            numbers = sorted(number for number in trials if number <= search.trial_count)
            results.append(SearchResult(search, [trials[number] for number in numbers]))
        return results

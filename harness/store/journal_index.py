"""The state of a run, replayed from the journal's records other than results."""

import copy
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Self

from harness.common.hashing import compute_digest
from harness.scoring.protocol import Protocol
from harness.store.checkpoint import Checkpoint
from harness.store.damage import Damage
from harness.store.method_history import (
    MethodHistory,
    format_versioned_name,
)
from harness.store.records import (
    Corpus,
    Dependencies,
    Detection,
    IndexRecord,
    MethodEdit,
    Plan,
    Provenance,
)
from harness.store.search_records import Search, Trial
from harness.store.searches import SearchHistory

DAMAGED_ENTRY = "untraceable:the journal may have lost some of its dependencies"


class JournalIndex:
    """The plans, detections, dependencies and provenance of a run.

    Parameters
    ----------
    records
        The byte offset and the record of each line other than results, in journal order.
    stop_offset
        The number of journal bytes that `records` cover.
    damage
        The damaged lines among those bytes.
    checkpoint
        A checkpoint whose prefix has been verified, and is within those bytes.

    Attributes
    ----------
    plans
        Every plan, with the method names that it had when it was appended.
    columns
        The version and the plans of each column.
    provenance
        Every provenance record, after an empty one for results whose origin is unknown.
    """

    def __init__(
        self,
        records: Iterable[tuple[int, IndexRecord]],
        stop_offset: int,
        damage: Sequence[Damage] = (),
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self._records = list(records)
        self.stop_offset = stop_offset
        self.damage = damage
        self.checkpoint = checkpoint
        self.plans: list[Plan] = []
        self.detections: dict[str, Detection] = {}
        self.dependencies: dict[str, Dependencies] = {}
        self.detector_versions: dict[str, str] = {}
        self.protocols: list[Protocol] = []
        self.provenance = [Provenance(libraries={})]
        self.search_history = SearchHistory()
        self._provenance_offsets = [0]
        self._history = MethodHistory()
        self._corpus_by_key: dict[str, Corpus] = {}
        self._corpus_keys: dict[str, str] = {}
        self._plan_offsets: list[int] = []
        self._reported_offsets: set[int] = set()
        self._has_trailing_edit = False
        damage_entries = [(line.offset, line) for line in damage]
        for offset, entry in sorted([*self._records, *damage_entries], key=itemgetter(0)):
            self._apply_entry(offset, entry)
        self.columns = self._history.list_columns()
        self._detector_by_versioned_name: dict[str, str] = {}
        for sad, numbers in self._history.detector_numbers.items():
            for version, number in numbers.items():
                self._detector_by_versioned_name[format_versioned_name(sad, number)] = sad
                self.detector_versions.setdefault(format_versioned_name(sad, number), version)

    def extend(self, records: Iterable[IndexRecord]) -> Self:
        """Return the index that the run would have after appending `records`."""
        appended = [(self.stop_offset, record) for record in records]
        return type(self)(self._records + appended, self.stop_offset, self.damage, self.checkpoint)

    def add_metadata(self, records: Iterable[tuple[int, IndexRecord]], stop_offset: int) -> None:
        """Add the provenance and dependencies that a running sweep appended up to `stop_offset`."""
        for offset, record in records:
            self._records.append((offset, record))
            self._apply_entry(offset, record)
        self.stop_offset = stop_offset

    def compact_plan(self, plan: Plan) -> Plan:
        """Return the form of `plan` to append, which omits the corpora that the journal has."""
        keys = {corpus.label: compute_digest(corpus) for corpus in plan.corpora}
        return copy.replace(
            plan,
            corpora=tuple(
                corpus for corpus in plan.corpora if keys[corpus.label] not in self._corpus_by_key
            ),
            corpus_keys=keys,
            damage_offsets=tuple(line.offset for line in self.unreported_damage),
        )

    def is_last_plan(self, plan: Plan) -> bool:
        """Return whether appending `plan` would change nothing."""
        has_changes = self._has_trailing_edit or self.unreported_damage
        return not has_changes and self.plans[-1:] == [plan]

    @property
    def unreported_damage(self) -> list[Damage]:
        """The damaged lines that no sweep or import has reported yet."""
        return [line for line in self.damage if line.offset not in self._reported_offsets]

    @property
    def may_lack_last_plan(self) -> bool:
        """Whether damage may have removed a record that follows every readable plan."""
        last_offset = self._plan_offsets[-1] if self.plans else -1
        return any(line.is_definition and line.offset > last_offset for line in self.damage)

    def get_detector_name(self, sad: str) -> str:
        """Return `NAME` for the detector version `NAME@N`, and any other `sad` unchanged."""
        return self._detector_by_versioned_name.get(sad, sad)

    def find_format_version(self, offset: int) -> int:
        """Find the format version of the last plan before the byte `offset`; 1 without one."""
        plan_count = bisect_right(self._plan_offsets, offset)
        return self.plans[plan_count - 1].format_version if plan_count else 1

    def find_provenance(self, offset: int) -> int:
        """Find the index into `provenance` of the process that wrote the byte `offset`."""
        return bisect_right(self._provenance_offsets, offset) - 1

    def _apply_entry(self, offset: int, entry: IndexRecord | Damage) -> None:
        match entry:
            case Plan():
                self._apply_plan(offset, entry)
            case Detection():
                self.detections[entry.key] = entry
            case Dependencies():
                entries = self.dependencies.get(entry.version, entry).entries | entry.entries
                self.dependencies[entry.version] = copy.replace(entry, entries=entries)
            case Provenance():
                self._add_provenance(offset, entry)
            case MethodEdit():
                self._history.apply_edit(offset, entry)
                self.search_history.apply_edit(offset, entry)
                self._has_trailing_edit = True
            case Search() | Trial():
                self.search_history.apply_record(entry)
            case Damage(may_hold_index_record=True):
                self._add_provenance(offset, Provenance(libraries={}))
                for record in self.dependencies.values():  # the line may have extended any of them
                    self._apply_entry(offset, copy.replace(record, entries={DAMAGED_ENTRY: ""}))

    def _apply_plan(self, offset: int, plan: Plan) -> None:
        stored_corpora = {corpus.label: corpus for corpus in plan.corpora}
        # No plan may refer to a corpus of format version 1 by a hash, since none is stored with it.
        keys = plan.corpus_keys or {
            label: f"{offset}:{label}" if plan.format_version == 1 else compute_digest(corpus)
            for label, corpus in stored_corpora.items()
        }
        self._corpus_by_key |= {keys[label]: corpus for label, corpus in stored_corpora.items()}
        self._corpus_keys |= keys
        self._reported_offsets.update(plan.damage_offsets)
        if plan.format_version == 1:
            self._add_provenance(offset, Provenance(libraries=plan.versions))
        # A corpus whose record is damaged keeps its label, so that a later plan can restore it.
        corpora = tuple(
            self._corpus_by_key.get(key) or Corpus(label, condition="", note="", recordings=())
            for label, key in keys.items()
        )
        plan = copy.replace(plan, corpora=corpora, corpus_keys={}, damage_offsets=())
        self.plans.append(plan)
        self._plan_offsets.append(offset)
        self._has_trailing_edit = False
        self._history.apply_plan(plan)
        self.detector_versions |= plan.detectors
        self.protocols += [
            protocol for protocol in plan.protocols if protocol not in self.protocols
        ]

    def _add_provenance(self, offset: int, provenance: Provenance) -> None:
        self._provenance_offsets.append(offset)
        self.provenance.append(provenance)

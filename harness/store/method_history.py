"""The versions of a run's methods, replayed from its plans, renames and removals."""

import copy
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, pairwise

from harness.common.hashing import compute_digest
from harness.store.records import Config, MethodEdit, MethodMetadata, Plan

VERSION_SEPARATOR = "@"

type _CodeKey = tuple[str, frozenset[str]]  # a method's version and its parameter names
type _InputsScope = tuple[_CodeKey, frozenset[tuple[str, str]]]  # and the values that may be paths


@dataclass(eq=False)
class Column:
    """One configuration of one version of a method.

    Attributes
    ----------
    config
        The configuration, under the method's present name.
    metadata
        The version that computes it.
    version_number
        The N of `NAME@N`. It counts a method's versions from 1, in order of first use.
    rank
        The sort key of the configuration, which is equal in all versions.
    detector_number
        The version of its speech detector, counted from 1; 0 if it has none.
    plans
        The plans that requested it.
    former_names
        The names that its method had before each rename, oldest first.
    """

    config: Config
    metadata: MethodMetadata
    version_number: int
    rank: int
    detector_number: int = 0
    plans: list[Plan] = field(default_factory=list)
    former_names: list[str] = field(default_factory=list)

    @property
    def key(self) -> str:
        """The key under which new results of this column are stored."""
        return compute_config_key(self.config, self.metadata)

    @property
    def versioned_name(self) -> str:
        """`NAME@N`, the method's name once another version has superseded this one."""
        return format_versioned_name(self.config.method, self.version_number)

    @property
    def versioned_sad(self) -> str:
        """`SAD@N`, the detector's name once another version has superseded this one."""
        return format_versioned_name(self.config.sad, self.detector_number)


class _Versions:
    """The versions of one method name. A version is its code, parameter files and detector."""

    def __init__(self, metadata: MethodMetadata) -> None:
        self.current_metadata = metadata
        self.rank_by_config: dict[str, int] = {}
        self._current_inputs: dict[_InputsScope, str] = {}
        self._seen_inputs: dict[_InputsScope, dict[str, int]] = defaultdict(dict)
        self._seen_detectors: dict[tuple[_CodeKey, str], dict[int, int]] = defaultdict(dict)
        self._numbers: dict[tuple[_CodeKey, int, int], int] = {}

    def make_current(self, config: Config, metadata: MethodMetadata, detector_number: int) -> int:
        """Make the version that computes `config` the current one, and return its number."""
        self.current_metadata = metadata
        scope = _get_inputs_scope(config, metadata)
        self._current_inputs[scope] = config.inputs
        seen_inputs = self._seen_inputs[scope]
        inputs_index = seen_inputs.setdefault(config.inputs, len(seen_inputs))
        seen_detectors = self._seen_detectors[scope[0], config.sad]
        detector_index = seen_detectors.setdefault(detector_number, len(seen_detectors))
        version_key = scope[0], inputs_index, detector_index
        return self._numbers.setdefault(version_key, len(self._numbers) + 1)

    def is_current(self, column: Column) -> bool:
        """Return whether no later version has superseded `column`."""
        scope = _get_inputs_scope(column.config, column.metadata)
        has_current_code = scope[0] == _get_code_key(self.current_metadata)
        return has_current_code and self._current_inputs[scope] == column.config.inputs


class MethodHistory:
    """The columns of a run. Apply its plans and edits in journal order.

    Attributes
    ----------
    detector_numbers
        By detector name, the number of each of its versions.
    """

    def __init__(self) -> None:
        self.detector_numbers: dict[str, dict[str, int]] = defaultdict(dict)
        self._current_detectors: dict[str, int] = {}
        self._versions: dict[str, _Versions] = {}
        # A key omits the detector's version, so it has one column for each `detector_number`.
        self._columns_by_key: dict[str, dict[int, Column]] = defaultdict(dict)
        # For a key that an edit retired: the edit's offset, and the columns that had the key.
        self._retired_keys: dict[str, list[tuple[int, list[Column]]]] = defaultdict(list)
        self._ranks = count()

    def apply_plan(self, plan: Plan) -> None:
        """Add the configurations of `plan`, and make its versions the current ones."""
        for sad, version in plan.detectors.items():
            numbers = self.detector_numbers[sad]
            self._current_detectors[sad] = numbers.setdefault(version, len(numbers) + 1)
        for index, config in enumerate(plan.configs):
            column = self._add_column(config, plan.methods[config.method])
            column.plans.append(_restrict_corpora(plan, plan.config_corpora.get(index)))

    def apply_edit(self, offset: int, edit: MethodEdit) -> None:
        """Rename or remove the results that precede the byte `offset`."""
        is_all_versions = edit.method in self._versions
        columns = [
            column
            for column in self._list_unsorted_columns()
            if (column.config if is_all_versions else self.get_config(column)).method == edit.method
        ]
        for column in columns:
            siblings = self._columns_by_key[column.key]
            self._retired_keys[column.key].append((offset, list(siblings.values())))
            del siblings[column.detector_number]
        versions = self._versions.pop(edit.method, None)
        if not edit.new_name or not columns:
            return
        new_versions = self._versions[edit.new_name] = versions or _Versions(columns[0].metadata)
        for column in columns:
            column.former_names.append(column.config.method)
            column.config = copy.replace(column.config, method=edit.new_name)
            if not is_all_versions:
                column.version_number = new_versions.make_current(
                    column.config, column.metadata, column.detector_number
                )
            self._columns_by_key[column.key][column.detector_number] = column
        for column in self._list_unsorted_columns():
            column.metadata = _rename_members(column.metadata, edit)

    def list_columns(self) -> list[Column]:
        """List the current columns in order of first request, followed by the superseded ones."""
        return sorted(
            self._list_unsorted_columns(),
            key=lambda column: (self.is_superseded(column) and column.version_number, column.rank),
        )

    def find_columns(self, key: str, offset: int) -> Iterable[Column]:
        """Find the columns, possibly removed, of a result with `key` at the byte `offset`."""
        for edit_offset, columns in self._retired_keys.get(key, ()):
            if offset < edit_offset:
                return columns
        return self._columns_by_key.get(key, {}).values()

    def iter_key_ranges(self, key: str, stop_offset: int) -> Iterator[tuple[Column, int, int]]:
        """Yield each result of `find_columns` before `stop_offset`, with its range of offsets."""
        edit_offsets = (offset for offset, _ in self._retired_keys.get(key, ()))
        boundaries = {0, stop_offset, *(offset for offset in edit_offsets if offset < stop_offset)}
        for start, stop in pairwise(sorted(boundaries)):
            for column in self.find_columns(key, start):
                yield column, start, stop

    def is_superseded(self, column: Column) -> bool:
        """Return whether the last plan of the column's method or detector had another version."""
        is_current = self._versions[column.config.method].is_current(column)
        return not is_current or self.has_superseded_detector(column)

    def has_superseded_detector(self, column: Column) -> bool:
        """Return whether the last plan with the column's detector had another version of it."""
        return column.detector_number not in (0, self._current_detectors.get(column.config.sad))

    def get_config(self, column: Column) -> Config:
        """Return the column's configuration, with the names that it has in tables."""
        if not self.is_superseded(column):
            return column.config
        sad = column.versioned_sad if self.has_superseded_detector(column) else column.config.sad
        return copy.replace(column.config, method=column.versioned_name, sad=sad)

    def get_metadata(self, column: Column) -> MethodMetadata:
        """Return the metadata of the column's version, with its latest defaults if current."""
        if self.is_superseded(column):
            return column.metadata
        return self._versions[column.config.method].current_metadata

    def _list_unsorted_columns(self) -> list[Column]:
        return [column for group in self._columns_by_key.values() for column in group.values()]

    def _add_column(self, config: Config, metadata: MethodMetadata) -> Column:
        if config.method not in self._versions:
            self._versions[config.method] = _Versions(metadata)
        versions = self._versions[config.method]
        # A fusion runs no detector: it follows the current versions of its members.
        detector_number = 0 if metadata.members else self._current_detectors.get(config.sad, 0)
        version_number = versions.make_current(config, metadata, detector_number)
        columns = self._columns_by_key[compute_config_key(config, metadata)]
        if detector_number not in columns:
            config_digest = compute_digest(config.sad, config.parameters)
            rank = versions.rank_by_config.setdefault(config_digest, next(self._ranks))
            columns[detector_number] = Column(
                config, metadata, version_number, rank, detector_number
            )
        if metadata.members:  # a rename may have changed the stored names
            columns[detector_number].metadata = metadata
        return columns[detector_number]


def compute_config_key(config: Config, metadata: MethodMetadata) -> str:
    """Compute the key that `Outcome.configs` has for one version of a configuration."""
    return compute_digest(config, metadata.version)


def format_versioned_name(name: str, number: int) -> str:
    """Return `NAME@N`."""
    return f"{name}{VERSION_SEPARATOR}{number}"


def strip_version_number(name: str) -> str:
    """Return `NAME` for `NAME@N`, and any other `name` unchanged."""
    base_name, _, number = name.rpartition(VERSION_SEPARATOR)
    return base_name if base_name and number.isdecimal() else name


def _restrict_corpora(plan: Plan, labels: tuple[str, ...] | None) -> Plan:
    if labels is None:
        return plan
    return copy.replace(
        plan, corpora=tuple(corpus for corpus in plan.corpora if corpus.label in labels)
    )


def _rename_members(metadata: MethodMetadata, edit: MethodEdit) -> MethodMetadata:
    """Return a fusion's `metadata` with the names that its members have after `edit`."""
    members = tuple(
        copy.replace(member, method=edit.new_name + member.method.removeprefix(edit.method))
        if edit.method in (member.method, strip_version_number(member.method))
        else member
        for member in metadata.members
    )
    return copy.replace(metadata, members=members)


def _get_code_key(metadata: MethodMetadata) -> _CodeKey:
    return metadata.version, frozenset(metadata.defaults)


def _get_inputs_scope(config: Config, metadata: MethodMetadata) -> _InputsScope:
    """Return a key shared by the configurations whose parameters name the same files."""
    texts = [(name, value) for name, value in config.parameters.items() if isinstance(value, str)]
    return _get_code_key(metadata), frozenset(texts)

"""The provenance of a run's results, summarized by method."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

from harness.store.records import CodeOrigin
from harness.store.result_matrix import ResultMatrix
from harness.store.schema import DONE, format_system_name

_LIBRARY_PREFIX = "library:"


@dataclass(frozen=True)
class MethodProvenance:
    """The origin of the results that one sweep or import computed for one version of a method.

    The fields are those of the JSON output. One that the run did not record is empty.

    Attributes
    ----------
    method
        The method's name; `NAME@N` for an earlier version.
    version
        The hash that identifies the method's code.
    results
        The number of results.
    date, host, command
        The start time in ISO 8601 format, the client's host name and the command line.
    worker_hosts
        The hosts that computed the results.
    code
        The method's import path or program.
    directory
        The directory of the code.
    commit, modified
        The git commit of `directory`, and whether its work tree differed from that commit.
    libraries
        The versions of Python and of the libraries, by name.
    detectors
        The code of each of the user's speech detectors that these configurations have, by name.
    """

    method: str
    version: str
    results: int
    date: str
    host: str
    command: str
    worker_hosts: list[str]
    code: str
    directory: str
    commit: str
    modified: bool
    libraries: dict[str, str]
    detectors: dict[str, CodeOrigin] = field(default_factory=dict)

    def format_fields(self) -> dict[str, str]:
        """Format the recorded fields for display, by label."""
        detectors = [
            ", ".join(filter(None, [f"{name}: {_format_code(code)}", _format_commit(code)]))
            for name, code in self.detectors.items()
        ]
        code = CodeOrigin(self.code, self.directory, self.commit, self.modified)
        fields = {
            "results": f"{self.results:,}",
            "version": self.version,
            "code": _format_code(code),
            "commit": _format_commit(code),
            "detectors": "; ".join(detectors),
            "date": self.date,
            "host": self.host,
            "workers": "" if self.worker_hosts == [self.host] else ", ".join(self.worker_hosts),
            "command": self.command,
            "libraries": ", ".join(f"{name} {version}" for name, version in self.libraries.items()),
        }
        return {label: text for label, text in fields.items() if text}


def _format_code(code: CodeOrigin) -> str:
    return " in ".join(filter(None, [code.target, code.directory]))


def _format_commit(code: CodeOrigin) -> str:
    return code.commit and f"{code.commit} ({'modified' if code.modified else 'unmodified'})"


def summarize_provenance(matrix: ResultMatrix) -> list[MethodProvenance]:
    """Group the completed results of `matrix` by method and by the process that computed them."""
    index = matrix.index
    columns_by_method = defaultdict(list)
    for column, config in enumerate(index.configs):
        columns_by_method[config.method].append(column)
    summaries = []
    for method, columns in columns_by_method.items():
        origin_codes = matrix.origin_codes[:, columns][matrix.status[:, columns] == DONE]
        host_counts: dict[int, Counter[str]] = defaultdict(Counter)
        for origin_code, result_count in enumerate(np.bincount(origin_codes).tolist()):
            if result_count:
                offset, host = matrix.origins[origin_code]
                host_counts[index.find_provenance(offset)][host] += result_count
        version = index.methods[method].version
        first_column = index.columns[columns[0]]
        names = [first_column.config.method, *reversed(first_column.former_names)]
        sads = dict.fromkeys(index.configs[column].sad for column in columns)
        versions = [*(index.detector_versions.get(sad, "") for sad in sads), version]
        imported_libraries = {
            key.removeprefix(_LIBRARY_PREFIX): value
            for used_version in versions
            if used_version in index.dependencies
            for key, value in index.dependencies[used_version].entries.items()
            if key.startswith(_LIBRARY_PREFIX)
        }
        for provenance_index, counts in sorted(host_counts.items()):
            record = index.provenance[provenance_index]
            code = next((record.code[name] for name in names if name in record.code), None)
            code = code or CodeOrigin(target="")
            summary = MethodProvenance(
                method=method,
                version=version,
                results=counts.total(),
                date=record.date,
                host=record.host,
                command=record.command,
                worker_hosts=sorted(filter(None, counts)),
                code=code.target,
                directory=code.directory,
                commit=code.commit,
                modified=code.modified,
                libraries=record.libraries | imported_libraries,
                detectors={
                    sad: record.code[name]
                    for sad in sads
                    if (name := format_system_name(index.get_detector_name(sad))) in record.code
                },
            )
            summaries.append(summary)
    return summaries


def merge_library_versions(summaries: list[MethodProvenance]) -> dict[str, str]:
    """Return the versions of each library that computed a result, separated by commas."""
    versions: dict[str, dict[str, None]] = defaultdict(dict)
    for summary in summaries:
        for name, version in summary.libraries.items():
            versions[name][version] = None
    return {name: ", ".join(distinct_versions) for name, distinct_versions in versions.items()}

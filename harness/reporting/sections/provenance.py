"""What failed, and where the results come from."""

import json
from importlib import metadata

import xarray as xr

from harness.analysis.query import footnotes as notes
from harness.analysis.query.merge_runs import Sources, each_source, origins
from harness.common.table_formats import Sheet
from harness.reporting.html_page import Section
from harness.reporting.sections.worst_segments import folders
from harness.store.run_status import status
from harness.store.schema import DONE, FAILED
from harness_datasets.errors import some


def failures(runs: Sources, results: xr.Dataset) -> Section:
    done = notes.counted(int((results["status"] == DONE).sum()), "result")
    said = notes.unfinished(results) or [f"None: {done} finished."]
    failed = folders(runs) if (results["status"] == FAILED).any() else []
    return Section("Failures", said, verbatim="\n".join(status(run).causes() for run in failed))


def provenance(runs: Sources, results: xr.Dataset) -> Section:
    first = each_source(runs)[0]
    rows = []
    for name, made in origins(results, "" if isinstance(first, xr.Dataset) else str(first)).items():
        versions = json.loads(made.get("versions", "{}"))
        facts = [
            *(("grid", _spelled(grid)) for grid in json.loads(made.get("grids", "[]"))),
            ("seed", made.get("seed", "")),
            ("versions", ", ".join(f"{library} {v}" for library, v in versions.items())),
        ]
        told = [fact for fact in facts if fact[1]]
        rows += [[name * (index == 0), *fact] for index, fact in enumerate(told)]
    version = metadata.version("diarization-harness")
    return Section(
        "Provenance",
        [f"This page was made by diarization-harness {version}.", *notes.dropped(results)],
        sheets=[Sheet("Runs", [["run", "", ""]], rows, labels=3)] if rows else [],
    )


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return "; ".join(
            _spelled(inner) if isinstance(inner, dict) else f"{name}: {_spelled(inner)}"
            for name, inner in value.items()
            if inner
        )
    return some([*map(_spelled, value)], 12) if isinstance(value, list) else str(value)

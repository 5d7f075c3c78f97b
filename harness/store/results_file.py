"""Reading and writing `results.nc`, which is derived from the journal."""

import copy
import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from harness.common.errors import HarnessError, HarnessWarning
from harness.scoring.protocol import Protocol
from harness.store.checkpoint import write_checkpoint
from harness.store.fusions import iter_fused_outcomes
from harness.store.journal import Journal, JournalWriter, encode_record
from harness.store.matrix_checkpoints import build_checkpoint, find_saved_columns, restore_cells
from harness.store.netcdf_files import read_netcdf, write_netcdf
from harness.store.records import Plan
from harness.store.run import Run, get_run_directory
from harness.store.run_index import RunIndex
from harness.store.saved_scores import compute_results_checksum, restore_scores
from harness.store.schema import FORMAT_VERSION
from harness.store.score_matrix import ScoreMatrix
from harness.store.segments import RunRecording, Segment
from harness.store.stored_turns import StoredTurns
from harness.store.xarray_export import build_dataset
from harness_datasets.formats.readers import read_references


def open_results(
    run: str | Path, *, protocol: Protocol | None = None, reference: str | Path | None = None
) -> xr.Dataset:
    """Load the current results of a run, even while a sweep is writing to it.

    The run is not modified.

    Parameters
    ----------
    run
        A run directory, or a results file (`.nc`).
    protocol
        A protocol to include. If the run lacks it, the stored hypotheses are scored again.
    reference
        An annotation file or directory to score against instead of the stored references. Corpora
        for which it has no recording are omitted.

    Returns
    -------
    xarray.Dataset
        The results, with the dimensions and variables that docs/runs.md describes.
    """
    path = Path(run).expanduser()
    saved = _load_saved_results(path) if reference is None else None
    if saved is not None and (protocol is None or protocol.name in saved.indexes["protocol"]):
        if damage := saved.attrs.get("damage"):
            warnings.warn(f"{path}: {damage}", HarnessWarning, stacklevel=2)
        return saved
    snapshot = Run(get_run_directory(path))
    if protocol is not None and protocol not in snapshot.index.protocols:
        snapshot.index.protocols.append(protocol)
    segments = row_mask = None
    if reference is not None:
        segments, row_mask = replace_references(Path(reference), snapshot.index.segments)
    matrix = _read_score_matrix(snapshot.index, snapshot.journal, snapshot.index.stop_offset)
    for _ in matrix.rescore_cells(segments):
        pass  # only the matrix is updated; a reader does not write to the journal
    results = build_dataset(matrix, segments)
    return results if row_mask is None else results.isel(segment=row_mask)


def finalize_results(index: RunIndex, journal: Journal, writer: JournalWriter) -> xr.Dataset:
    """Store new scores and fusions, and replace `results.nc` and the checkpoint.

    Parameters
    ----------
    index
        The index of the run. It may lack the latest provenance and dependencies.
    journal, writer
        The journal of the run, and its writer.

    Returns
    -------
    xarray.Dataset
        All results of the run.
    """
    is_unchanged = (
        index.checkpoint is not None
        and index.checkpoint.prefix.size == journal.get_size()
        and find_saved_columns(index) is not None
        and _is_results_file_current(journal)
    )
    if is_unchanged and (saved := _read_checkpoint_results(index, journal)) is not None:
        return saved
    matrix = _read_score_matrix(index, journal, journal.get_size())
    for outcome in matrix.rescore_cells():
        writer.append(encode_record(outcome))
    for outcome in iter_fused_outcomes(matrix):
        writer.append(encode_record(outcome))
    writer.append(b"", sync=True)
    matrix.read_journal(journal.get_size())
    results = build_dataset(matrix)
    # The caller holds the lock, so any temporary file belongs to a killed writer.
    for path in journal.results_path, journal.checkpoint_path:
        for abandoned_path in path.parent.glob(f".{path.name}.*.partial"):
            abandoned_path.unlink()
    write_netcdf(results, journal.results_path)
    if prefix := journal.verify_prefix(index):
        checkpoint = build_checkpoint(matrix, prefix, compute_results_checksum(results))
        write_checkpoint(checkpoint, journal.checkpoint_path)
    return results


def select_plan_results(results: xr.Dataset, index: RunIndex, plan: Plan) -> xr.Dataset:
    """Select the part of a run's `results` that `plan` requested."""
    rows, columns = index.get_plan_indices(plan)
    indexers = {"segment": rows, "config": columns, "cut": np.flatnonzero(index.get_cut_mask(plan))}
    if "traced" in results.dims:
        indexers["traced"] = np.flatnonzero(np.isin(results["traced"], columns))
    # Indexing a dimension with all of its indices would copy the data.
    partial_indexers = {
        dimension: indices
        for dimension, indices in indexers.items()
        if len(indices) < results.sizes[dimension]
    }
    return results.isel(partial_indexers)


def _read_score_matrix(index: RunIndex, journal: Journal, stop_offset: int) -> ScoreMatrix:
    """Read the results before the byte `stop_offset`, starting from the checkpoint if possible."""
    matrix = ScoreMatrix(index, journal)
    saved_columns = find_saved_columns(index)
    saved = None if saved_columns is None else _read_checkpoint_results(index, journal)
    if saved_columns is not None and saved is not None:
        restore_cells(matrix, saved_columns)
        restore_scores(matrix, saved, saved_columns)
    matrix.read_journal(stop_offset)
    return matrix


def _read_checkpoint_results(index: RunIndex, journal: Journal) -> xr.Dataset | None:
    """Load `results.nc` if it has exactly the values that were saved with the checkpoint."""
    saved = read_netcdf(journal.results_path)
    if saved is None or index.checkpoint is None:
        return None
    return saved if compute_results_checksum(saved) == index.checkpoint.results_checksum else None


def _load_saved_results(path: Path) -> xr.Dataset | None:
    """Load the results file `path`, or that of the run directory `path` if it is current."""
    if path.suffix == ".nc" and path.is_file():
        results = read_netcdf(path)
        if results is None:
            raise HarnessError(f"{path} is damaged or is not netCDF: pass the run directory")
        if "journal_bytes" not in results.attrs:
            raise HarnessError(f"{path} does not hold a run's results")
        return results
    journal = Journal(path)
    if not _is_results_file_current(journal):
        return None
    return read_netcdf(journal.results_path)


def _is_results_file_current(journal: Journal) -> bool:
    attributes = journal.read_results_attributes()
    if "journal_bytes" not in attributes:
        return False
    size = journal.get_size()
    if not size:
        return True  # without a journal, the results file is the only source
    return size == attributes["journal_bytes"] and attributes["format_version"] == FORMAT_VERSION


def replace_references(
    reference_path: Path, segments: list[Segment]
) -> tuple[list[Segment], list[bool]]:
    """Return `segments` with new references, and a mask of those in the corpora covered."""
    references = read_references(reference_path.expanduser())
    recordings = dict.fromkeys(segment.recording for segment in segments)
    covered_labels = {
        recording.corpus.label for recording in recordings if recording.id in references
    }
    replacements = {}
    for recording in recordings:
        is_required = recording.corpus.label in covered_labels or not covered_labels
        if recording.id in references:
            turns = StoredTurns.from_turns(references[recording.id])
            stored = copy.replace(recording.stored, reference=turns)
            replacements[recording] = RunRecording(recording.corpus, stored)
        elif is_required and len(recording.reference):
            raise HarnessError(f"{reference_path} has no turns for recording {recording.id!r}")
    new_segments = [
        copy.replace(segment, recording=replacements.get(segment.recording, segment.recording))
        for segment in segments
    ]
    return new_segments, [segment.recording.corpus.label in covered_labels for segment in segments]

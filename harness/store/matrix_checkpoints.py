"""Saving a result matrix as a checkpoint, and restoring it under a later index of the run."""

from collections.abc import Mapping

import numpy as np

from harness.common.hashing import compute_digest
from harness.scoring import scorer
from harness.store.checkpoint import Checkpoint, JournalPrefix
from harness.store.journal import Journal
from harness.store.result_matrix import ResultMatrix
from harness.store.run_index import IndexArray, RunIndex
from harness.store.schema import DONE, FAILED
from harness.store.segments import RunRecording

_DTYPE_BY_ARRAY = {"status": "i1", "offsets": "<i8", "origin_codes": "<i4", "cpu": "<f8"}
_EMPTY_COLUMN_KEY = ""


def read_matrix(index: RunIndex, journal: Journal) -> ResultMatrix:
    """Read the results that `index` covers, starting from its checkpoint if that applies."""
    matrix = ResultMatrix(index, journal)
    if (saved_columns := find_saved_columns(index)) is not None:
        restore_cells(matrix, saved_columns)
    matrix.read_journal(index.stop_offset)
    return matrix


def build_checkpoint(
    matrix: ResultMatrix, prefix: JournalPrefix, results_checksum: int
) -> Checkpoint:
    """Save the state of `matrix`, which must have read exactly `prefix`."""
    return Checkpoint(
        version=2,
        prefix=prefix,
        rows_key=_compute_rows_key(matrix.index),
        column_keys=_compute_column_keys(matrix.index, matrix.last_offsets),
        last_offsets=matrix.last_offsets,
        origins=matrix.origins,
        arrays={
            name: getattr(matrix, name).astype(dtype, copy=False).ravel().data
            for name, dtype in _DTYPE_BY_ARRAY.items()
        },
        results_checksum=results_checksum,
    )


def find_saved_columns(index: RunIndex) -> IndexArray | None:
    """Find the column of `index.checkpoint` that has the content of each column of `index`.

    Returns
    -------
    ndarray of shape (n_configs,) or None
        The saved column, or -1 for a column that no saved record fills. None if the checkpoint
        lacks some content, so that the journal must be read from its start.
    """
    checkpoint = index.checkpoint
    if checkpoint is None or checkpoint.rows_key != _compute_rows_key(index):
        return None
    column_by_key = {key: column for column, key in enumerate(checkpoint.column_keys)}
    column_by_key[_EMPTY_COLUMN_KEY] = -1
    keys = _compute_column_keys(index, checkpoint.last_offsets)
    if not column_by_key.keys() >= set(keys):
        return None
    return np.array([column_by_key[key] for key in keys], np.int64)


def restore_cells(matrix: ResultMatrix, saved_columns: IndexArray) -> None:
    """Fill an empty `matrix` from its index's checkpoint, given `find_saved_columns`."""
    checkpoint = matrix.index.checkpoint
    assert checkpoint is not None
    arrays = {
        name: np.frombuffer(checkpoint.arrays[name], dtype)
        .reshape(-1, len(checkpoint.column_keys))
        .take(saved_columns, axis=1)
        for name, dtype in _DTYPE_BY_ARRAY.items()
    }
    has_record = (saved_columns >= 0) & ((arrays["status"] == DONE) | (arrays["status"] == FAILED))
    for name, values in arrays.items():
        np.copyto(getattr(matrix, name), values, where=has_record)
    matrix.last_offsets = dict(checkpoint.last_offsets)
    matrix.origins = list(checkpoint.origins)
    matrix.read_offset = checkpoint.prefix.size


def _compute_rows_key(index: RunIndex) -> str:
    """Hash all that determines the segments, their references and how they are scored."""
    corpora = list(index.corpora.values())
    seed = str(index.plans[-1].seed)  # MessagePack has no integers above 64 bits
    return compute_digest(corpora, index.durations, seed, index.protocols, scorer.VERSION)


def _compute_column_keys(index: RunIndex, last_offsets: Mapping[str, int]) -> list[str]:
    """Hash, for each column, all that decides which records up to `last_offsets` fill it."""
    ranges: list[list[tuple[str, int, int]]] = [[] for _ in index.columns]
    # Ranges end at a key's last record, so that a key that is retired and reused keeps them.
    for key, last_offset in sorted(last_offsets.items()):
        for column, start_offset, stop_offset in index.iter_key_ranges(key, last_offset + 1):
            ranges[column].append((key, start_offset, stop_offset))
    speech_keys = {sad: _compute_speech_key(index, sad) for sad in index.sads}

    def identify_column(column: int) -> object:
        config = index.configs[column]
        return speech_keys[config.sad], config.oracle, index.methods[config.method].traced

    def identify_members(column: int) -> object:
        if column not in index.fusion_members:
            return None
        members = index.fusion_members[column]
        return [(identify_column(member), index.get_member_version(member)) for member in members]

    return [
        compute_digest(column_ranges, identify_column(column), identify_members(column))
        if column_ranges
        else _EMPTY_COLUMN_KEY
        for column, column_ranges in enumerate(ranges)
    ]


def _compute_speech_key(index: RunIndex, sad: str) -> str:
    detections = [
        index.get_detection(RunRecording(corpus, stored), sad)
        for corpus in index.corpora.values()
        for stored in corpus.recordings
    ]
    return compute_digest(index.get_detector_name(sad), detections)

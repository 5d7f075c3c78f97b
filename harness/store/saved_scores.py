"""Reuse of the scores in `results.nc`, which a checkpoint authenticates by their checksum."""

import zlib

import numpy as np
import xarray as xr

from harness.scoring.metrics import PARTS
from harness.store.run_index import IndexArray
from harness.store.schema import DONE
from harness.store.score_matrix import ScoreMatrix
from harness.store.segment_scorer import FloatArray
from harness.store.xarray_export import USED_PREFIX


def compute_results_checksum(results: xr.Dataset) -> int:
    """Compute the CRC-32 of all variables and coordinates, which writing to netCDF preserves."""
    checksum = 0
    for name in sorted(results.variables, key=str):
        values = results.variables[name].to_numpy()
        if values.dtype.kind in "OUT":
            checksum = zlib.crc32("\0".join(values.tolist()).encode(), checksum)
        else:
            checksum = zlib.crc32(np.ascontiguousarray(values).data, checksum)
    return checksum


def restore_scores(matrix: ScoreMatrix, saved: xr.Dataset, saved_columns: IndexArray) -> None:
    """Move the measurements in `saved` to `matrix`, after `restore_cells`."""

    def move_columns(name: str, target: FloatArray) -> None:
        saved[name].to_numpy().take(saved_columns, axis=-1, out=target, mode="clip")
        target[..., saved_columns < 0] = np.nan
        del saved[name]  # so that memory holds the scores only once

    matrix.parts = np.empty((len(PARTS), saved.sizes["protocol"], *matrix.status.shape))
    for name, target in zip(("wall", *PARTS), (matrix.wall, *matrix.parts), strict=True):
        move_columns(name, target)
    for name in list(map(str, saved.data_vars)):
        if name.startswith(USED_PREFIX):
            values = np.empty(matrix.status.shape)
            move_columns(name, values)
            if not np.isnan(values).all():  # else only removed methods had this setting
                matrix.used[name.removeprefix(USED_PREFIX)] = values
    if "trace" in saved:
        _restore_traces(matrix, saved["trace"], saved_columns)


def _restore_traces(matrix: ScoreMatrix, trace: xr.DataArray, saved_columns: IndexArray) -> None:
    traces = trace.transpose("traced", "segment", "iteration", "protocol", "part").to_numpy()
    for saved_column, column_traces in zip(trace["traced"].to_numpy(), traces, strict=True):
        iteration_counts = (~np.isnan(column_traces).all(axis=(2, 3))).sum(axis=1)
        for column in np.flatnonzero(saved_columns == saved_column).tolist():
            for row in np.flatnonzero(matrix.status[:, column] == DONE).tolist():
                matrix.traces[row, column] = column_traces[row, : iteration_counts[row]]

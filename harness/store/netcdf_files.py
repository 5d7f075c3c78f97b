"""Reading and writing a dataset as a netCDF file whose variables have checksums."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import netCDF4
import xarray as xr

from harness.common.errors import HarnessError
from harness_datasets.files import write_atomically

_MAX_CHUNK_ITEMS = 1 << 15  # a chunk stays in the processor's cache while it is verified


def write_netcdf(dataset: xr.Dataset, path: Path) -> None:
    """Replace the file `path` with `dataset`, atomically."""
    encoding = {
        name: {"fletcher32": True, "chunksizes": _choose_chunk_shape(values.shape)}
        for name, values in dataset.items()
        if values.size
    }
    with write_atomically(path) as temporary_path, _disable_chunk_cache():
        try:
            dataset.to_netcdf(temporary_path, engine="netcdf4", encoding=encoding)
        except RuntimeError as error:  # netCDF reports a full disk only as "HDF error"
            raise HarnessError(f"cannot write to {path}; is the disk full?") from error


def read_netcdf(path: Path) -> xr.Dataset | None:
    """Load a file into memory, or return None if it is missing, malformed or fails a checksum."""
    try:
        with _disable_chunk_cache():
            return xr.load_dataset(path, engine="netcdf4")
    except OSError, RuntimeError:
        return None


def _choose_chunk_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Choose chunks that are contiguous in memory. netCDF's default pads the file by a third."""
    sizes: list[int] = []
    max_size = _MAX_CHUNK_ITEMS
    for size in reversed(shape):
        sizes.insert(0, min(size, max_size))
        max_size //= sizes[0]
    return tuple(sizes)


@contextmanager
def _disable_chunk_cache() -> Iterator[None]:
    """Keep netCDF from caching chunks, which doubles the memory of data that is accessed once."""
    settings = netCDF4.get_chunk_cache()
    netCDF4.set_chunk_cache(size=0)
    try:
        yield
    finally:
        netCDF4.set_chunk_cache(*settings)

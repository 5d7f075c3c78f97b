"""Task execution on Dask: cluster setup, batching, supervision and progress reporting."""

"""Less frequent garbage collection, for work that allocates many objects without cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

ALLOCATION_THRESHOLD = 100_000


@contextmanager
def reduce_garbage_collection() -> Iterator[None]:
    """Raise the collector's threshold to `ALLOCATION_THRESHOLD` inside the block."""
    thresholds = gc.get_threshold()
    gc.set_threshold(ALLOCATION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)

"""An open journal and a cluster, shared by consecutive sweeps."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import cached_property

from harness.execution.pool import Pool
from harness.store.journal import Journal, JournalWriter, encode_record
from harness.store.records import Provenance


class SweepSession:
    """The writer of a run's journal, and a pool that starts on first use.

    Attributes
    ----------
    writer
        The writer of the journal.
    time_limit
        Timeout of one task in seconds.
    progress
        Whether to display progress on standard error.
    """

    def __init__(
        self,
        writer: JournalWriter,
        start_pool: Callable[[], Pool],
        time_limit: float,
        progress: bool,
    ) -> None:
        self.writer = writer
        self.time_limit = time_limit
        self.progress = progress
        self._start_pool = start_pool

    @cached_property
    def pool(self) -> Pool:
        """The workers, which run until the session ends."""
        return self._start_pool()

    def record_provenance(self, provenance: Provenance) -> None:
        """Append the origin of the results that follow."""
        self.writer.append(encode_record(provenance))


@contextmanager
def open_sweep_session(
    journal: Journal,
    open_pool: Callable[[], AbstractContextManager[Pool]],
    time_limit: float,
    progress: bool,
) -> Iterator[SweepSession]:
    """Lock the run and yield a session. On exit, stop the pool if it was started."""
    with journal.open_writer() as writer, ExitStack() as stack:
        yield SweepSession(writer, lambda: stack.enter_context(open_pool()), time_limit, progress)

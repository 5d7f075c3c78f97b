"""Signal handling that gives SIGTERM and SIGHUP the same cleanup as Ctrl-C."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@contextmanager
def handle_stop_signals(handler: Callable[..., object]) -> Iterator[None]:
    """Install a handler for SIGINT, SIGTERM and SIGHUP during the block.

    Ignored signals, as under nohup, stay ignored. Outside the main thread this has no effect.

    Parameters
    ----------
    handler
        A signal handler, as for `signal.signal`.
    """
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signal_number in STOP_SIGNALS:
                if signal.getsignal(signal_number) not in (signal.SIG_IGN, None):
                    previous_handler = signal.signal(signal_number, handler)
                    stack.callback(signal.signal, signal_number, previous_handler)
        yield


@contextmanager
def preserve_sigint_handler() -> Iterator[None]:
    """Restore the SIGINT handler after the block, if a library replaced it."""
    original_handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) != original_handler:
            signal.signal(signal.SIGINT, original_handler)

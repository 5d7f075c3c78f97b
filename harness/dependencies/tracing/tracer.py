"""Installation of all hooks, including the one that observes the import of source files."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from types import CodeType
from typing import Callable

from .access import Access
from .audit_hook import AuditHook
from .call_monitor import CallMonitor
from .origins import USER, get_origin
from .reporter import AccessReporter

_BYTECODE_RACE_SECONDS = 2


def install_hooks(handle_access: Callable[[Access, bool], None]) -> None:
    """Observe file access, imports and, from Python 3.12, calls, until this process exits.

    Parameters
    ----------
    handle_access
        Receives each access, and whether the user's code caused it.
    """
    reporter = AccessReporter(handle_access)
    _install_import_hook(reporter)
    AuditHook(reporter).install_hook()
    if hasattr(sys, "monitoring"):
        CallMonitor(reporter).install_callbacks()


def remove_racy_bytecode(source_path: str) -> None:
    """Delete cached bytecode that may predate an edit.

    Python validates it by the source's size and whole seconds of modification time, so it misses
    an edit of equal length that follows an import within a second.
    """
    with suppress(OSError):
        bytecode_path = cache_from_source(source_path)
        age_seconds = os.stat(bytecode_path).st_mtime - os.stat(source_path).st_ctime
        if age_seconds < _BYTECODE_RACE_SECONDS:
            os.remove(bytecode_path)


def _install_import_hook(reporter: AccessReporter) -> None:
    original_get_code = SourceFileLoader.get_code

    def get_code(loader: SourceFileLoader, fullname: str) -> CodeType | None:
        if get_origin(loader.path, fullname) == USER:
            remove_racy_bytecode(loader.path)
            reporter.report_reset(fullname)
        reporter.report_module(fullname, loader.path, sys._getframe(1))
        return original_get_code(loader, fullname)

    SourceFileLoader.get_code = get_code  # type: ignore[assignment,method-assign]

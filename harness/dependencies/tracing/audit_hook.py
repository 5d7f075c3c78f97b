"""Observation of files, extension modules, programs and connections, through an audit hook."""

from __future__ import annotations

import atexit
import os
import sys
from typing import Any

from .origins import get_module_name
from .reporter import AccessReporter

_PROCESS_EVENTS = (
    "_posixsubprocess.fork_exec",
    "os.exec",
    "os.fork",
    "os.posix_spawn",
    "os.system",
    "subprocess.Popen",
)
_NETWORK_EVENTS = ("http.client.send", "socket.connect", "socket.sendto")
_PATH_EVENT_KINDS = {
    "os.listdir": "listing",
    "os.scandir": "listing",
    "os.remove": "write",
    "sqlite3.connect": "named",
    "tempfile.mkdtemp": "temporary",
    "tempfile.mkstemp": "temporary",
}
_EVENTS = ("open", "import", "os.rename", *_NETWORK_EVENTS, *_PROCESS_EVENTS, *_PATH_EVENT_KINDS)


class AuditHook:
    """Converts audit events to calls of `reporter`."""

    def __init__(self, reporter: AccessReporter) -> None:
        self._reporter = reporter
        self._events = set(_EVENTS)

    def install_hook(self) -> None:
        """Handle the events until the process exits."""
        sys.addaudithook(self._handle_event)
        # The hook would otherwise run while the interpreter clears this module's globals.
        atexit.register(self._events.clear)

    def _handle_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in self._events:
            return
        reporter, frame = self._reporter, sys._getframe().f_back
        if event == "open":
            path, _, flags = arguments
            if not flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL):
                reporter.report_path("read", path, frame)
            if flags & (os.O_WRONLY | os.O_RDWR):
                reporter.report_path("write", path, frame)
        elif event == "import":
            if arguments[1]:  # only an extension module has a filename
                reporter.report_module(arguments[0], arguments[1], frame)
        elif event == "os.rename":
            reporter.report_path("write", arguments[1], frame)
        elif event in _NETWORK_EVENTS:
            reporter.report_connection(frame)
        elif event in _PATH_EVENT_KINDS:
            path = "." if arguments[0] is None else arguments[0]
            reporter.report_path(_PATH_EVENT_KINDS[event], path, frame)
        elif event == "subprocess.Popen":
            program, program_arguments = arguments[:2]
            reporter.report_process(
                frame, os.path.basename(os.fsdecode(program)), program_arguments
            )
        elif frame and get_module_name(frame) != "subprocess":  # which has its own event
            reporter.report_process(frame)

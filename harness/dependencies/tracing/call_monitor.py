"""Observation of calls that pass a path or read a variable, through `sys.monitoring`.

Native code opens files without an audit event, so the paths that it may receive are reported.
"""

from __future__ import annotations

import atexit
import dis
import os
import sys
from pathlib import PurePath
from types import CodeType, FrameType
from typing import Any, Callable

from .origins import (
    LIBRARY,
    STANDARD,
    USER,
    find_path_caller,
    get_frame_origin,
    get_module_name,
    get_origin,
)
from .reporter import AccessReporter

_EXISTENCE_FUNCTIONS = ("exists", "is_dir", "is_file", "isdir", "isfile")
_VARIABLE_FUNCTIONS = (
    "__contains__",
    "expandvars",
    "get",
    "getenv",
    "getenvb",
    "pop",
    "setdefault",
)
# joblib calls one whenever it uses other processes, which it may have started long before.
_JOBLIB_POOL_FUNCTIONS = ("MemmappingPool.__init__", "get_memmapping_executor")
_MONITORING_TOOL_IDS = (4, 3)  # those that Python reserves for no debugger, profiler or optimizer


class CallMonitor:
    """Converts monitoring events to calls of `reporter`. Requires Python 3.12."""

    def __init__(self, reporter: AccessReporter) -> None:
        self._reporter = reporter

    def install_callbacks(self) -> None:
        """Handle the events until the process exits."""
        monitoring, events = sys.monitoring, sys.monitoring.events
        tool_id = next(i for i in _MONITORING_TOOL_IDS if monitoring.get_tool(i) is None)
        start_handlers = {
            type(os.environ).__getitem__.__code__: self._report_variable,
            os.path.realpath.__code__: self._handle_resolved_path,
            os.path.exists.__code__: self._handle_tested_path,
            os.path.isfile.__code__: self._handle_tested_path,
        }
        # Hashing a code object is slow.
        handlers_by_id = {id(code): handler for code, handler in start_handlers.items()}

        def handle_start(code: CodeType, offset: int) -> object:
            frame = sys._getframe(1)
            if id(code) in handlers_by_id:
                handlers_by_id[id(code)](frame)
                return None
            if code.co_qualname in _JOBLIB_POOL_FUNCTIONS:
                self._handle_joblib_pool(frame)
                return None
            if get_frame_origin(frame) == USER:
                monitoring.set_local_events(tool_id, code, events.CALL)
            return monitoring.DISABLE

        monitoring.use_tool_id(tool_id, "harness")
        callbacks: dict[int, Callable[..., object]] = {
            events.PY_START: handle_start,
            events.CALL: self._handle_call,
            events.PY_RETURN: self._handle_joined_path,
        }
        for event, callback in callbacks.items():
            monitoring.register_callback(tool_id, event, callback)
            atexit.register(monitoring.register_callback, tool_id, event, None)
        monitoring.set_events(tool_id, events.PY_START)
        for function in (os.path.join, os.path.expanduser, PurePath.__truediv__, PurePath.joinpath):
            monitoring.set_local_events(tool_id, function.__code__, events.PY_RETURN)

    def _handle_call(self, code: CodeType, offset: int, function: Any, argument: Any) -> object:
        """Inspect the first argument of a call in the user's code, which native code may open."""
        if not issubclass(type(argument), (str, PurePath)):
            return None if argument is None else sys.monitoring.DISABLE
        module_name = str(getattr(getattr(function, "__objclass__", function), "__module__", ""))
        function_name = getattr(function, "__name__", "")
        frame = sys._getframe(1)
        if module_name.partition(".")[0] not in sys.stdlib_module_names:
            has_user_code = (
                hasattr(function, "__code__")
                and get_origin(function.__code__.co_filename, module_name) == USER
            )
            if not has_user_code and os.path.exists(argument):
                self._reporter.report_path("named", argument, frame)
        elif function_name in _EXISTENCE_FUNCTIONS:
            self._reporter.report_path("exists", argument, frame)
        elif function_name == "readlink":
            self._report_links(argument, frame)
        elif function_name == "import_module":
            self._reporter.report_access("import", argument, frame)
        elif function_name in ("CDLL", "LoadLibrary"):
            self._reporter.report_path("named", argument, frame)
        else:
            return sys.monitoring.DISABLE
        return None

    def _handle_joined_path(self, code: CodeType, offset: int, path: Any) -> None:
        caller = sys._getframe(1).f_back
        if caller and get_frame_origin(caller) in (USER, LIBRARY):
            self._report_named_file(path, caller)

    def _handle_tested_path(self, frame: FrameType) -> None:
        """A library usually tests a path before it passes the path to native code."""
        caller = find_path_caller(frame)
        if caller and (get_frame_origin(caller) == LIBRARY or _is_engine_frame(caller)):
            self._report_named_file(frame.f_locals["path"], caller)

    def _handle_resolved_path(self, frame: FrameType) -> None:
        caller = find_path_caller(frame)
        if caller and get_frame_origin(caller) in (USER, LIBRARY):
            self._report_links(frame.f_locals["filename"], caller)

    def _handle_joblib_pool(self, frame: FrameType | None) -> None:
        while frame and get_module_name(frame).startswith("joblib."):
            frame = frame.f_back
        self._reporter.report_process(frame)

    def _report_named_file(self, path: Any, caller: FrameType) -> None:
        if not isinstance(path, (str, PurePath)):
            return
        # Libraries locate source files for their messages. The fingerprint covers that code.
        is_source_lookup = str(path).endswith(".py") and get_frame_origin(caller) == LIBRARY
        if not is_source_lookup and os.path.isfile(path):
            self._reporter.report_path("named", path, caller)

    def _report_links(self, path: Any, caller: FrameType) -> None:
        """Report the links in `path`. Their targets do not change when they are redirected."""
        if isinstance(path, (str, PurePath)):
            for link_path in filter(os.path.islink, [path, *PurePath(path).parents]):
                self._reporter.report_path("exists", link_path, caller)

    def _report_variable(self, frame: FrameType) -> None:
        name, caller = frame.f_locals["key"], frame.f_back
        is_modification = False
        while caller and _is_variable_reader(caller):
            is_modification = caller.f_code.co_name in ("pop", "setdefault")
            caller = caller.f_back
        if not caller or not (get_frame_origin(caller) == USER or _is_engine_frame(caller)):
            return
        if isinstance(name, (str, bytes)) and not (is_modification and _discards_result(caller)):
            self._reporter.report_access("variable", os.fsdecode(name), caller)


def _is_variable_reader(frame: FrameType) -> bool:
    """Return whether `frame` is in a standard function that reads a variable for its caller."""
    function_name = frame.f_code.co_qualname.partition(".<locals>")[0].rpartition(".")[2]
    return function_name in _VARIABLE_FUNCTIONS and get_frame_origin(frame) == STANDARD


def _discards_result(frame: FrameType) -> bool:
    """Return whether the call that `frame` is making is a statement of its own."""
    instructions = dis.get_instructions(frame.f_code)
    return next(item for item in instructions if item.offset > frame.f_lasti).opname == "POP_TOP"


def _is_engine_frame(frame: FrameType) -> bool:
    """A user's method may call an engine, which selects its model by a variable."""
    return get_module_name(frame).startswith("harness_engines.")

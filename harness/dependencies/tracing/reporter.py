"""Selection of the accesses that can be a method's inputs, by their path and their call stack."""

from __future__ import annotations

import os
from contextlib import suppress
from types import FrameType
from typing import Any, Callable, Iterable

from .access import Access, get_stamp
from .origins import (
    HARNESS,
    HASHED_PACKAGES,
    LIBRARY,
    MODULE_CODE_NAME,
    STANDARD,
    USER,
    find_path_caller,
    get_frame_origin,
    get_module_name,
    get_origin,
)

_SYSTEM_PREFIXES = ("/dev/", "/proc/", "/run/", "/sys/", "/usr/share/zoneinfo/")
_USER_STORAGE_PREFIXES = ("/dev/shm/", "/run/media/")
_ONNX_DATA_SUFFIXES = (".data", "_data")  # exporters store a large model's weights in such a file
# Their I/O is caching, scoring, importing and formatting of tracebacks: never a method's input.
_INFRASTRUCTURE_PREFIXES = (
    "harness.cache",
    "harness.common",
    "harness.dependencies",
    "harness.registry.adapters.external_program",
    "harness.registry.adapters.isolated",
    "harness.scoring",
    "harness.store",
    "harness_engines.jit",
    "importlib.metadata",
    "linecache",
    "numba.",
    "zipimport",
)
# Their connections send logs, link local processes, or download a file that is then traced.
_UNTRACED_CONNECTION_PREFIXES = (
    "harness_engines.model_files",
    "huggingface_hub._snapshot_download",
    "huggingface_hub.file_download",
    "huggingface_hub.hf_api",
    "logging",
    "multiprocessing",
    "torch.hub",
)
# The caller of a cached stage or feature. What it calls is a method's code, even if installed.
_CACHED_CODE_CALLER = ("harness.common.timing", "measure_call")


class AccessReporter:
    """Filters accesses, and passes on the remaining ones.

    Parameters
    ----------
    handle_access
        Receives each access, and whether the user's code caused it.
    """

    def __init__(self, handle_access: Callable[[Access, bool], None]) -> None:
        self._handle_access = handle_access
        self._reported_libraries: set[str] = set()

    def report_reset(self, module_name: str) -> None:
        """Report that a module of the user's is about to run afresh."""
        self._handle_access(Access("reset", module_name), False)

    def report_module(self, module_name: str, path: str, frame: FrameType | None) -> None:
        """Report the import of a module of the user's, or the first import of a library."""
        origin = get_origin(path, module_name)
        package_name = module_name.partition(".")[0]
        if origin == USER:
            self.report_access("module", os.path.abspath(path), frame, get_stamp(path))
        elif origin == LIBRARY and package_name not in self._reported_libraries:
            self._reported_libraries.add(package_name)
            self.report_access("library", path, frame)
        elif module_name in HASHED_PACKAGES:
            self.report_access("library", module_name, frame)

    def report_path(self, kind: str, path: Any, frame: FrameType | None) -> None:
        """Report an access to `path`, unless it belongs to the system or to a library."""
        if isinstance(path, int) or not path:  # a file descriptor
            return
        if frame and frame.f_code.co_filename.startswith("<frozen importlib"):
            return
        if frame and frame.f_code.co_name.startswith("_rmtree"):
            return  # its paths are relative to a file descriptor
        with suppress(OSError):  # the working directory may have been deleted
            name = os.path.abspath(os.fsdecode(path))
            if get_origin(name) != USER or _is_system_path(name, frame) or "__pycache__" in name:
                return
            self.report_access(kind, name, frame, get_stamp(name))
            if name.endswith(".onnx"):
                for data_path in filter(get_stamp, [name + end for end in _ONNX_DATA_SUFFIXES]):
                    self.report_path("named", data_path, frame)

    def report_connection(self, frame: FrameType | None) -> None:
        """Report a connection for which the user's code waits, unlike a library's telemetry."""
        while frame and get_frame_origin(frame) != USER:
            module_name = get_module_name(frame)
            is_import = frame.f_code.co_name == MODULE_CODE_NAME and module_name != "__main__"
            if is_import or module_name.startswith(_UNTRACED_CONNECTION_PREFIXES):
                return
            if (module_name, frame.f_code.co_name) == _CACHED_CODE_CALLER:
                break
            frame = frame.f_back
        if frame:
            self.report_access("network", "", frame)

    def report_process(
        self, frame: FrameType | None, program: str = "a subprocess", arguments: Iterable[Any] = ()
    ) -> None:
        """Report a program that the user's code starts. Libraries start some to probe the host."""
        while frame and get_frame_origin(frame) == STANDARD:
            frame = frame.f_back
        if frame and get_frame_origin(frame) == USER:
            for path in filter(os.path.isfile, arguments):
                self.report_path("named", path, frame)
            self.report_access("process", program, frame)

    def report_access(self, kind: str, name: str, frame: FrameType | None, stamp: str = "") -> None:
        """Report an access, unless infrastructure or a library's import makes it."""
        sites: list[str] = []
        owner = ""
        is_cached_code = False
        while frame:
            origin = get_frame_origin(frame)
            module_name, code_name = get_module_name(frame), frame.f_code.co_name
            is_cached_code |= (module_name, code_name) == _CACHED_CODE_CALLER
            if not sites and not is_cached_code:
                is_library_import = origin == LIBRARY and code_name == MODULE_CODE_NAME
                if is_library_import and module_name != "__main__" and kind != "library":
                    return
                if module_name.startswith(_INFRASTRUCTURE_PREFIXES) and kind != "module":
                    return
                owner = owner or (origin if origin in (USER, HARNESS) else "")
            if origin == USER:
                sites.append(f"{module_name}:{code_name}")
            frame = frame.f_back
        if kind != "library" or owner != HARNESS:
            self._handle_access(Access(kind, name, stamp, tuple(sites)), owner == USER)


def _is_system_path(path: str, frame: FrameType | None) -> bool:
    if path.startswith("/etc/"):  # libraries read the host's settings there
        caller = find_path_caller(frame)
        return caller is None or get_frame_origin(caller) != USER
    return path.startswith(_SYSTEM_PREFIXES) and not path.startswith(_USER_STORAGE_PREFIXES)

"""Classification of code as the user's, the standard library's, a library's or the harness's."""

from __future__ import annotations

import os
from functools import lru_cache
from types import FrameType

USER, STANDARD, LIBRARY, HARNESS = "user", "standard", "library", "harness"
SITE_DIRECTORY_NAMES = ("site-packages", "dist-packages")
MODULE_CODE_NAME = "<module>"
# Their sources are hashed, which covers the version of every feature and engine.
HASHED_PACKAGES = ("harness_datasets", "harness_engines")

_STANDARD_PREFIXES = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
_PATH_MODULES = ("genericpath", "pathlib", "posixpath")


@lru_cache(maxsize=4096)
def get_origin(filename: str, module_name: str = "") -> str:
    """Classify a file as `USER`, `STANDARD`, `LIBRARY` or `HARNESS`."""
    if module_name.partition(".")[0] in ("harness", *HASHED_PACKAGES):
        return HARNESS
    if any(part in SITE_DIRECTORY_NAMES for part in filename.split(os.sep)):
        return LIBRARY
    return STANDARD if filename.startswith(_STANDARD_PREFIXES) else USER


def get_frame_origin(frame: FrameType) -> str:
    """Classify the code that `frame` runs, as `get_origin` does."""
    return get_origin(frame.f_code.co_filename, get_module_name(frame))


def get_module_name(frame: FrameType) -> str:
    """Return the name of the module whose code `frame` runs."""
    return str(frame.f_globals.get("__name__"))


def find_path_caller(frame: FrameType | None) -> FrameType | None:
    """Return the first frame, from `frame` outward, that is not in `os.path` or `pathlib`."""
    while frame and get_module_name(frame).partition(".")[0] in _PATH_MODULES:
        frame = frame.f_back
    return frame

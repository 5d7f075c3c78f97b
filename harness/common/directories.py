"""The location of the per-user cache."""

import os
from pathlib import Path

import platformdirs


def get_cache_root() -> Path:
    """Return `HARNESS_CACHE`, or else the user's cache directory. It need not exist."""
    root = os.environ.get("HARNESS_CACHE") or platformdirs.user_cache_dir("diarization-harness")
    return Path(root).expanduser()

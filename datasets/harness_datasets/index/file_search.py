"""Path normalization, and selection of a corpus's files by the tokens in their paths."""

import os
import re
from collections.abc import Sequence
from pathlib import Path


def make_absolute_path(path: str | Path) -> Path:
    """Expand `~` and `..`, but not symbolic links: the name of a link is its dataset's name."""
    return Path(os.path.abspath(os.path.expanduser(path)))  # noqa: PTH100, PTH111


def tokenize_path(path: Path, root: Path) -> set[str]:
    """Split the part of `path` below `root` into lower-case alphanumeric tokens."""
    return set(re.split(r"[\W_]+", str(path.relative_to(root)).lower()))


def filter_by_preferred_tokens(paths: Sequence[Path], root: Path, *tokens: str) -> list[Path]:
    """Filter `paths` by each token in order, ignoring a token that no remaining path contains."""
    for token in tokens:
        if matching_paths := [path for path in paths if token in tokenize_path(path, root)]:
            paths = matching_paths
    return list(paths)

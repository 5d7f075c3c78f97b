"""Selection of the audio and video files among the files of a directory."""

import mimetypes
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from harness_datasets.audio.container import has_audio_track
from harness_datasets.audio.reader import AUDIO_SUFFIXES
from harness_datasets.errors import DatasetWarning
from harness_datasets.messages import format_truncated_list

MEDIA_SUFFIXES = frozenset(
    {".3gp", ".ac3", ".amr", ".avi", ".flv", ".m2ts", ".m4b", ".m4v", ".mka", ".mkv", ".mov"}
    | {".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".wmv", ".wv"}
)
"""Suffixes besides `AUDIO_SUFFIXES` that are selected without probing, even without FFmpeg."""
# Unfinished downloads, backups, and the features and models that toolkits store beside audio.
IGNORED_SUFFIXES = frozenset(
    {".ark", ".bak", ".gz", ".nc", ".npy", ".npz", ".onnx", ".part", ".partial", ".pt", ".zip"}
)
MAX_PROBES_PER_SUFFIX = 3
SIGNATURE_BYTES = 4096


def filter_audio_files(paths: Sequence[Path]) -> list[Path]:
    """Select the recordings among `paths`, in their order.

    FFmpeg decides for binary files with an unknown suffix. A video or an uncommon format is
    omitted if a file with the same stem has one of `AUDIO_SUFFIXES`, as its extracted audio does.
    If that file is in another directory, there is a `DatasetWarning`.
    """
    selected_paths = {path for path in paths if path.suffix.lower() in AUDIO_SUFFIXES}
    audio_stems = {path.stem for path in selected_paths}
    _warn_about_shadowed_files(paths, selected_paths)
    paths_by_suffix = defaultdict(list)
    for path in paths:
        if path.stem not in audio_stems:
            paths_by_suffix[path.suffix.lower()].append(path)
    for suffix, candidates in paths_by_suffix.items():
        if suffix in MEDIA_SUFFIXES:
            selected_paths.update(candidates)
        elif _may_be_media_suffix(suffix):
            binary_paths = list(filter(_is_binary_file, candidates))
            # Files without a suffix have no common type, so all of them are probed.
            if not suffix or any(map(has_audio_track, binary_paths[:MAX_PROBES_PER_SUFFIX])):
                selected_paths.update(filter(has_audio_track, binary_paths))
    return [path for path in paths if path in selected_paths]


def _warn_about_shadowed_files(paths: Sequence[Path], audio_paths: set[Path]) -> None:
    audio_stems = {path.stem for path in audio_paths}
    audio_locations = {(path.parent, path.stem) for path in audio_paths}
    shadowed_paths = [
        str(path)
        for path in paths
        if path.suffix.lower() in MEDIA_SUFFIXES
        and path.stem in audio_stems
        and (path.parent, path.stem) not in audio_locations
    ]
    if shadowed_paths:
        message = (
            f"skipped {format_truncated_list(shadowed_paths)}, because an audio file in another "
            "directory has the same stem; rename one if they are different recordings"
        )
        warnings.warn(message, DatasetWarning, stacklevel=3)


def _may_be_media_suffix(suffix: str) -> bool:
    is_image = mimetypes.types_map.get(suffix, "").startswith("image/")
    return not is_image and suffix not in IGNORED_SUFFIXES


def _is_binary_file(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return b"\0" in file.read(SIGNATURE_BYTES)
    except OSError:
        return False

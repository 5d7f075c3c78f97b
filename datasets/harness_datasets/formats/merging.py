"""Merging of the annotations read from several files."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from harness_datasets.spans import Spans
from harness_datasets.turns import Turns

type Conflicts = dict[tuple[Path, Path], list[str]]

COMPARISON_DECIMALS = 3


def merge_annotations[Annotation: (Turns, Spans)](
    file_annotations: Iterable[tuple[Path, Mapping[str, Annotation]]],
) -> tuple[dict[str, Annotation], Conflicts]:
    """Merge per-file annotations into one mapping by recording id.

    Two files that annotate the same recording are treated as two versions of it, and are never
    concatenated. They conflict unless they are equal to the millisecond.

    Parameters
    ----------
    file_annotations : iterable of (Path, mapping)
        Each file's path, and its turns or UEM regions by recording id.

    Returns
    -------
    annotations : dict
        The first annotation of each recording.
    conflicts : dict
        For each (earlier path, later path) pair, the ids on which the two files differ.
    """
    merged: dict[str, Annotation] = {}
    source_paths: dict[str, Path] = {}
    conflicts: Conflicts = {}
    for path, annotations in file_annotations:
        for recording_id, annotation in annotations.items():
            if recording_id not in merged:
                merged[recording_id] = annotation
                source_paths[recording_id] = path
            elif _make_comparison_key(annotation) != _make_comparison_key(merged[recording_id]):
                conflicts.setdefault((source_paths[recording_id], path), []).append(recording_id)
    return merged, conflicts


def _make_comparison_key(annotation: Turns | Spans) -> list[tuple[object, ...]]:
    if isinstance(annotation, Turns):
        return sorted(
            (round(start, COMPARISON_DECIMALS), round(end, COMPARISON_DECIMALS), label)
            for start, end, label in annotation
        )
    return sorted(map(tuple, annotation.round(COMPARISON_DECIMALS).tolist()))

"""Loading of speech sources: a registered detector, or the user's annotation files."""

import pkgutil
from collections.abc import Iterable
from pathlib import Path

from harness.common.errors import HarnessError
from harness.store.segments import KEY_TIME_DECIMALS
from harness_datasets.formats import read_turns
from harness_datasets.index.annotation_files import find_empty_files
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import Spans, as_spans, merge_spans
from harness_engines.registry import DETECTORS
from harness_engines.speech import Detector


def load_detector(name: str) -> Detector:
    """Import the speech detector that is registered as `name`."""
    detector: Detector = pkgutil.resolve_name(DETECTORS[name])
    return detector


def read_speech(path: str | Path, recording_ids: Iterable[str]) -> dict[str, Spans]:
    """Read speech regions from annotation files, ignoring the speaker labels.

    Parameters
    ----------
    path
        An annotation file such as RTTM or `.lab`, or a directory of them.
    recording_ids
        The recordings to return. An empty file with the id of one states that it is silent.

    Returns
    -------
    dict
        By recording id, the speech regions in seconds, of shape (n_regions, 2).

    Raises
    ------
    HarnessError
        If `path` has neither turns nor an empty file for one of `recording_ids`.
    """
    path = Path(path).expanduser()
    turns = read_turns(path)
    requested_ids = list(recording_ids)
    if not turns and len(requested_ids) == 1:
        return {requested_ids[0]: as_spans()}
    if turns and turns.keys().isdisjoint(requested_ids):
        hint = f"its recordings have ids such as {next(iter(turns))!r}"
    else:
        hint = "if one has no speech, pass a directory that has an empty ID.rttm for it"
    if missing_ids := [name for name in requested_ids if name not in turns]:
        silent_ids = find_empty_files([path], missing_ids)
        if missing_ids := [name for name in missing_ids if name not in silent_ids]:
            id_list = format_truncated_list(list(map(repr, missing_ids)))
            raise HarnessError(f"{path} has no turns for {id_list}; {hint}")
    speech = {}
    for recording_id in requested_ids:
        if recording_id in turns:
            speech[recording_id] = merge_spans(turns[recording_id].spans.round(KEY_TIME_DECIMALS))
        else:
            speech[recording_id] = as_spans()
    return speech

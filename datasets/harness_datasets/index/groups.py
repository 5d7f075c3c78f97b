"""Resampling groups: the sets of recordings that are not statistically independent."""

import re
from collections.abc import Hashable, Iterator, Sequence

from harness_datasets.index.corpus_index import CorpusIndex

# Sex, site, native language and number, followed at one site by the role: FEE013, MTD009PM.
AMI_SPEAKER_PATTERN = re.compile(r"[FM][EIT][DEO]\d{3,4}(?:ID|ME|PM|UID)?")


def compute_groups(index: CorpusIndex, recording_ids: Sequence[str]) -> dict[str, str]:
    """Partition recordings into the connected components of their dependencies.

    Two recordings are connected if they share a declared group, an audio file or a speaker whose
    id is global. AMI's speaker ids are global unless `index.speaker_ids` is "local".

    Parameters
    ----------
    index : CorpusIndex
        The corpus.
    recording_ids : sequence of str
        The recordings to partition. Each must have a reference.

    Returns
    -------
    dict of str to str
        The group of each recording. Its name is the first declared name in the component, or else
        the first recording id.
    """
    parents = {recording_id: recording_id for recording_id in recording_ids}

    def find_root(recording_id: str) -> str:
        while parents[recording_id] != recording_id:
            parents[recording_id] = parents[parents[recording_id]]
            recording_id = parents[recording_id]
        return recording_id

    first_ids_by_key: dict[Hashable, str] = {}
    for recording_id in recording_ids:
        for key in _iter_dependency_keys(index, recording_id):
            first_id = first_ids_by_key.setdefault(key, recording_id)
            parents[find_root(recording_id)] = find_root(first_id)

    declared_ids = sorted(parents.keys() & index.groups.keys(), key=index.groups.__getitem__)
    names_by_root: dict[str, str] = {}
    for recording_id in [*declared_ids, *sorted(recording_ids)]:
        name = index.groups.get(recording_id, recording_id)
        names_by_root.setdefault(find_root(recording_id), name)
    return {recording_id: names_by_root[find_root(recording_id)] for recording_id in recording_ids}


def _iter_dependency_keys(index: CorpusIndex, recording_id: str) -> Iterator[Hashable]:
    yield "group", index.groups.get(recording_id, recording_id)
    if audio := index.audio.get(recording_id):
        for path in audio.paths:
            yield "audio", path
    if index.speaker_ids == "local":
        return
    for label in index.references[recording_id].labels:
        if index.speaker_ids == "global" or AMI_SPEAKER_PATTERN.fullmatch(label):
            yield "speaker", label

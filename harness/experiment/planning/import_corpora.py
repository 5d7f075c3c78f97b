"""Resolution of the corpora on which an imported system is scored."""

import copy
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from harness.common.errors import HarnessError
from harness.experiment.planning.grid import DatasetName
from harness.experiment.planning.plan_builder import load_datasets, snapshot_corpora
from harness.store.records import Corpus
from harness.store.run_index import RunIndex
from harness.store.segments import RunRecording
from harness.store.stored_turns import pack_spans, unpack_spans
from harness_datasets.index.subsets import CORPUS_UEM_SUBSET, SubsetSpec, read_subset
from harness_datasets.management.load import load_references
from harness_datasets.spans import compute_extent, merge_spans
from harness_datasets.turns import Turns


def resolve_corpora(
    stored_index: RunIndex,
    dataset: DatasetName | None,
    reference: str | Path | None,
    uem: str | Path | None,
    subset: SubsetSpec | None,
) -> list[Corpus]:
    """Return the corpora that the arguments of `harness.import_system` denote."""
    if reference is not None:
        corpus = _read_reference_corpus(reference, uem, subset, dataset)
        return [_match_stored_corpus(corpus, stored_index)]
    if uem is not None:
        raise HarnessError(f"uem={str(uem)!r} (--uem) requires reference (--ref)")
    # A run does not record which of its regions came from UEM files.
    needs_corpus_files = subset == CORPUS_UEM_SUBSET
    if dataset is None:
        if needs_corpus_files or not stored_index.corpora:
            subject = "subset='uem'" if needs_corpus_files else "a new run"
            raise HarnessError(
                f"{subject} needs a corpus: pass dataset (--dataset) or reference (--ref)"
            )
        corpora = list(stored_index.corpora.values())
    elif dataset in stored_index.corpora and not needs_corpus_files:
        corpora = [stored_index.corpora[str(dataset)]]
    else:
        datasets = load_datasets([dataset], need_audio=False, subset=subset)
        (corpus,) = snapshot_corpora(datasets.values(), stored_index)
        return [_match_stored_corpus(corpus, stored_index)]
    if subset is None:
        return corpora
    return [_match_stored_corpus(corpus, stored_index) for corpus in _apply_subset(corpora, subset)]


def extend_uems(corpus: Corpus, system_turns: Mapping[str, Turns]) -> Corpus:
    """Extend each UEM of an open-ended corpus to span the reference and `system_turns`."""
    recordings = []
    for recording in corpus.recordings:
        hypothesis = system_turns.get(recording.id, Turns.of())
        spans = np.vstack(
            [unpack_spans(recording.uem), unpack_spans(recording.reference.spans), hypothesis.spans]
        )
        recordings.append(copy.replace(recording, uem=pack_spans(compute_extent(spans))))
    return copy.replace(corpus, recordings=tuple(recordings))


def _read_reference_corpus(
    path: str | Path, uem: str | Path | None, subset: SubsetSpec | None, name: DatasetName | None
) -> Corpus:
    """Build a corpus without audio from annotation files."""
    dataset = load_references(path, uem=uem and Path(uem).expanduser(), subset=subset)
    (corpus,) = snapshot_corpora([dataset], RunIndex([], stop_offset=0))
    has_uem = any(recording.uem for recording in corpus.recordings)
    return copy.replace(corpus, name=str(name or corpus.name), open_ended=not has_uem)


def _apply_subset(corpora: list[Corpus], spec: SubsetSpec) -> list[Corpus]:
    """Restrict stored corpora to a subset, and omit those that have none of its recordings."""
    subset = read_subset(spec, {item.id for corpus in corpora for item in corpus.recordings})
    selected_ids = set(subset.ids)
    selected_corpora = {}
    for corpus in corpora:
        recordings = [item for item in corpus.recordings if item.id in selected_ids]
        if not recordings:
            continue
        if subset.uems:
            recordings = [
                copy.replace(item, uem=pack_spans(merge_spans(subset.uems[item.id])))
                for item in recordings
            ]
        conditions = corpus.condition.split(":") if corpus.condition else []
        if subset.name not in conditions[-1:]:
            conditions.append(subset.name)
        selected = copy.replace(
            corpus,
            condition=":".join(conditions),
            recordings=tuple(recordings),
            open_ended=corpus.open_ended and not subset.uems,
        )
        selected_corpora[selected.label] = selected
    return list(selected_corpora.values())


def _match_stored_corpus(corpus: Corpus, stored_index: RunIndex) -> Corpus:
    """Return the run's version of `corpus` if it has one, because an import must not change it.

    Groups and attributes, on which no score depends, are taken from `corpus`. The exception is
    `corpus` without audio and a stored one with audio, whose groups may derive from that audio.
    """
    stored_corpus = stored_index.corpora.get(corpus.label)
    if stored_corpus is None:
        return corpus
    include_uem = not corpus.open_ended
    new_keys = _compute_annotation_keys(corpus, include_uem=include_uem)
    if new_keys != _compute_annotation_keys(stored_corpus, include_uem=include_uem):
        raise HarnessError(
            f"this run contains {corpus.label} with other references or another UEM: omit "
            "reference (--ref), uem (--uem) and subset (--subset) to use those, or import into "
            "another run"
        )
    has_audio = any(recording.audio for recording in corpus.recordings)
    if not has_audio and any(recording.audio for recording in stored_corpus.recordings):
        return stored_corpus
    recording_by_id = {recording.id: recording for recording in corpus.recordings}
    recordings = tuple(
        copy.replace(
            stored,
            group=recording_by_id[stored.id].group,
            attributes=recording_by_id[stored.id].attributes,
            seconds=stored.seconds or recording_by_id[stored.id].seconds,
        )
        for stored in stored_corpus.recordings
    )
    return copy.replace(
        stored_corpus, note=corpus.note, speaker_ids=corpus.speaker_ids, recordings=recordings
    )


def _compute_annotation_keys(corpus: Corpus, *, include_uem: bool) -> dict[str, tuple[str, str]]:
    keys = {}
    for stored in corpus.recordings:
        recording = RunRecording(corpus, stored)
        keys[recording.id] = recording.reference_key, recording.uem_key if include_uem else ""
    return keys

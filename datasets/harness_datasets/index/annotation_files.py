"""Loading of reference and UEM files into a `CorpusIndex`."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from harness_datasets.errors import DatasetError
from harness_datasets.files import filter_text_files, find_files, strip_gzip_suffix
from harness_datasets.formats import normalize_id, read_turns, read_uem
from harness_datasets.formats.merging import merge_annotations
from harness_datasets.formats.readers import TURNS_SUFFIXES
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import tokenize_path
from harness_datasets.index.id_matching import IdMatcher
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import Spans, as_spans
from harness_datasets.turns import Turns

SYSTEM_OUTPUT_TOKENS = {"hyp", "hyps", "hypothesis", "hypotheses", "pred", "predictions", "sys"}


def add_references(
    index: CorpusIndex,
    paths: Sequence[Path],
    read_file: Callable[[Path], dict[str, Turns]] = read_turns,
    *,
    allow_empty_files: bool = True,
) -> None:
    """Read annotation files into `index.references`. Add the audio to `index` first.

    With `allow_empty_files`, an empty file with the stem of an audio file means that the recording
    has no speech.
    """
    index.references |= _read_and_merge_files(index, paths, read_file, "references")
    if not allow_empty_files:
        return
    for path in paths:
        stem = _get_stem_id(path)
        if stem in index.audio and stem not in index.references:
            with index.collect_errors():
                if not read_file(path):
                    index.references[stem] = Turns.of()


def find_empty_files(paths: Iterable[Path], recording_ids: Collection[str]) -> list[str]:
    """Find the recordings that have a file without turns, which states that there is no speech."""
    matcher = IdMatcher(recording_ids)
    silent_ids = []
    for path in paths:
        file_paths = (
            filter_text_files(find_files(path), TURNS_SUFFIXES) if path.is_dir() else [path]
        )
        for file_path in file_paths:
            recording_id = matcher.find_id(strip_gzip_suffix(file_path).stem)
            if recording_id and not read_turns(file_path):
                silent_ids.append(recording_id)
    return silent_ids


def reject_system_outputs(index: CorpusIndex, paths: Iterable[Path], root: Path) -> None:
    """Record an error for reference files whose path below `root` marks them as hypotheses."""
    rejected_names = []
    for path in paths:
        audio = index.audio.get(_get_stem_id(path))
        if audio and audio.paths[0].parent == path.parent:
            continue
        if tokenize_path(path.parent if audio else path, root) & SYSTEM_OUTPUT_TOKENS:
            rejected_names.append(str(path.relative_to(root)))
    if rejected_names:
        index.add_error(
            f"{format_truncated_list(rejected_names)} in {root} is named like a system's output; "
            "move it out of the corpus, or rename it if it is a reference"
        )


def add_uems(
    index: CorpusIndex,
    paths: Iterable[Path],
    read_file: Callable[[Path], dict[str, Spans]] = read_uem,
) -> None:
    """Read UEM files into `index.uems`. Add the audio to `index` first."""
    index.uems |= _read_and_merge_files(
        index, paths, partial(read_nonempty_uem, read_file=read_file), "UEMs"
    )


def read_nonempty_uem(
    path: Path, read_file: Callable[[Path], dict[str, Spans]] = read_uem
) -> dict[str, Spans]:
    """Read a UEM, and reject one without regions: it could mean everything or nothing."""
    if uems := read_file(path):
        return uems
    raise DatasetError(
        f"{path} has no regions; add them, or delete the file to evaluate entire recordings"
    )


def add_manifest_annotations(
    index: CorpusIndex, reference_paths: Mapping[str, Path], uem_paths: Mapping[str, Path]
) -> None:
    """Read the annotation files that a manifest assigns to each recording.

    Parameters
    ----------
    index : CorpusIndex
        Index to update. It must already have the audio of these recordings.
    reference_paths, uem_paths : mapping of str to Path
        The file for each recording id. Several recordings may share a file.
    """
    index.references |= _read_assigned_files(index, reference_paths, read_turns, Turns.of())
    index.uems |= _read_assigned_files(index, uem_paths, read_uem, as_spans())


def _read_assigned_files[Annotation: (Turns, Spans)](
    index: CorpusIndex,
    paths_by_id: Mapping[str, Path],
    read_file: Callable[[Path], dict[str, Annotation]],
    empty_annotation: Annotation,
) -> dict[str, Annotation]:
    ids_by_path: defaultdict[Path, list[str]] = defaultdict(list)
    for recording_id, path in paths_by_id.items():
        ids_by_path[path].append(recording_id)
    result: dict[str, Annotation] = {}
    for path, recording_ids in ids_by_path.items():
        with index.collect_errors():
            annotations = read_file(path)
            matcher = IdMatcher(annotations)
            # Excerpts of one audio file share an annotation, whatever its id is.
            audio_paths = {index.audio[recording_id].paths for recording_id in recording_ids}
            is_one_to_one = len(audio_paths) == len(annotations) == 1
            missing_ids = []
            for recording_id in recording_ids:
                audio_stem = index.audio[recording_id].paths[0].stem
                if not annotations:
                    result[recording_id] = empty_annotation
                elif annotation_id := matcher.find_id(recording_id) or matcher.find_id(audio_stem):
                    result[recording_id] = annotations[annotation_id]
                elif is_one_to_one and next(iter(annotations)) not in index.audio:
                    result[recording_id] = next(iter(annotations.values()))
                else:
                    missing_ids.append(recording_id)
            if missing_ids:
                index.add_warning(
                    f"{path} has no entry for {format_truncated_list(missing_ids)}; check its ids"
                )
    return result


def _read_and_merge_files[Annotation: (Turns, Spans)](
    index: CorpusIndex,
    paths: Iterable[Path],
    read_file: Callable[[Path], dict[str, Annotation]],
    description: str,
) -> dict[str, Annotation]:
    """Read and merge files, recording invalid files and conflicts as errors in `index`."""
    file_annotations: list[tuple[Path, dict[str, Annotation]]] = []
    id_mismatches = []
    for path in paths:
        with index.collect_errors():
            annotations = read_file(path)
            stem = _get_stem_id(path)
            # A single-recording file whose id matches no audio is matched by its stem instead.
            if len(annotations) == 1 and stem in index.audio:
                [(recording_id, annotation)] = annotations.items()
                if recording_id not in index.audio:
                    annotations = {stem: annotation}
                    if recording_id.casefold() not in stem.casefold():
                        id_mismatches.append(f"{path.name} has id {recording_id}")
            file_annotations.append((path, annotations))
    if id_mismatches:
        index.add_warning(
            f"{description} whose id matches no audio are matched by file name: "
            f"{format_truncated_list(id_mismatches)}; check that they belong to that audio"
        )
    merged_annotations, conflicts = merge_annotations(file_annotations)
    for (first_path, second_path), recording_ids in conflicts.items():
        index.add_error(
            f"duplicate id {format_truncated_list(recording_ids)}: {first_path} and {second_path} "
            f"contain different {description}; move one out of the corpus"
        )
    return merged_annotations


def _get_stem_id(path: Path) -> str:
    return normalize_id(strip_gzip_suffix(path).stem)

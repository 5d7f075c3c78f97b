"""NIST Rich Transcription meetings: one audio file per microphone, and concatenated annotations."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np

from harness_datasets.audio.reader import AUDIO_SUFFIXES, Audio
from harness_datasets.files import filter_by_suffix, filter_text_files, find_files
from harness_datasets.formats import normalize_id
from harness_datasets.formats.readers import TURNS_SUFFIXES, UEM_SUFFIXES
from harness_datasets.index.annotation_files import add_references, add_uems
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import filter_by_preferred_tokens, tokenize_path
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import merge_spans

CONDITIONS = "sdm", "mdm"
UNSUPPORTED_CONDITIONS = {"adm", "ihm", "mbf", "mm3a", "msla"}
# Table-top microphones are d01, d02, ... Headsets and arrays have other letters.
DISTANT_MICROPHONE_PATTERN = re.compile(r"[_.-]d(\d+)(?:[_.-]|$)", re.IGNORECASE)
MICROPHONE_SUFFIX_PATTERN = re.compile(r"_[a-z]\d+(?:[_.].*)?$", re.IGNORECASE)
BEAMFORMED_TOKENS = {"bf", "enhanced", "mdm"}


def is_rt_directory(directory: Path) -> bool:
    """Check whether `directory` has the layout of an RT distribution."""
    return (directory / "data" / "audio").is_dir() and (directory / "data" / "reference").is_dir()


def read_rt(root: Path, condition: str) -> CorpusIndex:
    """Index the RT distribution under `root` for the "sdm" or "mdm" condition."""
    index = CorpusIndex(
        root.name, condition, is_defined_by_references=True, has_partial_references=True
    )
    paths = find_files(root)
    reference_paths = filter_text_files(paths, TURNS_SUFFIXES)
    uem_paths = filter_text_files(paths, UEM_SUFFIXES)
    add_references(index, _select_annotation_files(reference_paths, root, condition))
    add_uems(index, _select_annotation_files(uem_paths, root, condition))
    annotated_stems = _group_annotated_stems([*index.uems, *index.references])
    index.references = {
        meeting_id: references[0]
        for meeting_id, references in _group_by_meeting(index.references).items()
    }
    index.uems = {
        meeting_id: merge_spans(np.vstack(uems))
        for meeting_id, uems in _group_by_meeting(index.uems).items()
    }
    if index.uems:
        index.select_recordings(index.uems)
    _add_meeting_audio(index, root, _group_audio_files(paths, index.references), annotated_stems)
    return index


def _add_meeting_audio(
    index: CorpusIndex,
    root: Path,
    paths_by_meeting: dict[str, list[Path]],
    annotated_stems: dict[str, list[str]],
) -> None:
    """Select each meeting's audio files for `index.condition`."""
    is_sdm = index.condition == "sdm"
    fallback_file_names = []
    for meeting_id, paths in paths_by_meeting.items():
        preprocessed_paths = _find_preprocessed_files(paths, meeting_id, root, index.condition)
        distant_paths = _find_distant_microphones(index, paths)
        required_stems = annotated_stems.get(meeting_id, [])
        if not is_sdm and len(required_stems) == 1:
            # In an MDM annotation, a single microphone's name denotes the entire meeting.
            required_stems = []
        missing_stems = [stem for stem in required_stems if stem not in distant_paths]
        if preprocessed_paths and not (is_sdm and distant_paths):
            for path in preprocessed_paths:
                index.add_audio(meeting_id, Audio((path,)))
        elif missing_stems:
            message = f"{root} lacks {format_truncated_list(missing_stems)}; add the audio"
            index.audio[meeting_id] = Audio((), error_message=message)
        elif distant_paths:
            selected_paths = [distant_paths[stem] for stem in required_stems or distant_paths]
            if is_sdm and len(selected_paths) > 1:
                selected_paths = selected_paths[:1]
                fallback_file_names.append(selected_paths[0].name)
            index.add_audio(meeting_id, Audio(tuple(selected_paths)))
    if fallback_file_names:
        index.add_warning(
            "the UEM names no SDM microphone, so the first distant one is used: "
            f"{format_truncated_list(fallback_file_names)}; "
            "to select one, write the audio file's name as the id in the UEM"
        )


def _select_annotation_files(paths: Sequence[Path], root: Path, condition: str) -> list[Path]:
    """Select the files for `condition` and the diarization task among those that NIST ships."""
    all_conditions = {*CONDITIONS, *UNSUPPORTED_CONDITIONS}
    tokens = {path: tokenize_path(path, root) for path in paths}
    condition_paths = [path for path in paths if condition in tokens[path]]
    generic_paths = [path for path in paths if tokens[path].isdisjoint(all_conditions)]
    # SDM and MDM contain the same speech, so a distribution may annotate only one of them.
    sdm_or_mdm_paths = [path for path in paths if not tokens[path].isdisjoint(CONDITIONS)]
    candidates = condition_paths or generic_paths or sdm_or_mdm_paths
    candidates = filter_by_preferred_tokens(candidates, root, "confmtg", "spkr")
    return [path for path in candidates if tokens[path].isdisjoint({"input", "output"})]


def _parse_meeting_id(annotation_id: str) -> str:
    """Extract the meeting from an id, which may be the name or path of a microphone's file."""
    return MICROPHONE_SUFFIX_PATTERN.sub("", Path(annotation_id).name)


def _group_annotated_stems(annotation_ids: Sequence[str]) -> dict[str, list[str]]:
    """Group by meeting the distant microphones' file stems that annotations use as ids."""
    stems_by_meeting = defaultdict(list)
    for stem in sorted({Path(annotation_id).name for annotation_id in annotation_ids}):
        if DISTANT_MICROPHONE_PATTERN.search(stem):
            stems_by_meeting[_parse_meeting_id(stem)].append(stem)
    return stems_by_meeting


def _group_by_meeting[Annotation](
    annotations: dict[str, Annotation],
) -> dict[str, list[Annotation]]:
    annotations_by_meeting = defaultdict(list)
    for annotation_id in sorted(annotations):
        annotations_by_meeting[_parse_meeting_id(annotation_id)].append(annotations[annotation_id])
    return annotations_by_meeting


def _group_audio_files(paths: Sequence[Path], meeting_ids: Container[str]) -> dict[str, list[Path]]:
    """Assign each audio file to the meeting whose id is the longest prefix of its stem."""
    paths_by_meeting = defaultdict(list)
    for path in filter_by_suffix(paths, AUDIO_SUFFIXES):
        stem = normalize_id(path.stem)
        prefixes = [stem[: separator.start()] for separator in re.finditer("[_.-]", stem)]
        if matching_ids := [prefix for prefix in [stem, *prefixes] if prefix in meeting_ids]:
            paths_by_meeting[max(matching_ids, key=len)].append(path)
    return paths_by_meeting


def _find_distant_microphones(index: CorpusIndex, paths: Sequence[Path]) -> dict[str, Path]:
    """Return one path per distant microphone, keyed by stem, in order of microphone number."""
    paths_by_number: dict[int, Path] = {}
    for path in paths:
        if match := DISTANT_MICROPHONE_PATTERN.search(path.stem):
            first_path = paths_by_number.setdefault(int(match[1]), path)
            if first_path.name != path.name or first_path.stat().st_size != path.stat().st_size:
                index.add_error(
                    f"duplicate id: {first_path} and {path} are the same microphone; remove one"
                )
    return {normalize_id(path.stem): path for _, path in sorted(paths_by_number.items())}


def _find_preprocessed_files(
    paths: Sequence[Path], meeting_id: str, root: Path, condition: str
) -> list[Path]:
    """Find the single-file audio that the user prepared for `condition`: beamformed, for MDM."""
    matching_paths = []
    for path in paths:
        tokens = tokenize_path(path, root)
        if tokens & BEAMFORMED_TOKENS or any(token.startswith("beam") for token in tokens):
            matches_condition = condition == "mdm"
        elif "sdm" in tokens:
            matches_condition = condition == "sdm"
        else:
            matches_condition = normalize_id(path.stem) == meeting_id
        if matches_condition and not MICROPHONE_SUFFIX_PATTERN.search(path.stem):
            matching_paths.append(path)
    return filter_by_preferred_tokens(matching_paths, root, condition)

"""Reader for a directory tree of audio, reference and optional UEM files."""

from collections.abc import Sequence
from pathlib import Path

from harness_datasets.audio.discovery import filter_audio_files
from harness_datasets.audio.reader import Audio
from harness_datasets.files import filter_text_files, find_files
from harness_datasets.formats import normalize_id, read_turns
from harness_datasets.formats.labels import SPEECH_LABEL
from harness_datasets.formats.readers import TURNS_SUFFIXES, UEM_SUFFIXES, select_secondary_files
from harness_datasets.index.annotation_files import add_references, add_uems, reject_system_outputs
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.turns import Turns


def read_directory(directory: Path, paths: Sequence[Path] | None = None) -> CorpusIndex:
    """Index a directory. A recording's id is the stem of its audio file.

    Parameters
    ----------
    directory : Path
        Root of the corpus.
    paths : sequence of Path, optional
        Files to index. By default, all files under `directory`.

    Returns
    -------
    CorpusIndex
    """
    index = CorpusIndex(directory.name)
    if paths is None:
        paths = find_files(directory)
    for path in filter_audio_files(paths):
        index.add_audio(normalize_id(path.stem), Audio((path,)))
    reference_paths = filter_text_files(paths, TURNS_SUFFIXES)
    reject_system_outputs(index, reference_paths, directory)
    add_references(index, reference_paths)
    _strip_microphone_suffixes(index)
    if index.audio.keys() - index.references.keys() or not index.references:
        _add_secondary_references(index, paths, directory)
        _strip_microphone_suffixes(index)
    add_uems(index, filter_text_files(paths, UEM_SUFFIXES))
    return index


def _add_secondary_references(index: CorpusIndex, paths: Sequence[Path], directory: Path) -> None:
    """Read the references in other formats, for the recordings that have no RTTM or MDTM."""
    nist_ids = set(index.references)

    def read_speaker_turns(path: Path) -> dict[str, Turns]:
        return {
            recording_id: turns
            for recording_id, turns in read_turns(path).items()
            # Speech regions without speakers are not a reference.
            if recording_id not in nist_ids and turns.labels != (SPEECH_LABEL,)
        }

    reference_paths = select_secondary_files(paths, nist_ids)
    reject_system_outputs(index, reference_paths, directory)
    add_references(index, reference_paths, read_speaker_turns, allow_empty_files=False)


def _strip_microphone_suffixes(index: CorpusIndex) -> None:
    """Assign `ES2004a.Mix-Headset.wav` to the reference `ES2004a`, if that has no other audio."""
    ids_without_audio = index.references.keys() - index.audio.keys()
    for stem in sorted(index.audio.keys() - index.references.keys()):
        recording_id = stem.rpartition(".")[0]
        if recording_id in ids_without_audio:
            index.add_audio(recording_id, index.audio.pop(stem))

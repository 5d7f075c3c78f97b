"""AISHELL-4 (OpenSLR 111): Mandarin meetings, recorded with an array of eight microphones."""

from pathlib import Path

from harness_datasets.audio.reader import Audio
from harness_datasets.corpora.download import Downloader
from harness_datasets.errors import DatasetError
from harness_datasets.files import filter_by_suffix, find_files
from harness_datasets.index.annotation_files import add_references
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import tokenize_path

ARCHIVE_URL = "https://www.openslr.org/resources/111/test.tar.gz"
CONDITIONS = "sdm", "mix"


def read_aishell4(root: Path, condition: str) -> CorpusIndex:
    """Index the test set under `root`. "sdm" is the array's first microphone."""
    hint = "run `harness datasets fetch aishell4-test`"
    index = CorpusIndex(
        root.name,
        condition,
        is_defined_by_references=True,
        has_partial_references=False,
        missing_audio_hint=hint,
    )
    paths = _find_test_files(root)
    # Each meeting also has a TextGrid. Published diarization results use the RTTM.
    reference_paths = filter_by_suffix(paths, [".rttm"])
    if not reference_paths:
        raise DatasetError(f"{root} lacks the RTTM files of AISHELL-4's test set; {hint}")
    for path in filter_by_suffix(paths, [".flac"]):
        index.add_audio(path.stem, Audio((path,), 1 if condition == "sdm" else None))
    add_references(index, reference_paths)
    return index


def fetch_aishell4(downloader: Downloader, condition: str) -> None:
    """Download the audio and the references of the test set."""
    if not filter_by_suffix(_find_test_files(downloader.root), [".flac"]):
        downloader.download_archive(ARCHIVE_URL, ["wav/*.flac", "TextGrid/*.rttm"], "test")


def _find_test_files(root: Path) -> list[Path]:
    return [path for path in find_files(root) if "train" not in tokenize_path(path, root)]

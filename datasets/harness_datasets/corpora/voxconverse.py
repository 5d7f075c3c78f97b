"""VoxConverse: fully annotated recordings, with one RTTM each and no UEMs."""

from pathlib import Path

from harness_datasets.corpora.download import Downloader
from harness_datasets.files import find_files
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import tokenize_path
from harness_datasets.layouts.directory import read_directory

AUDIO_URL = "https://www.robots.ox.ac.uk/~vgg/data/voxconverse/data/voxconverse_{split}_wav.zip"
REFERENCES_URL = (
    "https://github.com/joonson/voxconverse/archive/24bf60be297701cd7e4ef18550c6d390c1b87365.zip"
)


def read_voxconverse(split: str, root: Path, condition: str) -> CorpusIndex:
    """Index the "dev" or "test" split under `root`, which may contain both."""
    other_split = "test" if split == "dev" else "dev"
    paths = [path for path in find_files(root) if other_split not in tokenize_path(path, root)]
    hint = f"run `harness datasets fetch voxconverse-{split}`"
    index = read_directory(root, paths)
    index.is_defined_by_references = True
    index.has_partial_references = False
    index.speaker_ids = "local"  # each recording numbers its speakers from spk00
    index.missing_audio_hint = hint
    if not index.references:
        index.add_error(f"{root} lacks VoxConverse's references; {hint}")
    index.select_recordings(index.references)
    return index


def fetch_voxconverse(split: str, downloader: Downloader, condition: str) -> None:
    """Download the references and the audio of a split."""
    downloader.download_archive(REFERENCES_URL, [f"*/{split}/*.rttm"], split)
    audio_directory_name = "audio" if split == "dev" else "voxconverse_test_wav"
    downloader.download_archive(AUDIO_URL.format(split=split), ["*.wav"], audio_directory_name)

"""AliMeeting (OpenSLR 119): Mandarin meetings, recorded with an array of eight microphones."""

from pathlib import Path

from harness_datasets.audio.reader import Audio
from harness_datasets.corpora.download import Downloader
from harness_datasets.errors import DatasetError
from harness_datasets.files import filter_by_suffix, find_files
from harness_datasets.index.annotation_files import add_references
from harness_datasets.index.corpus_index import CorpusIndex

ARCHIVE_URL = (
    "https://speech-lab-share-data.oss-cn-shanghai.aliyuncs.com/AliMeeting/openlr/{}_Ali.tar.gz"
)
CONDITIONS = "sdm", "mix"


def read_alimeeting(split: str, root: Path, condition: str) -> CorpusIndex:
    """Index the far-field "eval" or "test" split. "sdm" is the array's first microphone."""
    hint = f"run `harness datasets fetch alimeeting-{split}`"
    index = CorpusIndex(
        root.name,
        condition,
        speaker_ids="global",
        is_defined_by_references=True,
        has_partial_references=False,
        missing_audio_hint=hint,
    )
    paths = _find_far_field_files(root, split)
    reference_paths = filter_by_suffix(paths, [".textgrid"])
    if not reference_paths:
        raise DatasetError(
            f"{root} lacks the TextGrid files of {_get_directory_name(split)}; {hint}"
        )
    for path in filter_by_suffix(paths, [".wav"]):
        # R8001_M8004_MS801.wav is the audio of the meeting R8001_M8004.
        meeting_id = "_".join(path.stem.split("_")[:2])
        index.add_audio(meeting_id, Audio((path,), 1 if condition == "sdm" else None))
    add_references(index, reference_paths)
    return index


def fetch_alimeeting(split: str, downloader: Downloader, condition: str) -> None:
    """Download a split, and keep its far-field audio and annotations."""
    if _find_far_field_files(downloader.root, split):
        return
    name = _get_directory_name(split)
    patterns = [f"{name}/audio_dir/*.wav", f"{name}/textgrid_dir/*.TextGrid"]
    downloader.download_archive(ARCHIVE_URL.format(split.title()), patterns, name)


def _get_directory_name(split: str) -> str:
    return f"{split.title()}_Ali_far"


def _find_far_field_files(root: Path, split: str) -> list[Path]:
    return [path for path in find_files(root) if _get_directory_name(split) in path.parts]

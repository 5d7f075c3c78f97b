"""The AMI Meeting Corpus, with the references and splits of BUT's AMI-diarization-setup."""

from pathlib import Path
from string import ascii_lowercase

from harness_datasets.audio.reader import AUDIO_SUFFIXES, Audio
from harness_datasets.corpora.download import Downloader
from harness_datasets.errors import DatasetError
from harness_datasets.files import filter_by_suffix, filter_text_files, find_files
from harness_datasets.formats.readers import UEM_SUFFIXES
from harness_datasets.index.annotation_files import add_references, add_uems
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.index.file_search import filter_by_preferred_tokens
from harness_datasets.layouts.manifest_io import read_manifest_lines

AUDIO_URL = "https://groups.inf.ed.ac.uk/ami/AMICorpusMirror"
ANNOTATIONS_URL = (
    "https://raw.githubusercontent.com/BUTSpeechFIT/AMI-diarization-setup/"
    "2509d8933721023fab4def2618aabd5c28eb82e9"
)
MICROPHONES_BY_CONDITION = {
    "headset": ["Mix-Headset"],
    "sdm": ["Array1-01"],
    "mdm": [f"Array1-{number:02}" for number in range(1, 9)],
}


def read_ami(split: str, root: Path, condition: str) -> CorpusIndex:
    """Index the "dev" or "test" split under `root`, with the microphones of `condition`."""
    index = CorpusIndex(
        root.name,
        condition,
        speaker_ids="global",
        is_defined_by_references=True,
        has_partial_references=False,
        missing_audio_hint=f"run `harness datasets fetch ami-{split}:{condition}`",
    )
    paths = find_files(root)
    list_paths = [path for path in paths if path.name == f"{split}.meetings.txt"]
    if not list_paths:
        raise DatasetError(
            f"{root} lacks AMI's references; run `harness datasets fetch ami-{split} --to {root}`"
        )
    meeting_ids = _read_meeting_ids(list_paths[0])
    audio_paths = {path.stem: path for path in filter_by_suffix(paths, AUDIO_SUFFIXES)}
    for meeting_id in meeting_ids:
        stems = [f"{meeting_id}.{microphone}" for microphone in MICROPHONES_BY_CONDITION[condition]]
        if all(stem in audio_paths for stem in stems):
            index.audio[meeting_id] = Audio(tuple(audio_paths[stem] for stem in stems))
    split_paths = [path for path in paths if path.stem in meeting_ids]
    rttm_paths = filter_text_files(split_paths, [".rttm"])
    add_references(index, filter_by_preferred_tokens(rttm_paths, root, "only", "words"))
    add_uems(index, filter_text_files(split_paths, UEM_SUFFIXES))
    index.select_recordings(meeting_ids)
    # Meetings whose ids differ only in the last letter are one series, which names their group.
    index.groups = {meeting_id: meeting_id.rstrip(ascii_lowercase) for meeting_id in meeting_ids}
    return index


def fetch_ami(split: str, downloader: Downloader, condition: str) -> None:
    """Download a split. Annotations come first, so a partial download can report missing audio."""
    list_path = downloader.download_file(ANNOTATIONS_URL, f"lists/{split}.meetings.txt")
    meeting_ids = _read_meeting_ids(list_path)
    rttm_paths = [f"only_words/rttms/{split}/{meeting_id}.rttm" for meeting_id in meeting_ids]
    uem_paths = [f"uems/{split}/{meeting_id}.uem" for meeting_id in meeting_ids]
    downloader.download_files(ANNOTATIONS_URL, rttm_paths + uem_paths)
    audio_paths = [
        f"amicorpus/{meeting_id}/audio/{meeting_id}.{microphone}.wav"
        for meeting_id in meeting_ids
        for microphone in MICROPHONES_BY_CONDITION[condition]
    ]
    downloader.download_files(AUDIO_URL, audio_paths)


def _read_meeting_ids(path: Path) -> list[str]:
    meeting_ids = []
    for location, line in read_manifest_lines(path):
        if not line.isalnum():
            raise DatasetError(f"{location} is not a meeting id; delete the file and fetch again")
        meeting_ids.append(line)
    return meeting_ids

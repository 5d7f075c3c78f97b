"""CALLHOME as diarization papers use it: disk 8 of NIST SRE 2000 (LDC2001S97)."""

from pathlib import Path

from harness_datasets.audio.reader import Audio
from harness_datasets.errors import DatasetError
from harness_datasets.files import filter_by_suffix, find_files, read_lines
from harness_datasets.index.annotation_files import add_references
from harness_datasets.index.corpus_index import CorpusIndex

CONDITIONS = "all", "part1", "part2"
KEY_URL = "https://www.openslr.org/resources/10/sre2000-key.tar.gz"
REFERENCE_FILE_NAME = "fullref.rttm"
PART1_LIST_PATH = Path(__file__).parent / "data" / "callhome-part1.txt"


def read_callhome(root: Path, condition: str) -> CorpusIndex:
    """Index the calls under `root`: all of them, or one half of Kaldi's split."""
    index = CorpusIndex(
        root.name,
        condition,
        speaker_ids="local",
        is_defined_by_references=True,
        has_partial_references=False,
        missing_audio_hint="add the SPHERE files of LDC2001S97",
    )
    paths = find_files(root)
    reference_paths = [path for path in paths if path.name == REFERENCE_FILE_NAME]
    if not reference_paths:
        raise DatasetError(
            f"{root} lacks {REFERENCE_FILE_NAME}, which the LDC does not distribute; "
            f"extract {KEY_URL} into that directory"
        )
    add_references(index, reference_paths)
    call_ids = set(index.references)
    if condition != "all":
        part1_ids = set(read_lines(PART1_LIST_PATH))
        call_ids = call_ids & part1_ids if condition == "part1" else call_ids - part1_ids
    # The distribution also contains the audio of the evaluation's other tasks.
    for path in filter_by_suffix(paths, [".sph", ".wav", ".flac"]):
        if path.stem.lower() in call_ids:
            index.add_audio(path.stem.lower(), Audio((path,)))
    index.select_recordings(call_ids)
    return index

"""Telephone calls from HarperValleyBank (Wu, Nafziger, Scodary and Maas, 2020; CC BY 4.0).

The corpus has one audio file for each side of a call, and a transcript with automatic segment
times. Fetching converts each call to one FLAC file and one RTTM file.
"""

import re
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np

from harness_datasets.corpora.download import Downloader
from harness_datasets.errors import DatasetError
from harness_datasets.files import read_lines, write_atomically
from harness_datasets.formats import format_rttm
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.layouts.directory import read_directory
from harness_datasets.turns import Turns

REPOSITORY_URL = (
    "https://raw.githubusercontent.com/cricketclub/gridspace-stanford-harper-valley/"
    "0bd721e877c4a85d8c13ff837e68661ea6200a98"
)
DATA_DIRECTORY = Path(__file__).parent / "data"
ID_PREFIX = "hv_"
ROLES = "agent", "caller"
NON_SPEECH_TAG_PATTERN = re.compile(r"\[(?!unintelligible)\w+\]")  # Such as [noise] or [laughter].
MAX_AMPLITUDE = 0.99  # A louder mix is scaled down to this fraction of full scale.
INT16_FULL_SCALE = 32_768


class _Segment(msgspec.Struct):
    speaker_role: str
    start_ms: int
    duration_ms: int
    human_transcript: str


class _Participant(msgspec.Struct):
    speaker_id: int


class _CallMetadata(msgspec.Struct):
    agent: _Participant
    caller: _Participant


def read_harper_valley(split: str, root: Path, condition: str) -> CorpusIndex:
    """Index the "dev" or "eval" split under `root`, which may contain both."""
    recording_ids = [ID_PREFIX + call_id for call_id in _read_checksums(split)]
    paths = [
        root / split / f"{recording_id}{suffix}"
        for recording_id in recording_ids
        for suffix in (".flac", ".rttm")
    ]
    if missing_count := sum(not path.exists() for path in paths):
        raise DatasetError(
            f"{root} lacks {missing_count} of {len(paths)} files; "
            f"run `harness datasets fetch harper-valley-{split}`"
        )
    index = read_directory(root, paths)
    index.has_partial_references = False
    # Speaker ids are global, but they connect all calls of a split into one group, for which no
    # interval exists. Each call is instead grouped under its speaker with the most calls.
    call_counts = Counter(label for turns in index.references.values() for label in turns.labels)
    index.groups = {
        recording_id: max(turns.labels, key=call_counts.__getitem__, default=recording_id)
        for recording_id, turns in index.references.items()
    }
    return index


def fetch_harper_valley(split: str, downloader: Downloader, condition: str) -> None:
    """Download and convert the calls of a split that are not yet in its directory."""
    output_directory = downloader.root / split
    output_directory.mkdir(exist_ok=True)
    checksums_by_call = _read_checksums(split)
    for number, (call_id, checksums) in enumerate(checksums_by_call.items(), start=1):
        audio_path = output_directory / f"{ID_PREFIX}{call_id}.flac"
        rttm_path = audio_path.with_suffix(".rttm")
        if audio_path.exists() and rttm_path.exists():
            continue
        staged_paths = {}
        for relative_path, sha256 in checksums.items():
            kind = relative_path.parent.name
            staged_paths[kind] = downloader.download_to_staging(
                f"{REPOSITORY_URL}/{relative_path}",
                f"{number}/{len(checksums_by_call)} {kind}/",
                sha256,
            )
        _write_mix([staged_paths[role] for role in ROLES], audio_path)
        turns = _read_call_turns(staged_paths["transcript"], staged_paths["metadata"])
        with write_atomically(rttm_path) as temporary_path:
            temporary_path.write_text(format_rttm({audio_path.stem: turns}), encoding="utf-8")
        for path in staged_paths.values():
            path.unlink()


def _read_checksums(split: str) -> dict[str, dict[PurePosixPath, str]]:
    """Return, for each call id, the SHA-256 digest of each of its paths in the repository."""
    checksums_by_call: defaultdict[str, dict[PurePosixPath, str]] = defaultdict(dict)
    for line in read_lines(DATA_DIRECTORY / f"harper-valley-{split}.sha256"):
        sha256, path_text = line.split()
        path = PurePosixPath(path_text)
        checksums_by_call[path.stem][path] = sha256
    return checksums_by_call


def _write_mix(side_paths: list[Path], output_path: Path) -> None:
    """Write the sum of a call's sides, which start together and may differ in length."""
    import soundfile

    sides, sample_rates = zip(*map(soundfile.read, side_paths), strict=True)
    mix = np.zeros(max(map(len, sides)))
    for side in sides:
        mix[: len(side)] += side
    mix *= MAX_AMPLITUDE / max(np.abs(mix).max(), MAX_AMPLITUDE)
    samples = np.round(mix * INT16_FULL_SCALE).astype(np.int16)
    with write_atomically(output_path) as temporary_path:
        soundfile.write(temporary_path, samples, sample_rates[0], format="FLAC")


def _read_call_turns(transcript_path: Path, metadata_path: Path) -> Turns:
    """Return a turn for each transcript segment that contains speech."""
    segments = msgspec.json.decode(transcript_path.read_bytes(), type=list[_Segment])
    metadata = msgspec.json.decode(metadata_path.read_bytes(), type=_CallMetadata)
    labels_by_role = {role: f"hv{getattr(metadata, role).speaker_id:02}" for role in ROLES}
    return Turns.of(
        (
            segment.start_ms / 1000,
            (segment.start_ms + segment.duration_ms) / 1000,
            labels_by_role[segment.speaker_role],
        )
        for segment in segments
        if NON_SPEECH_TAG_PATTERN.sub("", segment.human_transcript).strip()
    )

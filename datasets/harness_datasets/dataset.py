"""The `Dataset` and `Recording` types that `load_dataset` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from harness_datasets.audio.reader import Audio
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns

type SpeakerIdScope = Literal["global", "local", "unknown"]


@dataclass(frozen=True, eq=False)
class Recording:
    """One recording with its annotations. Times are in seconds from the start of the audio.

    Attributes
    ----------
    id : str
        Identifier, unique within the dataset.
    audio : Audio or None
        The audio. None is possible only if the dataset was loaded with `need_audio=False`.
    reference : Turns
        Reference speaker turns.
    uem : ndarray of shape (n_regions, 2)
        Regions to evaluate, sorted and disjoint.
    group : str
        Resampling unit. Recordings in one group share speakers, so statistics resample them
        together. For an independent recording it equals `id`.
    attributes : mapping of str to str
        Properties such as `domain`, from `metadata.csv` or the corpus's own tables.
    """

    id: str
    audio: Audio | None
    reference: Turns
    uem: Spans
    group: str
    attributes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Dataset:
    """A validated corpus.

    Attributes
    ----------
    name : str
        Name shown in tables.
    recordings : tuple of Recording
        The recordings, sorted by id.
    condition : str
        Microphone condition, subset or channel, such as "sdm" or "ch2".
    note : str
        Qualifier printed with every result from this corpus, such as "synthetic".
    speaker_ids : {"global", "local", "unknown"}
        Whether a speaker label denotes the same person in every recording.
    """

    name: str
    recordings: tuple[Recording, ...]
    condition: str = ""
    note: str = ""
    speaker_ids: SpeakerIdScope = "unknown"

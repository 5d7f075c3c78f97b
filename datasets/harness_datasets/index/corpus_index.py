"""The `CorpusIndex` type: a corpus's audio files and annotations before validation."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from harness_datasets.audio.reader import Audio
from harness_datasets.dataset import SpeakerIdScope
from harness_datasets.errors import DatasetError
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns


@dataclass(frozen=True)
class Problem:
    """An error or a warning about a corpus.

    Attributes
    ----------
    message : str
        The cause and the remedy.
    fatal : bool
        Whether the problem makes results ambiguous, so that the corpus is rejected.
    """

    message: str
    fatal: bool = False


@dataclass
class CorpusIndex:
    """The contents of a corpus as read from disk. Every dict is keyed by recording id.

    A layout reader populates an index, and `validation.build_dataset` converts it to a `Dataset`.

    Attributes
    ----------
    name, condition, note, speaker_ids : str
        As in `Dataset`.
    is_defined_by_references : bool
        If true, a reference without audio is a failed recording. Otherwise the audio files define
        the corpus, and such a reference is skipped.
    has_partial_references : bool or None
        Whether a reference without a UEM covers only an excerpt of its audio. If None, a
        long gap at either end of a reference is an error.
    missing_audio_hint : str
        Remedy appended to messages about missing audio.
    audio : dict of str to Audio
        Audio files.
    references : dict of str to Turns
        Reference speaker turns.
    uems : dict of str to ndarray of shape (n_regions, 2)
        Regions to evaluate, in seconds.
    region_limits : dict of str to ndarray of shape (n_regions, 2)
        Sorted, disjoint regions in seconds, intersected with those that would be evaluated.
    groups : dict of str to str
        Declared resampling groups, which `groups.compute_groups` merges further.
    attributes : dict of str to dict
        As in `Recording.attributes`.
    problems : list of Problem
        Errors and warnings recorded so far.
    audio_problems : list of Problem
        Problems that are reported only if the audio is needed.
    channel_errors : list of str
        Channel selections in a manifest that cannot be honored. `select_channel` clears them.
    """

    name: str
    condition: str = ""
    note: str = ""
    speaker_ids: SpeakerIdScope = "unknown"
    is_defined_by_references: bool = False
    has_partial_references: bool | None = None
    missing_audio_hint: str = "name each audio file after its id in the reference"
    audio: dict[str, Audio] = field(default_factory=dict)
    references: dict[str, Turns] = field(default_factory=dict)
    uems: dict[str, Spans] = field(default_factory=dict)
    region_limits: dict[str, Spans] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    attributes: dict[str, dict[str, str]] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    audio_problems: list[Problem] = field(default_factory=list)
    channel_errors: list[str] = field(default_factory=list)

    def add_audio(self, recording_id: str, audio: Audio) -> None:
        """Add a recording's audio, or record an error if the id already has audio."""
        if existing_audio := self.audio.get(recording_id):
            self.add_error(
                f"duplicate id {recording_id}: {existing_audio.paths[0]} and {audio.paths[0]}; "
                "rename or remove one"
            )
        else:
            self.audio[recording_id] = audio

    def select_channel(self, channel: int) -> None:
        """Use `channel`, numbered from 1, of every recording."""
        self.channel_errors.clear()
        self.audio = {
            recording_id: replace(audio, channel=channel)
            for recording_id, audio in self.audio.items()
        }

    def append_condition(self, name: str) -> None:
        """Qualify the corpus's label with the name of a channel or a subset."""
        self.condition = f"{self.condition}:{name}" if self.condition else name

    def select_recordings(self, recording_ids: Collection[str]) -> None:
        """Keep only `recording_ids`, and record an error if one of them has no reference."""
        if missing_ids := sorted(set(recording_ids) - self.references.keys()):
            self.add_error(
                f"the corpus lists {format_truncated_list(missing_ids)}, but has no reference; "
                "add the RTTM"
            )
        self.audio = _select_keys(self.audio, recording_ids)
        self.uems = _select_keys(self.uems, recording_ids)
        self.references = _select_keys(self.references, recording_ids)

    def add_warning(self, message: str) -> None:
        """Record a problem that leaves the corpus usable."""
        self.problems.append(Problem(message))

    def add_error(self, message: str) -> None:
        """Record a problem for which the corpus is rejected."""
        self.problems.append(Problem(message, fatal=True))

    def add_audio_problem(self, message: str, *, fatal: bool = False) -> None:
        """Record a problem that does not affect scoring against the references."""
        self.audio_problems.append(Problem(message, fatal))

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """Record a `DatasetError` or `OSError` and continue, to report all errors together."""
        try:
            yield
        except DatasetError as error:
            self.add_error(str(error))
        except OSError as error:
            self.add_error(f"{error.filename} cannot be read ({error.strerror}); check the path")


def _select_keys[Value](mapping: dict[str, Value], keys: Collection[str]) -> dict[str, Value]:
    return {key: mapping[key] for key in keys if key in mapping}

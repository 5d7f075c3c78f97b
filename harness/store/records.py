"""The record types of a journal.

The encoded field names and tags are the file format (docs/runs.md), and those of `Config` are also
hashed into result keys. To rename a field, keep its encoded name with `msgspec.field(name=...)`.
"""

# ruff: noqa: RUF012 (msgspec copies empty defaults for each instance)

import msgspec

from harness.common.parameter_values import Value
from harness.scoring.protocol import Protocol
from harness.store.search_records import Search, Trial
from harness.store.stored_turns import StoredStruct, StoredTurns


class StoredRecording(StoredStruct, frozen=True):
    """One recording of a corpus.

    `audio` is a hash of the audio's content, and `stamp` a hash of its files' metadata. The audio
    is hashed again only when `stamp` changes. `signature` is a hash of samples, which survives
    lossless transcoding, and `location` a hash of the audio's directory. Each is empty if unknown.
    `attributes` is the corpus's metadata on the recording, by column name. `seconds` is the
    duration of the audio, or 0 if unknown.
    """

    id: str
    group: str
    audio: str
    stamp: str
    reference: StoredTurns
    uem: bytes
    attributes: dict[str, str] = {}
    signature: str = ""
    location: str = ""
    seconds: float = 0.0


class Corpus(StoredStruct, frozen=True):
    """A snapshot of a dataset. It is `open_ended` if it has neither audio nor a UEM."""

    name: str
    condition: str
    note: str
    recordings: tuple[StoredRecording, ...]
    open_ended: bool = False
    speaker_ids: str = "unknown"

    @property
    def label(self) -> str:
        """The identifier of the corpus in a run: `name` or `name:condition`."""
        return f"{self.name}:{self.condition}" if self.condition else self.name

    @property
    def title(self) -> str:
        """The label with the note, if there is one, as in `demo (synthetic)`."""
        return f"{self.label} ({self.note})" if self.note else self.label


class MethodMetadata(StoredStruct, frozen=True):
    """A method's version, its default parameters, and whether it records every iteration.

    `shadows_builtin` marks a user's function that has the name of a built-in method. `members`
    has the configurations that a fusion combines.
    """

    version: str
    defaults: dict[str, Value] = {}
    traced: bool = False
    shadows_builtin: bool = False
    members: tuple[Config, ...] = ()


class Config(StoredStruct, frozen=True):
    """A method with its speech source and parameter values: one column of the results."""

    method: str
    sad: str
    parameters: dict[str, Value] = {}
    oracle: bool = False
    inputs: str = ""  # hash of the files that an external program's parameters refer to


class Plan(StoredStruct, frozen=True, tag="plan"):
    """The results that one sweep or import requested. A duration of None is the full recording.

    Attributes
    ----------
    versions
        Library versions, in format version 1 only. `Provenance` replaces them.
    choices
        For an import, each `OPTION=VALUE` that qualifies its results, with its effect as a clause.
    corpus_keys
        In the journal, each corpus's hash by label; `corpora` omits those stored earlier.
        `RunIndex` restores `corpora` and clears this field.
    damage_offsets
        The journal's damaged lines that were reported when this plan was appended.
    config_corpora
        By index into `configs`, the labels of the only corpora on which it is requested.
    """

    format_version: int
    corpora: tuple[Corpus, ...]
    durations: tuple[float | None, ...]
    seed: int | None
    methods: dict[str, MethodMetadata]
    detectors: dict[str, str]
    configs: tuple[Config, ...]
    protocols: tuple[Protocol, ...]
    grid: dict[str, object]
    versions: dict[str, str] = {}
    choices: dict[str, str] = {}
    corpus_keys: dict[str, str] = {}
    damage_offsets: tuple[int, ...] = ()
    config_corpora: dict[int, tuple[str, ...]] = {}


class Dependencies(StoredStruct, frozen=True, tag="dependencies"):
    """What one version of a user's method or detector used. Records of one `version` accumulate.

    Attributes
    ----------
    version
        A `MethodMetadata.version`, or a value of `Plan.detectors`.
    fingerprint
        The part of the version that is known before the method runs.
    entries
        A digest or version by "kind:name", such as "module:helper" or "library:torch".
    """

    version: str
    fingerprint: str
    entries: dict[str, str]


class CodeOrigin(StoredStruct, frozen=True):
    """A method's import path or program, and the state of the git work tree that contains it."""

    target: str
    directory: str = ""
    commit: str = ""
    modified: bool = False


class Provenance(StoredStruct, frozen=True, tag="provenance"):
    """The process that computed the results between this record and the next of its type.

    Attributes
    ----------
    libraries
        The versions of Python and of the libraries, by name.
    host
        The client's host name.
    date
        The start time, in ISO 8601 format.
    command
        The command line, with secrets masked.
    code
        The origin of each method's code, by method name.
    """

    libraries: dict[str, str]
    host: str = ""
    date: str = ""
    command: str = ""
    code: dict[str, CodeOrigin] = {}


class MethodEdit(StoredStruct, frozen=True, tag="edit"):
    """Renames the results of `method` that precede this record, or removes them.

    `method` is `NAME` for all versions, or `NAME@N` for one. An empty `new_name` removes them.
    """

    method: str
    new_name: str = ""


class Detection(StoredStruct, frozen=True, tag="detection"):
    """The speech regions of one recording according to one speech source, as packed spans."""

    key: str
    spans: bytes
    overlap: bytes = b""


class Scores(StoredStruct, frozen=True):
    """Metric parts, computed against the reference whose score key is `reference`.

    `parts` is little-endian float64 of shape (n_hypotheses + n_candidates, n_protocols, n_parts).
    """

    reference: str
    protocols: tuple[str, ...]
    parts: bytes


class Outcome(StoredStruct, frozen=True, tag="outcome"):
    """The results of one task.

    Attributes
    ----------
    inputs
        Key of the segment's audio, regions and speech.
    configs
        Key of each configuration.
    hypothesis_indices
        For each configuration, the index of its output in `hypotheses`.
    hypotheses
        The distinct outputs.
    scores
        Scores of `hypotheses`, followed by those of `candidates`.
    cpu
        CPU seconds of each configuration; empty for an imported system.
    used
        For each configuration, the settings that the method selected; empty if there are none.
    candidates
        The output of each iteration of a traced method.
    oracle_key
        Key of the reference around the segment, on which an oracle's result also depends.
    wall
        Wall-clock seconds of each configuration; empty if they were not measured.
    host
        The host name of the worker.
    members_key
        For a fusion, the key of its members' results.
    """

    inputs: str
    configs: list[str]
    hypothesis_indices: list[int] = msgspec.field(name="answers")
    hypotheses: list[StoredTurns]
    scores: Scores
    cpu: list[float] = []
    used: list[dict[str, float]] = []
    candidates: list[StoredTurns] = []
    oracle_key: str = msgspec.field(default="", name="nearby")
    wall: list[float] = []
    host: str = ""
    members_key: str = ""


class Failed(StoredStruct, frozen=True, tag="failed"):
    """The error of one task. `inputs` and `configs` are keys, as in `Outcome`."""

    inputs: str
    configs: list[str]
    message: str


type IndexRecord = Plan | Detection | Dependencies | Provenance | MethodEdit | Search | Trial
type Record = IndexRecord | Outcome | Failed

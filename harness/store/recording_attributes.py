"""Coordinates that are derived from a corpus's metadata on its recordings."""

from collections.abc import Collection, Sequence

from harness.scoring.diagnostic_metrics import ALL_METRICS, ON_REQUEST_PARTS
from harness.store.records import Corpus
from harness.store.schema import RESERVED_NAMES
from harness.store.segments import RunRecording

ATTRIBUTE_PREFIX = "recording_"
"""Prepended to an attribute whose name the results or a method's parameters already use."""

_ANALYSIS_NAMES = frozenset(
    {"baseline", "comparable", "difference", "mean_rank", "p_holm", "significant"}
    | {"speakers_present", "worst", *ALL_METRICS, *ON_REQUEST_PARTS}
)
_DERIVED_PREFIXES = ("chosen_", "cut_", "used_")
_DERIVED_SUFFIXES = ("_low", "_high")


def build_attribute_columns(
    recordings: Sequence[RunRecording], parameter_names: Collection[str]
) -> dict[str, list[str]]:
    """Return each attribute's value for each of `recordings`, by axis name. Unset is empty."""
    names = dict.fromkeys(name for recording in recordings for name in recording.stored.attributes)
    columns = {}
    for name in names:
        axis = name
        if name in parameter_names or _is_reserved(name):
            while axis in names or axis in parameter_names:
                axis = ATTRIBUTE_PREFIX + axis
        columns[axis] = [recording.stored.attributes.get(name, "") for recording in recordings]
    return columns


def find_recurring_speaker(corpus: Corpus) -> str:
    """Return a speaker label that is in two groups and may denote one person, or else ""."""
    if corpus.speaker_ids != "unknown":
        return ""
    group_by_label: dict[str, str] = {}
    for recording in corpus.recordings:
        for label in recording.reference.labels:
            if group_by_label.setdefault(label, recording.group) != recording.group:
                return label
    return ""


def _is_reserved(name: str) -> bool:
    is_derived = name.startswith(_DERIVED_PREFIXES) or name.endswith(_DERIVED_SUFFIXES)
    return is_derived or name in RESERVED_NAMES or name in _ANALYSIS_NAMES

"""Assignment of speakers to the tiers of Praat and ELAN files."""

import re
import warnings
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness_datasets.errors import DatasetError, DatasetWarning
from harness_datasets.formats.fields import LineError, quote_field
from harness_datasets.formats.labels import NON_SPEECH_LABELS, SPEECH_LABEL
from harness_datasets.formats.turns_builder import TurnsBuilder
from harness_datasets.messages import format_truncated_list
from harness_datasets.spans import Seconds
from harness_datasets.turns import Turns

# A tier whose intervals have the speaker as their text.
_SPEAKER_LIST_PATTERN = re.compile(r"speakers?|spk|diari[sz]ation", re.IGNORECASE)
# A tier of speech, with an optional speaker as Montreal Forced Aligner writes it: "ann - words".
_TRANSCRIPT_PATTERN = re.compile(
    r"(?:(.+) - )?(?:words?|utterances?|sentences?|phrases?|text|transcript(?:ion)?"
    r"|speech|silences|vad)",
    re.IGNORECASE,
)
_AUXILIARY_PATTERN = re.compile(
    r"(?<![^\W_])(?:phone|phoneme|syllable|comment|note|noise|event|topic|translation|gloss"
    r"|gesture|gaze|music|marker|context|code)s?(?![^\W_])",
    re.IGNORECASE,
)


class Tier(NamedTuple):
    """A named sequence of (start, end, text) intervals. The times are text, in seconds."""

    name: str
    intervals: list[tuple[str, str, str]]
    participant: str = ""
    is_auxiliary: bool = False


def collect_tier_turns(path: Path, tiers: Sequence[Tier]) -> TurnsBuilder:
    """Convert tiers to turns. By default, each tier is one speaker.

    Tiers that are named like other annotations, such as "phones" or "comments", are ignored with a
    `DatasetWarning`. So is a transcript tier without a speaker, unless no tier has a speaker.
    """
    tiers = [tier for tier in tiers if tier.intervals]
    speech_tiers = [
        tier for tier in tiers if not (tier.is_auxiliary or _AUXILIARY_PATTERN.search(tier.name))
    ]
    speaker_tiers = [tier for tier in speech_tiers if _get_tier_speaker(tier) != SPEECH_LABEL]
    selected_tiers = speaker_tiers or speech_tiers
    if tiers and not selected_tiers:
        raise DatasetError(f"{path} has no tier of speech: name each tier after its speaker")
    if ignored_names := [quote_field(tier.name) for tier in tiers if tier not in selected_tiers]:
        message = f"{path}: ignored tiers that are not speakers: "
        warnings.warn(message + format_truncated_list(ignored_names), DatasetWarning, stacklevel=2)

    builder = TurnsBuilder()
    for tier in selected_tiers:
        speaker = _get_tier_speaker(tier)
        try:
            if speaker is None and len(selected_tiers) > 1:
                raise LineError(
                    "either one speaker or a list of all speakers: rename it after its speaker, "
                    "or remove the other tiers"
                )
            for start, end, text in tier.intervals:
                if text.lower() not in NON_SPEECH_LABELS:
                    builder.add_interval(start, end, speaker or text)
        except LineError as error:
            raise DatasetError(f"{path}, tier {quote_field(tier.name)}, {error}") from None
    return builder


def _get_tier_speaker(tier: Tier) -> str | None:
    """Return the speaker of all the tier's intervals, or None if each interval names its own."""
    if participant := tier.participant.strip():
        return participant
    name = tier.name.strip()
    if _SPEAKER_LIST_PATTERN.fullmatch(name):
        return None
    if match := _TRANSCRIPT_PATTERN.fullmatch(name):
        return match[1] or SPEECH_LABEL
    return name


def group_boundaries_by_speaker(turns: Turns) -> dict[str, list[Seconds]]:
    """Return each speaker's alternating start and end times, ascending as a tier requires."""
    boundaries_by_speaker: defaultdict[str, list[Seconds]] = defaultdict(list)
    for start, end, label in turns.merge_self_overlaps():
        boundaries_by_speaker[label] += start, end
    return boundaries_by_speaker

"""Matching of names in lists, tables and annotations to a corpus's recording ids."""

import re
from collections import defaultdict
from collections.abc import Iterable
from unicodedata import normalize

from harness_datasets.formats import normalize_id

# A file extension or a microphone name. A numeric suffix, as in `talk.2`, is part of the id.
_SUFFIX_PATTERN = re.compile(r"\.[^\W\d][^.]*$")


def fold_id(recording_id: str) -> str:
    """Return the key under which spellings that differ in case or Unicode form are equal."""
    return normalize("NFKC", recording_id).casefold().strip("._")


class IdMatcher:
    """Finds the recording that a name refers to.

    Examples
    --------
    >>> IdMatcher(["EN2002a"]).find_id("audio/en2002a.Mix-Headset.wav")
    'EN2002a'
    """

    def __init__(self, recording_ids: Iterable[str]) -> None:
        self._ids = set(recording_ids)
        self._ids_by_key: defaultdict[str, list[str]] = defaultdict(list)
        for recording_id in self._ids:
            self._ids_by_key[fold_id(recording_id)].append(recording_id)

    def find_id(self, name: str) -> str | None:
        """Return the id that `name` denotes, or None if there is no unique match.

        Letter case, directories, a microphone name and a file extension are ignored if necessary.
        """
        name = normalize_id(name)
        file_name = re.split(r"[/\\]", name)[-1]
        stem = _SUFFIX_PATTERN.sub("", file_name)
        for candidate in name, file_name, stem, _SUFFIX_PATTERN.sub("", stem):
            if candidate in self._ids:
                return candidate
            if matching_ids := self._ids_by_key.get(fold_id(candidate)):
                return matching_ids[0] if len(matching_ids) == 1 else None
        return None

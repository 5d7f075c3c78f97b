"""Matching of a hypothesis's recording ids to those of the reference."""

import fnmatch
import re
import warnings
from collections.abc import Collection, Sequence

from harness.common.errors import HarnessError, HarnessWarning
from harness_datasets.formats import normalize_id
from harness_datasets.messages import format_count, format_truncated_list

MAX_LISTED_IDS = 3

_DIRECTORY_OR_SUFFIX = re.compile(r"^.*[/\\]|\.(flac|m4a|mp3|mp4|ogg|opus|rttm|sph|wav)$")


def match_recording_ids(
    reference_ids: Collection[str],
    hypothesis_ids: Collection[str],
    *,
    optional_ids: Collection[str] = (),
) -> list[str]:
    """Find the ids in both collections, and warn about those in only one.

    Parameters
    ----------
    reference_ids, hypothesis_ids
        Recording ids of the two annotations.
    optional_ids
        Ids that the hypothesis may include or omit without a warning.

    Returns
    -------
    list of str
        The common ids, in the order of `reference_ids`.

    Raises
    ------
    HarnessError
        If no id matches, or two differ only by case, directory or file suffix. Such a naming
        error would otherwise score as 100 % error.
    """
    hypothesis_set = set(hypothesis_ids)
    not_missing = {*hypothesis_ids, *optional_ids}
    not_extra = {*reference_ids, *optional_ids}
    missing_ids = [name for name in reference_ids if name not in not_missing]
    extra_ids = [name for name in hypothesis_ids if name not in not_extra]

    extra_by_stem = {_get_stem(name): name for name in extra_ids}
    for reference_id in missing_ids:
        stem = _get_stem(reference_id)
        if stem in extra_by_stem:
            raise _make_mismatch_error(reference_id, extra_by_stem[stem])
    if missing_ids and extra_ids and len(extra_ids) == len(hypothesis_set):
        raise _make_mismatch_error(missing_ids[0], extra_ids[0])

    if missing_ids:
        warn_about_recordings(missing_ids, "missing from the hypothesis, scored as missed speech")
    if extra_ids:
        warn_about_recordings(extra_ids, "of the hypothesis not in the reference, so not scored")
    return [name for name in reference_ids if name in hypothesis_set]


def warn_about_recordings(recording_ids: Sequence[str], problem: str) -> None:
    """Issue one warning for all the recordings that have the same `problem`."""
    count = format_count(len(recording_ids), "recording")
    warnings.warn(f"{count} {problem}: {format_ids(recording_ids)}", HarnessWarning, stacklevel=3)


def format_ids(recording_ids: Sequence[str]) -> str:
    """Format the first `MAX_LISTED_IDS` ids for a message."""
    return format_truncated_list([repr(name) for name in recording_ids], MAX_LISTED_IDS)


def _get_stem(recording_id: str) -> str:
    """Return the case-folded id without its directory and file suffix."""
    return _DIRECTORY_OR_SUFFIX.sub("", recording_id.casefold())


def _make_mismatch_error(reference_id: str, hypothesis_id: str) -> HarnessError:
    return HarnessError(
        f"reference id {reference_id!r} and hypothesis id {hypothesis_id!r} do not match: "
        "give each recording the same id in both"
    )


def filter_ids(recording_ids: list[str], patterns: Sequence[str]) -> list[str]:
    """Select the ids that match any id or shell pattern in `patterns`, or all without any."""
    if not patterns:
        return recording_ids
    selected_ids: set[str] = set()
    for pattern in map(normalize_id, patterns):
        matches = [pattern] if pattern in recording_ids else fnmatch.filter(recording_ids, pattern)
        if not matches:
            raise HarnessError(
                f"no recording matches {pattern!r} in recordings (--recording): "
                f"choose from {format_ids(recording_ids)}"
            )
        selected_ids.update(matches)
    return sorted(selected_ids)

"""Titles and footnotes that qualify reported metrics: protocol, speech source and exclusions."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from harness.analysis.query.aggregation import (
    get_common_segment_mask,
    get_complete_cell_mask,
    get_group_codes,
    get_source_corpora,
    sum_by_group,
)
from harness.analysis.query.coordinates import (
    BLOCK_AXES,
    factorize_coordinates,
    format_axis_value,
    format_config_labels,
    format_coordinate,
    format_corpus_labels,
    get_import_choices,
    get_oracle_mask,
)
from harness.analysis.query.identity import describe_edited_modules, get_version_notes
from harness.analysis.query.run_attributes import get_protocol
from harness.common.table_formats import HintedNote
from harness.scoring.protocol import Protocol
from harness.store.schema import DONE, FAILED, IMPORTED, PENDING, UNPLANNED
from harness_datasets.messages import format_count, format_truncated_list

_MIN_REPORTED_DROPPED_SECONDS = 0.5


def format_corpus_names(results: xr.Dataset) -> list[str]:
    """Format the name of each corpus with its notes, such as `demo (synthetic)`."""
    pairs = zip(format_corpus_labels(results), format_coordinate(results, "note"), strict=True)
    notes_by_corpus: dict[str, list[str]] = {}
    for corpus, note in dict.fromkeys(pairs):
        notes = notes_by_corpus.setdefault(corpus, [])
        if note:
            notes.append(note)
    return [
        f"{corpus} ({', '.join(notes)})" if notes else corpus
        for corpus, notes in notes_by_corpus.items()
    ]


def format_title_suffix(results: xr.Dataset) -> str:
    """Format the end of a title: the corpora, and the duration if there is only one."""
    suffix = f"on {', '.join(format_corpus_names(results))}"
    durations = set(format_coordinate(results, "duration"))
    if len(durations) > 1:
        return suffix
    if durations == {"full"}:
        return f"{suffix}, full recordings"
    return f"{suffix}, segments of {durations.pop()} s"


def describe_scoring_setup(results: xr.Dataset, protocols: Sequence[Protocol] = ()) -> list[str]:
    """Return footnotes on the protocol, the speech source, the reference and any oracle.

    `protocols` replaces the protocol of `results` if the protocol is an axis.
    """
    speech_sources = [
        "detected by each imported system" if sad == IMPORTED else sad
        for sad in dict.fromkeys(format_coordinate(results, "sad"))
    ]
    protocol_list = ", ".join(map(str, protocols or [get_protocol(results)]))
    footnotes = [f"Protocol: {protocol_list}. Speech regions: {', '.join(speech_sources)}."]
    if "scored_against" in results.attrs:
        footnotes.append(f"Scored against {results.attrs['scored_against']}.")
    footnotes += get_version_notes(results) + describe_edited_modules(results)
    for method, choices in zip(
        results["method"].to_numpy(), get_import_choices(results), strict=True
    ):
        footnotes += [f"{method}, {choice}: {effect}." for choice, effect in choices.items()]
    if get_oracle_mask(results).any():
        footnotes.append(
            "An oracle uses the reference to select its output, so its result is optimistic."
        )
    return footnotes


def describe_coverage(results: xr.Dataset) -> list[str]:
    """Return footnotes that count the pooled segments and those that not every method finished."""
    mask = get_common_segment_mask(results)
    is_used = mask.sum(axis=1) > 0
    status = results["status"].to_numpy()
    corpora = get_source_corpora(results)[is_used]
    recordings = format_coordinate(results, "recording")[is_used]
    recording_count = len(set(zip(corpora, recordings, strict=True)))
    group_count = len(set(get_group_codes(results)[is_used]))
    excluded_count = ((status != UNPLANNED).any(axis=1) & ~is_used).sum()

    summary = (
        f"Pooled over {format_count(int(is_used.sum()), 'segment')} "
        f"of {format_count(recording_count, 'recording')}."
    )
    if group_count < recording_count:
        summary += f" These form {format_count(group_count, 'resampling group')}."
        if group_count > 1 and _list_recurring_speakers(results):
            summary += " Speaker ids recur across groups, so intervals may be too narrow."
    if excluded_count:
        summary += (
            f" Excluded {format_count(excluded_count, 'segment')} that some methods did not finish."
        )

    block_codes, _ = factorize_coordinates(results, "segment", BLOCK_AXES)
    has_results = sum_by_group(status == DONE, block_codes) > 0
    is_incomplete = (has_results & ~get_complete_cell_mask(mask, block_codes)).any(axis=0)
    if not is_incomplete.any():
        return [summary]
    labels = np.array(format_config_labels(results))[is_incomplete].tolist()
    label_list = format_truncated_list(labels)
    return [summary, f"Omitted where results for the common segments are missing: {label_list}."]


def describe_unfinished(results: xr.Dataset) -> list[str]:
    """Return footnotes that count the failed and the pending results of each configuration."""
    footnotes: list[str] = []
    for status, heading, hint in (
        (FAILED, "Failed (*)", "`harness status` lists the errors"),
        (PENDING, "Pending", "the sweep is running or was stopped"),
    ):
        counts = (results["status"].to_numpy() == status).sum(axis=0)
        if counts.any():
            labels = format_config_labels(results)
            configs = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            items = [
                f"{labels[config]} on {format_count(counts[config], 'segment')}"
                for config in configs
            ]
            statement = f"{heading}: {format_truncated_list(items)}"
            footnotes.append(HintedNote(f"{statement}; {hint}.", f"{statement}."))
    return footnotes


def describe_missing_wall_times(results: xr.Dataset) -> list[str]:
    """Return a footnote if results of format version 1 have no speed because others are newer."""
    has_wall_time = np.isfinite(results.get("wall", results["cpu"]).to_numpy())
    lacks_speed = (np.isfinite(results["cpu"].to_numpy()) & ~has_wall_time).any(axis=0)
    if not (has_wall_time.any() and lacks_speed.any()):
        return []
    labels = np.array(format_config_labels(results))[lacks_speed].tolist()
    return [f"No speed where release 0.1.0 stored no wall time: {format_truncated_list(labels)}."]


def _list_recurring_speakers(results: xr.Dataset) -> list[str]:
    """Return, for each corpus that has one, a speaker id that is in several groups."""
    if "recurring_speaker" not in results.coords:
        return []
    pairs = zip(
        get_source_corpora(results), format_coordinate(results, "recurring_speaker"), strict=True
    )
    return [f"{label!r} in {corpus}" for corpus, label in dict.fromkeys(pairs) if label]


def describe_recurring_speakers(results: xr.Dataset) -> list[str]:
    """Return a footnote if a corpus has speaker ids of undeclared scope in several groups."""
    examples = _list_recurring_speakers(results)
    if not examples:
        return []
    statement = (
        "Speaker ids recur in recordings that are resampled as independent "
        f"({format_truncated_list(examples)}). If an id denotes one person, the tests overstate "
        "significance"
    )
    if get_group_codes(results).max() + 1 < len(set(format_coordinate(results, "recording"))):
        return [f"{statement}."]  # the corpus has groups, which its speakers may connect into one
    if set(get_source_corpora(results)) == {"demo"}:
        return [f"{statement}."]  # users cannot edit the bundled corpus
    hint = (
        'write speaker_ids = "global" (or "local" if not) in dataset.toml, and repeat the sweep '
        "or import"
    )
    return [HintedNote(f"{statement}: {hint}.", f"{statement}.")]


def describe_dropped_audio(results: xr.Dataset) -> list[str]:
    """Return footnotes on the audio that cutting dropped. Call this before `pool_corpora`."""
    segment_corpora = format_corpus_labels(results)
    segment_durations = format_coordinate(results, "duration")
    cuts = zip(
        format_corpus_labels(results, "cut_"),
        format_coordinate(results, "cut_duration"),
        results["dropped"].to_numpy(),
        strict=True,
    )
    items_by_corpus: dict[str, list[str]] = {}
    for corpus, duration, seconds in cuts:
        if seconds >= _MIN_REPORTED_DROPPED_SECONDS:
            has_segments = ((segment_corpora == corpus) & (segment_durations == duration)).any()
            amount = f"{seconds:,.0f} s" if has_segments else f"all {seconds:,.0f} s"
            item = f"{amount} for {format_axis_value('duration', duration)} segments"
            items_by_corpus.setdefault(corpus, []).append(item)
    return [
        f"Audio of {corpus} dropped by cutting: {', '.join(items)}."
        for corpus, items in items_by_corpus.items()
    ]

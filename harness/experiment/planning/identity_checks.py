"""Checks that a new plan gives no name of its run to another system or to other audio."""

from harness.common.errors import HarnessError
from harness.store.method_history import strip_version_number
from harness.store.records import Corpus, MethodMetadata, Plan
from harness.store.run_index import RunIndex
from harness.store.schema import IMPORTED
from harness_datasets.messages import format_truncated_list
from harness_engines.registry import METHODS


def validate_method_names(plan: Plan, stored_index: RunIndex) -> None:
    """Reject a method of `plan` whose name another kind of system has in the run.

    A swept method may replace only an earlier version of itself, never an import or a built-in.
    """
    stored_methods = {
        column.config.method: column.metadata for column in reversed(stored_index.columns)
    }
    names = stored_methods.keys() | plan.methods.keys()
    for name, metadata in plan.methods.items():
        stored = stored_methods.get(name)
        if stored is not None and _describe_kind(name, stored) != _describe_kind(name, metadata):
            raise HarnessError(
                f"{name!r} is already the name of {_describe_kind(name, stored)} in this run: "
                "choose another name or run directory, or free the name "
                f"(harness rename RUN {name} NEW)"
            )
        if stored is None:
            _validate_unambiguous_name(name, names)


def validate_corpus_audio(stored_corpus: Corpus, corpus: Corpus) -> None:
    """Reject `corpus` if it has the label of `stored_corpus` but other audio in another directory.

    Audio that changed in place is an edit, and identical audio in another directory was moved.
    """
    stored_by_id = {recording.id: recording for recording in stored_corpus.recordings}
    pairs = [
        (stored, recording)
        for recording in corpus.recordings
        if (stored := stored_by_id.get(recording.id)) and stored.audio and recording.audio
    ]
    changed_pairs = [(stored, new) for stored, new in pairs if stored.audio != new.audio]
    # Format version 1 stored no location, so there only a complete change is evidence.
    is_complete_change = len(changed_pairs) == len(pairs)
    conflicting_ids = [
        new.id
        for stored, new in changed_pairs
        if (stored.location != new.location if stored.location else is_complete_change)
    ]
    if conflicting_ids:
        raise HarnessError(
            f"this run contains other audio under the name {corpus.label!r} "
            f"({format_truncated_list(conflicting_ids)}): choose another run directory (--out), or "
            "register this corpus under its own name (harness datasets add)"
        )


def _describe_kind(name: str, metadata: MethodMetadata) -> str:
    if metadata.version.startswith(IMPORTED):
        return "an imported system"
    if name in METHODS and not metadata.shadows_builtin:
        return "a built-in method"
    return "a user-defined method"


def _validate_unambiguous_name(name: str, names: set[str]) -> None:
    for other_name in names - {name}:
        if strip_version_number(name) == other_name or strip_version_number(other_name) == name:
            raise HarnessError(
                f"{name!r} and {other_name!r} cannot be in one run, because NAME@N denotes an "
                "earlier version of NAME: choose another name"
            )

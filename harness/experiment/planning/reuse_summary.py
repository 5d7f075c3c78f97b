"""The explanation of which results a sweep reuses, and why it computes the others."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from harness.common.hashing import compute_digest
from harness.dependencies.entries import NETWORK_KEY, split_key
from harness.experiment.planning.task_builder import TaskBuilder
from harness.experiment.planning.version_tracker import VersionTracker, describe_entry
from harness.store.records import Config, StoredRecording
from harness.store.run_index import RunIndex
from harness.store.schema import FAILED, REFERENCE, format_system_name
from harness_datasets.messages import format_truncated_list


def print_reuse_summary(builder: TaskBuilder, stored_index: RunIndex) -> None:
    """Tell the user how many results are reused, and why any are computed again."""
    result_count = builder.requested_count
    reused_count = result_count - int(builder.missing.sum())
    if reused_count:
        print(f"Reusing {reused_count:,} of {result_count:,} results.", file=sys.stderr)
    for sentence in explain_recomputation(builder, stored_index):
        print(sentence, file=sys.stderr)


def print_untraceable_versions(
    trackers: Mapping[str, VersionTracker], stored_index: RunIndex
) -> None:
    """Tell the user which results of a finished sweep the next one cannot reuse, unless told."""
    known_keys = {key for record in stored_index.dependencies.values() for key in record.entries}
    for name, tracker in trackers.items():
        keys = [key for key in tracker.entries if key not in known_keys]
        if reason := _explain_untraceable(keys):
            print(f"The next sweep will recompute {name}: {reason}.", file=sys.stderr)


def explain_recomputation(builder: TaskBuilder, stored_index: RunIndex) -> list[str]:
    """Return one sentence for each cause of computing a result again.

    Parameters
    ----------
    builder
        The task builder of the sweep.
    stored_index
        The index of the run before the sweep.
    """
    index, trackers = builder.matrix.index, builder.trackers
    if not stored_index.plans or not builder.missing.any():
        return []
    stored_configs = {
        _identify_config(config): config for plan in stored_index.plans for config in plan.configs
    }
    stored_recordings = {
        (label, recording.id): recording
        for label, corpus in stored_index.corpora.items()
        for recording in corpus.recordings
    }
    recordings = [segment.recording for segment in index.segments]
    earlier_recordings = [
        stored_recordings.get((item.corpus.label, item.id)) for item in recordings
    ]
    method_causes = {
        name: _explain_version(metadata.version, index.methods[name].version, trackers.get(name))
        for name, metadata in stored_index.methods.items()
        if name in index.methods
    }
    detector_causes = {
        sad: _explain_version(
            version, index.detector_versions[sad], trackers.get(format_system_name(sad))
        )
        for sad, version in stored_index.detector_versions.items()
    }
    counts: Counter[tuple[str, str]] = Counter()
    for column in np.flatnonzero(builder.missing.any(axis=0)).tolist():
        config = index.configs[column]
        stored_config = stored_configs.get(_identify_config(config))
        if stored_config is None:
            continue
        config_cause = method_causes.get(config.method, "")
        if not config_cause and config.inputs != stored_config.inputs and config.method in trackers:
            keys = trackers[config.method].get_parameter_entries(config.parameters.values())
            config_cause = f"{' or '.join(map(describe_entry, keys)) or 'an input file'} changed"
        if not config_cause and detector_causes.get(config.sad):
            config_cause = f"for {format_system_name(config.sad)}, {detector_causes[config.sad]}"
        for row in np.flatnonzero(builder.missing[:, column]).tolist():
            if earlier := earlier_recordings[row]:
                cause = config_cause or _explain_recording(earlier, recordings[row].stored, config)
                if builder.matrix.status[row, column] == FAILED:
                    cause = "the last attempt failed"
                if cause:
                    counts[config.method, cause] += 1
    return [
        f"Recomputing {count:,} {'result' if count == 1 else 'results'} of {method}: {cause}."
        for (method, cause), count in counts.items()
    ]


def _explain_untraceable(keys: Iterable[str]) -> str:
    """Return the reason and the remedy for the first `untraceable` entry, or "" without one."""
    reason = next((name for kind, name in map(split_key, keys) if kind == "untraceable"), "")
    if reason.startswith("it runs "):
        return f"{reason}, whose inputs cannot be traced (list them as `inputs` in its definition)"
    if reason == split_key(NETWORK_KEY)[1]:
        return f"{reason} (if its responses never change, set `inputs = []` in the definition)"
    if not reason or reason.startswith(("the state of ", "the journal ")):
        return reason
    return f"{reason} (if that is an output, list it under `ignore` in the definition)"


def _identify_config(config: Config) -> str:
    return compute_digest(config.method, config.sad, config.parameters)


def _explain_version(stored_version: str, version: str, tracker: VersionTracker | None) -> str:
    if stored_version == version:
        return ""
    if tracker is None:
        return "its version changed"
    keys = tracker.list_changes(stored_version)
    if keys is None:
        return "the run has no record of what the stored results used"
    if reason := _explain_untraceable(keys):
        return reason
    names = list(dict.fromkeys(map(describe_entry, keys)))
    return f"{format_truncated_list(names) if names else 'its definition'} changed"


def _explain_recording(earlier: StoredRecording, current: StoredRecording, config: Config) -> str:
    if earlier.audio != current.audio:
        return "the audio changed"
    if earlier.reference != current.reference and (config.sad == REFERENCE or config.oracle):
        return "the reference changed"
    return "the evaluated regions changed" if earlier.uem != current.uem else ""

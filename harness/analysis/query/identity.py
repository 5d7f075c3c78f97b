"""Whether results with the same method name or corpus name have the same code and audio."""

import json
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from harness.analysis.query.coordinates import (
    BoolArray,
    StringArray,
    format_coordinate,
    format_corpus_labels,
    get_config_axes,
    get_parameter_defaults,
    get_parameter_names,
)
from harness.common.errors import HarnessError
from harness.common.table_formats import HintedNote
from harness.store.method_history import strip_version_number
from harness.store.schema import DONE, FUSION_VERSION_PREFIX, IMPORTED, UNPLANNED
from harness_datasets.messages import format_truncated_list

VERSION_COORDINATES = ("method_version", "method_inputs", "superseded")
AUDIO_COORDINATES = ("audio_hash", "audio_signature", "reference_signature")

_CORPUS_HINT = "register each corpus under its own name (harness datasets add) and sweep it again"


@dataclass(frozen=True)
class _MethodVersion:
    """What one run knows about the version of one method."""

    version: str
    dependencies: dict[str, Any] | None
    inputs_by_config: dict[tuple[str, ...], str]

    def is_equivalent_to(self, other: _MethodVersion) -> bool:
        if not _agree_on_common_keys(self.inputs_by_config, other.inputs_by_config):
            return False
        if self.dependencies is None or other.dependencies is None:
            return self.version == other.version
        # Version ids are local to a run, so compare what each version used.
        entries = self.dependencies["entries"] | {"location:": ""}
        other_entries = other.dependencies["entries"] | {"location:": ""}
        return (
            self.dependencies["fingerprint"] == other.dependencies["fingerprint"]
            and _agree_on_common_keys(entries, other_entries)
            and not any(key.startswith("untraceable:") for key in entries | other_entries)
        )


def hide_earlier_versions(results: xr.Dataset, requested_methods: Collection[str]) -> xr.Dataset:
    """Drop the configurations of each `NAME@N` that is not in `requested_methods`.

    The returned dataset has no coordinate `superseded`, so loading it again drops nothing. Its
    attribute `version_notes` names the versions that have segments or a detector which the current
    one lacks.
    """
    if "superseded" not in results.coords:
        return results
    is_superseded = results["superseded"].to_numpy().astype(bool)
    results = _add_version_notes(
        results.drop_vars("superseded"), _describe_empty_fusions(results, is_superseded)
    )
    if is_superseded.all() or not is_superseded.any():
        return results
    methods = format_coordinate(results, "method")
    base_names = np.array([strip_version_number(method) for method in methods])
    # Keep the alternatives to an unknown version, so that its error message lists them.
    unknown_names = [strip_version_number(name) for name in set(requested_methods) - set(methods)]
    is_requested = np.isin(methods, list(requested_methods)) | np.isin(base_names, unknown_names)
    is_hidden = is_superseded & ~is_requested

    status = results["status"].to_numpy()
    sads = np.array([strip_version_number(sad) for sad in format_coordinate(results, "sad")])
    uncovered_names: dict[str, None] = {}
    for name, sad in dict.fromkeys(zip(methods[is_hidden], sads[is_hidden], strict=True)):
        is_successor = (methods == strip_version_number(name)) & (sads == sad)
        is_covered = (status[:, is_successor] != UNPLANNED).any(axis=1)
        if (status[np.ix_(~is_covered, (methods == name) & (sads == sad))] == DONE).any():
            uncovered_names[name] = None
    if uncovered_names:
        note = (
            "Earlier versions have results on other segments or speech, and appear if selected: "
            f"{format_truncated_list(list(uncovered_names))}."
        )
        results = _add_version_notes(results, [note])

    results = results.isel(config=~is_hidden)
    if "traced" in results.dims:
        results = results.isel(traced=np.isin(results["traced"], results["config"]))
    unused_parameters = [
        name
        for name in get_parameter_names(results)
        if get_parameter_defaults(results, name).keys() <= set(methods[is_hidden])
    ]
    return results.drop_vars(unused_parameters)


def _describe_empty_fusions(results: xr.Dataset, is_superseded: BoolArray) -> list[str]:
    return [
        f"{results['method'].to_numpy()[config]} has no results, because a member or its speech "
        "detector has changed: sweep each member again, or fuse other members."
        for config, version in enumerate(results["method_version"].to_numpy())
        if version.startswith(FUSION_VERSION_PREFIX)
        and not is_superseded[config]
        and (results["status"].to_numpy()[:, config] == UNPLANNED).all()
    ]


def _add_version_notes(results: xr.Dataset, notes: list[str]) -> xr.Dataset:
    return results.assign_attrs(version_notes=json.dumps(get_version_notes(results) + notes))


def get_version_notes(results: xr.Dataset) -> list[str]:
    """Return the footnotes on versions that were hidden or kept apart."""
    return list(json.loads(results.attrs.get("version_notes", "[]")))


def describe_edited_modules(results: xr.Dataset) -> list[str]:
    """Return footnotes on the methods of one run that ran different source of the same module.

    A sweep recomputes only the methods that it names, so the others keep the results of the source
    before an edit. Earlier versions (`NAME@N`) are omitted, because they differ by definition.
    """
    dependencies = json.loads(results.attrs.get("dependencies", "{}"))
    methods = set(format_coordinate(results, "method"))
    # By directory and module name, the hash of the source that each method ran.
    digests_by_module: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for provenance in json.loads(results.attrs.get("provenance", "[]")):
        method, version = provenance["method"], provenance["version"]
        is_current = method == strip_version_number(method)
        if method not in methods or not is_current or version not in dependencies:
            continue
        for key, digest in dependencies[version]["entries"].items():
            kind, _, name = key.partition(":")
            if kind == "module":
                digests_by_module[provenance["directory"], name][method] = digest

    modules_by_methods = defaultdict(list)
    for (_, name), digests in digests_by_module.items():
        if len(set(digests.values())) > 1:
            modules_by_methods[format_truncated_list(list(digests))].append(name)
    footnotes: list[str] = []
    for method_list, names in modules_by_methods.items():
        noun = "module" if len(names) == 1 else "modules"
        text = f"{method_list} ran different versions of the {noun} {format_truncated_list(names)}."
        hint = "Sweep them again to compare them on the same code."
        footnotes.append(HintedNote(f"{text} {hint}", text))
    return footnotes


def label_method_versions(runs: Mapping[str, xr.Dataset]) -> tuple[StringArray, list[str]]:
    """Tell apart the methods that have one name but different versions in different runs.

    Parameters
    ----------
    runs
        The results of each run, by name.

    Returns
    -------
    labels : ndarray of str
        For the concatenated configurations, the names of the runs that share the version, joined
        by "+". Empty if the method has only one version.
    footnotes : list of str
        One for each method that has several versions.
    """
    groups_by_method: dict[str, list[dict[str, _MethodVersion]]] = defaultdict(list)
    for run_name, results in runs.items():
        for method, version in _read_method_versions(results).items():
            groups = groups_by_method[method]
            matches = [
                group for group in groups if all(map(version.is_equivalent_to, group.values()))
            ]
            if matches:
                matches[0][run_name] = version
            else:
                groups.append({run_name: version})
    label_by_key: dict[tuple[str, str], str] = {}
    footnotes = []
    for method, groups in groups_by_method.items():
        if len(groups) > 1:
            label_by_key |= {(name, method): "+".join(group) for group in groups for name in group}
            run_names = " and ".join("+".join(group) for group in groups)
            footnotes.append(
                f"{method} has different versions in {run_names}; they are not pooled."
            )
    labels = [
        label_by_key.get((run_name, method), "")
        for run_name, results in runs.items()
        for method in format_coordinate(results, "method")
    ]
    return np.array(labels, object), footnotes


def validate_corpus_audio(runs: Mapping[str, xr.Dataset]) -> None:
    """Reject runs that have corpora with one name but different audio."""
    snapshots_by_label = defaultdict(list)
    for run_name, results in runs.items():
        locations = json.loads(results.attrs.get("locations", "{}"))
        for label, hashes in _read_audio_hashes(results).items():
            snapshots_by_label[label].append((run_name, hashes, set(locations.get(label, ()))))
    for label, snapshots in snapshots_by_label.items():
        for index, (run_name, hashes, directories) in enumerate(snapshots):
            for other_name, other_hashes, other_directories in snapshots[:index]:
                common_ids = hashes.keys() & other_hashes.keys()
                changed_ids = sorted(key for key in common_ids if hashes[key] != other_hashes[key])
                subject = f"{other_name} and {run_name} have different audio under the name {label}"
                if changed_ids:
                    raise HarnessError(
                        f"{subject} ({format_truncated_list(changed_ids)}): {_CORPUS_HINT}"
                    )
                is_elsewhere = directories.isdisjoint(other_directories)
                if not common_ids and directories and other_directories and is_elsewhere:
                    raise HarnessError(f"{subject} (no recording in common): {_CORPUS_HINT}")


def list_recording_keys(results: xr.Dataset) -> list[StringArray]:
    """List keys of shape (n_segments,), any of which identifies a recording across corpora.

    They are its id with its reference, the hash of its audio files, the hash of its samples, and
    its reference alone if that has many turns. An empty key is unknown.
    """
    annotation_keys = format_coordinate(results, "reference") + format_coordinate(
        results, "recording"
    )
    audio_names = [name for name in AUDIO_COORDINATES if name in results.coords]
    return [annotation_keys, *(format_coordinate(results, name) for name in audio_names)]


def _read_method_versions(results: xr.Dataset) -> dict[str, _MethodVersion]:
    if "method_version" not in results.coords:
        return {}
    dependencies = json.loads(results.attrs.get("dependencies", "{}"))
    axes = [axis for axis in get_config_axes(results) if axis != "run"]
    columns = [format_coordinate(results, axis) for axis in axes]
    versions: dict[str, _MethodVersion] = {}
    for version, inputs, method, sad, *values in zip(
        results["method_version"].to_numpy(),
        results["method_inputs"].to_numpy(),
        *columns,
        strict=True,
    ):
        # Output files do not reveal which version of a system wrote them.
        version_id = IMPORTED if version.startswith(IMPORTED) else version
        if method not in versions:
            versions[method] = _MethodVersion(version_id, dependencies.get(version_id), {})
        pairs = [f"{axis}={text}" for axis, text in zip(axes[2:], values, strict=True) if text]
        versions[method].inputs_by_config[sad, *sorted(pairs)] = inputs
    return versions


def _read_audio_hashes(results: xr.Dataset) -> dict[str, dict[str, str]]:
    """Return the known audio hashes by corpus label and recording id."""
    hashes: dict[str, dict[str, str]] = defaultdict(dict)
    if "audio_hash" in results.coords:
        columns = [results[name].to_numpy() for name in ("recording", "audio_hash")]
        for label, recording, audio in zip(format_corpus_labels(results), *columns, strict=True):
            if audio:
                hashes[label][recording] = audio
    return hashes


def _agree_on_common_keys[K](first: Mapping[K, str], second: Mapping[K, str]) -> bool:
    return all(first[key] == second[key] for key in first.keys() & second.keys())

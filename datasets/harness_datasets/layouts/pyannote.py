"""Reader for a protocol in a pyannote `database.yml`.

pyannote.database loads the file and locates the audio. Annotations are parsed by this package's
readers, which keep NOSCORE regions and reject lines that pyannote's would silently drop.
"""

import contextlib
import io
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgspec

from harness_datasets.audio.reader import Audio
from harness_datasets.dataset import SpeakerIdScope
from harness_datasets.errors import DatasetError
from harness_datasets.formats import normalize_id
from harness_datasets.index.annotation_files import add_manifest_annotations
from harness_datasets.index.corpus_index import CorpusIndex
from harness_datasets.layouts.manifest_io import (
    read_key_value_table,
    read_manifest_lines,
    resolve_manifest_path,
)
from harness_datasets.messages import format_truncated_list

SUBSETS = "test", "development", "train"  # In order of preference.
META_DATABASE = "X"  # pyannote's name for the database whose protocols combine other protocols.
SPEAKER_IDS_BY_SCOPE: dict[str, SpeakerIdScope] = {
    "file": "local",
    "database": "global",
    "global": "global",
}
MIXING_POLICIES = "downmix", "all"
MAX_LISTED_PROTOCOLS = 20


class SubsetDefinition(msgspec.Struct):
    """Path templates of one subset. `channel` is an index from 0, a policy or a map file."""

    uri: str
    annotation: str
    annotated: str | None = None
    channel: Annotated[int, msgspec.Meta(ge=0)] | str | None = None
    domain: str | None = None


def read_pyannote(config_path: Path, options: list[str]) -> CorpusIndex:
    """Index one subset of a pyannote speaker diarization protocol.

    Parameters
    ----------
    config_path : Path
        The `database.yml` file.
    options : list of str
        The protocol name, which is optional if the file has only one, followed by the subset,
        which defaults to the first of `SUBSETS` that the protocol defines.

    Returns
    -------
    CorpusIndex
    """
    from yaml import YAMLError

    try:
        # pyannote prints notices about entries that are irrelevant here, such as `scope`.
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            from pyannote.database.registry import Registry

            registry = Registry()
            registry.load_database(config_path)
        protocol, subset = _select_protocol_and_subset(registry, config_path, options)
        return _read_subset(registry, protocol, subset)
    except DatasetError:
        raise
    except (YAMLError, ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        if isinstance(error, TypeError | AttributeError):
            cause = "a section is empty or misplaced"
        else:
            cause = " ".join(str(error).split())
        raise DatasetError(
            f"{config_path} is not a valid database.yml ({cause}); "
            "it needs `Databases`, and `Protocols` with the files of each subset"
        ) from None


def _select_protocol_and_subset(
    registry: Any, config_path: Path, options: list[str]
) -> tuple[str, str]:
    protocols = [name for name in registry if ".SpeakerDiarization." in name]
    unversioned_protocols = {name.partition("@")[0] for name in protocols}
    requested_name = ".".join(options)
    protocol, _, subset = requested_name.rpartition(".")
    if subset not in SUBSETS:
        protocol, subset = requested_name, ""
    if not protocol and len(unversioned_protocols) == 1:
        protocol = protocols[0]
    if protocol not in protocols and protocol not in unversioned_protocols:
        rejected_name = f", not {protocol}" if protocol else ""
        choices = format_truncated_list(protocols, MAX_LISTED_PROTOCOLS) or "it has none"
        raise DatasetError(
            f"write {config_path}:PROTOCOL with one of its diarization protocols{rejected_name}: "
            f"{choices}"
        )
    _, definition = _find_protocol_definition(registry, protocol)
    available_subsets = [name for name in SUBSETS if name in definition]
    subset = subset or next(iter(available_subsets), "test")
    if subset not in available_subsets:
        choices = format_truncated_list(available_subsets) or "none"
        raise DatasetError(f"{protocol} has no subset {subset}; it has: {choices}")
    return protocol, subset


def _read_subset(registry: Any, protocol: str, subset: str) -> CorpusIndex:
    index = CorpusIndex(protocol, subset)
    index.speaker_ids = _read_speaker_id_scope(registry, protocol)
    rttm_paths, uem_paths = {}, {}
    for recording_id, rttm_path, uem_path in _add_recordings(index, registry, protocol, subset):
        rttm_paths[recording_id] = rttm_path
        if uem_path:
            uem_paths[recording_id] = uem_path
    add_manifest_annotations(index, rttm_paths, uem_paths)
    return index


def _read_speaker_id_scope(registry: Any, protocol: str) -> SpeakerIdScope:
    """Read a protocol's `scope` from its file, because the registry removes that key."""
    from yaml import BaseLoader, load

    config_path, _ = _find_protocol_definition(registry, protocol)
    definition = load(config_path.read_bytes(), BaseLoader)["Protocols"]
    for key in protocol.partition("@")[0].split("."):
        definition = definition.get(key, {})
    return SPEAKER_IDS_BY_SCOPE.get(definition.get("scope", ""), "unknown")


def _find_protocol_definition(registry: Any, protocol: str) -> tuple[Path, dict[str, Any]]:
    """Return the last loaded file that defines `protocol`, and its definition in that file."""
    database, task, short_name = protocol.partition("@")[0].split(".")
    for config_path, config in reversed(registry.configs.items()):
        tasks_by_database = {str(key): tasks for key, tasks in config.get("Protocols", {}).items()}
        for key, definition in tasks_by_database.get(database, {}).get(task, {}).items():
            if str(key) == short_name:
                return config_path, definition
    raise KeyError(protocol)


def _add_recordings(
    index: CorpusIndex, registry: Any, protocol: str, subset: str
) -> Iterator[tuple[str, Path, Path | None]]:
    """Add each recording's audio and attributes, and yield its id, reference path and UEM path."""
    from pyannote.database import FileFinder

    config_path, definition = _find_protocol_definition(registry, protocol)
    database = protocol.partition(".")[0]
    entries = definition[subset]
    if database == META_DATABASE:
        for member_protocol, member_subsets in entries.items():
            for member_subset in member_subsets:
                yield from _add_recordings(index, registry, member_protocol, member_subset)
        return
    version = protocol.partition("@")[2] or next(iter(definition.get("versions", ())), "")
    try:
        templates = msgspec.convert({"uri": entries.get("uris")} | entries, SubsetDefinition)
    except msgspec.ValidationError as error:
        raise DatasetError(
            f"{config_path}, subset {subset} of {protocol}: {error}; correct it"
        ) from None

    def resolve_template(template: str, uri: str = "") -> Path:
        fields = {"uri": uri, "database": database, "subset": subset, "version": version}
        return resolve_manifest_path(template.removeprefix("_").format(**fields), config_path)

    @cache
    def read_map(path: Path) -> dict[str, str]:
        return {key: value for _, key, value in read_key_value_table(index, path, "uri value")}

    for _, uri in read_manifest_lines(resolve_template(templates.uri)):
        recording_id = normalize_id(uri)
        channel = "downmix" if templates.channel is None else str(templates.channel)
        if channel.endswith(".map"):
            channel = read_map(resolve_template(channel, uri)).get(recording_id, "")
        if not channel.isdecimal() and channel not in MIXING_POLICIES:
            index.channel_errors.append(
                f"{config_path}: `channel` is {channel!r} for {uri}; write an index from 0, "
                "`downmix`, or a .map file with one of those for every recording"
            )
        try:
            audio_path = FileFinder(registry)({"uri": uri, "database": database})
            audio = Audio((audio_path,), int(channel) + 1 if channel.isdecimal() else None)
        except FileNotFoundError as error:
            message = " ".join(f"{config_path}: {error}".split())
            audio = Audio((Path(uri),), error_message=message)
        index.add_audio(recording_id, audio)
        if templates.domain and templates.domain.endswith(".map"):
            domain = read_map(resolve_template(templates.domain, uri)).get(recording_id)
            index.attributes[recording_id] = {"domain": domain} if domain else {}
        uem_path = resolve_template(templates.annotated, uri) if templates.annotated else None
        yield recording_id, resolve_template(templates.annotation, uri), uem_path

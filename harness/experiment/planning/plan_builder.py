"""Construction of the plan that a run stores: a snapshot of the corpora, and what to compute."""

import copy
import warnings
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness.cache.cached_source import compute_audio_stamp
from harness.common.errors import HarnessError, HarnessWarning
from harness.common.hashing import compute_digest
from harness.common.secret_masking import contains_secret
from harness.experiment.planning.audio_identity import (
    compute_audio_digest,
    compute_audio_location,
    compute_audio_signature,
)
from harness.experiment.planning.grid import DatasetName, Grid
from harness.experiment.planning.identity_checks import validate_corpus_audio, validate_method_names
from harness.experiment.planning.size_limits import validate_grid_size, validate_run_size
from harness.experiment.planning.tuned_methods import mark_tuned_methods
from harness.experiment.planning.version_tracker import VersionTracker
from harness.experiment.tasks.speech_sources import load_detector, read_speech
from harness.registry.system import System
from harness.scoring.protocol import PROTOCOLS, Protocol
from harness.store.records import (
    Config,
    Corpus,
    Detection,
    IndexRecord,
    MethodMetadata,
    Plan,
    StoredRecording,
)
from harness.store.run_index import RunIndex
from harness.store.schema import FORMAT_VERSION, OWN, REFERENCE
from harness.store.segments import RunRecording
from harness.store.stored_turns import StoredTurns, pack_spans
from harness_datasets import load_dataset
from harness_datasets.dataset import Dataset, Recording
from harness_datasets.errors import DatasetError
from harness_datasets.index.subsets import SubsetSpec
from harness_datasets.management.load import select_subset
from harness_datasets.messages import format_truncated_list
from harness_engines.registry import DETECTORS, METHODS

_HASHING_THREAD_COUNT = 4  # hashing releases the GIL


def load_datasets(
    names: Iterable[DatasetName], *, need_audio: bool = True, subset: SubsetSpec | None = None
) -> dict[str, Dataset]:
    """Load the datasets of a run.

    Parameters
    ----------
    names
        At least one dataset, by name, by path or already loaded.
    need_audio
        Whether every recording must have audio.
    subset
        The recordings to select from each dataset, as for `load_dataset`.

    Returns
    -------
    dict
        The datasets by corpus label.
    """
    datasets: dict[str, Dataset] = {}
    for name in dict.fromkeys(names):
        if isinstance(name, Dataset):
            dataset = name if subset is None else select_subset(name, subset)
        else:
            dataset = load_dataset(name, need_audio=need_audio, subset=subset)
        label = Corpus(dataset.name, dataset.condition, dataset.note, ()).label
        if datasets.setdefault(label, dataset) is not dataset:
            raise HarnessError(f"two datasets are named {label!r}: rename the directory of one")
    if not datasets:
        raise HarnessError("no dataset is named: try dataset='demo' (--dataset demo)")
    return datasets


def build_sweep_plan(
    grid: Grid,
    datasets: Mapping[str, Dataset],
    protocol: Protocol,
    stored_index: RunIndex,
    trackers: Mapping[str, VersionTracker],
) -> tuple[list[Detection], Plan]:
    """Validate a sweep against its run, and build the records that describe it.

    Parameters
    ----------
    grid
        The requested grid.
    datasets
        The grid's datasets by corpus label.
    protocol
        A protocol to score under in addition to the standard ones.
    stored_index
        The index of the run before this sweep.
    trackers
        The trackers of the user's methods and detectors, by name.

    Returns
    -------
    detections : list of Detection
        The speech regions from the user's files that the run does not have yet.
    plan : Plan
        The plan of the sweep.
    """
    uems = [recording.uem for dataset in datasets.values() for recording in dataset.recordings]
    validate_grid_size(uems, grid.durations, grid.count_configs())
    configs = tuple(add_inputs_key(config, trackers) for config in grid.iter_configs())
    _validate_seed(grid.seed, stored_index)
    corpora = snapshot_corpora(datasets.values(), stored_index)
    configs, config_corpora = mark_tuned_methods(configs, grid.systems, corpora)

    detector_versions = {
        sad: compute_digest(sad, load_detector(sad).version())
        for sad in grid.sads
        if sad in DETECTORS
    }
    detections = []
    for sad in grid.sads:
        if sad in grid.detectors:
            detector_versions[sad] = trackers[grid.detectors[sad].name].version
        elif sad not in (REFERENCE, *DETECTORS):
            detector_versions[sad] = compute_digest(sad)
            detections += _read_detections(sad, detector_versions[sad], corpora)
    if any(system.detects_speech for system in grid.systems):
        detector_versions[OWN] = compute_digest(OWN)
        detections += _build_uem_detections(detector_versions[OWN], corpora)
    new_detections = [
        detection
        for detection in detections
        if detection != stored_index.detections.get(detection.key)
    ]

    plan = Plan(
        format_version=FORMAT_VERSION,
        corpora=corpora,
        durations=tuple(grid.durations),
        seed=grid.seed,
        methods={system.name: _build_method_metadata(system, trackers) for system in grid.systems},
        detectors=detector_versions,
        configs=configs,
        config_corpora=config_corpora,
        protocols=tuple(dict.fromkeys([*PROTOCOLS.values(), protocol])),
        grid={
            "dataset": list(datasets),
            "durations": [duration or "full" for duration in grid.durations],
            "method": [system.name for system in grid.systems],
            "sad": list(grid.sads),
            "parameters": dict(grid.axes),
        },
    )
    _reject_secret_parameters(plan)
    return new_detections, plan


def _reject_secret_parameters(plan: Plan) -> None:
    """Parameters identify results, so a secret in one cannot be masked like a program's output."""
    mappings = [metadata.defaults for metadata in plan.methods.values()]
    mappings += [config.parameters for config in plan.configs]
    for name, value in {item for parameters in mappings for item in parameters.items()}:
        if isinstance(value, str) and contains_secret(value):
            raise HarnessError(
                f"the parameter {name} contains an access token or the value of a secret "
                "environment variable, which the run would store: remove the parameter, and read "
                "the variable in the method"
            )


def add_inputs_key(config: Config, trackers: Mapping[str, VersionTracker]) -> Config:
    """Return `config` with the hash of the files and directories that its parameters name."""
    if config.method not in trackers:
        return config
    inputs_key = trackers[config.method].compute_inputs_key(config.parameters.values())
    return copy.replace(config, inputs=inputs_key)


def extend_index(stored_index: RunIndex, records: Sequence[IndexRecord]) -> RunIndex:
    """Return the index of the run after appending `records`, and validate its plans."""
    for record in records:
        if isinstance(record, Plan):
            validate_method_names(record, stored_index)
    index = stored_index.extend(records)
    validate_run_size(index)
    return index


def snapshot_corpora(datasets: Iterable[Dataset], stored_index: RunIndex) -> tuple[Corpus, ...]:
    """Convert `datasets` to their stored form, hashing only audio that is new or modified."""
    stored_by_stamp = {
        recording.stamp: recording
        for corpus in stored_index.corpora.values()
        for recording in corpus.recordings
    }
    snapshot_recording = partial(_snapshot_recording, stored_by_stamp=stored_by_stamp)
    corpora = []
    for dataset in datasets:
        with ThreadPoolExecutor(_HASHING_THREAD_COUNT) as executor:
            recordings = tuple(executor.map(snapshot_recording, dataset.recordings))
        corpus = Corpus(
            dataset.name,
            dataset.condition,
            dataset.note,
            recordings,
            speaker_ids=dataset.speaker_ids,
        )
        if corpus.label in stored_index.corpora:
            validate_corpus_audio(stored_index.corpora[corpus.label], corpus)
            _check_removed_recordings(stored_index.corpora[corpus.label], corpus)
        corpora.append(corpus)
    return tuple(corpora)


def _validate_seed(seed: int | None, stored_index: RunIndex) -> None:
    if not stored_index.plans:
        return
    stored_seed = stored_index.plans[-1].seed
    if seed != stored_seed:
        flag = "no --seed" if stored_seed is None else f"--seed {stored_seed}"
        raise HarnessError(
            f"seed={seed} does not match this run, which was cut with {flag} (seed={stored_seed}): "
            "use the same seed, or choose another run directory (--out)"
        )


def _build_method_metadata(
    system: System, trackers: Mapping[str, VersionTracker]
) -> MethodMetadata:
    defaults = {name: parameter.default for name, parameter in system.parameters.items()}
    version = trackers[system.name].version if system.name in trackers else system.version
    shadows_builtin = system.name in METHODS and system.target != METHODS[system.name]
    return MethodMetadata(version, defaults, system.method.traced, shadows_builtin)


def _read_detections(path: str, version: str, corpora: Iterable[Corpus]) -> list[Detection]:
    """Read the speech regions of every recording in `corpora` from the user's files."""
    recordings = [
        RunRecording(corpus, stored) for corpus in corpora for stored in corpus.recordings
    ]
    speech = read_speech(path, (recording.id for recording in recordings))
    return [
        Detection(recording.compute_detection_key(version), pack_spans(speech[recording.id]))
        for recording in recordings
    ]


def _build_uem_detections(version: str, corpora: Iterable[Corpus]) -> list[Detection]:
    """Mark the whole UEM of every recording in `corpora` as speech."""
    recordings = (
        RunRecording(corpus, stored) for corpus in corpora for stored in corpus.recordings
    )
    return [
        Detection(recording.compute_detection_key(version), pack_spans(recording.uem))
        for recording in recordings
    ]


def _check_removed_recordings(stored_corpus: Corpus, corpus: Corpus) -> None:
    """Warn if recordings were removed, or reject an unrelated corpus that has the same label."""
    stored_ids = {recording.id for recording in stored_corpus.recordings}
    removed_ids = sorted(stored_ids - {recording.id for recording in corpus.recordings})
    if not removed_ids:
        return
    removed = format_truncated_list(removed_ids)
    stored_stamps = {recording.stamp for recording in stored_corpus.recordings if recording.stamp}
    if stored_stamps.isdisjoint(recording.stamp for recording in corpus.recordings):
        raise HarnessError(
            f"this run contains other recordings under the name {corpus.label!r} ({removed}): "
            "choose another run directory (--out)"
        )
    warnings.warn(
        f"{corpus.label} no longer has {removed}; their results are omitted from the run's tables "
        "until a sweep includes them again",
        HarnessWarning,
        stacklevel=3,
    )


def _snapshot_recording(
    recording: Recording, stored_by_stamp: Mapping[str, StoredRecording]
) -> StoredRecording:
    audio = recording.audio
    audio_digest = stamp = signature = location = ""
    if audio is not None:
        try:
            stamp = compute_audio_stamp(audio)
            location = compute_audio_location(audio)
            if stored := stored_by_stamp.get(stamp):
                audio_digest, signature = stored.audio, stored.signature
            audio_digest = audio_digest or compute_audio_digest(audio)
            signature = signature or compute_audio_signature(audio)
        except OSError:  # the recording's tasks will fail and report the cause
            stamp = ""
    return StoredRecording(
        id=recording.id,
        group=recording.group,
        audio=audio_digest,
        stamp=stamp,
        reference=StoredTurns.from_turns(recording.reference),
        uem=pack_spans(recording.uem),
        attributes=dict(recording.attributes),
        signature=signature,
        location=location,
        seconds=_read_audio_seconds(recording),
    )


def _read_audio_seconds(recording: Recording) -> float:
    """Return the duration of the audio, or 0 if it is missing or invalid."""
    try:
        return recording.audio.get_duration() if recording.audio else 0.0
    except DatasetError, OSError:
        return 0.0

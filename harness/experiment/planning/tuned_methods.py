"""Recognition of the corpora on which a method was tuned, where its results are oracles."""

import copy
from collections.abc import Collection, Iterable, Sequence

from harness.registry.system import System
from harness.store.records import Config, Corpus
from harness.store.segments import RunRecording


def list_audio_hashes(corpora: Iterable[Corpus]) -> tuple[str, ...]:
    """List hashes of each recording's audio and reference. The latter survives any transcoding."""
    hashes = set()
    for corpus in corpora:
        for stored in corpus.recordings:
            hashes.add(stored.signature or stored.audio)
            hashes.add(RunRecording(corpus, stored).reference_signature)
    return tuple(sorted(hashes - {""}))


def find_recordings_by_audio(corpus: Corpus, audio_hashes: Collection[str]) -> list[str]:
    """Return the ids of the recordings of `corpus` that have one of `audio_hashes`."""
    hash_set = set(audio_hashes)
    return [
        stored.id
        for stored in corpus.recordings
        if hash_set
        & {stored.signature, stored.audio, RunRecording(corpus, stored).reference_signature}
    ]


def mark_tuned_methods(
    configs: Iterable[Config], systems: Iterable[System], corpora: Sequence[Corpus]
) -> tuple[tuple[Config, ...], dict[int, tuple[str, ...]]]:
    """Mark each method as an oracle on the corpora that it was tuned on, entirely or in part.

    Returns
    -------
    configs, config_corpora
        Those fields of a `Plan`. A configuration that is an oracle on only some of `corpora`
        becomes two.
    """
    tuning_labels = {
        system.name: tuple(corpus.label for corpus in corpora if _is_tuned_on(system, corpus))
        for system in systems
    }
    marked_configs: list[Config] = []
    config_corpora = {}
    for config in configs:
        labels = tuning_labels[config.method]
        if config.oracle or not labels:
            marked_configs.append(config)
            continue
        if other_labels := tuple(corpus.label for corpus in corpora if corpus.label not in labels):
            config_corpora[len(marked_configs)] = other_labels
            marked_configs.append(config)
            config_corpora[len(marked_configs)] = labels
        marked_configs.append(copy.replace(config, oracle=True))
    return tuple(marked_configs), config_corpora


def _is_tuned_on(system: System, corpus: Corpus) -> bool:
    """Match by audio, and also by label, which recognizes a corpus after any edit."""
    if system.tuned_on_audio and find_recordings_by_audio(corpus, system.tuned_on_audio):
        return True
    return any(
        f"{corpus.label}:".startswith(f"{label}:") or label.startswith(f"{corpus.label}:")
        for label in system.tuned_on
    )

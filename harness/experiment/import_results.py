"""Import of another system's output as a method of a run."""

import copy
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import xarray as xr

from harness.common.errors import HarnessError, HarnessWarning
from harness.common.parameter_values import Values
from harness.experiment.planning.grid import DatasetName, ensure_list, parse_durations
from harness.experiment.planning.import_corpora import extend_uems, resolve_corpora
from harness.experiment.planning.import_validation import (
    ImportOptions,
    find_empty_outputs,
    is_missing,
    match_system_ids,
    validate_system_output,
)
from harness.experiment.planning.import_versions import (
    assign_new_version,
    contradicts_stored_output,
    get_import_metadata,
)
from harness.experiment.planning.plan_builder import (
    extend_index,
)
from harness.experiment.planning.provenance import build_provenance
from harness.experiment.planning.size_limits import validate_grid_size
from harness.scoring.protocol import PROTOCOLS, Protocol, choose_protocol
from harness.store.damage_messages import warn_about_damage
from harness.store.import_choices import REFERENCE_SPEECH_CHOICE, get_choices_by_corpus
from harness.store.journal import Journal, encode_record
from harness.store.records import Config, Corpus, Failed, IndexRecord, Outcome, Plan
from harness.store.results_file import finalize_results, select_plan_results
from harness.store.run_index import RunIndex, compute_inputs_key
from harness.store.schema import FORMAT_VERSION, IMPORTED
from harness.store.segment_scorer import SegmentScorer
from harness.store.stored_turns import StoredTurns, unpack_spans
from harness_datasets.formats import read_turns
from harness_datasets.index.subsets import SubsetSpec
from harness_datasets.turns import Turns, as_turns
from harness_engines.registry import METHODS


def import_system(
    run: str | Path,
    hypotheses: str | Path | Iterable[str | Path] | Mapping[str, Turns],
    *,
    name: str,
    dataset: DatasetName | None = None,
    reference: str | Path | None = None,
    uem: str | Path | None = None,
    subset: SubsetSpec | None = None,
    durations: Values = "full",
    missing: str = "reject",
    out_of_range: str = "reject",
    sad: str = IMPORTED,
    protocol: str | Protocol = "forgiving",
) -> xr.Dataset:
    """Score another system's output and add it to a run. No audio is needed.

    Parameters
    ----------
    run
        The run directory, which is created if necessary.
    hypotheses
        One or more annotation files or directories, or a mapping from recording id to `Turns` or
        to a `pyannote.core.Annotation`.
    name
        The system's name in tables. If an earlier import with this name has other turns for
        a recording, it becomes the earlier version `NAME@N`.
    dataset
        The corpus to score on. Default: the run's corpora. With `reference`, only its name.
    reference
        An annotation file or directory to score against instead of a corpus.
    uem
        The regions to score; requires `reference`. By default, a recording spans its reference and
        the turns of all imported systems.
    subset
        The recordings to score: a UEM, a file of ids, ids, or "uem", as for `load_dataset`.
    durations
        Segment lengths in seconds, or "full".
    missing : {"reject", "silent", "failed"}
        How to treat a recording that `hypotheses` lacks: reject the import, score the recording
        as entirely missed, or record it as a failure.
    out_of_range : {"reject", "accept"}
        How to treat times that do not fit a recording: reject the import, or score them as given.
    sad : {"imported", "reference"}
        Whether the system detected speech itself, or was given the reference's speech regions.
    protocol
        A protocol to store scores for, in addition to the standard ones.

    Returns
    -------
    xarray.Dataset
        The results of the imported system, as docs/runs.md describes them.
    """
    options = ImportOptions(missing, out_of_range, sad)
    protocol = choose_protocol(protocol)
    protocols = tuple(dict.fromkeys([*PROTOCOLS.values(), protocol]))
    if isinstance(hypotheses, Mapping):
        paths = []
        system_turns = {name: as_turns(turns) for name, turns in hypotheses.items()}
    else:
        paths = [Path(path).expanduser() for path in ensure_list(hypotheses)]
        system_turns = read_turns(*paths)
    journal = Journal(Path(run).expanduser())

    def plan_import() -> tuple[Plan, RunIndex, dict[str, Turns]]:
        stored_index = journal.read_index()
        warn_about_damage(journal, stored_index)
        _validate_system_name(name, stored_index)
        corpora = resolve_corpora(stored_index, dataset, reference, uem, subset)
        recording_ids = {recording.id for corpus in corpora for recording in corpus.recordings}
        turns = match_system_ids(system_turns, recording_ids, warn=subset is None)
        turns |= find_empty_outputs(paths, recording_ids - turns.keys())
        plan = _build_plan(name, corpora, turns, parse_durations(durations), options, stored_index)
        plan = copy.replace(plan, protocols=protocols)
        index = extend_index(stored_index, [plan])
        if name in stored_index.methods and contradicts_stored_output(
            _score_segments(index, plan, turns, options), plan, index, journal
        ):
            plan = assign_new_version(plan, stored_index)
        else:
            _validate_speech_source(name, plan, index)
        return plan, stored_index, turns

    # Plan before locking, so that a rejected import creates no run.
    planned_journal_size = journal.get_size()
    plan, stored_index, turns = plan_import()
    with journal.open_writer() as writer:
        if journal.get_size() != planned_journal_size:
            plan, stored_index, turns = plan_import()
        records: list[IndexRecord] = [stored_index.compact_plan(plan), build_provenance()]
        index = stored_index.extend(records)
        outcomes = _score_segments(index, plan, turns, options)
        writer.append(b"".join(map(encode_record, [*records, *outcomes])))
        results = finalize_results(index, journal, writer)
        return select_plan_results(results, index, plan)


def _validate_system_name(name: str, stored_index: RunIndex) -> None:
    swept_methods = {config.method for config in stored_index.configs if config.sad != IMPORTED}
    if not name.strip() or name in METHODS or name in swept_methods:
        raise HarnessError(f"name={name!r} is empty or taken by a method: choose another name")


def _build_plan(
    name: str,
    corpora: list[Corpus],
    system_turns: Mapping[str, Turns],
    durations: list[float | None],
    options: ImportOptions,
    stored_index: RunIndex,
) -> Plan:
    """Plan the import on the corpora for which `system_turns` has at least one recording."""
    covered_corpora = [
        corpus
        for corpus in corpora
        if any(recording.id in system_turns for recording in corpus.recordings)
    ]
    corpora = covered_corpora or corpora
    _validate_unique_ids(corpora)
    choices = validate_system_output(corpora, system_turns, options)
    corpora = [
        extend_uems(corpus, system_turns) if corpus.open_ended else corpus for corpus in corpora
    ]
    uems = [unpack_spans(recording.uem) for corpus in corpora for recording in corpus.recordings]
    validate_grid_size(uems, durations, config_count=1)

    # Include the durations of earlier imports with this name, so that the new output covers them.
    labels = {corpus.label for corpus in corpora}
    for column in stored_index.find_method_columns(name):
        for plan in stored_index.columns[column].plans:
            if any(corpus.label in labels for corpus in plan.corpora):
                durations = list(dict.fromkeys([*durations, *plan.durations]))
    if any(durations):
        message = f"{name} processed full recordings, which favours it on segments cut from them"
        warnings.warn(message, HarnessWarning, stacklevel=2)
    return Plan(
        format_version=FORMAT_VERSION,
        corpora=tuple(corpora),
        durations=tuple(durations),
        seed=stored_index.plans[-1].seed if stored_index.plans else None,
        methods={name: get_import_metadata(name, stored_index)},
        detectors={},
        configs=(Config(method=name, sad=IMPORTED),),
        protocols=tuple(PROTOCOLS.values()),
        grid={"import": name, "dataset": [corpus.label for corpus in corpora]},
        choices=choices,
    )


def _validate_unique_ids(corpora: list[Corpus]) -> None:
    label_by_id: dict[str, str] = {}
    for corpus in corpora:
        for recording in corpus.recordings:
            first_label = label_by_id.setdefault(recording.id, corpus.label)
            if first_label != corpus.label:
                raise HarnessError(
                    f"{recording.id} is in both {first_label} and {corpus.label}: "
                    "choose one with dataset (--dataset)"
                )


def _validate_speech_source(name: str, plan: Plan, index: RunIndex) -> None:
    """Reject a version of a system that had reference speech on only some of its corpora."""
    _, (column,) = index.get_plan_indices(plan)
    for label, choices in get_choices_by_corpus(index.columns[column]).items():
        if (REFERENCE_SPEECH_CHOICE in choices) != (REFERENCE_SPEECH_CHOICE in plan.choices):
            raise HarnessError(
                f"{name} was imported on {label} with another value of sad (--sad): pass the same "
                "value, or choose another name (--name)"
            )


def _score_segments(
    index: RunIndex, plan: Plan, system_turns: Mapping[str, Turns], options: ImportOptions
) -> Iterator[Outcome | Failed]:
    rows, (column,) = index.get_plan_indices(plan)
    for row in rows:
        segment = index.segments[row]
        inputs_key = compute_inputs_key(segment, IMPORTED, None)
        if options.missing == "failed" and is_missing(segment.recording.stored, system_turns):
            message = "the imported files have no turns for this recording"
            yield Failed(inputs_key, [index.config_keys[column]], message)
            continue
        turns = system_turns.get(segment.recording.id, Turns.of())
        if segment.duration:
            turns = segment.select_turns(turns)
        hypothesis = StoredTurns.from_turns(turns)
        scorer = SegmentScorer.from_segment(segment, index.protocols, len(rows))
        yield Outcome(
            inputs=inputs_key,
            configs=[index.config_keys[column]],
            hypothesis_indices=[0],
            hypotheses=[hypothesis],
            scores=scorer.pack_scores([scorer.compute_parts(hypothesis)]),
        )

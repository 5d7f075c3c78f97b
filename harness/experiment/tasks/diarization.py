"""The task that diarizes and scores one segment, and returns encoded journal records."""

import platform
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from harness.cache.cached_source import open_source
from harness.common.gpus import require_gpus
from harness.common.parameter_values import Value
from harness.common.timing import METHOD_CLOCK, Timing
from harness.experiment.tasks.failures import format_error
from harness.registry.parameter_schema import build_parameters
from harness.registry.system import Target, load_method
from harness.registry.tracking import Tracking
from harness.scoring.metrics import METRICS
from harness.scoring.protocol import PROTOCOLS, Protocol
from harness.store.journal import encode_record
from harness.store.records import Failed, Outcome
from harness.store.segment_scorer import FloatArray, SegmentScorer
from harness.store.stored_turns import StoredTurns
from harness_datasets.audio.reader import Audio
from harness_datasets.spans import Spans
from harness_datasets.turns import Turns
from harness_engines.excerpt import Excerpt
from harness_engines.hypothesis import Hypothesis
from harness_engines.speech import Speech

_load_cached_method = lru_cache(maxsize=64)(load_method)


@dataclass(frozen=True, eq=False)
class SegmentContext:
    """The inputs that all tasks for one segment and speech source share.

    `reference` is used only for scoring, and is never passed to a method. `speaker_count` and
    `oracle_key` are set only if the sweep has an oracle.
    """

    audio: Audio
    uem: Spans
    regions: Spans
    speech: Speech
    speech_seconds: float
    reference: Turns
    speaker_count: int
    protocols: Sequence[Protocol]
    inputs_key: str
    score_key: str
    oracle_key: str
    total_hypothesis_count: int

    @cached_property
    def scorer(self) -> SegmentScorer:
        """The scorer of the segment, created on the worker."""
        return SegmentScorer(
            self.reference,
            self.score_key,
            self.regions,
            self.protocols,
            self.total_hypothesis_count,
        )


class TaskConfig(NamedTuple):
    """A configuration in the form that a worker can load and run."""

    key: str
    target: Target
    parameters: dict[str, Value]
    oracle: bool
    method_name: str
    tracking: Tracking | None  # None for a built-in method
    gpu_count: int = 0


class DiarizationTask(NamedTuple):
    """One segment, and all configurations that share one call of `Method.prepare` on it."""

    context: SegmentContext
    configs: list[TaskConfig]
    cost_category: str
    audio_seconds: float
    locality_key: str = ""  # set if the method has cached stages

    def encode_failure(self, message: str) -> bytes:
        """Return a journal line that marks all `configs` as failed with `message`."""
        config_keys = [config.key for config in self.configs]
        return encode_record(Failed(self.context.inputs_key, config_keys, message))


def run_task(task: DiarizationTask) -> bytes:
    """Run `task` and return its journal lines. Errors are recorded in them, not raised."""
    require_gpus(max(config.gpu_count for config in task.configs))
    context, first_config = task.context, task.configs[0]
    failure_lines = b""
    with open_source(context.audio, context.uem) as source:
        try:
            method = _load_cached_method(first_config.target)
            for module_name in method.modules:
                import_module(module_name)
            parameters = build_parameters(
                method.parameters, first_config.parameters, speaker_count=context.speaker_count
            )
            start, end = float(context.regions[0, 0]), float(context.regions[-1, 1])
            excerpt = Excerpt(source, start, end, context.speech.spans, context.speech.overlap)
            start_time = METHOD_CLOCK.read()
            state = method.prepare(excerpt, method.shared(parameters, context.speech_seconds))
            builder = _OutcomeBuilder(context, state, METHOD_CLOCK.read() - start_time)
        except Exception as error:
            return task.encode_failure(format_error(error))
        for config in task.configs:
            try:
                builder.run_config(config)
            except Exception as error:
                failure_lines += task._replace(configs=[config]).encode_failure(format_error(error))
    return builder.encode_outcome() + failure_lines


class _ConfigResult(NamedTuple):
    config: TaskConfig
    hypothesis: StoredTurns
    timing: Timing
    used: dict[str, float]


class _OutcomeBuilder:
    """Collects the results of one prepared state. Equal hypotheses are scored and stored once."""

    def __init__(self, context: SegmentContext, state: Any, prepare_timing: Timing) -> None:
        self._context = context
        self._state = state
        self._prepare_timing = prepare_timing
        self._results: list[_ConfigResult] = []
        self._parts: dict[StoredTurns, FloatArray] = {}
        self._trace: list[StoredTurns] = []

    def run_config(self, config: TaskConfig) -> None:
        """Call `Method.finish` for `config`, and score its hypothesis."""
        method = _load_cached_method(config.target)
        parameters = build_parameters(
            method.parameters, config.parameters, speaker_count=self._context.speaker_count
        )
        if method.traced:
            self._trace = self._candidates
        state = self._state
        if method.oracle:
            state = state.choosing(self._select_best_candidate(method.oracle))
        start_time = METHOD_CLOCK.read()
        hypothesis = method.finish(state, parameters)
        timing = self._prepare_timing + (METHOD_CLOCK.read() - start_time)
        used = {name: float(value) for name, value in hypothesis.used.items()}
        self._results.append(_ConfigResult(config, self._score_once(hypothesis), timing, used))

    def encode_outcome(self) -> bytes:
        """Return the results as a journal line, or no bytes if there are none."""
        results, context = self._results, self._context
        if not results:
            return b""
        hypotheses = list(dict.fromkeys(result.hypothesis for result in results))
        index_by_hypothesis = {hypothesis: index for index, hypothesis in enumerate(hypotheses)}
        parts = [self._parts[turns] for turns in hypotheses + self._trace]
        used = [result.used for result in results]
        has_oracle = any(result.config.oracle for result in results)
        outcome = Outcome(
            inputs=context.inputs_key,
            configs=[result.config.key for result in results],
            hypothesis_indices=[index_by_hypothesis[result.hypothesis] for result in results],
            hypotheses=hypotheses,
            scores=context.scorer.pack_scores(parts),
            cpu=[round(result.timing.cpu, 6) for result in results],
            wall=[round(result.timing.wall, 6) for result in results],
            host=platform.node(),
            used=used if any(used) else [],
            candidates=self._trace,
            oracle_key=context.oracle_key if has_oracle else "",
        )
        return encode_record(outcome)

    @cached_property
    def _candidates(self) -> list[StoredTurns]:
        return [self._score_once(candidate) for candidate in self._state.candidates()]

    def _select_best_candidate(self, criterion: str) -> int:
        """Return the index of the first best candidate under the `forgiving` protocol."""
        metric = METRICS["purity" if criterion == "purity" else "der"]
        protocol_index = self._context.protocols.index(PROTOCOLS["forgiving"])
        parts = np.array([self._parts[candidate][protocol_index] for candidate in self._candidates])
        # All candidates cover the same speech, so their denominators are equal. Rounding keeps
        # floating-point error from breaking ties.
        numerators = metric.sum_numerator(parts).round(6)
        return int(numerators.argmax() if metric.higher_is_better else numerators.argmin())

    def _score_once(self, hypothesis: Hypothesis) -> StoredTurns:
        """Score `hypothesis` unless an equal one was scored, and return its key in `_parts`."""
        turns = StoredTurns.from_hypothesis(hypothesis)
        if turns not in self._parts:
            self._parts[turns] = self._context.scorer.compute_parts(turns)
        return turns

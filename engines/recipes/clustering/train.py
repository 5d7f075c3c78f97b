"""Refit the clustering weights of `auto` or `neural`, starting from the current ones.

    python engines/recipes/clustering/compose_corpora.py CORPORA COMPOSED
    python engines/recipes/clustering/train.py auto CORPORA COMPOSED
    python engines/recipes/clustering/train.py neural CORPORA COMPOSED

CORPORA contains `meetings-dev`, `shows-dev` and `calls-dev`. A new feature starts with weight 0 in
the engine's weights.json. Afterwards, increment the version in the engine's methods.py.
"""

import json
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from excerpts import SEGMENT_SECONDS_BY_CORPUS, generate_excerpts
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits
from training_examples import (
    Decision,
    Example,
    FloatArray,
    build_auto_example,
    build_neural_example,
)

from harness_engines.auto import merging
from harness_engines.neural import clustering

EXAMPLE_BUILDERS = {"auto": build_auto_example, "neural": build_neural_example}
WEIGHTS_PATHS = {"auto": merging.WEIGHTS_PATH, "neural": clustering.WEIGHTS_PATH}
RIDGE_PENALTY = 0.05
# Weight of each category's pooled error rate in the objective. The default is 1.
CATEGORY_WEIGHTS = {
    "calls-dev": 2.0,
    "calls-dev solo": 0.4,
    "meetings-dev": 1.5,
    "meetings-dev 30": 0.5,
    "meetings-dev 100": 1.5,
    "meetings-dev solo": 0.5,
    "shows-dev": 1.5,
    "shows-dev 30": 0.4,
    "shows-dev 100": 0.7,
    "shows-dev solo": 0.5,
    "call": 0.2,
    "clip": 0.5,
    "crowd": 0.1,
    "joined": 0.5,
    "meeting": 1.5,
    "monologue": 0.1,
    "room": 0.7,
    "short": 0.4,
}


def build_recording_examples(engine: str, audio_path: Path) -> list[Example]:
    """Build the examples of one recording that have scored speech."""
    threadpool_limits(1)  # recordings are processed in parallel
    examples = map(EXAMPLE_BUILDERS[engine], generate_excerpts(audio_path))
    return [example for example in examples if example.scored_seconds]


def compute_error_costs(examples: list[Example]) -> list[float]:
    """Compute, per example, the weighted percentage points that one second of error costs."""
    scored_seconds: defaultdict[str, float] = defaultdict(float)
    for example in examples:
        scored_seconds[example.category] += example.scored_seconds
    return [
        100 * CATEGORY_WEIGHTS.get(example.category, 1) / scored_seconds[example.category]
        for example in examples
    ]


def minimize_expected_cost(
    decisions: list[tuple[Decision, float]], initial_weights: FloatArray
) -> FloatArray:
    """Minimize the expected cost when each option is drawn from a softmax over linear scores.

    Parameters
    ----------
    decisions : list of (Decision, float)
        Each decision with its cost per unit of error.
    initial_weights : ndarray of shape (n_features,)
        The starting point, and the center of the ridge penalty.

    Returns
    -------
    ndarray of shape (n_features,)
    """
    features = np.vstack([decision.features for decision, _ in decisions])
    costs = np.concatenate([decision.errors * cost for decision, cost in decisions])
    option_counts = np.array([len(decision.errors) for decision, _ in decisions])
    start_indices = option_counts.cumsum() - option_counts

    def compute_loss_and_gradient(weights: FloatArray) -> tuple[float, FloatArray]:
        scores = features @ weights
        log_normalizers = np.logaddexp.reduceat(scores, start_indices)
        probabilities = np.exp(scores - log_normalizers.repeat(option_counts))
        expected_costs = np.add.reduceat(probabilities * costs, start_indices)
        gradient = (probabilities * (costs - expected_costs.repeat(option_counts))) @ features
        displacement = weights - initial_weights
        loss = expected_costs.sum() + RIDGE_PENALTY * displacement @ displacement
        return loss, gradient + 2 * RIDGE_PENALTY * displacement

    result = minimize(compute_loss_and_gradient, initial_weights, jac=True, method="L-BFGS-B")
    return np.asarray(result.x)


def fit_weights(examples: list[Example], key: str, initial: dict[str, float]) -> FloatArray:
    """Fit the weights of the decisions under `key`, starting from `initial`."""
    decisions = [
        (decision, cost)
        for example, cost in zip(examples, compute_error_costs(examples), strict=True)
        for decision in example.decisions[key]
    ]
    return minimize_expected_cost(decisions, np.array(list(initial.values())))


def print_error_rates(title: str, evaluations: list[tuple[Example, FloatArray]]) -> None:
    """Print each category's error in percent, from pairs of an example and stopping weights."""
    rows_by_category = defaultdict(list)
    for example, weights in evaluations:
        (decision,) = example.decisions["stopping"]
        error = decision.errors[(decision.features @ weights).argmax()]
        row = (error, decision.errors.min(), example.scored_seconds)
        rows_by_category[example.category].append(row)
    print(f"{title}\n{'':18} error  best level (oracle)")
    for category, rows in rows_by_category.items():
        error, oracle_error, scored = np.sum(rows, axis=0)
        print(f"{category:18} {100 * error / scored:5.1f} {100 * oracle_error / scored:5.1f}")


def build_examples(engine: str, corpora_directory: Path, composed_directory: Path) -> list[Example]:
    """Build the examples of every development and composed recording."""
    audio_paths = sorted(composed_directory.rglob("*.wav"))
    for corpus in SEGMENT_SECONDS_BY_CORPUS:
        paths = sorted((corpora_directory / corpus).iterdir())
        audio_paths += [path for path in paths if path.suffix in (".opus", ".flac")]
    with ProcessPoolExecutor() as pool:
        results = pool.map(partial(build_recording_examples, engine), audio_paths)
        return list(chain.from_iterable(results))


def update_weights(weights_path: Path, examples: list[Example]) -> None:
    """Report each fold's error after a refit on the other. Then fit on all examples, and save."""
    weights = json.loads(weights_path.read_bytes())
    evaluations = []
    for test_fold, training_fold in ("ab", "ba"):
        training = [example for example in examples if example.fold == training_fold]
        fold_weights = fit_weights(training, "stopping", weights["stopping"])
        evaluations += [(item, fold_weights) for item in examples if item.fold == test_fold]
    print_error_rates("Refitted on the other fold, from weights fitted on both", evaluations)

    fitted = {key: fit_weights(examples, key, initial) for key, initial in weights.items()}
    print_error_rates("Fitted on all examples", [(item, fitted["stopping"]) for item in examples])
    for key, values in fitted.items():
        weights[key] = dict(zip(weights[key], values.round(3), strict=True))
    weights_path.write_text(json.dumps(weights, indent=2) + "\n")


def main(engine: str, corpora_directory: str, composed_directory: str) -> None:
    examples = build_examples(engine, Path(corpora_directory), Path(composed_directory))
    update_weights(WEIGHTS_PATHS[engine], examples)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Viterbi decoding with a minimum duration, in O(n_frames × n_models) and without sub-states."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from harness_engines.arrays import Floats, Labels
from harness_engines.jit.kernel_cache import jit_kernel

CHUNK_FRAMES = 1 << 17  # 22 minutes, whose scores take 0.5 MB per model


class ScoreMatrix(Protocol):
    """An array of shape (n_models, n_frames), or an object that computes its slices on demand."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of models and frames."""

    def __getitem__(self, key: tuple[slice, slice], /) -> Floats: ...


def decode_viterbi(
    scores: ScoreMatrix, min_frames: int, switch_cost: float | Floats = 0.0
) -> Labels:
    """Find the sequence of models with the highest total score.

    Parameters
    ----------
    scores : ScoreMatrix of shape (n_models, n_frames)
        Log-likelihoods, which must all be finite. They are read in chunks of about `CHUNK_FRAMES`.
    min_frames : int
        Minimum length of a turn (a run of frames with the same model). It is reduced to
        `n_frames` if it is larger.
    switch_cost : float or ndarray of shape (n_frames,)
        Non-negative penalty for starting a turn, constant or per frame.

    Returns
    -------
    ndarray of shape (n_frames,)
        Model index of each frame.
    """
    model_count, frame_count = scores.shape
    min_frames = max(1, min(min_frames, frame_count))
    switch_costs = np.full(frame_count, switch_cost, np.float64)
    # The best path through the first t frames has the score `path_scores[t]`. Its last turn has
    # the model and the start frame in `last_turns[:, t]`.
    path_scores = np.full(frame_count + 1, -np.inf)
    path_scores[0] = 0
    last_turns = np.zeros((2, frame_count + 1), np.int32)
    model_states = np.empty((model_count, 4))
    chunk_frames = CHUNK_FRAMES + -CHUNK_FRAMES % min_frames
    for start in range(0, frame_count - min_frames + 1, chunk_frames):
        chunk = scores[:, start : start + chunk_frames + min_frames - 1]
        chunk = np.ascontiguousarray(chunk, np.float32)
        _extend_paths(chunk, start, min_frames, switch_costs, path_scores, last_turns, model_states)
    labels = np.empty(frame_count, np.int64)
    _backtrack_turns(last_turns, labels)
    return labels


@jit_kernel
def _extend_paths(
    scores: Floats,
    first_frame: int,
    min_frames: int,
    switch_costs: NDArray[np.float64],
    path_scores: NDArray[np.float64],
    last_turns: NDArray[np.int32],
    model_states: NDArray[np.float64],
) -> None:
    """Update `path_scores` and `last_turns` with the `scores` of the frames from `first_frame`.

    A turn's score is a difference of two cumulative sums. The best path that ends in a model is
    therefore that model's cumulative sum plus a running maximum over the turn's start frame.

    A row of `model_states` has a model's cumulative scores up to frames t and t − `min_frames`,
    and the running maximum with its start frame.
    """
    model_count, frame_count = scores.shape
    if first_frame == 0:
        for m in range(model_count):
            state = model_states[m]
            state[0], state[1], state[2], state[3] = 0.0, 0.0, -np.inf, 0.0
            for t in range(min_frames - 1):
                state[0] += scores[m, t]

    # A turn that starts in one block of `min_frames` cannot end before the next block, so the
    # models are independent within a block.
    for offset in range(0, frame_count - min_frames + 1, min_frames):
        start = first_frame + offset
        stop = start + min_frames
        block_scores, block_costs = path_scores[start:stop], switch_costs[start:stop]
        next_scores = path_scores[stop:]
        next_models, next_starts = last_turns[0, stop:], last_turns[1, stop:]
        for m in range(model_count):
            lagging_scores = scores[m, offset:]
            leading_scores = scores[m, offset + min_frames - 1 :]
            state = model_states[m]
            leading_sum, lagging_sum = state[0], state[1]
            entry_score, entry_frame = state[2], int(state[3])
            for i in range(min(min_frames, len(next_scores))):
                candidate_score = block_scores[i] - block_costs[i] - lagging_sum
                if candidate_score > entry_score:
                    entry_score, entry_frame = candidate_score, start + i
                lagging_sum += lagging_scores[i]
                leading_sum += leading_scores[i]
                if entry_score + leading_sum > next_scores[i]:
                    next_scores[i] = entry_score + leading_sum
                    next_models[i], next_starts[i] = m, entry_frame
            state[0], state[1] = leading_sum, lagging_sum
            state[2], state[3] = entry_score, entry_frame


@jit_kernel
def _backtrack_turns(last_turns: NDArray[np.int32], labels: Labels) -> None:
    """Write the best path to `labels`, one turn at a time from the end."""
    turn_stop = len(labels)
    while turn_stop:
        model, turn_start = last_turns[0, turn_stop], last_turns[1, turn_stop]
        for t in range(turn_start, turn_stop):
            labels[t] = model
        turn_stop = turn_start
